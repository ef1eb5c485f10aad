//! `torchleak run`.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::flags::{MeasureFlags, runtime};
use super::{Failure, Outcome, print_json};
use crate::measure::{self, Invalid, Limits, Matrix};
use crate::recording::{Manifest, Run as Recorded, RunFolder, Shard};
use crate::report::{self, Exit};
use crate::scenario::Placement;
use crate::system::{Machine, is_tuning};
use crate::terminal;

#[derive(Args)]
pub struct Run {
    /// Scenario files, folders of them, or built-in names; or a run's manifest.json, to repeat that run [default: the five reported cases]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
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
    pub fn execute(self) -> Outcome {
        match self.measure() {
            Err(Failure::NoAnswer(error)) if self.git_bisect => {
                terminal::note(terminal::error(&error));
                Ok(Exit::Untestable)
            }
            // Arguments that one commit's operator does not take say nothing about a leak, and git reads 2 as bad.
            Ok(Exit::NoAnswer | Exit::BadInput) if self.git_bisect => Ok(Exit::Untestable),
            outcome => outcome,
        }
    }

    fn measure(&self) -> Outcome {
        let machine = Machine::describe()?;
        self.flags.refuse_what_cannot_run()?;
        let mut manifest = Manifest::new(machine.clone());
        let earlier = self.earlier_manifest()?;
        let mut matrix = self.matrix(earlier.as_ref())?;
        manifest.limits = self.flags.chosen_limits(earlier.as_ref().map(|earlier| earlier.limits).unwrap_or_default());
        let device = self.flags.device.or(earlier.as_ref().and_then(|earlier| earlier.device));
        manifest.device = device;
        let had_gpu: Vec<_> = earlier
            .iter()
            .flat_map(|earlier| &earlier.torch)
            .filter_map(|build| Some((build.name.clone(), build.gpu.clone()?.name)))
            .collect();
        let tuning = earlier.map(|mut earlier| {
            earlier.environment.retain(|name, value| is_tuning(name, value));
            manifest.environment = earlier.environment.clone();
            earlier.environment
        });
        let has_several_builds = matrix.rows.len() > 1;
        manifest.shares = vec![matrix.keep(self.shard.unwrap_or(Shard::WHOLE))];

        // One build that cannot be had does not cost the results of the others.
        let mut runtimes = Vec::new();
        for (spec, _) in &matrix.rows {
            runtimes.push(match (runtime(spec, self.flags.engine(), device), spec.version()) {
                (Ok(runtime), _) => Ok(runtime.tuned(tuning.clone())),
                (Err(error), Some(version)) if has_several_builds => {
                    terminal::note(terminal::error(&error));
                    Err((version, format!("{error:#}")))
                }
                (Err(error), _) => return Err(error.into()),
            });
        }

        for runtime in runtimes.iter().flatten().filter(|runtime| runtime.gpu.is_none()) {
            if let Some((build, gpu)) = had_gpu.iter().find(|(build, _)| *build == runtime.torch.name) {
                terminal::warn(&format!("{build} ran on a GPU ({gpu}), and now runs without one"));
            }
        }

        let limits = Limits::new(manifest.limits, &machine);
        let mut folder =
            RunFolder::create(self.flags.out.as_deref(), manifest, has_several_builds).map_err(Invalid::Flags)?;
        let cells = matrix
            .rows
            .iter()
            .zip(&runtimes)
            .flat_map(|((spec, cases), runtime)| cases.iter().map(move |case| (spec, runtime, case)));
        for (number, (spec, runtime, case)) in (1..).zip(cells) {
            let name = if has_several_builds { format!("{} on {spec}", case.name()) } else { case.name() };
            let progress = terminal::spinner(format!("{number}/{} {}", matrix.cases(), terminal::printable(&name)));
            let (recording, build) = match runtime {
                Ok(runtime) => measure::record(runtime, case, limits),
                Err((version, why)) => {
                    let placement = case.variant.device.place(device.and_then(Placement::gpu_index));
                    measure::without_libtorch(case, &spec.to_string(), *version, placement, why)
                }
            };
            drop(progress);
            if let Some(stop) = recording.stop().filter(|stop| !stop.cause.is_skip() && runtime.is_ok()) {
                terminal::note(stop.diagnostic.render(&case.scenario.source) + "\n");
            }
            folder.add(&case.scenario, &case.overrides, &build, &recording)?;
        }

        let summary = report::write(&folder.path, false)?;
        if self.flags.json {
            print_json(&summary)?
        } else {
            terminal::print(report::render(&summary))
        }
        Ok(summary.exit())
    }

    /// A folder that holds scenario files beside a manifest is a folder of scenarios.
    fn earlier_manifest(&self) -> Result<Option<Manifest>, Invalid> {
        let is_run = |target: &&PathBuf| !target.is_dir() || crate::scenario::select::select(&[target.into()]).is_err();
        let Some(path) = self.scenarios.iter().filter(is_run).find_map(|target| Recorded::manifest_at(target)) else {
            return Ok(None);
        };
        if self.scenarios.len() > 1 {
            return Err(Invalid::Flags(anyhow!(
                "{} repeats a run, and takes no other scenario beside it",
                path.display()
            )));
        }
        Recorded::read_manifest(&path).map(Some).map_err(Invalid::Flags)
    }

    fn matrix(&self, earlier: Option<&Manifest>) -> Result<Matrix, Invalid> {
        let choices = self.flags.choices(self.after_exit);
        if let Some(earlier) = earlier {
            return Matrix::repeat(earlier, &choices, &self.flags.torch.given);
        }
        let specs = self.flags.torch.specs()?;
        Ok(Matrix::new(&specs, &self.flags.plan(&self.scenarios, &choices, &specs)?.cases))
    }
}
