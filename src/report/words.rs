//! The names and colours that every kind of report uses.

use std::fmt::Display;

use anstyle::Style;

use super::document::{Cell, plain};
use crate::analysis::compare::Outcome;
use crate::judge::{Budget, CaseSummary};
use crate::model::{Cause, Exit, Metric, Status, Verdict};
use crate::util::terminal::{BAD, DOUBTFUL, GOOD};
use crate::util::units;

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
        let over = self
            .budgets
            .iter()
            .filter(|budget| budget.is_met() == Some(false))
            .map(|budget| format!("over {}", budget.key()));
        let missed = self
            .expected
            .filter(|_| self.is_verdict_expected() == Some(false))
            .map(|expected| format!("expected {expected}"));
        let is_accepted = self.excused.covers_leak || self.budgets.iter().any(|budget| budget.accepted.is_some());
        match self.expectation_met() {
            Some(true) => ("met".into(), GOOD),
            _ if is_accepted && self.exit() == Some(Exit::Clean) => ("accepted".into(), DOUBTFUL),
            Some(false) => (format!("NOT MET: {}", joined(missed.into_iter().chain(over), ", ")), BAD),
            None if (self.expected.is_some() || !self.budgets.is_empty()) && self.status != Status::Skipped => {
                ("undecided".into(), DOUBTFUL)
            }
            None => plain(None),
        }
    }

    /// A sentence on each budget that is not known to be met.
    pub(super) fn budget_remarks(&self) -> Vec<String> {
        let remark = |budget: &Budget| {
            let (what, show): (_, &dyn Fn(f64) -> String) = match budget.metric {
                Metric::Time => ("time per iteration", &units::seconds),
                Metric::Peak => ("peak", &units::bytes),
                _ => ("growth in all layers together", &|bytes| {
                    format!("{} per {}", units::bytes(bytes), self.axis.unit())
                }),
            };
            let accepted =
                budget.accepted.as_ref().map(|reason| format!(" This is accepted: {reason}")).unwrap_or_default();
            match budget.measured {
                Some(figure) => {
                    format!("Its {what}, {}, is over the budget of {}.{accepted}", show(figure), show(budget.limit))
                }
                None => format!(
                    "Its {what} could not be measured, so the budget of {} was not checked.",
                    show(budget.limit)
                ),
            }
        };
        self.budgets
            .iter()
            .filter(|budget| budget.is_met() != Some(true) && self.status != Status::Skipped)
            .map(remark)
            .collect()
    }
}
