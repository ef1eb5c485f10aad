//! `torchleak compare`.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::flags::{MeasureFlags, percentage, runtime};
use super::{Failure, Outcome, print_json};
use crate::compare::{self, Comparison};
use crate::measure::{Invalid, Limits, Matrix, Runtime};
use crate::recording::{Manifest, Run, RunFolder, Shard, claim_folder, write_json, write_text};
use crate::report::document::{Block, for_terminal, markdown};
use crate::system::Machine;
use crate::{report, terminal};

const JSON_FILE: &str = "compare.json";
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
    pub fn execute(self) -> Outcome {
        let (comparison, folder) = match (&self.targets[..], self.flags.torch.given.len()) {
            ([base, new], 0) if base.extension().is_none_or(|extension| extension != "toml") => {
                self.of_recordings([base, new])?
            }
            (targets, 2) if !targets.iter().any(|target| Run::manifest_at(target).is_some()) => self.measure_now()?,
            _ => return Err(Invalid::Flags(anyhow!(USAGE)).into()),
        };
        for warning in &comparison.warnings {
            terminal::warn(warning);
        }
        let mut blocks = comparison.blocks();
        if self.flags.json {
            print_json(&comparison)?
        } else {
            terminal::print(for_terminal(&blocks))
        }
        if let Some(folder) = folder {
            write_json(&folder.join(JSON_FILE), &comparison)?;
            blocks.splice(
                ..0,
                [Block::Heading(1, "torchleak compare".into())].into_iter().chain(comparison.warning_block()),
            );
            write_text(&folder.join("compare.md"), &markdown(&blocks))?;
            terminal::note(format!("Results: {}", terminal::printable(&folder.display().to_string())));
        }
        Ok(comparison.exit())
    }

    /// Writes nothing unless `--out` is given.
    fn of_recordings(&self, [base, new]: [&PathBuf; 2]) -> Result<(Comparison, Option<PathBuf>), Failure> {
        let choices = self.flags.choices(false);
        if choices.overrides != Default::default() {
            return Err(Invalid::Flags(anyhow!("--set, -n and --engine cannot change a recording; {USAGE}")).into());
        }
        let open = |path: &PathBuf| {
            let mut run = Run::open(path)?;
            run.manifest.cases.retain(|case| choices.variants.is_empty() || choices.variants.contains(&case.variant));
            anyhow::ensure!(
                choices.variants.is_empty() || !run.manifest.cases.is_empty(),
                "{} has no such variant",
                path.display()
            );
            Ok(run)
        };
        let compare = || {
            let comparison = compare::of_recordings(&open(base)?, &open(new)?, self.threshold)?;
            Ok((comparison, self.flags.out.as_deref().map(|out| claim_folder(Some(out), JSON_FILE)).transpose()?))
        };
        Ok(compare().map_err(Invalid::Flags)?)
    }

    fn measure_now(&self) -> Result<(Comparison, Option<PathBuf>), Failure> {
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
        let manifest = Manifest { limits, shares, device: Some(device), ..Manifest::new(machine.clone()) };
        let mut folder = RunFolder::create(self.flags.out.as_deref(), manifest, true).map_err(Invalid::Flags)?;
        let setting = (Limits::new(limits, &machine), &machine);
        let comparison = compare::measure_now(runtimes.each_ref(), &cases, setting, self.threshold, &mut folder)?;
        report::write(&folder.path, false)?;
        Ok((comparison, Some(folder.path)))
    }
}
