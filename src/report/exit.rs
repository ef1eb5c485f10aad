//! Whether expectations are met, and the exit code that follows.

use std::process::ExitCode;

use super::summary::{CaseSummary, MemorySummary, Status, Summary};
use crate::finding::Kind;
use crate::scenario::{Outcome, Placement};
use crate::verdict::{Layer, Verdict};
use crate::worker::messages::Cause;

/// In rising order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Clean,
    /// `git bisect run` skips the commit.
    Untestable,
    NoAnswer,
    Finding,
    BadInput,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(match exit {
            Exit::Clean => 0,
            Exit::Finding => 1,
            Exit::BadInput => 2,
            Exit::NoAnswer => 3,
            Exit::Untestable => 125,
        })
    }
}

/// `None` where the run cannot tell: it was inconclusive, or it broke off without showing a leak
/// where none was expected.
pub(super) fn is_met(expected: Outcome, memory: &MemorySummary, status: Status, device: Placement) -> Option<bool> {
    let verdict = memory.verdict?;
    // Growth within the process may be intended, so it must not excuse memory missing after it.
    let is_missing = memory.findings.iter().any(|finding| finding.kind == Kind::MissingAfterExit);
    let layer = if is_missing { Some(Layer::AfterExit) } else { memory.layer };
    let is_met = expected.is_met_by(Outcome { verdict, layer }, device);
    let can_tell = match status {
        Status::Measured => is_met || verdict != Verdict::Inconclusive,
        _ => verdict == Verdict::Leak && expected.verdict == Verdict::Flat,
    };
    can_tell.then_some(is_met)
}

impl CaseSummary {
    /// `None` for a skipped case, which changes nothing.
    pub fn exit(&self) -> Option<Exit> {
        let verdict = self.memory.verdict;
        let is_surprise_leak = self.expected.is_none() && verdict == Some(Verdict::Leak);
        Some(match self.status {
            Status::Skipped => return None,
            _ if self.cause == Some(Cause::BadInput) => Exit::BadInput,
            _ if is_surprise_leak || self.expectation_met == Some(false) => Exit::Finding,
            Status::Failed => Exit::NoAnswer,
            _ if verdict == Some(Verdict::Inconclusive) && self.expectation_met.is_none() => Exit::NoAnswer,
            Status::Measured => Exit::Clean,
        })
    }
}

impl Summary {
    /// Each file that is cut or missing, in words.
    pub fn damage(&self) -> Vec<String> {
        let of_runs = self.gaps.iter().filter(|gap| gap.shard.is_none()).map(|gap| gap.text.clone());
        of_runs.chain(self.cases.iter().filter(|case| case.is_damaged).filter_map(|case| case.reason.clone())).collect()
    }

    pub fn exit(&self) -> Exit {
        let gaps = self.gaps.iter().map(|gap| if gap.shard.is_some() { Exit::NoAnswer } else { Exit::BadInput });
        let of_no_case = if self.is_empty_shard { Exit::Clean } else { Exit::NoAnswer };
        self.cases.iter().filter_map(CaseSummary::exit).chain(gaps).max().unwrap_or(of_no_case)
    }
}
