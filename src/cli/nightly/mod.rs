//! `torchleak nightly`: its flags, and the stages that they start.

mod bisects;
mod conclude;
mod shards;
mod sweeps;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::{Args, Subcommand};

use super::flags::{AcceptedFlag, parsed};
use super::{CommandResult, Failure, despite, show};
use crate::analysis::nightly::{Archive, Job, Plan, choose};
use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::recording::{Run, new_folder};
use crate::report::night::NightReport;
use crate::scenario::select::select;
use crate::scenario::{self, Accepted};
use crate::util::{Source, terminal};

const NIGHTS: &str = "results/nightly";
/// Set for the binary that `--torchleak` names, so that it does not look for another.
const IS_CHOSEN: &str = "TORCHLEAK_IS_CHOSEN";

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, infer_long_args = true)]
pub struct Nightly {
    #[command(subcommand)]
    stage: Option<Stage>,
    #[command(flatten)]
    all: All,
    /// Leave the work to this torchleak binary
    #[arg(long, value_name = "FILE", global = true)]
    torchleak: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Stage {
    /// Run all three stages on this machine. This is the default
    All(All),
    /// Begin a night, and print its jobs and shards as JSON
    Plan {
        /// The night's folder, which must be new or empty
        night: PathBuf,
        #[command(flatten)]
        jobs: Jobs,
        #[command(flatten)]
        planning: Planning,
    },
    /// Run one shard
    Shard {
        /// The night's folder
        night: PathBuf,
        /// The shard's place in the plan, from 1
        index: usize,
    },
    /// Merge the shards, compare, bisect and report
    Conclude {
        /// The night's folder
        night: PathBuf,
        #[command(flatten)]
        jobs: Jobs,
        #[command(flatten)]
        concluding: Concluding,
    },
}

#[derive(Args)]
struct All {
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    concluding: Concluding,
    /// The night's folder, which must be new or empty [default: a new folder in results/nightly]
    #[arg(long, value_name = "NIGHT")]
    out: Option<PathBuf>,
}

#[derive(Args)]
struct Jobs {
    /// Only this job; repeatable
    #[arg(long = "job", value_name = "NAME")]
    names: Vec<String>,
}

#[derive(Args)]
struct Planning {
    /// The file that lists the jobs
    #[arg(long, value_name = "FILE", default_value = ".ci/matrix.toml")]
    matrix: PathBuf,
    /// Only the jobs for this device
    #[arg(long, value_parser = ["cpu", "cuda"])]
    device: Option<String>,
}

#[derive(Args)]
struct Concluding {
    /// The folder that keeps each job's recent nights and open problems
    #[arg(long, value_name = "DIR", default_value = "results/nightly/history")]
    history: PathBuf,
    /// Accept all the problems that earlier nights reported
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    accepted: AcceptedFlag,
    /// Print night.json, and nothing else, on stdout
    #[arg(long)]
    json: bool,
}

impl Nightly {
    pub fn execute(self) -> CommandResult {
        if let Some(other) = self.torchleak.filter(|_| std::env::var_os(IS_CHOSEN).is_none()) {
            let error = Command::new(&other).args(std::env::args_os().skip(1)).env(IS_CHOSEN, "1").exec();
            return Err(Invalid::Flags(anyhow!("cannot run {}: {error}", other.display())).into());
        }
        match self.stage.unwrap_or(Stage::All(self.all)) {
            Stage::All(all) => all.execute(),
            Stage::Plan { night, jobs, planning } => {
                let plan = planning.plan(&jobs)?;
                plan.save(&night).map_err(Invalid::Flags)?;
                terminal::print(plan.for_github());
                Ok(Exit::Clean)
            }
            Stage::Shard { night, index } => {
                let plan = Plan::open(&night).map_err(Invalid::Flags)?;
                let all = plan.shards();
                let missing =
                    || Invalid::Flags(anyhow!("there is no shard {index}; this night has 1 to {}", all.len()));
                let (job, number) = all.get(index.wrapping_sub(1)).ok_or_else(missing)?;
                Ok(shards::run(&night, job, *number)?)
            }
            Stage::Conclude { night, jobs, concluding } => {
                concluding.execute(&night, &jobs.names, &concluding.accepted.read()?)
            }
        }
    }
}

impl All {
    fn execute(self) -> CommandResult {
        let (mut plan, accepted) = (self.planning.plan(&self.jobs)?, self.concluding.accepted.read()?);
        // A damaged history should show now, and not after hours of measuring.
        let archives = plan.jobs.iter().map(|job| Archive::open(self.concluding.history.join(&job.name)));
        let archives = archives.collect::<Result<Vec<_>, _>>().map_err(Invalid::Flags)?;
        // A night is known by the second in which it began.
        while archives.iter().any(|archive| archive.has(&plan.started)) {
            std::thread::sleep(Duration::from_millis(100));
            plan.start_now();
        }
        let night = self.out.map_or_else(|| folder_in(NIGHTS.as_ref(), &plan.started), Ok).map_err(Invalid::Flags)?;
        plan.save(&night).map_err(Invalid::Flags)?;
        for (job, number) in plan.shards() {
            shards::run(&night, job, number)?;
        }
        self.concluding.execute(&night, &[], &accepted)
    }
}

impl Planning {
    fn plan(&self, jobs: &Jobs) -> Result<Plan, Failure> {
        if !self.matrix.exists() {
            let refusal = anyhow!("there is no matrix file {}; name one with --matrix", self.matrix.display());
            return Err(Invalid::Flags(refusal).into());
        }
        let source = Source::read(&self.matrix).map_err(Invalid::Flags)?;
        let matrix = Job::parse_all(&source.text).map_err(|fault| Invalid::Scenarios(vec![(source, fault)]))?;
        let chosen = choose(&matrix, &jobs.names, self.device.as_deref()).map_err(Invalid::Flags)?;
        chosen.iter().try_for_each(|job| check_files(job).map_err(Invalid::Flags))?;
        Ok(Plan::new(&matrix, chosen)?)
    }
}

/// What depends on a build is left to the shards, which may run on other machines.
fn check_files(job: &Job) -> anyhow::Result<()> {
    let check = || {
        for selected in select(&Vec::from_iter(job.scenarios.iter().map(PathBuf::from)))? {
            scenario::parse(&selected.source).map_err(|fault| anyhow!(fault.one_line(&selected.source)))?;
        }
        anyhow::Ok(())
    };
    check().with_context(|| format!("jobs.{}.scenarios", job.name))?;
    match job.baseline.as_ref().filter(|baseline| Run::manifest_at(baseline.as_ref()).is_none()) {
        Some(baseline) => Err(anyhow!("jobs.{}.baseline: {baseline} is not a run folder", job.name)),
        None => Ok(()),
    }
}

impl Concluding {
    fn execute(&self, night: &Path, names: &[String], accepted: &Accepted) -> CommandResult {
        let plan = Plan::open(night).map_err(Invalid::Flags)?;
        let jobs = choose(&plan.jobs, names, None).map_err(Invalid::Flags)?;
        let folder = folder_in(night, "report").map_err(Invalid::Flags)?;
        let conclude = |job: &Job| {
            let (folder, history) = (folder.join(&job.name), self.history.join(&job.name));
            conclude::Concluder { job, night, started: &plan.started, folder, history, accepted, accept: self.accept }
                .conclude()
        };
        let report = NightReport { plan: &plan, jobs: jobs.iter().map(conclude).collect(), expired: &accepted.expired };
        let saved = report.save(&folder);
        show(self.json, &report.json(), || report.render(&folder))?;
        Ok(despite(saved, report.exit()))
    }
}

/// `name`, or `name-2` if that is taken.
fn folder_in(parent: &Path, name: &str) -> anyhow::Result<PathBuf> {
    let made = fs::create_dir_all(parent).and_then(|()| new_folder(parent, name));
    made.with_context(|| format!("cannot write to {}", parent.display()))
}

/// A job is spelled as the flags of the other commands, so that it means just what those do.
fn flags_of(job: &Job) -> Vec<[String; 2]> {
    let flag = |name: &str, value: &String| [format!("--{name}"), value.clone()];
    let engine = job.engine.map(|engine| engine.to_string());
    let lists = [
        ("with", &job.with[..]),
        ("requirements", &job.requirements),
        ("build", job.build.as_slice()),
        ("engine", engine.as_slice()),
    ];
    let listed = lists.into_iter().flat_map(|(name, values)| values.iter().map(move |value| flag(name, value)));
    [flag("device", &job.device)].into_iter().chain(listed).collect()
}
