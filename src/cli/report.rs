//! `torchleak report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::{Outcome, print_json};
use crate::measure::Invalid;
use crate::recording::{MANIFEST, Run, RunFolder, claim_folder, read_json};
use crate::report::analysis::Account;
use crate::report::{self, Exit, Summary, ci};
use crate::terminal;

#[derive(Args)]
pub struct Report {
    /// Run folders, such as the shards of a matrix or many nights, or folders that hold them; or the folder of an analysis
    #[arg(value_name = "RUN_DIR", required = true)]
    runs: Vec<PathBuf>,
    /// The folder for the merged run. If it holds anything, a new folder is made inside it [default: a single run's own folder, else a new one in results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write only the manifest, one archive of all recordings and summary.md: a baseline small enough to commit
    #[arg(long)]
    compact: bool,
    /// Write only index.html, which is much quicker for many cases
    #[arg(long, conflicts_with = "compact")]
    page: bool,
    /// Print the summary as JSON, and nothing else, on stdout
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn execute(self) -> Outcome {
        let is_analysis =
            |path: &PathBuf| Run::manifest_at(path).is_some_and(|manifest| Account::log_of(&manifest).is_some());
        let (analyses, runs): (Vec<_>, Vec<_>) = self.paths().into_iter().partition(is_analysis);
        if runs.is_empty() {
            return Ok(self.redo(&analyses).map_err(Invalid::Flags)?);
        }
        for analysis in analyses {
            terminal::warn(&format!("{} is the analysis of a log, and is left out", analysis.display()));
        }
        let runs: Result<Vec<_>> = runs.iter().map(|path| Run::open(path)).collect();
        let summary = runs.and_then(|runs| self.write(&runs)).map_err(Invalid::Flags)?;
        let mut seen = std::collections::HashSet::new();
        if let Some(case) = summary.cases.iter().find(|case| !seen.insert((&case.scenario, &case.variant, &case.build)))
        {
            terminal::warn(&format!(
                "{}/{} is in several of these runs, with other flags, devices or files; `compare` says how they differ",
                case.scenario, case.variant
            ));
        }
        if self.json {
            print_json(&summary)?
        } else {
            terminal::print(report::render(&summary))
        }
        Ok(summary.exit())
    }

    fn paths(&self) -> Vec<PathBuf> {
        let mut paths = indexmap::IndexMap::new();
        for given in &self.runs {
            let mut inside = Run::inside(given);
            if Run::manifest_at(given).is_some() {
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

    fn redo(&self, analyses: &[PathBuf]) -> Result<Exit> {
        let given = &analyses[0];
        ensure!(analyses.len() == 1, "analyses of logs cannot be merged; name one, such as {}", given.display());
        ensure!(!self.compact, "{} is the analysis of a log, which has no compact form", given.display());
        let own =
            if given.is_dir() { given } else { given.parent().filter(|own| own.is_dir()).unwrap_or(Path::new(".")) };
        let account = Account::open(own)?;
        let folder = if self.out.is_some() { claim_folder(self.out.as_deref(), report::PAGE)? } else { own.to_owned() };
        account.write_page(&folder)?;
        if self.json {
            print_json(&read_json::<serde_json::Value>(&own.join("summary.json"))?)?
        } else {
            terminal::print(account.render(&folder))
        }
        Ok(account.exit())
    }

    fn write(&self, runs: &[Run]) -> Result<Summary> {
        if self.compact {
            return self.write_compact(runs);
        }
        let own = match runs {
            [run] if self.out.is_none() && !run.is_compact() && run.path.join(MANIFEST).is_file() => Some(run),
            _ => None,
        };
        let folder = match own {
            Some(run) if self.page => return report::write_page(run, &run.path),
            Some(run) => run.path.clone(),
            None if self.page => return self.write_page(runs),
            None => RunFolder::merge(self.out.as_deref(), runs)?.path,
        };
        let summary = report::write(&folder, true)?;
        ci::write(&summary, &folder)?;
        Ok(summary)
    }

    fn write_page(&self, runs: &[Run]) -> Result<Summary> {
        let scratch = tempfile::tempdir()?;
        let merged = Run::open(&RunFolder::merge(Some(scratch.path()), runs)?.path)?;
        report::write_page(&merged, &claim_folder(self.out.as_deref(), report::PAGE)?)
    }

    fn write_compact(&self, runs: &[Run]) -> Result<Summary> {
        let scratch = tempfile::tempdir()?;
        let merged = Run::open(&RunFolder::merge(Some(scratch.path()), runs)?.path)?;
        let folder = claim_folder(self.out.as_deref(), MANIFEST)?;
        merged.pack(&folder)?;
        let summary = Summary { run_dir: folder.display().to_string(), ..report::judge(&merged, |_, _, _| Ok(()))? };
        ci::write_markdown(&summary, &folder)?;
        Ok(summary)
    }
}
