//! The processes in which a loop was detected. Each becomes a case, together with its helpers: the
//! related processes without a loop, such as a DataLoader's workers and a launcher.

use std::collections::BTreeMap;

use super::copies::Copies;
use super::peaks::Peaks;
use super::processes::Processes;
use super::trace::{Origin, Trace};
use super::tree;
use crate::model::{Axis, LiveBytes};
use crate::native::gpu::nvml::ProcessMeter;
use crate::native::messages::RingEntry;
use crate::native::shared_counters::{AXIS_SHIFT, COUNTS_HEAP, MIN_LOOP_ITERATIONS, Slot};
use crate::util::Throttle;

/// Of the loops that have ended, only this many of the longest are kept.
const MAX_ENDED: usize = 16;

#[derive(Default)]
pub struct Loop {
    pub pid: u32,
    /// Its slot's, which tells it from a later program of the same process.
    claim: i64,
    pub rank: Option<u32>,
    pub counts_heap: bool,
    /// Its own and its helpers', so far.
    pub capabilities: i64,
    pub copies: Copies,
    pub peaks: Peaks,
    /// Each with its count of iterations.
    traces: BTreeMap<Axis, (Trace, u64)>,
    last_axis: Axis,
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

    /// With its count of iterations.
    pub fn longest(&self) -> Option<(&Trace, u64)> {
        let chosen = self.0.iter().filter_map(Loop::chosen).map(|(_, trace, iterations)| (trace, iterations));
        chosen.max_by_key(|(_, iterations)| *iterations)
    }

    pub fn note_trial(&mut self, pid: u32, axis: usize, iteration: u64) {
        let own = self.0.iter_mut().rfind(|looping| looping.pid == pid).zip(Axis::OF_PROGRAMS.get(axis));
        if let Some((trace, _)) = own.and_then(|(looping, axis)| looping.traces.get_mut(axis)) {
            trace.last_trial_at = Some(iteration);
        }
    }

    pub fn drain(&mut self, processes: &Processes) {
        let slots = || processes.slots().chain(processes.replaced.iter().map(|(pid, slot)| (*pid, slot)));
        for (pid, slot) in slots().filter(|(_, slot)| slot.has_iterations()) {
            if self.0.iter().all(|looping| looping.claim != slot.claim()) {
                let counts_heap = slot.capabilities() & COUNTS_HEAP != 0;
                self.0.push(Loop { pid, claim: slot.claim(), counts_heap, rank: tree::rank(pid), ..Loop::default() });
            }
        }
        let own_slot = |looping: &Loop| slots().map(|(_, slot)| slot).find(|slot| slot.claim() == looping.claim);
        self.0.iter_mut().for_each(|looping| looping.is_alive = own_slot(looping).is_some());
        let groups = self.helpers(processes);
        for (looping, helpers) in self.0.iter_mut().zip(groups) {
            own_slot(looping).into_iter().for_each(|slot| looping.drain(slot, &helpers, processes));
        }
        while self.0.iter().filter(|looping| !looping.is_alive).count() > MAX_ENDED {
            let ended = (0..self.0.len()).filter(|at| !self.0[*at].is_alive);
            let shortest = ended.min_by_key(|at| self.0[*at].chosen().map(|(_, _, iterations)| iterations));
            shortest.into_iter().for_each(|at| _ = self.0.remove(at));
        }
    }

    /// A helper belongs to the nearest loop among its ancestors, or else to the oldest.
    fn helpers(&self, processes: &Processes) -> Vec<Vec<u32>> {
        let living = |pid: u32| self.0.iter().position(|looping| looping.is_alive && looping.pid == pid);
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
                let iteration = looping.chosen().map_or(0, |(_, _, iterations)| iterations);
                looping.copies.add(iteration, &processes.workers(&pages, Some(looping.pid)));
            }
            looping.driver_bytes = meter.as_mut().and_then(|meter| meter.bytes(&pids)).or(looping.driver_bytes);
        }
    }
}

impl Loop {
    /// The best axis that it has, with its samples and its count of iterations.
    pub fn chosen(&self) -> Option<(Axis, &Trace, u64)> {
        let all = self.traces.iter().map(|(axis, (trace, iterations))| (*axis, trace, *iterations));
        all.max_by_key(|(axis, _, iterations)| (*axis == Axis::Marker || *iterations >= MIN_LOOP_ITERATIONS, *axis))
    }

    fn drain(&mut self, slot: &Slot, helpers: &[u32], processes: &Processes) {
        let helper_slots = || helpers.iter().filter_map(|pid| processes.all[pid].slot.as_ref());
        let mut helper_live = LiveBytes::default();
        helper_slots().for_each(|slot| helper_live += slot.live());
        helper_slots().chain([slot]).for_each(|slot| self.capabilities |= slot.capabilities());
        self.peaks.read(slot, 0);
        while let Some(record) = slot.pop() {
            match record.into() {
                RingEntry::Sample(mut sample) => {
                    sample.iteration = self.take_axis(sample.iteration);
                    sample.live += helper_live;
                    sample.step_peak += helper_live.total();
                    // Its own reading is right to the iteration, but knows nothing of other processes.
                    let from_outside = self.resident.take();
                    sample.resident = if helpers.is_empty() { sample.resident } else { from_outside };
                    self.driver_bytes.take().into_iter().for_each(|bytes| sample.add_driver_bytes(bytes));
                    self.trace().samples.push(sample);
                }
                RingEntry::Device(mut device) => {
                    let trace = self.trace();
                    trace.has_allocator = true;
                    if let Some(last) = trace.samples.last_mut() {
                        device.driver = last.device.and_then(|known| known.driver);
                        last.device = Some(device);
                    }
                }
                RingEntry::Site { iteration, site, live } => {
                    let iteration = self.take_axis(iteration);
                    let trace = self.trace();
                    let own = trace.site(Origin { place: slot.place_of(site), is_helper: false });
                    trace.site_changes.push((iteration, own, live));
                    if site == 1 {
                        trace.read_sites(iteration, helper_slots());
                    }
                }
            }
        }
        self.traces.iter_mut().for_each(|(axis, (_, iterations))| *iterations = slot.iterations(*axis as usize));
    }

    /// Notes the axis in a record's stamp, and returns the iteration.
    fn take_axis(&mut self, stamp: u64) -> u64 {
        self.last_axis = Axis::OF_PROGRAMS[(stamp >> AXIS_SHIFT) as usize % Axis::OF_PROGRAMS.len()];
        stamp % (1 << AXIS_SHIFT)
    }

    fn trace(&mut self) -> &mut Trace {
        &mut self.traces.entry(self.last_axis).or_default().0
    }
}
