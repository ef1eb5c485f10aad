//! What a real program calls for, beyond a scenario: it keeps logs, and cannot be collected or replayed.

use super::sites::{leak_rate, site_curves};
use crate::bridge::counter::Site;
use crate::recording::{Curves, Custody, Examination, Growth, Recording};
use crate::verdict::{Judgement, Layer, Point, Precision, Trend, Verdict, judge_series};

/// A training framework adds to its log and its progress bar at every step, and Python has small
/// caches of its own. So below both of these, a watched program's heap is mentioned, and is no leak.
const LEAST_HEAP_RATE: f64 = 1024.0;
const LEAST_HEAP_BYTES: f64 = 256.0 * 1024.0;
/// Most scripts keep their losses, at 32 B each. Below this rate, Python's heap must gain this much.
const RATE_OF_A_LOG: f64 = 128.0;
const LEAST_BYTES_OF_A_LOG: f64 = 8.0 * 1024.0 * 1024.0;
/// A cache gains nothing in at least this share of the samples, when an input comes again.
const SHARE_OF_HITS: f64 = 0.1;

/// Levels the curves whose growth is too slight to count, and gives the trends that they have instead.
pub(super) fn level_slight_growth(curves: &mut Curves, is_python: bool) -> Vec<(Layer, Trend)> {
    let mut trends: Vec<(Layer, Trend)> = Vec::new();
    for (&layer, points) in curves.iter_mut().filter(|(layer, _)| matches!(layer, Layer::Heap | Layer::StepPeak)) {
        let trend = judge_series(points, Precision::Exact);
        let (Some(rate), Some((from, to))) = (trend.rate, trend.window) else { continue };
        let of_a_log = if is_python { RATE_OF_A_LOG.min(LEAST_BYTES_OF_A_LOG / (to - from)) } else { 0.0 };
        let least_rate = LEAST_HEAP_RATE.min(LEAST_HEAP_BYTES / (to - from)).max(of_a_log);
        let is_slight = match trend.plateau {
            Some(plateau) => plateau.bytes < LEAST_HEAP_BYTES,
            // The fit to a few stairs may lie along one of them.
            None if trend.verdict == Verdict::Inconclusive => {
                gain_beyond_one_step(points, from) < LEAST_HEAP_BYTES.max(least_rate * (to - from))
            }
            None => true,
        };
        // The peak holds the heap, which comes first, so what was slight there is no growth of its own.
        let of_heap = trends.first().and_then(|(_, heap)| heap.rate).unwrap_or(0.0).max(0.0);
        if rate - of_heap < least_rate && is_slight {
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

/// What the floor gained since `from`, without its tallest step, which may be a first evaluation or checkpoint.
fn gain_beyond_one_step(points: &[Point], from: f64) -> f64 {
    let (mut floor, mut steps) = (None, Vec::new());
    for point in points.iter().rev().take_while(|point| point.at >= from) {
        let later = *floor.get_or_insert(point.bytes);
        steps.push((later - point.bytes).max(0.0));
        floor = Some(later.min(point.bytes));
    }
    steps.iter().sum::<f64>() - steps.iter().copied().fold(0.0, f64::max)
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

/// The sites whose heap no Python object holds, and which compile kernels or often gain nothing: a
/// library's leak gains on every call.
pub fn may_be_caches(recording: &Recording) -> Vec<Site> {
    let Some(Examination { custody: Some(Custody { unreachable: lost, .. }), compiling, .. }) =
        &recording.facts.examination
    else {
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
    let has_hits = |site: &Site| !recording.facts.is_by_clock() && curves.get(site).is_some_and(has_hits);
    lost.iter().map(|site| site.site).filter(|site| compiling.contains(site) || has_hits(site)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heap_just_below_the_floor_does_not_come_back_as_a_growing_peak() {
        let line = |rate: f64| (0..800).map(f64::from).map(|at| Point { at, bytes: rate * at }).collect::<Vec<_>>();
        for rate in (300..500).map(f64::from) {
            let mut curves = Curves::from([(Layer::Heap, line(rate)), (Layer::StepPeak, line(rate + 4.0))]);
            let levelled = Vec::from_iter(level_slight_growth(&mut curves, true).into_iter().map(|(layer, _)| layer));
            assert_ne!(levelled, [Layer::Heap], "{rate}");
        }
    }
}
