//! Samples the whole program's memory by time, for when no process has a loop.

use std::time::Duration;

use super::copies::Copies;
use super::peaks::Peaks;
use super::processes::Processes;
use super::trace::{Origin, Trace};
use super::tree;
use crate::judge::select::window::{release_from, teardown_from};
use crate::model::{Axis, LiveBytes, Sample};
use crate::native::gpu::nvml::ProcessMeter;
use crate::recording::thinning::{ROWS_PER_DOUBLING, SITES_PER_DOUBLING, is_due};
use crate::util::Throttle;

/// An interpreter that has gone earlier than this before the end was not the program's last work.
const MAX_TEARDOWN_TICKS: u64 = 500;
/// A thinned row may be this much older than the reading that it stands for.
const LAG_TICKS: u64 = 10;

#[derive(Clone, Copy, PartialEq, PartialOrd, serde::Deserialize)]
pub enum Stage {
    Python,
    Torch,
}

#[derive(Default)]
pub struct Clock {
    pub trace: Trace,
    pub copies: Copies,
    pub peaks: Peaks,
    readings: u64,
    /// The lowest sample since the last row, so that thinning keeps the floor.
    pending: Option<Sample>,
    /// These have not gone into a row yet.
    outer: (Option<i64>, Option<i64>),
    pub resident_bytes: Option<i64>,
    resident_throttle: Throttle,
    tick: u64,
    stage: Option<Stage>,
    /// The interpreter that began to exit, with that tick and the last at which it was still there.
    exit: Option<(u32, u64, u64)>,
    /// The last tick at which anything was allocated.
    allocated_at: Option<u64>,
    /// The number of such ticks.
    pub busy_ticks: u64,
}

impl Clock {
    pub fn read(
        &mut self,
        elapsed: Duration,
        processes: &Processes,
        meter: Option<&mut ProcessMeter>,
        reads_sites: bool,
    ) {
        let seconds = elapsed.as_secs_f64();
        self.tick = ((seconds / Axis::SECONDS_PER_TICK) as u64).max(self.tick + 1);
        let mut live = LiveBytes::default();
        processes.slots().for_each(|(_, slot)| live += slot.live());
        let pids = Vec::from_iter(processes.all.keys().copied());
        let pages = processes.pages(&pids, &mut self.resident_throttle);
        let resident = pages.as_deref().and_then(tree::resident);
        pages.inspect(|pages| self.copies.add(self.tick, &processes.workers(pages, None)));
        self.resident_bytes = resident.or(self.resident_bytes);
        if let Some((_, _, seen)) = self.exit.as_mut().filter(|(pid, ..)| processes.all.contains_key(pid)) {
            *seen = self.tick;
        }
        if processes.slots().filter(|(_, slot)| slot.has_allocated()).count() > 0 {
            self.allocated_at = Some(self.tick);
            self.busy_ticks += 1;
        }
        self.outer = (resident.or(self.outer.0), meter.and_then(|meter| meter.bytes(&pids)).or(self.outer.1));

        let sample = Sample { iteration: self.tick, seconds, live, step_peak: 0, resident: None, device: None };
        self.pending = self.pending.filter(|lowest| lowest.live.total() < live.total()).or(Some(sample));
        if let Some(mut row) = self.pending.take_if(|_| is_due(self.readings, ROWS_PER_DOUBLING)) {
            row.resident = self.outer.0.take();
            self.outer.1.take().into_iter().for_each(|bytes| row.add_driver_bytes(bytes));
            self.trace.samples.push(row);
        }
        if reads_sites && is_due(self.readings, SITES_PER_DOUBLING) {
            let marker = self.trace.site(Origin::default());
            self.trace.site_changes.push((self.tick, marker, LiveBytes::default()));
            self.trace.add_helper_sites(self.tick, processes.slots().map(|(_, slot)| (slot, slot.sites())));
        }
        self.readings += 1;
    }

    /// Also of a process that has just been killed.
    pub fn read_peaks(&mut self, processes: &Processes) {
        processes.slots().for_each(|(_, slot)| self.peaks.read(slot, self.tick));
    }

    /// Starting Python and importing torch take time and memory, which is not growth.
    /// Only the first process to reach each stage counts.
    pub fn start_over_after(&mut self, stage: Stage) {
        if self.stage < Some(stage) {
            *self = Clock { stage: Some(stage), tick: self.tick, busy_ticks: self.busy_ticks, ..Clock::default() };
        }
    }

    /// For another recording of the same program.
    pub fn anew(&self) -> Clock {
        Clock { stage: self.stage, ..Clock::default() }
    }

    pub fn note_exit(&mut self, pid: u32, processes: &Processes) {
        let largest = processes.slots().max_by_key(|(_, slot)| slot.live().total());
        if largest.is_none_or(|(largest, _)| largest == pid) {
            self.exit = Some((pid, self.tick, self.tick));
        }
    }

    /// The tick before which the program still worked. The verdict looks at the bytes that are never
    /// given back, so it would call a leak flat that is freed at the exit.
    pub fn end_of_work(&self, has_ended: bool) -> u64 {
        let exit =
            self.exit.filter(|(.., seen)| self.tick - seen <= MAX_TEARDOWN_TICKS).map_or(u64::MAX, |(_, at, _)| at);
        let samples = &self.trace.samples[..self.trace.samples.partition_point(|sample| sample.iteration < exit)];
        let layers: [fn(&Sample) -> Option<i64>; 3] =
            [|sample| Some(sample.live.total()), |sample| sample.resident, |sample| sample.device?.driver];
        let falls_at = |layer: fn(&Sample) -> Option<i64>| {
            let points = samples.iter().filter_map(|sample| Some((sample.iteration, layer(sample)? as f64)));
            let (ticks, values): (Vec<_>, Vec<_>) = points.unzip();
            // What follows a release is work, if it allocates and lasts longer than all before it.
            let is_teardown = |tick: &u64| {
                tick - ticks[0] >= ticks[ticks.len() - 1] - tick
                    || self.allocated_at.is_some_and(|at| at <= tick + LAG_TICKS)
            };
            let release = release_from(&values).and_then(|at| ticks.get(at).copied()).filter(is_teardown);
            release.into_iter().chain(teardown_from(&values).and_then(|at| ticks.get(at).copied())).min()
        };
        layers.into_iter().filter(|_| has_ended).filter_map(falls_at).fold(exit, u64::min)
    }
}
