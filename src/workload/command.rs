//! A command as a workload. It is run once under `watch`'s counters, and again without them for its time.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::process::{Command, Stdio};

use super::{Ready, compiled, tool};
use crate::libtorch::Cache;
use crate::model::{Batch, Cause, Output, Outputs, PRINTED, Placement, StepTimes, Stop};
use crate::native::Injected;
use crate::record::program::{Program, WatchLimits, Watcher};
use crate::record::scenario::{Case, Limits, steady_malloc, unmeasured};
use crate::recording::{Build, Ending, Facts, Recording};
use crate::util::terminal::{self, printable};
use crate::util::{interrupt, statistics};
use crate::worker::calibration_loop;

const CALIBRATIONS: usize = 5;

/// A bare `python`, `python3` or `python3.12`, which stands for the build's own.
pub fn is_python(program: &str) -> bool {
    program.strip_prefix("python").is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

impl Ready {
    /// Of several processes with a loop, the recording is of the one that leaks, or else of the first.
    pub(super) fn watch(&self, case: &Case, limits: Limits) -> (Recording, Build) {
        let (runtime, build) = (&self.runtime, self.runtime.build(None));
        let mut planned = unmeasured(case, runtime.name(), runtime.torch.version, Placement::Cpu);
        let follow = |watcher: &mut Watcher, program: &mut Program, limits| {
            (watcher.follow(program, limits, None, |_| {}).1, watcher.libtorch())
        };
        let (mut recording, loaded, log) = match self.run(case, limits, |_| {}, follow) {
            Ok(((mut recordings, loaded), log)) if !recordings.is_empty() => (recordings.remove(0), loaded, log),
            failed => {
                let stop = failed.err().unwrap_or(Cause::Internal.because("nothing was recorded"));
                planned.facts.ending = Ending::Stopped(stop);
                return (planned, build);
            }
        };
        let Facts { scenario, variant, note, engine, build: name, params, .. } = planned.facts;
        let expectation = case.expectation(runtime.torch.version, recording.facts.device);
        let imported = recording.facts.torch;
        recording.facts = Facts {
            expected: expectation.and_then(|expectation| expectation.outcome),
            budgets: expectation.map(|expectation| expectation.budgets).unwrap_or_default(),
            outputs: Some(Outputs { found: vec![printed(&log)], ..Outputs::default() }),
            build: name,
            scenario,
            variant,
            note,
            engine,
            params,
            ..recording.facts
        };
        let line = shlex::try_join(case.variant.command().iter().map(String::as_str)).ok();
        recording.facts.watched.iter_mut().for_each(|watched| watched.command = line.clone());
        if let Ending::Stopped(stop) = &mut recording.facts.ending {
            *stop = explain(stop.clone(), &log, case.shows_output);
        }
        if let Some(other) = loaded.as_ref().filter(|folder| !runtime.torch.is_in(folder)) {
            let why = format!(
                "it loaded the libtorch in {} in place of {}; compile it against $LIBTORCH with --build",
                other.display(),
                runtime.torch.name
            );
            recording.facts.ending = Ending::Stopped(Cause::NoLibtorch.because(why));
        } else if let Some(other) = imported.filter(|version| *version != runtime.torch.version) {
            let why =
                format!("it imported torch {other} in place of {}; start it with a plain `python`", runtime.torch.name);
            recording.facts.ending = Ending::Stopped(Cause::NoLibtorch.because(why));
        }
        (recording, build)
    }

    /// Unless it has its times already, or has stopped.
    pub(super) fn add_time(&self, recording: &mut Recording, limits: Limits) {
        if recording.stop().is_some() || recording.facts.times.is_some() {
            return;
        }
        match self.time(limits) {
            Ok(times) => {
                let calibration_seconds = statistics::median((0..CALIBRATIONS).map(|_| calibration_loop()));
                recording.facts.batches =
                    vec![Batch { seconds_per_iteration: times.mean_seconds, calibration_seconds }];
                recording.facts.times = Some(times);
            }
            Err(mut stop) => {
                stop.diagnostic.message += " (when it was run again for its time; the first run finished)";
                recording.facts.ending = Ending::Stopped(stop);
            }
        }
    }

    pub(super) fn time(&self, limits: Limits) -> Result<StepTimes, Stop> {
        let prepare = |command: &mut Command| steady_malloc(command.envs([Watcher::ONLY_TIME]));
        let (times, log) = self.run(&self.case, limits, prepare, Watcher::time)?;
        let times = times.map_err(|stop| explain(stop, &log, self.case.shows_output))?;
        // It fills a set time, so a slower benchmark would take no longer.
        if times.iterations == 1 && tool::last_lines(&log).iter().any(|line| line.contains("time:   [")) {
            let why = "a criterion benchmark without iterations cannot be timed; call `torchleak_client::step()` in it";
            return Err(Cause::ProgramFailed.because(why));
        }
        Ok(times)
    }

    /// Also returns a file with all that it printed.
    fn run<T>(
        &self,
        case: &Case,
        limits: Limits,
        prepare: impl FnOnce(&mut Command),
        follow: impl FnOnce(&mut Watcher, &mut Program, WatchLimits) -> T,
    ) -> Result<(T, File), Stop> {
        let limits = WatchLimits {
            iterations: case.variant.iterations,
            timeout: Some(limits.timeout),
            max_memory_bytes: Some(limits.max_memory_bytes),
            soak: None,
        };
        let (injected, log) = (Injected::build(&Cache::locate()?)?, tempfile::tempfile().map_err(anyhow::Error::from)?);
        let mut command = self.command(case, &log).map_err(anyhow::Error::from)?;
        prepare(&mut command);
        let mut watcher = Watcher::new(case.scenario.source.name.clone(), self.roots.clone())?;
        let run = || {
            let program = Program::start(command, Some((&injected, watcher.environment())));
            let mut program = program.map_err(|error| Cause::ProgramFailed.because(format!("{error:#}")))?;
            Ok::<_, Stop>(follow(&mut watcher, &mut program, limits))
        };
        Stop::if_interrupted()?;
        let result = interrupt::after(run).map_err(anyhow::Error::from)??;
        Stop::if_interrupted().map(|()| (result, log))
    }

    fn command(&self, case: &Case, log: &File) -> std::io::Result<Command> {
        let words = case.variant.command();
        let python = self.environment.as_ref().map(|environment| &environment.python).filter(|_| is_python(&words[0]));
        let program = if words[0].contains('/') { case.place.folder.join(&words[0]) } else { words[0].clone().into() };
        let mut command = Command::new(python.unwrap_or(&program));
        command.args(&words[1..]).current_dir(&case.place.folder).env("PWD", &case.place.folder);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        if self.runtime.gpu.is_none() && self.runtime.torch.has_cuda() {
            command.env("CUDA_VISIBLE_DEVICES", "");
        }
        self.runtime.set_variables(&mut command, case);
        self.environment.iter().for_each(|environment| environment.activate(&mut command));
        if !is_python(&words[0]) && self.checkout.is_some() {
            compiled::offer_to_build(&mut command, &self.runtime.torch);
        }
        if self.is_native {
            compiled::offer_to_load(&mut command, &self.runtime.torch);
        }
        Ok(command)
    }
}

/// Adds the last line that a failed program printed, which for Python is its exception.
pub(super) fn explain(mut stop: Stop, log: &File, shows_output: bool) -> Stop {
    let lines = tool::last_lines(log);
    if let Some(last) = lines.last().filter(|_| stop.cause == Cause::ProgramFailed) {
        stop.diagnostic.message += &format!(": {}", last.trim());
        lines.iter().filter(|_| shows_output).for_each(|line| terminal::note(printable(line)));
    }
    stop
}

/// Whether it printed a NaN or an infinity, as a loss that has diverged is printed.
fn printed(mut log: &File) -> Output {
    let (mut output, _) = (Output { name: PRINTED.into(), ..Output::default() }, log.rewind());
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        for word in line.split(|c: char| !c.is_alphanumeric() && !"_/".contains(c)) {
            match word {
                "nan" | "NaN" if !line.contains("Warning") => output.nan_at = Some(0),
                "inf" | "Infinity" if !line.contains("Warning") => output.infinity_at = Some(0),
                _ => {}
            }
        }
    }
    output
}
