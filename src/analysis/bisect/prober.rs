//! Measures one case on the builds of a row, each at most once.

use std::collections::HashMap;
use std::rc::Rc;

use super::Question;
use super::journal::Journal;
use crate::analysis::compare::{self, Change, Metric, Paired, Reading};
use crate::model::{Doubt, Layer, Placement, Status};
use crate::record::scenario::{Case, Limits, Runtime, record, record_memory};
use crate::recording::Build;
use crate::util::terminal::{self, printable};

/// A doubtful probe is repeated so often, each time at least so much longer.
const MAX_REPEATS: u32 = 2;
const LONGER: u32 = 4;
/// Where only time or the peak is asked for, a scenario without `iterations` need not settle a verdict.
const ITERATIONS_WITHOUT_VERDICT: u64 = 256;

/// Why a build gives no answer.
pub type Untested = String;

pub struct Prober<'a> {
    pub question: &'a Question,
    pub case: Case,
    pub device: Option<Placement>,
    pub journal: Journal,
    pub runtimes: HashMap<usize, Result<Rc<Runtime>, Untested>>,
    /// The runs that failed. The journal forgets these, so that a resumed bisect tries them again.
    pub failures: HashMap<String, Untested>,
}

impl Prober<'_> {
    fn runtime(&mut self, at: usize) -> Result<Rc<Runtime>, Untested> {
        let Question { row, executable, .. } = self.question;
        let prepare = || {
            let runtime = Runtime::prepare(row[at].spec.as_ref()?, self.case.engine(), executable.clone(), self.device);
            runtime.map(Rc::new).map_err(|error| format!("{error:#}"))
        };
        self.runtimes.entry(at).or_insert_with(prepare).clone()
    }

    /// Every build has to run on the same device, so without `--device` the ends decide.
    pub fn settle_device(&mut self) -> Placement {
        if let Some(device) = self.device {
            return device;
        }
        let ends: Vec<_> =
            [0, self.question.row.len() - 1].into_iter().filter_map(|at| self.runtime(at).ok()).collect();
        let device = Runtime::common_device(&Vec::from_iter(ends.iter().map(Rc::as_ref)));
        self.runtimes
            .retain(|_, runtime| !runtime.as_ref().is_ok_and(|runtime| runtime.gpu.is_some() != device.is_gpu()));
        *self.device.insert(device)
    }

    /// A build at a path may have been rebuilt since the journal was written.
    fn key(&self, what: &str, runtimes: &[&Runtime]) -> String {
        let builds: Vec<_> =
            runtimes.iter().map(|runtime| (&runtime.torch.name, runtime.torch.fingerprint())).collect();
        format!("{what} of {} on {builds:?}, {:?}", self.case.variant.name, self.device)
    }

    /// `leak_rate` is that of a leak which this run must be able to show.
    pub fn read(&mut self, at: usize, leak_rate: Option<f64>) -> Result<(Reading, Build), Untested> {
        let runtime = self.runtime(at)?;
        let _progress = terminal::spinner(format!("Measuring {}", printable(&runtime.torch.name)));
        let (mut case, mut limits) = (self.case.clone(), self.question.limits);
        if self.question.metric != Metric::Leak {
            case.variant.iterations.get_or_insert(ITERATIONS_WITHOUT_VERDICT);
        }
        let mut measured = self.read_once(&runtime, &case, limits, false)?;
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
            case.variant.iterations = case.variant.iterations.map(|_| longer);
            limits.budget = limits.budget.saturating_mul(LONGER);
            // A scenario may not be able to run past its own `iterations`.
            let Ok(again) = self.read_once(&runtime, &case, limits, true) else { break };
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

    fn read_once(
        &mut self,
        runtime: &Runtime,
        case: &Case,
        limits: Limits,
        is_repeat: bool,
    ) -> Result<(Reading, Build), Untested> {
        let key = self.key(&format!("{:?} iterations in {:?}", case.variant.iterations, limits.budget), &[runtime]);
        if let Some(why) = self.failures.get(&key) {
            return Err(why.clone());
        }
        let record = if self.question.metric == Metric::Time { record } else { record_memory };
        let measured = self.journal.recall_or(key.clone(), || {
            if is_repeat {
                terminal::note(format!(
                    "The verdict on {} is not clear yet, so it is measured for longer",
                    printable(&runtime.torch.name)
                ));
            }
            let (recording, build) = record(runtime, case, limits);
            let reading = Reading::new(&recording, &case.scenario.source, &self.question.machine);
            let shows_leak = self.question.metric == Metric::Leak && reading.leak_rate().is_some();
            match reading.status == Status::Measured || shows_leak {
                true => Ok((reading, build)),
                false => Err(reading.reason.unwrap_or_default()),
            }
        });
        measured.inspect_err(|why| _ = self.failures.insert(key, why.clone()))
    }

    /// An error comes with the place of the build that caused it.
    pub fn time(&mut self, places: [usize; 2], bounds: &[f64], may_hurry: bool) -> Result<Paired, (usize, Untested)> {
        let [base, new] = places.map(|at| self.runtime(at).map_err(|why| (at, why)));
        let runtimes = [&*base?, &*new?];
        let [base, new] = runtimes.map(|runtime| printable(&runtime.torch.name));
        let _progress = terminal::spinner(format!("Timing {new} against {base}"));
        self.journal.recall_or(self.key(&format!("time against {bounds:?}, {may_hurry}"), &runtimes), || {
            compare::time_in_pairs(runtimes, &self.case, self.question.limits, bounds, may_hurry)
                .map_err(|(side, why)| (places[side], why))
        })
    }

    /// The two side by side, with all the detail that a report needs.
    pub fn change(&mut self, places: [usize; 2], threshold: f64) -> Result<(Change, [Build; 2]), (usize, Untested)> {
        let mut read = |at: usize, rate: Option<f64>| self.read(at, rate).map_err(|why| (at, why));
        let first_rate = read(places[0], None)?.0.leak_rate().filter(|rate| *rate > 0.0);
        let (new, new_build) = read(places[1], first_rate)?;
        let (base, base_build) = read(places[0], new.leak_rate().filter(|rate| *rate > 0.0))?;
        let change = match self.question.metric {
            Metric::Leak => compare::leak(&base, &new),
            Metric::Peak => compare::peak(&base, &new, threshold),
            Metric::Time => {
                compare::time(&base, &new, &self.time(places, &[1.0 / threshold, threshold], false)?, threshold)
            }
        };
        Ok((change, [base_build, new_build]))
    }
}
