//! Step 1: picks the curve that stands for each layer, and records what was left out of it.
//!
//! A layer's total can hide a leak, or feign one, with bytes from other sites: garbage that waits
//! for the collector, a library's cache that fills, or inputs of random size.

pub mod buffers;
mod log;
pub mod sites;
pub mod window;

use std::collections::BTreeMap;

use self::buffers::Buffered;
use self::sites::{SiteCurves, hidden_leak, site_curves, sum};
use super::Policy;
use super::estimate::since;
use crate::model::{AfterExit, CopiedPages, Growth, Layer, LeftOut, Placement, Point, Preallocated, Precision, Site};
use crate::recording::{Curves, Memory, Recording};

/// A site of garbage that falls by this share at once has been collected.
const COLLECTED_SHARE: f64 = 0.25;

pub struct Curve {
    pub points: Vec<Point>,
    pub precision: Precision,
    /// What the last digit of a logged value is worth. Zero for our own samples.
    pub resolution: f64,
    /// The most that any layer of its process held.
    pub process_bytes: f64,
}

/// The live layers that hold a library's cache or a bounded buffer, without those, and all that is left out then.
pub struct Rest {
    pub curves: BTreeMap<Layer, Curve>,
    pub left_out: Vec<LeftOut>,
}

/// The bytes that a process could take, where that is known.
#[derive(Clone, Copy, Default)]
pub struct Room {
    pub host: Option<f64>,
    pub gpu: Option<f64>,
}

#[derive(Default)]
pub struct Selection {
    pub curves: BTreeMap<Layer, Curve>,
    /// Every site of each live layer, also those left out.
    pub sites: BTreeMap<Layer, SiteCurves>,
    pub left_out: Vec<LeftOut>,
    pub rest: Option<Rest>,
    pub has_cache: bool,
    pub buffers: BTreeMap<Layer, Buffered>,
    pub preallocated: Vec<Preallocated>,
    pub copied_pages: Vec<CopiedPages>,
    /// The bytes that `malloc_trim` gave back, and when.
    pub trimmed: Option<Point>,
    pub last_trial_at: Option<f64>,
    pub room: Room,
    pub iterations: u64,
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
    fn of(layer: Layer, points: Vec<Point>, process_bytes: f64) -> Curve {
        Curve { points, precision: Precision::of(layer), resolution: 0.0, process_bytes }
    }

    /// An allocator keeps what is freed, so an outer layer holds the most that `part` has been.
    fn take_out(&mut self, part: &[Point]) {
        let (mut most, mut later) = (0f64, part.iter().peekable());
        for point in &mut self.points {
            while let Some(passed) = later.next_if(|own| own.at <= point.at) {
                most = most.max(passed.bytes);
            }
            point.bytes -= most;
        }
    }
}

impl Room {
    pub fn of(self, layer: Layer) -> Option<f64> {
        if layer.is_on_device() { self.gpu } else { self.host }
    }
}

impl Selection {
    pub fn of_layers(mut curves: Curves) -> Selection {
        curves.retain(|layer, points| *layer != Layer::AfterExit && !points.is_empty());
        // The driver's figure holds the allocator's, so only the rest of it can be a finding of its own.
        let excess = beyond_reserved(&curves).filter(|_| curves.keys().any(|layer| layer.is_live()));
        let process_bytes = curves.values().flatten().map(|point| point.bytes).fold(0.0, f64::max);
        curves.extend(excess.map(|points| (Layer::DeviceDriver, points)));
        let curves =
            curves.into_iter().map(|(layer, points)| (layer, Curve::of(layer, points, process_bytes))).collect();
        Selection { curves, ..Selection::default() }
    }

    /// Without the sites in `left_out`.
    pub fn of_samples(memory: &Memory, device: Placement, left_out: Vec<LeftOut>) -> Selection {
        let mut selection = Selection::of_layers(memory.curves(device));
        let has_garbage = left_out.iter().any(|part| matches!(part, LeftOut::Garbage(..) | LeftOut::MostlyGarbage(..)));
        (selection.left_out, selection.is_python) = (left_out, memory.has_lines());
        selection.curves.retain(|&layer, curve| {
            if layer.is_live() {
                let sites = selection.sites.entry(layer).or_insert(site_curves(memory, layer));
                curve.points = live_curve(layer, &curve.points, sites, &mut selection.left_out);
            }
            // Garbage is sampled too thinly to take it out of something as exact as the peak.
            let is_left_out = has_garbage && layer == Layer::StepPeak;
            selection.left_out.extend(is_left_out.then_some(LeftOut::OuterLayer(layer)));
            !is_left_out
        });
        for (outer, is_on_gpu) in [(Layer::Resident, false), (Layer::DeviceReserved, true)] {
            let is_within = |layer: Layer| is_on_gpu == (layer.is_on_device() && device.is_gpu());
            let garbage = sum(selection.garbage().filter(|(layer, _)| is_within(*layer)).map(|(_, points)| points));
            selection
                .curves
                .get_mut(&outer)
                .zip(garbage)
                .into_iter()
                .for_each(|(curve, garbage)| curve.take_out(&garbage));
        }
        selection
    }

    pub fn of_recording(recording: &Recording, policy: &Policy) -> Selection {
        let facts = &recording.facts;
        let teardown = facts.watched.iter().filter_map(|watched| watched.teardown_from);
        let garbage = facts.garbage.iter().filter(|_| policy.samples_hold_garbage);
        let left_out = (teardown.map(|tick| LeftOut::Teardown { from: tick as f64 }))
            .chain(garbage.filter_map(|garbage| garbage_left_out(garbage, recording)));
        let selection = Selection::of_samples(&recording.memory, facts.device, left_out.collect());

        let examination = facts.examination.clone().unwrap_or_default();
        let buffers = buffers::by_layer(&examination.ownership.unwrap_or_default().holders, &selection.sites);
        let in_buffers =
            buffers.iter().flat_map(|(layer, own)| own.sites.iter().map(|site| LeftOut::Buffer(*layer, *site)));
        let bounded = Vec::from_iter(facts.cache_sites.iter().copied().map(LeftOut::Cache).chain(in_buffers));
        let trimmed_at = examination.trimmed_at.unwrap_or(facts.iterations) as f64;
        let watched = facts.watched.as_ref();
        Selection {
            rest: (!bounded.is_empty()).then(|| selection.without(bounded, &recording.curves())),
            has_cache: !facts.cache_sites.is_empty(),
            buffers,
            preallocated: examination.preallocated,
            copied_pages: watched.map(|watched| watched.copied_pages.clone()).unwrap_or_default(),
            trimmed: examination.trimmed_bytes.map(|bytes| Point { at: trimmed_at, bytes: bytes as f64 }),
            last_trial_at: watched.and_then(|watched| watched.last_trial_at).map(|at| at as f64),
            room: Room {
                host: facts.room_bytes.map(|bytes| bytes as f64),
                gpu: facts.gpu.as_ref().map(|gpu| gpu.memory_bytes as f64),
            },
            is_python: selection.is_python && facts.language().is_none(),
            misses_heap: !recording.counts_whole_heap(),
            iterations: facts.iterations,
            after_exit: facts.after_exit.clone(),
            ..selection
        }
    }

    fn without(&self, bounded: Vec<LeftOut>, whole: &Curves) -> Rest {
        let has_part = |layer: Layer| bounded.iter().filter_map(|part| part.site()).any(|(own, _)| own == layer);
        let mut left_out = self.left_out.clone();
        left_out.retain(|part| !matches!(part, LeftOut::Fluctuation(layer) if has_part(*layer)));
        left_out.extend(&bounded);
        // A cache of kernels maps memory that no live layer counts.
        if bounded.iter().any(|part| matches!(part, LeftOut::Cache(_))) {
            left_out.extend(self.curves.keys().filter(|layer| !layer.is_live()).copied().map(LeftOut::OuterLayer));
        }
        let curve = |(&layer, own): (&Layer, &Curve)| {
            let points = live_curve(layer, &whole[&layer], &self.sites[&layer], &mut left_out);
            (layer, Curve::of(layer, points, own.process_bytes))
        };
        Rest { curves: self.curves.iter().filter(|(layer, _)| has_part(**layer)).map(curve).collect(), left_out }
    }

    /// The curve of each site whose growth is garbage.
    pub fn garbage(&self) -> impl Iterator<Item = (Layer, &Vec<Point>)> {
        self.left_out.iter().filter_map(|part| match *part {
            LeftOut::Garbage(layer, site) | LeftOut::MostlyGarbage(layer, site, _) => {
                Some((layer, self.sites.get(&layer)?.get(&site)?))
            }
            _ => None,
        })
    }
}

/// Where a site also feeds a variable, only its garbage may go. Once the collector has run, the floor shows what stays.
fn garbage_left_out(garbage: &Growth, recording: &Recording) -> Option<LeftOut> {
    let Growth { site, layer, .. } = *garbage;
    let Some((.., share)) = recording.facts.held_beside_garbage.iter().find(|own| (own.0, own.1) == (site, layer))
    else {
        return Some(LeftOut::Garbage(layer, site));
    };
    let points = site_curves(&recording.memory, layer).remove(&site)?;
    let highest = points.iter().map(|point| point.bytes).fold(0.0, f64::max);
    let was_collected = points.windows(2).any(|pair| pair[0].bytes - pair[1].bytes > COLLECTED_SHARE * highest);
    (!was_collected).then_some(LeftOut::MostlyGarbage(layer, site, *share))
}

/// The sites of this layer, as far as they are not in `left_out`.
pub fn counted_sites(layer: Layer, sites: &SiteCurves, left_out: &[LeftOut]) -> SiteCurves {
    let counted =
        |(&site, points): (&Site, &Vec<Point>)| match left_out.iter().find(|part| part.site() == Some((layer, site))) {
            None => Some((site, points.clone())),
            Some(LeftOut::MostlyGarbage(.., share)) => {
                Some((site, points.iter().map(|point| Point { bytes: share * point.bytes, ..*point }).collect()))
            }
            Some(_) => None,
        };
    sites.iter().filter_map(counted).collect()
}

/// The layer's `whole` curve, or the sum of those of its sites that count. Adds to `left_out` if it leaves out more.
fn live_curve(layer: Layer, whole: &[Point], sites: &SiteCurves, left_out: &mut Vec<LeftOut>) -> Vec<Point> {
    let sites = counted_sites(layer, sites, left_out);
    let nothing = || whole.iter().map(|point| Point { bytes: 0.0, ..*point }).collect();
    let counted = match left_out.iter().filter_map(|part| part.site()).any(|(own, _)| own == layer) {
        true => sum(sites.values()).unwrap_or_else(nothing),
        false => whole.to_vec(),
    };
    hidden_leak(&sites, &counted).inspect(|_| left_out.push(LeftOut::Fluctuation(layer))).unwrap_or(counted)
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
