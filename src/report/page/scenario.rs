//! The section of one scenario: its variants overlaid, and then each by itself.

use indexmap::{IndexMap, IndexSet};
use maud::html;

use super::case::{CaseRow, Urgency};
use super::{Section, chart, source};
use crate::recording::ScenarioText;
use crate::report::chart::PALETTE_SIZE;
use crate::report::detail::CaseView;

/// More curves than this cannot be told apart.
const MAX_VARIANTS_OVERLAID: usize = 24;

pub fn id(place: usize) -> String {
    format!("scenario-{place}")
}

pub fn section(place: usize, scenario: &ScenarioText, rows: &[&CaseRow], names_build: bool) -> Section {
    let text = &scenario.source;
    let mut cases: Vec<_> = rows.iter().flat_map(|row| row.cases.iter().copied()).collect();
    // With more cases than colours, only each variant's last build is drawn.
    if cases.len() > PALETTE_SIZE {
        let drawn = cases.into_iter().filter(|case| case.is_charted());
        let last_builds: IndexMap<_, _> = drawn.map(|case| (&case.summary.variant, case)).collect();
        cases = last_builds.into_values().take(MAX_VARIANTS_OVERLAID).collect();
    }
    let builds: IndexSet<_> = cases.iter().map(|case| &case.summary.build).collect();
    let name = |case: CaseView| {
        html! { b { (case.summary.variant) @if builds.len() > 1 { " on " (case.summary.build) } } " " (case.outcome()) }
    };
    let most_urgent = rows.iter().min_by_key(|row| row.urgency()).filter(|row| row.urgency() < Urgency::Flat);
    let is_watched = rows.iter().any(|row| row.last().detail.is_watched);
    let only = rows.first().filter(|row| rows.len() == 1 && row.cases.len() == 1);
    let body = html! {
        @if let Some(title) = &scenario.title { p.title { (title) } }
        @if is_watched { pre { (text.text) } }
        @if names_build && builds.len() == 1 { p.note { "On " (builds[0]) ":" } }
        (chart::overlay(&cases, name, |_| true))
        @if let Some(only) = only {
            div id=[&only.id] { (only.last().code(text)) }
        } @else {
            @for row in rows { (row.folded(text, names_build, row.id == most_urgent.unwrap_or(&rows[0]).id)) }
        }
        @if !is_watched && source::is_abridged(text) {
            details.more { summary { "All of " (text.file_name()) } pre { (text.text) } }
        }
    };
    Section::new(&id(place), &text.name, body)
}
