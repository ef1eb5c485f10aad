//! Step 3: one verdict from the estimates of all layers.

mod outer;
mod threshold;

use std::collections::BTreeMap;

use super::Policy;
use super::estimate::after_exit::{self, Missing};
use super::estimate::{self, LateStep};
use super::select::{Curve, Selection};
use crate::model::{Doubt, Layer, LeftOut, Point, Trend, Verdict};

/// A cache that still grows after this many iterations is taken to have no bound. oneDNN's holds 1,024 entries.
const ITERATIONS_TO_FILL_ANY_CACHE: u64 = 10_000;

#[derive(Default)]
pub struct Decision {
    /// The verdict, with the figures behind it.
    pub trend: Trend,
    /// The layer that the verdict is about. None when flat, or when there is no curve.
    pub layer: Option<Layer>,
    /// The same, but never `after_exit`.
    pub layer_in_process: Option<Layer>,
    pub trends: BTreeMap<Layer, Trend>,
    /// The live layers that leak, or else those that filled, if the verdict is about that.
    pub growing_live: Vec<Layer>,
    /// Outer layers, other than `layer`, that grow well beyond what the live layers explain.
    pub also_growing: Vec<Layer>,
    /// Only where the process was flat.
    pub late_step: Option<LateStep>,
    pub after_exit: Option<Missing>,
    /// Why a log is inconclusive though its curve is not.
    pub objection: Option<String>,
    pub left_out: Vec<LeftOut>,
}

/// One layer while it is being weighed.
#[derive(Clone)]
struct Estimated<'a> {
    points: &'a [Point],
    trend: Trend,
}

type Layers<'a> = BTreeMap<Layer, Estimated<'a>>;

pub fn decide(selection: &Selection, policy: &Policy) -> Decision {
    // Each layer by itself, and then the outer ones against what lies within them.
    let mut layers = estimate_all(&selection.curves, selection, policy);
    let (mut unexplained, is_settled) = outer::weigh(&mut layers, selection.misses_heap);

    // A library's cache must not hide a leak, nor add to its rate.
    let mut left_out = &selection.left_out;
    let mut grows_by_cache_alone = false;
    if let Some((heap, without)) = &selection.without_caches {
        let heap = estimate_all([(&Layer::Heap, heap)], selection, policy);
        let other_live = layers.iter().filter(|(layer, _)| layer.is_live() && **layer != Layer::Heap);
        if heap.iter().chain(other_live).any(|(_, layer)| layer.trend.verdict == Verdict::Leak) {
            layers.extend(heap);
            (left_out, unexplained) = (without, Vec::new());
        } else {
            grows_by_cache_alone = true;
        }
    }

    let layer = selection.subject.or_else(|| deciding_layer(&layers, &unexplained, selection.misses_heap));
    let mut trends: BTreeMap<_, _> = layers.into_iter().map(|(layer, own)| (layer, own.trend)).collect();
    let shape =
        layer.map(|layer| trends[&layer].verdict).filter(|shape| matches!(shape, Verdict::Leak | Verdict::Plateau));
    let growing_live = trends.iter().filter(|(layer, trend)| layer.is_live() && Some(trend.verdict) == shape);
    let growing_live = growing_live.map(|(layer, _)| *layer).collect();

    // Growth that may yet turn out to be harmless, and a log that could be read in another way.
    let cache_may_fill = grows_by_cache_alone
        && selection.iterations < ITERATIONS_TO_FILL_ANY_CACHE
        && (selection.is_complete || !policy.cache_needs_complete_run);
    let objection = layer.and_then(|layer| objection(selection, trends[&layer].verdict));
    if let Some(trend) = layer.and_then(|layer| trends.get_mut(&layer)) {
        if cache_may_fill && layer == Some(Layer::Heap) && trend.verdict != Verdict::Plateau {
            *trend = trend.clone().doubted(Doubt::CacheFilling { needed: ITERATIONS_TO_FILL_ANY_CACHE });
            unexplained.clear();
        } else if objection.is_some() {
            *trend = trend.clone().doubted(None);
        }
    }
    let in_process =
        layer.map_or_else(|| without_growth(&trends, selection.misses_heap), |layer| trends[&layer].clone());
    let layer_in_process = layer.filter(|_| in_process.verdict != Verdict::Flat);
    let late_step = (in_process.verdict == Verdict::Flat).then(|| estimate::late_step(selection.sites.values()));
    let late_step = late_step.flatten().filter(|step| step.bytes >= policy.min_late_step_bytes);

    // As the outermost layer, memory that stays missing after exit decides only where no other leaks.
    let after_exit = selection.after_exit.as_ref().map(after_exit::missing);
    trends.extend(after_exit.iter().map(|missing| (Layer::AfterExit, missing.trend(selection.iterations))));
    let (layer, trend) = match trends.get(&Layer::AfterExit) {
        Some(missing) if missing.verdict == Verdict::Leak && in_process.verdict != Verdict::Leak => {
            (Some(Layer::AfterExit), missing.clone())
        }
        _ => (layer_in_process, in_process),
    };
    unexplained.retain(|other| Some(*other) != layer);
    Decision {
        trend: Trend { settled: is_settled && late_step.is_none(), ..trend },
        layer,
        layer_in_process,
        trends,
        growing_live,
        also_growing: unexplained,
        late_step,
        after_exit,
        objection,
        left_out: left_out.clone(),
    }
}

fn estimate_all<'a>(
    curves: impl IntoIterator<Item = (&'a Layer, &'a Curve)>,
    selection: &Selection,
    policy: &Policy,
) -> Layers<'a> {
    let estimate =
        |(layer, curve): (&Layer, &'a Curve)| (*layer, Estimated { points: &curve.points, trend: curve.estimate() });
    let mut layers = curves.into_iter().map(estimate).collect();
    policy.heap_threshold.inspect(|threshold| threshold.apply(&mut layers, selection.is_python));
    layers
}

/// The layers that decide by themselves: the live ones, or all where a program could only be seen from outside.
fn inner_layers(layers: &Layers) -> Vec<Layer> {
    let has_live = layers.keys().any(|layer| layer.is_live());
    layers.keys().copied().filter(|layer| layer.is_live() || !has_live).collect()
}

/// A leak comes before a doubt, and a doubt before a plateau. Among equals, it is the layer that grows most.
fn deciding_layer(layers: &Layers, unexplained: &[Layer], misses_heap: bool) -> Option<Layer> {
    let growth = |layer: &Layer| {
        let Estimated { points, trend } = &layers[layer];
        // A run too short for any rate still has a layer that rose most.
        let rise = points[points.len() - 1].bytes - points[0].bytes;
        (trend.plateau.map_or(trend.rate.unwrap_or(0.0), |plateau| plateau.bytes), rise)
    };
    let largest = |verdict: Verdict| {
        let found = inner_layers(layers).into_iter().rev().filter(|layer| layers[layer].trend.verdict == verdict);
        found.max_by(|a, b| growth(a).0.total_cmp(&growth(b).0).then(growth(a).1.total_cmp(&growth(b).1)))
    };
    let is_in_doubt = |layer: &Layer| layers.get(layer).is_some_and(|own| own.trend.verdict == Verdict::Inconclusive);
    largest(Verdict::Leak)
        .or(unexplained.first().copied())
        .or_else(|| largest(Verdict::Inconclusive))
        .or(Some(Layer::Resident).filter(|layer| misses_heap && is_in_doubt(layer)))
        .or_else(|| largest(Verdict::Plateau))
}

/// Where no layer decides. The detection limit is that of the layer in which a leak would hide best.
fn without_growth(trends: &BTreeMap<Layer, Trend>, misses_heap: bool) -> Trend {
    if trends.is_empty() || misses_heap && !trends.contains_key(&Layer::Resident) {
        return Trend::default();
    }
    let highest = |is_wanted: &dyn Fn(Layer) -> bool| {
        trends
            .iter()
            .filter(|(layer, _)| is_wanted(**layer))
            .filter_map(|(_, trend)| trend.detection_limit)
            .reduce(f64::max)
    };
    let stands_for_use = |layer: Layer| layer.is_live() || misses_heap && layer == Layer::Resident;
    let detection_limit = highest(&stands_for_use).or(highest(&|_| true));
    Trend { verdict: Verdict::Flat, rate: Some(0.0), detection_limit, ..Trend::default() }
}

/// A log gets its `verdict` only if every way to read it agrees.
fn objection(selection: &Selection, verdict: Verdict) -> Option<String> {
    let by_unit = Vec::from_iter(selection.units.iter().map(|(unit, curve)| (curve.estimate().verdict, unit)));
    let of_units = by_unit.iter().any(|(other, _)| *other != verdict).then(|| {
        let each = Vec::from_iter(by_unit.iter().map(|(verdict, unit)| format!("{verdict} in {unit}")));
        format!("it is {}. Pass --unit", each.join(", and "))
    });
    let mut suspicions = selection.suspicions.iter().filter(|_| matches!(verdict, Verdict::Flat | Verdict::Plateau));
    let confirmed = || Some(suspicions.find(|(_, curve)| curve.estimate().verdict == Verdict::Leak)?.0.clone());
    selection.flaw.clone().or(of_units).or_else(confirmed)
}
