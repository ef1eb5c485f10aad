//! What changed between a base and a new measurement of the same cases.

mod builds;
mod circumstances;
mod inputs;
mod kernels;
mod live;
mod memory;
mod outputs;
mod paired;
mod part;
mod ratio;
mod reading;
mod recordings;
mod repeats;
mod time;

use serde::{Deserialize, Serialize};
use strum::Display;

pub use builds::{BuildChange, Difference};
pub use circumstances::Circumstances;
pub use inputs::listed;
pub use kernels::KernelChange;
pub use live::{Live, time_in_pairs};
pub use memory::{LEAK_RATIO, leak, peak};
pub use outputs::outputs;
pub use paired::{Goal, MIN_PAIRS, Paired};
pub use part::Part;
pub use ratio::Ratio;
pub use reading::Reading;
pub use recordings::{nearness, of_recordings};
pub use repeats::{MAX_REPEATS, time_by_repeats};
pub use time::{BEYOND_NOISE, PartChange, UNPAIRED_MARGIN, of_pairs as time};

pub use crate::model::Metric;
use crate::model::{Cause, Exit, Placement, Status};
use crate::recording::FORMAT;
use crate::scenario::{Accepted, Subject};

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
    /// Of a time: the part that its figures are of, and all parts.
    #[serde(default)]
    pub part: Part,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartChange>,
    /// A program without a loop leaks per second, and its time is its whole length.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_no_loop: bool,
    /// The variable that a change in `output` is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The budget that the new side is over, which makes this a regression whatever the base did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_budget: Option<f64>,
    /// The reason for which this regression fails nothing.
    #[serde(default)]
    pub accepted: Option<String>,
    /// What differs in the user's files and packages, and so may be the cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
}

impl Change {
    /// Inconclusive, until figures are put in.
    pub fn between(metric: Metric, base: &Reading, new: &Reading) -> Change {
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
            has_no_loop: new.axis.is_some(),
            ..Change::default()
        }
    }

    pub fn with_differences(self, base: &Reading, new: &Reading) -> Change {
        Change {
            differences: if self.outcome.is_change() { inputs::changes(&base.inputs, &new.inputs) } else { Vec::new() },
            ..self
        }
    }

    pub fn fails(&self) -> bool {
        self.outcome == Outcome::Regression && self.accepted.is_none()
    }

    fn accept(&mut self, accepted: &Accepted) {
        let names_it = |subject: &Subject| match subject {
            Subject::Metric(metric, output) => *metric == self.metric && (output.is_none() || *output == self.output),
            _ => false,
        };
        // An entry with a limit on the mean must not hide a stall, which has other figures.
        let is_within = |entry: &crate::scenario::Acceptance| {
            let mean =
                self.parts.first().filter(|mean| mean.outcome != Outcome::Unchanged).map_or(1.0, |mean| mean.ratio);
            let stands_out =
                |part: &PartChange| part.outcome == Outcome::Regression && part.ratio > mean * BEYOND_NOISE;
            entry.admits(self.new, self.ratio)
                && !(entry.has_limit() && self.part == Part::Mean && self.parts.iter().any(stands_out))
        };
        let entries = accepted.of_case(&self.scenario, &self.variant);
        let entry = entries.into_iter().find(|entry| names_it(&entry.subject) && is_within(entry));
        // Whether or not that is real, it is within what was accepted.
        let may_be_slower = self.outcome == Outcome::Inconclusive && self.ratio.is_some_and(|ratio| ratio > 1.0);
        if (self.outcome == Outcome::Regression || may_be_slower) && self.metric != Metric::Leak {
            self.accepted = self.accepted.take().or(entry.map(|entry| entry.reason.clone()));
        }
    }
}

/// `None` if both ran, if neither did, or if the fault was not the case's.
pub fn runs(base: &Reading, new: &Reading) -> Option<Change> {
    let (outcome, stopped) = match (base.status, new.status) {
        (Status::Measured, _) if new.has_stopped() => (Outcome::Regression, new),
        (_, Status::Measured) if base.has_stopped() => (Outcome::Improvement, base),
        _ => return None,
    };
    let [base_runs, new_runs] = [base, new].map(|side| Some(f64::from(side.status == Status::Measured)));
    Some(Change {
        base: base_runs,
        new: new_runs,
        outcome,
        note: stopped.failure(),
        ..Change::between(Metric::Runs, base, new)
    })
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
    /// What was left out of cases that were compared. Each `reason` names the thing, and says why.
    #[serde(default)]
    pub not_checked: Vec<NotCompared>,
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
    pub fn new(threshold: f64) -> Comparison {
        Comparison { format: FORMAT, threshold, ..Comparison::default() }
    }

    /// `time` is asked for only if both sides ran to their end.
    pub fn add(&mut self, base: &Reading, new: &Reading, accepted: &Accepted, time: impl FnOnce() -> Change) {
        if base.is_damaged || new.is_damaged {
            let mut damaged: Vec<_> = [base, new].into_iter().filter(|side| side.is_damaged).collect();
            damaged.dedup_by_key(|side| &side.reason);
            return damaged.into_iter().for_each(|side| self.leave_out(side, String::new()));
        }
        let (mut changes, runs) = (Vec::new(), runs(base, new));
        let have_run = base.status == Status::Measured && new.status == Status::Measured;
        if let Some(skipped) = [new, base].into_iter().find(|side| side.status == Status::Skipped) {
            let reason = skipped.reason.as_deref().unwrap_or_default();
            let place = if skipped.build == new.build { String::new() } else { format!(" on {}", skipped.build) };
            self.leave_out(new, format!("skipped{place}: {reason}"));
            // Its engine could have been had, and so a pass would claim too much.
            self.lacks_answer |=
                new.cause == Some(Cause::OutsideSubset) && (self.run_dir.is_some() || base.cause != new.cause);
            changes.extend(runs.filter(|runs| runs.outcome == Outcome::Regression));
        } else if have_run && base.axis != new.axis {
            self.lacks_answer = true;
            return self.leave_out(
                new,
                "a loop was detected on only one side; mark its iterations with `torchleak.step()`, or its form for C++ or Rust".into(),
            );
        } else {
            let time = if have_run { time() } else { Change::between(Metric::Time, base, new) };
            changes.extend([leak(base, new), peak(base, new, self.threshold), time].into_iter().chain(runs));
        }
        if have_run {
            let (outputs, unchecked) = outputs(base, new);
            changes.extend(outputs);
            unchecked.into_iter().for_each(|what| self.note_unchecked(new, what));
        }
        for change in &mut changes {
            change.accept(accepted);
            let over =
                new.budgets.iter().find(|budget| budget.metric == change.metric && budget.is_met() == Some(false));
            if let Some(budget) = over.filter(|_| !change.fails()) {
                (change.outcome, change.accepted) = (Outcome::Regression, budget.accepted.clone());
            }
            change.over_budget = over.map(|budget| budget.limit);
        }
        let is_excused = changes.iter().any(|change| change.metric == Metric::Runs && change.accepted.is_some());
        let is_open = |change: &Change| {
            change.outcome == Outcome::Inconclusive
                && (!have_run || matches!(change.metric, Metric::Leak | Metric::Output))
        };
        self.lacks_answer |= !is_excused && changes.iter().any(is_open);
        self.changes.extend(changes.into_iter().map(|change| change.with_differences(base, new)));
    }

    fn note_unchecked(&mut self, case: &Reading, reason: String) {
        let (scenario, variant, build) = (case.scenario.clone(), case.variant.clone(), case.build.clone());
        self.not_checked.push(NotCompared { scenario, variant, build, reason });
    }

    /// The changes of each case.
    pub fn cases(&self) -> impl Iterator<Item = &[Change]> {
        fn name(change: &Change) -> [&String; 4] {
            [&change.scenario, &change.variant, &change.base_build, &change.new_build]
        }
        self.changes.chunk_by(|last, next| next.metric != Metric::Leak && name(last) == name(next))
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
        } else if self.changes.iter().any(Change::fails) {
            Exit::Finding
        } else if self.lacks_answer || self.changes.is_empty() {
            Exit::NoAnswer
        } else {
            Exit::Clean
        }
    }
}
