//! Whether expectations are met, and the exit code that follows.

use super::{Budget, CaseSummary};
use crate::model::{Cause, Exit, Layer, Metric, Status, Verdict};
use crate::scenario::Expected;

impl CaseSummary {
    /// Of the expected verdict and the budgets together. `None` where there are none, or the run cannot tell.
    pub fn expectation_met(&self) -> Option<bool> {
        let of_verdict = self.expected.map(|_| self.is_verdict_expected());
        let all = Vec::from_iter(self.budgets.iter().map(Budget::is_met).chain(of_verdict));
        if all.contains(&Some(false)) { Some(false) } else { all.into_iter().reduce(Option::and)? }
    }

    /// The run cannot tell if it was inconclusive, or if it broke off without showing a leak where none was expected.
    pub fn is_verdict_expected(&self) -> Option<bool> {
        let (expected, verdict, decision) = (self.expected?, self.memory.verdict?, &self.memory.decision);
        // Growth within the process may be intended, so it must not excuse memory missing after it.
        let is_missing = decision.after_exit.as_ref().is_some_and(|missing| missing.verdict == Verdict::Leak);
        let layer = if is_missing { Some(Layer::AfterExit) } else { decision.layer };
        // A live leak is still the one that was expected where something outside it grows faster.
        let beside =
            decision.growing_live.iter().filter(|_| !is_missing && layer.is_some_and(|layer| !layer.is_live()));
        let mut layers = beside.map(|live| Some(*live)).chain([layer]);
        let is_met = layers.any(|layer| expected.is_met_by(Expected { verdict, layer }, self.device));
        let can_tell = match self.status {
            Status::Measured => is_met || verdict != Verdict::Inconclusive,
            _ => verdict == Verdict::Leak && expected.verdict == Verdict::Flat,
        };
        can_tell.then_some(is_met)
    }

    /// `None` for a skipped case, which changes nothing.
    pub fn exit(&self) -> Option<Exit> {
        let of_budget = |budget: &Budget| match budget.is_met() {
            Some(false) if budget.accepted.is_none() => Exit::Finding,
            Some(_) => Exit::Clean,
            None => Exit::NoAnswer,
        };
        Some(self.budgets.iter().map(of_budget).fold(self.exit_by_verdict()?, Exit::max))
    }

    pub fn exit_by_verdict(&self) -> Option<Exit> {
        // A budget for growth says how much of a leak is too much, unless a verdict is expected too.
        let has_budget = self.expected.is_none() && self.budgets.iter().any(|budget| budget.metric == Metric::Leak);
        let is_missing = self.memory.layer() == Some(Layer::AfterExit);
        let is_allowed = has_budget && !is_missing || self.excused.covers_leak;
        Some(match (self.status, self.is_verdict_expected()) {
            (Status::Skipped, _) => return None,
            _ if self.cause == Some(Cause::BadInput) => Exit::BadInput,
            (Status::Measured, _) if is_allowed => Exit::Clean,
            (Status::Failed, _) if is_allowed => Exit::NoAnswer,
            (_, Some(false)) => Exit::Finding,
            _ if self.expected.is_none() && self.memory.verdict == Some(Verdict::Leak) => Exit::Finding,
            (Status::Failed, _) => Exit::NoAnswer,
            (Status::Measured, Some(true)) => Exit::Clean,
            (Status::Measured, None) => self.memory.verdict.map_or(Exit::Clean, Verdict::exit),
        })
    }
}

impl Verdict {
    /// Where nothing was expected.
    pub(crate) fn exit(self) -> Exit {
        match self {
            Verdict::Leak => Exit::Finding,
            Verdict::Inconclusive => Exit::NoAnswer,
            Verdict::Flat | Verdict::Plateau => Exit::Clean,
        }
    }
}
