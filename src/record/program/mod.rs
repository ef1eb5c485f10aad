//! Watches a user's program, and records it as a run.
//!
//! Each of its processes preloads the injected counter, which the driver reads through shared memory.
//! In Python the counter starts the agent, which finds iterations and lines and writes to the `mailbox`.
//! In any other program the counter does that itself, and `natives` names the stacks that it finds.
//! Each process with a loop becomes a case (`loops`). Where none has one, the `clock` samples by time.

mod cases;
mod clock;
mod copies;
mod early_findings;
mod helper_log;
mod holder_searches;
mod loops;
mod mailbox;
mod natives;
mod notes;
mod own_code;
mod patterns;
mod peaks;
mod processes;
mod repeats;
mod requests;
mod root_process;
mod segments;
mod sources;
mod timing;
mod trace;
mod tree;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indexmap::IndexSet;

pub use requests::Request;
pub use root_process::{Program, Target};

use self::clock::{Clock, Stage};
use self::early_findings::EarlyFindings;
use self::holder_searches::HolderSearches;
use self::loops::Loops;
use self::mailbox::{Mailbox, Message};
use self::processes::Processes;
use self::repeats::Repeats;
use self::sources::Sources;
use crate::libtorch::version_beside;
use crate::model::{Axis, Budgets, Stop, Version};
use crate::native::gpu::nvml::ProcessMeter;
use crate::native::process::{path_through_proc, signal};
use crate::native::stack_log::StackLog;
use crate::recording::{Build, LiveFolder, ProgramState, Recording};
use crate::util::system::Machine;
use crate::util::{Throttle, terminal};

/// Limits saving to 1/50 of wall time.
const PAUSE_PER_SAVE: u32 = 50;
const TICK: Duration = Duration::from_micros((Axis::SECONDS_PER_TICK * 1e6) as u64);
const MAX_NOTES: usize = 10;
/// A wait for a holder search that is longer than this is explained.
const SILENT_WAIT: Duration = Duration::from_millis(500);
const BETWEEN_READINGS_OF_ROOM: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Default)]
pub struct WatchLimits {
    /// Unlike a timeout, its end is no failure.
    pub soak: Option<Duration>,
    /// Like `soak`, by the longest loop.
    pub iterations: Option<u64>,
    pub timeout: Option<Duration>,
    pub max_memory_bytes: Option<u64>,
}

pub struct Watcher {
    name: String,
    pub budgets: Budgets,
    started: Instant,
    processes: Processes,
    mailbox: Mailbox,
    loops: Loops,
    clock: Clock,
    searches: HolderSearches,
    meter: ProcessMeter,
    sources: Sources,
    /// As Python spells it, and as a number.
    torch: Option<(String, Option<Version>)>,
    /// What the first `import torch` took.
    import_seconds: Option<f64>,
    gpu: Option<(i8, String, u64)>,
    notes: IndexSet<String>,
    /// The program was given our counter to load.
    is_injected: bool,
    /// Under the machine's and the cgroup's limits.
    available_bytes: u64,
    /// What the program could take at its start, under `--max-memory` too.
    room_bytes: Option<u64>,
    room_throttle: Throttle,
    /// Why we ended the program.
    stop: Option<Stop>,
    /// It has run for as long as was asked, so what the program does now is its teardown.
    is_soaked: bool,
    early_findings: EarlyFindings,
    has_python: bool,
    repeats: Option<Repeats>,
    requests: VecDeque<requests::Open>,
    /// What was in use when the latest request was granted.
    bytes_before: i64,
}

impl Watcher {
    /// The program's files are named from the first of `roots` that they are in.
    pub fn new(name: String, roots: Vec<PathBuf>) -> Result<Watcher> {
        Ok(Watcher {
            name,
            budgets: Budgets::default(),
            import_seconds: None,
            started: Instant::now(),
            processes: Processes::new().context("cannot create shared memory")?,
            mailbox: Mailbox::new().context("cannot create shared memory")?,
            loops: Loops::default(),
            clock: Clock::default(),
            searches: HolderSearches::default(),
            meter: ProcessMeter::open(),
            sources: Sources::new(roots).context("cannot create shared memory")?,
            has_python: false,
            repeats: None,
            requests: VecDeque::new(),
            bytes_before: 0,
            torch: None,
            gpu: None,
            notes: IndexSet::new(),
            is_injected: false,
            available_bytes: 0,
            room_bytes: None,
            room_throttle: Throttle::every(BETWEEN_READINGS_OF_ROOM),
            stop: None,
            is_soaked: false,
            early_findings: EarlyFindings::default(),
        })
    }

    /// The variables through which the program's processes reach the driver.
    pub fn environment(&mut self) -> Vec<(&'static str, OsString)> {
        self.is_injected = true;
        // On a busy machine, a quick program wants its first search before our first poll.
        self.publish_room(WatchLimits::default());
        let counters = ("TORCHLEAK_SHARED_COUNTERS", path_through_proc(&self.processes.counters.file));
        let stacks = (StackLog::VARIABLE, self.sources.natives.symbols.log.path());
        [counters, stacks].into_iter().chain(self.mailbox.variables()).map(|(name, path)| (name, path.into())).collect()
    }

    /// The folder of the libtorch that a native program has loaded.
    pub fn libtorch(&self) -> Option<PathBuf> {
        self.sources.natives.libtorch.clone()
    }

    /// Shown only in the report.
    pub fn note_in_report(&mut self, text: String) {
        self.notes.insert(text);
    }

    /// Printed at once, and again in the report.
    pub fn note(&mut self, text: String) {
        if self.notes.len() < MAX_NOTES && self.notes.insert(text.clone()) {
            terminal::warn(&text);
        }
    }

    /// Returns when the program has ended, or the part of it that was requested.
    /// The recording is saved now and then, and a failed save never stops
    /// the program. The caller makes the last save. `on_leak` gets each case once its leak is sure.
    pub fn follow(
        &mut self,
        program: &mut Program,
        limits: WatchLimits,
        mut folder: Option<&mut LiveFolder>,
        mut on_leak: impl FnMut(&Recording),
    ) -> (Build, Vec<Recording>) {
        let mut saving = Throttle::saving(PAUSE_PER_SAVE);
        let state = self.run_to_end(program, limits, |watcher, _| {
            if let Some(folder) = &mut folder {
                saving.run(|| watcher.save_so_far(folder, &mut on_leak));
            }
            std::thread::sleep(TICK);
        });
        // First without the holders, in case that wait is cut short.
        if self.processes.searcher.is_some() && self.has_growth(state) {
            let _ = folder.map(|folder| folder.save(&self.build(), &self.last_cases(state)));
            self.wait_for_search(|| program.has_new_signal());
        }
        if let Some(fork) = self.processes.searcher {
            signal(fork, libc::SIGKILL);
            self.wait_for_search(|| program.has_new_signal());
        }
        (self.build(), self.last_cases(state))
    }

    /// `pause` lets a tick pass.
    fn run_to_end(
        &mut self,
        program: &mut Program,
        limits: WatchLimits,
        mut pause: impl FnMut(&mut Watcher, &mut Program),
    ) -> ProgramState {
        self.started = Instant::now();
        self.room_bytes = Machine::available_memory_bytes().into_iter().chain(limits.max_memory_bytes).min();
        self.grant_request();
        loop {
            let state = Some(program.state()).filter(|_| !self.has_request_ended()).unwrap_or(ProgramState::Ended);
            self.poll(program.pid, state == ProgramState::Running && !self.is_soaked);
            if state != ProgramState::Running {
                return state;
            }
            self.enforce(limits, program);
            self.publish_room(limits);
            self.pace_repeats();
            if program.is_detached() {
                return state;
            }
            pause(self, program);
        }
    }

    fn save_so_far(&mut self, folder: &mut LiveFolder, on_leak: &mut impl FnMut(&Recording)) {
        let cases = self.cases_so_far(on_leak);
        if let Err(error) = folder.save(&self.build(), &cases) {
            // Noted once, though a full disk stops each save at another file.
            self.note(format!("The recording could not be saved while the program ran: {}", error.root_cause()));
        }
    }

    fn poll(&mut self, root: u32, is_running: bool) {
        self.processes.find_new(root);
        // Before exited processes are removed, since their last samples are still in their slots.
        self.loops.drain(&mut self.processes, root, self.clock.busy_ticks);
        self.read_mail();
        self.clock.read_peaks(&self.processes);
        self.processes.remove_exited();
        if is_running {
            let mut meter = self.meter.is_due().then_some(&mut self.meter);
            self.loops.read_outer_layers(&self.processes, meter.as_deref_mut());
            // A native program has thousands of sites, and while its loop runs, that samples them.
            self.clock.read(self.started.elapsed(), &self.processes, meter, !self.loops.is_native_loop_running());
        }
    }

    fn read_mail(&mut self) {
        self.processes.find_searcher();
        for (pid, message) in self.mailbox.read() {
            match message {
                Message::File(id, path) => self.sources.add_file(id, path),
                Message::Cell(id, path, name, text) => self.sources.add_cell(id, path, name, text),
                Message::Note(text) => self.note(text),
                Message::Torch(name) => {
                    let numbers = name.split(|c: char| !c.is_ascii_digit() && c != '.').next();
                    let version = numbers.and_then(|numbers| numbers.trim_end_matches('.').parse().ok());
                    self.torch.get_or_insert((name, version));
                }
                Message::ImportedTorchIn(seconds) => _ = self.import_seconds.get_or_insert(seconds),
                Message::Gpu(index, name, bytes) => _ = self.gpu.get_or_insert((index, name, bytes)),
                Message::WantsProbe(folder, is_for_gpu) => self.mailbox.send_probe_for(folder, is_for_gpu),
                Message::Begin(request) => self.note_request(pid, request),
                Message::End(key, error) => self.note_end_of_request(&key, error),
                Message::HasLoaded(stage) => {
                    self.has_python |= stage == Stage::Python;
                    self.processes.restart_checks(pid);
                    self.clock.start_over_after(stage);
                }
                Message::HolderSearch(search) => self.searches.add(pid, *search),
                Message::Trial(axis, iteration) => self.loops.note_trial(pid, axis, iteration),
                Message::Exiting => {
                    self.processes.all.entry(pid).and_modify(|process| process.is_exiting = true);
                    self.clock.note_exit(pid, &self.processes);
                }
                Message::Libtorch(object) => {
                    let version = self.sources.natives.note_libtorch(object).and_then(version_beside);
                    self.torch = self.torch.take().or(version.map(|version| (version.to_string(), Some(version))));
                }
                Message::Fate(stack, fate) => _ = self.sources.natives.fates.insert(stack, (pid, fate)),
                Message::Exits => self.sources.natives.exited.push(pid),
            }
        }
        self.searches.forget_all_but(|pid| self.loops.has(pid));
    }

    fn enforce(&mut self, limits: WatchLimits, program: &mut Program) {
        let is_over = |most: &u64| self.clock.resident_bytes.is_some_and(|bytes| bytes as u64 > *most);
        let has_iterations = |wanted| self.loops.longest().is_some_and(|(_, iterations)| iterations >= wanted);
        let is_soaked = limits.soak.is_some_and(|soak| self.started.elapsed() > soak)
            || limits.iterations.is_some_and(has_iterations);
        if self.stop.is_none() && is_soaked {
            self.is_soaked = true;
            program.end();
        } else if let Some(most) = limits.max_memory_bytes.filter(is_over) {
            self.stop.get_or_insert(Stop::over_memory(most));
            program.end();
        } else if let Some(timeout) = limits.timeout.filter(|timeout| self.started.elapsed() > *timeout) {
            self.stop.get_or_insert(Stop::timed_out(timeout));
            program.end();
        }
        // With `--pid` a timeout only ends the watching, which is no failure.
        self.stop.take_if(|_| program.is_detached());
    }

    /// A holder search starts, and goes on, only while the job has room for it.
    fn publish_room(&mut self, limits: WatchLimits) {
        if self.processes.searcher.is_some() {
            self.room_throttle.make_due();
        }
        if let Some(Ok(bytes)) = self.room_throttle.run(Machine::available_memory_bytes) {
            self.available_bytes = bytes;
        }
        let resident = self.clock.resident_bytes.unwrap_or(0) as u64;
        let below_limit = limits.max_memory_bytes.map_or(u64::MAX, |most| most.saturating_sub(resident));
        self.processes.counters.set_spare_bytes(self.available_bytes.min(below_limit));
    }

    /// The fork keeps to its own time limit.
    fn wait_for_search(&mut self, mut is_interrupted: impl FnMut() -> bool) {
        let (started, mut progress) = (Instant::now(), None);
        // The program has ended, so the fork alone holds its memory.
        self.processes.counters.set_spare_bytes(i64::MAX as u64);
        while self.processes.searcher.is_some() && !is_interrupted() {
            if started.elapsed() > SILENT_WAIT {
                let message =
                    "Finding the variable that holds the memory. That takes at most a minute; Ctrl-C skips it";
                progress.get_or_insert_with(|| terminal::task(message));
            }
            std::thread::sleep(Duration::from_millis(2));
            self.read_mail();
        }
    }
}
