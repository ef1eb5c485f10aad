//! Measures what recordings cannot settle. It sets an earlier night's case up again beside tonight's, as far as that
//! can be done, and else measures tonight's again.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;

use super::Evidence;
use super::night::{Measured, Night};
use super::trial::{SideBySide, Trial};
use crate::analysis::compare::{Comparison, Live, MAX_REPEATS, Reading};
use crate::libtorch::Spec;
use crate::model::{Metric, Status};
use crate::record::scenario::{Case, Limits};
use crate::recording::Run;
use crate::scenario::{Engine, Overrides};
use crate::util::system::is_tuning;
use crate::util::{interrupt, terminal};
use crate::workload::{Ready, Repository, Rig, Target, Testbed, plan_again};

pub struct Lab<'a> {
    pub live: Live<'a>,
    pub rig: Rig,
    /// The job's.
    pub targets: &'a [Target],
    pub engine: Option<Engine>,
    /// Each with its title and the name of its folder.
    pub side_by_side: Vec<(String, String)>,
    pub notes: Vec<String>,
}

type Compare<'a> = &'a dyn Fn(&Live, &[[Ready; 2]]) -> Result<(Comparison, PathBuf)>;

impl Lab<'_> {
    /// `compare` measures cases in turns, into a new folder.
    pub fn examine(&mut self, evidence: &mut Evidence, compare: Compare) -> Result<()> {
        let tonight = evidence.tonight;
        for target in self.targets {
            let is_own = |case: &Measured| case.build() == target.name();
            let mut testbed = Testbed::new(target.clone(), &self.rig_of(tonight));
            let mut trials = Vec::from_iter(evidence.trials.iter_mut().filter(|trial| is_own(trial.case)));
            let mut groups = Vec::<((&Night, Target), Vec<&mut Trial>)>::new();
            for trial in trials.iter_mut().filter(|trial| trial.wants_side_by_side()) {
                let Some(twin) = self.twin(trial, target, tonight) else { continue };
                match groups.iter_mut().find(|((night, known), _)| night.name == trial.night.name && *known == twin) {
                    Some((_, group)) => group.push(trial),
                    None => groups.push(((trial.night, twin), vec![trial])),
                }
            }
            for ((night, twin), group) in groups {
                self.measure_beside(&mut testbed, [night, tonight], twin, group, compare)?;
                interrupt::obey();
            }
            // Several trials of one case share its measurements.
            let mut taken = IndexMap::<&str, Vec<Result<Reading, String>>>::new();
            let mut again = |case: &Measured, folder, at: usize| {
                let known = taken.entry(folder).or_default();
                known.extend((known.len() <= at).then(|| self.measure_again(&mut testbed, tonight, case)));
                known[at].clone()
            };
            for trial in trials {
                let (case, mut repeats) = (trial.case, 0..);
                trial.settle(self.live.threshold, self.live.accepted, || {
                    again(case, &case.entry.folder, repeats.next().unwrap_or(0))
                });
            }
            for case in tonight.cases.iter().filter(|case| is_own(case) && case.has_run()) {
                let over =
                    case.budgets.iter().find(|budget| budget.metric == Metric::Time && budget.is_met() == Some(false));
                let Some(over) = over.filter(|budget| budget.accepted.is_none()) else { continue };
                let is_met = |reading: Reading| {
                    reading.budgets.iter().any(|own| own.metric == over.metric && own.is_met() == Some(true))
                };
                if (0..MAX_REPEATS).map_while(|at| again(case, &case.entry.folder, at).ok()).any(is_met) {
                    evidence.within_time.push(case);
                }
            }
        }
        for case in &evidence.within_time {
            self.notes
                .push(format!("{} was over its max_time at first, but not when it was measured again.", case.title()));
        }
        // A shard may have run a build that the plan no longer names.
        let strays =
            evidence.trials.iter_mut().filter(|trial| self.targets.iter().all(|own| own.name() != trial.case.build()));
        strays.for_each(|trial| {
            trial.settle(self.live.threshold, self.live.accepted, || Err("its build is not the job's".into()))
        });
        Ok(())
    }

    fn rig_of(&self, night: &Night) -> Rig {
        let mut tuning = night.manifest.environment.clone();
        tuning.retain(|name, value| is_tuning(name, value));
        Rig { tuning: Some(tuning), ..self.rig.clone() }
    }

    fn case(&self, tonight: &Night, case: &Measured, target: &Target) -> Result<Case> {
        let flags = Overrides { engine: self.engine, ..Overrides::default() };
        let planned = plan_again(&tonight.manifest, &case.entry, &flags, std::slice::from_ref(&target.torch));
        let planned = planned.map_err(|_| anyhow!("it is no longer valid"))?.pop().context("it has no such variant")?;
        Ok(Case { shows_output: false, ..planned })
    }

    /// What the earlier case ran on, as far as that can be had. `None` if it would be just like tonight's.
    fn twin(&mut self, trial: &Trial, own: &Target, tonight: &Night) -> Option<Target> {
        let (old, now, mut twin) = (&trial.old.circumstances, &trial.case.circumstances, own.clone());
        let has_packages = now.inputs.has_packages_of(&old.inputs);
        if !now.has_kernels_of(old) || !has_packages && !now.has_libtorch_of(old) {
            let is_other = |spec: &Spec| spec.to_string() != own.name() || !old.build.packages.is_empty();
            twin.torch =
                old.build.recorded_spec().ok().or(old.build.spec().parse().ok()).filter(is_other).unwrap_or(twin.torch);
        }
        if !has_packages {
            twin.packages = own.packages.pinned_as(&old.inputs);
        }
        let commit = old.inputs.clean_commit().filter(|commit| now.inputs.clean_commit() != Some(commit));
        if let Some(commit) = commit.filter(|_| !now.inputs.has_code_of(&old.inputs)) {
            let folder = self.case(tonight, trial.case, own).ok()?.place.folder;
            match Repository::around(&folder).and_then(|repository| repository.resolve(commit)) {
                Ok(commit) => twin.commit = Some(commit),
                Err(error) => self.note_loss(trial.night, &error),
            }
        }
        let has_variables = self.rig_of(trial.night).tuning == self.rig_of(tonight).tuning;
        let label = (twin.name() == own.name()).then(|| format!("{} of {}", own.name(), trial.night.name));
        (twin != *own || old.text != now.text || !has_variables).then_some(Target { label, ..twin })
    }

    fn note_loss(&mut self, night: &Night, error: &anyhow::Error) {
        let note = format!("Not all of {} could be set up again, so its recordings count: {error:#}", night.name);
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn measure_beside(
        &mut self,
        testbed: &mut Testbed,
        [night, tonight]: [&Night; 2],
        twin: Target,
        mut trials: Vec<&mut Trial>,
        compare: Compare,
    ) -> Result<()> {
        let (name, rig) = (twin.name(), self.rig_of(night));
        let title = format!("{name} and {} side by side", testbed.target.name());
        terminal::note(terminal::printable(&format!("Measuring {title}")));
        // Exact packages are withdrawn now and then, while their release can still be had.
        let torch = twin.torch.release().map_or(twin.torch.clone(), Spec::Release);
        let loose = Target { torch, packages: testbed.target.packages.clone(), ..twin.clone() };
        let (mut twins, mut sides) = ([twin, loose].map(|target| Testbed::new(target, &rig)), Vec::new());
        trials.retain(|trial| {
            let mut prepare = || {
                let case = self.case(tonight, trial.case, &testbed.target)?;
                let old = case.with_text(&trial.old.circumstances.text).unwrap_or(case.clone());
                let base = twins[0].prepare(&old).or_else(|error| twins[1].prepare(&old).map_err(|_| error))?;
                let mut pair = [base, testbed.prepare(&case)?];
                pair.iter_mut().for_each(|side| side.case.variant.expectations.clear());
                anyhow::Ok(pair)
            };
            prepare().map(|pair| sides.push(pair)).map_err(|error| self.note_loss(night, &error)).is_ok()
        });
        if sides.is_empty() {
            return Ok(());
        }
        let (comparison, folder) = compare(&self.live, &sides)?;
        let (measured, _) = Night::of("", &Run::open(&folder)?);
        for (trial, [base, _]) in trials.into_iter().zip(&sides) {
            let is_twin =
                |case: &&Measured| (case.name(), case.build()) == (trial.case.name(), &name) && case.has_run();
            let Some(twin) = measured.cases.iter().find(is_twin) else { continue };
            let changes =
                comparison.changes.iter().filter(|change| (&*change.scenario, &*change.variant) == trial.case.name());
            let changes = Vec::from_iter(changes.cloned());
            let is_timed = changes.iter().any(|change| change.metric == Metric::Time);
            trial.side_by_side = Some(SideBySide {
                changes,
                is_faithful: is_timed && twin.circumstances.repeats(&trial.old.circumstances, base.is_all_of_revision),
            });
        }
        self.side_by_side.push((title, folder.file_name().unwrap_or_default().display().to_string()));
        Ok(())
    }

    fn measure_again(&self, testbed: &mut Testbed, tonight: &Night, case: &Measured) -> Result<Reading, String> {
        if self.live.machine.hardware() != tonight.manifest.machine_of(&case.entry).hardware() {
            return Err("its shard ran on other hardware than this".into());
        }
        let ready = self.case(tonight, case, &testbed.target).and_then(|case| testbed.prepare(&case));
        let ready = ready.map_err(|error| format!("{error:#}"))?;
        let _progress = terminal::task(terminal::printable(&format!("Measuring {} again", case.title())));
        let (recording, _) = ready.record(Limits::new(self.live.limits, self.live.machine), None);
        interrupt::obey();
        let reading = Reading::new(&recording, &ready.case.scenario.source, self.live.machine, self.live.accepted);
        if reading.status == Status::Measured { Ok(reading) } else { Err(reading.reason.unwrap_or_default()) }
    }
}
