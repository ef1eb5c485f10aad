//! Compares cases on two targets, measured now.

use std::path::Path;

use anyhow::Result;

use super::{BuildChange, Change, Comparison, Goal, Metric, NotCompared, Outcome, Paired, Reading, time};
use crate::model::{Placement, Status};
use crate::record::scenario::{Limits, Pair};
use crate::recording::{ChosenLimits, Manifest, RunFolder, Shard, Share};
use crate::scenario::Accepted;
use crate::util::files::digest;
use crate::util::interrupt;
use crate::util::system::Machine;
use crate::util::terminal::Progress;
use crate::workload::{Ready, record_pair, time_pair};

pub struct Live<'a> {
    pub limits: ChosenLimits,
    pub machine: &'a Machine,
    pub threshold: f64,
    pub accepted: &'a Accepted,
}

impl Live<'_> {
    pub fn create_folder(&self, cases: &[[Ready; 2]], out: Option<&Path>) -> Result<RunFolder> {
        let cells = cases.iter().flatten().map(|Ready { runtime, case, .. }| {
            (runtime.name(), case.name(), &case.scenario.source.text, &case.overrides)
        });
        let share = Share {
            matrix: digest(&Vec::from_iter(cells)),
            shard: Shard::WHOLE,
            cases_planned: 2 * cases.len(),
            cases_recorded: 0,
        };
        let device = cases
            .first()
            .and_then(|[base, _]| base.runtime.gpu.as_ref())
            .map_or(Placement::Cpu, |gpu| Placement::Cuda(gpu.index));
        let manifest = Manifest {
            limits: self.limits,
            shares: vec![share],
            device: Some(device),
            is_of_compare: true,
            ..Manifest::new(self.machine.clone())
        };
        RunFolder::create(out, manifest, true)
    }

    fn limits(&self) -> Limits {
        Limits::new(self.limits, self.machine)
    }

    /// Records each case on both targets into `folder`, and times it on them in turns. Before each case, the
    /// comparison so far goes to `save`. It ends early at a signal, or after a case that cannot be saved.
    pub fn measure(
        &self,
        cases: &[[Ready; 2]],
        folder: &mut RunFolder,
        save: impl Fn(&Comparison) -> Result<()>,
    ) -> (Comparison, Result<()>) {
        let run_dir = Some(folder.path.display().to_string());
        let (mut comparison, mut saved) = (Comparison { run_dir, ..Comparison::new(self.threshold) }, Ok(()));
        let (mut done, mut progress) = (0, Progress::new(cases.len()));
        while let (Some(sides), Ok(()), None) = (cases.get(done), &saved, interrupt::received()) {
            let spinner = progress.next(&sides[1].case.name());
            saved = save(&without(&cases[done..], "the comparison was killed, or is still going on", &comparison));
            let (recorded, pair) = record_pair(sides.each_ref(), self.limits(), saved.is_ok().then_some(&mut *folder));
            drop(spinner);
            for (Ready { case, .. }, (recording, build)) in sides.iter().zip(&recorded) {
                saved = saved.and_then(|()| folder.add(&case.scenario, &case.overrides, build, recording));
                if recording.is_interrupted() {
                    break;
                }
            }
            // A cache that is cut off while it fills would pass for a new leak.
            if recorded.iter().any(|(recording, _)| recording.is_interrupted()) {
                break;
            }
            if comparison.builds.is_empty() {
                comparison.builds.extend(
                    Some(BuildChange::between(&recorded[0].1, &recorded[1].1)).filter(|found| !found.is_empty()),
                );
            }
            let [base, new] = [0, 1]
                .map(|at| Reading::new(&recorded[at].0, &sides[at].case.scenario.source, self.machine, self.accepted));
            let (earlier, iterations) =
                (comparison.changes.len(), recorded.each_ref().map(|(side, _)| side.iterations_to_time()));
            comparison.add(&base, &new, self.accepted, || {
                self.time(sides, [&base, &new], pair, iterations[0].min(iterations[1]), &progress)
            });
            let added = &comparison.changes[earlier..];
            let is_excused = added.iter().any(|change| change.metric == Metric::Runs && change.accepted.is_some());
            comparison.lacks_answer |= !is_excused
                && added.iter().any(|change| change.outcome == Outcome::Inconclusive && change.accepted.is_none());
            if let Some(what) = untouched(sides, [&base, &new]) {
                comparison.lacks_answer = true;
                comparison.note_unchecked(&new, what.into());
            }
            done += 1;
        }
        let why = interrupt::received().map_or("not reached".into(), |signal| format!("interrupted by {signal}"));
        (without(&cases[done..], &why, &comparison), saved)
    }

    fn time(
        &self,
        sides: &[Ready; 2],
        [base, new]: [&Reading; 2],
        first: Option<Pair>,
        iterations: u64,
        progress: &Progress,
    ) -> Change {
        let goal = Goal::Change { threshold: self.threshold, may_hurry: false };
        let show = |pairs: usize| progress.still(&format!("{}: timing pair {}", sides[1].case.name(), pairs + 1));
        match time_in_pairs(sides.each_ref(), self.limits(), iterations, Paired(Vec::from_iter(first)), goal, show) {
            Ok(paired) => time(base, new, &paired, self.threshold),
            Err((side, why)) => {
                let note = match interrupt::received() {
                    Some(signal) => format!("its timing was interrupted by {signal}"),
                    None => format!("it failed on {}: {why}", sides[side].runtime.name()),
                };
                Change { note: Some(note), ..Change::between(Metric::Time, base, new) }
            }
        }
    }
}

/// The very thing that differs between the targets, if the case never used it.
fn untouched(sides: &[Ready; 2], readings: [&Reading; 2]) -> Option<&'static str> {
    let [base, new] = sides;
    let uses_nothing = |at: usize| !sides[at].has_used_revision(&readings[at].inputs);
    let has_same_text = base.case.scenario.source.text == new.case.scenario.source.text;
    let has_other_torch = base.runtime.torch.name != new.runtime.torch.name;
    let is_on_revisions = base.is_on_revision() && new.is_on_revision() && base.inputs.revision != new.inputs.revision;
    match () {
        _ if readings.iter().any(|side| side.status != Status::Measured) => None,
        _ if is_on_revisions
            && new.case.needs_python()
            && !has_other_torch
            && has_same_text
            && (0..2).all(uses_nothing) =>
        {
            Some(
                "the two revisions, since it loaded no file of the repository. If it imports an installed copy, add --build 'pip install .'",
            )
        }
        _ if !is_on_revisions && has_other_torch && readings.iter().all(|side| side.torch.is_none()) => {
            Some("the two builds, since the command did not import torch")
        }
        _ => None,
    }
}

/// The comparison as it stands if these cases are never measured.
fn without(cases: &[[Ready; 2]], why: &str, so_far: &Comparison) -> Comparison {
    let mut comparison = Comparison { lacks_answer: so_far.lacks_answer || !cases.is_empty(), ..so_far.clone() };
    comparison.not_compared.extend(cases.iter().map(|[_, Ready { case, runtime, .. }]| NotCompared {
        scenario: case.scenario.source.name.clone(),
        variant: case.variant.name.clone(),
        build: runtime.name().into(),
        reason: why.into(),
    }));
    comparison
}

/// See `Paired::collect`. What `show` returns is kept while that pair runs. An error says which side stopped, and why.
pub fn time_in_pairs<T>(
    sides: [&Ready; 2],
    limits: Limits,
    iterations: u64,
    so_far: Paired,
    goal: Goal,
    show: impl Fn(usize) -> T,
) -> Result<Paired, (usize, String)> {
    let next = |pairs: usize, enough: Option<u64>| {
        let _progress = show(pairs);
        time_pair(sides, limits, enough.unwrap_or(iterations), pairs % 2)
    };
    so_far
        .collect(goal, next)
        .map_err(|(side, stop)| (side, stop.diagnostic.one_line(&sides[side].case.scenario.source)))
}
