//! The problems of a job that is a sweep.

use std::collections::BTreeSet;

use super::{Job, Problem, carry_over};
use crate::analysis::sweep::{Finding, Sweep};
use crate::libtorch::Release;
use crate::model::{Exit, Metric};

const SAME_RELEASES: &str = "the sweep of these releases was accepted";

fn problem(finding: &Finding, builds: &[String], text: String) -> Problem {
    Problem {
        scenario: finding.name.clone(),
        variant: "default".into(),
        metric: finding.metric.to_string(),
        builds: builds[builds.len() - 1..].into(),
        text,
        exit: Exit::Finding,
        passing: builds.first().filter(|_| builds.len() > 1).cloned(),
        is_fix: false,
        remarks: Vec::new(),
        scenario_digest: String::new(),
        since: None,
        is_accepted: false,
        boundary: None,
        bisect_report: None,
        commits: None,
        output: None,
        size: finding.ratio.or(finding.new),
        kinds: BTreeSet::new(),
        reason: None,
        bisect_folder: None,
    }
}

/// Returns tonight's, and all that the next night must know of. `describe` puts a finding into words.
pub fn problems_of_sweep(
    job: &Job,
    sweep: &Sweep,
    earlier: &[Problem],
    (tonight, accept): (&str, bool),
    describe: impl Fn(&Finding) -> String,
) -> (Vec<Problem>, Vec<Problem>) {
    let mut problems = Vec::from_iter(sweep.findings.iter().map(|one| problem(one, &sweep.builds, describe(one))));
    carry_over(&mut problems, earlier, tonight, accept);
    let has_same_builds = |old: &&Problem| old.passing.iter().chain(&old.builds).eq(&sweep.builds);
    let mut same = Vec::from_iter(earlier.iter().filter(has_same_builds).cloned());
    // Releases do not change, so a small change that is new tonight was only just below the threshold before.
    let is_fixed = job.command.is_empty() && sweep.builds.iter().all(|build| build.parse::<Release>().is_ok());
    if is_fixed && same.iter().any(|old| accept || old.is_accepted) {
        let is_small = |one: &Finding| one.metric == Metric::Time && one.ratio < Some(sweep.threshold.powi(2));
        for (problem, _) in problems.iter_mut().zip(&sweep.findings).filter(|(_, finding)| is_small(finding)) {
            (problem.is_accepted, problem.reason) = (true, Some(SAME_RELEASES.into()));
        }
    }
    same.iter_mut().for_each(|old| old.is_accepted |= accept);
    same.retain(|old| !problems.iter().any(|new| new.continues(old)));
    (problems.clone(), [problems, same].concat())
}
