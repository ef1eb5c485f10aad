//! What a real program calls for, beyond a scenario: it keeps logs, and cannot be collected or replayed.

use super::sites::{leak_rate, site_curves};
use crate::bridge::counter::Site;
use crate::recording::{Curves, Growth, Recording};
use crate::verdict::{Judgement, Layer, Point, Precision, Trend, Verdict, judge_series};

/// A training framework adds to its log and its progress bar at every step, and Python has small
/// caches of its own. So below both of these, a watched program's heap is mentioned, and is no leak.
const LEAST_HEAP_RATE: f64 = 1024.0;
const LEAST_HEAP_BYTES: f64 = 256.0 * 1024.0;
/// A cache gains nothing in at least this share of the samples, when an input comes again.
const SHARE_OF_HITS: f64 = 0.1;

/// Levels the curves whose growth is too slight to count, and gives the trends that they have instead.
pub(super) fn level_slight_growth(curves: &mut Curves) -> Vec<(Layer, Trend)> {
    let mut trends = Vec::new();
    for (&layer, points) in curves.iter_mut().filter(|(layer, _)| matches!(layer, Layer::Heap | Layer::StepPeak)) {
        let trend = judge_series(points, Precision::Exact);
        let (Some(rate), Some((from, to))) = (trend.rate, trend.window) else { continue };
        let least_rate = LEAST_HEAP_RATE.min(LEAST_HEAP_BYTES / (to - from));
        if rate < least_rate && trend.plateau.is_none_or(|plateau| plateau.bytes < LEAST_HEAP_BYTES) {
            let level = points.last().map_or(0.0, |last| last.bytes);
            // A flat curve keeps its wobble, which says how much fragmentation to allow for.
            if trend.verdict != Verdict::Flat {
                points.iter_mut().for_each(|point| *point = Point { bytes: level, ..*point });
            }
            let detection_limit = trend.detection_limit.map(|limit| limit.max(least_rate));
            trends
                .push((layer, Trend { verdict: Verdict::Flat, plateau: None, doubt: None, detection_limit, ..trend }));
        }
    }
    trends
}

/// The sites that grow steadily in a heap that counts as flat, fastest first.
pub fn slight_growth(recording: &Recording, judgement: &Judgement) -> Vec<Growth> {
    let heap = judgement.trends.get(&Layer::Heap).filter(|trend| trend.verdict == Verdict::Flat);
    let Some(whole) =
        heap.and_then(|trend| trend.rate).filter(|rate| *rate >= 1.0 && recording.facts.watched.is_some())
    else {
        return Vec::new();
    };
    let growth = |(site, points): (Site, Vec<Point>)| {
        let (rate, bytes) = (leak_rate(&points)?, (points.last()?.bytes - points[0].bytes) as i64);
        (rate >= whole / 10.0).then_some(Growth { site, layer: Layer::Heap, bytes, bytes_per_iteration: rate })
    };
    let mut sites: Vec<_> = site_curves(&recording.memory, Layer::Heap).into_iter().filter_map(growth).collect();
    sites.sort_by(|a, b| b.bytes_per_iteration.total_cmp(&a.bytes_per_iteration));
    sites
}

/// The sites whose heap no Python object holds, and which often gain nothing: a library's leak gains on every call.
pub fn may_be_caches(recording: &Recording) -> Vec<Site> {
    let custody = recording.facts.examination.as_ref().and_then(|examination| examination.custody.as_ref());
    let Some(lost) = custody.map(|custody| &custody.unreachable).filter(|_| !recording.facts.is_by_clock()) else {
        return Vec::new();
    };
    if lost.iter().any(|site| site.layer != Layer::Heap) {
        return Vec::new();
    }
    let has_hits = |points: &Vec<Point>| {
        let steps = points.windows(2).filter(|pair| pair[1].at - pair[0].at == 1.0);
        let (hits, misses): (Vec<_>, Vec<_>) = steps.partition(|pair| pair[1].bytes - pair[0].bytes < LEAST_HEAP_RATE);
        // One that gains only now and then is more likely to follow epochs or checkpoints.
        let share = hits.len() as f64 / (hits.len() + misses.len()) as f64;
        (SHARE_OF_HITS..1.0 - SHARE_OF_HITS).contains(&share)
    };
    let curves = site_curves(&recording.memory, Layer::Heap);
    lost.iter().map(|site| site.site).filter(|site| curves.get(site).is_some_and(has_hits)).collect()
}
