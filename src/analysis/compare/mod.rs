//! What changed between a base and a new measurement of the same cases.

mod builds;
mod kernels;
mod live;
mod memory;
mod ratio;
mod reading;
mod recordings;
mod time;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

pub use builds::{BuildChange, Difference};
pub use kernels::KernelChange;
pub use live::{Live, time_in_pairs};
pub use memory::{LEAK_RATIO, leak, peak};
pub use ratio::{Paired, Ratio};
pub use reading::Reading;
pub use recordings::of_recordings;
pub use time::{UNPAIRED_MARGIN, of_pairs as time};

use crate::model::{Exit, Placement, Status};
use crate::recording::FORMAT;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum, Display, IntoStaticStr)]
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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Display)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Regression,
    Improvement,
    Unchanged,
    #[default]
    Inconclusive,
}

impl Outcome {
    pub fn is_change(self) -> bool {
        matches!(self, Outcome::Regression | Outcome::Improvement)
    }
}

/// One metric of one case. A figure that was not measured is `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    pub scenario: String,
    pub variant: String,
    /// Of the new side.
    pub device: Placement,
    pub metric: Metric,
    pub base: Option<f64>,
    pub new: Option<f64>,
    pub ratio: Option<f64>,
    pub interval: Option<(f64, f64)>,
    pub outcome: Outcome,
    pub base_build: String,
    pub new_build: String,
    pub base_verdict: Option<crate::model::Verdict>,
    pub new_verdict: Option<crate::model::Verdict>,
    /// Why it is inconclusive, or what the new leak is.
    pub note: Option<String>,
    /// The pairs of processes behind a time that was measured now.
    pub pairs: Option<usize>,
    /// Those that account for a change in time, largest first.
    pub kernels: Vec<KernelChange>,
}

impl Change {
    /// Inconclusive, until figures are put in.
    fn between(metric: Metric, base: &Reading, new: &Reading) -> Change {
        Change {
            scenario: new.scenario.clone(),
            variant: new.variant.clone(),
            device: new.device,
            metric,
            base_build: base.build.clone(),
            new_build: new.build.clone(),
            base_verdict: base.verdict,
            new_verdict: new.verdict,
            note: new.failure().or_else(|| base.failure()),
            ..Change::default()
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Comparison {
    pub format: u32,
    /// Where the cases were recorded, if they were measured now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_dir: Option<String>,
    /// Or else the two run folders.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_run: Option<String>,
    /// A ratio of time or peak counts as a change beyond this.
    pub threshold: f64,
    pub changes: Vec<Change>,
    pub not_compared: Vec<NotCompared>,
    pub builds: Vec<BuildChange>,
    pub warnings: Vec<String>,
    /// A case failed, a recording has a gap, or what was measured now stayed in doubt.
    pub lacks_answer: bool,
    /// A file of a recording is cut or missing.
    pub has_damage: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NotCompared {
    pub scenario: String,
    pub variant: String,
    pub build: String,
    pub reason: String,
}

impl Comparison {
    fn new(threshold: f64) -> Comparison {
        Comparison { format: FORMAT, threshold, ..Comparison::default() }
    }

    /// `time` is asked for only if both sides ran to their end.
    fn add(&mut self, base: &Reading, new: &Reading, time: impl FnOnce() -> Change) {
        if base.is_damaged || new.is_damaged {
            let mut damaged: Vec<_> = [base, new].into_iter().filter(|side| side.is_damaged).collect();
            damaged.dedup_by_key(|side| &side.reason);
            return damaged.into_iter().for_each(|side| self.leave_out(side, String::new()));
        }
        if let Some(skipped) = [new, base].into_iter().find(|side| side.status == Status::Skipped) {
            let reason = skipped.reason.as_deref().unwrap_or_default();
            let place = if skipped.build == new.build { String::new() } else { format!(" on {}", skipped.build) };
            return self.leave_out(new, format!("skipped{place}: {reason}"));
        }
        let have_run = base.status == Status::Measured && new.status == Status::Measured;
        let leak = leak(base, new);
        self.lacks_answer |= !have_run || leak.outcome == Outcome::Inconclusive;
        let time = if have_run { time() } else { Change::between(Metric::Time, base, new) };
        self.changes.extend([leak, peak(base, new, self.threshold), time]);
    }

    /// Damage goes before any other reason.
    fn leave_out(&mut self, case: &Reading, reason: String) {
        let Reading { scenario, variant, build, reason: own, is_damaged, .. } = case.clone();
        let reason = own.filter(|_| is_damaged).map_or(reason, |why| format!("damaged: {why}"));
        self.has_damage |= is_damaged;
        self.not_compared.push(NotCompared { scenario, variant, build, reason });
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn exit(&self) -> Exit {
        if self.has_damage {
            Exit::BadInput
        } else if self.changes.iter().any(|change| change.outcome == Outcome::Regression) {
            Exit::Finding
        } else if self.lacks_answer || self.changes.is_empty() {
            Exit::NoAnswer
        } else {
            Exit::Clean
        }
    }
}
