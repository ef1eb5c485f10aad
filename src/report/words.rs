//! The names and colours that every kind of report uses.

use std::fmt::Display;

use anstyle::Style;

use super::document::{Cell, plain};
use crate::analysis::compare::Outcome;
use crate::judge::CaseSummary;
use crate::model::{Cause, Status, Verdict};
use crate::util::terminal::{BAD, DOUBTFUL, GOOD};

/// "1 case", or "2 cases".
pub fn counted(count: impl Display, noun: &str) -> String {
    format!("{count} {noun}{}", if count.to_string() == "1" { "" } else { "s" })
}

/// Joins the parts that are present.
pub fn joined(parts: impl IntoIterator<Item = impl Into<Option<String>>>, separator: &str) -> String {
    Vec::from_iter(parts.into_iter().filter_map(Into::into)).join(separator)
}

impl Verdict {
    pub(super) fn cell(self) -> Cell {
        let style = match self {
            Verdict::Leak => BAD,
            Verdict::Flat => GOOD,
            _ => DOUBTFUL,
        };
        (self.to_string(), style)
    }
}

impl Outcome {
    pub(super) const BY_URGENCY: [Outcome; 4] =
        [Outcome::Regression, Outcome::Improvement, Outcome::Inconclusive, Outcome::Unchanged];

    pub(super) fn cell(self) -> Cell {
        let style = match self {
            Outcome::Regression => BAD,
            Outcome::Improvement => GOOD,
            Outcome::Inconclusive => DOUBTFUL,
            Outcome::Unchanged => Style::new(),
        };
        (self.to_string(), style)
    }
}

impl CaseSummary {
    pub(super) fn title(&self) -> String {
        format!("{}/{}", self.scenario, self.variant)
    }

    pub(super) fn verdict_cell(&self) -> Cell {
        let is_interrupted = self.cause == Some(Cause::Interrupted);
        match (self.status, self.memory.verdict) {
            _ if self.is_damaged => ("damaged".into(), BAD),
            (Status::Skipped, _) => ("skipped".into(), DOUBTFUL),
            (_, None) if is_interrupted => ("interrupted".into(), DOUBTFUL),
            (_, Some(verdict)) if is_interrupted => (format!("interrupted: {verdict} so far"), DOUBTFUL),
            (_, None) => ("failed".into(), BAD),
            (Status::Failed, Some(verdict)) => (format!("failed: {verdict} so far"), BAD),
            (_, Some(verdict)) => verdict.cell(),
        }
    }

    pub(super) fn expectation_cell(&self) -> Cell {
        match (self.expectation_met(), self.expected) {
            (Some(true), _) => ("met".into(), GOOD),
            (Some(false), Some(expected)) => (format!("NOT MET: expected {expected}"), BAD),
            (None, Some(_)) if self.status != Status::Skipped => ("undecided".into(), DOUBTFUL),
            _ => plain(None),
        }
    }
}
