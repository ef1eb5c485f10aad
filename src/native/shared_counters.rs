//! The driver's side of the shared memory in which each watched process keeps its counters.
//! `c/injected/shared_counters.h` has the same layout.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

use super::messages::RingEntry;
use super::ring::{AXES, RawPeak, Record, Ring};
use crate::model::{CutShort, LiveBytes, SearchBounds, Site};

const SLOTS: usize = 512;
const HEAD_BYTES: usize = 1 << 16;
const SLOT_BYTES: usize = 10 << 20;
const SITES: usize = 1 << 16;
/// A record's iteration has its axis in the bits from this one up.
pub const AXIS_SHIFT: u32 = 56;
/// An axis with fewer iterations loses to a less reliable one that has this many.
pub const MIN_LOOP_ITERATIONS: u64 = 8;
/// The bits of a slot's capabilities.
pub const COUNTS_HEAP: i64 = 1;
const LACKED_ROOM_TO_SEARCH: i64 = 2;
pub const COUNTS_TENSORS: i64 = 4;
const MISSED_TURN_TO_SEARCH: i64 = 8;
pub const MISSES_OBJECTS: i64 = 16;
pub const IS_NATIVE: i64 = 32;
pub const HAS_OWN_ALLOCATOR: i64 = 64;
pub const CANNOT_UNWIND: i64 = 128;
/// In place of the iteration, in a record of a helper's log.
const HELPER_STAMP: i64 = -1;
/// What a driver that serves requests is doing.
const IDLE: i64 = 1;
const RECORDING: i64 = 2;
/// A loop that is known only by its pattern of operators needs so many samples to be preferred to one inside it.
pub const MIN_PATTERN_SAMPLES: usize = 24;

/// Why a search that was due did not start, by the `capabilities` of one slot or of several.
pub fn why_not_searched(capabilities: i64) -> Option<CutShort> {
    let reasons = [(LACKED_ROOM_TO_SEARCH, CutShort::Room), (MISSED_TURN_TO_SEARCH, CutShort::Turn)];
    reasons.into_iter().find(|(bit, _)| capabilities & bit != 0).map(|(_, why)| why)
}

#[repr(C)]
struct Head {
    claims: AtomicI64,
    spare_bytes: AtomicI64,
    searcher: AtomicI64,
    searched: AtomicI64,
    is_forking: AtomicI64,
    searched_pace: AtomicI64,
    iterations_wanted: AtomicI64,
    requests: AtomicI64,
    /// Each has the bits of a double.
    bounds: [AtomicU64; 5],
    owners: [AtomicI64; SLOTS],
    rows: [AtomicI64; 2],
    /// Each has the bits of a double.
    gone_by: [AtomicU64; SLOTS],
}

type Layers = [AtomicI64; 3];

#[repr(C)]
struct Lane {
    total_and_peak: [AtomicI64; 2],
    has_allocated: AtomicI64,
    live: Layers,
    by_site: [Layers; SITES],
}

#[repr(C)]
struct SlotFields {
    claim: AtomicI64,
    parent: AtomicI64,
    capabilities: AtomicI64,
    wants_check: AtomicI64,
    site_count: AtomicI64,
    search_microseconds: AtomicI64,
    iterations: [AtomicI64; AXES],
    /// The file, and the line in the low half of the second word.
    names: [[AtomicI64; 2]; SITES],
    counts: [Lane; 2],
}

const RING_OFFSET: usize = size_of::<SlotFields>().next_multiple_of(1 << 16);

/// It is sparse: only the pages that a process has used take memory.
pub struct SharedCounters {
    pub file: File,
    head: MmapRaw,
}

impl SharedCounters {
    pub fn create(bounds: SearchBounds) -> io::Result<SharedCounters> {
        let file = super::process::memory_file()?;
        file.set_len((HEAD_BYTES + SLOTS * SLOT_BYTES) as u64)?;
        let counters = SharedCounters { head: MmapOptions::new().len(HEAD_BYTES).map_raw(&file)?, file };
        let SearchBounds { min_share, min_iterations, share_to_descend, explained_share, max_branches, .. } = bounds;
        let values = [min_share, min_iterations, share_to_descend, explained_share, max_branches as f64];
        counters
            .head()
            .bounds
            .iter()
            .zip(values)
            .for_each(|(word, value)| word.store(value.to_bits(), Ordering::Relaxed));
        Ok(counters)
    }

    fn head(&self) -> &Head {
        // SAFETY: the mapping is page-aligned, larger than `Head` and lives as long as `self`. All
        // fields are atomics, so any bytes are valid and other processes may change them.
        unsafe { &*self.head.as_ptr().cast() }
    }

    pub fn set_spare_bytes(&self, bytes: u64) {
        self.head().spare_bytes.store(bytes as i64, Ordering::Relaxed);
    }

    /// A test repeats its step up to this number, and then waits for another. With `None` it stops.
    pub fn want_iterations(&self, iterations: Option<u64>) {
        self.head().iterations_wanted.store(iterations.map_or(-1, |count| count as i64), Ordering::Relaxed);
    }

    pub fn leave_iterations_to_program(&self) {
        self.head().iterations_wanted.store(0, Ordering::Relaxed);
    }

    /// While it is, the program takes no samples and starts no searches. Either way it may make requests from now on.
    pub fn set_idle(&self, is_idle: bool) {
        self.head().requests.store(if is_idle { IDLE } else { RECORDING }, Ordering::Relaxed);
    }

    /// The fork of the latest holder search, which may have ended.
    pub fn searcher(&self) -> Option<u32> {
        Some(self.head().searcher.load(Ordering::Relaxed) as u32).filter(|pid| *pid != 0)
    }

    /// The process that that fork is a copy of.
    pub fn searched(&self) -> u32 {
        self.head().searched.load(Ordering::Relaxed) as u32
    }

    /// Whether a search is about to start, whose fork is not known yet.
    pub fn is_forking(&self) -> bool {
        self.head().is_forking.load(Ordering::Acquire) != 0
    }

    /// The index of each claimed slot, with its process.
    pub fn owners(&self) -> impl Iterator<Item = (usize, u32)> {
        let owners = self.head().owners.iter().map(|owner| owner.load(Ordering::Acquire) as u32);
        owners.enumerate().filter(|(_, pid)| *pid != 0)
    }

    pub fn slot(&self, index: usize) -> io::Result<Slot> {
        let offset = (HEAD_BYTES + index * SLOT_BYTES) as u64;
        let map = MmapOptions::new().offset(offset).len(SLOT_BYTES).map_raw(&self.file)?;
        Ok(Slot { index, map, ring: Ring::within(&self.file, offset + RING_OFFSET as u64)? })
    }

    /// The time at which another process found that the slot's owner had ended.
    pub fn gone_by(&self, slot: &Slot) -> Option<f64> {
        Some(f64::from_bits(self.head().gone_by[slot.index].load(Ordering::Relaxed))).filter(|seconds| *seconds > 0.0)
    }

    /// For a process that has gone.
    pub fn release(&self, slot: Slot) {
        // SAFETY: this zeroes the slot, and nothing borrows from a slot that we own.
        if unsafe { slot.map.unchecked_advise(UncheckedAdvice::Remove) }.is_ok() {
            self.head().owners[slot.index].store(0, Ordering::Release);
        }
    }
}

/// A line of a file, which is known by a hash of its path. Both are 0 for no line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
pub struct Place {
    pub file: i64,
    pub line: u32,
}

impl Place {
    /// In a native program a place is a stack, which is known by where it is in the log.
    pub fn stack(self) -> Option<u32> {
        u32::try_from(self.file.checked_neg()?).ok().filter(|at| *at > 0)
    }
}

fn is_of_helper(record: &Record) -> bool {
    record[0] >= 0 && record[1] == HELPER_STAMP
}

pub struct Slot {
    pub index: usize,
    map: MmapRaw,
    ring: Ring,
}

impl Slot {
    fn fields(&self) -> &SlotFields {
        // SAFETY: as for `SharedCounters::head`.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// Rises with each slot that is claimed; 0 until this one is complete.
    pub fn claim(&self) -> i64 {
        self.fields().claim.load(Ordering::Relaxed)
    }

    /// At the time of the claim.
    pub fn parent(&self) -> Option<u32> {
        Some(self.fields().parent.load(Ordering::Relaxed) as u32).filter(|pid| *pid != 0)
    }

    pub fn capabilities(&self) -> i64 {
        self.fields().capabilities.load(Ordering::Relaxed)
    }

    pub fn ask_for_check(&self) {
        self.fields().wants_check.store(1, Ordering::Relaxed);
    }

    pub fn iterations(&self, axis: usize) -> u64 {
        self.fields().iterations.get(axis).map_or(0, |count| count.load(Ordering::Relaxed) as u64)
    }

    pub fn has_iterations(&self) -> bool {
        (0..AXES).any(|axis| self.iterations(axis) > 0)
    }

    pub fn is_drained(&self) -> bool {
        !self.has_iterations() || self.ring.is_empty()
    }

    pub fn peak(&self, is_on_device: bool, above_bytes: i64) -> Option<RawPeak> {
        self.ring.peak(is_on_device, above_bytes)
    }

    /// What its loop has sent since the last call.
    pub fn loop_entries(&self) -> impl Iterator<Item = RingEntry> {
        std::iter::from_fn(|| self.ring.pop()).filter(|record| !is_of_helper(record)).map(RingEntry::from)
    }

    /// What it has logged since the last call, before any loop of its own began.
    pub fn helper_entries(&self) -> impl Iterator<Item = RingEntry> {
        std::iter::from_fn(|| self.ring.pop_if(is_of_helper)).map(RingEntry::from)
    }

    /// Since the process began. A child that frees what it inherited does not go below 0.
    pub fn live(&self) -> LiveBytes {
        self.sum(|lane| &lane.live)
    }

    /// Since the last call.
    pub fn has_allocated(&self) -> bool {
        self.fields().counts.iter().map(|lane| lane.has_allocated.swap(0, Ordering::Relaxed)).sum::<i64>() != 0
    }

    pub fn place_of(&self, site: Site) -> Place {
        let [file, rest] = self.fields().names[usize::from(site)].each_ref().map(|word| word.load(Ordering::Relaxed));
        Place { file, line: rest as u32 }
    }

    pub fn sites(&self) -> impl Iterator<Item = (Site, LiveBytes)> {
        let count = (self.fields().site_count.load(Ordering::Acquire) as usize).min(SITES);
        (1..count).map(|site| (site as Site, self.sum(|lane| &lane.by_site[site])))
    }

    fn sum(&self, part: impl Fn(&Lane) -> &Layers) -> LiveBytes {
        let of_layer = |at: usize| self.fields().counts.iter().map(|lane| part(lane)[at].load(Ordering::Relaxed)).sum();
        let [tensor, heap, device_tensor] = [0, 1, 2].map(of_layer);
        LiveBytes { tensor, heap, device_tensor }.at_least_zero()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Axis;
    use crate::native::layouts::{assert_c_agrees, same_fields};

    #[test]
    fn c_has_the_same_layout() {
        let head = same_fields!("struct head", Head: claims, spare_bytes, searcher, searched, is_forking, searched_pace, iterations_wanted, requests, bounds, owners, rows, gone_by);
        let lane = same_fields!("struct lane", Lane: has_allocated, live, by_site);
        // The ring follows these in C.
        let [_, slot @ ..] = same_fields!(
            "struct slot", SlotFields: claim, parent, capabilities, wants_check, site_count, search_microseconds, iterations, names, counts
        );
        let number_of = |axis| Axis::OF_PROGRAMS.iter().position(|own| *own == axis).unwrap();
        let numbers = [
            ("offsetof(struct slot, ring)", RING_OFFSET),
            ("offsetof(struct site_name, line)", 8),
            ("IDLE", IDLE as usize),
            ("HELPER_STAMP", HELPER_STAMP as usize),
            ("SLOTS", SLOTS),
            ("HEAD_BYTES", HEAD_BYTES),
            ("SLOT_BYTES", SLOT_BYTES),
            ("AXIS_SHIFT", AXIS_SHIFT as usize),
            ("CLOCK_AXIS", number_of(Axis::Clock)),
            ("MARKER_AXIS", number_of(Axis::Marker)),
            ("BACKWARD_AXIS", number_of(Axis::Backward)),
            ("PATTERN_AXIS", number_of(Axis::Operators)),
            ("MIN_PATTERN_SAMPLES", MIN_PATTERN_SAMPLES),
            ("TL_CANNOT_UNWIND", CANNOT_UNWIND as usize),
            ("TL_IS_NATIVE", IS_NATIVE as usize),
            ("TL_HAS_OWN_ALLOCATOR", HAS_OWN_ALLOCATOR as usize),
            ("TICKS_PER_SECOND", (1.0 / Axis::SECONDS_PER_TICK) as usize),
            ("MIN_LOOP_ITERATIONS", MIN_LOOP_ITERATIONS as usize),
            ("TL_COUNTS_HEAP", COUNTS_HEAP as usize),
            ("TL_COUNTS_TENSORS", COUNTS_TENSORS as usize),
            ("TL_MISSES_OBJECTS", MISSES_OBJECTS as usize),
            ("TL_LACKED_ROOM_TO_SEARCH", LACKED_ROOM_TO_SEARCH as usize),
            ("TL_MISSED_TURN_TO_SEARCH", MISSED_TURN_TO_SEARCH as usize),
        ];
        let numbers = numbers.map(|(name, value)| (name.to_owned(), value as i64));
        assert_c_agrees("injected/counter.c", head.into_iter().chain(lane).chain(slot).chain(numbers));
    }
}
