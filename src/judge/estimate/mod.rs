//! Step 2: describes one curve, whatever it is of.
//!
//! The goal is to tell growth that goes on from everything else that makes a curve end higher than
//! it began. The obvious rules fail:
//!
//! - *Last minus first* calls warm-up, a full cache and half a sawtooth a leak.
//! - *A least-squares slope with a t-test* is certain about any single step, and about any level
//!   that wanders, since it takes neighbouring samples to be independent.
//! - *Every sample is higher than the last* misses an object kept every 50 steps, and any leak
//!   under the fluctuation of random shapes.
//!
//! So the rule looks at the floor of the curve, the bytes that are never given back, and only at
//! the end of the run. A leak is a floor that climbs beyond doubt and has not stopped (`climb`),
//! or that takes a few steps too regular for chance (`stairs`). A floor that rose in many steps and
//! then stayed level is a `plateau`. What hints at growth without proving it is inconclusive, and
//! the rest is flat. `trend` asks those questions in turn.

pub mod after_exit;
mod climb;
mod copying;
mod fit;
mod floor;
pub mod peak;
mod plateau;
pub mod repeats;
mod stairs;
mod trend;

pub use floor::floor_range;
pub use trend::{leak_rate, trend};

use super::select::Curve;
use super::select::sites::{SiteCurves, moves_one_way, sum};
use crate::model::{Doubt, Layer, Point, Precision, Step, Trend, Verdict};

/// A leak shows in rounded values once it has taken this many steps of their last digit.
const STEPS_TO_SHOW: f64 = 7.0;

/// Growth that is over within this many iterations is warm-up, however long the run.
const WARM_UP_ITERATIONS: f64 = 10.0;

/// A detection limit rules nothing out if it lets a leak of this size through, and one as large as the process.
const MIN_HIDDEN_BYTES: f64 = 32.0 * 1024.0 * 1024.0;

impl Curve {
    pub fn estimate(&self) -> Trend {
        let trend = trend(&self.points, self.precision);
        let of_rounding = STEPS_TO_SHOW * self.resolution / span(&self.points);
        let trend = Trend { detection_limit: trend.detection_limit.map(|limit| limit.max(of_rounding)), ..trend };
        let hidden_bytes = trend.detection_limit.unwrap_or(0.0) * span(&self.points);
        match trend.verdict == Verdict::Flat && hidden_bytes > MIN_HIDDEN_BYTES.max(self.process_bytes) {
            true => trend.doubted(Doubt::TooNoisy { needed: longer_run(span(&self.points), 4.0) }),
            false => trend,
        }
    }
}

/// What these sites gained for good in the last two thirds of the run. One step is no leak, but it
/// may be the first of one per epoch.
pub fn late_step<'a>(layers: impl Iterator<Item = &'a SiteCurves>) -> Option<Step> {
    let kept = sum(layers.flat_map(SiteCurves::values).filter(|site| moves_one_way(site)))?;
    let last = kept.last()?;
    let before = kept.iter().rfind(|point| point.at <= last.at / 3.0)?;
    let reached = kept.iter().find(|point| point.at > before.at && point.bytes >= last.bytes)?;
    (last.bytes > before.bytes)
        .then_some(Step { iteration: reached.at as u64, bytes: (last.bytes - before.bytes) as i64 })
}

impl Precision {
    pub(crate) fn of(layer: Layer) -> Precision {
        if layer.is_live() || layer == Layer::StepPeak { Precision::Exact } else { Precision::Noisy }
    }

    /// The least growth that can be a leak.
    fn min_leak_bytes(self) -> f64 {
        match self {
            Self::Exact => 1.0,
            // glibc pads its heap by this much and trims nothing smaller, so less says nothing.
            Self::Noisy => 128.0 * 1024.0,
        }
    }

    /// The least growth worth calling a plateau. Less is lazy initialisation.
    fn min_plateau_bytes(self) -> f64 {
        match self {
            Self::Exact => 4096.0,
            Self::Noisy => 1024.0 * 1024.0,
        }
    }
}

/// The distance from the first sample to the last.
pub fn span(points: &[Point]) -> f64 {
    match points {
        [first, .., last] => last.at - first.at,
        _ => 0.0,
    }
}

/// The samples taken at `at` or later.
pub fn since(points: &[Point], at: f64) -> &[Point] {
    &points[points.partition_point(|point| point.at < at)..]
}

/// The last `share` of a curve, by iteration rather than by count, since sampling is uneven.
fn tail(points: &[Point], share: f64) -> &[Point] {
    match points.last() {
        Some(last) => since(points, last.at - share * span(points)),
        None => points,
    }
}

/// `factor` times a run of length `span`, rounded up to a figure that one would type.
pub fn longer_run(span: f64, factor: f64) -> u64 {
    /// Long enough for warm-up and a few dozen steady iterations.
    const SHORTEST_ADVICE: f64 = 50.0;

    let length = (span * factor).max(SHORTEST_ADVICE);
    let unit = 10f64.powi(length.log10().floor() as i32);
    ((length / unit).ceil() * unit) as u64
}
