//! The chart of one metric over a history's nights, with its change points.

use super::{Chart, Polyline, Scale, Stroke};
use crate::analysis::compare::Metric;
use crate::analysis::history::History;
use crate::model::Point;
use crate::report::history::moment;
use crate::util::units;

/// More dots would run together.
const MAX_DOTS: usize = 60;

pub fn chart(history: &History, (metric, title): (Metric, &str)) -> Option<Chart> {
    let point = |at: usize| Some(Point { at: at as f64, bytes: history.nights[at].figure(metric)? });
    let points: Vec<_> = (0..history.nights.len()).filter_map(point).collect();
    let highest = points.iter().map(|point| point.bytes).reduce(f64::max)?;
    let (y, note) = match metric {
        Metric::Time => (
            Scale::rounded(0.0, highest, units::time_unit(highest), 1e-3),
            "per iteration, in the fastest batch".into(),
        ),
        Metric::Leak => (Scale::bytes(0.0, highest), format!("leaked bytes{}", history.leak_per.suffix())),
        Metric::Peak => (Scale::bytes(0.0, highest), "the most memory in use at once".into()),
    };
    let mut lines = vec![Polyline { stroke: Stroke::Curve, entry: 0, points: points.clone() }];
    lines.extend((points.len() <= MAX_DOTS).then_some(Polyline { stroke: Stroke::Dots, entry: 0, points }));
    let changes = history.change_points.iter().filter(|point| point.metric == metric);
    let marks = changes.map(|point| (point.night as f64 - 0.5, point.outcome.cell().1)).collect();
    Some(Chart { title: title.into(), note, x: nights(history), y, lines, entries: 1, band: None, marks })
}

/// The nights are evenly spaced whatever their dates, because manual runs come in bursts.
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
