//! The two timing passes: bare time, and the profile by statement and kernel.

use std::hint::black_box;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;

use super::call;
use super::clock::StepClock;
use crate::engine::Session;
use crate::engine::tracer::LineTime;
use crate::model::{KernelTime, StatementTime, Stop};
use crate::native::messages::{Profile, Reply, Seen};
use crate::native::wire::{Inputs, Output};
use crate::native::{cuda, probe};

/// Some microseconds in all.
const CALIBRATION_ROUNDS: usize = 2000;

pub struct Timer {
    pub(super) session: &'static mut Session,
    /// The next step's `i`; `u64::MAX` when `setup` is due.
    iteration: u64,
    is_on_gpu: bool,
    /// The GPU, until the first request: a worker that only waits must not hold a context on it.
    gpu_to_select: Option<i8>,
    device_bytes: &'static AtomicI64,
}

impl Timer {
    pub fn new(session: &'static mut Session, gpu: Option<i8>, device_bytes: &'static AtomicI64) -> Timer {
        Timer { session, iteration: u64::MAX, is_on_gpu: gpu.is_some(), gpu_to_select: gpu, device_bytes }
    }

    pub(super) fn set_up(&mut self) -> Result<(), Stop> {
        self.gpu_to_select.take().map_or(Ok(()), cuda::select)?;
        self.session.set_up()?;
        self.wait_for_gpu()
    }

    /// A launch returns at once, so no clock is read before this.
    pub(super) fn wait_for_gpu(&self) -> Result<(), Stop> {
        Ok(if self.is_on_gpu { cuda::synchronize() } else { Ok(()) }?)
    }

    pub fn time(&mut self, count: usize, size: u64, lifetime: u64) -> Result<Vec<f64>, Stop> {
        let times =
            (0..count).map(|_| Ok(self.time_batch(size, lifetime)?.as_secs_f64())).collect::<Result<_, Stop>>()?;
        if self.is_on_gpu && self.gpu_to_select.is_none() {
            self.device_bytes.store(cuda::allocator_stats()?.reserved, Ordering::Relaxed);
        }
        Ok(times)
    }

    pub fn time_steps(&mut self, count: usize, size: u64, lifetime: u64, keeps_result: bool) -> Result<Reply, Stop> {
        self.start_over_if_due(lifetime)?;
        let (mut times, before) = (Vec::with_capacity(count), calibration_loop());
        let mut clock = StepClock::start();
        for _ in 0..count {
            let steps = self.iteration..self.iteration + size;
            self.iteration = steps.end;
            steps.into_iter().try_for_each(|iteration| self.session.step_and(iteration, keeps_result))?;
            times.push(clock.lap());
        }
        // Waiting after each step would keep the host from running ahead, as it does in a real loop.
        if self.is_on_gpu {
            self.wait_for_gpu()?;
            let share = clock.lap() / count as f64;
            times.iter_mut().for_each(|seconds| *seconds += share);
            self.device_bytes.store(cuda::allocator_stats()?.reserved, Ordering::Relaxed);
        }
        Ok(Reply::TimedSteps(times, before.max(calibration_loop())))
    }

    pub fn describe(&mut self, variables: &[(String, u64)]) -> Vec<Vec<Seen>> {
        let describe = |(path, blocks): &(String, u64)| {
            self.session.describe(path, *blocks).and_then(|rows| serde_json::from_value(rows).ok()).unwrap_or_default()
        };
        variables.iter().map(describe).collect()
    }

    fn start_over_if_due(&mut self, lifetime: u64) -> Result<(), Stop> {
        if self.iteration >= lifetime {
            self.set_up()?;
            self.iteration = 0;
        }
        Ok(())
    }

    /// Any `setup` in between is left out.
    fn time_batch(&mut self, mut steps: u64, lifetime: u64) -> Result<Duration, Stop> {
        let mut elapsed = Duration::ZERO;
        while steps > 0 {
            self.start_over_if_due(lifetime)?;
            let end = lifetime.min(self.iteration.saturating_add(steps));
            let started = Instant::now();
            (self.iteration..end).try_for_each(|iteration| self.session.step(iteration))?;
            self.wait_for_gpu()?;
            elapsed += started.elapsed();
            steps -= end - self.iteration;
            self.iteration = end;
        }
        Ok(elapsed)
    }

    pub fn profile(&mut self, max_iterations: u64, seconds: f64) -> Result<Profile, Stop> {
        self.set_up()?;
        self.iteration = u64::MAX;
        self.session.tracer().start_profile(self.is_on_gpu);
        call("start_profile")?;
        let (started, mut iterations) = (Instant::now(), 0);
        while iterations < max_iterations && (iterations == 0 || started.elapsed().as_secs_f64() < seconds) {
            self.session.step(iterations)?;
            if self.is_on_gpu {
                probe::call("collect_device_times", &Inputs::new())?;
            }
            iterations += 1;
        }
        let outputs = probe::call("stop_profile", &Inputs::new()).context("cannot end the profile")?;
        let times = self.session.tracer().statements.take().unwrap_or_default();

        let statement = |(line, time): (u32, LineTime)| StatementTime {
            line,
            calls: time.calls,
            self_seconds: time.own.as_secs_f64(),
            total_seconds: time.total.as_secs_f64(),
        };
        let mut statements: Vec<_> = times.by_line.into_iter().map(statement).collect();
        statements.sort_by_key(|statement| statement.line);
        let mut kernels: Vec<_> = outputs
            .split(|output| matches!(output, Output::List(_)))
            .filter_map(|row| kernel(row, self.is_on_gpu))
            .collect();
        kernels.sort_by(|a, b| b.own_seconds().total_cmp(&a.own_seconds()));
        Ok(Profile { iterations, kernels, statements })
    }
}

/// The seconds of a fixed loop, which say how much of its core this process has just now. It keeps
/// the core's units full, so it slows as much as anything when a neighbour runs on the same one.
pub fn calibration_loop() -> f64 {
    let time = |_| {
        let (started, mut lanes) = (Instant::now(), [1u64, 2, 3, 4, 5, 6, 7, 8]);
        for _ in 0..CALIBRATION_ROUNDS {
            lanes.iter_mut().for_each(|lane| *lane = black_box(lane.rotate_left(7) ^ (*lane >> 3)));
        }
        started.elapsed().as_secs_f64()
    };
    (0..2).map(time).fold(f64::INFINITY, f64::min)
}

fn kernel(row: &[Output], is_on_gpu: bool) -> Option<KernelTime> {
    let [Output::Int(line), Output::Text(name), Output::Int(calls), times @ ..] = row else { return None };
    let seconds = |at: usize| {
        if let Some(Output::Int(nanoseconds)) = times.get(at) { Some(*nanoseconds.max(&0) as f64 / 1e9) } else { None }
    };
    Some(KernelTime {
        kernel: name.clone(),
        line: *line as u32,
        calls: *calls as u64,
        self_seconds: seconds(0)?,
        total_seconds: seconds(1)?,
        device_self_seconds: seconds(2).filter(|_| is_on_gpu),
        device_total_seconds: seconds(3).filter(|_| is_on_gpu),
    })
}
