//! Times a case's steps inside a worker that has no probes in the way.

use std::time::Duration;

use super::process::{Worker, unexpected};
use super::{Case, Limits, Runtime};
use crate::model::{Batch, Stop};
use crate::native::messages::{Pass, Profile, Reply, Request};

/// `run` spends about this long on each of bare time and the profile.
const SECONDS_PER_PASS: f64 = 0.1;
const BATCHES: u64 = 10;
/// The first step sets up kernels and threads, the second often optimizer state.
pub(super) const WARM_UP_STEPS: u64 = 3;
/// A worker that has gained this much is replaced: starting a scenario over does not free a cycle.
const MAX_GROWTH_BYTES: u64 = 512 << 20;

pub struct Timer {
    runtime: Runtime,
    case: Case,
    limits: Limits,
    /// The steps that one `setup` is followed by.
    lifetime: u64,
    /// Started ahead of time, and not yet used.
    spare: Option<Worker>,
    /// With its bytes on the host and the GPU once warm.
    worker: Option<(Worker, u64)>,
    last_warm_up_seconds: f64,
}

impl Timer {
    pub fn new(runtime: &Runtime, case: &Case, limits: Limits, lifetime: u64, spare: Option<Worker>) -> Timer {
        Timer {
            runtime: runtime.clone(),
            case: case.clone(),
            limits,
            lifetime: lifetime.max(1),
            spare,
            worker: None,
            last_warm_up_seconds: 0.0,
        }
    }

    fn warm_worker(&mut self) -> Result<&mut Worker, Stop> {
        let most_growth = MAX_GROWTH_BYTES.min(self.limits.max_memory_bytes / 8);
        self.worker.take_if(|(worker, warm_bytes)| {
            worker.resident_bytes() + worker.device_bytes() > *warm_bytes + most_growth
        });
        let (worker, _) = match &mut self.worker {
            Some(warm) => warm,
            vacant => {
                let start = || Worker::start(&self.runtime, &self.case, self.limits, Pass::Timing);
                let mut worker = self.spare.take().map_or_else(start, Ok)?;
                let times = batches(&mut worker, WARM_UP_STEPS.min(self.lifetime), 1, self.lifetime)?;
                self.last_warm_up_seconds = times.last().copied().unwrap_or_default();
                let warm_bytes = worker.resident_bytes() + worker.device_bytes();
                vacant.insert((worker, warm_bytes))
            }
        };
        worker.allow(self.limits.timeout);
        Ok(worker)
    }

    /// The time of so many steps, for criterion.
    pub fn time(&mut self, mut steps: u64) -> Result<Duration, Stop> {
        let (mut seconds, lifetime) = (0.0, self.lifetime);
        while steps > 0 {
            let size = steps.min(self.lifetime);
            seconds += batches(self.warm_worker()?, 1, size, lifetime)?.iter().sum::<f64>();
            steps -= size;
        }
        Ok(Duration::from_secs_f64(seconds))
    }

    /// Fastest first.
    pub fn some_batches(&mut self) -> Result<Vec<Batch>, Stop> {
        self.warm_worker()?;
        let affordable = (SECONDS_PER_PASS / self.last_warm_up_seconds) as u64;
        let steps = affordable.min(self.lifetime.saturating_sub(WARM_UP_STEPS)).max(1);
        let (count, lifetime) = (BATCHES.min(steps), self.lifetime);
        let request = Request::TimeWithCalibration { count: count as usize, size: steps / count, lifetime };
        let Reply::TimedWithCalibration(times) = self.warm_worker()?.ask(&request)? else { return Err(unexpected()) };
        let batch = |(seconds, calibration_seconds)| Batch {
            seconds_per_iteration: seconds / (steps / count) as f64,
            calibration_seconds,
        };
        let mut batches: Vec<_> = times.into_iter().map(batch).collect();
        batches.sort_by(|a, b| a.seconds_per_iteration.total_cmp(&b.seconds_per_iteration));
        Ok(batches)
    }

    pub fn profile(&mut self) -> Result<Profile, Stop> {
        let request = Request::Profile { iterations: self.lifetime, seconds: SECONDS_PER_PASS };
        match self.warm_worker()?.ask(&request)? {
            Reply::Profiled(profile) => Ok(profile),
            _ => Err(unexpected()),
        }
    }
}

pub(super) fn batches(worker: &mut Worker, count: u64, size: u64, lifetime: u64) -> Result<Vec<f64>, Stop> {
    match worker.ask(&Request::Time { count: count as usize, size, lifetime })? {
        Reply::Timed(seconds) => Ok(seconds),
        _ => Err(unexpected()),
    }
}
