//! The verdict on a recording, sharpened by what its sites show.
//!
//! A layer's total can hide a leak in two ways, and in both the leak comes from other sites than
//! what hides it. With inputs of random size the total jumps by megabytes; there, the sites whose
//! bytes only ever move one way form a curve without the wobble. And a library's cache may be
//! filling; there, the other sites form a curve without the cache.

use super::sites::{SiteCurves, growing_sites, inverted, leak_rate, site_curves};
use super::watched::level_slight_growth;
use crate::bridge::counter::Site;
use crate::recording::{Curves, Ending, Growth, Memory, Recording};
use crate::verdict::{Doubt, Judgement, Layer, Point, Precision, Verdict, judge, judge_series};

/// A cache that still grows after this many iterations is taken to have no bound. oneDNN's holds 1,024 entries.
const ITERATIONS_TO_FILL_ANY_CACHE: u64 = 10_000;

pub struct Assessment {
    pub judgement: Judgement,
    /// The verdict's own layer first, and the fastest site first within a layer.
    pub growth: Vec<Growth>,
}

pub fn assess(recording: &Recording, curves: &Curves) -> Assessment {
    let (memory, facts) = (&recording.memory, &recording.facts);
    let is_watched = facts.watched.is_some();
    let assess_without =
        |left_out: &[(Site, Layer)], curves: &Curves| assess_without(left_out, memory, curves, is_watched);
    // The outer layers hold what is left out too, so they have no say beside the rest.
    let live =
        || curves.iter().filter(|(layer, _)| layer.is_live()).map(|(layer, points)| (*layer, points.clone())).collect();
    // An engine collects garbage before each sample. A watched program's is still in its curves.
    let mut left_out = Vec::from_iter(facts.garbage.iter().filter(|_| is_watched).map(|site| (site.site, site.layer)));
    let mut whole = if left_out.is_empty() { assess_without(&[], curves) } else { assess_without(&left_out, &live()) };
    if facts.cache_sites.is_empty() {
        return whole;
    }
    left_out.extend(facts.cache_sites.iter().map(|site| (*site, Layer::Heap)));
    let mut rest = assess_without(&left_out, &live());
    if rest.judgement.verdict == Verdict::Leak {
        rest.judgement.trends.extend(whole.judgement.trends.into_iter().filter(|(layer, _)| !layer.is_live()));
        return rest;
    }
    let judgement = &mut whole.judgement;
    let may_yet_fill =
        (is_watched || matches!(facts.ending, Ending::Completed)) && facts.iterations < ITERATIONS_TO_FILL_ANY_CACHE;
    let still_grows =
        matches!(judgement.verdict, Verdict::Leak | Verdict::Inconclusive) && judgement.layer == Some(Layer::Heap);
    if let Some(heap) = judgement.trends.get_mut(&Layer::Heap).filter(|_| may_yet_fill && still_grows) {
        *heap = heap.clone().doubted(Doubt::CacheFilling { needed: ITERATIONS_TO_FILL_ANY_CACHE });
        judgement.verdict = Verdict::Inconclusive;
        judgement.also_growing.clear();
    }
    whole
}

/// Before anything is known about caches.
pub fn judge_so_far(memory: &Memory, curves: &Curves) -> Judgement {
    assess_without(&[], memory, curves, false).judgement
}

fn assess_without(left_out: &[(Site, Layer)], memory: &Memory, curves: &Curves, is_watched: bool) -> Assessment {
    let mut curves = curves.clone();
    let mut sites = Vec::new();
    for (&layer, points) in curves.iter_mut().filter(|(layer, _)| layer.is_live()) {
        let mut of_layer: SiteCurves = site_curves(memory, layer);
        if left_out.iter().any(|(_, own)| *own == layer) {
            of_layer.retain(|site, _| !left_out.contains(&(*site, layer)));
            let level = || points.iter().map(|point| Point { bytes: 0.0, ..*point }).collect();
            *points = sum(of_layer.values().cloned().collect()).unwrap_or_else(level);
        }
        if let Some(steady) = steady_leak(of_layer.values().cloned().collect(), points) {
            *points = steady;
        }
        sites.push((layer, of_layer));
    }
    let slight = if is_watched { level_slight_growth(&mut curves, memory.has_lines()) } else { Vec::new() };
    let mut judgement = judge(&curves);
    // The peak may still have been found to grow by its ceiling.
    let is_flat = |(layer, _): &(Layer, _)| judgement.trends[layer].verdict == Verdict::Flat;
    let slight: Vec<_> = slight.into_iter().filter(is_flat).collect();
    judgement.trends.extend(slight);
    Assessment { growth: growing_sites(&sites, &judgement), judgement }
}

fn moves_one_way(site: &[Point]) -> bool {
    site.is_sorted_by(|a, b| a.bytes <= b.bytes) || site.is_sorted_by(|a, b| a.bytes >= b.bytes)
}

/// A gain in live bytes that stayed.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct LateStep {
    /// It had happened by this iteration.
    pub iteration: u64,
    pub bytes: i64,
}

/// What the live layers gained for good in the last two thirds of the run. One step is no leak,
/// but it may be the first of one per epoch.
pub fn late_step(memory: &Memory) -> Option<LateStep> {
    let sites = Layer::ALL
        .into_iter()
        .filter(|layer| layer.is_live())
        .flat_map(|layer| site_curves(memory, layer).into_values());
    let kept = sum(sites.filter(|site| moves_one_way(site)).collect())?;
    let last = kept.last()?;
    let before = kept.iter().rfind(|point| point.at <= last.at / 3.0)?;
    let reached = kept.iter().find(|point| point.at > before.at && point.bytes >= last.bytes)?;
    (last.bytes > before.bytes)
        .then_some(LateStep { iteration: reached.at as u64, bytes: (last.bytes - before.bytes) as i64 })
}

/// The sum of the sites that move one way, if it leaks and the others do not make up for it.
fn steady_leak(sites: Vec<Vec<Point>>, whole: &[Point]) -> Option<Vec<Point>> {
    let (steady, wobbling): (Vec<_>, Vec<_>) = sites.into_iter().partition(|site| moves_one_way(site));
    let (steady, wobble) = (sum(steady)?, sum(wobbling)?);
    if leak_rate(&steady).is_none() || leak_rate(&wobble).or_else(|| leak_rate(&inverted(&wobble))).is_some() {
        return None;
    }
    // The whole curve has more samples, so it has the last word wherever it can tell.
    let (own, whole) = (judge_series(&steady, Precision::Exact), judge_series(whole, Precision::Exact));
    let (difference, limit) = ((own.rate? - whole.rate?).abs(), whole.detection_limit?);
    let is_sharper = own.detection_limit? < limit;
    (is_sharper && difference <= limit).then_some(steady)
}

/// All sites are sampled at the same iterations.
fn sum(curves: Vec<Vec<Point>>) -> Option<Vec<Point>> {
    curves
        .into_iter()
        .reduce(|total, curve| total.iter().zip(curve).map(|(a, b)| Point { bytes: a.bytes + b.bytes, ..b }).collect())
}

#[cfg(test)]
mod tests {
    use rand_mt::Mt;

    use super::*;

    fn curve(mut bytes: impl FnMut(f64) -> f64) -> Vec<Point> {
        (0..120).map(f64::from).map(|at| Point { at, bytes: bytes(at) }).collect()
    }

    fn stands_in(sites: Vec<Vec<Point>>) -> bool {
        steady_leak(sites.clone(), &sum(sites).unwrap()).is_some()
    }

    #[test]
    fn four_bytes_per_iteration_are_found_under_a_megabyte_of_wobble() {
        for seed in 0..20 {
            let mut random = Mt::new(seed);
            let wobble = curve(|_| f64::from(random.next_u32() >> 12));
            assert!(stands_in(vec![curve(|at| 4.0 * at), wobble.clone()]), "seed {seed}");
            assert!(!stands_in(vec![curve(|at| at.min(3.0) * 4000.0), wobble]), "seed {seed}");
        }
    }

    #[test]
    fn bytes_that_only_pass_from_one_site_to_another_are_no_leak() {
        let filled_then_replaced = curve(|at| if at < 5.0 { at * 24_000.0 } else { 120_000.0 - at * 1000.0 });
        assert!(!stands_in(vec![curve(|at| 1000.0 * at), filled_then_replaced]));
    }
}
