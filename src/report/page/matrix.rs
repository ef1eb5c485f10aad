//! A matrix at a glance: a row for each variant, a column for each build.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::blocks::{scrolling, tone};
use super::case::CaseRow;
use crate::judge::CaseSummary;
use crate::model::Placement;
use crate::report::detail::CaseView;
use crate::report::document::Cell;
use crate::util::terminal::BAD;
use crate::util::units;

type Cells<'a> = Vec<(CaseView<'a>, &'a Option<String>)>;

/// What is wrong with a case that its own recording cannot show, such as a slowdown.
pub type Problems<'a> = &'a dyn Fn(&CaseSummary) -> Vec<Cell>;

/// `page` has the cases' details. It is empty if that is this one.
pub fn matrix(rows: &[CaseRow], page: &str, problems: Problems) -> Markup {
    let mut builds = IndexMap::new();
    let mut scenarios = IndexMap::<_, IndexMap<_, Cells>>::new();
    for (case, id) in rows.iter().flat_map(|row| row.cases.iter().map(|case| (*case, &row.id))) {
        builds.insert(&case.summary.build, (case.summary.torch, case.detail.entry.build));
        scenarios.entry(&case.summary.scenario).or_default().entry(&case.summary.variant).or_default().push((case, id));
    }
    builds.sort_by(|_, a, _, b| a.cmp(b));
    let table = html! {
        table.grid {
            thead { tr { th { "torch" } @for build in builds.keys() { th { (build) } } } }
            @for (scenario, variants) in &scenarios {
                tbody {
                    tr.group { th colspan=(builds.len() + 1) { span { (scenario) } } }
                    @for (variant, cells) in variants {
                        tr {
                            th {
                                (variant)
                                @if cells.iter().any(|(case, _)| case.summary.device == Placement::Simulated) { " " small { "simulated device" } }
                            }
                            @for build in builds.keys() {
                                td { @for (case, id) in cells.iter().filter(|(case, _)| case.summary.build == **build) { (cell(*case, id.as_ref().map(|id| format!("{page}#{id}")), problems(case.summary))) } }
                            }
                        }
                    }
                }
            }
        }
    };
    html! { p.note { "Each cell shows the verdict, the rate of any leak, the time per iteration and the peak." } (scrolling(table)) }
}

fn cell(case: CaseView, link: Option<String>, mut problems: Vec<Cell>) -> Markup {
    let (summary, (text, mut style)) = (case.summary, case.summary.verdict_cell());
    problems.extend((summary.expectation_met() == Some(false)).then(|| summary.expectation_cell()));
    if style != BAD {
        style = problems.iter().map(|(_, style)| *style).max_by_key(|style| *style == BAD).unwrap_or(style);
    }
    html! {
        a class=[tone(style)] href=[link] {
            b { (text) }
            @if let Some(rate) = case.leak_rate() { span { (rate) } }
            @if let Some(seconds) = summary.seconds_per_iteration { span { (units::seconds(seconds)) } }
            @if let Some(bytes) = summary.peak_bytes() { span { "peak " (units::bytes(bytes as f64)) } }
            @for (problem, style) in &problems { @if *style == BAD { strong { (problem) } } @else { span { (problem) } } }
        }
    }
}
