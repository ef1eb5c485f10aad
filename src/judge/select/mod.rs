//! Step 1: picks the curve that stands for each layer, and records what was left out of it.
//!
//! A layer's total can hide a leak, or feign one, with bytes from other sites: garbage that waits
//! for the collector, a library's cache that fills, or inputs of random size.

mod log;
pub mod sites;
pub mod window;

use std::collections::BTreeMap;

use self::sites::{SiteCurves, site_curves, steady_leak, sum};
use super::Policy;
use super::estimate::since;
use crate::model::{AfterExit, Layer, LeftOut, Placement, Point, Precision};
use crate::recording::{Curves, Ending, Memory, Recording};

pub struct Curve {
    pub points: Vec<Point>,
    pub precision: Precision,
    /// What the last digit of a logged value is worth. Zero for our own samples.
    pub resolution: f64,
}

#[derive(Default)]
pub struct Selection {
    pub curves: BTreeMap<Layer, Curve>,
    /// Every site of each live layer, also those left out.
    pub sites: BTreeMap<Layer, SiteCurves>,
    pub left_out: Vec<LeftOut>,
    /// Where a library's cache is in the heap: the heap without it, and all that is left out then.
    pub without_caches: Option<(Curve, Vec<LeftOut>)>,
    pub iterations: u64,
    /// It ran all the iterations that it was asked for.
    pub is_complete: bool,
    pub is_python: bool,
    /// Some or all of the heap is in no live layer, so only `resident` can rule out a leak there.
    pub misses_heap: bool,
    pub after_exit: Option<AfterExit>,
    /// Of a log: the layer that the verdict is about. The others only help to explain it.
    pub subject: Option<Layer>,
    /// Of a log: why no verdict on it could be trusted.
    pub flaw: Option<String>,
    /// Of a log that has no unit: the curve in each unit that it may be in.
    pub units: Vec<(&'static str, Curve)>,
    /// Of a log: other views of the samples, each with what to tell the user if it shows a leak.
    pub suspicions: Vec<(String, Curve)>,
}

impl Curve {
    fn of(layer: Layer, points: Vec<Point>) -> Curve {
        Curve { points, precision: Precision::of(layer), resolution: 0.0 }
    }
}

impl Selection {
    pub fn of_layers(mut curves: Curves) -> Selection {
        curves.retain(|layer, points| *layer != Layer::AfterExit && !points.is_empty());
        // The driver's figure holds the allocator's, so only the rest of it can be a finding of its own.
        let excess = beyond_reserved(&curves).filter(|_| curves.keys().any(|layer| layer.is_live()));
        curves.extend(excess.map(|points| (Layer::DeviceDriver, points)));
        let curves = curves.into_iter().map(|(layer, points)| (layer, Curve::of(layer, points))).collect();
        Selection { curves, ..Selection::default() }
    }

    /// Without the sites in `left_out`.
    pub fn of_samples(memory: &Memory, device: Placement, left_out: Vec<LeftOut>) -> Selection {
        let mut selection = Selection::of_layers(memory.curves(device));
        let has_garbage = left_out.iter().any(|part| matches!(part, LeftOut::Garbage(..)));
        (selection.left_out, selection.is_python) = (left_out, memory.has_lines());
        selection.curves.retain(|&layer, curve| {
            if layer.is_live() {
                let sites = selection.sites.entry(layer).or_insert(site_curves(memory, layer));
                curve.points = live_curve(layer, &curve.points, sites, &mut selection.left_out);
            } else if has_garbage {
                selection.left_out.push(LeftOut::OuterLayer(layer));
            }
            layer.is_live() || !has_garbage
        });
        selection
    }

    pub fn of_recording(recording: &Recording, policy: &Policy) -> Selection {
        let facts = &recording.facts;
        let teardown = facts.watched.iter().filter_map(|watched| watched.teardown_from);
        let garbage = facts.garbage.iter().filter(|_| policy.samples_hold_garbage);
        let left_out = (teardown.map(|tick| LeftOut::Teardown { from: tick as f64 }))
            .chain(garbage.map(|garbage| LeftOut::Garbage(garbage.layer, garbage.site)));
        let selection = Selection::of_samples(&recording.memory, facts.device, left_out.collect());

        let heap = selection.curves.get(&Layer::Heap).filter(|_| !facts.cache_sites.is_empty());
        let without_caches = heap.map(|_| {
            let mut left_out = selection.left_out.clone();
            left_out.retain(|part| *part != LeftOut::Fluctuation(Layer::Heap));
            left_out.extend(facts.cache_sites.iter().copied().map(LeftOut::Cache));
            left_out.extend(selection.curves.keys().filter(|layer| !layer.is_live()).copied().map(LeftOut::OuterLayer));
            let whole = &recording.curves()[&Layer::Heap];
            let points = live_curve(Layer::Heap, whole, &selection.sites[&Layer::Heap], &mut left_out);
            (Curve::of(Layer::Heap, points), left_out)
        });
        Selection {
            without_caches,
            misses_heap: !recording.counts_whole_heap(),
            iterations: facts.iterations,
            is_complete: matches!(facts.ending, Ending::Completed),
            after_exit: facts.after_exit.clone(),
            ..selection
        }
    }
}

/// The sites of this layer that are not in `left_out`.
pub fn counted_sites(layer: Layer, sites: &SiteCurves, left_out: &[LeftOut]) -> SiteCurves {
    let is_left_out = |site| left_out.iter().any(|part| part.site() == Some((layer, site)));
    sites.iter().filter(|(site, _)| !is_left_out(**site)).map(|(site, points)| (*site, points.clone())).collect()
}

/// The layer's `whole` curve, or the sum of those of its sites that count. Adds to `left_out` if it leaves out more.
fn live_curve(layer: Layer, whole: &[Point], sites: &SiteCurves, left_out: &mut Vec<LeftOut>) -> Vec<Point> {
    let sites = counted_sites(layer, sites, left_out);
    let nothing = || whole.iter().map(|point| Point { bytes: 0.0, ..*point }).collect();
    let counted = match left_out.iter().filter_map(|part| part.site()).any(|(own, _)| own == layer) {
        true => sum(sites.values()).unwrap_or_else(nothing),
        false => whole.to_vec(),
    };
    steady_leak(&sites, &counted).inspect(|_| left_out.push(LeftOut::Fluctuation(layer))).unwrap_or(counted)
}

/// `device_driver` less `device_reserved`, where both were sampled.
fn beyond_reserved(curves: &Curves) -> Option<Vec<Point>> {
    let reserved = curves.get(&Layer::DeviceReserved)?;
    let excess = |driver: &Point| {
        let reserved = since(reserved, driver.at).first().filter(|reserved| reserved.at == driver.at)?;
        Some(Point { bytes: driver.bytes - reserved.bytes, ..*driver })
    };
    Some(Vec::from_iter(curves.get(&Layer::DeviceDriver)?.iter().filter_map(excess)))
        .filter(|points| !points.is_empty())
}
