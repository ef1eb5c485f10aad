//! Time, growth and peak over the nights, with their change points.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::blocks::{prose, scrolling};
use super::chart::panels;
use super::findings::card;
use crate::analysis::compare::{Metric, Outcome};
use crate::analysis::history::History;
use crate::report::chart::history::chart;
use crate::report::history::tally;

const METRICS: [(Metric, &str); 3] = [(Metric::Time, "time"), (Metric::Leak, "growth"), (Metric::Peak, "peak")];
/// With more cases than this, one without a change point gets only a table row.
const MAX_STEADY_CHARTED: usize = 6;
const MAX_CHARTED: usize = 40;

/// With their indices, latest change first.
fn by_change(histories: &[History]) -> Vec<(usize, &History)> {
    let mut sorted = Vec::from_iter(histories.iter().enumerate());
    sorted.sort_by_key(|&(_, history)| std::cmp::Reverse(history.change_points.last().map(|point| &point.started)));
    sorted
}

/// One for each case that changed.
pub fn cards(histories: &[History]) -> Vec<Markup> {
    let card = |(rank, (at, history)): (usize, (usize, &History))| {
        let last = history.change_points.last()?;
        let mut that_night = history.change_points.iter().filter(|point| point.night == last.night);
        let outcome = that_night.find(|point| point.outcome == Outcome::Regression).unwrap_or(last).outcome;
        let link = (rank < MAX_CHARTED).then(|| format!("history-{at}"));
        Some(card(outcome.cell(), &history.title(), link, &history.sentences(), html! {}))
    };
    by_change(histories).into_iter().enumerate().filter_map(card).collect()
}

pub fn section(histories: &[History]) -> Markup {
    let mut cases = IndexMap::<_, Vec<_>>::new();
    for (at, history) in by_change(histories) {
        cases
            .entry((&history.scenario, &history.variant, history.device.to_string(), history.leak_per.is_time()))
            .or_default()
            .push(at);
    }
    let (is_short, mut charted) = (cases.len() <= MAX_STEADY_CHARTED, Vec::from_iter(cases.into_values()));
    charted.retain(|places| is_short || !histories[places[0]].change_points.is_empty());
    charted.truncate(MAX_CHARTED);
    charted.iter_mut().for_each(|places| places.sort());
    html! {
        p { (prose(&tally(histories).unwrap_or_default())) }
        @for places in &charted {
            @let builds = Vec::from_iter(places.iter().map(|at| &histories[*at]));
            @let names = Vec::from_iter(builds.iter().map(|history| html! { b { (history.build) } }));
            h3 {
                @for at in places { span id={ "history-" (at) } {} }
                @if let [only] = builds[..] { (only.title()) } @else { (builds[0].scenario) "/" (builds[0].variant) }
            }
            div.nights { (panels(&names, &Vec::from_iter(METRICS.into_iter().filter_map(|metric| chart(&builds, metric))))) }
        }
        @if charted.iter().flatten().count() < histories.len() { h3 { "Every case" } div.tall { (scrolling(table(histories))) } }
    }
}

fn table(histories: &[History]) -> Markup {
    html! {
        table.sparks {
            thead { tr { th { "case" } @for (_, name) in METRICS { th { (name) } } } }
            tbody {
                @for history in histories {
                    tr {
                        td { (history.title()) }
                        @for (metric, name) in METRICS {
                            td {
                                @if let Some(chart) = chart(&[history], (metric, name)) { (chart.sparkline()) }
                                @if let Some(latest) = history.nights.last().and_then(|night| night.figure(metric)) {
                                    (history.show(metric, latest))
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
