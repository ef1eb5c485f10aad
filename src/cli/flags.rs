//! Flags that several commands share.

mod targets;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;

use self::targets::TargetFlags;
pub use self::targets::repository_of;
use super::Failure;
use crate::libtorch::Spec;
use crate::model::{Gpu, Placement};
use crate::record::program::Target as Program;
use crate::record::scenario::{Case, Choices, Invalid, Limits, Plan};
use crate::recording::ChosenLimits;
use crate::scenario::select::{Selected, is_scenario, select};
use crate::scenario::{self, Accepted, Engine, Overrides, Setting};
use crate::util::system::Machine;
pub use crate::util::units::{parse_duration as duration, parse_percentage as percentage};
use crate::util::{Source, terminal, units};
use crate::workload::Rig;

/// Scenarios, or one command.
pub struct Workload {
    pub scenarios: Vec<PathBuf>,
    pub command: Vec<String>,
}

impl Workload {
    /// Scenarios may come after `--` too, since that is how a name that starts with a dash is given.
    pub fn new(scenarios: &[PathBuf], after_dashes: &[OsString]) -> Result<Workload, Invalid> {
        let is_file =
            |word: &OsString| PathBuf::from(word).is_file() && after_dashes.len() == 1 && !is_executable(word);
        if !scenarios.is_empty() && after_dashes.is_empty()
            || after_dashes.iter().all(|word| is_scenario(word.as_ref()) || is_file(word))
        {
            let scenarios = scenarios.iter().cloned().chain(after_dashes.iter().map(PathBuf::from)).collect();
            return Ok(Workload { scenarios, command: Vec::new() });
        }
        if let Some(scenario) = scenarios.first() {
            return Err(Invalid::Flags(anyhow!(
                "give a scenario, such as {}, or a command after `--`, but not both",
                scenario.display()
            )));
        }
        let words = after_dashes
            .iter()
            .map(|word| word.clone().into_string().map_err(|word| anyhow!("{} is not valid Unicode", word.display())));
        Ok(Workload { scenarios: Vec::new(), command: words.collect::<Result<_, _>>().map_err(Invalid::Flags)? })
    }
}

fn is_executable(file: &OsString) -> bool {
    rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok() || file.as_encoded_bytes().ends_with(b".py")
}

#[derive(Args)]
pub struct AcceptedFlag {
    /// The file of accepted findings, which are shown but do not fail [default: torchleak-accepted.toml, here or up to the repository's root]
    #[arg(long = "accepted", value_name = "FILE")]
    accepted_file: Option<PathBuf>,
}

impl AcceptedFlag {
    pub fn read(&self) -> Result<Accepted, Invalid> {
        let usual = || Accepted::file_for(&std::env::current_dir().ok()?);
        let Some(file) = self.accepted_file.clone().or_else(usual) else { return Ok(Accepted::default()) };
        let source = Source::read(&file).map_err(Invalid::Flags)?;
        let accepted = Accepted::parse(&source, jiff::Zoned::now().date())
            .map_err(|fault| Invalid::Scenarios(vec![(source, fault)]))?;
        accepted.expired.iter().for_each(|sentence| terminal::warn(sentence));
        Ok(accepted)
    }
}

#[derive(Args)]
pub struct TorchFlag {
    /// The libtorch to use: 2.10.0, 2.10.0+cu129, pip:2.16.0, pip:2.9.0+cu129, pip:nightly, a path, or a libtorch zip. `run` takes several, and `compare` two [default: TORCHLEAK_TORCH, then LIBTORCH, then a pinned CPU build]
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
    #[command(flatten)]
    pub target: TargetFlags,
    #[command(flatten)]
    pub accepted: AcceptedFlag,
    /// What runs the scenario's code [default: libtorch]
    #[arg(long, value_enum)]
    engine: Option<Engine>,
    /// Where a scenario with `device = "any"` runs: cpu or cuda[:N] [default: the first GPU, if the build can use it]
    #[arg(long, value_parser = device)]
    pub device: Option<Placement>,
    /// Run exactly this many iterations; a command is ended after so many. Turns expectations off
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

impl MeasureFlags {
    pub fn rig(&self) -> anyhow::Result<Rig> {
        Ok(Rig { executable: own_executable()?, device: self.device, tuning: None })
    }

    pub fn choices(&self, after_exit: bool) -> Choices {
        let overrides =
            Overrides { engine: self.engine, settings: self.settings.clone(), iterations: self.iterations, after_exit };
        Choices { variants: self.variants.clone(), overrides }
    }

    pub fn plan(&self, workload: &Workload, mut choices: Choices, specs: &[Spec]) -> Result<Vec<Case>, Invalid> {
        let selected = if workload.command.is_empty() {
            select(&workload.scenarios).map_err(Invalid::Flags)?
        } else {
            // To type a command is to consent to it.
            choices.overrides.engine = Some(Engine::Python);
            let name = Program::Command(workload.command.iter().map(Into::into).collect()).name();
            vec![Selected { source: scenario::of_command(&name, &workload.command), is_from_folder: false }]
        };
        let cases = Plan::new(&selected, &choices, specs)?.cases;
        let from_here =
            cases.iter().filter_map(|case| Some((&case.scenario.source.path, case.place.found_only_here.as_ref()?)));
        for (scenario, path) in indexmap::IndexSet::<_>::from_iter(from_here) {
            terminal::warn(&format!(
                "{scenario} runs in the current folder, since `{path}` is only there. Make its paths relative to its file"
            ));
        }
        Ok(cases)
    }

    /// For a command that takes one scenario.
    pub fn plan_one(&self, workload: &Workload, command: &str, specs: &[Spec]) -> Result<Vec<Case>, Invalid> {
        let refusal = match &workload.scenarios[..] {
            [folder] if folder.is_dir() => anyhow!("{} is a folder; `{command}` takes one scenario", folder.display()),
            scenarios if scenarios.len() == usize::from(workload.command.is_empty()) => {
                return self.plan(workload, self.choices(false), specs);
            }
            _ => anyhow!("`{command}` takes one scenario, or a command after `--`"),
        };
        Err(Invalid::Flags(refusal))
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

pub fn size(text: &str) -> Result<u64, &'static str> {
    units::parse_size(text).ok().filter(|bytes| *bytes > 0).ok_or("expected a size above zero, such as 500MB or 4GiB")
}

/// Another command's flags, as if they had been typed.
pub fn parsed<T: Args>(flags: &[[String; 2]], rest: &[String]) -> Result<T, Invalid> {
    let words = flags.iter().map(|flag| flag.join("=")).chain(rest.iter().cloned());
    let matches = T::augment_args(clap::Command::new("torchleak").no_binary_name(true)).try_get_matches_from(words);
    let first_line =
        |error: clap::Error| anyhow!(error.to_string().lines().next().unwrap_or_default().replace("error: ", ""));
    matches.and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| Invalid::Flags(first_line(error)))
}
