//! `torchleak report`.

mod redo;
mod sweeps;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use self::redo::Redo;
use super::flags::AcceptedFlag;
use super::{CommandResult, despite, show};
use crate::analysis::Summary;
use crate::analysis::compare::Comparison;
use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::recording::{MANIFEST, Run, RunFolder, claim_folder, folder_of};
use crate::report::{self, COMPARISON, ci};
use crate::scenario::Accepted;
use crate::util::terminal;

#[derive(Args)]
pub struct Report {
    /// The folders of runs to merge, such as shards or nightly runs, or a folder that holds them. The folders of an analysis, a comparison or a sweep's shards also work
    #[arg(value_name = "RUN_DIR", required = true)]
    runs: Vec<PathBuf>,
    /// The folder for the merged run. If it is not empty, a new folder is made inside it [default: a single run's own folder, else a new one in results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write only the manifest, one archive of all recordings and summary.md: a baseline small enough to commit
    #[arg(long)]
    compact: bool,
    /// Write only index.html, which is much quicker for many cases
    #[arg(long, conflicts_with = "compact")]
    page: bool,
    #[command(flatten)]
    accepted: AcceptedFlag,
    /// Print the summary as JSON, and nothing else, on stdout
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn execute(self) -> CommandResult {
        if let Some(sweeps) = self.sweeps() {
            return Ok(self.of_sweeps(&sweeps, &self.accepted.read()?).map_err(Invalid::Flags)?);
        }
        let (mut paths, mut others) = (Vec::new(), Vec::new());
        for path in self.paths() {
            match Redo::at(&path) {
                Some(other) => others.push(other),
                None if path.ends_with(COMPARISON) => paths.push(folder_of(&path)),
                None => paths.push(path),
            }
        }
        if paths.is_empty() {
            return Ok(self.redo_all(&others).map_err(Invalid::Flags)?);
        }
        others.iter().for_each(|other| terminal::warn(&format!("{}, and is left out", other.describe())));
        Ok(self.of_runs(&paths, &self.accepted.read()?).map_err(Invalid::Flags)?)
    }

    fn of_runs(&self, paths: &[PathBuf], accepted: &Accepted) -> Result<Exit> {
        let mut runs = paths.iter().map(|path| Ok(Run::open(path)?.accepting(accepted))).collect::<Result<Vec<_>>>()?;
        if let Some(losses) = runs.iter().map(Run::total_loss).collect::<Option<Vec<_>>>() {
            bail!("{}", losses.join("\n"));
        }
        let comparison = match &mut runs[..] {
            [only] if !self.compact && only.manifest.is_of_compare => {
                Comparison::open(&only.path).map_err(|error| only.note_damage(&error)).ok()
            }
            _ => None,
        };
        let (summary, saved) = self.write(&runs, comparison.as_ref())?;
        let Some(comparison) = comparison else {
            warn_of_duplicates(&summary);
            show(self.json, &summary, || report::render(&summary))?;
            return Ok(despite(saved, summary.exit()));
        };
        let damage = summary.damage();
        comparison.warnings.iter().chain(&damage).for_each(|warning| terminal::warn(warning));
        let both = report::merged([serde_json::to_value(&comparison)?, serde_json::to_value(&summary)?]);
        show(self.json, &both, || comparison.render(Some(summary.run_dir.as_ref())))?;
        Ok(despite(saved, if damage.is_empty() { comparison.exit() } else { Exit::BadInput }))
    }

    fn paths(&self) -> Vec<PathBuf> {
        let mut paths = indexmap::IndexMap::new();
        for given in &self.runs {
            let mut inside = Run::inside(given);
            if Run::is_at(given) || Redo::at(given).is_some() {
                inside
                    .drain(..)
                    .for_each(|run| terminal::warn(&format!("{} is another run, and is left out", run.display())));
            }
            for path in if inside.is_empty() { vec![given.clone()] } else { inside } {
                paths.entry(path.canonicalize().unwrap_or(path.clone())).or_insert(path);
            }
        }
        paths.into_values().collect()
    }

    /// Returns the summary, and whether everything was saved.
    fn write(&self, runs: &[Run], comparison: Option<&Comparison>) -> Result<(Summary, Result<()>)> {
        if self.compact {
            return Ok((self.write_compact(runs)?, Ok(())));
        }
        // A damaged run's summary and page may be the only record of a verdict, so they are not overwritten.
        let is_own = |run: &&Run| {
            self.out.is_none() && !run.is_compact() && run.path.join(MANIFEST).is_file() && run.first_damage().is_none()
        };
        let own = if let [only] = runs { Some(only).filter(is_own) } else { None };
        let write_all = |run: &Run| {
            let (summary, saved) = report::write_run(run, true, comparison);
            let saved = saved.and_then(|()| ci::write(&summary, &run.path));
            (summary, saved.and_then(|()| comparison.iter().try_for_each(|comparison| comparison.save(&run.path))))
        };
        Ok(match own {
            Some(run) if self.page => report::write_page(run, &run.path, comparison, &[]),
            Some(run) => write_all(run),
            None if self.page => {
                let scratch = tempfile::tempdir()?;
                let merged = merge(Some(scratch.path()), runs)?;
                report::write_page(&merged, &claim_folder(self.out.as_deref(), report::PAGE)?, comparison, &[])
            }
            None => write_all(&merge(self.out.as_deref(), runs)?),
        })
    }

    fn write_compact(&self, runs: &[Run]) -> Result<Summary> {
        let scratch = tempfile::tempdir()?;
        let merged = merge(Some(scratch.path()), runs)?;
        let summary = Summary::of_run(&merged, true, |_, _, _| {});
        if let Some(damage) = summary.damage().first() {
            bail!("{damage}\na damaged run cannot be a baseline. Leave out --compact to report its other cases");
        }
        let folder = claim_folder(self.out.as_deref(), MANIFEST)?;
        merged.pack(&folder)?;
        let summary = Summary { run_dir: folder.display().to_string(), ..summary };
        ci::write_markdown(&summary, &folder)?;
        Ok(summary)
    }
}

fn merge(out: Option<&Path>, runs: &[Run]) -> Result<Run> {
    Ok(Run::open(&RunFolder::merge(out, runs)?.path)?.accepting(&runs[0].accepted))
}

fn warn_of_duplicates(summary: &Summary) {
    let (mut seen, mut whole) = (HashSet::new(), summary.cases.iter().filter(|case| !case.is_damaged));
    if let Some(case) = whole.find(|case| !seen.insert((&case.scenario, &case.variant, &case.build))) {
        terminal::warn(&format!(
            "{}/{} is in several of these runs, with different flags, devices or files. `torchleak compare` shows how they differ",
            case.scenario, case.variant
        ));
    }
}
