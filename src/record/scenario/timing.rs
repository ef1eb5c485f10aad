//! Times a case's steps for criterion, inside a worker that has no probes in the way.

use std::time::Duration;

use super::passes::has_grown;
use super::process::{Worker, unexpected};
use super::{Case, Limits, Runtime};
use crate::model::Stop;
use crate::native::messages::{Pass, Reply, Request};

/// The first step sets up kernels and threads, the second often optimizer state.
const WARM_UP_STEPS: u64 = 3;

pub struct Timer {
    runtime: Runtime,
    case: Case,
    limits: Limits,
    /// The steps that one `setup` is followed by.
    lifetime: u64,
    /// With its bytes on the host and the GPU once warm.
    worker: Option<(Worker, u64)>,
}

impl Timer {
    pub fn new(runtime: &Runtime, case: &Case, limits: Limits, lifetime: u64) -> Timer {
        Timer { runtime: runtime.clone(), case: case.clone(), limits, lifetime: lifetime.max(1), worker: None }
    }

    fn warm_worker(&mut self) -> Result<&mut Worker, Stop> {
        self.worker.take_if(|(worker, warm_bytes)| has_grown(worker, *warm_bytes, self.limits));
        let (worker, _) = match &mut self.worker {
            Some(warm) => warm,
            vacant => {
                let mut worker = Worker::start(&self.runtime, &self.case, self.limits, Pass::Timing)?;
                batch(&mut worker, WARM_UP_STEPS.min(self.lifetime), self.lifetime)?;
                let warm_bytes = worker.resident_bytes() + worker.device_bytes();
                vacant.insert((worker, warm_bytes))
            }
        };
        worker.allow(self.limits.timeout);
        Ok(worker)
    }

    pub fn time(&mut self, mut steps: u64) -> Result<Duration, Stop> {
        let (mut seconds, lifetime) = (0.0, self.lifetime);
        while steps > 0 {
            let size = steps.min(self.lifetime);
            seconds += batch(self.warm_worker()?, size, lifetime)?;
            steps -= size;
        }
        Ok(Duration::from_secs_f64(seconds))
    }
}

fn batch(worker: &mut Worker, size: u64, lifetime: u64) -> Result<f64, Stop> {
    match worker.ask(&Request::Time { count: 1, size, lifetime })? {
        Reply::Timed(seconds) => Ok(seconds.iter().sum()),
        _ => Err(unexpected()),
    }
}
