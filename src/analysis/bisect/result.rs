//! What a bisect found, as `--json` prints it.

use serde::Serialize;

use super::Answer;
use crate::analysis::compare::{BuildChange, Change, Metric};
use crate::model::{Exit, Placement, Verdict};

#[derive(Default, Serialize)]
pub struct Bisection {
    pub format: u32,
    pub scenario: String,
    pub metric: Metric,
    /// Where a scenario with `device = "any"` ran.
    pub device: Placement,
    pub boundaries: Vec<Boundary>,
    /// In the order in which they were taken.
    pub probes: Vec<Probe>,
    /// Why a variant has no boundary, or may have more.
    pub notes: Vec<String>,
    /// The Markdown report's file.
    pub report: Option<String>,
}

#[derive(Serialize)]
pub struct Boundary {
    pub good: String,
    pub bad: String,
    pub untested: Vec<String>,
    pub variant: String,
    /// The good build is the later one.
    pub is_fix: bool,
    /// With the good build as its base.
    pub change: Change,
    /// From the earlier build to the later.
    pub builds: BuildChange,
}

#[derive(Serialize)]
pub struct Probe {
    pub build: String,
    pub variant: String,
    /// `None` for time and peak under `--all`, where only neighbours are compared.
    pub outcome: Option<Answer>,
    /// In the metric's unit.
    pub value: Option<f64>,
    pub verdict: Option<Verdict>,
    pub reason: Option<String>,
    #[serde(skip)]
    pub place: usize,
}

impl Bisection {
    pub fn exit(&self) -> Exit {
        if self.boundaries.is_empty() { Exit::NoAnswer } else { Exit::Clean }
    }
}
