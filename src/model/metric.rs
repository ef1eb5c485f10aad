//! What can get worse between two measurements of a case, and the limits that a user can put on that.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum, Display, IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// Bytes leaked per iteration
    #[default]
    Leak,
    /// Seconds per iteration
    Time,
    /// The most live bytes at any moment
    Peak,
    /// Whether it runs to its end
    Runs,
    /// What it computes: NaN, infinity, shapes, dtypes, and the values of its `outputs`
    Output,
}

/// The most that a case may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budgets {
    pub max_peak_bytes: Option<f64>,
    /// Per iteration, or per second where a program has no loop.
    pub max_growth_bytes: Option<f64>,
    pub max_time_seconds: Option<f64>,
}

impl Budgets {
    pub fn limits(self) -> impl Iterator<Item = (Metric, f64)> {
        let all = [
            (Metric::Peak, self.max_peak_bytes),
            (Metric::Leak, self.max_growth_bytes),
            (Metric::Time, self.max_time_seconds),
        ];
        all.into_iter().filter_map(|(metric, limit)| Some((metric, limit?)))
    }

    pub fn is_empty(&self) -> bool {
        *self == Budgets::default()
    }
}
