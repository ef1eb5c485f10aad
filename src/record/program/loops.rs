//! The processes in which a loop was detected. Each becomes a case, together with its helpers: the
//! related processes without a loop, such as a DataLoader's workers and a launcher.

use std::collections::BTreeMap;

use super::copies::Copies;
use super::patterns::{self, Pattern};
use super::peaks::Peaks;
use super::processes::Processes;
use super::trace::{Origin, Trace};
use super::tree;
use crate::judge::select::window::{Helpers, exit_of_helper};
use crate::model::{Axis, LiveBytes};
use crate::native::gpu::nvml::ProcessMeter;
use crate::native::messages::RingEntry;
use crate::native::process::monotonic_seconds;
use crate::native::ring::AXES;
use crate::native::shared_counters::{
    AXIS_SHIFT, COUNTS_HEAP, IS_NATIVE, MIN_LOOP_ITERATIONS, MIN_PATTERN_SAMPLES, Place, Slot,
};
use crate::util::Throttle;

/// Of the loops that have ended, only this many of the longest are kept. The same goes for the patterns of one process.
const MAX_ENDED: usize = 16;
/// A loop without a sample for this long may have ended.
const MAX_PAUSE_SECONDS: f64 = 0.2;
/// A shorter loop before another is a set-up, however brief that other one is.
const MIN_SECONDS_BEFORE: f64 = 0.2;

/// The iterations on one axis.
#[derive(Default)]
pub struct Counted {
    /// See `Axis::of_loop`.
    pub number: usize,
    pub trace: Trace,
    pub iterations: u64,
    /// One for each sample.
    helpers: Vec<Helpers>,
    /// Of a pattern of operators.
    pub start: Option<Place>,
    has_ended: bool,
    /// `Loop::busy_ticks` at its last sample.
    busy_ticks: u64,
}

#[derive(Default)]
pub struct Loop {
    pub pid: u32,
    /// Its slot's, which tells it from a later program of the same process.
    claim: i64,
    pub rank: Option<u32>,
    pub counts_heap: bool,
    pub is_native: bool,
    /// Its own and its helpers', so far.
    pub capabilities: i64,
    pub copies: Copies,
    pub peaks: Peaks,
    /// The heap of each process that has started it: at its first sample, and at its lowest since.
    launchers: BTreeMap<u32, (i64, i64)>,
    /// By number.
    counted: BTreeMap<usize, Counted>,
    /// For each axis, how often its numbers have gone round.
    rounds: [usize; AXES],
    last_axis: usize,
    sampled_at: f64,
    /// The last time at which it was alive, and the ticks until then in which the program allocated.
    seen_at: f64,
    busy_ticks: u64,
    is_alive: bool,
    /// What was read from outside since its last sample.
    resident: Option<i64>,
    driver_bytes: Option<i64>,
    resident_throttle: Throttle,
}

#[derive(Default)]
pub struct Loops(pub Vec<Loop>);

impl Loops {
    pub fn has(&self, pid: u32) -> bool {
        self.0.iter().any(|looping| looping.pid == pid)
    }

    pub fn is_native_loop_running(&self) -> bool {
        let is_running = |looping: &Loop| {
            let chosen = looping.chosen().filter(|_| looping.is_alive && looping.is_native);
            chosen.is_some_and(|chosen| {
                chosen.iterations >= MIN_LOOP_ITERATIONS && looping.seen_at - chosen.seconds().1 < MAX_PAUSE_SECONDS
            })
        };
        self.0.iter().any(is_running)
    }

    /// With its count of iterations.
    pub fn longest(&self) -> Option<(&Trace, u64)> {
        let chosen = self.0.iter().filter_map(Loop::chosen).map(|chosen| (&chosen.trace, chosen.iterations));
        chosen.max_by_key(|(_, iterations)| *iterations)
    }

    pub fn note_trial(&mut self, pid: u32, axis: usize, iteration: u64) {
        let own = self.0.iter_mut().rfind(|looping| looping.pid == pid);
        if let Some(counted) = own.and_then(|looping| looping.counted.get_mut(&axis)) {
            counted.trace.last_trial_at = Some(iteration);
        }
    }

    fn find_new(&mut self, processes: &Processes) {
        for (pid, slot) in processes.all_slots().filter(|(_, slot)| slot.has_iterations()) {
            if self.0.iter().all(|looping| looping.claim != slot.claim()) {
                let [counts_heap, is_native] = [COUNTS_HEAP, IS_NATIVE].map(|bit| slot.capabilities() & bit != 0);
                self.0.push(Loop {
                    pid,
                    claim: slot.claim(),
                    counts_heap,
                    is_native,
                    rank: tree::rank(pid),
                    ..Loop::default()
                });
            }
        }
    }

    pub fn drain(&mut self, processes: &mut Processes, root: u32, busy_ticks: u64) {
        self.find_new(processes);
        let now = monotonic_seconds();
        let batches = Vec::from_iter(self.0.iter_mut().map(|looping| {
            let slot = looping.slot(processes);
            looping.is_alive = slot.is_some();
            Vec::from_iter(slot.into_iter().flat_map(Slot::loop_entries))
        }));
        let has_sites = batches.iter().flatten().any(|entry| matches!(entry, RingEntry::Site { .. }));
        processes.read_helper_logs(root, |pid| has_sites && self.living(pid).is_none());
        let groups = self.helpers(processes);
        for ((looping, helpers), entries) in self.0.iter_mut().zip(groups).zip(batches) {
            let Some(slot) = looping.slot(processes) else { continue };
            (looping.seen_at, looping.busy_ticks) = (monotonic_seconds(), busy_ticks);
            looping.add(entries, slot, &helpers, processes);
        }
        processes.all.values_mut().for_each(|process| process.log.forget_before(now));
        while self.0.iter().filter(|looping| !looping.is_alive).count() > MAX_ENDED {
            let ended = (0..self.0.len()).filter(|at| !self.0[*at].is_alive);
            let shortest = ended.min_by_key(|at| self.0[*at].chosen().map(|chosen| chosen.iterations));
            shortest.into_iter().for_each(|at| _ = self.0.remove(at));
        }
    }

    fn living(&self, pid: u32) -> Option<usize> {
        self.0.iter().position(|looping| looping.is_alive && looping.pid == pid)
    }

    /// A helper belongs to the nearest loop among its ancestors, or else to the oldest.
    fn helpers(&self, processes: &Processes) -> Vec<Vec<u32>> {
        let living = |pid: u32| self.living(pid);
        let oldest = self.0.iter().position(|looping| looping.is_alive);
        let mut groups = vec![Vec::new(); self.0.len()];
        for &pid in processes.all.keys().filter(|pid| living(**pid).is_none()) {
            processes.lineage(pid).find_map(living).or(oldest).into_iter().for_each(|at| groups[at].push(pid));
        }
        groups
    }

    /// These go with the next sample, so none is from after the last iteration.
    pub fn read_outer_layers(&mut self, processes: &Processes, mut meter: Option<&mut ProcessMeter>) {
        let groups = self.helpers(processes);
        for (looping, mut pids) in self.0.iter_mut().zip(groups).filter(|(looping, _)| looping.is_alive) {
            pids.push(looping.pid);
            if pids.len() > 1
                && looping.resident.is_none()
                && let Some(pages) = processes.pages(&pids, &mut looping.resident_throttle)
            {
                looping.resident = tree::resident(&pages);
                let iteration = looping.chosen().map_or(0, |chosen| chosen.iterations);
                looping.copies.add(iteration, &processes.workers(&pages, Some(looping.pid)));
            }
            looping.driver_bytes = meter.as_mut().and_then(|meter| meter.bytes(&pids)).or(looping.driver_bytes);
        }
    }
}

impl Counted {
    pub fn axis(&self) -> Axis {
        Axis::of_loop(self.number)
    }

    pub fn exit_of_helper(&self) -> Option<u64> {
        Some(self.trace.samples[exit_of_helper(&self.helpers)?].iteration)
    }

    fn seconds(&self) -> (f64, f64) {
        let seconds = self.trace.samples.first().zip(self.trace.samples.last());
        seconds.map_or((0.0, 0.0), |(first, last)| (first.seconds, last.seconds))
    }
}

impl Loop {
    /// On the best axis that it has.
    pub fn chosen(&self) -> Option<&Counted> {
        let sampled = self.counted.values().filter(|counted| !counted.trace.samples.is_empty());
        let (of_patterns, others) = sampled.partition::<Vec<_>, _>(|counted| counted.axis() == Axis::Operators);
        let pattern = |counted: &&Counted| {
            let (first, last) = counted.seconds();
            Pattern {
                samples: counted.trace.samples.len(),
                seconds: last - first,
                seconds_of_work_after: (self.busy_ticks - counted.busy_ticks) as f64 * Axis::SECONDS_PER_TICK,
                seconds_after_end: if counted.has_ended { self.seen_at - last } else { 0.0 },
            }
        };
        let best = patterns::choose(&Vec::from_iter(of_patterns.iter().map(pattern))).map(|at| of_patterns[at]);
        let is_loop = |counted: &Counted| counted.axis() == Axis::Marker || counted.iterations >= MIN_LOOP_ITERATIONS;
        others.into_iter().chain(best).max_by_key(|counted| (is_loop(counted), counted.axis()))
    }

    /// A pattern that ran for longer before the chosen loop began than that did in all. A marker leaves no such doubt.
    pub fn earlier(&self) -> Option<&Counted> {
        let (first, last) = self.chosen().filter(|chosen| chosen.axis() != Axis::Marker)?.seconds();
        let before = |counted: &&Counted| counted.seconds().1.min(first) - counted.seconds().0;
        let is_ample =
            |counted: &&Counted| counted.start.is_some() && counted.trace.samples.len() >= MIN_PATTERN_SAMPLES;
        let longest = self.counted.values().filter(is_ample).max_by(|a, b| before(a).total_cmp(&before(b)));
        longest.filter(|counted| before(counted) > MIN_SECONDS_BEFORE.max(last - first))
    }

    fn begin_pattern(&mut self, number: usize, start: Place) {
        let axis = number % AXES;
        self.rounds[axis] = number / AXES;
        self.counted.insert(number, Counted { number, start: Some(start), ..Counted::default() });
        let replaced =
            self.counted.values_mut().filter(|counted| counted.number / AXES != self.rounds[counted.number % AXES]);
        let mut lengths = Vec::from_iter(replaced.map(|counted| {
            counted.iterations = counted.trace.samples.last().map_or(0, |last| last.iteration + 1);
            counted.has_ended = true;
            (counted.seconds().1 - counted.seconds().0, counted.number)
        }));
        lengths.sort_by(|a, b| b.0.total_cmp(&a.0));
        lengths.iter().skip(MAX_ENDED).for_each(|(_, number)| _ = self.counted.remove(number));
    }

    fn slot<'a>(&self, processes: &'a Processes) -> Option<&'a Slot> {
        processes.all_slots().map(|(_, slot)| slot).find(|slot| slot.claim() == self.claim)
    }

    /// What the helpers held at the latest sample.
    fn helper_bytes(&mut self, helpers: &[u32], processes: &Processes) -> LiveBytes {
        let live_of = |pid: &u32| processes.all[pid].log.live_at(self.sampled_at);
        let mut live = LiveBytes::default();
        helpers.iter().for_each(|pid| live += live_of(pid));
        // A launcher such as cargo frees what it no longer needs at some point, which must not hide the loop's growth.
        for pid in processes.lineage(self.pid).filter(|pid| helpers.contains(pid)) {
            let heap = live_of(&pid).heap;
            let (first, lowest) = self.launchers.entry(pid).or_insert((heap, heap));
            *lowest = heap.min(*lowest);
            live.heap += *first - *lowest;
        }
        live
    }

    fn add(&mut self, entries: Vec<RingEntry>, slot: &Slot, helpers: &[u32], processes: &Processes) {
        let counting =
            || helpers.iter().map(|pid| &processes.all[pid]).filter_map(|own| Some((own.slot.as_ref()?, &own.log)));
        counting().map(|(slot, _)| slot).chain([slot]).for_each(|slot| self.capabilities |= slot.capabilities());
        self.peaks.read(slot, 0);
        for entry in entries {
            match entry {
                RingEntry::Sample(mut sample) => {
                    sample.iteration = self.take_axis(sample.iteration);
                    self.sampled_at = sample.seconds;
                    let helper_live = self.helper_bytes(helpers, processes);
                    let count = helpers.iter().filter(|pid| processes.all[pid].is_working_at(sample.seconds)).count();
                    sample.live += helper_live;
                    sample.step_peak += helper_live.total();
                    // Its own reading is right to the iteration, but knows nothing of other processes.
                    let from_outside = self.resident.take();
                    sample.resident = if helpers.is_empty() { sample.resident } else { from_outside };
                    self.driver_bytes.take().into_iter().for_each(|bytes| sample.add_driver_bytes(bytes));
                    let (busy_ticks, counted) = (self.busy_ticks, self.current());
                    (counted.has_ended, counted.busy_ticks) = (false, busy_ticks);
                    counted.trace.samples.push(sample);
                    counted.helpers.push(Helpers { count, bytes: helper_live.total() });
                }
                RingEntry::Loop(number, file) => self.begin_pattern(number, Place { file, line: 0 }),
                RingEntry::LoopEnd(number) => {
                    self.counted.get_mut(&number).into_iter().for_each(|own| own.has_ended = true)
                }
                RingEntry::Device(mut device) => {
                    let trace = &mut self.current().trace;
                    trace.has_allocator = true;
                    if let Some(last) = trace.samples.last_mut() {
                        device.driver = last.device.and_then(|known| known.driver);
                        last.device = Some(device);
                    }
                }
                RingEntry::Site { iteration, site, live } => {
                    let (iteration, seconds) = (self.take_axis(iteration), self.sampled_at);
                    let trace = &mut self.current().trace;
                    let own = trace.site(Origin { place: slot.place_of(site), is_helper: false });
                    trace.site_changes.push((iteration, own, live));
                    if site == 1 {
                        let sites = counting().map(|(slot, log)| (slot, log.sites_at(seconds).iter().copied()));
                        trace.add_helper_sites(iteration, sites);
                    }
                }
            }
        }
        for (axis, round) in self.rounds.iter().enumerate() {
            self.counted.entry(axis + AXES * round).and_modify(|counted| counted.iterations = slot.iterations(axis));
        }
    }

    /// Notes the axis in a record's stamp, and returns the iteration.
    fn take_axis(&mut self, stamp: u64) -> u64 {
        self.last_axis = (stamp >> AXIS_SHIFT) as usize % AXES;
        stamp % (1 << AXIS_SHIFT)
    }

    fn current(&mut self) -> &mut Counted {
        let number = self.last_axis + AXES * self.rounds[self.last_axis];
        self.counted.entry(number).or_insert_with(|| Counted { number, ..Counted::default() })
    }
}
