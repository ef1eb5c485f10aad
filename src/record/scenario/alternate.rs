//! Times one case on two builds, in pairs of fresh processes that take turns.
//!
//! Beside a busy neighbour the median of a process's times moves by far more than 10%, while its
//! fastest hold. But the fastest *step* hides what only some steps do. So every process runs the
//! same stretch of steps several times, from the same seed, and each short batch of the stretch
//! counts with its fastest time. What is left is luck with a process's memory layout, which only
//! more processes average out.

use std::time::Instant;

use super::process::Worker;
use super::timing::{WARM_UP_STEPS, batches};
use super::{Case, Limits, Runtime};
use crate::model::Stop;
use crate::native::messages::Pass;

const STRETCH_SECONDS: f64 = 0.015;
/// Slower steps get a longer stretch, up to this many steps or seconds.
const AMPLE_STEPS: f64 = 32.0;
const LONG_STRETCH_SECONDS: f64 = 0.05;
/// Short enough that most batches escape the scheduler.
const BATCH_SECONDS: f64 = 0.0005;
const MIN_TURNS: usize = 3;
const MAX_TURNS: usize = 12;
const SECONDS_PER_PAIR: f64 = 0.4;
/// Steps that seem too slow for an ample stretch are paced so often, unless they take this long.
const MAX_PACINGS: usize = 4;
const SURELY_SLOW_SECONDS: f64 = 0.5;

/// Which of the two builds stopped, and why.
pub type Failed = (usize, Stop);

pub struct Alternation<'a> {
    runtimes: [&'a Runtime; 2],
    case: &'a Case,
    limits: Limits,
    stretch: Stretch,
    /// Not if idle threads of the one would spin on the other's cores, or both might not fit in memory or on the GPU.
    takes_turns: bool,
    pairs: usize,
}

/// The steps that are timed: the same on both builds.
#[derive(Clone, Copy)]
struct Stretch {
    warm_up: u64,
    batches: u64,
    batch_size: u64,
}

impl Stretch {
    fn new(seconds_per_step: f64, iterations: u64) -> Stretch {
        let fitting = |seconds: f64| seconds / seconds_per_step;
        let warm_up = WARM_UP_STEPS.min(iterations - 1).min(fitting(LONG_STRETCH_SECONDS) as u64 + 1);
        let wanted = fitting(STRETCH_SECONDS).max(fitting(LONG_STRETCH_SECONDS).min(AMPLE_STEPS));
        let steps = (wanted as u64).clamp(1, iterations - warm_up);
        let batch_size = (fitting(BATCH_SECONDS) as u64).clamp(1, steps);
        Stretch { warm_up, batches: steps / batch_size, batch_size }
    }

    fn steps(self) -> u64 {
        self.batches * self.batch_size
    }

    /// Starts the scenario over, and lowers each batch's time if it was faster.
    fn run(self, worker: &mut Worker, fastest: &mut [f64]) -> Result<(), Stop> {
        let lifetime = self.warm_up + self.steps();
        batches(worker, 1, self.warm_up, lifetime)?;
        let times = batches(worker, self.batches, self.batch_size, lifetime)?;
        fastest.iter_mut().zip(times).for_each(|(fastest, seconds)| *fastest = fastest.min(seconds));
        Ok(())
    }
}

impl<'a> Alternation<'a> {
    pub fn new(runtimes: [&'a Runtime; 2], case: &'a Case, limits: Limits) -> Result<Alternation<'a>, Failed> {
        let iterations = case.variant.iterations.unwrap_or(u64::MAX);
        let (mut slowest, mut resident_bytes) = (0f64, 0);
        for (side, mut worker) in start(runtimes, case, limits)?.into_iter().enumerate() {
            slowest = slowest.max(pace(&mut worker, iterations).map_err(|stop| (side, stop))?);
            resident_bytes += worker.resident_bytes();
        }
        let has_gpu = runtimes.iter().any(|runtime| runtime.placement(case).is_gpu());
        let takes_turns = case.variant.threads == 1 && !has_gpu && resident_bytes < limits.max_memory_bytes / 2;
        Ok(Alternation { runtimes, case, limits, stretch: Stretch::new(slowest, iterations), takes_turns, pairs: 0 })
    }

    /// Seconds per step on each build.
    pub fn next_pair(&mut self) -> Result<[f64; 2], Failed> {
        let mut workers: Vec<_> = start(self.runtimes, self.case, self.limits)?.into_iter().enumerate().collect();
        workers.rotate_left(self.pairs % 2);
        self.pairs += 1;
        let mut fastest = [0, 1].map(|_| vec![f64::INFINITY; self.stretch.batches as usize]);
        while !workers.is_empty() {
            let together = if self.takes_turns { 2 } else { 1 };
            let mut running: Vec<_> = workers.drain(..together).collect();
            let (started, seconds) = (Instant::now(), SECONDS_PER_PAIR * together as f64 / 2.0);
            let goes_on = |turn: &usize| *turn < MIN_TURNS || started.elapsed().as_secs_f64() < seconds;
            for _ in (0..MAX_TURNS).take_while(goes_on) {
                for (side, worker) in &mut running {
                    worker.allow(self.limits.timeout);
                    self.stretch.run(worker, &mut fastest[*side]).map_err(|stop| (*side, stop))?;
                }
            }
        }
        Ok(fastest.map(|batches| batches.iter().sum::<f64>() / self.stretch.steps() as f64))
    }
}

/// Both have loaded libtorch when this returns, so neither disturbs the other's timing with that.
fn start(runtimes: [&Runtime; 2], case: &Case, limits: Limits) -> Result<[Worker; 2], Failed> {
    let start = |side: usize| Worker::start(runtimes[side], case, limits, Pass::Timing).map_err(|stop| (side, stop));
    let mut workers = [start(0)?, start(1)?];
    for (side, worker) in workers.iter_mut().enumerate() {
        worker.wait_until_loaded().map_err(|stop| (side, stop))?;
    }
    Ok(workers)
}

/// Roughly, the seconds that a warm step takes.
fn pace(worker: &mut Worker, iterations: u64) -> Result<f64, Stop> {
    let mut time = |steps| Ok::<_, Stop>(batches(worker, 1, steps, iterations)?.iter().sum::<f64>());
    time(WARM_UP_STEPS.min(iterations))?;
    pace_by(time, iterations)
}

/// One wait for a busy core would make quick steps seem slow, and their stretch too short for what only some steps do.
fn pace_by<E>(mut time: impl FnMut(u64) -> Result<f64, E>, iterations: u64) -> Result<f64, E> {
    let mut fastest = f64::INFINITY;
    for _ in 0..MAX_PACINGS {
        let (mut steps, mut seconds) = (1, time(1)?);
        while seconds < STRETCH_SECONDS && steps < iterations {
            seconds += time(steps)?;
            steps *= 2;
        }
        fastest = fastest.min(seconds / steps as f64);
        if !(LONG_STRETCH_SECONDS / AMPLE_STEPS..SURELY_SLOW_SECONDS).contains(&fastest) {
            break;
        }
    }
    Ok(fastest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wait_for_a_busy_core_does_not_shorten_the_stretch() {
        let mut waits = [0.04].into_iter();
        let pace = pace_by(|steps| Ok::<_, ()>(steps as f64 * 1e-4 + waits.next().unwrap_or(0.0)), 1000);
        assert!(Stretch::new(pace.unwrap(), 1000).steps() >= 100);
    }

    #[test]
    fn a_stretch_has_a_step_and_stays_within_the_iterations_of_its_scenario() {
        for iterations in [1, 2, 3, 4, 5, 200, u64::MAX] {
            for seconds_per_step in [1e-8, 1e-6, 1e-3, 0.04, 30.0] {
                let stretch = Stretch::new(seconds_per_step, iterations);
                assert!(stretch.steps() >= 1 && stretch.warm_up + stretch.steps() <= iterations);
                assert!(stretch.warm_up > 0 || iterations == 1);
            }
        }
    }
}
