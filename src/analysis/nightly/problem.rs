//! What is wrong tonight, and what one night hands to the next.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::night::Measured;
use crate::libtorch::{Flavor, Release};
use crate::model::Exit;
use crate::util::units;

/// Stands in place of a metric, for a case that failed or stayed inconclusive.
pub const NO_ANSWER: &str = "answer";

/// A problem that has grown by more than this since it was reported is not the one that `--accept` was meant for.
const MAX_GROWTH_ACCEPTED: f64 = 1.5;

/// One fault of one case, on all the builds that share a boundary. `night.json` and `state.json` hold it as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub scenario: String,
    pub variant: String,
    /// A metric, the key of a budget, or `NO_ANSWER`.
    pub metric: String,
    /// The first is nearest to `passing`.
    pub builds: Vec<String>,
    pub text: String,
    pub exit: Exit,
    /// The other end of a bisect over builds.
    pub passing: Option<String>,
    /// An expected leak is gone, so the failing build is the bisect's good end.
    pub is_fix: bool,
    pub remarks: Vec<String>,
    pub scenario_digest: String,
    pub since: Option<String>,
    pub is_accepted: bool,
    pub boundary: Option<String>,
    /// Empty if the bisect failed.
    pub bisect_report: Option<String>,
    /// The good and the bad end of a bisect over the user's history.
    #[serde(default)]
    pub commits: Option<[String; 2]>,
    /// The variable that an `output` is about.
    #[serde(default)]
    pub output: Option<String>,
    /// A ratio, or a figure in the metric's unit.
    #[serde(default)]
    pub size: Option<f64>,
    /// What tells it from another fault of the same metric, such as the holders of a leak.
    #[serde(default)]
    pub kinds: BTreeSet<String>,
    /// From the file of accepted findings.
    #[serde(default)]
    pub reason: Option<String>,
    /// Tonight's bisect, below the job's folder.
    #[serde(skip)]
    pub bisect_folder: Option<String>,
}

impl Problem {
    pub(super) fn new(case: &Measured, metric: impl ToString, text: String, exit: Exit) -> Problem {
        Problem {
            scenario: case.reading.scenario.clone(),
            variant: case.reading.variant.clone(),
            metric: metric.to_string(),
            builds: vec![case.build().into()],
            text,
            exit,
            passing: None,
            is_fix: false,
            remarks: Vec::new(),
            scenario_digest: units::hex(&Sha256::digest(&case.circumstances.text)),
            since: None,
            is_accepted: false,
            boundary: None,
            bisect_report: None,
            commits: None,
            output: None,
            size: None,
            kinds: BTreeSet::new(),
            reason: None,
            bisect_folder: None,
        }
    }

    pub(super) fn accepted_because(self, reason: Option<String>) -> Problem {
        Problem { is_accepted: self.is_accepted || reason.is_some(), reason, ..self }
    }

    /// An error without its place and its numbers, which differ from run to run.
    pub fn kind_of_error(reason: &str) -> String {
        reason.split_once(": ").map_or(reason, |(_, rest)| rest).replace(char::is_numeric, "")
    }

    pub fn title(&self) -> String {
        format!("{}/{} on {}", self.scenario, self.variant, self.builds.join(", "))
    }

    pub fn is_about(&self, scenario: &str, variant: &str, build: &str) -> bool {
        self.scenario == scenario && self.variant == variant && self.builds.iter().any(|own| own == build)
    }

    /// Also when "newest" or the nightly has moved on to another build beyond the same boundary.
    pub fn continues(&self, earlier: &Problem) -> bool {
        let lineage = |build: &String| match build.parse::<Release>().map(|release| release.flavor) {
            Ok(Flavor::Official(label, Some(_))) => format!("pip:nightly{label}"),
            _ => build.clone(),
        };
        let shares_build = self.builds.iter().any(|own| earlier.builds.iter().any(|old| lineage(old) == lineage(own)));
        (&self.scenario, &self.variant, &self.metric, &self.output)
            == (&earlier.scenario, &earlier.variant, &earlier.metric, &earlier.output)
            && (shares_build || self.passing.is_some() && self.passing == earlier.passing)
    }

    /// To accept a doubt is not to accept the regression that it turns out to be.
    fn is_within(&self, earlier: &Problem) -> bool {
        let is_of_old_history = earlier.size.is_none() && earlier.output.is_none();
        self.exit <= earlier.exit.max(Exit::NoAnswer)
            && self.size.zip(earlier.size).is_none_or(|(now, then)| now <= then * MAX_GROWTH_ACCEPTED)
            && (is_of_old_history || self.kinds.is_subset(&earlier.kinds))
    }

    fn bisect_question(&self) -> impl PartialEq {
        (&self.passing, self.builds.first(), &self.scenario_digest, &self.commits, &self.kinds)
    }
}

/// Dates each problem and hands it its bisect. Only what was reported before can be accepted.
pub fn carry_over(problems: &mut [Problem], earlier: &[Problem], tonight: &str, accept: bool) {
    for problem in problems.iter_mut().filter(|problem| !problem.is_accepted) {
        let olds = Vec::from_iter(earlier.iter().filter(|old| problem.continues(old)));
        let dates = olds.iter().filter_map(|old| old.since.as_deref()).chain([tonight]);
        problem.since = dates.min().map(Into::into);
        let is_known = |old: &&Problem| (accept || old.is_accepted) && problem.is_within(old);
        problem.is_accepted = problem.exit != Exit::BadInput && olds.iter().any(is_known);
        if let Some(old) = olds.iter().find(|old| old.bisect_question() == problem.bisect_question()) {
            (problem.boundary, problem.bisect_report) = (old.boundary.clone(), old.bisect_report.clone());
        }
    }
}

/// Those never tried come first, so that a hopeless one cannot use up the cap every night.
pub fn to_bisect(problems: &mut [Problem]) -> Vec<&mut Problem> {
    let is_waiting = |problem: &&mut Problem| {
        (problem.passing.is_some() || problem.commits.is_some())
            && problem.exit == Exit::Finding
            && !problem.is_accepted
            && problem.boundary.is_none()
    };
    let mut waiting = Vec::from_iter(problems.iter_mut().filter(is_waiting));
    waiting.sort_by_key(|problem| problem.bisect_report.is_some());
    waiting
}
