//! The processes of the watched program that are alive, and their slots in the shared counters.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use super::tree;
use crate::native::shared_counters::{SharedCounters, Slot};
use crate::util::Throttle;
use crate::util::system::Machine;

/// A process without iterations checks its sites when it is this old, and each time it is half as old again.
const FIRST_CHECK: Duration = Duration::from_millis(100);
const CHECK_RATIO: f64 = 1.5;

pub struct Process {
    parent: u32,
    /// None for a process that did not load the counter.
    pub slot: Option<Slot>,
    born: Instant,
    check_at: Duration,
}

pub struct Processes {
    pub counters: SharedCounters,
    pub all: BTreeMap<u32, Process>,
    /// The slots that a process had before its `exec`.
    pub replaced: Vec<Slot>,
    scan: Throttle,
    /// Of all processes so far.
    capabilities: i64,
    pub max_at_once: usize,
}

impl Processes {
    pub fn new() -> io::Result<Processes> {
        let counters = SharedCounters::create()?;
        counters.set_spare_bytes(Machine::available_memory_bytes().unwrap_or(0));
        let (all, replaced, scan, capabilities) = Default::default();
        Ok(Processes { counters, all, replaced, scan, capabilities, max_at_once: 0 })
    }

    pub fn has_capability(&self, bit: i64) -> bool {
        self.capabilities & bit != 0
    }

    pub fn slots(&self) -> impl Iterator<Item = (u32, &Slot)> {
        self.all.iter().filter_map(|(pid, process)| Some((*pid, process.slot.as_ref()?)))
    }

    /// The shared counters show a new process at once, even one whose parent has exited.
    pub fn find_new(&mut self, root: u32) {
        let new = |parent| Process { parent, slot: None, born: Instant::now(), check_at: FIRST_CHECK };
        for (pid, parent) in self.scan.run(|| tree::descendants(root)).unwrap_or_default() {
            self.all.entry(pid).or_insert_with(|| new(parent));
        }
        for (index, pid) in self.counters.owners() {
            let process = self.all.entry(pid).or_insert_with(|| new(tree::parent(pid).unwrap_or(root)));
            if process.slot.as_ref().is_some_and(|known| known.index == index) {
                continue;
            }
            match (self.counters.slot(index), &mut process.slot) {
                (Ok(slot), Some(known)) if slot.claim() > known.claim() => {
                    self.replaced.push(std::mem::replace(known, slot));
                }
                // One that is still being claimed may yet be the later.
                (Ok(slot), Some(_)) if slot.claim() > 0 && self.replaced.iter().all(|old| old.index != index) => {
                    self.replaced.push(slot);
                }
                (Ok(slot), vacant @ None) => *vacant = Some(slot),
                _ => {}
            }
        }
        self.max_at_once = self.max_at_once.max(self.all.len());
        for process in self.all.values_mut() {
            let Some(slot) = &process.slot else { continue };
            self.capabilities |= slot.capabilities();
            if process.born.elapsed() >= process.check_at {
                process.check_at = process.born.elapsed().mul_f64(CHECK_RATIO);
                slot.ask_for_check();
            }
        }
    }

    pub fn restart_checks(&mut self, pid: u32) {
        if let Some(process) = self.all.get_mut(&pid) {
            (process.born, process.check_at) = (Instant::now(), FIRST_CHECK);
        }
    }

    /// A process stays until its last samples have been read.
    pub fn remove_exited(&mut self) {
        let is_done = |pid: &u32, process: &mut Process| {
            !tree::is_alive(*pid) && process.slot.as_ref().is_none_or(Slot::is_drained)
        };
        let gone: Vec<_> = self.all.extract_if(.., is_done).filter_map(|(_, process)| process.slot).collect();
        self.replaced.drain(..).chain(gone).for_each(|slot| self.counters.release(slot));
    }

    /// The process itself, its parent, and so on.
    pub fn lineage(&self, pid: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(pid), |pid| Some(self.all.get(pid)?.parent)).take(self.all.len() + 1)
    }
}
