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
use crate::model::{Metric, Placement, Stop};
use crate::record::scenario::Limits;
use crate::recording::{FORMAT, Shard, Share};
use crate::scenario::Accepted;
use crate::util::files::digest;
use crate::util::system::{Machine, tuning_variables};
use crate::util::terminal::{self, Progress};
use crate::util::units;
use crate::workload::Ready;

/// Unless the user sets a budget, an improvement smaller than this ratio is confirmed only within this time.
const SMALL_IMPROVEMENT: f64 = 3.0;
const USUAL_BUDGET: Duration = Duration::from_secs(7 * 60);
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
    pub budget: Option<Duration>,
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
        let mut progress = Progress::new(groups.len());
        for group in &groups {
            let _spinner = progress.next(&format!("confirming {}", group.suspects[0].name()));
            self.settle(group);
        }
        self.found.name_apart();
        self.found.accept(&self.question.accepted);
        self.found.gaps = self.found.find_gaps(false);
        Ok(())
    }

    fn settle(&mut self, group: &Group) {
        let Question { builds, limits, machine, threshold, budget, .. } = self.question;
        let limits = Limits { timeout: limits.timeout.saturating_mul(confirm::TIMEOUT_FACTOR), ..*limits };
        let (confirmer, first) = (Confirmer { builds, limits, machine, threshold: *threshold }, &group.suspects[0]);
        let unsettled = |suspect, reason: String| Finding { reason: Some(reason), ..group.finding(suspect) };
        if let Some(reason) = &first.known {
            return self.found.known.push(unsettled(first, reason.clone()));
        }
        let is_small = first.signal.metric != Metric::Leak && first.severity() < SMALL_IMPROVEMENT.ln();
        let budget = budget.or(is_small.then_some(USUAL_BUDGET)).filter(|_| !first.signal.is_worse);
        let mut doubt = None;
        for suspect in group.to_confirm() {
            let confirm = || match budget.filter(|budget| self.started.elapsed() > *budget) {
                Some(budget) => Err(format!("the budget of {} was spent", units::seconds(budget.as_secs_f64()))),
                None => Stop::if_interrupted()
                    .and_then(|()| confirmer.confirm(suspect))
                    .map_err(|stop| stop.diagnostic.message),
            };
            match self.journal.recall_or(digest(&(suspect.name(), suspect.scenario())), confirm) {
                Ok(Confirmation::Confirmed(change)) => return self.add(group.finding(suspect), suspect, *change),
                Ok(Confirmation::Refuted) => {}
                Ok(Confirmation::InDoubt(why)) | Err(why) => doubt = doubt.or(Some((suspect, why))),
            }
        }
        match doubt {
            Some((suspect, why)) => self.found.unconfirmed.push(unsettled(suspect, why)),
            None => self.found.refuted += 1,
        }
    }

    fn add(&mut self, screened: Finding, suspect: &Suspect, change: Change) {
        let Change { base, new, ratio, pairs, note, .. } = change;
        let severity = Suspect { share: screened.share, ..suspect.clone() }.severity_at(ratio);
        let note = if screened.metric == Metric::Runs { screened.note.clone() } else { note };
        let finding = Finding { base, new, ratio, pairs, note, severity, is_confirmed: true, ..screened };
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

    /// One after the other, until one holds. A group may have gathered more than one cause, so before a regression is
    /// dismissed, each of its operators has its turn.
    fn to_confirm(&self) -> impl Iterator<Item = &Suspect> {
        let (mut seen, is_worse) = (HashSet::new(), self.suspects[0].signal.is_worse);
        let is_due = move |(at, suspect): &(usize, &Suspect)| {
            let is_new = seen.insert(suspect.trial.label.op.clone());
            *at == 0 || is_worse && (is_new || *at == 1)
        };
        self.suspects.iter().enumerate().filter(is_due).map(|(_, suspect)| suspect)
    }

    /// With the figures of screening.
    fn finding(&self, shown: &Suspect) -> Finding {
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
            name: shown.name(),
            is_confirmed: false,
            scenario: String::new(),
            report: String::new(),
            code: shown.scenario(),
            boundary: None,
            also: also.into_values().collect(),
        }
    }
}
