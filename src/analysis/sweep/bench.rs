//! Runs trials on one worker for each build, and keeps those that look suspect.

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
const CHECK_SECONDS: f64 = 0.002;
/// Noise only ever adds time, so a difference has to outlast so many more screenings of each side.
const CHECKS: usize = 3;
pub const BLOCKS: u64 = 64;
/// Describing a larger result would take longer than all the rest of its trial.
const MAX_ELEMENTS_DESCRIBED: u64 = 1 << 16;
/// Of one operator and one kind. The second is for when the first is not confirmed.
const SUSPECTS_KEPT: usize = 2;

/// What came of one operator.
#[derive(Default, Serialize, Deserialize)]
pub struct Screenings {
    pub not_run: Option<String>,
    /// Those that ran on some build.
    pub trials: u64,
    pub suspects: Vec<Suspect>,
    /// The first on each build.
    pub crashes: Vec<Crash>,
    /// For each of a program's calls that ran on all builds: its share of the time, and its ratio.
    pub replayed: Vec<[f64; 2]>,
}

pub struct Bench<'a> {
    pub(super) screeners: Vec<Screener<'a>>,
    names: Vec<String>,
    threshold: f64,
    pub is_on_gpu: bool,
    /// The builds draw the same random inputs.
    pub compares_outputs: bool,
    /// The base lacks this overload, so it is no news that only the new build runs it.
    pub is_new_call: bool,
    so_far: Screenings,
    kept: IndexMap<Kind, Vec<Suspect>>,
}

impl Trial {
    pub(super) fn screen(&self) -> Screen {
        Screen { setup: self.setup(false), step: self.step(Some("")), ..Screen::default() }
    }
}

impl<'a> Bench<'a> {
    pub fn new(screeners: Vec<Screener<'a>>, names: Vec<String>, threshold: f64, is_on_gpu: bool) -> Bench<'a> {
        let (so_far, kept) = Default::default();
        Bench { screeners, names, threshold, is_on_gpu, compares_outputs: true, is_new_call: false, so_far, kept }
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
        let is_modest = trial.sizes.is_none_or(|[m, n]| m * n <= MAX_ELEMENTS_DESCRIBED) || self.is_on_gpu;
        let blocks = if self.compares_outputs && self.sides() > 1 && is_modest { BLOCKS } else { 0 };
        let screenings = self.on_each(&Screen { seconds: GLANCE_SECONDS, blocks, ..trial.screen() })?;
        self.note_crashes(trial, &screenings);
        let mut signals = match &screenings[..] {
            [base, new] => signals::of_pair([base, new], &trial.label.dtype, self.threshold),
            only => Vec::from_iter(only.iter().flatten().filter_map(signals::of_one)),
        };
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
            tolerance: ran.map(|one| signals::tolerance(&trial.label.dtype, &one.result)).fold(0.0, f64::max),
            culprit: None,
            kernels: Vec::new(),
            known: None,
        };
        self.kept.entry(suspect.kind()).or_default().push(suspect);
    }

    /// Ends an operator.
    pub fn take(&mut self, not_run: Option<String>) -> Result<Screenings, Stop> {
        let mut screenings = Screenings { not_run, ..std::mem::take(&mut self.so_far) };
        for (_, mut suspects) in std::mem::take(&mut self.kept) {
            suspects.sort_by(|a, b| b.severity().total_cmp(&a.severity()));
            let mut room = IndexMap::new();
            for suspect in suspects {
                // A program's calls all count towards its share. An output's direction is known only after a closer look.
                let is_full = room.get(&(true, false)) == Some(&0);
                if suspect.share.is_none() && is_full {
                    break;
                }
                if let Some(suspect) = self.examine(suspect)? {
                    let key =
                        (suspect.signal.metric != Metric::Output || suspect.signal.is_worse, suspect.known.is_some());
                    let left = room.entry(key).or_insert(SUSPECTS_KEPT);
                    if *left > 0 || suspect.share.is_some() {
                        *left = left.saturating_sub(1);
                        screenings.suspects.push(suspect);
                    }
                }
            }
        }
        Ok(screenings)
    }
}
