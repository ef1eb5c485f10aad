//! The watched program's own process: how it starts, is signalled and ends.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::tree;
use crate::native::process::{signal, signal_when_we_die};
use crate::native::{Injected, preload};
use crate::recording::ProgramState;
use crate::util::interrupt;

const PASSED_ON: [i32; 6] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];
/// A signal for the whole group has ended the sentinel by then.
const SENTINEL_DELAY: Duration = Duration::from_millis(100);
/// Between SIGTERM and SIGKILL, for a program that passed a limit.
const GRACE: Duration = Duration::from_secs(5);

pub enum Target {
    Command(Vec<OsString>),
    Process(u32),
}

impl Target {
    /// As it would be typed.
    pub fn describe(&self) -> String {
        let words = match self {
            Target::Command(words) => words.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            Target::Process(pid) => tree::command_line(*pid),
        };
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    /// That of its script, or module, or else of the program.
    pub fn name(&self) -> String {
        let words = shlex::split(&self.describe()).unwrap_or_default();
        let script = words.iter().find(|word| word.ends_with(".py") && !word.contains('\n'));
        let module = words.windows(2).find(|pair| pair[0] == "-m" && words[0].contains("python"));
        let stem = |path: &String| Some(Path::new(path).file_stem()?.to_string_lossy().into_owned());
        let name = script.and_then(stem).or(module.map(|pair| pair[1].clone()));
        name.or_else(|| stem(words.first()?)).unwrap_or("program".into())
    }
}

pub struct Program {
    pub(super) pid: u32,
    child: Option<Child>,
    signals: Signals,
    /// An idle child that dies of any signal sent to our whole group. The program got that signal too,
    /// so it must not be passed on.
    sentinel: Option<Child>,
    asked_to_end_at: Option<Instant>,
    _counter: Vec<File>,
}

impl Program {
    pub fn attach(pid: u32) -> Result<Program> {
        ensure!(tree::is_alive(pid), "there is no process {pid}");
        Ok(Program {
            pid,
            child: None,
            signals: signals()?,
            sentinel: None,
            asked_to_end_at: None,
            _counter: Vec::new(),
        })
    }

    /// Without `injected`, nothing is loaded into it.
    pub fn start(mut command: Command, injected: Option<(&Injected, Vec<(&str, OsString)>)>) -> Result<Program> {
        let (name, mut counter) = (command.get_program().to_owned(), Vec::new());
        if let Some((injected, environment)) = injected {
            let (value, files) = preload(&command, Some(&injected.counter_path()), &[])?;
            command.env("LD_PRELOAD", value).env("TORCHLEAK_AGENT", &injected.folder).envs(environment);
            counter = files;
        }
        // SIGKILL is the one signal that we cannot pass on.
        signal_when_we_die(&mut command, SIGTERM);
        let (signals, sentinel) = (signals()?, sentinel());
        let child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound if name.as_encoded_bytes().ends_with(b".py") => {
                anyhow!("there is no such command. To run a script, put its interpreter before it, such as `python`")
            }
            ErrorKind::NotFound => anyhow!("there is no such command"),
            _ => error.into(),
        });
        let child = child.with_context(|| format!("cannot start `{}`", name.display()))?;
        Ok(Program { pid: child.id(), child: Some(child), signals, sentinel, asked_to_end_at: None, _counter: counter })
    }

    /// Also passes on the signals that have come since the last call.
    pub fn state(&mut self) -> ProgramState {
        let received: Vec<_> = self.signals.pending().collect();
        let Some(child) = &mut self.child else {
            if !received.is_empty() {
                self.end();
            }
            return if tree::is_alive(self.pid) { ProgramState::Running } else { ProgramState::Ended };
        };
        let state = match child.try_wait() {
            Ok(None) => ProgramState::Running,
            Ok(Some(status)) => {
                status.signal().map_or(ProgramState::Exited(status.code().unwrap_or_default()), ProgramState::Killed)
            }
            Err(_) => ProgramState::Ended,
        };
        if state == ProgramState::Running && !received.is_empty() {
            let of_group = self.signal_of_sentinel();
            received.iter().filter(|number| Some(**number) != of_group).for_each(|number| signal(self.pid, *number));
        }
        state
    }

    pub fn wait(&mut self) {
        while self.child.is_some() && self.state() == ProgramState::Running {
            std::thread::sleep(SENTINEL_DELAY);
        }
    }

    /// The signal that it died of, if it did. Another then takes its place.
    fn signal_of_sentinel(&mut self) -> Option<i32> {
        let started = Instant::now();
        while started.elapsed() < SENTINEL_DELAY {
            if let Some(status) = self.sentinel.as_mut()?.try_wait().ok()? {
                self.sentinel = sentinel();
                return status.signal();
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        None
    }

    /// Call it until the program has gone. A process that we did not start is left running.
    pub fn end(&mut self) {
        let is_first = self.asked_to_end_at.is_none();
        let is_overdue = self.asked_to_end_at.get_or_insert_with(Instant::now).elapsed() > GRACE;
        if self.child.is_some() && (is_first || is_overdue) {
            let number = if is_first { SIGTERM } else { SIGKILL };
            tree::descendants(self.pid, &mut Default::default()).keys().for_each(|pid| signal(*pid, number));
        }
    }

    pub fn is_detached(&self) -> bool {
        self.child.is_none() && self.asked_to_end_at.is_some()
    }

    /// A signal after the program's end can only be meant for us.
    pub fn has_new_signal(&mut self) -> bool {
        self.signals.pending().next().is_some()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.sentinel.as_mut().map(|sentinel| sentinel.kill().and_then(|()| sentinel.wait()));
    }
}

fn signals() -> Result<Signals> {
    Signals::new(PASSED_ON.into_iter().filter(|signal| !interrupt::is_ignored(*signal)))
        .context("cannot handle signals")
}

/// It ends with us, when its input does.
fn sentinel() -> Option<Child> {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", "ulimit -c 0; PATH=$PATH:/usr/bin:/bin; exec cat"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.spawn().ok()
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn a_program_is_named_after_its_script() {
        let name = |line: &str| Target::Command(line.split(' ').map(Into::into).collect()).name();
        assert_eq!(name("torchrun --nproc-per-node 2 src/train.py --config a.py"), "train");
        assert_eq!(name("/usr/bin/python3.11 -u -m my.module"), "my.module");
        assert_eq!(name("./target/release/server -m 3"), "server");
    }
}
