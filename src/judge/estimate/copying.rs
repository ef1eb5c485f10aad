//! Copy-on-write: a forked worker that reads its parent's Python objects writes their reference counts, and so
//! comes to have its own copy of their pages.

use crate::model::CopiedPages;
use crate::util::statistics::median;

const MIB: f64 = 1024.0 * 1024.0;
/// Any worker copies a little as it warms up.
const MIN_BYTES_OF_ONE: f64 = 16.0 * MIB;
/// A worker's start and its first full garbage collection each copy much at once, which does not go on. So no part of
/// its life counts for more than this many times its usual pace.
const MAX_PACE_RATIO: f64 = 3.0;
const MIN_STEPS: usize = 4;
/// A worker lasts the run if it was there for this share of it, up to the end.
const SHARE_OF_RUN: f64 = 0.7;
/// It is still copying if the last third of its life added this share.
const LATE_SHARE: f64 = 0.05;

impl CopiedPages {
    pub fn bytes(&self) -> f64 {
        self.points[self.points.len() - 1].bytes
    }

    /// Whether it copied much, bit by bit.
    pub fn is_notable(&self) -> bool {
        let steps = || self.points.windows(2).map(|pair| (pair[1].bytes - pair[0].bytes, pair[1].at - pair[0].at));
        let usual = || median(steps().map(|(bytes, iterations)| bytes / iterations));
        let gradual =
            |usual: f64| steps().map(|(bytes, iterations)| bytes.min(MAX_PACE_RATIO * usual * iterations)).sum::<f64>();
        self.points.len() > MIN_STEPS && gradual(usual()) >= MIN_BYTES_OF_ONE
    }

    /// The bytes per iteration of its last two thirds, if it lasted the run and was still copying at the end.
    pub fn rate_at_end(&self, iterations: f64) -> Option<f64> {
        let (first, last) = (self.points[0], self.points[self.points.len() - 1]);
        // Readings have gaps, so it is the last one before that.
        let since_third = |thirds: f64| {
            *self
                .points
                .iter()
                .rfind(|point| point.at <= last.at - thirds * (last.at - first.at) / 3.0)
                .unwrap_or(&first)
        };
        let lasts = first.at <= (1.0 - SHARE_OF_RUN) * iterations && last.at - first.at >= SHARE_OF_RUN * iterations;
        let goes_on = last.bytes - since_third(1.0).bytes >= LATE_SHARE * last.bytes;
        (lasts && goes_on).then(|| (last.bytes - since_third(2.0).bytes) / (last.at - since_third(2.0).at))
    }
}
