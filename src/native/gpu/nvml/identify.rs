//! Finds this process in NVML's list, without ever taking a neighbour for it.
//!
//! Looking for our pid fails in a container: NVML may give the host's numbers, so ours is absent or a
//! stranger's. Taking the entry that appears with our context fails when a neighbour starts at that moment,
//! and taking the one that grows with an allocation fails when a neighbour grows. So our entry is the only
//! one that appeared with the context and then follows each of several marker allocations up and down.

use std::hash::{BuildHasher, RandomState};

use super::card::{Card, Listing};

/// The driver's unit of allocation.
const PAGE_BYTES: u64 = 2 << 20;
/// A marker is 8 to 70 MiB: clear of the slack, and small enough for a busy card.
const MIN_PAGES: u64 = 4;
const MARKER_SIZES: u64 = 32;
const MARKERS: usize = 5;
/// Room for the driver's own bookkeeping to grow or shrink with a marker.
const SLACK_BYTES: u64 = PAGE_BYTES;

/// NVML's pid for this process, or why that is not certain. `before` dates from before the context existed.
/// `hold` says whether it succeeded, and is left at 0.
pub fn own_entry(card: &Card, before: &Listing, mut hold: impl FnMut(u64) -> bool) -> Result<u32, String> {
    let mut low = card.compute_processes()?;
    // An MPS server that started for us would pass every test below, and later take on other clients.
    if card.has_mps_clients() {
        return Err("the GPU is shared through MPS".into());
    }
    let mut candidates = newcomers(before, &low)?;
    for marker in markers() {
        let high = hold(marker).then(|| card.compute_processes());
        let is_released = hold(0);
        let high = high.filter(|_| is_released).ok_or("the GPU is too full to tell this process from others")??;
        let after = card.compute_processes()?;
        candidates.retain(|pid| differs_by(marker, *pid, &low, &high) && differs_by(marker, *pid, &after, &high));
        low = after;
    }
    match candidates[..] {
        [pid] => Ok(pid),
        [] => Err("no process that NVML lists follows this one's allocations".into()),
        _ => Err("several processes that NVML lists follow this one's allocations".into()),
    }
}

fn newcomers(before: &Listing, now: &Listing) -> Result<Vec<u32>, String> {
    let grown: Vec<u32> = now.pids().filter(|pid| now.count_of(*pid) > before.count_of(*pid)).collect();
    if grown.is_empty() {
        return Err("NVML does not list this process, as happens in containers".into());
    }
    if !now.has_figures() {
        return Err("NVML gives no memory figure for each process, as happens under WSL".into());
    }
    let alone: Vec<u32> = grown.into_iter().filter(|pid| now.count_of(*pid) == 1).collect();
    if alone.is_empty() {
        return Err("NVML lists several processes under one id, as happens in containers".into());
    }
    Ok(alone)
}

/// Random, or another torchleak that starts at the same moment would make the same moves.
fn markers() -> impl Iterator<Item = u64> {
    let random = RandomState::new();
    (0..MARKERS).map(move |round| (MIN_PAGES + random.hash_one(round) % MARKER_SIZES) * PAGE_BYTES)
}

fn differs_by(marker: u64, pid: u32, low: &Listing, high: &Listing) -> bool {
    let figures = low.bytes_of(pid).zip(high.bytes_of(pid));
    figures.is_some_and(|(low, high)| (high - low).abs_diff(marker as i64) <= SLACK_BYTES)
}
