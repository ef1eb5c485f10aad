//! The night that each metric of each case is also held against, so that small steps cannot add up unseen.

use std::ops::Not;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::night::{Measured, Night};
use super::trial::Trial;
use super::{Evidence, Problem};
use crate::analysis::compare::{Metric, Outcome};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    pub scenario: String,
    pub variant: String,
    /// The case's build on the last good night.
    pub build: String,
    pub metric: Metric,
    pub night: String,
    /// The last good night passed only thanks to the file of accepted findings, whose entry may since have gone.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_excused: bool,
    /// It was over this metric's budget, and that was accepted for good. A recording may be over one by mere noise.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_over_budget: bool,
}

impl Evidence<'_> {
    /// For a night that is good. An anchor stays where it is, unless the case has improved on it, a regression was
    /// accepted for good, or it has nothing to say any more.
    pub fn next_anchors(&self, problems: &[Problem]) -> Vec<Anchor> {
        let of_case =
            |case| Metric::value_variants().iter().map(move |metric| self.next_anchor(case, *metric, problems));
        self.tonight.cases.iter().flat_map(of_case).collect()
    }

    fn next_anchor(&self, case: &Measured, metric: Metric, problems: &[Problem]) -> Anchor {
        let ((scenario, variant), budget) = (case.name(), case.budgets.iter().find(|budget| budget.metric == metric));
        let is_of_budget = |problem: &Problem| budget.is_some_and(|budget| budget.key() == problem.metric);
        let own = Vec::from_iter(problems.iter().filter(|problem| {
            problem.is_about(scenario, variant, case.build())
                && (problem.metric == metric.to_string() || is_of_budget(problem))
        }));
        let is_known = |night: &&Night| self.anchor(case, metric).is_some_and(|anchor| anchor.night == night.name);
        let known = self
            .earlier
            .iter()
            .filter(is_known)
            .chain(self.earlier.first())
            .find(|night| night.counterpart(case).is_some());
        // There is no trial against an anchor that was not due tonight.
        let stays = |night: &&Night| {
            self.trials_of(case).find(|trial| trial.night.name == night.name).is_none_or(|trial| holds(trial, metric))
        };
        let was_accepted = own.iter().any(|problem| problem.since.is_some());
        Anchor {
            scenario: scenario.into(),
            variant: variant.into(),
            build: case.build().into(),
            metric,
            night: known.filter(|_| !was_accepted).filter(stays).unwrap_or(self.tonight).name.clone(),
            is_excused: own.iter().any(|problem| problem.reason.is_some()),
            is_over_budget: own.iter().any(|problem| is_of_budget(problem) && problem.reason.is_none()),
        }
    }
}

/// Whether the trial's night is still the one to hold this metric against.
fn holds(Trial { old, case, changes, is_news, .. }: &Trial, metric: Metric) -> bool {
    let mut own = changes.iter().filter(|change| change.metric == metric).peekable();
    let has_answer = match metric {
        Metric::Leak => old.leaks(),
        Metric::Runs => true,
        Metric::Output => old.reading.outputs.is_some() && old.reading.settings == case.reading.settings,
        Metric::Time | Metric::Peak => own.peek().is_some() || !is_news,
    };
    old.has_run() && (has_answer || !case.has_run()) && own.all(|change| change.outcome != Outcome::Improvement)
}
