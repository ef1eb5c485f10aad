//! The chart that a comparison opens with: each ratio of new to base, with its interval, on one logarithmic axis.

use maud::{Markup, html};

use super::blocks::tone;
use crate::analysis::compare::{Change, Comparison, Metric, Outcome};
use crate::util::units;

/// With more rows than this, an unchanged peak gets none.
const MAX_ROWS_WITH_PEAKS: usize = 12;
const MAX_ROWS: usize = 40;
/// The axis ends at the first of these that has room for all ratios. An interval may run off it.
const ENDS: [f64; 12] = [1.1, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0, 1e3, 1e6];

fn ratio_of(change: &Change) -> Option<f64> {
    change.ratio.filter(|ratio| *ratio > 0.0 && ratio.is_finite())
}

/// The most urgent first, and among those the largest ratio.
fn rows(comparison: &Comparison) -> Vec<&Change> {
    let is_shown =
        |change: &&Change| change.outcome.is_change() || change.metric != Metric::Leak && ratio_of(change).is_some();
    let mut rows = Vec::from_iter(comparison.changes.iter().filter(is_shown));
    if rows.len() > MAX_ROWS_WITH_PEAKS {
        rows.retain(|change| change.metric == Metric::Time || change.outcome != Outcome::Unchanged);
    }
    let rank = |change: &Change| {
        let urgency = Outcome::BY_URGENCY.iter().position(|known| *known == change.outcome);
        (urgency, change.outcome == Outcome::Unchanged && change.metric != Metric::Time)
    };
    let size = |change: &Change| ratio_of(change).unwrap_or(f64::INFINITY);
    rows.sort_by(|a, b| rank(a).cmp(&rank(b)).then(size(b).total_cmp(&size(a))));
    rows
}

pub fn chart(comparison: &Comparison) -> Markup {
    let (all, threshold, names_builds) = (rows(comparison), comparison.threshold, comparison.pairs().len() > 1);
    let rows = &all[..all.len().min(MAX_ROWS)];
    let bounds = |change: &&Change| {
        let (ratio, (low, high)) = (ratio_of(change).unwrap_or(1.0), change.interval.unwrap_or((1.0, 1.0)));
        [ratio, low.max(ratio / 1.5), high.min(ratio * 1.5)]
    };
    let farthest = |turn: fn(f64) -> f64| rows.iter().flat_map(bounds).map(turn).fold(threshold * 1.02, f64::max);
    let end = |farthest: f64| ENDS.into_iter().find(|end| *end >= farthest).unwrap_or(farthest).ln();
    // The label of 1 needs room on both sides.
    let (left, right) = (farthest(f64::recip), farthest(|ratio| ratio));
    let (left, right) = (end(left.max(right.cbrt())), end(right.max(left.cbrt())));
    let share = |ratio: f64| 100.0 * ((ratio.ln() + left) / (left + right)).clamp(0.0, 1.0);
    let x = |ratio: f64| format!("{:.1}%", share(ratio));
    html! {
        @if !rows.is_empty() {
            figure.chart.ratios {
                figcaption {
                    b { "New against base" } " "
                    span { "Right of the line is worse. A bar is an interval, and the band is the threshold of " (units::percentage(threshold)) "." }
                }
                @for change in rows {
                    @let (outcome, style) = change.outcome_cell();
                    p class=[tone(style)] {
                        span { (change.title(names_builds).trim_end_matches("/default")) " " small { (change.subject()) } }
                        svg role="img" aria-label=(outcome) {
                            rect.band x=(x(1.0 / threshold)) width={ (format!("{:.1}%", share(threshold) - share(1.0 / threshold))) } height="100%" {}
                            line.one x1=(x(1.0)) x2=(x(1.0)) y2="100%" {}
                            @if let Some((low, high)) = change.interval { line.range x1=(x(low)) x2=(x(high)) y1="50%" y2="50%" {} }
                            @if let Some(ratio) = ratio_of(change) { circle cx=(x(ratio)) cy="50%" r="4.5" {} }
                        }
                        b { (ratio_of(change).map_or(outcome, units::ratio)) }
                    }
                }
                p {
                    span {}
                    svg aria-hidden="true" {
                        @for (ratio, side) in [((-left).exp(), "start"), (1.0, "middle"), (right.exp(), "end")] {
                            text x=(x(ratio)) y="14" text-anchor=(side) { (units::ratio(ratio)) }
                        }
                    }
                }
                @if all.len() > rows.len() { small { (all.len() - rows.len()) " more are in the table below." } }
            }
        }
    }
}
