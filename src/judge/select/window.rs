//! Finds the part of a curve in which the program was still at work.
//!
//! A verdict rests on the bytes that are never given back. A program gives everything back when it
//! exits, so with its teardown left in, any leak would look flat.

use crate::model::{Layer, LeftOut};
use crate::recording::{LogSample, Series};

/// A GPU that holds less has no process on it: a CUDA context alone takes more.
const IDLE_GPU_BYTES: f64 = 64.0 * 1024.0 * 1024.0;

/// A shorter use of a GPU, beside a longer one, is a program that came and went.
const MIN_BUSY_SAMPLES: usize = 8;

/// A process frees its memory over its last samples: at most so many, or this share of all.
const TEARDOWN_SAMPLES: usize = 3;
const TEARDOWN_SHARE: usize = 30;

/// A curve that rises again by more than this share of its fall is still at work.
const MAX_REBOUND: f64 = 0.1;

/// A logger outlives what it watches, so one series may hold several runs and the idle time between them.
pub fn while_running(series: Series) -> impl Iterator<Item = Series> {
    while_busy(series).into_iter().map(before_the_end)
}

fn is_card(series: &Series) -> bool {
    series.layer == Some(Layer::DeviceDriver) && series.has_unit
}

fn while_busy(run: Series) -> Vec<Series> {
    let is_use = |part: &&[LogSample]| {
        part.len() >= MIN_BUSY_SAMPLES && part.iter().any(|sample| sample.value >= 2.0 * IDLE_GPU_BYTES)
    };
    let parts: Vec<_> = run.samples.split(|sample| sample.value < IDLE_GPU_BYTES).filter(is_use).collect();
    if !is_card(&run) || parts.first().is_none_or(|part| part.len() == run.samples.len()) {
        return vec![run];
    }
    let busy = |part: &[LogSample]| {
        let mut series = Series { samples: part.to_vec(), ..run.clone() };
        let (from, to) = (run.axis.place(part[0].at), run.axis.place(part[part.len() - 1].at));
        series.notes.push(format!("Judged from {from} to {to}, while the GPU was in use."));
        series
    };
    parts.into_iter().map(busy).collect()
}

fn before_the_end(mut run: Series) -> Series {
    let length = idle_from(&run).unwrap_or(run.samples.len());
    let values = Vec::from_iter(run.samples[..length].iter().map(|sample| sample.value));
    let length = teardown_from(&values).filter(|_| !run.is_exact).unwrap_or(length);
    if length < run.samples.len() {
        run.left_out.push(LeftOut::Teardown { from: run.samples[length].at });
        run.samples.truncate(length);
        let end = run.axis.place(run.ends().1.at);
        run.notes.push(format!("Judged up to {end}: after that it falls, as when a program ends."));
    }
    run
}

/// Where it falls for good, far below all that it held since its start-up.
fn idle_from(run: &Series) -> Option<usize> {
    let (samples, before, idle) = (&run.samples, run.ends().0.value, run.ends().1.value);
    // A card keeps what other programs hold. A process that merely frees its data keeps more than a quarter.
    let share = match is_card(run) {
        true if idle <= before * 1.1 => 0.8,
        true => 0.5,
        false => 0.25,
    };
    let length = samples.iter().rposition(|sample| sample.value * share > idle)? + 1;
    let body = &samples[length / 4..length];
    let stayed_above = body.iter().all(|sample| sample.value * share > idle);
    // A sawtooth climbs again after its fall.
    let stays_idle =
        samples[length..].iter().rev().take((samples.len() - length).div_ceil(2)).all(|s| s.value >= idle * 0.8);
    (length >= MIN_BUSY_SAMPLES && stayed_above && stays_idle).then_some(length)
}

/// Where it falls for good from its highest level, and gives back most of what it had gained.
pub fn release_from(samples: &[f64]) -> Option<usize> {
    let top = (0..samples.len()).max_by(|a, b| samples[*a].total_cmp(&samples[*b]))?;
    let (gain, fall) = (samples[top] - samples[0], samples[top] - samples[samples.len() - 1]);
    let (mut lowest, mut rebound) = (f64::MAX, 0f64);
    for sample in &samples[top..] {
        lowest = lowest.min(*sample);
        rebound = rebound.max(sample - lowest);
    }
    (top >= MIN_BUSY_SAMPLES && gain > 0.0 && fall >= gain / 2.0 && rebound <= MAX_REBOUND * fall).then_some(top + 1)
}

/// Where its last few samples fall below all that came just before them.
pub fn teardown_from(samples: &[f64]) -> Option<usize> {
    let most = TEARDOWN_SAMPLES.max(samples.len() / TEARDOWN_SHARE);
    let start = samples.len().checked_sub(most + 1).filter(|start| *start >= MIN_BUSY_SAMPLES)?;
    let before = &samples[start - start / 4..=start];
    let lowest = before.iter().copied().fold(f64::MAX, f64::min);
    let falling = samples[start..].windows(2).rev().take_while(|pair| pair[1] <= pair[0]).count();
    let top = samples.len() - 1 - falling;
    let range = samples[top] - lowest;
    let length = top + samples[top..].partition_point(|sample| *sample >= samples[top]);
    (samples[samples.len() - 1] < lowest - range.abs() / 2.0).then_some(length)
}

/// What a loop's helper processes add to one sample.
#[derive(Clone, Copy)]
pub struct Helpers {
    pub count: usize,
    pub bytes: i64,
}

/// Where a helper began to exit that had been there for over half of the run, if none took its place. A producer ends
/// as many iterations before its consumer as their queue holds.
pub fn exit_of_helper(samples: &[Helpers]) -> Option<usize> {
    let half = samples.len() / 2;
    let lasting = samples[half / 2..=half.min(samples.len().checked_sub(1)?)].iter().map(|own| own.count).min()?;
    let gone = samples.iter().rposition(|own| own.count >= lasting)? + 1;
    // It may have freed its memory some samples before.
    (half..gone).max_by_key(|at| samples[*at].bytes).map(|top| top + 1).filter(|_| gone < samples.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_has_exited_only_if_it_lasted_and_none_replaces_it() {
        let exit = |each: fn(i64) -> (usize, i64)| {
            exit_of_helper(&Vec::from_iter((0..200).map(each).map(|(count, bytes)| Helpers { count, bytes })))
        };
        assert_eq!(exit(|at| if at < 192 { (2, 100 * at) } else { (1, at % 2) }), Some(192));
        assert_eq!(exit(|at| ((at < 150).into(), if at < 145 { 100 * at } else { 7 })), Some(145));
        assert_eq!(exit(|at| ((at < 80).into(), 100)), None);
        assert_eq!(exit(|at| ((at != 190).into(), 100 * (at % 190))), None);
        assert_eq!(exit(|at| (1, if at < 192 { 100 * at } else { 0 })), None);
        assert_eq!(exit(|_| (0, 0)), None);
        assert_eq!(exit_of_helper(&[]), None);
    }
}
