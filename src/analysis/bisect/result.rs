//! What a bisect found, as `--json` prints it.

use serde::Serialize;

use super::Answer;
use crate::analysis::compare::{BuildChange, Change, Metric, Part};
use crate::model::{Exit, Placement, Verdict};
use crate::recording::Revision;

#[derive(Default, Serialize)]
pub struct Bisection {
    pub format: u32,
    pub scenario: String,
    pub metric: Metric,
    /// A ratio of time or peak counts as a change beyond this.
    pub threshold: f64,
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
    /// Those two, for people.
    #[serde(skip)]
    pub titles: [String; 2],
    /// In a bisect over commits: the later of the two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<Revision>,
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
    #[serde(skip)]
    pub title: String,
    pub variant: String,
    /// `None` for time and peak under `--all`, where only neighbours are compared.
    pub outcome: Option<Answer>,
    /// In the metric's unit.
    pub value: Option<f64>,
    /// Which figure of the time that is.
    pub part: Part,
    pub verdict: Option<Verdict>,
    pub reason: Option<String>,
    /// Oldest first. A commit of a merged branch has its place in that branch after the place before the merge.
    #[serde(skip)]
    pub place: Vec<usize>,
}

impl Bisection {
    pub fn exit(&self) -> Exit {
        if self.boundaries.is_empty() { Exit::NoAnswer } else { Exit::Clean }
    }
}
