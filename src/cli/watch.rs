//! `torchleak watch`.

use std::env;
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::anyhow;
use clap::Args;
use serde::Serialize;

use super::flags::{AcceptedFlag, duration, parsed, size};
use super::{CommandResult, Failure, despite, print_json};
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::libtorch::Cache;
use crate::model::{Budgets, Exit};
use crate::native::Injected;
use crate::record::program::{Program, Request, Target, WatchLimits, Watcher};
use crate::record::scenario::Invalid;
use crate::recording::{LiveFolder, Manifest, ProgramState, Recording, Run, ScenarioText};
use crate::report;
use crate::scenario::Accepted;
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
    /// Measure only what a Python program asks for, with `no_leak`, `assert_no_leak` or `%%torchleak`, and do that in place
    #[arg(long, conflicts_with_all = ["pid", "soak", "timeout", "max_memory", "max_peak", "max_growth", "max_time", "until_settled", "from_outside", "out", "json", "accepted_file"])]
    on_request: bool,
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

/// What the `torchleak` package for Python gets back.
#[derive(Serialize)]
struct Answer {
    exit: Exit,
    /// One line on what was found.
    headline: String,
    text: String,
    /// The curve of each case.
    pictures: Vec<PathBuf>,
}

impl Watch {
    pub fn execute(self) -> CommandResult {
        let target = self.pid.map_or_else(|| Target::Command(self.command.clone()), Target::Process);
        let mut watcher = Watcher::new(target.name(), env::current_dir().into_iter().collect())?;
        if self.on_request {
            watcher.serve_requests();
            let injected = Injected::build(&Cache::locate()?)?;
            let mut command = self.command();
            command.env_remove("TORCHLEAK_ONLY_TIME");
            let program = Program::start(command, Some((&injected, watcher.environment())));
            return Ok(serve(&mut watcher, &mut program.map_err(Invalid::Flags)?));
        }
        let (mut folder, accepted) = self.prepare(&mut watcher, target.name(), target.describe())?;
        terminal::note(terminal::printable(&format!("torchleak: recording to {}", folder.path.display())));
        let mut program = match self.start(&target, &mut watcher) {
            Ok(program) => program,
            Err(error) => {
                folder.abandon();
                return Err(Invalid::Flags(error).into());
            }
        };
        let tell = |case: &CaseSummary| terminal::note(terminal::printable(&report::leak_so_far(case)));
        // If we exit, the program is terminated too, and its work matters more than the recording.
        let (summary, saved) =
            self.record(&mut watcher, &mut program, &mut folder, &accepted, tell).inspect_err(|_| program.wait())?;
        terminal::note(format!("\n{}", report::render(&summary)));
        if self.json {
            print_json(&summary)?;
        }
        Ok(despite(saved, summary.exit()))
    }

    fn prepare(&self, watcher: &mut Watcher, name: String, text: String) -> Result<(LiveFolder, Accepted), Failure> {
        let accepted = self.accepted.read()?;
        watcher.budgets = Budgets {
            max_peak_bytes: self.max_peak.map(|bytes| bytes as f64),
            max_growth_bytes: self.max_growth.map(|bytes| bytes as f64),
            max_time_seconds: self.max_time.map(|time| time.as_secs_f64()),
        };
        self.until_settled.inspect(|budget| watcher.repeat_until_settled(*budget));
        let text = ScenarioText { title: None, source: Source { path: name.clone(), name, text } };
        let folder = LiveFolder::create(self.out.as_deref(), Manifest::new(Machine::describe()?), text);
        Ok((folder.map_err(Invalid::Flags)?, accepted))
    }

    /// With whether all of it was saved.
    fn record(
        &self,
        watcher: &mut Watcher,
        program: &mut Program,
        folder: &mut LiveFolder,
        accepted: &Accepted,
        on_leak: impl Fn(&CaseSummary),
    ) -> anyhow::Result<(Summary, anyhow::Result<()>)> {
        let limits =
            WatchLimits { soak: self.soak, timeout: self.timeout, max_memory_bytes: self.max_memory, iterations: None };
        let (source, machine) = (folder.manifest.scenarios[0].source.clone(), folder.manifest.machine.clone());
        let on_leak = |recording: &Recording| on_leak(&CaseSummary::new(recording, &source, &machine, ""));
        let (build, cases) = catch_unwind(AssertUnwindSafe(|| watcher.follow(program, limits, Some(folder), on_leak)))
            .map_err(|_| {
                anyhow!("recording stopped after an internal error. {} has what was saved", folder.path.display())
            })?;
        Ok(match folder.save(&build, &cases).and_then(|()| Run::open(&folder.path)) {
            Ok(run) => report::write_run(&run.accepting(accepted), false, None),
            Err(error) => (Summary::of_unsaved(folder, &cases, accepted), Err(error)),
        })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(path_before_uvx().map(|path| ("PATH", path)));
        if self.json {
            command.stdout(std::io::stderr());
        }
        command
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
        Program::start(self.command(), injected.as_ref().map(|injected| (injected, watcher.environment())))
    }
}

/// `uvx` puts an environment that holds only torchleak first on the PATH, where its `python` would hide the user's.
fn path_before_uvx() -> Option<OsString> {
    let mut folders = Vec::from_iter(env::split_paths(&env::var_os("UV").and(env::var_os("PATH"))?));
    let first = folders.remove(0).canonicalize().ok()?;
    let (own, environment) = (env::current_exe().ok()?, first.parent()?);
    let is_active = env::var_os("VIRTUAL_ENV")
        .is_some_and(|active| PathBuf::from(active).canonicalize().is_ok_and(|active| active == environment));
    let pattern = format!("{}/lib/*/site-packages/*.dist-info", glob::Pattern::escape(environment.to_str()?));
    let is_bare = own.parent() == Some(&first) && glob::glob(&pattern).ok()?.count() == 1;
    env::join_paths(folders).ok().filter(|_| is_bare && !is_active)
}

/// The program hears of each finding itself, so those count only if it then fails.
fn serve(watcher: &mut Watcher, program: &mut Program) -> Exit {
    let mut has_finding = false;
    loop {
        let request = match watcher.next_request(program) {
            Ok(request) => request,
            Err(ProgramState::Exited(0)) => return Exit::Clean,
            Err(_) => return if has_finding { Exit::Finding } else { Exit::NoAnswer },
        };
        let answer = answer(request, watcher, program).map_err(|failure| anyhow!(failure.in_words().0));
        has_finding |= answer.as_ref().is_ok_and(|answer| answer.exit == Exit::Finding);
        watcher.answer_request(answer);
    }
}

fn answer(request: Request, watcher: &mut Watcher, program: &mut Program) -> Result<Answer, Failure> {
    let watch: Watch = parsed(&[], &[request.flags, vec!["--".into(), request.name.clone()]].concat())?;
    watcher.start_over(request.name.clone());
    let (mut folder, accepted) = watch.prepare(watcher, request.name.clone(), request.name)?;
    let (summary, saved) = watch.record(watcher, program, &mut folder, &accepted, |_| ())?;
    let unsaved = saved.err().map(|error| format!("\nThe results are not all saved: {error:#}")).unwrap_or_default();
    let pictures = summary.cases.iter().map(|case| folder.path.join(&case.folder).join("memory.png"));
    Ok(Answer {
        exit: summary.exit(),
        headline: summary.cases.first().map(report::headline).unwrap_or_default(),
        text: anstream::adapter::strip_str(&(report::render(&summary) + &unsaved)).to_string(),
        pictures: pictures.filter_map(|path| path.canonicalize().ok()).collect(),
    })
}
