//! `torchleak run`.

mod agenda;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use self::agenda::{Agenda, Prepared};
use super::flags::MeasureFlags;
use super::{CommandResult, Failure, despite, show};
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::model::{Exit, Placement};
use crate::record::scenario::{Invalid, Limits, record_saving, without_libtorch};
use crate::recording::{Run as Recorded, RunFolder, Shard};
use crate::report;
use crate::util::system::Machine;
use crate::util::{interrupt, terminal};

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

/// A case that could not be written.
struct Unsaved {
    error: anyhow::Error,
    case: Box<CaseSummary>,
    /// How many before it are on disk.
    place: usize,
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
        let agenda = Agenda::new(self, machine)?;
        let runtimes = agenda.prepare(self.flags.engine())?;

        interrupt::defer().context("cannot handle signals")?;
        let folder = RunFolder::create(self.flags.out.as_deref(), agenda.manifest.clone(), agenda.has_several_builds);
        let mut folder = folder.map_err(Invalid::Flags)?;
        let recorded = record_all(&agenda, &runtimes, &mut folder);
        let mut run = Recorded::open(&folder.path)?;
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
}

/// Ends early at a signal, or at a case that cannot be saved.
fn record_all(agenda: &Agenda, runtimes: &[Prepared], folder: &mut RunFolder) -> Result<(), Unsaved> {
    let Agenda { matrix, manifest, has_several_builds, .. } = agenda;
    let limits = Limits::new(manifest.limits, &manifest.machine);
    let rows = matrix.rows.iter().zip(runtimes);
    let cells = rows.flat_map(|((spec, cases), runtime)| cases.iter().map(move |case| (spec, runtime, case)));
    for (done, (spec, runtime, case)) in cells.enumerate() {
        let name = if *has_several_builds { format!("{} on {spec}", case.name()) } else { case.name() };
        let progress = terminal::spinner(format!("{}/{} {}", done + 1, matrix.cases(), terminal::printable(&name)));
        let (recording, build) = match runtime {
            Ok(runtime) => record_saving(runtime, case, limits, Some(folder)),
            Err((version, why)) => {
                let placement = case.variant.device.place(manifest.device.and_then(Placement::gpu_index));
                without_libtorch(case, &spec.to_string(), *version, placement, why)
            }
        };
        drop(progress);
        let source = &case.scenario.source;
        folder.add(&case.scenario, &case.overrides, &build, &recording).map_err(|error| {
            let summary = CaseSummary::new(&recording, source, &manifest.machine, "");
            Unsaved { error, case: Box::new(summary), place: done }
        })?;
        if recording.is_interrupted() {
            terminal::note(format!("Interrupted in case {} of {}; its samples are saved.", done + 1, matrix.cases()));
            break;
        }
        if let Some(stop) = recording.stop().filter(|stop| !stop.cause.is_skip() && runtime.is_ok()) {
            terminal::note(stop.diagnostic.render(source) + "\n");
        }
    }
    Ok(())
}
