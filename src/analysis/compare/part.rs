//! The figures that a case's time is compared by. A slowdown may hide from the mean in a few steps, or in the first.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::model::StepTimes;

#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    #[default]
    #[strum(to_string = "time per iteration")]
    Mean,
    #[strum(to_string = "typical step")]
    Median,
    #[strum(to_string = "p99 of the steps")]
    P99,
    #[strum(to_string = "first call")]
    FirstCall,
    #[strum(to_string = "whole run")]
    WholeRun,
}

impl Part {
    pub const ALL: [Part; 5] = [Part::Mean, Part::Median, Part::P99, Part::FirstCall, Part::WholeRun];

    pub fn of(self, times: &StepTimes) -> f64 {
        let seconds = match self {
            Part::Mean => times.mean_seconds,
            Part::Median => times.median_seconds,
            Part::P99 => times.p99_seconds,
            Part::FirstCall => times.first_call_seconds,
            Part::WholeRun => times.whole_run_seconds,
        };
        seconds.max(1e-12)
    }

    /// The ratio and the seconds that it must both rise by, at the least. Each rests on a few steps, or on what a
    /// process does only once, and so varies far more than the mean. The median is only shown.
    pub fn allowance(self) -> Option<(f64, f64)> {
        match self {
            Part::Mean => Some((1.0, 0.0)),
            Part::Median => None,
            Part::P99 => Some((1.5, 100e-6)),
            Part::FirstCall => Some((1.5, 0.1)),
            Part::WholeRun => Some((1.25, 0.2)),
        }
    }

    /// The ratio beyond which it has regressed from `base` seconds.
    pub fn limit(self, threshold: f64, base: f64) -> Option<f64> {
        self.allowance().map(|(ratio, seconds)| threshold.max(ratio).max(1.0 + seconds / base))
    }
}
