//! The processes of the watched program that are alive, and their slots in the shared counters.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

use super::helper_log::HelperLog;
use super::tree::{self, Pages};
use crate::model::SearchBounds;
use crate::native::shared_counters::{COUNTS_HEAP, SharedCounters, Slot};
use crate::util::Throttle;
use crate::util::system::Resident;

/// A process without iterations checks its sites when it is this old, and each time it is half as old again.
const FIRST_CHECK: Duration = Duration::from_millis(100);
const CHECK_RATIO: f64 = 1.5;
/// A new process has loaded the counter by then, if it ever will.
const TIME_TO_LOAD: Duration = Duration::from_millis(200);
/// Only a process without the counter waits for a scan of /proc to be found.
const BETWEEN_SCANS: Duration = Duration::from_millis(50);

pub struct Process {
    parent: u32,
    /// None for a process that did not load the counter.
    pub slot: Option<Slot>,
    born: Instant,
    check_at: Duration,
    /// Its Python has begun to shut down, which takes a while.
    pub is_exiting: bool,
    has_exited: bool,
    pub log: HelperLog,
}

impl Process {
    pub fn is_working_at(&self, seconds: f64) -> bool {
        !self.is_exiting && self.log.live_at(seconds).total() > 0
    }

    fn new(parent: u32) -> Process {
        let (born, log) = (Instant::now(), HelperLog::default());
        Process { parent, slot: None, born, check_at: FIRST_CHECK, is_exiting: false, has_exited: false, log }
    }
}

struct Largest {
    /// Its process and its command line.
    program: (u32, Vec<String>),
    bytes: i64,
    counts_heap: bool,
}

pub struct Processes {
    pub counters: SharedCounters,
    pub all: BTreeMap<u32, Process>,
    /// The slots that a process had before its `exec`.
    replaced: Vec<(u32, Slot)>,
    scan: Throttle,
    strangers: BTreeSet<u32>,
    /// Of all processes so far.
    pub capabilities: i64,
    largest: Option<Largest>,
    sizes: Throttle,
    pub max_at_once: usize,
    /// The fork of the holder search that is running.
    pub searcher: Option<u32>,
    last_searcher: Option<u32>,
}

impl Processes {
    pub fn new() -> io::Result<Processes> {
        let counters = SharedCounters::create(SearchBounds::POLICY)?;
        let (all, replaced, strangers, capabilities) = Default::default();
        let (largest, searcher, last_searcher, max_at_once) = Default::default();
        let (scan, sizes) = (Throttle::polling(BETWEEN_SCANS), Throttle::every(TIME_TO_LOAD));
        Ok(Processes {
            counters,
            all,
            replaced,
            scan,
            strangers,
            capabilities,
            largest,
            sizes,
            max_at_once,
            searcher,
            last_searcher,
        })
    }

    /// Whether the heap of the largest process so far was counted. A shell's own heap says nothing about its child's.
    pub fn counts_heap(&self) -> bool {
        self.largest.as_ref().map_or(self.has_capability(COUNTS_HEAP), |largest| largest.counts_heap)
    }

    fn find_largest(&mut self) {
        for (&pid, process) in self.all.iter().filter(|(_, process)| process.born.elapsed() >= TIME_TO_LOAD) {
            let Some(bytes) = Resident::of(pid).ok().and_then(|status| status.bytes()) else { continue };
            if self.largest.as_ref().is_some_and(|largest| largest.bytes >= bytes) {
                continue;
            }
            // After an `exec` without the counter, the slot is that of the program before.
            let program = (pid, tree::command_line(pid));
            let is_known =
                self.largest.as_ref().is_some_and(|largest| largest.program == program && largest.counts_heap);
            let has_capability = process.slot.as_ref().is_some_and(|slot| slot.capabilities() & COUNTS_HEAP != 0);
            if let Some(is_loaded) = if is_known { Some(true) } else { tree::has_shared_counters(pid) } {
                self.largest = Some(Largest { program, bytes, counts_heap: has_capability && is_loaded });
            }
        }
    }

    pub fn has_capability(&self, bit: i64) -> bool {
        self.capabilities & bit != 0
    }

    pub fn slots(&self) -> impl Iterator<Item = (u32, &Slot)> {
        self.all.iter().filter_map(|(pid, process)| Some((*pid, process.slot.as_ref()?)))
    }

    /// The shared counters show a new process at once, even one whose parent has exited.
    fn find_slots(&mut self, root: u32) {
        for (index, pid) in self.counters.owners() {
            if self.all.get(&pid).and_then(|process| process.slot.as_ref()).is_some_and(|known| known.index == index) {
                continue;
            }
            let slot = self.counters.slot(index);
            let parent = || tree::parent(pid).or_else(|| slot.as_ref().ok()?.parent()).unwrap_or(root);
            let process = self.all.entry(pid).or_insert_with(|| Process::new(parent()));
            match (slot, &mut process.slot) {
                (Ok(slot), Some(known)) if slot.claim() > known.claim() => {
                    self.replaced.push((pid, std::mem::replace(known, slot)));
                    (process.log, process.is_exiting) = Default::default();
                }
                // One that is still being claimed may yet be the later.
                (Ok(slot), Some(_)) if slot.claim() > 0 && self.replaced.iter().all(|(_, old)| old.index != index) => {
                    self.replaced.push((pid, slot));
                }
                (Ok(slot), vacant @ None) => *vacant = Some(slot),
                _ => {}
            }
        }
    }

    /// Call it after reading the loops' samples, so that it misses no helper that one of them saw.
    pub fn read_helper_logs(&mut self, root: u32, wants_sites: impl Fn(u32) -> bool) {
        self.find_slots(root);
        for (&pid, Process { slot, log, .. }) in &mut self.all {
            let Some(slot) = slot else { continue };
            let now = (slot.live(), if wants_sites(pid) { slot.sites().collect() } else { Vec::new() });
            // The time may have been meant for the slot's owner before.
            let gone_by = self.counters.gone_by(slot).filter(|_| !tree::is_alive(pid));
            log.add(now, slot.helper_entries(), gone_by);
        }
    }

    pub fn find_new(&mut self, root: u32) {
        for (pid, parent) in self.scan.run(|| tree::descendants(root, &mut self.strangers)).unwrap_or_default() {
            self.all.entry(pid).or_insert_with(|| Process::new(parent));
        }
        self.find_slots(root);
        if self.sizes.run(|| ()).is_some() {
            self.find_largest();
        }
        self.max_at_once = self.max_at_once.max(self.all.len());
        for (&pid, process) in &mut self.all {
            process.has_exited = !tree::is_alive(pid);
            let Some(slot) = &process.slot else { continue };
            self.capabilities |= slot.capabilities();
            if process.born.elapsed() >= process.check_at {
                process.check_at = process.born.elapsed().mul_f64(CHECK_RATIO);
                slot.ask_for_check();
            }
        }
    }

    /// Call it before reading the mail, since a fork posts its result before it ends.
    pub fn find_searcher(&mut self) {
        let latest = self.counters.searcher();
        let is_new = std::mem::replace(&mut self.last_searcher, latest) != latest;
        self.searcher = latest.filter(|pid| (is_new || self.searcher.is_some()) && tree::is_searching(*pid));
    }

    /// `None` if it is not due, or if a process or a holder search began or ended meanwhile.
    pub fn pages(&self, pids: &[u32], throttle: &mut Throttle) -> Option<Vec<(u32, Pages)>> {
        if let [only] = *pids {
            return Some(vec![(only, throttle.run(|| Pages::alone(only))??)]);
        }
        let is_undisturbed = || !self.counters.is_forking() && self.counters.searcher() == self.last_searcher;
        let read = || {
            let own = pids.iter().map(|&pid| Some((pid, Pages::among_others(pid)?)));
            // On a busy machine a search can last the whole run. Its fork is read last, to know that it was there throughout.
            let fork = self.searcher.into_iter().filter(|_| pids.contains(&self.counters.searched()));
            own.chain(fork.map(|pid| Some((pid, Pages::among_others(pid)?.borrowed())))).collect::<Option<_>>()
        };
        is_undisturbed().then(|| throttle.run(read))??.filter(|_| is_undisturbed())
    }

    /// Those that have a parent among them and no child.
    pub fn workers(&self, among: &[(u32, Pages)], but: Option<u32>) -> Vec<(u32, Pages)> {
        let parents = BTreeSet::from_iter(self.all.values().map(|process| process.parent));
        let is_worker = |pid: &u32| Some(*pid) != but && !parents.contains(pid) && self.lineage(*pid).nth(2).is_some();
        among.iter().filter(|(pid, _)| is_worker(pid)).copied().collect()
    }

    pub fn restart_checks(&mut self, pid: u32) {
        if let Some(process) = self.all.get_mut(&pid) {
            (process.born, process.check_at) = (Instant::now(), FIRST_CHECK);
        }
    }

    /// A process stays until its last samples have been read, and those that the loops took while it was alive.
    pub fn remove_exited(&mut self) {
        let is_done =
            |_: &u32, process: &mut Process| process.has_exited && process.slot.as_ref().is_none_or(Slot::is_drained);
        let gone: Vec<_> = self.all.extract_if(.., is_done).filter_map(|(_, process)| process.slot).collect();
        let replaced = self.replaced.extract_if(.., |(_, slot)| slot.is_drained()).map(|(_, slot)| slot);
        replaced.chain(gone).for_each(|slot| self.counters.release(slot));
    }

    /// With those that a process had before its `exec`.
    pub fn all_slots(&self) -> impl Iterator<Item = (u32, &Slot)> {
        self.slots().chain(self.replaced.iter().map(|(pid, slot)| (*pid, slot)))
    }

    /// The process itself, its parent, and so on.
    pub fn lineage(&self, pid: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(pid), |pid| Some(self.all.get(pid)?.parent)).take(self.all.len() + 1)
    }
}
