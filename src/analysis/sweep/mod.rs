//! Looks for regressions in every operator: screens thousands of trials cheaply, then confirms each suspect.

mod bench;
mod confirm;
mod examine;
mod explore;
mod form;
mod group;
mod operators;
mod program;
mod recheck;
mod recipes;
mod result;
mod screen;
mod signals;
mod sizes;
mod suspect;
mod trial;
mod variation;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use indexmap::IndexMap;

pub use operators::Globs;
pub use result::{Finding, Sweep};
pub use screen::Work;

use self::confirm::{Confirmation, Confirmer};
use self::group::Group;
use self::result::{Program, Sibling};
use self::suspect::Suspect;
use super::compare::Change;
use super::journal::Journal;
use crate::libtorch::Cache;
use crate::model::{Metric, Placement};
use crate::record::scenario::Limits;
use crate::recording::{FORMAT, Shard, Share, safe_name};
use crate::scenario::Accepted;
use crate::util::files::digest;
use crate::util::system::{Machine, tuning_variables};
use crate::util::terminal::{self, Progress};
use crate::util::{interrupt, units};
use crate::workload::Ready;

/// If a group's first suspect is refuted, so many in all are tried.
const TRIES: usize = 2;
/// In a program, a change in time that moves less of the whole than this is only part of the estimate.
const MIN_SHARE_OF_PROGRAM: f64 = 0.01;

/// A ratio. Among all operators a smaller change is too common to be news, but not among a program's own.
pub fn usual_threshold(has_command: bool) -> f64 {
    if has_command { 1.2 } else { 1.5 }
}

pub struct Question {
    /// One or two, each with any case.
    pub builds: Vec<Ready>,
    pub device: Placement,
    pub globs: Globs,
    pub shard: Shard,
    /// The program whose operators these are.
    pub command: Option<String>,
    pub threshold: f64,
    /// The timeout is for one trial.
    pub limits: Limits,
    /// Improvements are confirmed only until the sweep has taken this long.
    pub budget: Duration,
    pub machine: Machine,
    pub accepted: Accepted,
}

pub struct Sweeper<'a> {
    question: &'a Question,
    journal: Journal,
    started: Instant,
    pub found: Sweep,
}

impl<'a> Sweeper<'a> {
    pub fn new(question: &'a Question) -> Result<Sweeper<'a>> {
        let Question { builds, device, globs, shard, command, threshold, machine, .. } = question;
        let names = Vec::from_iter(builds.iter().map(|build| build.runtime.name().to_owned()));
        let globs = Vec::from_iter(globs.0.iter().map(ToString::to_string));
        let matrix = digest(&(&names, device.kind(), globs, command, threshold));
        let libraries =
            Vec::from_iter(builds.iter().map(|build| (&build.inputs.library, &build.runtime.torch.packages)));
        let circumstances = (env!("CARGO_PKG_VERSION"), machine.hardware(), tuning_variables(), device, libraries);
        let journal =
            Journal::open(&Cache::locate()?, "sweeps", &(&matrix, shard, circumstances, question.limits.timeout));
        if journal.inherited > 0 {
            terminal::note(format!("Resuming an interrupted sweep. Results kept from it: {}", journal.inherited));
        }
        let found = Sweep {
            format: FORMAT,
            builds: names,
            device: *device,
            machine: machine.hardware(),
            threshold: *threshold,
            program: command.clone().map(|command| Program { command, replayed_share: 0.0, added_share: 0.0 }),
            shares: vec![Share { matrix, shard: *shard, cases_planned: 0, cases_recorded: 0 }],
            ..Sweep::default()
        };
        Ok(Sweeper { question, journal, started: Instant::now(), found })
    }

    /// At a signal it ends early, with what it has.
    pub fn run(&mut self, work: Work) -> Result<()> {
        let suspects = self.screen(work)?;
        let mut groups = group::groups(&suspects);
        groups.retain(|group| group.suspects[0].signal.metric != Metric::Time || group.matters_to_program());
        // What got worse comes first, since the rest may have to wait.
        groups.sort_by_key(|group| !group.suspects[0].signal.is_worse);
        let (mut progress, mut names) = (Progress::new(groups.len()), HashSet::new());
        for group in &groups {
            let name = group.name(&mut names);
            let _spinner = progress.next(&format!("confirming {name}"));
            self.settle(group, name);
        }
        self.found.accept(&self.question.accepted);
        self.found.gaps = self.found.find_gaps(false);
        Ok(())
    }

    fn settle(&mut self, group: &Group, name: String) {
        let Question { builds, limits, machine, threshold, budget, .. } = self.question;
        let limits = Limits { timeout: limits.timeout.saturating_mul(confirm::TIMEOUT_FACTOR), ..*limits };
        let (confirmer, first) = (Confirmer { builds, limits, machine, threshold: *threshold }, &group.suspects[0]);
        let unsettled = |reason: String| Finding { reason: Some(reason), ..group.finding(first, &name) };
        if let Some(reason) = &first.known {
            return self.found.known.push(unsettled(reason.clone()));
        }
        let mut doubt = None;
        for suspect in group.suspects.iter().take(if first.signal.is_worse { TRIES } else { 1 }) {
            let confirm = || match interrupt::received() {
                Some(signal) => Err(format!("the sweep was interrupted by {signal}")),
                None if !first.signal.is_worse && self.started.elapsed() > *budget => {
                    Err(format!("the budget of {} was spent", units::seconds(budget.as_secs_f64())))
                }
                None => confirmer.confirm(suspect, &name).map_err(|stop| stop.diagnostic.message),
            };
            match self.journal.recall_or(digest(&(&name, suspect.scenario())), confirm) {
                Ok(Confirmation::Confirmed(change)) => {
                    return self.add(group.finding(suspect, &name), suspect, *change);
                }
                Ok(Confirmation::Refuted) => {}
                Ok(Confirmation::InDoubt(why)) | Err(why) => doubt = doubt.or(Some(why)),
            }
        }
        match doubt {
            Some(why) => self.found.unconfirmed.push(unsettled(why)),
            None => self.found.refuted += 1,
        }
    }

    fn add(&mut self, screened: Finding, suspect: &Suspect, change: Change) {
        let Change { base, new, ratio, pairs, note, .. } = change;
        let severity = Suspect { share: screened.share, ..suspect.clone() }.severity_at(ratio);
        let note = if screened.metric == Metric::Runs { screened.note.clone() } else { note };
        let finding = Finding { base, new, ratio, pairs, note, severity, ..screened };
        if finding.is_worse { &mut self.found.findings } else { &mut self.found.improvements }.push(finding);
    }

    /// Call it once the results are saved.
    pub fn finish(&self) {
        self.journal.close();
    }
}

impl Group {
    fn matters_to_program(&self) -> bool {
        let added = |suspect: &Suspect| Some(suspect.share? * (suspect.signal.ratio()? - 1.0).abs());
        self.suspects.iter().map(added).sum::<Option<f64>>().is_none_or(|added| added >= MIN_SHARE_OF_PROGRAM)
    }

    /// Such as `div-complex64-time`. It is added to those `taken`.
    fn name(&self, taken: &mut HashSet<String>) -> String {
        let Suspect { trial, signal, .. } = &self.suspects[0];
        let (label, layout) =
            (&trial.label, trial.label.layout.strip_prefix("sparse_").map(|format| format!("-{format}")));
        let name =
            safe_name(&format!("{}-{}{}-{}", label.name(), label.dtype, layout.unwrap_or_default(), signal.metric));
        let mut numbered = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        numbered.find(|name| taken.insert(name.clone())).expect("numbers do not run out")
    }

    /// With the figures of screening.
    fn finding(&self, shown: &Suspect, name: &str) -> Finding {
        let Suspect { trial, signal, .. } = shown;
        let mut also = IndexMap::new();
        for Suspect { trial: other, signal, .. } in
            self.suspects.iter().filter(|one| one.trial.label.op != trial.label.op)
        {
            also.entry(&other.label.op)
                .or_insert_with(|| Sibling { label: other.label.clone(), ratio: signal.ratio() });
        }
        let [base, new] = signal.figures.map(|figure| Some(figure).filter(|_| signal.metric != Metric::Output));
        Finding {
            label: trial.label.clone(),
            metric: signal.metric,
            is_worse: signal.is_worse,
            base,
            new,
            ratio: signal.ratio(),
            pairs: None,
            note: shown.error.clone(),
            reason: None,
            cause: self.cause.clone(),
            share: self.share(),
            severity: shown.severity(),
            name: name.into(),
            scenario: String::new(),
            report: String::new(),
            code: shown.scenario(),
            boundary: None,
            also: also.into_values().collect(),
        }
    }
}
