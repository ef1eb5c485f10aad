//! Follows a program that is not ours, and records it as a run.
//!
//! Each of its processes preloads the hosted counter, and shows that on the `board`. In Python the
//! counter starts the agent, which finds iterations and lines, and writes to the `mailbox`. A
//! process that iterates is a `subject`, and becomes a case; the `clock` serves where none does.

mod cases;
mod clock;
mod exams;
mod mailbox;
mod members;
mod program;
mod subject;
mod trace;
mod tree;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indexmap::IndexSet;

pub use program::{Program, Target};

use self::clock::Clock;
use self::exams::Exams;
use self::mailbox::{Mailbox, Message};
use self::members::Members;
use self::subject::Subjects;
use crate::model::{Axis, Stop, Version};
use crate::native::board::Place;
use crate::native::gpu::nvml::ProcessMeter;
use crate::recording::{Build, LiveFolder, ProgramState, Recording};
use crate::util::system::Machine;
use crate::util::{Throttle, terminal};

/// Saving is held to one part in this many of the time.
const PAUSE_PER_SAVE: u32 = 50;
const MAX_NOTES: usize = 10;
/// The agent's own limit for an examination.
const LONGEST_EXAM: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub max_memory_bytes: Option<u64>,
}

pub struct Watcher {
    name: String,
    started: Instant,
    members: Members,
    mailbox: Mailbox,
    subjects: Subjects,
    clock: Clock,
    exams: Exams,
    meter: ProcessMeter,
    files: HashMap<i64, PathBuf>,
    quotes: HashMap<Place, String>,
    /// As Python spells it, and as a number.
    torch: Option<(String, Option<Version>)>,
    gpu: Option<(i8, String, u64)>,
    notes: IndexSet<String>,
    /// Those that are examining a process.
    copies: BTreeSet<u32>,
    /// Why we ended the program.
    stop: Option<Stop>,
}

impl Watcher {
    pub fn new(name: String) -> Result<Watcher> {
        Ok(Watcher {
            name,
            started: Instant::now(),
            members: Members::new().context("cannot create shared memory")?,
            mailbox: Mailbox::new().context("cannot create shared memory")?,
            subjects: Subjects::default(),
            clock: Clock::default(),
            exams: Exams::default(),
            meter: ProcessMeter::open(),
            files: HashMap::new(),
            quotes: HashMap::new(),
            torch: None,
            gpu: None,
            notes: IndexSet::new(),
            copies: BTreeSet::new(),
            stop: None,
        })
    }

    /// What leads a program's processes to us.
    pub fn environment(&self) -> Vec<(&'static str, PathBuf)> {
        [self.members.variable()].into_iter().chain(self.mailbox.variables()).collect()
    }

    /// For the report.
    pub fn limit(&mut self, text: String) {
        self.notes.insert(text);
    }

    /// Said at once, and again in the report.
    pub fn note(&mut self, text: String) {
        if self.notes.len() < MAX_NOTES && self.notes.insert(text.clone()) {
            terminal::warn(&text);
        }
    }

    /// Until the program has ended. It goes on whatever happens to the recording, which is saved now and then.
    /// The last save is left to the caller.
    pub fn follow(
        &mut self,
        program: &mut Program,
        limits: Limits,
        folder: &mut LiveFolder,
    ) -> (Build, Vec<Recording>) {
        self.started = Instant::now();
        let mut saving = Throttle::saving(PAUSE_PER_SAVE);
        let state = loop {
            let state = program.state();
            self.poll(program.pid(), state == ProgramState::Running);
            if state != ProgramState::Running {
                break state;
            }
            self.enforce(limits, program);
            if program.is_given_up() {
                break state;
            }
            saving.run(|| {
                if let Err(error) = folder.save(&self.build(), &self.cases(state, false)) {
                    self.note_failed_save(&error);
                }
                if let Ok(spare) = Machine::available_memory_bytes() {
                    self.members.set_spare_bytes(spare);
                }
            });
            std::thread::sleep(Duration::from_secs_f64(Axis::SECONDS_PER_TICK));
        };
        // First without the holders, in case that wait is cut short.
        if !self.copies.is_empty() && self.has_growth(state) {
            let _ = folder.save(&self.build(), &self.cases(state, true));
            self.wait_for_exams(program);
        }
        self.copies.iter().for_each(|copy| crate::native::process::signal(*copy, libc::SIGKILL));
        (self.build(), self.cases(state, true))
    }

    /// Once, though a full disk stops each save at another file.
    fn note_failed_save(&mut self, error: &anyhow::Error) {
        self.note(format!("The recording could not be saved while the program ran: {}", error.root_cause()));
    }

    fn poll(&mut self, root: u32, is_running: bool) {
        self.members.find_new(root);
        // Before the gone are let go: their last samples are still on the board.
        self.subjects.drain(&self.members);
        self.read_mail();
        self.members.let_go();
        if is_running {
            let mut meter = self.meter.is_due().then_some(&mut self.meter);
            self.subjects.read_outer_layers(&self.members, &self.copies, meter.as_deref_mut());
            self.clock.read(self.started.elapsed(), &self.members, &self.copies, meter);
        }
    }

    fn read_mail(&mut self) {
        // A copy posts its exam before it ends.
        self.copies.retain(|copy| tree::is_alive(*copy));
        for (pid, message) in self.mailbox.read() {
            match message {
                Message::File { id, path } => _ = self.files.insert(id, path.into()),
                Message::Note(text) => self.note(text),
                Message::Torch(name) => {
                    let numbers = name.split(|c: char| !c.is_ascii_digit() && c != '.').next();
                    let version = numbers.and_then(|numbers| numbers.trim_end_matches('.').parse().ok());
                    self.torch.get_or_insert((name, version));
                }
                Message::Gpu(index, name, bytes) => _ = self.gpu.get_or_insert((index, name, bytes)),
                Message::WantsProbe(folder) => self.mailbox.send_probe_for(folder),
                Message::HasLoaded(stage) => {
                    self.members.look_afresh_at(pid);
                    self.clock.start_over_after(stage);
                }
                Message::Copy(copy) => _ = self.copies.insert(copy),
                Message::Exam(exam) => self.exams.add(pid, exam),
                Message::Exiting => self.clock.note_exit(pid, &self.members),
            }
        }
        self.exams.forget_all_but(|pid| self.subjects.has(pid));
    }

    fn enforce(&mut self, limits: Limits, program: &mut Program) {
        let is_over = |most: &u64| self.clock.resident_bytes().is_some_and(|bytes| bytes as u64 > *most);
        if let Some(most) = limits.max_memory_bytes.filter(is_over) {
            self.stop.get_or_insert(Stop::over_memory(most));
            program.end();
        } else if let Some(timeout) = limits.timeout.filter(|timeout| self.started.elapsed() > *timeout) {
            self.stop.get_or_insert(Stop::timed_out(timeout));
            program.end();
        }
        // A process that is not ours is only left, and that is how watching it ends.
        self.stop.take_if(|_| program.is_given_up());
    }

    fn wait_for_exams(&mut self, program: &mut Program) {
        let (_progress, started) = (terminal::spinner("Finding what holds the growth".into()), Instant::now());
        while !self.copies.is_empty() && started.elapsed() < LONGEST_EXAM && !program.is_user_impatient() {
            std::thread::sleep(Duration::from_millis(10));
            self.read_mail();
        }
    }

    /// Below the current folder where it can be, as the user knows it.
    fn file_name(&self, file: i64) -> String {
        let path = self.files.get(&file).map_or(Path::new(""), PathBuf::as_path);
        let below = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
        below.unwrap_or(path).display().to_string()
    }
}
