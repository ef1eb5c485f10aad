//! `torchleak watch`.

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::anyhow;
use clap::Args;

use super::flags::{AcceptedFlag, duration, size};
use super::{CommandResult, despite, print_json};
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::libtorch::Cache;
use crate::model::Budgets;
use crate::native::Injected;
use crate::record::program::{Program, Target, WatchLimits, Watcher};
use crate::record::scenario::Invalid;
use crate::recording::{LiveFolder, Manifest, Recording, Run, ScenarioText};
use crate::report;
use crate::util::system::Machine;
use crate::util::{Source, terminal, units};

#[derive(Args)]
#[command(override_usage = "torchleak watch [OPTIONS] -- COMMAND...\n       torchleak watch [OPTIONS] --pid PID")]
pub struct Watch {
    /// The program and its arguments, such as `python train.py`
    #[arg(value_name = "COMMAND", trailing_var_arg = true, required_unless_present = "pid")]
    command: Vec<OsString>,
    /// Watch a process that is running already, from outside, until it ends or Ctrl-C
    #[arg(long, conflicts_with = "command", value_parser = clap::value_parser!(u32).range(1..=i32::MAX as i64))]
    pid: Option<u32>,
    /// Watch for this long, such as 10m, then end the program and give the verdict. With --pid, only stop watching it
    #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
    soak: Option<Duration>,
    /// Like --for, but a program that runs this long has failed
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// End the program when its processes use more memory than this, such as 4GiB
    #[arg(long, value_name = "SIZE", value_parser = size, conflicts_with = "pid")]
    max_memory: Option<u64>,
    /// Fail if more memory than this is in use at once, such as 2GiB. The program runs on
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_peak: Option<u64>,
    /// Fail only if it leaks more than this per iteration, or per second where it has no loop, such as 1KiB
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    max_growth: Option<u64>,
    /// Fail if an iteration takes longer than this on average, such as 5ms. That includes the cost of watching
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_time: Option<Duration>,
    #[command(flatten)]
    accepted: AcceptedFlag,
    /// For a client's `assert_no_leak`: has the test repeat its step until the verdict is settled, for at most this long
    #[arg(long, value_name = "DURATION", value_parser = duration, hide = true, conflicts_with_all = ["pid", "from_outside"])]
    until_settled: Option<Duration>,
    /// Load nothing into the program, and read only `resident` and `device_driver`
    #[arg(long)]
    from_outside: bool,
    /// The folder for the results. If it holds anything, a new folder is made inside it [default: a new folder in results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the result as JSON on stdout. The program's own stdout then goes to stderr
    #[arg(long)]
    json: bool,
}

impl Watch {
    pub fn execute(self) -> CommandResult {
        let target = self.pid.map_or_else(|| Target::Command(self.command.clone()), Target::Process);
        let (name, text) = (target.name(), target.describe());
        let (accepted, here) = (self.accepted.read()?, std::env::current_dir());
        let mut watcher = Watcher::new(name.clone(), here.into_iter().collect())?;
        watcher.budgets = Budgets {
            max_peak_bytes: self.max_peak.map(|bytes| bytes as f64),
            max_growth_bytes: self.max_growth.map(|bytes| bytes as f64),
            max_time_seconds: self.max_time.map(|time| time.as_secs_f64()),
        };
        self.until_settled.inspect(|budget| watcher.repeat_until_settled(*budget));
        let source = Source { path: name.clone(), name, text };
        let machine = Machine::describe()?;
        let text = ScenarioText { title: None, source: source.clone() };
        let folder = LiveFolder::create(self.out.as_deref(), Manifest::new(machine.clone()), text);
        let mut folder = folder.map_err(Invalid::Flags)?;
        terminal::note(terminal::printable(&format!("torchleak: recording to {}", folder.path.display())));
        let mut program = match self.start(&target, &mut watcher) {
            Ok(program) => program,
            Err(error) => {
                folder.abandon();
                return Err(Invalid::Flags(error).into());
            }
        };

        let limits =
            WatchLimits { soak: self.soak, timeout: self.timeout, max_memory_bytes: self.max_memory, iterations: None };
        let on_leak = |recording: &Recording| {
            let case = CaseSummary::new(recording, &source, &machine, "");
            terminal::note(terminal::printable(&report::leak_so_far(&case)));
        };
        let follow = AssertUnwindSafe(|| watcher.follow(&mut program, limits, Some(&mut folder), on_leak));
        // If we exit, the program is terminated too, and its work matters more than the recording.
        let Ok((build, cases)) = catch_unwind(follow) else {
            program.wait();
            return Err(anyhow!(
                "recording stopped after an internal error. {} has what was saved",
                folder.path.display()
            )
            .into());
        };
        let (summary, saved) = match folder.save(&build, &cases).and_then(|()| Run::open(&folder.path)) {
            Ok(run) => report::write_run(&run.accepting(&accepted), false, None),
            Err(error) => (Summary::of_unsaved(&folder, &cases, &accepted), Err(error)),
        };
        terminal::note(format!("\n{}", report::render(&summary)));
        if self.json {
            print_json(&summary)?;
        }
        Ok(despite(saved, summary.exit()))
    }

    fn start(&self, target: &Target, watcher: &mut Watcher) -> anyhow::Result<Program> {
        let injected = match target {
            Target::Command(_) if !self.from_outside => Cache::locate()
                .and_then(|cache| Injected::build(&cache))
                .map_err(|error| {
                    watcher.note(format!("Only `resident` and `device_driver` can be measured: {error:#}"))
                })
                .ok(),
            _ => {
                let note = "Nothing was loaded into the program, so only `resident` and `device_driver` were measured.";
                watcher.note_in_report(note.into());
                None
            }
        };
        if let Target::Process(pid) = target {
            return Program::attach(*pid);
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        if self.json {
            command.stdout(std::io::stderr());
        }
        Program::start(command, injected.as_ref().map(|injected| (injected, watcher.environment())))
    }
}
