//! Runs trials on one worker for each build, and keeps those that look suspect.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::result::Crash;
use super::signals::{self, Signal};
use super::suspect::{Kind, Suspect};
use super::trial::Trial;
use crate::model::{Cause, Metric, Stop};
use crate::native::messages::Screen;
use crate::record::scenario::{Screener, Screening};

/// How long each build steps in a screening: at first, and to check a difference.
const GLANCE_SECONDS: f64 = 0.0003;
pub const CHECK_SECONDS: f64 = 0.001;
/// Noise only ever adds time, so a difference has to outlast so many more screenings of each side.
const CHECKS: usize = 2;
/// Each costs the timeout or a new worker, so after so many an operator's other trials are left out.
const MAX_HANGS: usize = 2;
const MAX_CRASHES: usize = 16;
pub const BLOCKS: u64 = 64;
/// Describing a larger result would take longer than all the rest of its trial.
const MAX_ELEMENTS_DESCRIBED: u64 = 1 << 16;
/// Of one operator and one kind. The others are for when the first does not hold.
const SUSPECTS_KEPT: usize = 4;

/// What came of one operator.
#[derive(Default, Serialize, Deserialize)]
pub struct Screenings {
    pub not_run: Option<String>,
    /// Those that ran on some build.
    pub trials: u64,
    pub is_cut_short: bool,
    pub suspects: Vec<Suspect>,
    /// The first on each build.
    pub crashes: Vec<Crash>,
    /// For each of a program's calls that ran on all builds: its share of the time, and its ratio.
    pub replayed: Vec<[f64; 2]>,
}

pub struct Bench<'a> {
    pub(super) screeners: Vec<Screener<'a>>,
    names: Vec<String>,
    pub(super) threshold: f64,
    pub is_on_gpu: bool,
    /// The builds draw the same random inputs.
    pub compares_outputs: bool,
    /// The base lacks this overload, so it is no news that only the new build runs it.
    pub is_new_call: bool,
    so_far: Screenings,
    /// How this operator's trials have ended workers.
    losses: Vec<Cause>,
    kept: IndexMap<Kind, Vec<Suspect>>,
}

impl Trial {
    pub(super) fn screen(&self) -> Screen {
        Screen { setup: self.setup(false), step: self.step(Some("")), ..Screen::default() }
    }
}

impl<'a> Bench<'a> {
    pub fn new(screeners: Vec<Screener<'a>>, names: Vec<String>, threshold: f64, is_on_gpu: bool) -> Bench<'a> {
        let (so_far, losses, kept) = Default::default();
        Bench {
            screeners,
            names,
            threshold,
            is_on_gpu,
            compares_outputs: true,
            is_new_call: false,
            so_far,
            losses,
            kept,
        }
    }

    fn has_given_up(&self) -> bool {
        let hangs = self.losses.iter().filter(|cause| **cause != Cause::Crash).count();
        hangs >= MAX_HANGS || self.losses.len() >= MAX_CRASHES
    }

    pub fn sides(&self) -> usize {
        self.screeners.len()
    }

    /// Only to learn whether it runs, and perhaps at what cost.
    pub fn try_on(&mut self, side: usize, trial: &Trial, measures: bool) -> Result<Screening, Stop> {
        let seconds = if measures { f64::MIN_POSITIVE } else { 0.0 };
        self.screeners[side].screen(Screen { seconds, ..trial.screen() })
    }

    pub(super) fn on_each(&mut self, screen: &Screen) -> Result<Vec<Screening>, Stop> {
        self.screeners.iter_mut().map(|screener| screener.screen(screen.clone())).collect()
    }

    /// Returns whether it ran on any build. `share` is that of a program's call.
    pub fn run(&mut self, trial: &Trial, share: Option<f64>) -> Result<bool, Stop> {
        if self.has_given_up() && share.is_none() {
            self.so_far.is_cut_short = true;
            return Ok(false);
        }
        let is_modest = trial.sizes.is_none_or(|[m, n]| m * n <= MAX_ELEMENTS_DESCRIBED) || self.is_on_gpu;
        let blocks = if self.compares_outputs && self.sides() > 1 && is_modest { BLOCKS } else { 0 };
        let screenings = self.on_each(&Screen { seconds: GLANCE_SECONDS, blocks, ..trial.screen() })?;
        self.note_crashes(trial, &screenings);
        let mut signals = self.signals(trial, &screenings);
        signals.retain(|signal| signal.metric != Metric::Runs || !self.is_new_call);
        if let [Ok(base), Ok(new)] = &screenings[..] {
            let seconds = self.time(trial, [base.seconds, new.seconds], share.is_some())?;
            signals.extend(signals::of_time(seconds, self.threshold));
            self.so_far.replayed.extend(share.map(|share| [share, seconds[1] / seconds[0]]));
        } else if let [Ok(_)] = screenings[..] {
            self.so_far.replayed.extend(share.map(|share| [share, 1.0]));
        }
        signals.into_iter().for_each(|signal| self.keep(trial, signal, &screenings, share));
        let has_run = screenings.iter().any(Result::is_ok);
        self.so_far.trials += u64::from(has_run);
        Ok(has_run)
    }

    /// All but the time.
    pub(super) fn signals(&self, trial: &Trial, screenings: &[Screening]) -> Vec<Signal> {
        match screenings {
            [base, new] => signals::of_pair([base, new], trial, self.threshold),
            only => only.iter().flatten().filter_map(signals::of_one).collect(),
        }
    }

    /// The fastest step of each build. Unless `is_wanted`, it ends as soon as the two look alike.
    fn time(&mut self, trial: &Trial, mut seconds: [f64; 2], is_wanted: bool) -> Result<[f64; 2], Stop> {
        for _ in 0..CHECKS {
            if !is_wanted && signals::of_time(seconds, self.threshold).is_none() {
                break;
            }
            for (fastest, again) in
                seconds.iter_mut().zip(self.on_each(&Screen { seconds: CHECK_SECONDS, ..trial.screen() })?)
            {
                *fastest = again.map_or(*fastest, |again| fastest.min(again.seconds));
            }
        }
        Ok(seconds)
    }

    fn note_crashes(&mut self, trial: &Trial, screenings: &[Screening]) {
        let mut refusals = screenings.iter().filter_map(|screening| screening.as_ref().err());
        self.losses.extend(refusals.find(|refused| refused.is_crash()).map(|refused| refused.cause));
        for (build, screening) in self.names.iter().zip(screenings) {
            let is_first = self.so_far.crashes.iter().all(|crash| crash.build != *build);
            if let Some(refused) = screening.as_ref().err().filter(|refused| refused.is_crash() && is_first) {
                let code = trial.setup(false) + &trial.step(None);
                self.so_far.crashes.push(Crash {
                    label: trial.label.clone(),
                    build: build.clone(),
                    reason: refused.summary(),
                    code,
                });
            }
        }
    }

    fn keep(&mut self, trial: &Trial, signal: Signal, screenings: &[Screening], share: Option<f64>) {
        let (ran, refused) = (screenings.iter().flatten(), screenings.iter().find_map(|one| one.as_ref().err()));
        let suspect = Suspect {
            trial: trial.clone(),
            signal,
            seconds: ran.clone().map(|screened| screened.seconds).fold(0.0, f64::max),
            share,
            error: refused.map(|refused| refused.summary()),
            is_crash: refused.is_some_and(|refused| refused.cause == Cause::Crash),
            tolerance: ran.map(|one| signals::tolerance(trial, &one.result)).fold(0.0, f64::max),
            culprit: None,
            kernels: Vec::new(),
            known: None,
        };
        self.kept.entry(suspect.kind()).or_default().push(suspect);
    }

    /// Ends an operator.
    pub fn take(&mut self, not_run: Option<String>) -> Result<Screenings, Stop> {
        let mut screenings = Screenings { not_run, ..std::mem::take(&mut self.so_far) };
        self.losses.clear();
        for (_, mut suspects) in std::mem::take(&mut self.kept) {
            suspects.sort_by(|a, b| b.severity().total_cmp(&a.severity()));
            // By direction and by excuse, which for an output are known only after a closer look.
            let mut counts = HashMap::<(bool, bool), usize>::new();
            for mut suspect in suspects {
                let is_output = suspect.signal.metric == Metric::Output;
                let is_full = counts.get(&(suspect.signal.is_worse, false)) == Some(&SUSPECTS_KEPT);
                // A program's calls all count towards its share.
                if is_full && suspect.share.is_none() || is_output && !self.judge_output(&mut suspect)? {
                    continue;
                }
                let count = counts.entry((suspect.signal.is_worse, suspect.known.is_some())).or_default();
                if *count < SUSPECTS_KEPT || suspect.share.is_some() {
                    *count += 1;
                    screenings.suspects.push(suspect);
                }
            }
        }
        Ok(screenings)
    }
}
