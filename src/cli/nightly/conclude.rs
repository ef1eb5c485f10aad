//! Concludes one job: merges its shards, compares, bisects, and updates its history.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;

use super::shards::{self, Setup};
use super::{bisects, folder_in};
use crate::analysis::Summary;
use crate::analysis::compare::{self, Live};
use crate::analysis::nightly::{Archive, BASELINE, Conclusion, Evidence, Job, Lab, Night, Problem, carry_over};
use crate::cli::Failure;
use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::recording::{Run, RunFolder};
use crate::report::{self, Overlays, ci};
use crate::scenario::{Accepted, Engine};
use crate::util::interrupt;
use crate::util::system::Machine;

pub struct Concluder<'a> {
    pub job: &'a Job,
    pub night: &'a Path,
    pub started: &'a str,
    /// The job's, in the report.
    pub folder: PathBuf,
    /// The job's, in the history.
    pub history: PathBuf,
    pub accepted: &'a Accepted,
    pub accept: bool,
}

impl Concluder<'_> {
    /// Whatever stops this job becomes a gap, so that the others are still reported.
    pub fn conclude(&self) -> Conclusion {
        let mut result = Conclusion { job: self.job.clone(), ..Conclusion::default() };
        if self.job.is_sweep() {
            let failure = self.conclude_sweep(&mut result).err();
            result.gaps.extend(failure.map(Failure::in_words));
            return result;
        }
        let run = self.merge(&mut result).map_err(|error| Failure::from(Invalid::Flags(error)));
        let outcome = run.and_then(|run| {
            let judged = run.as_ref().map_or(Ok(()), |run| self.judge(run, &mut result));
            result.run = run;
            judged
        });
        interrupt::obey();
        result.gaps.extend(outcome.err().map(Failure::in_words));
        result
    }

    fn merge(&self, result: &mut Conclusion) -> Result<Option<Run>> {
        let (runs, refusals) = (shards::recorded(self.night, self.job)?, shards::refusals(self.night, self.job)?);
        if runs.is_empty() {
            result.gaps = shards::or_no_result(refusals);
            return Ok(None);
        }
        let run = Run::open(&RunFolder::merge(Some(&self.folder.join("run")), &runs)?.path)?.accepting(self.accepted);
        let (summary, saved) = report::write_run(&run, true, None);
        saved.and_then(|()| ci::write(&summary, &run.path))?;
        result.gaps.extend(summary.gaps.iter().map(|gap| (gap.text.clone(), Exit::NoAnswer)));
        result.gaps.extend(refusals.into_iter().filter(|_| !summary.gaps.is_empty()));
        Ok(Some(run))
    }

    fn judge(&self, run: &Run, result: &mut Conclusion) -> Result<(), Failure> {
        let (tonight, summary) = Night::of(self.started, run);
        result.gaps.extend(tonight.gaps());
        let mut archive = Archive::open(self.history.clone()).map_err(Invalid::Flags)?;
        let (earlier, anchors) =
            (self.earlier_nights(&archive, run, result).map_err(Invalid::Flags)?, archive.anchors.clone());
        let mut evidence = Evidence::new(&tonight, &earlier, &anchors);
        self.examine(&mut evidence, result)?;

        result.problems = evidence.problems();
        result.not_compared = evidence.not_compared();
        let titles = [result.base.clone().unwrap_or_default(), "the anchors".into()];
        result.comparisons = titles.into_iter().zip(evidence.comparisons(self.job.threshold())).collect();
        result.comparisons.retain(|(_, comparison)| !comparison.changes.is_empty());
        carry_over(&mut result.problems, &archive.open_problems, self.started, self.accept);
        bisects::bisect_all(self, &evidence, &mut result.problems);

        let pack = |folder: &Path| run.pack(folder).and_then(|()| ci::write_markdown(&summary, folder));
        let is_over = |old: &&Problem| !result.problems.iter().any(|new| new.continues(old));
        let unseen = Vec::from_iter(archive.open_problems.iter().filter(is_over).cloned());
        // A problem is not over just because its shard went missing.
        let is_partial = !result.gaps.is_empty() || result.unaccepted().any(|problem| problem.exit != Exit::Finding);
        let (still_open, over) = if is_partial { (unseen, Vec::new()) } else { (Vec::new(), unseen) };
        result.notes.extend(over.iter().map(|old| format!("No longer found: {} ({}).", old.title(), old.text)));
        if result.exit() == Exit::Clean {
            archive.record(self.started, evidence.next_anchors(&result.problems), pack)?;
            result.is_recorded = true;
        } else {
            archive.keep_open(
                result.problems.iter().filter(|problem| problem.since.is_some()).cloned().chain(still_open).collect(),
            )?;
        }
        // It is for people, and decides nothing, so trouble with it is only noted.
        let page = archive
            .add_recent(self.started, result.is_recorded, pack)
            .and_then(|nights| self.write_history_page(&nights, &result.problems));
        result.has_history_page = page.is_ok();
        result.notes.push(page.unwrap_or_else(|error| format!("There is no history page: {error:#}")));
        Ok(())
    }

    /// The base, and then the anchors.
    fn earlier_nights(&self, archive: &Archive, tonight: &Run, result: &mut Conclusion) -> Result<Vec<Night>> {
        let (name, title, help) = match (archive.good_nights.last(), &self.job.baseline) {
            (Some(name), _) => (
                name.as_str(),
                format!("the last good night, {name}"),
                format!("; to start afresh, move {} away", archive.folder.display()),
            ),
            (None, Some(path)) => (BASELINE, format!("the baseline in {path}"), String::new()),
            (None, None) => {
                result.notes.push("There is no earlier night or baseline to compare with.".into());
                return Ok(Vec::new());
            }
        };
        let open = |name: &str| {
            let baseline = self.job.baseline.as_ref().filter(|_| name == BASELINE);
            let run = Run::open(&baseline.map_or(archive.folder.join(name), PathBuf::from))?.accepting(self.accepted);
            let (night, summary) = Night::of(name, &run);
            summary.damage().first().map_or(Ok((night, run)), |damage| bail!("{damage}"))
        };
        let (base, run) =
            open(name).map_err(|error| anyhow::anyhow!("cannot compare with {title}: {error:#}{help}"))?;
        self.write_comparison([&run, tonight])?;
        result.base = Some(title);
        let mut nights = vec![base];
        for anchor in
            IndexSet::<_>::from_iter(archive.anchors.iter().map(|anchor| &anchor.night).filter(|night| *night != name))
        {
            match open(anchor) {
                Ok((night, _)) => nights.push(night),
                Err(error) => {
                    result.notes.push(format!("The anchor {anchor} is lost, so drift is counted afresh: {error:#}"))
                }
            }
        }
        Ok(nights)
    }

    /// Of the recordings alone, for their curves.
    fn write_comparison(&self, runs: [&Run; 2]) -> Result<()> {
        let (folder, mut overlays) = (folder_in(&self.folder, "compare")?, Overlays::default());
        let comparison =
            compare::of_recordings(runs, self.job.threshold(), |changes, recordings| overlays.add(changes, recordings));
        comparison.save_with(&overlays, &folder)
    }

    fn examine(&self, evidence: &mut Evidence, result: &mut Conclusion) -> Result<(), Failure> {
        let (Setup { flags, targets, .. }, machine) = (Setup::of(self.job)?, Machine::describe()?);
        let live = Live {
            limits: Default::default(),
            machine: &machine,
            threshold: self.job.threshold(),
            accepted: self.accepted,
        };
        let engine = if self.job.command.is_empty() { self.job.engine } else { Some(Engine::Python) };
        let mut lab =
            Lab { live, rig: flags.rig()?, targets: &targets, engine, side_by_side: Vec::new(), notes: Vec::new() };
        lab.examine(evidence, &|live, sides| {
            let out = folder_in(&self.folder, "side-by-side")?;
            let compared = interrupt::after(|| report::compare_now(live, sides, Some(&out)));
            let (comparison, folder, saved) = compared.context("cannot handle signals")??;
            saved.map(|()| (comparison, folder))
        })?;
        result.side_by_side = lab.side_by_side;
        result.notes.extend(lab.notes);
        Ok(())
    }

    /// Returns a sentence on it.
    fn write_history_page(&self, nights: &[PathBuf], problems: &[Problem]) -> Result<String> {
        let (runs, scratch) =
            (nights.iter().map(|night| Run::open(night)).collect::<Result<Vec<_>>>()?, tempfile::tempdir()?);
        let merged = Run::open(&RunFolder::merge(Some(scratch.path()), &runs)?.path)?.accepting(self.accepted);
        let (Summary { history, .. }, saved) =
            report::write_page(&merged, &folder_in(&self.folder, "history")?, None, problems);
        let (name, points) = (&self.job.name, history.iter().map(|case| case.change_points.len()).sum::<usize>());
        saved.map(|()| {
            format!("The history is in {name}/history/index.html. Nights: {}; change points: {points}.", nights.len())
        })
    }
}
