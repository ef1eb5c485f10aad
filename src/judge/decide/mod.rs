//! Step 3: one verdict from the estimates of all layers.

mod bounded;
mod outer;
mod threshold;

use std::collections::BTreeMap;

pub use self::outer::OfResident;
use self::outer::Outer;
use super::Policy;
use super::estimate::after_exit::{self, Missing};
use super::estimate::{self, longer_run, repeats, span};
use super::select::{Curve, Selection, counted_sites};
use crate::model::{Doubt, Layer, LeftOut, Point, Step, Trend, Verdict};

/// A step that copies what a live leak has gathered, as `torch.cat` does, peaks at a few times its size.
const COPIES_IN_A_STEP: f64 = 4.0;

#[derive(Default)]
pub struct Decision {
    /// The verdict, with the figures behind it.
    pub trend: Trend,
    /// The layer that the verdict is about. None when flat, or when there is no curve.
    pub layer: Option<Layer>,
    /// The same, but never `after_exit`.
    pub layer_in_process: Option<Layer>,
    pub trends: BTreeMap<Layer, Trend>,
    /// The live layers that leak, or else those that filled or may be growing, if the verdict is about that.
    pub growing_live: Vec<Layer>,
    /// Outer layers, other than `layer`, that grow well beyond what the live layers explain.
    pub also_growing: Vec<Layer>,
    pub of_resident: Option<OfResident>,
    /// What the bounded buffers of each layer will take when they are full.
    pub projected_bytes: BTreeMap<Layer, f64>,
    /// The detection limit for memory in use alone, where the process was flat.
    pub limit_in_use: Option<f64>,
    /// Only where the process was flat.
    pub late_step: Option<Step>,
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
    // Each layer by itself, the outer ones against what lies within them, and then all without what has a bound.
    let mut layers = estimate_all(&selection.curves, selection, policy);
    let mut outer = outer::weigh(&mut layers, selection);
    let bounded = bounded::weigh(&mut layers, selection, policy);
    let left_out =
        selection.rest.as_ref().filter(|_| bounded.is_left_out).map_or(&selection.left_out, |rest| &rest.left_out);
    let heap_is_level = layers.get(&Layer::Heap).is_none_or(|heap| heap.trend.verdict != Verdict::Inconclusive);
    if selection.has_cache && (bounded.is_left_out || !heap_is_level) {
        outer.unexplained.clear();
    }
    let mut projected_bytes = bounded.projected_bytes;
    if let Some(OfResident::Preallocated(bytes)) = outer.of_resident {
        projected_bytes.insert(Layer::Resident, bytes);
    }

    let layer = selection.subject.or_else(|| deciding_layer(&layers, &outer, &projected_bytes, selection));
    let mut trends: BTreeMap<_, _> = layers.into_iter().map(|(layer, own)| (layer, own.trend)).collect();
    let shape = layer.map(|layer| trends[&layer].verdict).filter(|shape| *shape != Verdict::Flat);
    let growing_live = trends.iter().filter(|(layer, trend)| layer.is_live() && Some(trend.verdict) == shape);
    let growing_live = growing_live.map(|(layer, _)| *layer).collect();

    // A log that could be read in another way.
    let objection = layer.and_then(|layer| objection(selection, &trends[&layer]));
    if let Some(trend) = layer.and_then(|layer| trends.get_mut(&layer)).filter(|_| objection.is_some()) {
        *trend = trend.clone().doubted(None);
    }
    let level = layer.is_none().then(|| without_growth(&trends, selection.misses_heap));
    let limit_in_use = level.as_ref().and_then(|level| level.detection_limit);
    let in_process = match level {
        // An outer layer creeps for reasons of its own, and `flat` must not rule out what it shows.
        Some(level) => {
            let covering = |limit| trends.values().filter_map(|trend| trend.rate).fold(limit, f64::max);
            Trend { detection_limit: limit_in_use.map(covering), ..level }
        }
        None => layer.map(|layer| trends[&layer].clone()).unwrap_or_default(),
    };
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
    outer.unexplained.retain(|other| Some(*other) != layer);
    Decision {
        trend: Trend { settled: outer.is_settled && late_step.is_none(), ..trend },
        layer,
        layer_in_process,
        trends,
        growing_live,
        also_growing: outer.unexplained,
        of_resident: outer.of_resident,
        projected_bytes,
        limit_in_use,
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
    let estimate = |(layer, curve): (&Layer, &'a Curve)| {
        let mut trend = curve.estimate();
        // One step is no evidence by itself, but it is where a new trial begins.
        let in_trials = selection.last_trial_at.zip(selection.sites.get(layer)).filter(|_| *layer != Layer::Heap);
        let in_trials = in_trials.map(|(at, sites)| (at, counted_sites(*layer, sites, &selection.left_out)));
        if trend.verdict == Verdict::Flat && in_trials.is_some_and(|(at, sites)| repeats::adds_a_copy(&sites, at)) {
            trend = trend.doubted(Doubt::FewSteps { needed: longer_run(span(&curve.points), 2.0) });
        }
        (*layer, Estimated { points: &curve.points, trend })
    };
    let mut layers = curves.into_iter().map(estimate).collect();
    policy.heap_threshold.inspect(|threshold| threshold.apply(&mut layers, selection.is_python));
    layers
}

/// The layers that decide by themselves: the live ones, or all where a program could only be seen from outside.
fn inner_layers(layers: &Layers) -> Vec<Layer> {
    let has_live = layers.keys().any(|layer| layer.is_live());
    layers.keys().copied().filter(|layer| layer.is_live() || !has_live).collect()
}

/// A leak comes before a doubt, and a doubt before a plateau. Among leaks, it is the one that would end the program
/// first, and among the others the one that grows most.
fn deciding_layer(
    layers: &Layers,
    outer: &Outer,
    projected: &BTreeMap<Layer, f64>,
    selection: &Selection,
) -> Option<Layer> {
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
    let inner = inner_layers(layers);
    let is_leak = |layer: &Layer| layers[layer].trend.verdict == Verdict::Leak;
    let live_grows = inner.iter().any(|layer| is_leak(layer) || projected.contains_key(layer));
    // Fragmentation and a GPU's reserve follow the live growth that causes them, and end when it is mended.
    let is_own = |layer: &&Layer| match layer {
        Layer::Resident => !live_grows || outer.of_resident != Some(OfResident::Fragmentation),
        Layer::DeviceReserved => !live_grows,
        _ => true,
    };
    let urgency = |layer: &Layer| {
        let room = selection.room.host.and(selection.room.gpu).and(selection.room.of(*layer)).unwrap_or(1.0);
        growth(layer).0 / room / if *layer == Layer::StepPeak { COPIES_IN_A_STEP } else { 1.0 }
    };
    let of_outer = outer.unexplained.iter().filter(is_own).take(if live_grows { usize::MAX } else { 1 });
    let leaks = inner.iter().filter(|layer| is_leak(layer)).chain(of_outer);
    let is_filling = |layer: &Layer| projected.contains_key(layer) && layers[layer].trend.verdict == Verdict::Plateau;
    (leaks.copied().reduce(|best, next| if urgency(&next) > urgency(&best) { next } else { best }))
        .or_else(|| largest(Verdict::Inconclusive))
        .or(Some(Layer::Resident).filter(|layer| selection.misses_heap && is_in_doubt(layer)))
        .or(outer.doubtful.first().copied().filter(|_| !live_grows))
        .or(Some(Layer::Resident).filter(is_filling))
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

/// A log gets its verdict only if every way to read it agrees.
fn objection(selection: &Selection, &Trend { verdict, doubt, .. }: &Trend) -> Option<String> {
    let by_unit = Vec::from_iter(selection.units.iter().map(|(unit, curve)| (curve.estimate().verdict, unit)));
    let of_units = by_unit.iter().any(|(other, _)| *other != verdict).then(|| {
        let each = Vec::from_iter(by_unit.iter().map(|(verdict, unit)| format!("{verdict} in {unit}")));
        format!("it is {}. Pass --unit", each.join(", and "))
    });
    let shows_no_leak =
        matches!(verdict, Verdict::Flat | Verdict::Plateau) || matches!(doubt, Some(Doubt::TooNoisy { .. }));
    let mut suspicions = selection.suspicions.iter().filter(|_| shows_no_leak);
    let confirmed = || Some(suspicions.find(|(_, curve)| curve.estimate().verdict == Verdict::Leak)?.0.clone());
    selection.flaw.clone().or(of_units).or_else(confirmed)
}
