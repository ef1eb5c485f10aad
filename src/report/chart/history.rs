//! The chart of one metric of one case over the nights, with a line for each build, and the change points.

use jiff::{SignedDuration, Timestamp};

use super::{Chart, Polyline, Scale, Stroke};
use crate::analysis::compare::Metric;
use crate::analysis::history::{History, Night};
use crate::model::Point;
use crate::report::history::moment;
use crate::util::units;

/// More dots would run together.
const MAX_DOTS: usize = 60;
/// The shards of one night start apart, by up to this much.
const LONGEST_NIGHT: SignedDuration = SignedDuration::from_hours(12);

/// The first recording of each night, and for each history the night that each of its recordings belongs to.
fn columns<'a>(builds: &[&'a History]) -> (Vec<&'a Night>, Vec<Vec<usize>>) {
    let mut all = Vec::from_iter(
        builds.iter().enumerate().flat_map(|(at, history)| history.nights.iter().map(move |night| (at, night))),
    );
    all.sort_by_key(|(_, night)| &night.started);
    let (mut firsts, mut places) = (Vec::<&Night>::new(), vec![Vec::new(); builds.len()]);
    for (build, night) in all {
        let start = |night: &Night| night.started.parse::<Timestamp>().unwrap_or_default();
        let is_near = firsts.last().is_some_and(|first| start(first).duration_until(start(night)) < LONGEST_NIGHT);
        if !is_near || places[build].last() == Some(&(firsts.len() - 1)) {
            firsts.push(night);
        }
        places[build].push(firsts.len() - 1);
    }
    (firsts, places)
}

pub fn chart(builds: &[&History], (metric, title): (Metric, &str)) -> Option<Chart> {
    let ((nights, places), mut lines, mut marks) = (columns(builds), Vec::new(), Vec::new());
    for (entry, (history, places)) in builds.iter().zip(places).enumerate() {
        let placed = || history.nights.iter().zip(places.iter().map(|at| *at as f64));
        let points =
            Vec::from_iter(placed().filter_map(|(night, at)| Some(Point { at, bytes: night.figure(metric)? })));
        let ends = placed().filter(|_| metric == Metric::Time).filter_map(|(night, at)| {
            // A batch that a neighbour held up would flatten the rest of the chart.
            night.seconds_interval.map(|(low, high)| [low, high.min(2.0 * low)].map(|bytes| Point { at, bytes }))
        });
        lines.push(Polyline { stroke: Stroke::Curve, entry, points: points.clone() });
        lines.push(Polyline { stroke: Stroke::Intervals, entry, points: ends.flatten().collect() });
        lines.extend((points.len() <= MAX_DOTS).then_some(Polyline { stroke: Stroke::Dots, entry, points }));
        let changes = history.change_points.iter().filter(|point| point.metric == metric);
        marks.extend(changes.map(|point| (places[point.night] as f64 - 0.5, point.outcome.cell().1)));
    }
    let highest = lines.iter().flat_map(|line| &line.points).map(|point| point.bytes).reduce(f64::max)?;
    let (y, note) = match metric {
        Metric::Time => (
            Scale::rounded(0.0, highest, units::time_unit(highest), 1e-3),
            "per iteration, from the fastest pass to the slowest".into(),
        ),
        Metric::Leak => (Scale::bytes(0.0, highest), format!("leaked bytes{}", builds[0].leak_per.suffix())),
        _ => (Scale::bytes(0.0, highest), "the most memory in use at once".into()),
    };
    let tip = |night: &&Night| {
        let commit = night.revision.as_ref().map(|revision| format!("\n{} {}", revision.short(), revision.subject));
        format!("{} UTC{}", moment(&night.started), commit.unwrap_or_default())
    };
    let tips = nights.iter().filter(|_| nights.len() <= MAX_DOTS).map(tip).collect();
    Some(Chart {
        title: title.into(),
        note,
        x: scale(&nights),
        y,
        lines,
        entries: builds.len(),
        band: None,
        marks,
        tips,
    })
}

/// The nights are evenly spaced whatever their dates, because manual runs come in bursts.
fn scale(nights: &[&Night]) -> Scale {
    let moments: Vec<_> = nights.iter().map(|night| moment(&night.started)).collect();
    let last = moments.len() - 1;
    let is_one_day = moments[0].get(..10) == moments[last].get(..10);
    let label = |at: usize| {
        let commit = nights[at].revision.as_ref().map(|revision| format!("\n{}", revision.short()));
        moments[at].get(if is_one_day { 11..16 } else { 5..10 }).unwrap_or_default().to_owned()
            + &commit.unwrap_or_default()
    };
    Scale {
        from: -0.5,
        to: last as f64 + 0.5,
        ticks: (0..=last).rev().step_by(nights.len().div_ceil(4)).map(|at| (at as f64, label(at))).collect(),
        unit: if is_one_day { "time of day, UTC" } else { "month and day" }.into(),
    }
}
