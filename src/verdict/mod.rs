//! Decides whether memory leaks. Pure functions over recorded curves; `docs/verdicts.md` has the
//! rule in prose, with its limits and measured error rates.
//!
//! The goal is to tell growth that goes on from everything else that makes a curve end higher than
//! it began. The obvious rules fail:
//!
//! - *Last minus first* calls warm-up, a full cache and half a sawtooth a leak.
//! - *A least-squares slope with a t-test* is certain about any single step, and about any level
//!   that wanders, since it takes neighbouring samples to be independent.
//! - *Every sample is higher than the last* misses an object kept every 50 steps, and any leak
//!   under the wobble of random shapes.
//!
//! So the rule looks at the floor of the curve, the bytes that are never given back, and only at
//! the end of the run. A leak is a floor that climbs beyond doubt and has not stopped (`climb`),
//! or that takes a few steps too regular for chance (`stairs`). A floor that rose in many steps and
//! then stayed level is a `plateau`. What hints at growth without proving it is inconclusive, and
//! the rest is flat. `series` asks those questions of one curve and `combine` weighs the layers.

mod ceiling;
mod climb;
mod combine;
mod doubt;
mod fit;
mod floor;
mod layer;
mod plateau;
mod series;
mod stairs;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use combine::{Judgement, judge};
pub use doubt::Doubt;
pub use layer::Layer;
pub use plateau::Plateau;
pub use series::{Trend, judge_series};

/// Growth that is over within this many iterations is warm-up, however long the run.
const WARM_UP_ITERATIONS: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// No growth after warm-up, down to the detection limit.
    Flat,
    /// Grew well past warm-up and then stopped.
    Plateau,
    /// Still growing when the run ended.
    Leak,
    /// Too short or too noisy to tell.
    Inconclusive,
}

impl Verdict {
    pub const ALL: [Verdict; 4] = [Self::Flat, Self::Plateau, Self::Leak, Self::Inconclusive];

    pub fn name(self) -> &'static str {
        match self {
            Self::Flat => "flat",
            Self::Plateau => "plateau",
            Self::Leak => "leak",
            Self::Inconclusive => "inconclusive",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One sample of a curve.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// The iteration, or the time for a curve that has only a clock.
    pub at: f64,
    pub bytes: f64,
}

/// How far a curve's small movements can be believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// Counted to the byte, so any steady growth is real.
    Exact,
    /// RSS, `mallinfo2`, nvidia-smi: these creep in a clean loop.
    Noisy,
}

impl Precision {
    /// The least growth that can be a leak.
    fn least_leak_bytes(self) -> f64 {
        match self {
            Self::Exact => 1.0,
            // glibc pads its heap by this much and trims nothing smaller, so less says nothing.
            Self::Noisy => 128.0 * 1024.0,
        }
    }

    /// The least growth worth calling a plateau. Less is lazy initialisation.
    fn least_plateau_bytes(self) -> f64 {
        match self {
            Self::Exact => 4096.0,
            Self::Noisy => 1024.0 * 1024.0,
        }
    }
}

/// The distance from the first sample to the last.
fn span(points: &[Point]) -> f64 {
    match points {
        [first, .., last] => last.at - first.at,
        _ => 0.0,
    }
}

/// The samples taken at `at` or later.
fn since(points: &[Point], at: f64) -> &[Point] {
    &points[points.partition_point(|point| point.at < at)..]
}

/// The last `share` of a curve, by iteration rather than by count, since sampling is uneven.
fn tail(points: &[Point], share: f64) -> &[Point] {
    match points.last() {
        Some(last) => since(points, last.at - share * span(points)),
        None => points,
    }
}
