//! The page of a comparison: what changed, in words, and then the evidence.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::blocks::{badge, block, figures, table};
use super::findings::{card, cards, tallies};
use super::{Page, Section, chart, ratios};
use crate::analysis::compare::{Change, Comparison, Metric, Outcome};
use crate::libtorch::Release;
use crate::model::Placement;
use crate::report::chart::memory;
use crate::report::comparison::{Overlay, Overlays, doubt_on_time_alone, leaks_on_both_sides, paragraphs};
use crate::report::document::{ABSENT, Cell, plain};
use crate::report::words::{counted, joined};
use crate::util::terminal::DOUBTFUL;

/// With more cases than this, an unchanged case gets no card unless it leaks, and inconclusive timings share a card.
const MAX_CASES_IN_FULL: usize = 5;

/// The most urgent outcome among a case's changes.
fn outcome(changes: &[Change]) -> Outcome {
    let occurs = |outcome: &Outcome| changes.iter().any(|change| change.outcome == *outcome);
    Outcome::BY_URGENCY.into_iter().find(occurs).unwrap_or(Outcome::Unchanged)
}

fn cell(changes: &[Change]) -> Cell {
    let accepted =
        changes.iter().find(|change| change.accepted.is_some()).filter(|_| !changes.iter().any(Change::fails));
    accepted.map_or(outcome(changes).cell(), Change::outcome_cell)
}

/// The header counts cases, and one case may have several regressions, so it says "2 regressed".
fn tally(changes: &[Change]) -> Cell {
    match (outcome(changes), cell(changes)) {
        (_, (_, style)) if changes.iter().any(Change::fails) => ("regressed".into(), style),
        (Outcome::Improvement, (_, style)) => ("improved".into(), style),
        (_, cell) => cell,
    }
}

/// `link` gives the id of a case's section among the `evidence`.
pub fn page(comparison: &Comparison, evidence: Vec<Section>, link: impl Fn(&Change) -> Option<String>) -> Page {
    let (pairs, mut cases) = (comparison.pairs(), Vec::from_iter(comparison.cases()));
    cases.sort_by_key(|changes| Outcome::BY_URGENCY.iter().position(|known| *known == outcome(changes)));
    let case_card = |changes: &[Change]| {
        let span = |change: &Change| plain(change.figures().map(|figure| figure.unwrap_or(ABSENT.into())).join(" → "));
        let spans: Vec<_> = changes
            .iter()
            .filter(|change| change.figures() != [None, None])
            .map(|change| {
                (if change.metric == Metric::Leak { "verdict".into() } else { change.subject() }, span(change))
            })
            .collect();
        let (first, figures) = (&changes[0], figures(spans.iter().map(|(metric, span)| (metric.as_str(), span))));
        card(cell(changes), &first.title(pairs.len() > 1), link(first), &paragraphs(changes), figures)
    };
    let (mut shown, mut unchanged, mut in_doubt) = (Vec::new(), Vec::new(), IndexMap::<_, usize>::new());
    let is_short = cases.len() <= MAX_CASES_IN_FULL;
    for changes in &cases {
        match doubt_on_time_alone(changes) {
            Some(why) if !is_short => *in_doubt.entry(why).or_default() += 1,
            _ if outcome(changes) != Outcome::Unchanged => shown.push(case_card(changes)),
            _ if is_short || pairs.len() == 1 && leaks_on_both_sides(changes) => unchanged.push(case_card(changes)),
            _ => {}
        }
    }
    for (why, count) in in_doubt {
        let title = format!("The timing of {}", counted(count, "case"));
        let remark = format!("Memory is unchanged. The time could not be compared: {why}.");
        shown.push(card(Outcome::Inconclusive.cell(), &title, Some("figures".into()), &[remark], html! {}));
    }
    shown.extend(unchanged);
    let findings = html! {
        (ratios::chart(comparison))
        (cards(&shown))
        @if shown.is_empty() && !cases.is_empty() { p { "No case changed in leak rate, peak memory or time." } }
        @for caveat in comparison.warning_block().iter().chain(&comparison.caveats()) { (block(caveat)) }
        p.note { (comparison.thresholds()) }
    };

    let mut sections = vec![Section::new("changes", "Changes", findings)];
    let all: Vec<_> = cases.iter().copied().flatten().collect();
    if let Some(grid) = comparison.table(&all) {
        let body = html! {
            div.tall { (table(&grid, |at| link(all[at]))) }
            @if let Some(times) = comparison.time_table() { h3 { "Times of the new side" } div.tall { (table(&times, |_| None)) } }
        };
        sections.push(Section::new("figures", "Figures", body));
    }
    if !comparison.builds.is_empty() {
        let body = html! {
            @for builds in &comparison.builds {
                @if comparison.builds.len() > 1 { h3 { "Changed " (builds.span()) } }
                @for part in builds.blocks() { (block(&part)) }
            }
        };
        sections.push(Section::new("builds", "What else changed", body));
    }
    sections.extend(evidence);

    let runs =
        comparison.base_run.as_ref().zip(comparison.new_run.as_ref()).map(|(base, new)| format!("{base} → {new}"));
    // Any other target is named after its revision, its package or its path.
    let is_release = comparison.changes.iter().all(|change| change.new_build.parse::<Release>().is_ok());
    let torch = pairs
        .first()
        .filter(|_| pairs.len() == 1)
        .map(|builds| format!("{}{builds}", if is_release { "torch " } else { "" }));
    let left_out = comparison.not_compared.len();
    Page {
        subject: joined([runs, torch], " · "),
        headline: comparison.headline(),
        tallies: html! {
            (tallies(cases.iter().map(|changes| tally(changes))))
            @if left_out > 0 { span.aside { (badge(&(format!("{left_out} not compared"), DOUBTFUL))) } }
        },
        sections,
    }
}

pub fn of_recordings(comparison: &Comparison, Overlays(overlays): &Overlays) -> Page {
    let names_builds = comparison.pairs().len() > 1;
    let id = |at: usize| format!("case-{at}");
    let body = html! {
        @for (at, overlay) in overlays.iter().enumerate() {
            h3 id=(id(at)) { (overlay.change.title(names_builds)) }
            (charts(overlay))
        }
    };
    let evidence = Vec::from_iter((!overlays.is_empty()).then(|| Section::new("curves", "Curves", body)));
    page(comparison, evidence, |change| {
        overlays.iter().position(|overlay| overlay.change.title(true) == change.title(true)).map(id)
    })
}

fn charts(Overlay { change, sides }: &Overlay) -> Markup {
    let names = ["base", "new"].into_iter().zip(change.figures());
    let names: Vec<_> = names.map(|(side, outcome)| html! { b { (side) } " " (outcome.unwrap_or_default()) }).collect();
    let is_simulated = change.device == Placement::Simulated;
    chart::panels(&names, &memory::by_layer(&sides.each_ref(), change.axis(), is_simulated, |_| true))
}
