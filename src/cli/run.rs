//! `torchleak run`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;

use super::flags::{MeasureFlags, Workload};
use super::{CommandResult, Failure, despite, show};
use crate::analysis::Summary;
use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::recording::{Manifest, Run as Recorded, Shard};
use crate::report;
use crate::scenario::select::select;
use crate::util::system::{Machine, is_tuning};
use crate::util::{interrupt, terminal};
use crate::workload::{Agenda, Matrix, Rig, Unsaved};

#[derive(Args)]
pub struct Run {
    /// Scenario files, folders of them, or built-in names; or a run's manifest.json, to repeat that run [default: the five reported cases]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// A command in place of a scenario, such as `python train.py`. `python` is the build's own
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: MeasureFlags,
    /// Also repeat each case in fresh processes, and say whether host memory stays missing
    #[arg(long)]
    after_exit: bool,
    /// Measure only part K of N of the cases; `report` merges the parts
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// For `git bisect run`: exit 125, which skips the commit, where there is no answer
    #[arg(long)]
    git_bisect: bool,
}

impl Run {
    pub fn execute(self) -> CommandResult {
        let exit = match self.measure() {
            Err(failure @ Failure::NoAnswer(_)) => failure.show(),
            outcome => outcome?,
        };
        // Arguments that one commit's operator does not take say nothing about a leak, and git reads 2 as bad.
        Ok(if self.git_bisect && matches!(exit, Exit::NoAnswer | Exit::BadInput) { Exit::Untestable } else { exit })
    }

    fn measure(&self) -> CommandResult {
        let machine = Machine::describe()?;
        self.flags.refuse_what_cannot_run()?;
        let (workload, accepted) = (Workload::new(&self.scenarios, &self.command)?, self.flags.accepted.read()?);
        let earlier = earlier_manifest(&workload.scenarios)?;
        let mut agenda = self.agenda(&workload, earlier.as_ref(), machine)?;
        for name in agenda.prepare()? {
            let builds = earlier.iter().flat_map(|earlier| &earlier.torch);
            if let Some(gpu) = builds.filter(|build| build.name == name).find_map(|build| build.gpu.as_ref()) {
                terminal::warn(&format!("{name} ran on a GPU ({}), and now runs without one", gpu.name));
            }
        }

        interrupt::defer().context("cannot handle signals")?;
        let mut folder = agenda.create_folder(self.flags.out.as_deref()).map_err(Invalid::Flags)?;
        let recorded = agenda.record(&mut folder);
        let mut run = Recorded::open(&folder.path)?.accepting(&accepted);
        let (summary, saved) = match recorded {
            Ok(()) => report::write_run(&run, false, None),
            Err(Unsaved { error, case, place }) => {
                run.manifest.cases.truncate(place);
                let mut summary = Summary::of_run(&run, false, |_, _, _| {});
                summary.cases.push(*case);
                (summary, Err(error))
            }
        };
        show(self.flags.json, &summary, || report::render(&summary))?;
        Ok(despite(saved, summary.exit()))
    }

    /// The flags, over all that is taken from the manifest of an `earlier` run.
    fn agenda(&self, workload: &Workload, earlier: Option<&Manifest>, machine: Machine) -> Result<Agenda, Failure> {
        let (flags, choices, mut manifest) = (&self.flags, self.flags.choices(self.after_exit), Manifest::new(machine));
        let matrix = if let Some(earlier) = earlier {
            if earlier.preloaded != manifest.preloaded {
                let names = |manifest: &Manifest| format!("[{}]", manifest.preloaded.join(", "));
                terminal::warn(&format!("LD_PRELOAD had {}, and now has {}", names(earlier), names(&manifest)));
            }
            manifest.environment = earlier.environment.clone();
            manifest.environment.retain(|name, value| is_tuning(name, value));
            (manifest.limits, manifest.device) = (earlier.limits, earlier.device);
            let has_own_targets = !flags.torch.given.is_empty() || !flags.target.revisions.is_empty();
            let targets = if has_own_targets { flags.targets(&[])? } else { Vec::new() };
            Matrix::repeat(earlier, &choices, &targets, &flags.target.packages(&[]).map_err(Invalid::Flags)?)?
        } else {
            let cases = flags.plan(workload, choices, &flags.torch.specs()?)?;
            Matrix::new(&flags.targets(&cases)?, &cases)
        };
        manifest.limits = flags.chosen_limits(manifest.limits);
        manifest.device = flags.device.or(manifest.device);
        let rig =
            Rig { device: manifest.device, tuning: earlier.map(|_| manifest.environment.clone()), ..flags.rig()? };
        Ok(Agenda::new(matrix, self.shard.unwrap_or(Shard::WHOLE), manifest, &rig))
    }
}

/// A folder that holds scenario files beside a manifest is a folder of scenarios.
fn earlier_manifest(scenarios: &[PathBuf]) -> Result<Option<Manifest>, Invalid> {
    let mut runs = scenarios.iter().filter(|target| !target.is_dir() || select(&[target.into()]).is_err());
    let Some(path) = runs.find_map(|target| Recorded::manifest_at(target)) else { return Ok(None) };
    if scenarios.len() > 1 {
        let refusal = anyhow!("{} repeats a run, and takes no other scenario beside it", path.display());
        return Err(Invalid::Flags(refusal));
    }
    Recorded::read_manifest(&path).map(Some).map_err(Invalid::Flags)
}
