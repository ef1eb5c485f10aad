//! A peak within the step that grows on some iterations only.
//!
//! An evaluation that grows each epoch, or random sizes from a widening range, leave the floor of
//! `step_peak` level and still run out of memory. Its running maximum shows them.

use super::floor::floor_range;
use super::{Point, Precision, WARM_UP_ITERATIONS, since, trend};
use crate::model::{Trend, Verdict};

/// A bounded size creeps up to its bound in ever smaller records. A leak must add this share of
/// the height of the peak above the live bytes.
const MIN_SHARE_OF_PEAK: f64 = 0.25;

/// The trend of the running maximum of `peaks`, if that is a leak and large beside the peak's
/// height above the `live` layers.
pub fn leak(peaks: &[Point], live: &[&[Point]]) -> Option<Trend> {
    let warm = peaks.first()?.at + WARM_UP_ITERATIONS;
    let mut top = f64::MIN;
    let record = |peak: &Point| {
        top = top.max(peak.bytes);
        Point { bytes: top, ..*peak }
    };
    let maximum: Vec<Point> = since(peaks, warm).iter().map(record).collect();
    let trend = trend(&maximum, Precision::Exact);
    let (Verdict::Leak, Some(rate), Some((from, to))) = (trend.verdict, trend.rate, trend.window) else {
        return None;
    };

    let lowest: f64 = live.iter().map(|points| floor_range(since(points, warm)).0).sum();
    (rate * (to - from) >= MIN_SHARE_OF_PEAK * (top - lowest)).then_some(trend)
}
