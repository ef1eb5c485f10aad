//! The page of a comparison: what changed, in words, and then the evidence.

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};

use super::blocks::{badge, block, figures, table};
use super::findings::{Card, cards, tallies};
use super::{Page, Section, curves};
use crate::analysis::compare::{Change, Comparison, Metric, Outcome};
use crate::model::{Axis, Layer, Placement};
use crate::report::comparison::{
    Overlay, Overlays, doubt_on_time_alone, leaks_on_both_sides, outcome_style, paragraphs,
};
use crate::report::curve::{layers, meaning};
use crate::report::document::{ABSENT, Block, Cell, plain};
use crate::util::terminal::DOUBTFUL;

/// Among more cases, one that is unchanged gets no card unless it leaks, and those whose time is in doubt share one.
const MAX_CASES_IN_FULL: usize = 5;
const BY_URGENCY: [Outcome; 4] = [Outcome::Regression, Outcome::Improvement, Outcome::Inconclusive, Outcome::Unchanged];

fn urgency(changes: &[Change]) -> usize {
    BY_URGENCY.iter().position(|outcome| changes.iter().any(|change| change.outcome == *outcome)).unwrap_or_default()
}

fn verdict(changes: &[Change]) -> Cell {
    let outcome = BY_URGENCY[urgency(changes)];
    (outcome.name().into(), outcome_style(outcome))
}

/// For a count of cases, each of which may have several regressions.
fn tally(changes: &[Change]) -> Cell {
    match (BY_URGENCY[urgency(changes)], verdict(changes)) {
        (Outcome::Regression, (_, style)) => ("regressed".into(), style),
        (Outcome::Improvement, (_, style)) => ("improved".into(), style),
        (_, verdict) => verdict,
    }
}

/// `link` gives the id of a case's section among the `evidence`.
pub fn page(comparison: &Comparison, evidence: Vec<Section>, link: impl Fn(&Change) -> Option<String>) -> Page {
    let pairs: IndexSet<_> = comparison.changes.iter().map(Change::builds).collect();
    let mut cases: Vec<_> = comparison.cases().collect();
    cases.sort_by_key(|changes| urgency(changes));
    let card = |changes: &&[Change]| {
        let span = |change: &Change| plain(change.figures().map(|figure| figure.unwrap_or(ABSENT.into())).join(" → "));
        let spans: Vec<_> = changes
            .iter()
            .map(|change| (if change.metric == Metric::Leak { "verdict" } else { change.metric.name() }, span(change)))
            .collect();
        Card {
            verdict: verdict(changes),
            title: changes[0].title(pairs.len() > 1),
            link: link(&changes[0]),
            remarks: paragraphs(changes),
            figures: figures(spans.iter().map(|(metric, span)| (*metric, span))),
        }
    };
    let (mut told, mut in_doubt) = (Vec::new(), IndexMap::<_, usize>::new());
    for changes in &cases {
        let is_unchanged = BY_URGENCY[urgency(changes)] == Outcome::Unchanged;
        match doubt_on_time_alone(changes) {
            _ if cases.len() <= MAX_CASES_IN_FULL => told.push(card(changes)),
            Some(why) => *in_doubt.entry(why).or_default() += 1,
            None if is_unchanged && (pairs.len() > 1 || !leaks_on_both_sides(changes)) => {}
            None => told.push(card(changes)),
        }
    }
    let doubts = in_doubt.into_iter().map(|(why, count)| Card {
        verdict: (Outcome::Inconclusive.name().into(), DOUBTFUL),
        title: format!("The time of {count} case{}", if count == 1 { "" } else { "s" }),
        link: Some("figures".into()),
        remarks: vec![format!("Leak and peak are unchanged. No answer on the time: {why}.")],
        figures: html! {},
    });
    let changed = told.partition_point(|card| card.verdict.0 != Outcome::Unchanged.name());
    told.splice(changed..changed, doubts);
    let findings = html! {
        (cards(&told))
        @if told.is_empty() && !cases.is_empty() { p { "No case has changed in its leak, its peak or its time." } }
        @for caveat in comparison.warning_block().iter().chain(&comparison.caveats()) { (block(caveat)) }
    };

    let mut sections = vec![Section::new("changes", "Changes", findings)];
    let all: Vec<_> = cases.iter().copied().flatten().collect();
    if let Some(Block::Table(columns, rows)) = comparison.table(&all) {
        let body = html! { div.tall { (table(&columns, &rows, |at| link(all[at]))) } };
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
    let torch = pairs.first().filter(|_| pairs.len() == 1).map(|builds| format!("torch {builds}"));
    let left_out = comparison.not_compared.len();
    Page {
        subject: Vec::from_iter(runs.into_iter().chain(torch)).join(" · "),
        headline: comparison.headline(),
        tallies: html! {
            (tallies(cases.iter().map(|changes| tally(changes))))
            @if left_out > 0 { span.aside { (badge(&(format!("{left_out} not compared"), DOUBTFUL))) } }
        },
        sections,
    }
}

pub fn of_recordings(comparison: &Comparison, Overlays(overlays): &Overlays) -> Page {
    let names_builds = comparison.changes.iter().map(Change::builds).collect::<IndexSet<_>>().len() > 1;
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
    let charts = layers(|layer| sides.iter().any(|side| side.contains_key(layer))).into_iter().map(|layer| {
        let traces = sides.each_ref().map(|side| side.get(&layer));
        let is_simulated = (layer, change.device) == (Layer::DeviceTensor, Placement::Simulated);
        let note = format!("{}{}", meaning(layer), if is_simulated { " (simulated)" } else { "" });
        curves::chart(layer.name(), note, &traces, Axis::Iterations, true)
    });
    curves::panels(&names, charts)
}
