//! Commands in the background, signals to them, and what they leave running.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};
use std::{fs, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::sandbox::{Output, Sandbox};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE);
        thread::sleep(Duration::from_millis(20));
    }
}

/// A negative `target` is a process group.
pub fn send(signal: i32, target: i64) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill -{signal} {target}")).status().unwrap().success());
}

/// In a process group of its own, as a shell starts it.
pub struct Job(Child);

impl Job {
    pub fn start(command: &mut Command) -> Job {
        // A child inherits an ignored signal, as under `nohup cargo test`, but not a handled one.
        static HANDLED: Once = Once::new();
        HANDLED.call_once(|| {
            for signal in [SIGINT, SIGTERM, SIGHUP] {
                signal_hook::flag::register_conditional_default(signal, Arc::new(AtomicBool::new(true))).unwrap();
            }
        });
        Job(command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap())
    }

    pub fn id(&self) -> i64 {
        self.0.id().into()
    }

    #[track_caller]
    pub fn wait_for_line(&mut self, line: &str) {
        assert!(BufReader::with_capacity(1, self.0.stderr.as_mut().unwrap()).lines().any(|said| said.unwrap() == line));
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// The code is minus the signal, if it died of one.
    pub fn wait(self) -> Output {
        let output = self.0.wait_with_output().unwrap();
        let code = output.status.code().unwrap_or_else(|| -output.status.signal().unwrap());
        Output { code, ..Output::from(std::process::Output { status: Default::default(), ..output }) }
    }
}

impl Sandbox {
    /// The processes that work in this folder, or below it.
    pub fn processes(&self) -> Vec<i64> {
        let folder = self.path("").canonicalize().unwrap();
        let all = fs::read_dir("/proc").unwrap().flatten();
        let here =
            all.filter(|process| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&folder)));
        here.filter_map(|process| process.file_name().to_str()?.parse().ok()).collect()
    }

    #[track_caller]
    pub fn assert_no_orphans(&self) {
        wait_until(|| self.processes().is_empty());
    }
}
