//! The parts of a track in which a program ran.
//!
//! A logger outlives what it watches. The verdict looks at the bytes that are never given back, so
//! it would call a leak flat that ends with the program's death.

use super::Options;
use super::meaning::FREE;
use super::series::{Axis, Series};
use super::track::{Sample, Track};
use crate::units;
use crate::verdict::Layer;

/// A GPU that holds less has no process on it: a CUDA context alone takes more.
const IDLE_GPU_BYTES: f64 = 64.0 * 1024.0 * 1024.0;

/// A shorter use of a GPU, beside a longer one, is a program that came and went.
const FEWEST_BUSY_SAMPLES: usize = 8;

/// A process frees its memory over its last samples: at most so many, or this share of all.
const TEARDOWN_SAMPLES: usize = 3;
const TEARDOWN_SHARE: usize = 30;

/// One series for each run, with seconds counted from `origin`.
pub fn stretches(mut whole: Series, track: Track, origin: f64, options: &Options) -> Vec<Series> {
    if track.epochs_joined > 0 {
        let times = units::count(track.epochs_joined);
        whole.notes.push(format!("Its iterations start over within a run ({times} in all), and were counted on."));
    }
    let repeats: u64 = track.runs.iter().map(|run| run.repeats()).sum();
    if repeats > 0 {
        whole.notes.push(format!(
            "Rows that repeat the {} before them: {}. The lowest of each counts. If they are of different things, \
             name the column that tells them apart with --by.",
            if whole.axis == Axis::Seconds { "time" } else { "iteration" },
            units::count(repeats)
        ));
    }
    let is_free = whole.meaning.objection == Some(FREE);
    let mut all = Vec::new();
    for mut samples in track.runs.into_iter().map(|run| run.samples) {
        for sample in &mut samples {
            sample.seconds = sample.seconds.map(|seconds| seconds - origin);
            sample.at -= if whole.axis == Axis::Seconds { origin } else { 0.0 };
        }
        // Far from the origin, rounding can put neighbours in one place.
        samples.dedup_by_key(|sample| sample.at);
        samples.retain(|s| options.from.is_none_or(|from| s.at >= from) && options.until.is_none_or(|to| s.at <= to));
        let run = Series { samples, ..whole.clone() };
        match run.samples[..] {
            [] => {}
            _ if is_free => all.push(as_taken(run)),
            _ => all.extend(while_busy(run).into_iter().map(before_the_end)),
        }
    }
    if all.len() > 1 {
        all.iter_mut().zip(1..).for_each(|(series, number)| series.run = Some(number));
    }
    all
}

fn as_taken(mut free: Series) -> Series {
    let most = free.peak();
    for sample in &mut free.samples {
        (sample.value, sample.highest) = (most - sample.highest, most - sample.value);
    }
    free.notes.push("This is free memory, so what was judged is how far it lies below its highest value.".into());
    free
}

fn is_card(series: &Series) -> bool {
    series.meaning.layer == Some(Layer::DeviceDriver) && series.has_unit
}

fn while_busy(run: Series) -> Vec<Series> {
    let is_use = |part: &&[Sample]| {
        part.len() >= FEWEST_BUSY_SAMPLES && part.iter().any(|sample| sample.value >= 2.0 * IDLE_GPU_BYTES)
    };
    let parts: Vec<_> = run.samples.split(|sample| sample.value < IDLE_GPU_BYTES).filter(is_use).collect();
    if !is_card(&run) || parts.first().is_none_or(|part| part.len() == run.samples.len()) {
        return vec![run];
    }
    let busy = |part: &[Sample]| {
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
    let length = teardown_from(&values).filter(|_| !run.meaning.is_exact).unwrap_or(length);
    if length < run.samples.len() {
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
    // After a tooth of a sawtooth, the next one climbs.
    let stays_idle =
        samples[length..].iter().rev().take((samples.len() - length).div_ceil(2)).all(|s| s.value >= idle * 0.8);
    (length >= FEWEST_BUSY_SAMPLES && stayed_above && stays_idle).then_some(length)
}

/// Where its last few samples fall below all that came just before them.
pub fn teardown_from(samples: &[f64]) -> Option<usize> {
    let most = TEARDOWN_SAMPLES.max(samples.len() / TEARDOWN_SHARE);
    let start = samples.len().checked_sub(most + 1).filter(|start| *start >= FEWEST_BUSY_SAMPLES)?;
    let before = &samples[start - start / 4..=start];
    let lowest = before.iter().copied().fold(f64::MAX, f64::min);
    let falling = samples[start..].windows(2).rev().take_while(|pair| pair[1] <= pair[0]).count();
    let top = samples.len() - 1 - falling;
    let range = samples[top] - lowest;
    let length = top + samples[top..].partition_point(|sample| *sample >= samples[top]);
    (samples[samples.len() - 1] < lowest - range.abs() / 2.0).then_some(length)
}
