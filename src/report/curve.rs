//! What the plots and the page both draw: a thinned curve, its fit, and the words on its axes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::judge::CaseSummary;
use crate::model::{Axis, Layer, Point, Status, Trend, Verdict};
use crate::recording::Recording;

/// About one for each pixel of a panel.
const BUCKETS: f64 = 450.0;
const DOTS: usize = 3;
/// Growth within less than this share of a curve's range looks level.
const MIN_VISIBLE_SHARE: f64 = 0.2;

/// One curve, ready to draw.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trace {
    pub points: Vec<Point>,
    /// The rate over its window, laid under the curve. All before it is warm-up.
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

    pub fn leak_fit(&self) -> Option<[Point; 2]> {
        self.fit.filter(|_| self.verdict == Some(Verdict::Leak))
    }
}

/// Every layer of a case that was judged.
pub fn traces(case: &CaseSummary, recording: &Recording) -> BTreeMap<Layer, Trace> {
    let trace = |(layer, points): (Layer, Vec<Point>)| {
        // The driver's figure is judged without the allocator's, but drawn with it.
        let drawn = |trend: &Trend| Trend { rate: case.memory.growth.get(&layer).copied(), ..trend.clone() };
        (layer, Trace::new(&points, case.memory.decision.trends.get(&layer).map(drawn).as_ref(), case.axis))
    };
    recording.curves().into_iter().filter(|_| case.memory.verdict.is_some()).map(trace).collect()
}

/// The curve from `from` on, if what came before dwarfs it, as a program's start-up does its leak.
pub fn close_up(points: &[Point], from: f64) -> Option<Vec<Point>> {
    let range = |points: &[Point]| {
        let sizes = || points.iter().map(|point| point.bytes);
        Some(sizes().reduce(f64::max)? - sizes().reduce(f64::min)?)
    };
    let later = &points[points.partition_point(|point| point.at < from)..];
    (later.len() > 1 && range(later)? < MIN_VISIBLE_SHARE * range(points)?).then(|| later.to_vec())
}

fn fitted(points: &[Point], trend: &Trend) -> Option<[Point; 2]> {
    let (rate, (from, to)) = trend.rate.zip(trend.window)?;
    let inside = points.iter().filter(|point| (from..=to).contains(&point.at));
    let base = inside.map(|point| point.bytes - rate * (point.at - from)).reduce(f64::min)?;
    Some([from, to].map(|at| Point { at, bytes: base + rate * (at - from) }))
}

/// Keeps the lowest and the highest point of each bucket, so that a sawtooth keeps its teeth.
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

/// Dots at different places along each of `count` lines show the ones that another covers.
pub fn dots(points: &[Point], index: usize, count: usize) -> impl Iterator<Item = &Point> {
    let place = move |dot: usize| (2 * (dot * count + index) + 1) * points.len() / (2 * DOTS * count);
    (0..if count > 1 { DOTS } else { 0 }).filter_map(move |dot| points.get(place(dot)))
}

/// In a few words, for a legend.
pub fn outcome(case: &CaseSummary) -> String {
    let so_far = if case.status == Status::Failed { " so far" } else { "" };
    match (case.memory.verdict, case.memory.layer(), case.memory.trend().rate) {
        (Some(Verdict::Leak), Some(layer), Some(rate)) => {
            format!("leak in {layer}{so_far}, {}", case.axis.short_rate(rate))
        }
        (Some(Verdict::Plateau), Some(layer), _) => format!("plateau in {layer}{so_far}"),
        (Some(verdict), ..) => format!("{verdict}{so_far}"),
        (None, ..) => "skipped".into(),
    }
}

/// The live ones first.
pub fn layers(is_sampled: impl Fn(&Layer) -> bool) -> Vec<Layer> {
    let mut layers: Vec<_> = Layer::ALL.into_iter().filter(is_sampled).collect();
    layers.sort_by_key(|layer| !layer.is_live());
    layers
}

pub fn meaning(layer: Layer) -> &'static str {
    match layer {
        Layer::Tensor => "live tensor storage",
        Layer::Heap => "other malloc'd bytes in use",
        Layer::StepPeak => "most live bytes within an iteration",
        Layer::Resident => "what the OS charges the process",
        Layer::DeviceTensor => "live tensors on the device",
        Layer::DeviceReserved => "what the caching allocator holds",
        Layer::DeviceDriver => "what nvidia-smi shows",
        Layer::AfterExit => "host memory missing after exit",
    }
}
