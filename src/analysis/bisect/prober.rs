//! Measures one case on the builds of a row, each at most once.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::Question;
use crate::analysis::compare::{self, Change, Goal, Metric, Outcome, Paired, Reading};
use crate::analysis::journal::Journal;
use crate::model::{Doubt, Layer, Placement, Status};
use crate::record::scenario::{Case, Limits};
use crate::recording::Build;
use crate::util::files::digest;
use crate::util::terminal::{self, printable};
use crate::workload::{Ready, Rig, Testbed};

/// Each holds a checkout, or a build that the cache may have to give up.
const MAX_TESTBEDS: usize = 3;
/// A doubtful probe is repeated so often, each time at least so much longer.
const MAX_REPEATS: u32 = 2;
const LONGER: u32 = 4;
/// Where no leak is asked for, a scenario without `iterations` need not settle a verdict.
const ITERATIONS_WITHOUT_VERDICT: u64 = 256;

/// Why a build gives no answer.
pub type Untested = String;

pub struct Prober<'a> {
    pub question: &'a Question,
    pub case: Case,
    pub journal: Journal,
    rig: Rig,
    /// The one that was used last comes last.
    testbeds: IndexMap<usize, Testbed>,
    /// The runs that failed. The journal forgets these, so that a resumed bisect tries them again.
    failures: HashMap<String, Untested>,
    readings: HashMap<String, (Reading, Build)>,
    /// A digest of the files that the first Python case loaded. The journal counts only while those stay the same.
    files: Option<String>,
    has_shown_log: bool,
}

/// Of an error that quotes the log of an installer or a build, one line of that log is kept.
fn in_brief(error: &str) -> String {
    let (first, log) = error.split_once('\n').unwrap_or((error, ""));
    let telling = log.lines().find(|line| line.to_lowercase().contains("error")).or(log.lines().last());
    telling.map_or(first.into(), |line| format!("{first} {}", line.trim()))
}

impl<'a> Prober<'a> {
    pub fn new(question: &'a Question, journal: Journal) -> Prober<'a> {
        let (case, rig) = (question.cases[0].clone(), question.rig.clone());
        let (testbeds, failures, readings) = Default::default();
        Prober { question, case, journal, rig, testbeds, failures, readings, files: None, has_shown_log: false }
    }

    fn ready(&mut self, at: usize) -> Result<Ready, Untested> {
        let target = self.question.row[at].target.clone()?;
        let mut testbed = self.testbeds.shift_remove(&at).unwrap_or_else(|| Testbed::new(target, &self.rig));
        // The good end is what the others are timed against.
        if let Some(oldest) =
            self.testbeds.keys().copied().find(|at| *at != 0).filter(|_| self.testbeds.len() >= MAX_TESTBEDS)
        {
            self.testbeds.shift_remove(&oldest);
        }
        let ready = testbed.prepare(&self.case).map_err(|error| {
            let whole = format!("{error:#}");
            let brief = in_brief(&whole);
            // The next builds mostly fail in the same way.
            if whole != brief && !std::mem::replace(&mut self.has_shown_log, true) {
                terminal::note(terminal::error(&error));
            }
            brief
        });
        self.testbeds.insert(at, testbed);
        let mut ready = ready?;
        ready.runtime.gpu.take_if(|_| self.rig.device == Some(Placement::Cpu));
        if self.question.metric != Metric::Leak && !ready.case.variant.is_command() {
            ready.case.variant.iterations.get_or_insert(ITERATIONS_WITHOUT_VERDICT);
        }
        Ok(ready)
    }

    /// Every build has to run on the same device, so without `--device` the ends decide.
    pub fn settle_device(&mut self) -> Placement {
        if let Some(device) = self.rig.device {
            return device;
        }
        let mut ends =
            Vec::from_iter([0, self.question.row.len() - 1].into_iter().filter_map(|at| self.ready(at).ok()));
        *self.rig.device.insert(Ready::settle_device(ends.iter_mut()).0)
    }

    /// A build at a path may have been rebuilt since the journal was written.
    fn key(&self, what: &str, sides: &[&Ready]) -> String {
        let targets = Vec::from_iter(
            sides.iter().map(|side| (side.runtime.name(), side.runtime.torch.fingerprint(), &side.inputs)),
        );
        let packages = self.question.row[0].target.as_ref().ok().map(|target| &target.packages);
        format!("{what} of {} on {}, {:?}", self.case.variant.name, digest(&(targets, packages)), self.rig.device)
    }

    /// `leak_rate` is that of a leak which this run must be able to show.
    pub fn read(&mut self, at: usize, leak_rate: Option<f64>) -> Result<(Reading, Build), Untested> {
        let mut ready = self.ready(at)?;
        let _progress = terminal::spinner(format!("Measuring {}", printable(ready.runtime.name())));
        let mut limits = self.question.limits;
        let mut measured = self.read_once(&ready, limits, false)?;
        for repeat in 1..=MAX_REPEATS {
            let reading = &measured.0;
            let is_blind = reading.blind_below().zip(leak_rate).is_some_and(|(limit, rate)| limit > rate);
            // The only verdict that rests on a noisy layer has to come twice.
            let is_noisy = reading.layer == Some(Layer::Resident) && repeat == 1;
            if self.question.metric != Metric::Leak || !(reading.leak_rate().is_none() || is_blind || is_noisy) {
                break;
            }
            let longer = reading
                .iterations
                .saturating_mul(LONGER.into())
                .max(reading.trend.doubt.map_or(0, Doubt::iterations_needed));
            ready.case.variant.iterations = ready.case.variant.iterations.map(|_| longer);
            limits.budget = limits.budget.saturating_mul(LONGER);
            // A scenario may not be able to run past its own `iterations`.
            let Ok(again) = self.read_once(&ready, limits, true) else { break };
            measured = again;
        }
        match &measured.0 {
            reading if self.question.metric == Metric::Leak && reading.leak_rate().is_none() => {
                let doubt = reading.explanation.as_deref().unwrap_or_default();
                Err(format!("no verdict after {} iterations: {doubt}", reading.iterations))
            }
            _ => Ok(measured),
        }
    }

    fn read_once(&mut self, ready: &Ready, limits: Limits, is_repeat: bool) -> Result<(Reading, Build), Untested> {
        let Question { metric, machine, accepted, .. } = self.question;
        let key = self.key(&format!("{:?} iterations in {:?}", ready.case.variant.iterations, limits.budget), &[ready]);
        if let Some(known) = self.failures.get(&key).cloned().map(Err).or(self.readings.get(&key).cloned().map(Ok)) {
            return known;
        }
        let is_command = ready.case.variant.is_command();
        let needs_every_pass = !matches!(metric, Metric::Leak | Metric::Peak) && !is_command
            || self.question.measures_all && *metric == Metric::Time;
        let measure = || {
            if is_repeat {
                terminal::note(format!(
                    "The verdict on {} is not clear yet, so it is measured again",
                    printable(ready.runtime.name())
                ));
            }
            let (recording, build) =
                if needs_every_pass { ready.record(limits, None) } else { ready.record_memory(limits) };
            let reading = Reading::new(&recording, &ready.case.scenario.source, machine, accepted);
            let has_answer = match metric {
                Metric::Leak => reading.leak_rate().is_some(),
                Metric::Runs => reading.has_stopped(),
                _ => false,
            };
            if reading.status == Status::Measured || has_answer {
                Ok((reading, build))
            } else {
                Err(reading.reason.unwrap_or_default())
            }
        };
        let measured = match ready.case.needs_python() && self.files.is_none() {
            true => measure().inspect(|(reading, _)| self.files = Some(digest(&reading.inputs.files))),
            false => self.journal.recall_or(format!("{key} {:?}", self.files), measure),
        };
        let measured = measured.inspect_err(|why| _ = self.failures.insert(key.clone(), why.clone()))?;
        Ok(self.readings.entry(key).or_insert(measured).clone())
    }

    /// An error comes with the place of the build that caused it.
    pub fn time(&mut self, places: [usize; 2], goal: Goal) -> Result<Paired, (usize, Untested)> {
        // Only a recording shows whether a case runs the code that it is meant to.
        for at in places.into_iter().filter(|_| self.case.needs_python()).collect::<Vec<_>>() {
            self.read(at, None).map_err(|why| (at, why))?;
        }
        let [base, new] = places.map(|at| self.ready(at).map_err(|why| (at, why)));
        let sides = [&base?, &new?];
        let [base, new] = sides.map(|side| printable(side.runtime.name()));
        let key = format!("{} {:?}", self.key(&format!("time for {goal:?}"), &sides), self.files);
        let iterations = sides.iter().filter_map(|side| side.case.variant.iterations).min().unwrap_or(1);
        self.journal.recall_or(key, || {
            let show = |pairs: usize| terminal::spinner(format!("Timing {new} against {base}, pair {}", pairs + 1));
            compare::time_in_pairs(sides, self.question.limits, iterations, Paired::default(), goal, show)
                .map_err(|(side, why)| (places[side], why))
        })
    }

    /// The two side by side, with all the detail that a report needs.
    pub fn change(&mut self, places: [usize; 2], threshold: f64) -> Result<(Change, [Build; 2]), (usize, Untested)> {
        let mut read = |at: usize, rate: Option<f64>| self.read(at, rate).map_err(|why| (at, why));
        let first_rate = read(places[0], None)?.0.leak_rate().filter(|rate| *rate > 0.0);
        let (new, new_build) = read(places[1], first_rate)?;
        let (base, base_build) = read(places[0], new.leak_rate().filter(|rate| *rate > 0.0))?;
        let unchanged = |metric| Change { outcome: Outcome::Unchanged, ..Change::between(metric, &base, &new) };
        let worse = |base, new| {
            compare::outputs(base, new).0.into_iter().min_by_key(|change| change.outcome != Outcome::Regression)
        };
        let change = match self.question.metric {
            Metric::Leak => compare::leak(&base.unaccepted(), &new.unaccepted()),
            Metric::Peak => compare::peak(&base, &new, threshold),
            Metric::Time => {
                compare::time(&base, &new, &self.time(places, Goal::Change { threshold, may_hurry: false })?, threshold)
            }
            Metric::Runs => compare::runs(&base, &new).unwrap_or(unchanged(Metric::Runs)),
            Metric::Output => {
                let better = || worse(&new, &base).map(|change| Change { outcome: Outcome::Improvement, ..change });
                worse(&base, &new).or_else(better).unwrap_or(unchanged(Metric::Output))
            }
        };
        Ok((change.with_differences(&base, &new), [base_build, new_build]))
    }
}
