//! Tells a library's cache from a library's leak, which look the same until the cache is full.
//!
//! Both grow in the heap and outlive every variable. But a cache is keyed by its inputs: when the
//! same iterations run a second time with the same seed, it gains nothing, and a leak gains as
//! much again. A watched program cannot be replayed, so there the evidence is weaker.

use std::collections::{BTreeMap, BTreeSet};

use super::select::sites::site_curves;
use crate::model::{Examination, Freed, Layer, Ownership, Point, Site};
use crate::recording::{Memory, Recording};

/// A cache has filled by then: oneDNN's holds 1,024 entries. So a longer run outweighs a mere hint of one.
pub const ITERATIONS_TO_FILL: u64 = 10_000;
/// What the first steps set up once is not in question.
const WARM_UP_SAMPLES: usize = 3;
const MIN_SUSPECT_BYTES: f64 = 4096.0;
/// The replay is long enough for every suspect to gain this share of its growth.
const REPLAYED_SHARE: f64 = 0.1;
/// A cache's second pass gains less than this share of its first.
const MAX_REPEATED_SHARE: f64 = 0.05;
/// A cache gains nothing in at least this share of the samples, when an input comes again.
const SHARE_OF_HITS: f64 = 0.1;
/// Less than this is no new entry.
const MIN_ENTRY_BYTES: f64 = 1024.0;

/// Sites whose heap grew and stayed in use after every variable was dropped.
pub struct Suspects {
    /// Each one's gain within the replayed iterations of the recorded run.
    gains: BTreeMap<Site, f64>,
    pub iterations_to_replay: u64,
}

impl Suspects {
    /// `unheld` is each site's heap bytes without any variable.
    pub fn find(memory: &Memory, unheld: &BTreeMap<Site, i64>) -> Option<Suspects> {
        let gain = |points: &[Point], point: &Point| point.bytes - points[WARM_UP_SAMPLES - 1].bytes;
        let mut curves = site_curves(memory, Layer::Heap);
        curves.retain(|site, points| {
            let Some(last) = points.last().filter(|_| points.len() > WARM_UP_SAMPLES) else { return false };
            let lost = gain(points, &Point { bytes: unheld.get(site).copied().unwrap_or(0) as f64, ..*last });
            lost >= MIN_SUSPECT_BYTES && lost >= gain(points, last) / 2.0
        });
        let shown_by = |points: &Vec<Point>| {
            let wanted = REPLAYED_SHARE * gain(points, points.last()?);
            points.iter().position(|point| gain(points, point) > wanted)
        };
        let sample = curves.values().filter_map(shown_by).max()?;
        Some(Suspects {
            iterations_to_replay: curves.values().next()?[sample].at as u64 + 1,
            gains: curves.iter().map(|(site, points)| (*site, gain(points, &points[sample]))).collect(),
        })
    }

    /// `repeated` is what a site gained in the second of two equal passes.
    pub fn caches(&self, repeated: &BTreeMap<Site, i64>) -> Vec<Site> {
        let is_cache = |site: Site, first: f64| {
            repeated.get(&site).is_some_and(|second| (*second as f64) < MAX_REPEATED_SHARE * first)
        };
        self.gains.iter().filter(|(site, first)| is_cache(**site, **first)).map(|(site, _)| *site).collect()
    }
}

/// The sites whose heap no Python object holds, and which compile kernels or often gain nothing: a
/// library's leak gains on every call.
pub fn in_program(recording: &Recording) -> Vec<Site> {
    let Some(Examination { ownership: Some(Ownership { unreachable: lost, .. }), compiling, .. }) =
        &recording.facts.examination
    else {
        return Vec::new();
    };
    if lost.iter().any(|site| site.layer != Layer::Heap) {
        return Vec::new();
    }
    let has_hits = |points: &Vec<Point>| {
        let steps = points.windows(2).filter(|pair| pair[1].at - pair[0].at == 1.0);
        let (hits, misses): (Vec<_>, Vec<_>) = steps.partition(|pair| pair[1].bytes - pair[0].bytes < MIN_ENTRY_BYTES);
        // One that gains only now and then is more likely to follow epochs or checkpoints.
        let share = hits.len() as f64 / (hits.len() + misses.len()) as f64;
        (SHARE_OF_HITS..1.0 - SHARE_OF_HITS).contains(&share)
    };
    let curves = site_curves(&recording.memory, Layer::Heap);
    let may_fill = !recording.facts.axis().is_time() && recording.facts.iterations < ITERATIONS_TO_FILL;
    // A native program's sites have their operators, and what it allocates outside those is its own.
    let may_be_libtorchs = |site: &Site| {
        let has_operator = recording.memory.sites.get(site).is_some_and(|name| !name.operator.is_empty());
        has_operator || recording.facts.language().is_none()
    };
    let has_hits = |site: &Site| may_fill && may_be_libtorchs(site) && curves.get(site).is_some_and(has_hits);
    // What a library frees by itself at exit, it has not lost.
    let is_kept_by_library = |site: &Site| {
        let release = recording.native_site(*site, Layer::Heap).and_then(|native| native.release.as_ref());
        may_fill && may_be_libtorchs(site) && release.is_some_and(|own| own.when == Freed::AtExit && own.by.is_none())
    };
    let is_cache = |site: &Site| compiling.contains(site) || has_hits(site) || is_kept_by_library(site);
    BTreeSet::from_iter(lost.iter().map(|site| site.site)).into_iter().filter(is_cache).collect()
}
