//! Whether an outer layer grows for a reason of its own.
//!
//! It holds the live layers, so it grows when they do. An allocator also takes a while to settle.

use super::{Estimated, Layers, inner_layers};
use crate::judge::estimate::{self, floor_range, longer_run, peak, since, span};
use crate::judge::select::Selection;
use crate::judge::select::sites::SiteCurves;
use crate::model::{Doubt, Layer, Plateau, Point, Precision, Trend, Verdict};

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

/// What malloc and the counter add to a block, at most. For a block of a few bytes, that is most of its cost.
const OVERHEAD_OF_A_BLOCK: f64 = 40.0;

/// A doubtful rate is taken to hold for this share of the run, which leaves out its warm-up.
const LATE_SHARE: f64 = 2.0 / 3.0;

/// Preallocated blocks explain a rate that is within these multiples of the pace at which they are touched.
const SAME_PACE: std::ops::RangeInclusive<f64> = 0.75..=1.1;

#[derive(Default)]
pub struct Outer {
    /// The layers whose leak the inner ones do not explain.
    pub unexplained: Vec<Layer>,
    /// Those that gained as much, in a way that proves no leak.
    pub doubtful: Vec<Layer>,
    /// Why `resident` grows by itself, where that is known.
    pub of_resident: Option<OfResident>,
    /// A longer run would change nothing.
    pub is_settled: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OfResident {
    Fragmentation,
    CopyOnWrite,
    /// With the size of the blocks.
    Preallocated(f64),
}

pub fn weigh(layers: &mut Layers, selection: &Selection) -> Outer {
    let inner = inner_layers(layers);
    let live_leaks = inner.iter().any(|layer| layers[layer].trend.verdict == Verdict::Leak);
    let is_settled = !inner.is_empty() && inner.iter().all(|layer| layers[layer].trend.settled);
    let mut outer = Outer { is_settled, ..Outer::default() };
    for layer in Vec::from_iter(layers.keys().copied().filter(|layer| !inner.contains(layer))) {
        let within = Within::of(layer, &inner, layers, selection);
        let Estimated { points, mut trend } = layers[&layer].clone();
        if layer == Layer::StepPeak && trend.verdict != Verdict::Leak {
            trend = peak::leak(points, &within.curves).unwrap_or(trend);
        }
        // The peak is exact, so its doubts are worth more iterations. Those of RSS never end.
        outer.is_settled &=
            trend.verdict != Verdict::Leak && (layer, trend.verdict) != (Layer::StepPeak, Verdict::Inconclusive);
        if let Some((cause, known)) =
            known_cause(points, &trend, &within, selection).filter(|_| layer == Layer::Resident)
        {
            outer.unexplained.extend((known.verdict == Verdict::Leak).then_some(layer));
            (outer.of_resident, trend) = (Some(cause), known);
        } else if trend.verdict == Verdict::Leak && within.leaves_unexplained(layer, points, &trend) {
            outer.unexplained.push(layer);
            if layer == Layer::Resident && within.is_fragmentation(points, &trend, selection.trimmed) {
                outer.of_resident = Some(OfResident::Fragmentation);
            }
        } else if trend.verdict == Verdict::Leak && !live_leaks {
            let needed = longer_run(span(points), 4.0);
            let is_use_known = !selection.misses_heap || layer != Layer::Resident;
            trend =
                trend.doubted(if is_use_known { Doubt::MayBeSettling { needed } } else { Doubt::TooSlight { needed } });
        }
        if trend.verdict == Verdict::Inconclusive && within.leaves_much(points, &trend) {
            outer.doubtful.push(layer);
        }
        layers.insert(layer, Estimated { points, trend });
    }
    outer
}

/// The trend of `resident`, where its pages were seen to be copied, or to be touched for the first time.
/// That is direct evidence, so the shape of the curve does not matter.
fn known_cause(points: &[Point], trend: &Trend, within: &Within, selection: &Selection) -> Option<(OfResident, Trend)> {
    let (first, last) = (points[0], points[points.len() - 1]);
    let copying: f64 = selection.copied_pages.iter().filter_map(|worker| worker.rate_at_end(last.at)).sum();
    if copying > BEYOND_LIVE_FACTOR * within.rate && copying * span(points) >= MIN_UNEXPLAINED_BYTES / 2.0 {
        let rate = trend.rate.filter(|_| trend.verdict == Verdict::Leak).unwrap_or(copying + within.rate);
        let interval = trend.interval.filter(|(low, high)| *low > 0.0 && (*low..=*high).contains(&rate));
        let leak = Trend { verdict: Verdict::Leak, rate: Some(rate), interval, plateau: None, doubt: None, ..*trend };
        return Some((OfResident::CopyOnWrite, leak));
    }

    let filling = || selection.preallocated.iter().filter(|block| block.full_at >= last.at);
    let fill_rate: f64 = filling().map(|block| block.bytes_per_iteration).sum();
    let begins_at = filling().map(|block| block.full_at).reduce(f64::max)?;
    let grows = matches!(trend.verdict, Verdict::Leak | Verdict::Inconclusive);
    if !grows || !SAME_PACE.contains(&((trend.rate? - within.rate) / fill_rate)) {
        return None;
    }
    let full_bytes = filling().map(|block| block.bytes as f64).sum();
    let plateau = Some(Plateau { begins_at, bytes: last.bytes - first.bytes, fill_rate });
    let level = Trend { verdict: Verdict::Plateau, plateau, rate: Some(0.0), window: trend.window, ..Trend::default() };
    let fits = selection.room.host.is_none_or(|room| full_bytes <= room);
    Some((OfResident::Preallocated(full_bytes), if fits { level } else { trend.clone() }))
}

/// What the live layers within an outer one can account for.
struct Within<'a> {
    curves: Vec<&'a [Point]>,
    /// The bytes per iteration by which they grow, or may.
    rate: f64,
    /// The sites of a heap that leaks, where that is within it.
    heap_sites: Option<&'a SiteCurves>,
    /// When the last plateau begins.
    level_from: Option<f64>,
    /// The bytes that came and went: plateaus, fluctuation, garbage, and the temporaries of an iteration.
    churn_bytes: f64,
}

impl<'a> Within<'a> {
    fn of(outer: Layer, live: &[Layer], layers: &Layers<'a>, selection: &'a Selection) -> Self {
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
        let garbage = selection.garbage().filter(|(layer, _)| is_within(&layer));
        let garbage_bytes: f64 =
            garbage.filter_map(|(_, points)| points.iter().map(|point| point.bytes).reduce(f64::max)).sum();
        let heap_leaks = layers.get(&Layer::Heap).is_some_and(|heap| heap.trend.verdict == Verdict::Leak);
        Self {
            heap_sites: selection.sites.get(&Layer::Heap).filter(|_| heap_leaks && outer == Layer::Resident),
            curves: within().map(|layer| layers[layer].points).collect(),
            rate: growing.filter_map(|trend| trend.interval).map(|(_, high)| high.max(0.0)).sum(),
            level_from: trends().filter_map(|trend| Some(trend.plateau?.begins_at)).reduce(f64::max),
            churn_bytes: ranges.reduce(|a, b| a + b).map_or(0.0, |range| range + temporaries + garbage_bytes),
        }
    }

    fn leaves_much(&self, points: &[Point], trend: &Trend) -> bool {
        // Where there are too few readings for a rate, the later half of them must do.
        let later = &points[points.len() / 2..];
        let of_few = later[later.len() - 1].bytes - later[0].bytes - self.rate * span(later);
        let bytes = trend.rate.map_or(of_few, |rate| (rate - self.rate) * span(points) * LATE_SHARE);
        self.level_from.is_none() && bytes >= MIN_UNEXPLAINED_BYTES.max(FRAGMENTATION_FACTOR * self.churn_bytes)
    }

    /// Whether `malloc_trim` gave back half of what had gone unexplained by then.
    fn is_fragmentation(&self, points: &[Point], trend: &Trend, trimmed: Option<Point>) -> bool {
        let (Some(trimmed), Some(rate), Some((from, to))) = (trimmed, trend.rate, trend.window) else { return false };
        let by_then =
            points.iter().rfind(|point| point.at <= trimmed.at).map_or(0.0, |point| point.bytes - points[0].bytes);
        let unexplained = (by_then - self.rate * trimmed.at).min((rate - self.rate) * (to - from));
        unexplained > 0.0 && trimmed.bytes >= unexplained / 2.0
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
        // Blocks are not counted, so each site that leaks is taken to keep one in each iteration.
        let sites = self.heap_sites.into_iter().flat_map(SiteCurves::values);
        let overhead = || OVERHEAD_OF_A_BLOCK * sites.filter_map(|site| estimate::leak_rate(site)).count() as f64;
        if slowest <= BEYOND_LIVE_FACTOR * self.rate || slowest <= BEYOND_LIVE_FACTOR * self.rate + overhead() {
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
