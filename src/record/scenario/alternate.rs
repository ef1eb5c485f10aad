//! Times one case on two targets, in a pair of fresh processes that take turns.
//!
//! A machine's speed wanders from second to second. So both processes go through all of the case's iterations
//! together, in short slices, and whatever slows the one slows the other too. What is left is luck with a process's
//! memory layout, which only more processes average out.

use serde::{Deserialize, Serialize};

use super::passes::Timed;
use super::{Case, Limits, Runtime};
use crate::model::{StepTimes, Stop};

/// Long enough that the other process has not cooled the caches for most of it.
const SLICE_SECONDS: f64 = 0.02;
const MAX_PASSES: usize = 11;
/// A process makes passes for this long, and for longer if it has made too few.
const SECONDS_OF_PASSES: f64 = 0.1;
const AMPLE_PASSES: usize = 3;
const SECONDS_FOR_AMPLE_PASSES: f64 = 0.4;

/// Which of the two sides stopped, and why.
pub type Failed = (usize, Stop);

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub runtime: &'a Runtime,
    pub case: &'a Case,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pair {
    pub times: [StepTimes; 2],
    /// The seconds of each slice on both sides. Empty if the two did not take turns.
    pub slices: Vec<[f64; 2]>,
    /// What it took to measure, with the start of its processes.
    pub cost_seconds: f64,
}

impl Side<'_> {
    /// Not if its idle threads would spin on the other's cores, or if both would need the GPU.
    pub(super) fn can_share_machine(self) -> bool {
        self.case.variant.threads == 1 && !self.runtime.placement(self.case).is_gpu()
    }
}

/// `first` is the side that begins.
pub fn time_pair(sides: [Side; 2], limits: Limits, iterations: u64, first: usize) -> Result<Pair, Failed> {
    let start = |at: usize| Ok((at, Timed::start(sides[at], limits, iterations, None).map_err(|stop| (at, stop))?));
    time_all(vec![start(first)?, start(1 - first)?], |_, _| Ok(()))
}

/// Takes one process or two, each with its side. `finish` gets each one once it has made its passes.
pub(super) fn time_all<'a>(
    mut waiting: Vec<(usize, Timed<'a>)>,
    mut finish: impl FnMut(usize, Timed<'a>) -> Result<(), Stop>,
) -> Result<Pair, Failed> {
    // So that neither disturbs the other's timing by loading libtorch.
    for (side, timed) in &mut waiting {
        timed.worker.wait_until_loaded().map_err(|stop| (*side, stop))?;
    }
    let (side, first) = &mut waiting[0];
    first.advance(0, 1).map_err(|stop| (*side, stop))?;
    let both_fit = first.warm_bytes < first.limits.max_memory_bytes / 4;
    let takes_turns = both_fit && waiting.iter().all(|(_, timed)| timed.side.can_share_machine());

    let (mut pair, mut passes) = (Pair::default(), None);
    while !waiting.is_empty() {
        let mut running = Vec::from_iter(waiting.drain(..if takes_turns { waiting.len() } else { 1 }));
        let mut made = 0;
        // More passes give lower times, so the second of two makes as many as the first.
        while made == 0 || passes.map_or_else(|| goes_on(&running, made), |wanted| made < wanted) {
            pair.slices.extend(make_pass(&mut running, made)?);
            made += 1;
        }
        passes = Some(made);
        for (side, timed) in running {
            pair.times[side] = timed.times();
            finish(side, timed).map_err(|stop| (side, stop))?;
        }
    }
    Ok(pair)
}

fn goes_on(running: &[(usize, Timed)], made: usize) -> bool {
    let limit = if made < AMPLE_PASSES { SECONDS_FOR_AMPLE_PASSES } else { SECONDS_OF_PASSES };
    made < MAX_PASSES && running.iter().all(|(_, timed)| timed.busy_seconds < limit && !timed.has_grown())
}

/// Returns the slices after the first step, if there are two sides.
fn make_pass(running: &mut [(usize, Timed)], pass: usize) -> Result<Vec<[f64; 2]>, Failed> {
    let (readings, mut slices, mut at, mut slower_seconds) = (running[0].1.readings, Vec::new(), 0, 0.0);
    while at < readings {
        // The pace so far says little of a step that is yet to come, so slices grow by degrees.
        let fitting = (SLICE_SECONDS * at.saturating_sub(1) as f64 / slower_seconds) as u64;
        let (end, mut seconds) = (readings.min(at + fitting.clamp(1, 4 * at + 1)), [0.0; 2]);
        for (side, timed) in running.iter_mut() {
            seconds[*side] = timed.advance(pass, end).map_err(|stop| (*side, stop))?;
        }
        if at > 0 {
            slower_seconds += seconds[0].max(seconds[1]);
            slices.extend((running.len() == 2).then_some(seconds));
        }
        at = end;
    }
    Ok(slices)
}
