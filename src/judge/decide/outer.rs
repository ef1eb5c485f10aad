//! Whether an outer layer grows for a reason of its own.
//!
//! It holds the live layers, so it grows when they do. An allocator also takes a while to settle.

use super::{Estimated, Layers, inner_layers};
use crate::judge::estimate::{self, floor_range, longer_run, peak, since, span};
use crate::model::{Doubt, Layer, Point, Precision, Trend, Verdict};

const MIB: f64 = 1024.0 * 1024.0;

/// An allocator's own growth is believed from this size: glibc keeps freed blocks of up to 32 MiB.
const MIN_UNEXPLAINED_BYTES: f64 = 32.0 * MIB;

/// Less is believed if it is this much, at a rate known to a tenth, over this many iterations.
const MIN_STEADY_BYTES: f64 = 2.0 * MIB;
const STEADY_MARGIN: f64 = 0.1;
const STEADY_ITERATIONS: f64 = 10_000.0;

/// Fragmentation can cost this many times the bytes that come and go, and then stop.
const FRAGMENTATION_FACTOR: f64 = 2.0;

/// An outer layer is a finding of its own when it grows this many times faster than the live ones.
const BEYOND_LIVE_FACTOR: f64 = 2.0;

/// Returns the outer layers whose leak the inner ones do not explain, and whether a longer run would change nothing.
pub fn weigh(layers: &mut Layers, misses_heap: bool) -> (Vec<Layer>, bool) {
    let inner = inner_layers(layers);
    let live_leaks = inner.iter().any(|layer| layers[layer].trend.verdict == Verdict::Leak);
    let mut is_settled = !inner.is_empty() && inner.iter().all(|layer| layers[layer].trend.settled);
    let mut unexplained = Vec::new();
    for layer in Vec::from_iter(layers.keys().copied().filter(|layer| !inner.contains(layer))) {
        let within = Within::of(layer, &inner, layers);
        let Estimated { points, mut trend } = layers[&layer].clone();
        if layer == Layer::StepPeak && trend.verdict != Verdict::Leak {
            trend = peak::leak(points, &within.curves).unwrap_or(trend);
        }
        // The peak is exact, so its doubts are worth more iterations. Those of RSS never end.
        is_settled &=
            trend.verdict != Verdict::Leak && (layer, trend.verdict) != (Layer::StepPeak, Verdict::Inconclusive);
        if trend.verdict == Verdict::Leak && within.leaves_unexplained(layer, points, &trend) {
            unexplained.push(layer);
        } else if trend.verdict == Verdict::Leak && !live_leaks {
            let needed = longer_run(span(points), 4.0);
            let is_use_known = !misses_heap || layer != Layer::Resident;
            trend =
                trend.doubted(if is_use_known { Doubt::MayBeSettling { needed } } else { Doubt::TooSlight { needed } });
        }
        layers.insert(layer, Estimated { points, trend });
    }
    (unexplained, is_settled)
}

/// What the live layers within an outer one can account for.
struct Within<'a> {
    curves: Vec<&'a [Point]>,
    /// The bytes per iteration by which they grow, or may.
    rate: f64,
    /// When the last plateau begins.
    level_from: Option<f64>,
    /// The bytes that came and went: plateaus, fluctuation, and the temporaries of an iteration.
    churn_bytes: f64,
}

impl<'a> Within<'a> {
    fn of(outer: Layer, live: &[Layer], layers: &Layers<'a>) -> Self {
        // The allocator's reserve marks a real GPU. A simulated one is in host memory.
        let has_gpu = layers.contains_key(&Layer::DeviceReserved);
        let is_within = |live: &&Layer| match outer {
            Layer::Resident => **live != Layer::DeviceTensor || !has_gpu,
            Layer::DeviceReserved => **live == Layer::DeviceTensor,
            Layer::DeviceDriver => **live == Layer::DeviceTensor && !has_gpu,
            _ => true,
        };
        let within = || live.iter().filter(is_within);
        let trends = || within().map(|layer| &layers[layer].trend);
        let growing = trends().filter(|trend| matches!(trend.verdict, Verdict::Leak | Verdict::Inconclusive));
        let extreme = |layer: &Layer, pick: fn(f64, f64) -> f64| {
            layers.get(layer).and_then(|own| own.points.iter().map(|point| point.bytes).reduce(pick)).unwrap_or(0.0)
        };
        // The peak is that of all live layers together.
        let highest: f64 = live.iter().map(|layer| extreme(layer, f64::max)).sum();
        let temporaries = (extreme(&Layer::StepPeak, f64::max) - highest).max(0.0);
        let ranges = within().map(|layer| extreme(layer, f64::max) - extreme(layer, f64::min));
        Self {
            curves: within().map(|layer| layers[layer].points).collect(),
            rate: growing.filter_map(|trend| trend.interval).map(|(_, high)| high.max(0.0)).sum(),
            level_from: trends().filter_map(|trend| Some(trend.plateau?.begins_at)).reduce(f64::max),
            churn_bytes: ranges.reduce(|a, b| a + b).map_or(0.0, |range| range + temporaries),
        }
    }

    fn leaves_unexplained(&self, layer: Layer, points: &[Point], whole: &Trend) -> bool {
        // While a cache fills, every outer layer grows with it.
        let once_level = self.level_from.map(|at| estimate::trend(since(points, at), Precision::of(layer)));
        let trend = once_level.as_ref().unwrap_or(whole);
        let (Verdict::Leak, Some(rate), Some((slowest, _)), Some((from, to))) =
            (trend.verdict, trend.rate, trend.interval, trend.window)
        else {
            return false;
        };
        if slowest <= BEYOND_LIVE_FACTOR * self.rate {
            return false;
        }
        if layer == Layer::StepPeak {
            // The peak follows the live layers an iteration late: it is still high after a release.
            let ranges = self.curves.iter().map(|points| floor_range(since(points, from)));
            let moved: f64 = ranges.map(|(lowest, highest)| highest - lowest).sum();
            return rate * (to - from) > BEYOND_LIVE_FACTOR * moved;
        }
        let bytes = (rate - self.rate) * (to - from);
        let steady = to - from >= STEADY_ITERATIONS && slowest >= (1.0 - STEADY_MARGIN) * rate;
        let least = if steady { MIN_STEADY_BYTES } else { MIN_UNEXPLAINED_BYTES };
        bytes >= least.max(FRAGMENTATION_FACTOR * self.churn_bytes)
    }
}
