//! Time, growth and peak over the nights, with their change points.

use maud::{Markup, html};

use super::blocks::{prose, scrolling};
use super::findings::Card;
use crate::analysis::compare::{Metric, Outcome};
use crate::analysis::history::History;
use crate::report::chart::history::chart;
use crate::report::history::tally;

const METRICS: [(Metric, &str); 3] = [(Metric::Time, "time"), (Metric::Leak, "growth"), (Metric::Peak, "peak")];
/// With more cases than this, one without a change point gets only a table row.
const MAX_STEADY_CHARTED: usize = 6;
const MAX_CHARTED: usize = 40;

/// The indices of the histories that get charts, latest change first.
fn charted(histories: &[History]) -> Vec<usize> {
    let last_change = |at: usize| histories[at].change_points.last().map(|point| &point.started);
    let mut indices: Vec<_> =
        (0..histories.len()).filter(|at| histories.len() <= MAX_STEADY_CHARTED || last_change(*at).is_some()).collect();
    indices.sort_by_key(|at| std::cmp::Reverse(last_change(*at)));
    indices.truncate(MAX_CHARTED);
    indices
}

/// One for each case that changed, latest change first.
pub fn cards(histories: &[History]) -> Vec<Card> {
    let charted = charted(histories);
    let card = |(at, history): (usize, &History)| {
        let last = history.change_points.last()?;
        let mut that_night = history.change_points.iter().filter(|point| point.night == last.night);
        let outcome = that_night.find(|point| point.outcome == Outcome::Regression).unwrap_or(last).outcome;
        let card = Card {
            verdict: outcome.cell(),
            title: history.title(),
            link: charted.contains(&at).then(|| format!("history-{at}")),
            remarks: history.sentences(),
            figures: html! {},
        };
        Some((last.started.clone(), card))
    };
    let mut cards: Vec<_> = histories.iter().enumerate().filter_map(card).collect();
    cards.sort_by(|a, b| b.0.cmp(&a.0));
    cards.into_iter().map(|(_, card)| card).collect()
}

pub fn section(histories: &[History]) -> Markup {
    let charted = charted(histories);
    html! {
        p { (prose(&tally(histories).unwrap_or_default())) }
        @for at in &charted {
            h3 id={ "history-" (at) } { (histories[*at].title()) }
            div.charts.nights {
                @for chart in METRICS.into_iter().filter_map(|metric| chart(&histories[*at], metric)) { (chart.markup()) }
            }
        }
        @if charted.len() < histories.len() { h3 { "Every case" } div.tall { (scrolling(table(histories))) } }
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
                                @if let Some(chart) = chart(history, (metric, name)) { (chart.sparkline()) }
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
