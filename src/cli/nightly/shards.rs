//! Runs one shard, and finds what the shards of a job left behind.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{flags_of, folder_in, parsed, sweeps};
use crate::analysis::nightly::Job;
use crate::cli::Failure;
use crate::cli::flags::{MeasureFlags, Workload};
use crate::libtorch::entries;
use crate::model::Exit;
use crate::record::scenario::Case;
use crate::recording::{FORMAT, Manifest, Run};
use crate::report;
use crate::util::files::{read_json, write_json};
use crate::util::system::Machine;
use crate::util::{interrupt, terminal};
use crate::workload::{Agenda, Matrix, Target};

const REFUSAL: &str = "refusal.json";

/// Why a shard did not run.
#[derive(Serialize, Deserialize)]
struct Refusal {
    #[serde(default)]
    format: u32,
    exit: Exit,
    reason: String,
}

/// What a job runs, and on what.
pub struct Setup {
    pub flags: MeasureFlags,
    pub cases: Vec<Case>,
    pub targets: Vec<Target>,
}

impl Setup {
    pub fn of(job: &Job) -> Result<Setup, Failure> {
        let builds = job.builds.iter().map(|build| ["--torch".into(), build.clone()]);
        let flags: MeasureFlags = parsed(&Vec::from_iter(builds.chain(flags_of(job))), &[])?;
        let workload =
            Workload { scenarios: job.scenarios.iter().map(PathBuf::from).collect(), command: job.command.clone() };
        let cases = flags.plan(&workload, flags.choices(false), &flags.torch.given)?;
        // A name with tonight's commit in it would have no counterpart on any other night.
        let targets = flags.targets(&cases)?.into_iter().map(|target| Target { label: None, ..target }).collect();
        Ok(Setup { flags, cases, targets })
    }
}

/// Findings are no failure here: only the conclusion knows which were accepted.
pub fn run(night: &Path, job: &Job, number: usize) -> Result<Exit> {
    let (folder, shard) = (folder_in(&folder_of(night, job), &number.to_string())?, format!("{number}/{}", job.shards));
    terminal::note(format!("Job {}, shard {shard}", job.name));
    let recorded = if job.is_sweep() { sweeps::run_shard(job, &shard, &folder) } else { record(job, &shard, &folder) };
    interrupt::obey();
    let Err(failure) = recorded else { return Ok(Exit::Clean) };
    let (reason, exit) = failure.in_words();
    terminal::note(terminal::error(&anyhow!("job {}, shard {shard} did not run: {reason}", job.name)));
    write_json(&folder.join(REFUSAL), &Refusal { format: FORMAT, exit, reason })?;
    Ok(exit)
}

fn record(job: &Job, shard: &str, out: &Path) -> Result<(), Failure> {
    let Setup { flags, cases, targets } = Setup::of(job)?;
    flags.refuse_what_cannot_run()?;
    let manifest = Manifest { device: flags.device, ..Manifest::new(Machine::describe()?) };
    let shard = shard.parse().map_err(anyhow::Error::msg)?;
    let mut agenda = Agenda::new(Matrix::new(&targets, &cases), shard, manifest, &flags.rig()?);
    agenda.prepare()?;
    let mut folder = agenda.create_folder(Some(out))?;
    let recorded = interrupt::after(|| agenda.record(&mut folder)).context("cannot handle signals")?;
    recorded.map_err(|unsaved| unsaved.error)?;
    Ok(report::write_run(&Run::open(&folder.path)?, false, None).1?)
}

fn folder_of(night: &Path, job: &Job) -> PathBuf {
    night.join("shards").join(&job.name)
}

pub fn tries(night: &Path, job: &Job) -> Vec<PathBuf> {
    entries(&folder_of(night, job))
}

pub fn recorded(night: &Path, job: &Job) -> Result<Vec<Run>> {
    tries(night, job).into_iter().filter(|folder| Run::has_begun(folder)).map(|folder| Run::open(&folder)).collect()
}

/// Each reason once.
pub fn refusals(night: &Path, job: &Job) -> Result<IndexMap<String, Exit>> {
    let files = tries(night, job).into_iter().map(|folder| folder.join(REFUSAL)).filter(|file| file.exists());
    files.map(|file| read_json(&file).map(|Refusal { reason, exit, .. }| (reason, exit))).collect()
}

/// The gaps of a job of which nothing was measured.
pub fn or_no_result(refusals: IndexMap<String, Exit>) -> IndexMap<String, Exit> {
    if refusals.is_empty() { [("no shard left a result".into(), Exit::NoAnswer)].into() } else { refusals }
}
