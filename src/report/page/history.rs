//! Time, growth and peak over the nights, with their change points.

use maud::{Markup, html};

use super::blocks::{prose, scrolling, tone};
use super::chart::{Chart, Line, Stroke};
use super::findings::Card;
use super::scale::Scale;
use crate::analysis::compare::{Metric, Outcome};
use crate::analysis::history::History;
use crate::model::Point;
use crate::report::comparison::outcome_style;
use crate::report::history::{moment, tally};
use crate::util::units;

const METRICS: [(Metric, &str); 3] = [(Metric::Time, "time"), (Metric::Leak, "growth"), (Metric::Peak, "peak")];
/// Among more, a case without a change point gets a row of the table, and no charts.
const MAX_STEADY_CHARTED: usize = 6;
const MAX_CHARTED: usize = 40;
/// More dots would run together.
const MAX_DOTS: usize = 60;

/// The places of those that get charts: the ones that changed, latest change first.
fn charted(histories: &[History]) -> Vec<usize> {
    let last_change = |at: usize| histories[at].change_points.last().map(|point| &point.started);
    let mut places: Vec<_> =
        (0..histories.len()).filter(|at| histories.len() <= MAX_STEADY_CHARTED || last_change(*at).is_some()).collect();
    places.sort_by_key(|at| std::cmp::Reverse(last_change(*at)));
    places.truncate(MAX_CHARTED);
    places
}

/// One for each case that changed, latest change first.
pub fn cards(histories: &[History]) -> Vec<Card> {
    let charted = charted(histories);
    let card = |(at, history): (usize, &History)| {
        let last = history.change_points.last()?;
        let that_night = history.change_points.iter().filter(|point| point.night == last.night);
        let outcome = that_night
            .map(|point| point.outcome)
            .find(|outcome| *outcome == Outcome::Regression)
            .unwrap_or(last.outcome);
        let card = Card {
            verdict: (outcome.name().into(), outcome_style(outcome)),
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
                @for chart in METRICS.into_iter().filter_map(|metric| chart(&histories[*at], metric, true)) { (chart.markup()) }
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
                                @if let Some(chart) = chart(history, (metric, name), false) { (chart.sparkline()) }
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

fn chart(history: &History, (metric, title): (Metric, &str), has_dots: bool) -> Option<Chart> {
    let point = |(at, figure): (usize, Option<f64>)| Some(Point { at: at as f64, bytes: figure? });
    let points: Vec<_> =
        history.nights.iter().map(|night| night.figure(metric)).enumerate().filter_map(point).collect();
    let highest = points.iter().map(|point| point.bytes).reduce(f64::max)?;
    let (y, note) = match metric {
        Metric::Time => (
            Scale::rounded(0.0, highest, units::time_unit(highest), 1e-3),
            "per iteration, in the fastest batch".into(),
        ),
        Metric::Leak => (Scale::bytes(0.0, highest), format!("leaked bytes{}", history.leak_per.suffix())),
        Metric::Peak => (Scale::bytes(0.0, highest), "most live bytes".into()),
    };
    let mut lines = vec![Line { stroke: Stroke::Curve, series: 0, points: points.clone() }];
    lines.extend((has_dots && points.len() <= MAX_DOTS).then_some(Line { stroke: Stroke::Dots, series: 0, points }));
    let changes = history.change_points.iter().filter(|point| point.metric == metric);
    let marks = changes.map(|point| (point.night as f64 - 0.5, tone(outcome_style(point.outcome)).unwrap_or_default()));
    Some(Chart {
        title: title.into(),
        note,
        x: nights(history),
        y,
        lines,
        series: 1,
        band: None,
        marks: marks.collect(),
    })
}

/// Evenly spaced, since runs by hand come in bursts.
fn nights(history: &History) -> Scale {
    let moments: Vec<_> = history.nights.iter().map(|night| moment(&night.started)).collect();
    let last = moments.len() - 1;
    let is_one_day = moments[0].get(..10) == moments[last].get(..10);
    let label = |at: usize| moments[at].get(if is_one_day { 11..16 } else { 5..10 }).unwrap_or_default().to_owned();
    Scale {
        from: -0.5,
        to: last as f64 + 0.5,
        ticks: (0..=last).rev().step_by(last.div_ceil(4)).map(|at| (at as f64, label(at))).collect(),
        unit: if is_one_day { "time of day, UTC" } else { "month and day" }.into(),
    }
}
