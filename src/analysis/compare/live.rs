//! Compares cases on two builds, measured now.

use anyhow::Result;

use super::{BuildChange, Change, Comparison, Metric, NotCompared, Outcome, Paired, Reading, time};
use crate::record::scenario::{Alternation, Case, Limits, Runtime, record_saving};
use crate::recording::{Build, RunFolder};
use crate::util::interrupt;
use crate::util::system::Machine;
use crate::util::terminal::{self, printable};

pub struct Live<'a> {
    pub runtimes: [&'a Runtime; 2],
    pub limits: Limits,
    pub machine: &'a Machine,
    pub threshold: f64,
}

impl Live<'_> {
    /// Records each case on both builds into `folder`, and then times it on them in turns. Before each case, the
    /// comparison so far goes to `save`. It ends early at a signal, or after a case that cannot be saved.
    pub fn measure(
        &self,
        cases: &[Case],
        folder: &mut RunFolder,
        save: impl Fn(&Comparison) -> Result<()>,
    ) -> (Comparison, Result<()>) {
        let run_dir = Some(folder.path.display().to_string());
        let (mut comparison, mut saved) = (Comparison { run_dir, ..Comparison::new(self.threshold) }, Ok(()));
        let mut done = 0;
        while let (Some(case), Ok(()), None) = (cases.get(done), &saved, interrupt::received()) {
            let _progress = terminal::spinner(format!("{}/{} {}", done + 1, cases.len(), printable(&case.name())));
            saved = save(&self.without(&cases[done..], "the comparison was killed, or is still going on", &comparison));
            let mut record = |side: usize| self.record(side, case, folder, &mut saved);
            let Some(base) = record(0) else { break };
            let Some(new) = record(1) else { break };
            if comparison.builds.is_empty() {
                comparison.builds.extend(Some(BuildChange::between(&base.1, &new.1)).filter(|found| !found.is_empty()));
            }
            comparison.add(&base.0, &new.0, || self.time(case, &base.0, &new.0));
            comparison.lacks_answer |= comparison.changes.iter().any(|change| change.outcome == Outcome::Inconclusive);
            done += 1;
        }
        let why = interrupt::received().map_or("not reached".into(), |signal| format!("interrupted by {signal}"));
        (self.without(&cases[done..], &why, &comparison), saved)
    }

    /// `None` if it was interrupted: a cache that is cut off while it fills would pass for a new leak.
    fn record(
        &self,
        side: usize,
        case: &Case,
        folder: &mut RunFolder,
        saved: &mut Result<()>,
    ) -> Option<(Reading, Build)> {
        let (recording, build) =
            record_saving(self.runtimes[side], case, self.limits, saved.is_ok().then_some(&mut *folder));
        if saved.is_ok() {
            *saved = folder.add(&case.scenario, &case.overrides, &build, &recording);
        }
        (!recording.is_interrupted()).then(|| (Reading::new(&recording, &case.scenario.source, self.machine), build))
    }

    fn time(&self, case: &Case, base: &Reading, new: &Reading) -> Change {
        match time_in_pairs(self.runtimes, case, self.limits, &[1.0 / self.threshold, self.threshold], false) {
            Ok(paired) => time(base, new, &paired, self.threshold),
            Err((side, why)) => {
                let note = match interrupt::received() {
                    Some(signal) => format!("its timing was interrupted by {signal}"),
                    None => format!("it failed on {}: {why}", self.runtimes[side].torch.name),
                };
                Change { note: Some(note), ..Change::between(Metric::Time, base, new) }
            }
        }
    }

    /// The comparison as it stands if these cases are never measured.
    fn without(&self, cases: &[Case], why: &str, so_far: &Comparison) -> Comparison {
        let mut comparison = Comparison { lacks_answer: so_far.lacks_answer || !cases.is_empty(), ..so_far.clone() };
        comparison.not_compared.extend(cases.iter().map(|case| NotCompared {
            scenario: case.scenario.source.name.clone(),
            variant: case.variant.name.clone(),
            build: self.runtimes[1].torch.name.clone(),
            reason: why.into(),
        }));
        comparison
    }
}

/// See `Paired::collect`. An error says which side stopped, and why.
pub fn time_in_pairs(
    runtimes: [&Runtime; 2],
    case: &Case,
    limits: Limits,
    bounds: &[f64],
    may_hurry: bool,
) -> Result<Paired, (usize, String)> {
    Alternation::new(runtimes, case, limits)
        .and_then(|mut alternation| Paired::collect(bounds, may_hurry, || alternation.next_pair()))
        .map_err(|(side, stop)| (side, stop.diagnostic.one_line(&case.scenario.source)))
}
