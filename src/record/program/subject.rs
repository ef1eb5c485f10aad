//! The processes that iterate. Each makes a case, together with its helpers: the processes around it
//! that do not, such as a DataLoader's workers and a launcher.

use std::collections::{BTreeMap, BTreeSet};

use super::members::Members;
use super::trace::{Origin, Trace};
use super::tree;
use crate::model::{Axis, LiveBytes};
use crate::native::board::Slot;
use crate::native::gpu::nvml::ProcessMeter;
use crate::native::messages::Reading;
use crate::util::Throttle;

/// As in `c/hosted/samples.h`.
const PACE_SHIFT: u32 = 56;
/// A pace with fewer iterations gives way to a lesser one that has them. `agent/paces.py` agrees.
pub const CONVINCING_ITERATIONS: u64 = 8;
/// Of those that have ended, the longest so many are kept.
const MAX_ENDED: usize = 16;

pub struct Subject {
    pub pid: u32,
    /// Its slot's, which tells it from a later program of the same process.
    claim: i64,
    pub rank: Option<u32>,
    /// Each with its count of iterations.
    traces: BTreeMap<Axis, (Trace, u64)>,
    last_pace: Axis,
    is_alive: bool,
    /// What was read from outside since its last sample.
    resident: Option<i64>,
    driver_bytes: Option<i64>,
    resident_throttle: Throttle,
}

#[derive(Default)]
pub struct Subjects(pub Vec<Subject>);

impl Subjects {
    pub fn has(&self, pid: u32) -> bool {
        self.0.iter().any(|subject| subject.pid == pid)
    }

    pub fn drain(&mut self, members: &Members) {
        for (pid, slot) in members.slots().filter(|(_, slot)| slot.has_iterations()) {
            if self.0.iter().all(|subject| subject.claim != slot.claim()) {
                self.0.push(Subject::new(pid, slot.claim()));
            }
        }
        let slots = || members.slots().map(|(_, slot)| slot).chain(&members.replaced);
        let own_slot = |subject: &Subject| slots().find(|slot| slot.claim() == subject.claim);
        self.0.iter_mut().for_each(|subject| subject.is_alive = own_slot(subject).is_some());
        let groups = self.helpers(members);
        for (subject, helpers) in self.0.iter_mut().zip(groups) {
            own_slot(subject).into_iter().for_each(|slot| subject.drain(slot, &helpers, members));
        }
        while self.0.iter().filter(|subject| !subject.is_alive).count() > MAX_ENDED {
            let ended = (0..self.0.len()).filter(|at| !self.0[*at].is_alive);
            let shortest = ended.min_by_key(|at| self.0[*at].chosen().map(|(_, _, iterations)| iterations));
            shortest.into_iter().for_each(|at| _ = self.0.remove(at));
        }
    }

    /// A helper belongs to the nearest subject above it, or else to the oldest.
    fn helpers(&self, members: &Members) -> Vec<Vec<u32>> {
        let living = |pid: u32| self.0.iter().position(|subject| subject.is_alive && subject.pid == pid);
        let oldest = self.0.iter().position(|subject| subject.is_alive);
        let mut groups = vec![Vec::new(); self.0.len()];
        for &pid in members.all.keys().filter(|pid| living(**pid).is_none()) {
            members.lineage(pid).find_map(living).or(oldest).into_iter().for_each(|at| groups[at].push(pid));
        }
        groups
    }

    /// These go with the next sample, so none is from after the last iteration.
    pub fn read_outer_layers(
        &mut self,
        members: &Members,
        copies: &BTreeSet<u32>,
        mut meter: Option<&mut ProcessMeter>,
    ) {
        let groups = self.helpers(members);
        for (subject, mut pids) in self.0.iter_mut().zip(groups).filter(|(subject, _)| subject.is_alive) {
            pids.push(subject.pid);
            if pids.len() > 1 && subject.resident.is_none() {
                let copies =
                    copies.iter().copied().filter(|copy| tree::parent(*copy).is_some_and(|pid| pids.contains(&pid)));
                subject.resident = subject.resident_throttle.run(|| tree::resident(&pids, copies)).flatten();
            }
            subject.driver_bytes = meter.as_mut().and_then(|meter| meter.bytes(&pids)).or(subject.driver_bytes);
        }
    }
}

impl Subject {
    fn new(pid: u32, claim: i64) -> Subject {
        let (traces, resident, driver_bytes, resident_throttle) = Default::default();
        let rank = tree::rank(pid);
        Subject {
            pid,
            claim,
            rank,
            traces,
            last_pace: Axis::Clock,
            is_alive: true,
            resident,
            driver_bytes,
            resident_throttle,
        }
    }

    /// The best pace that it has, with its samples and its count of iterations.
    pub fn chosen(&self) -> Option<(Axis, &Trace, u64)> {
        let all = self.traces.iter().map(|(pace, (trace, iterations))| (*pace, trace, *iterations));
        all.max_by_key(|(pace, _, iterations)| (*pace == Axis::Marker || *iterations >= CONVINCING_ITERATIONS, *pace))
    }

    fn drain(&mut self, slot: &Slot, helpers: &[u32], members: &Members) {
        let helpers_slots = || helpers.iter().filter_map(|pid| members.all[pid].slot.as_ref());
        let mut helpers_live = LiveBytes::default();
        helpers_slots().for_each(|slot| helpers_live += slot.live());
        while let Some(record) = slot.pop() {
            match record.into() {
                Reading::Sample(mut sample) => {
                    sample.iteration = self.take_pace(sample.iteration);
                    sample.live += helpers_live;
                    sample.step_peak += helpers_live.total();
                    // Its own reading is right to the iteration, but knows nothing of other processes.
                    let from_outside = self.resident.take();
                    sample.resident = if helpers.is_empty() { sample.resident } else { from_outside };
                    self.driver_bytes.take().into_iter().for_each(|bytes| sample.add_driver_bytes(bytes));
                    self.trace().samples.push(sample);
                }
                Reading::Device(mut device) => {
                    let trace = self.trace();
                    trace.has_allocator = true;
                    if let Some(last) = trace.samples.last_mut() {
                        device.driver = last.device.and_then(|known| known.driver);
                        last.device = Some(device);
                    }
                }
                Reading::Site { iteration, site, live } => {
                    let iteration = self.take_pace(iteration);
                    let trace = self.trace();
                    let own = trace.site(Origin { place: slot.place_of(site), is_helpers: false });
                    trace.site_changes.push((iteration, own, live));
                    if site == 1 {
                        trace.read_sites(iteration, helpers_slots());
                    }
                }
            }
        }
        self.traces.iter_mut().for_each(|(pace, (_, iterations))| *iterations = slot.iterations(*pace as usize));
    }

    /// Returns the iteration without it.
    fn take_pace(&mut self, stamp: u64) -> u64 {
        self.last_pace = Axis::OF_PROGRAMS[(stamp >> PACE_SHIFT) as usize % Axis::OF_PROGRAMS.len()];
        stamp % (1 << PACE_SHIFT)
    }

    fn trace(&mut self) -> &mut Trace {
        &mut self.traces.entry(self.last_pace).or_default().0
    }
}
