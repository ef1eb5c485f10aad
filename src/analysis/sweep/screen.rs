//! Screens all operators, on as many benches at once as there are cores.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Result, anyhow};

use super::bench::{BLOCKS, Bench, Screenings};
use super::explore::explore;
use super::operators::{self, Operator};
use super::program::{self, Called};
use super::recheck::ROUNDS;
use super::result::{NotRun, Sweep};
use super::signals::distance;
use super::suspect::Suspect;
use super::{Question, Sweeper};
use crate::analysis::compare::BuildChange;
use crate::model::{Cause, Stop};
use crate::native::calls::Call;
use crate::native::messages::Screen;
use crate::record::scenario::{Limits, Screener};
use crate::util::files::digest;
use crate::util::terminal::{self, Progress};

/// More benches than this would mostly compete for the memory's bandwidth.
const MAX_BENCHES: usize = 8;
/// For each of a bench's workers.
const WORKER_BYTES: u64 = 3 << 29;
/// All random inputs come from these.
const DRAWS: &str = "torch.rand(999, device=device), torch.randint(9, (999,), device=device)";

/// The operators of one shard.
pub enum Work {
    Catalogue(Vec<Operator>),
    Program(Vec<Called>),
}

impl Question {
    /// The outer error is ours, and the inner one is about `--ops`.
    pub fn work(&self, calls: Option<Vec<Call>>) -> Result<Result<Work>> {
        let (globs, shard) = (&self.globs, self.shard);
        if let Some(mut called) = calls.map(program::by_operator) {
            let checked = globs.check(&Vec::from_iter(called.iter().map(|one| &*one.name)), "the program");
            called.retain(|one| globs.take(&one.name));
            // Shares are of what was asked for.
            let total: f64 = called.iter().flat_map(|one| &one.trials).map(|(_, share)| share).sum();
            let trials = called.iter_mut().flat_map(|one| &mut one.trials).filter(|_| !globs.0.is_empty());
            trials.for_each(|(_, share)| *share /= total);
            return Ok(checked.map(|()| Work::Program(operators::of_shard(called, |one| &one.name, shard))));
        }
        let mut all = operators::of_builds(&Vec::from_iter(self.builds.iter().map(|build| &build.runtime.torch)))?;
        let whose = if self.builds.len() > 1 { "these builds" } else { "this build" };
        let checked = globs.check(&Vec::from_iter(all.iter().map(|one| &*one.name)), whose);
        all.retain(|one| globs.take(&one.name));
        Ok(checked.map(|()| Work::Catalogue(operators::of_shard(all, |one| &one.name, shard))))
    }

    /// Each bench runs one worker at a time. On a GPU they would wait for each other.
    fn benches(&self, operators: usize) -> usize {
        let cores = thread::available_parallelism().map_or(1, usize::from).min(MAX_BENCHES);
        let fitting = self.limits.max_memory_bytes / (WORKER_BYTES * self.builds.len() as u64);
        if self.device.is_gpu() { 1 } else { cores.min(fitting as usize).min(operators).max(1) }
    }
}

impl Work {
    fn names(&self) -> Vec<&str> {
        match self {
            Work::Catalogue(all) => all.iter().map(|one| &*one.name).collect(),
            Work::Program(all) => all.iter().map(|one| &*one.name).collect(),
        }
    }

    /// A program is run again after an interruption, and may have changed.
    fn key(&self, at: usize) -> String {
        match self {
            Work::Catalogue(all) => all[at].name.clone(),
            Work::Program(all) => {
                digest(&(&all[at].name, BTreeSet::from_iter(all[at].trials.iter().map(|(trial, _)| digest(trial)))))
            }
        }
    }

    fn screen(&self, at: usize, bench: &mut Bench, globs: &super::Globs) -> Result<Screenings, Stop> {
        let not_run = match self {
            Work::Catalogue(all) => match all[at].why_left_out(globs) {
                Some(why) => Some(why.into()),
                None => explore(bench, &all[at])?,
            },
            Work::Program(all) => replay(bench, &all[at])?,
        };
        bench.take(not_run)
    }
}

fn replay(bench: &mut Bench, called: &Called) -> Result<Option<String>, Stop> {
    let mut has_run = false;
    for (trial, share) in &called.trials {
        has_run |= bench.run(trial, Some(*share))?;
    }
    let Some((trial, _)) = called.trials.first().filter(|_| !has_run) else {
        return Ok(called.why_not.clone().filter(|_| !has_run));
    };
    let error = bench.try_on(0, trial, false)?.err().map(|refused| refused.summary()).unwrap_or_default();
    Ok(Some(format!("its call does not run on random inputs: {error}")))
}

impl Sweeper<'_> {
    pub(super) fn screen(&mut self, work: Work) -> Result<Vec<Suspect>> {
        let (question, names, journal) = (self.question, work.names(), &self.journal);
        let builds = self.found.builds.clone();
        let count = question.benches(names.len());
        let limits = Limits { max_memory_bytes: question.limits.max_memory_bytes / count as u64, ..question.limits };
        let bench = |_| {
            let screeners = question.builds.iter().map(|build| Screener::new(&build.runtime, &build.case, limits));
            Bench::new(screeners.collect(), builds.clone(), question.threshold, question.device.is_gpu())
        };
        let mut benches = Vec::from_iter((0..count).map(bench));
        let words = |stop: Stop| anyhow!("{}", stop.diagnostic.message);
        let drawn =
            benches[0].on_each(&Screen { step: DRAWS.into(), blocks: BLOCKS, ..Screen::default() }).map_err(words)?;
        let drawn = drawn.into_iter().collect::<Result<Vec<_>, _>>().map_err(|refused| anyhow!(refused.message))?;
        if let [base, new] = &benches[0].screeners[..] {
            self.found.differences =
                Some(BuildChange::between(&base.build(), &new.build())).filter(|found| !found.is_empty());
        }
        if drawn.iter().any(|other| distance(&drawn[0].result, &other.result) > 1e-9) {
            self.found.lacks_outputs = true;
            benches.iter_mut().for_each(|bench| bench.compares_outputs = false);
        }

        let (next, progress, globs) =
            (AtomicUsize::new(0), Mutex::new((Progress::new(names.len()), None)), &question.globs);
        let work_through = |mut bench: Bench| {
            let mut done = Vec::new();
            loop {
                let at = next.fetch_add(1, Ordering::Relaxed);
                let Some(name) = names.get(at) else { return (done, None) };
                if let Ok(mut shown) = progress.lock() {
                    shown.1 = None;
                    shown.1 = Some(shown.0.next_of_many(&format!("screening {name}")));
                }
                match journal.recall_or(work.key(at), || work.screen(at, &mut bench, globs)) {
                    Ok(screenings) => done.push((at, screenings)),
                    Err(stop) => return (done, Some(stop)),
                }
            }
        };
        let (done, stops): (Vec<_>, Vec<_>) = thread::scope(|scope| {
            let threads = Vec::from_iter(benches.drain(1..).map(|bench| scope.spawn(|| work_through(bench))));
            let own = work_through(benches.remove(0));
            threads.into_iter().map(|thread| thread.join().expect("a bench does not panic")).chain([own]).unzip()
        });
        drop(progress);
        if let Some(stop) = stops.into_iter().flatten().find(|stop| stop.cause != Cause::Interrupted) {
            return Err(words(stop));
        }

        let mut done = Vec::from_iter(done.into_iter().flatten());
        done.sort_by_key(|(at, _)| names[*at]);
        (self.found.shares[0].cases_planned, self.found.shares[0].cases_recorded) = (names.len(), done.len());
        let suspects =
            Vec::from_iter(done.into_iter().flat_map(|(at, screenings)| self.found.note(names[at], screenings)));

        let _spinner = terminal::spinner(format!("Screening {} suspects again", suspects.len()));
        let recheck = || {
            let mut left = (0..ROUNDS).try_fold(suspects.clone(), |left, round| bench(round).recheck(left, round))?;
            let mut bench = bench(0);
            left.iter_mut().try_for_each(|suspect| bench.examine(suspect)).map(|()| left)
        };
        match journal.recall_or(digest(&suspects), recheck) {
            Err(stop) if stop.cause == Cause::Interrupted => Ok(suspects),
            rechecked => rechecked.map_err(words),
        }
    }
}

impl Sweep {
    fn note(&mut self, op: &str, screenings: Screenings) -> Vec<Suspect> {
        let Screenings { not_run, trials, is_cut_short, suspects, crashes, replayed } = screenings;
        self.operators.run += usize::from(not_run.is_none());
        self.operators.not_run.extend(not_run.map(|reason| NotRun { op: op.into(), reason }));
        self.operators.cut_short.extend(is_cut_short.then(|| op.into()));
        self.trials += trials;
        self.crashes.extend(crashes);
        if let Some(program) = &mut self.program {
            program.replayed_share += replayed.iter().map(|[share, _]| share).sum::<f64>();
            program.added_share += replayed.iter().map(|[share, ratio]| share * (ratio - 1.0)).sum::<f64>();
        }
        suspects
    }
}
