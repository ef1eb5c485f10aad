//! A curve of memory, and what is said about it.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::Doubt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Hash, Serialize, Deserialize, Display, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// No growth after warm-up, down to the detection limit.
    Flat,
    /// Grew well past warm-up and then stopped.
    Plateau,
    /// Still growing when the run ended.
    Leak,
    /// Too short or too noisy to tell.
    #[default]
    Inconclusive,
}

impl Verdict {
    pub const ALL: [Verdict; 4] = [Self::Flat, Self::Plateau, Self::Leak, Self::Inconclusive];

    pub fn name(self) -> &'static str {
        self.into()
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

/// A verdict on one curve, with its figures. The default is inconclusive, and has none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    pub verdict: Verdict,
    /// Bytes per iteration after warm-up; for a plateau, once level. None if the run is too short.
    pub rate: Option<f64>,
    /// A 95% interval on the rate.
    pub interval: Option<(f64, f64)>,
    /// The bytes per iteration of a steady leak that would have been seen.
    pub detection_limit: Option<f64>,
    /// The iterations that the rate was measured over.
    pub window: Option<(f64, f64)>,
    pub plateau: Option<Plateau>,
    /// Why it is inconclusive.
    pub doubt: Option<Doubt>,
    /// Whether a longer run is unlikely to change the verdict. A leak never is: it may be a cache.
    pub settled: bool,
}

impl Trend {
    /// The same figures, but inconclusive.
    pub(crate) fn doubted(self, doubt: impl Into<Option<Doubt>>) -> Trend {
        Trend { verdict: Verdict::Inconclusive, doubt: doubt.into(), plateau: None, settled: false, ..self }
    }

    /// With every size multiplied by `factor`.
    pub(crate) fn scaled(self, factor: f64) -> Trend {
        let times = |bytes: f64| bytes * factor;
        Trend {
            rate: self.rate.map(times),
            interval: self.interval.map(|(low, high)| (times(low), times(high))),
            detection_limit: self.detection_limit.map(times),
            plateau: self.plateau.map(|p| Plateau { bytes: times(p.bytes), fill_rate: times(p.fill_rate), ..p }),
            ..self
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Plateau {
    /// The iteration from which it is level.
    pub begins_at: f64,
    /// The growth from the first sample to that level.
    pub bytes: f64,
    /// Bytes per iteration while it filled.
    pub fill_rate: f64,
}
