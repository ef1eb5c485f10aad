//! `torchleak compare`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;

use super::flags::{MeasureFlags, Workload, percentage};
use super::{CommandResult, despite, show};
use crate::analysis::compare::{self, Comparison, Live};
use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::recording::{Run, claim_folder};
use crate::report::{self, COMPARISON, Overlays};
use crate::scenario::Accepted;
use crate::util::system::Machine;
use crate::util::{interrupt, terminal};
use crate::workload::{Ready, Testbed};

const USAGE: &str = "`compare` takes two run folders, or a scenario or a command with --torch BASE --torch NEW, or with --rev BASE --rev NEW";

#[derive(Args)]
pub struct Compare {
    /// Two run folders, base and new; or scenarios, with --torch or --rev given twice, base and new
    #[arg(value_name = "RUN|SCENARIO")]
    targets: Vec<PathBuf>,
    /// A command in place of a scenario, such as `python train.py`. `python` is each build's own
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: MeasureFlags,
    /// The change in time or peak that counts
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percentage)]
    threshold: f64,
}

impl Compare {
    pub fn execute(self) -> CommandResult {
        let (workload, accepted) = (Workload::new(&self.targets, &self.command)?, self.flags.accepted.read()?);
        match (&workload.scenarios[..], self.flags.torch.given.len().max(self.flags.target.revisions.len())) {
            ([base, new], 0) if base.extension().is_none_or(|extension| extension != "toml") => {
                self.of_recordings([base, new], &accepted)
            }
            (targets, 2) if !targets.iter().any(|target| Run::manifest_at(target).is_some()) => {
                self.measure_now(&workload, &accepted)
            }
            _ => Err(Invalid::Flags(anyhow!(USAGE)).into()),
        }
    }

    fn open(&self, path: &Path) -> Result<Run> {
        let (mut run, variants) = (Run::open(path)?, self.flags.choices(false).variants);
        if let Some(damage) = run.total_loss() {
            bail!("{damage}");
        }
        run.manifest.cases.retain(|case| variants.is_empty() || variants.contains(&case.variant));
        ensure!(variants.is_empty() || !run.manifest.cases.is_empty(), "{} has no such variant", path.display());
        Ok(run)
    }

    /// Writes nothing unless `--out` is given.
    fn of_recordings(&self, [base, new]: [&PathBuf; 2], accepted: &Accepted) -> CommandResult {
        if self.flags.choices(false).overrides != Default::default() {
            return Err(Invalid::Flags(anyhow!("--set, -n and --engine cannot change a recording; {USAGE}")).into());
        }
        let runs = [self.open(base).map_err(Invalid::Flags)?, self.open(new).map_err(Invalid::Flags)?];
        let runs = runs.map(|run| run.accepting(accepted));
        let folder = self.flags.out.as_deref().map(|out| claim_folder(Some(out), COMPARISON));
        let (folder, mut overlays) = (folder.transpose().map_err(Invalid::Flags)?, Overlays::default());
        let comparison = compare::of_recordings(runs.each_ref(), self.threshold, |changes, recordings| {
            folder.iter().for_each(|_| overlays.add(changes, recordings));
        });
        let save = |folder: &PathBuf| comparison.save_with(&overlays, folder);
        Ok(show_comparison(self.flags.json, &comparison, folder.as_deref(), folder.iter().try_for_each(save))?)
    }

    fn measure_now(&self, workload: &Workload, accepted: &Accepted) -> CommandResult {
        let (machine, flags) = (Machine::describe()?, &self.flags);
        flags.refuse_what_cannot_run()?;
        let cases = flags.plan(workload, flags.choices(false), &flags.torch.specs()?)?;
        let rig = flags.rig()?;
        let targets: [_; 2] = flags.targets(&cases)?.try_into().map_err(|_| Invalid::Flags(anyhow!(USAGE)))?;
        let [mut base, mut new] = targets.map(|target| Testbed::new(target, &rig));
        let mut sides =
            cases.iter().map(|case| Ok([base.prepare(case)?, new.prepare(case)?])).collect::<Result<Vec<_>>>()?;
        if Ready::settle_device(sides.iter_mut().flatten()).1 {
            terminal::warn("only one of the builds can use the GPU, so both run on the CPU");
        }

        interrupt::defer().context("cannot handle signals")?;
        let live = Live {
            limits: flags.chosen_limits(Default::default()),
            machine: &machine,
            threshold: self.threshold,
            accepted,
        };
        let (comparison, path, saved) =
            report::compare_now(&live, &sides, flags.out.as_deref()).map_err(Invalid::Flags)?;
        Ok(show_comparison(flags.json, &comparison, Some(&path), saved)?)
    }
}

pub fn show_comparison(json: bool, comparison: &Comparison, folder: Option<&Path>, saved: Result<()>) -> Result<Exit> {
    comparison.warnings.iter().for_each(|warning| terminal::warn(warning));
    show(json, comparison, || comparison.render(folder))?;
    Ok(despite(saved, comparison.exit()))
}
