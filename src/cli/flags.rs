//! Flags that several commands share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;

use super::Failure;
use crate::libtorch::Spec;
use crate::model::{Gpu, Placement};
use crate::record::scenario::{Choices, Invalid, Limits, Plan, Runtime};
use crate::recording::ChosenLimits;
use crate::scenario::select::select;
use crate::scenario::{Engine, Overrides, Setting};
use crate::util::system::Machine;

#[derive(Args)]
pub struct TorchFlag {
    /// The libtorch to use: 2.10.0, 2.10.0+cu129, pip:2.16.0, or a path. `run` takes several, and `compare` two [default: TORCHLEAK_TORCH, then LIBTORCH, then a pinned CPU build]
    #[arg(long = "torch", value_name = "SPEC")]
    pub given: Vec<Spec>,
}

impl TorchFlag {
    pub fn specs(&self) -> Result<Vec<Spec>, Invalid> {
        match self.given.is_empty() {
            true => Ok(vec![Spec::from_environment().map_err(Invalid::Flags)?]),
            false => Ok(self.given.clone()),
        }
    }
}

/// The flags of every command that measures.
#[derive(Args)]
pub struct MeasureFlags {
    #[command(flatten)]
    pub torch: TorchFlag,
    /// What runs the scenario's code [default: libtorch]
    #[arg(long, value_enum)]
    engine: Option<Engine>,
    /// Where a scenario with `device = "any"` runs: cpu or cuda[:N] [default: the first GPU, if the build can use it]
    #[arg(long, value_parser = device)]
    pub device: Option<Placement>,
    /// Run exactly this many iterations. Turns expectations off
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    iterations: Option<u64>,
    /// Run only this variant; repeatable
    #[arg(long = "variant", value_name = "NAME")]
    variants: Vec<String>,
    /// Change a param; repeatable. Turns expectations off
    #[arg(long = "set", value_name = "PARAM=VALUE")]
    settings: Vec<Setting>,
    /// End a case whose worker runs longer than this, such as 90s or 2h [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// End a case that uses more memory than this, such as 500MB or 4GiB [default: 3/4 of what is available]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_memory: Option<u64>,
    /// How long a case without `iterations` may run to settle its verdict [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    budget: Option<Duration>,
    /// The folder for the results. If it holds anything, a new folder is made inside it [default: a new folder in results/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the result as JSON, and nothing else, on stdout
    #[arg(long)]
    pub json: bool,
}

pub fn device(text: &str) -> Result<Placement, &'static str> {
    text.parse().ok().filter(|device| *device != Placement::Simulated).ok_or("expected cpu, cuda or cuda:N")
}

pub fn own_executable() -> anyhow::Result<PathBuf> {
    std::env::current_exe().context("cannot find torchleak's own executable")
}

/// Fetches and builds what is missing, so call it only once all input is checked.
pub fn runtime(spec: &Spec, engine: Engine, device: Option<Placement>) -> anyhow::Result<Runtime> {
    Runtime::prepare(spec, engine, own_executable()?, device)
}

impl MeasureFlags {
    pub fn engine(&self) -> Engine {
        self.engine.unwrap_or_default()
    }

    pub fn choices(&self, after_exit: bool) -> Choices {
        let overrides =
            Overrides { engine: self.engine, settings: self.settings.clone(), iterations: self.iterations, after_exit };
        Choices { variants: self.variants.clone(), overrides }
    }

    pub fn plan(&self, targets: &[PathBuf], choices: &Choices, specs: &[Spec]) -> Result<Plan, Invalid> {
        Plan::new(&select(targets).map_err(Invalid::Flags)?, choices, specs)
    }

    /// For a command that takes one scenario.
    pub fn plan_one(&self, scenario: &Path, command: &str, specs: &[Spec]) -> Result<Plan, Invalid> {
        if scenario.is_dir() {
            return Err(Invalid::Flags(anyhow!("{} is a folder; `{command}` takes one scenario", scenario.display())));
        }
        self.plan(&[scenario.into()], &self.choices(false), specs)
    }

    /// The flags' limits, over `earlier` ones.
    pub fn chosen_limits(&self, earlier: ChosenLimits) -> ChosenLimits {
        ChosenLimits {
            timeout_seconds: self.timeout.map(|timeout| timeout.as_secs_f64()).or(earlier.timeout_seconds),
            budget_seconds: self.budget.map(|budget| budget.as_secs_f64()).or(earlier.budget_seconds),
            max_memory_bytes: self.max_memory.or(earlier.max_memory_bytes),
        }
    }

    pub fn limits(&self, machine: &Machine) -> Limits {
        Limits::new(self.chosen_limits(ChosenLimits::default()), machine)
    }

    /// Running on the CPU instead would answer another question than the one asked.
    pub fn refuse_what_cannot_run(&self) -> Result<(), Failure> {
        if let Some(device @ Placement::Cuda(index)) = self.device {
            let without = "without --device, a `cuda` case gets a simulated device";
            Gpu::find(&own_executable()?, index).map_err(|why| anyhow!("--device {device}: {why}\n({without})"))?;
        }
        Ok(())
    }
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let in_seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = in_seconds.or_else(|| humantime::parse_duration(text).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a time above zero, such as 90s or 2h")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    parse_size::parse_size(text)
        .ok()
        .filter(|bytes| *bytes > 0)
        .ok_or("expected a size above zero, such as 500MB or 4GiB")
}

/// `5%` or `5` is the ratio 1.05.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').trim().parse::<f64>().ok().filter(|percent| percent.is_finite());
    // 0.05 or 1.05 would pass for a percentage, and raise alarms all night.
    let is_plain = |percent: &f64| *percent > 0.0 && (text.ends_with('%') || percent.fract() == 0.0);
    percent
        .filter(is_plain)
        .map(|percent| 1.0 + percent / 100.0)
        .ok_or("expected a percentage above zero, such as 5% or 2.5%")
}
