//! Writes a suspect as a scenario, and measures that in fresh processes, as `run` and `compare` do.

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::suspect::Suspect;
use crate::analysis::compare::{self, Change, Outcome, Paired, Part, Reading};
use crate::model::{Metric, Stop, Verdict};
use crate::record::scenario::{Case, Choices, Limits, Plan};
use crate::recording::{Build, Recording};
use crate::scenario::Accepted;
use crate::scenario::select::Selected;
use crate::util::Source;
use crate::util::system::Machine;
use crate::workload::{Ready, record_pair, time_pair};

/// A scenario's steps take about this long in all.
const SECONDS: f64 = 0.03;
/// The judge needs the first, and more than the second would only take longer.
const ITERATIONS: (f64, f64) = (20.0, 200.0);
const ITERATIONS_OF_LEAK: u64 = 200;
/// A scenario's worker may take this many times as long as a trial.
pub const TIMEOUT_FACTOR: u32 = 4;
/// Pairs of processes. Every one of them must show the change.
const MIN_PAIRS: usize = 3;
const MAX_PAIRS: usize = 8;

#[derive(Serialize, Deserialize)]
pub enum Confirmation {
    Confirmed(Box<Change>),
    Refuted,
    /// With the reason.
    InDoubt(String),
}

pub struct Confirmer<'a> {
    /// Each build, with any case.
    pub builds: &'a [Ready],
    pub limits: Limits,
    pub machine: &'a Machine,
    pub threshold: f64,
}

impl Suspect {
    pub fn scenario(&self) -> String {
        let (trial, label) = (&self.trial, &self.trial.label);
        let title =
            format!("{} on {} ({}), {}", label.op, label.dtype, label.inputs, label.mode.to_string().replace('_', " "));
        let iterations = match self.signal.metric {
            Metric::Leak => ITERATIONS_OF_LEAK,
            Metric::Time => (SECONDS / self.seconds).clamp(ITERATIONS.0, ITERATIONS.1) as u64,
            _ => ITERATIONS.0 as u64,
        };
        let is_output = self.signal.metric == Metric::Output;
        // Half, since `compare` scales a difference by the base's value, and screening by the larger of the two.
        let outputs =
            format!("outputs = [\"result\"]\ntolerance = {{ rtol = {0:e}, atol = {0:e} }}\n", self.tolerance / 2.0);
        format!(
            "title = {}\niterations = {iterations}\n{}\nsetup = '''\n{}'''\n\nstep = '''\n{}'''",
            toml::Value::from(title),
            if is_output { &outputs } else { "" },
            trial.setup(false),
            trial.step(is_output.then_some("result = ")),
        )
    }
}

/// Whether these pairs show a change of more than `threshold` in that direction. `None` if more are needed.
///
/// Screening has picked this trial from thousands, so every pair has to agree, and by a wide margin.
fn shows_change(paired: &Paired, is_worse: bool, threshold: f64) -> Option<bool> {
    let (ratio, count) = (paired.ratio(Part::Mean), paired.0.len());
    let [least, typical, most] = match is_worse {
        true => [ratio.low, ratio.estimate, ratio.high],
        false => [ratio.high, ratio.estimate, ratio.low].map(f64::recip),
    };
    match () {
        _ if count >= MIN_PAIRS && typical > threshold && least > threshold.sqrt() => Some(true),
        _ if count > 1 && most < threshold.sqrt() || count >= MIN_PAIRS && typical <= threshold => Some(false),
        _ => None,
    }
}

impl Confirmer<'_> {
    fn ready(&self, name: &str, text: &str) -> Result<Vec<Ready>> {
        let selected = Selected { source: Source::new(format!("{name}.toml").as_ref(), text), is_from_folder: false };
        let builds = Vec::from_iter(self.builds.iter().map(|build| build.runtime.torch.clone()));
        let plan =
            Plan::for_builds(&[selected], &Choices::default(), &builds).map_err(|invalid| anyhow!("{invalid}"))?;
        let case = Case { shows_output: false, ..plan.cases[0].clone() };
        Ok(self.builds.iter().map(|build| build.with_case(case.clone())).collect())
    }

    /// An error is a signal.
    pub fn confirm(&self, suspect: &Suspect) -> Result<Confirmation, Stop> {
        let sides = match self.ready(&suspect.name(), &suspect.scenario()) {
            Ok(sides) => sides,
            Err(error) => return Ok(Confirmation::InDoubt(format!("its scenario is refused: {error}"))),
        };
        let read = |(recording, _): (Recording, Build)| {
            Reading::new(&recording, &sides[0].case.scenario.source, self.machine, &Accepted::default())
        };
        let memory = |side: &Ready| read(side.record_memory(self.limits));
        let confirmation = match (&sides[..], suspect.signal.metric) {
            ([base, new], Metric::Time) => self.time([base, new], suspect.signal.is_worse),
            ([base, new], Metric::Output) => {
                self.judge(record_pair([base, new], self.limits, None).0.map(read), suspect)
            }
            // An operator that only the new build can run has nothing to be compared with.
            ([base, new], metric) if metric != Metric::Leak || suspect.error.is_none() => {
                self.judge([base, new].map(memory), suspect)
            }
            _ => standing_leak(&memory(&sides[sides.len() - 1])),
        };
        Stop::if_interrupted().map(|()| confirmation)
    }

    fn time(&self, sides: [&Ready; 2], is_worse: bool) -> Confirmation {
        let (case, mut paired) = (&sides[0].case, Paired::default());
        for count in 0..MAX_PAIRS {
            match time_pair(sides, self.limits, case.variant.iterations.unwrap_or(1), count % 2) {
                Ok(pair) => paired.0.push(pair),
                Err((_, stop)) => return Confirmation::InDoubt(stop.diagnostic.message),
            }
            match shows_change(&paired, is_worse, self.threshold) {
                Some(true) => {
                    let unread = Reading::default();
                    return Confirmation::Confirmed(
                        compare::time(&unread, &unread, &paired, self.threshold).of_mean().into(),
                    );
                }
                Some(false) => return Confirmation::Refuted,
                None => {}
            }
        }
        Confirmation::InDoubt(format!("its time varied too much over {MAX_PAIRS} pairs of processes"))
    }

    fn judge(&self, [base, new]: [Reading; 2], Suspect { signal, .. }: &Suspect) -> Confirmation {
        let change = match signal.metric {
            Metric::Leak => Some(compare::leak(&base, &new)),
            Metric::Peak => Some(compare::peak(&base, &new, self.threshold)),
            Metric::Runs => compare::runs(&base, &new),
            _ => compare::outputs(&base, &new).0.into_iter().next(),
        };
        // To `compare`, any other output is a regression.
        let is_worse = signal.is_worse || signal.metric == Metric::Output;
        match change {
            Some(change) if change.outcome == if is_worse { Outcome::Regression } else { Outcome::Improvement } => {
                Confirmation::Confirmed(change.into())
            }
            Some(Change { outcome: Outcome::Inconclusive, note, .. }) => {
                Confirmation::InDoubt(note.unwrap_or_default())
            }
            _ => new.failure().or(base.failure()).map_or(Confirmation::Refuted, Confirmation::InDoubt),
        }
    }
}

fn standing_leak(reading: &Reading) -> Confirmation {
    let (new, note) = (reading.leak_rate(), reading.explanation.clone());
    match reading.verdict {
        Some(Verdict::Leak) => Confirmation::Confirmed(Change { new, note, ..Change::default() }.into()),
        Some(Verdict::Flat | Verdict::Plateau) => Confirmation::Refuted,
        _ => Confirmation::InDoubt(reading.failure().or(note).unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use rand_mt::Mt;

    use super::*;
    use crate::model::StepTimes;
    use crate::record::scenario::Pair;

    /// One process in eight is up to twice as slow, by luck with its memory.
    fn confirms(ratio: f64, is_worse: bool, random: &mut Mt) -> bool {
        let mut uniform = || f64::from(random.next_u32()) / f64::from(u32::MAX);
        let mut times = |seconds: f64| {
            let luck = if uniform() < 0.125 { 1.0 + uniform() } else { 1.0 };
            StepTimes { mean_seconds: seconds * luck * (1.0 + 0.05 * uniform()), ..StepTimes::default() }
        };
        let mut paired = Paired::default();
        (0..MAX_PAIRS).find_map(|_| {
            paired.0.push(Pair { times: [times(1.0), times(ratio)], ..Pair::default() });
            shows_change(&paired, is_worse, 1.5)
        }) == Some(true)
    }

    #[test]
    fn luck_is_almost_never_confirmed_and_a_threefold_change_almost_always() {
        let mut random = Mt::new(1);
        let mut count = |ratio, is_worse| (0..5000).filter(|_| confirms(ratio, is_worse, &mut random)).count();
        assert!(count(1.0, true) <= 5 && count(3.0, false) == 0);
        assert!(count(3.0, true) >= 4990 && count(1.0 / 3.0, false) >= 4990);
    }
}
