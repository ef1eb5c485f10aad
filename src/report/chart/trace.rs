//! A memory curve thinned for drawing, with its fitted line. `account.json` and `curves.json` store these.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::judge::CaseSummary;
use crate::model::{Axis, Layer, Point, Trend, Verdict};
use crate::recording::Recording;

/// About one for each pixel of a panel.
const BUCKETS: f64 = 450.0;

pub type Traces = BTreeMap<Layer, Trace>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Trace {
    pub points: Vec<Point>,
    /// The ends of a line with the measured rate, along the bottom of the curve. Everything before it is warm-up.
    pub fit: Option<[Point; 2]>,
    pub verdict: Option<Verdict>,
}

impl Trace {
    pub fn new(points: &[Point], trend: Option<&Trend>, axis: Axis) -> Trace {
        let placed = |point: Point| Point { at: point.at * axis.step(), ..point };
        Trace {
            points: thinned(points).into_iter().map(placed).collect(),
            fit: trend.and_then(|trend| fitted(points, trend)).map(|ends| ends.map(placed)),
            verdict: trend.map(|trend| trend.verdict),
        }
    }

    pub fn is_plateau(&self) -> bool {
        self.verdict == Some(Verdict::Plateau)
    }

    pub fn leak_fit(&self) -> Option<[Point; 2]> {
        self.fit.filter(|_| self.verdict == Some(Verdict::Leak))
    }
}

pub fn traces(case: &CaseSummary, recording: &Recording) -> Traces {
    let trace = |(layer, points): (Layer, Vec<Point>)| {
        // The driver's layer is judged without the allocator's share but drawn with it, so it needs the full rate.
        let drawn = |trend: &Trend| Trend { rate: case.memory.growth.get(&layer).copied(), ..trend.clone() };
        (layer, Trace::new(&points, case.memory.decision.trends.get(&layer).map(drawn).as_ref(), case.axis))
    };
    recording.curves().into_iter().map(trace).collect()
}

fn fitted(points: &[Point], trend: &Trend) -> Option<[Point; 2]> {
    let (rate, (from, to)) = trend.rate.zip(trend.window)?;
    // A buffer that is still filling has no level to draw.
    if trend.plateau.is_some_and(|plateau| plateau.begins_at > to) {
        return None;
    }
    let inside = points.iter().filter(|point| (from..=to).contains(&point.at));
    let base = inside.map(|point| point.bytes - rate * (point.at - from)).reduce(f64::min)?;
    Some([from, to].map(|at| Point { at, bytes: base + rate * (at - from) }))
}

/// Keeps the lowest and the highest point of each bucket, so that every rise and fall still shows.
fn thinned(points: &[Point]) -> Vec<Point> {
    let (Some(first), Some(last)) = (points.first(), points.last()) else { return Vec::new() };
    let bucket = |point: &Point| ((point.at - first.at) / (last.at - first.at) * BUCKETS) as usize;
    let extremes = |run: &[Point]| {
        let by_bytes = |a: &&Point, b: &&Point| a.bytes.total_cmp(&b.bytes);
        let mut kept: Vec<Point> =
            run.iter().min_by(by_bytes).into_iter().chain(run.iter().max_by(by_bytes)).copied().collect();
        kept.sort_by(|a, b| a.at.total_cmp(&b.at));
        kept.dedup();
        kept
    };
    points.chunk_by(|a, b| bucket(a) == bucket(b)).flat_map(extremes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Plateau;

    #[test]
    fn a_plateau_has_a_fitted_line_only_once_it_has_begun() {
        let points = [0.0, 5.0, 10.0].map(|at| Point { at, bytes: at });
        let has_fit = |begins_at| {
            let plateau = Some(Plateau { begins_at, bytes: 10.0, fill_rate: 1.0 });
            fitted(&points, &Trend { plateau, rate: Some(0.0), window: Some((5.0, 10.0)), ..Trend::default() })
                .is_some()
        };
        assert_eq!([5.0, 99.0].map(has_fit), [true, false]);
    }
}
