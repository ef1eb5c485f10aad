//! What a sweep found, as `--json` prints it and `sweep.json` keeps it.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::trial::Label;
use crate::analysis::compare::BuildChange;
use crate::model::{Exit, Metric, Placement};
use crate::recording::{Shard, Share, gaps, safe_name};
use crate::scenario::{Acceptance, Accepted, Subject};

/// With less of a program's time than this replayed, finding nothing is no answer.
pub const MIN_REPLAYED_SHARE: f64 = 0.9;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sweep {
    pub format: u32,
    pub run_dir: String,
    /// The base and the new one, or the only one.
    pub builds: Vec<String>,
    pub device: Placement,
    pub machine: String,
    /// A ratio of time or peak counts as a change beyond this.
    pub threshold: f64,
    pub operators: Operators,
    pub trials: u64,
    /// The worst first, as in the next three.
    pub findings: Vec<Finding>,
    pub improvements: Vec<Finding>,
    /// Documented or accepted.
    pub known: Vec<Finding>,
    /// Suspects that were neither confirmed nor refuted.
    pub unconfirmed: Vec<Finding>,
    /// Suspects that fresh processes did not bear out.
    pub refuted: usize,
    /// The builds draw different random inputs.
    pub lacks_outputs: bool,
    pub crashes: Vec<Crash>,
    pub program: Option<Program>,
    pub differences: Option<BuildChange>,
    pub warnings: Vec<String>,
    /// Why something that got worse may have been missed.
    pub gaps: Vec<String>,
    /// A case is an operator here.
    pub shares: Vec<Share>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Operators {
    pub run: usize,
    pub not_run: Vec<NotRun>,
    /// Those of which some trials were left out, since too many before them crashed or hung.
    pub cut_short: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NotRun {
    pub op: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crash {
    #[serde(flatten)]
    pub label: Label,
    pub build: String,
    pub reason: String,
    pub code: String,
}

/// One cause, with the trial that shows it best.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    pub label: Label,
    pub metric: Metric,
    pub is_worse: bool,
    /// Otherwise its figures are those of screening.
    pub is_confirmed: bool,
    pub base: Option<f64>,
    pub new: Option<f64>,
    pub ratio: Option<f64>,
    /// The pairs of processes behind a time.
    pub pairs: Option<usize>,
    pub note: Option<String>,
    /// Why it is known, or not confirmed.
    pub reason: Option<String>,
    pub cause: String,
    /// Of a program's time in operators.
    pub share: Option<f64>,
    /// It ranks the findings.
    pub severity: f64,
    /// Its scenario's name.
    pub name: String,
    /// The paths of its scenario and of its report.
    pub scenario: String,
    pub report: String,
    /// Its scenario's text.
    pub code: String,
    /// What a bisect found.
    pub boundary: Option<String>,
    /// The other operators with this cause. They were only screened.
    pub also: Vec<Sibling>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sibling {
    #[serde(flatten)]
    pub label: Label,
    pub ratio: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub command: String,
    /// These two are shares of its time in operators.
    pub replayed_share: f64,
    /// What the new build adds, or saves if it is negative.
    pub added_share: f64,
}

impl Finding {
    /// The same in each shard.
    fn identity(&self) -> (Metric, bool, &str, &str, &str) {
        (self.metric, self.is_worse, &self.cause, &self.label.dtype, &self.label.layout)
    }
}

impl Sweep {
    pub fn all_mut(&mut self) -> [&mut Vec<Finding>; 4] {
        [&mut self.findings, &mut self.improvements, &mut self.known, &mut self.unconfirmed]
    }

    /// Sets apart the findings that an entry names by their scenario and their metric.
    pub fn accept(&mut self, accepted: &Accepted) {
        // An entry may have gone, or expired.
        self.findings.extend(self.known.extract_if(.., |finding| finding.is_confirmed));
        for finding in &mut self.findings {
            let applies = |entry: &&Acceptance| {
                matches!(entry.subject, Subject::Metric(metric, _) if metric == finding.metric)
                    && entry.admits(finding.new, finding.ratio)
            };
            finding.reason =
                accepted.of_case(&finding.name, "default").into_iter().find(applies).map(|entry| entry.reason.clone());
        }
        self.known.extend(self.findings.extract_if(.., |finding| finding.reason.is_some()));
        self.rank();
    }

    /// Gives each finding a name of its own that is safe for a file.
    pub(super) fn name_apart(&mut self) {
        let mut taken = IndexSet::new();
        for finding in self.all_mut().into_iter().flatten() {
            let name = safe_name(&finding.name);
            let mut numbered = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
            finding.name = numbered.find(|name| taken.insert(name.clone())).expect("numbers do not run out");
        }
    }

    fn rank(&mut self) {
        self.all_mut().into_iter().for_each(|all| all.sort_by(|a, b| b.severity.total_cmp(&a.severity)));
        self.operators.not_run.sort_by(|a, b| a.op.cmp(&b.op));
    }

    /// A single shard answers only for itself, unless `should_be_whole`.
    pub fn find_gaps(&self, should_be_whole: bool) -> Vec<String> {
        let is_own = |shard| should_be_whole || self.shares.iter().any(|share| Some(share.shard) == shard);
        let of_shards = gaps(&self.shares).into_iter().filter(|gap| is_own(gap.shard));
        let mut all =
            Vec::from_iter(of_shards.map(|gap| gap.text.replace("recorded", "screened").replace("cases", "operators")));
        let in_doubt = self.unconfirmed.iter().filter(|suspect| suspect.is_worse);
        all.extend(
            in_doubt.map(|one| format!("{} is not settled: {}", one.name, one.reason.as_deref().unwrap_or_default())),
        );
        all.extend(
            self.lacks_outputs.then(|| "the builds draw different random inputs, so no outputs were compared".into()),
        );
        let is_whole = should_be_whole || self.shares.iter().all(|share| share.shard == Shard::WHOLE);
        if is_whole && self.operators.run == 0 {
            all.push("no operator was run".into());
        } else if let Some(program) =
            self.program.as_ref().filter(|one| is_whole && one.replayed_share < MIN_REPLAYED_SHARE)
        {
            all.push(format!(
                "only {:.0}% of the program's time in operators could be replayed",
                100.0 * program.replayed_share
            ));
        }
        all
    }

    pub fn exit(&self) -> Exit {
        match () {
            _ if !self.findings.is_empty() => Exit::Finding,
            _ if !self.gaps.is_empty() => Exit::NoAnswer,
            _ => Exit::Clean,
        }
    }

    /// Joins shards, which must not be empty. Of two tries of one shard, the one that got further counts, or else the later.
    pub fn merge(mut shards: Vec<Sweep>) -> anyhow::Result<Sweep> {
        let question = |sweep: &Sweep| sweep.shares.first().map(|share| share.matrix.clone());
        let is_one = shards.iter().all(|shard| question(shard) == question(&shards[0]));
        anyhow::ensure!(is_one, "these sweeps have different builds or flags, so they cannot be merged");
        shards.reverse();
        shards.sort_by_key(|sweep| sweep.find_gaps(false).len());
        let mut whole = shards.remove(0);
        for mut shard in shards {
            if shard.shares.iter().any(|own| whole.shares.iter().any(|known| known.shard == own.shard)) {
                continue;
            }
            let is_split_alike =
                |own: &Share| whole.shares.iter().all(|known| known.shard.count() == own.shard.count());
            anyhow::ensure!(shard.shares.iter().all(is_split_alike), "these sweeps have different numbers of shards");
            for (into, from) in whole.all_mut().into_iter().zip(shard.all_mut()) {
                from.drain(..).for_each(|finding| absorb(into, finding));
            }
            whole.operators.run += shard.operators.run;
            whole.operators.not_run.extend(shard.operators.not_run);
            whole.operators.cut_short.extend(shard.operators.cut_short);
            (whole.trials, whole.refuted) = (whole.trials + shard.trials, whole.refuted + shard.refuted);
            if let Some((own, other)) = whole.program.as_mut().zip(shard.program) {
                own.replayed_share += other.replayed_share;
                own.added_share += other.added_share;
            }
            whole.crashes.extend(shard.crashes);
            whole.differences = whole.differences.or(shard.differences);
            whole.warnings = IndexSet::<_>::from_iter([whole.warnings, shard.warnings].concat()).into_iter().collect();
            whole.shares.extend(shard.shares);
        }
        whole.rank();
        whole.name_apart();
        whole.gaps = whole.find_gaps(true);
        Ok(whole)
    }
}

/// Callers of one operator may be in other shards than it.
fn absorb(all: &mut Vec<Finding>, mut finding: Finding) {
    let Some(known) = all.iter_mut().find(|known| known.identity() == finding.identity()) else {
        return all.push(finding);
    };
    let rank = |one: &Finding| (one.label.name() == one.cause, one.severity);
    if rank(&finding) > rank(known) {
        std::mem::swap(known, &mut finding);
    }
    known.share = known.share.zip(finding.share).map(|(a, b)| a + b);
    known.also.extend([Sibling { label: finding.label, ratio: finding.ratio }].into_iter().chain(finding.also));
}
