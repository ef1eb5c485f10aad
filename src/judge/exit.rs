//! Whether expectations are met, and the exit code that follows.

use super::CaseSummary;
use crate::model::{Cause, Exit, Layer, Status, Verdict};
use crate::scenario::Expected;

impl CaseSummary {
    /// `None` where there is no expectation, or the run cannot tell: it was inconclusive, or it broke
    /// off without showing a leak where none was expected.
    pub fn expectation_met(&self) -> Option<bool> {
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
        Some(match (self.status, self.expectation_met()) {
            (Status::Skipped, _) => return None,
            _ if self.cause == Some(Cause::BadInput) => Exit::BadInput,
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
