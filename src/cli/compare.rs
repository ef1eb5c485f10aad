//! `torchleak compare`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;

use super::flags::{MeasureFlags, percentage, runtime};
use super::{CommandResult, despite, show};
use crate::analysis::compare::{self, Comparison, Live};
use crate::model::Exit;
use crate::record::scenario::{Invalid, Limits, Matrix, Runtime};
use crate::recording::{Manifest, Run, RunFolder, Shard, claim_folder};
use crate::report::{self, COMPARISON, Overlays};
use crate::util::system::Machine;
use crate::util::{interrupt, terminal};

const USAGE: &str = "`compare` takes two run folders, or a scenario with --torch BASE --torch NEW";

#[derive(Args)]
pub struct Compare {
    /// Two run folders, base and new; or scenarios, with --torch given twice, base and new
    #[arg(value_name = "RUN|SCENARIO")]
    targets: Vec<PathBuf>,
    #[command(flatten)]
    flags: MeasureFlags,
    /// The change in time or peak that counts
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percentage)]
    threshold: f64,
}

impl Compare {
    pub fn execute(self) -> CommandResult {
        match (&self.targets[..], self.flags.torch.given.len()) {
            ([base, new], 0) if base.extension().is_none_or(|extension| extension != "toml") => {
                self.of_recordings([base, new])
            }
            (targets, 2) if !targets.iter().any(|target| Run::manifest_at(target).is_some()) => self.measure_now(),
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
    fn of_recordings(&self, [base, new]: [&PathBuf; 2]) -> CommandResult {
        if self.flags.choices(false).overrides != Default::default() {
            return Err(Invalid::Flags(anyhow!("--set, -n and --engine cannot change a recording; {USAGE}")).into());
        }
        let runs = [self.open(base).map_err(Invalid::Flags)?, self.open(new).map_err(Invalid::Flags)?];
        let folder = self.flags.out.as_deref().map(|out| claim_folder(Some(out), COMPARISON));
        let (folder, mut overlays) = (folder.transpose().map_err(Invalid::Flags)?, Overlays::default());
        let comparison = compare::of_recordings(runs.each_ref(), self.threshold, |changes, recordings| {
            folder.iter().for_each(|_| overlays.add(changes, recordings));
        });
        let save = |folder: &PathBuf| {
            comparison.save(folder)?;
            overlays.save(folder)?;
            comparison.write_page(&overlays, folder)
        };
        Ok(show_comparison(self.flags.json, &comparison, folder.as_deref(), folder.iter().try_for_each(save))?)
    }

    fn measure_now(&self) -> CommandResult {
        let (machine, specs) = (Machine::describe()?, &self.flags.torch.given);
        self.flags.refuse_what_cannot_run()?;
        let cases = self.flags.plan(&self.targets, &self.flags.choices(false), specs)?.cases;
        let prepare = |spec| runtime(spec, self.flags.engine(), self.flags.device);
        let mut runtimes = [prepare(&specs[0])?, prepare(&specs[1])?];
        let device = Runtime::common_device(&runtimes.each_ref());
        if runtimes.iter_mut().any(|runtime| runtime.gpu.take_if(|_| !device.is_gpu()).is_some()) {
            terminal::warn("only one of the builds can use the GPU, so both run on the CPU");
        }

        let mut matrix = Matrix { rows: specs.iter().map(|spec| (spec.clone(), cases.clone())).collect() };
        let (limits, shares) = (self.flags.chosen_limits(Default::default()), vec![matrix.keep(Shard::WHOLE)]);
        let manifest =
            Manifest { limits, shares, device: Some(device), is_of_compare: true, ..Manifest::new(machine.clone()) };
        interrupt::defer().context("cannot handle signals")?;
        let mut folder = RunFolder::create(self.flags.out.as_deref(), manifest, true).map_err(Invalid::Flags)?;
        let (path, limits) = (folder.path.clone(), Limits::new(limits, &machine));
        let live = Live { runtimes: runtimes.each_ref(), limits, machine: &machine, threshold: self.threshold };
        let (comparison, recorded) = live.measure(&cases, &mut folder, |so_far| so_far.save(&path));
        let saved = recorded.and(comparison.save(&path));
        let saved = saved.and_then(|()| report::write_run(&Run::open(&path)?, false, Some(&comparison)).1);
        Ok(show_comparison(self.flags.json, &comparison, Some(&path), saved)?)
    }
}

pub fn show_comparison(json: bool, comparison: &Comparison, folder: Option<&Path>, saved: Result<()>) -> Result<Exit> {
    comparison.warnings.iter().for_each(|warning| terminal::warn(warning));
    show(json, comparison, || comparison.render(folder))?;
    Ok(despite(saved, comparison.exit()))
}
