//! The chart of a bisect: what each build that was tried measured, oldest first, with the boundaries.

use super::{Chart, Polyline, Scale, Stroke};
use crate::analysis::bisect::{Answer, Bisection, Probe};
use crate::model::{Metric, Point};
use crate::util::terminal::BAD;
use crate::util::units;

pub const LEGEND: [&str; 2] = ["good", "bad"];
/// More labels would run together on a phone.
const MAX_LABELS: usize = 5;
const MAX_LABEL_CHARACTERS: usize = 10;

/// `probes` are those of one variant, in order.
pub fn chart(found: &Bisection, probes: &[&Probe]) -> Option<Chart> {
    let is_counted = !matches!(found.metric, Metric::Runs | Metric::Output);
    let value = |probe: &Probe| match probe.outcome {
        Some(Answer::Untested) => None,
        _ if is_counted => probe.value,
        answer => Some(f64::from(answer? == Answer::Bad)),
    };
    let points = |is_wanted: &dyn Fn(&Probe) -> bool| {
        let wanted = probes.iter().enumerate().filter(|(_, probe)| is_wanted(probe));
        Vec::from_iter(wanted.filter_map(|(at, probe)| Some(Point { at: at as f64, bytes: value(probe)? })))
    };
    let highest = points(&|_| true).iter().map(|point| point.bytes).reduce(f64::max)?;
    let (y, note) = match found.metric {
        Metric::Time => (Scale::rounded(0.0, highest, units::time_unit(highest), 1e-3), probes[0].part.to_string()),
        Metric::Leak => (Scale::bytes(0.0, highest), "leaked bytes per iteration".into()),
        Metric::Peak => (Scale::bytes(0.0, highest), "the most memory in use at once".into()),
        _ => (
            Scale { from: -0.3, to: 1.3, ticks: vec![(0.0, "good".into()), (1.0, "bad".into())], unit: String::new() },
            String::new(),
        ),
    };
    let is_bad = |probe: &Probe| probe.outcome == Some(Answer::Bad);
    let lines = [
        (Stroke::WarmUp, 0, points(&|_| true)),
        (Stroke::Dots, 0, points(&|probe| !is_bad(probe))),
        (Stroke::Dots, 1, points(&is_bad)),
    ];
    let lines = lines.into_iter().filter(|(.., points)| !points.is_empty()).map(|(stroke, entry, points)| Polyline {
        stroke,
        entry,
        points,
    });

    let place = |name: &String| probes.iter().position(|probe| probe.build == *name);
    let own = found.boundaries.iter().filter(|boundary| boundary.variant == probes[0].variant);
    let boundaries = Vec::from_iter(own.filter_map(|boundary| Some([place(&boundary.good)?, place(&boundary.bad)?])));
    let (last, gap) = (probes.len() - 1, probes.len().div_ceil(MAX_LABELS));
    let mut labelled: Vec<usize> = Vec::new();
    for at in boundaries.iter().map(|ends| ends[1]).chain([0, last]).chain(0..last) {
        labelled.extend(labelled.iter().all(|other| other.abs_diff(at) >= gap).then_some(at));
    }
    let label = |at: usize| {
        let end = Vec::from_iter(probes[at].title.rsplit([' ', '/']).next().unwrap_or_default().chars());
        (at as f64, String::from_iter(&end[end.len().saturating_sub(MAX_LABEL_CHARACTERS)..]))
    };
    Some(Chart {
        title: if probes[0].variant == "default" { found.metric.to_string() } else { probes[0].variant.clone() },
        x: Scale {
            from: -0.5,
            to: last as f64 + 0.5,
            ticks: labelled.into_iter().map(label).collect(),
            unit: "those tried, oldest first".into(),
        },
        lines: lines.collect(),
        entries: LEGEND.len(),
        band: None,
        marks: boundaries.iter().map(|[good, bad]| ((good + bad) as f64 / 2.0, BAD)).collect(),
        tips: probes.iter().map(|probe| probe.title.clone()).collect(),
        note,
        y,
    })
}
