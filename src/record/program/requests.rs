//! Records only the parts of a program that it asks for, such as a test or a notebook's cell.
//! `agent/on_request.py` is the other side.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::{Program, Watcher, tree};
use crate::recording::ProgramState;

const IDLE_TICK: Duration = Duration::from_millis(40);

#[derive(Clone, Deserialize)]
pub struct Request {
    key: String,
    pub name: String,
    /// Those of `watch`.
    pub flags: Vec<String>,
}

/// A request that has not been answered. There is a second if the program was interrupted while it waited for the first.
pub(super) struct Open {
    request: Request,
    pid: u32,
    has_ended: bool,
    pub error: Option<String>,
}

impl Watcher {
    /// Before the program starts.
    pub fn serve_requests(&mut self) {
        self.processes.counters.set_idle(true);
    }

    /// Or else the state in which the program has ended.
    pub fn next_request(&mut self, program: &mut Program) -> Result<Request, ProgramState> {
        // A kernel ends itself when Jupyter dies, but only if that was its parent.
        let jupyter = std::env::var("JPY_PARENT_PID").ok().and_then(|pid| pid.parse().ok());
        let jupyter = jupyter.filter(|pid| *pid == std::os::unix::process::parent_id());
        loop {
            let state = program.state();
            self.poll(program.pid, false);
            match self.requests.front() {
                _ if state != ProgramState::Running => return Err(state),
                Some(open) => return Ok(open.request.clone()),
                None if jupyter.is_some_and(|pid| !tree::is_alive(pid)) => program.end(),
                None => {}
            }
            std::thread::sleep(IDLE_TICK);
        }
    }

    /// Forgets what was recorded before. Call `follow` next.
    pub fn start_over(&mut self, name: String) {
        (self.loops, self.searches, self.early_findings, self.repeats) = Default::default();
        (self.name, self.clock, self.processes.max_at_once) = (name, self.clock.anew(), 0);
        self.sources.forget_quotes();
        self.processes.counters.leave_iterations_to_program();
    }

    /// Lets the first request's code run, if there is one.
    pub(super) fn grant_request(&mut self) {
        let Some(open) = self.requests.front() else { return };
        self.bytes_before = self.processes.slots().map(|(_, slot)| slot.live().total()).sum();
        self.processes.restart_checks(open.pid);
        self.processes.counters.set_idle(false);
        self.mailbox.reply(&format!("{} begun", open.request.key), Ok(()));
    }

    /// An error also answers a request that was never granted.
    pub fn answer_request(&mut self, answer: Result<impl Serialize>) {
        self.processes.counters.set_idle(true);
        if let Some(open) = self.requests.pop_front() {
            self.mailbox.reply(&open.request.key, answer);
        }
    }

    pub(super) fn note_request(&mut self, pid: u32, request: Request) {
        // To make it wait could be for good: the other may be waiting for it.
        if self.requests.iter().any(|open| open.pid != pid) {
            let busy = anyhow!("another process of this program is being measured, and only one can be at a time");
            return self.mailbox.reply(&request.key, Err::<(), _>(busy));
        }
        self.requests.push_back(Open { request, pid, has_ended: false, error: None });
    }

    pub(super) fn note_end_of_request(&mut self, key: &str, error: Option<String>) {
        if let Some(open) = self.requests.iter_mut().find(|open| open.request.key == key) {
            (open.has_ended, open.error) = (true, error);
        }
    }

    pub(super) fn has_request_ended(&self) -> bool {
        self.requests.front().is_some_and(|open| open.has_ended || !self.processes.all.contains_key(&open.pid))
    }
}
