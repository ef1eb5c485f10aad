//! Times every step of a case in one worker, in one or more passes over all of its iterations.

use std::time::Instant;

use super::outputs::Inspector;
use super::process::{Worker, unexpected};
use super::{Limits, Side};
use crate::judge::times;
use crate::model::{Batch, StepTimes, Stop};
use crate::native::messages::{Pass, Reply, Request};
use crate::util::statistics::median;

/// With more iterations than this, one reading of the clock covers several.
const MAX_READINGS: u64 = 1 << 16;
/// A worker that has gained this much is used no further: starting a scenario over does not free a cycle.
const MAX_GROWTH_BYTES: u64 = 512 << 20;

pub struct Timed<'a> {
    pub side: Side<'a>,
    pub worker: Worker,
    pub limits: Limits,
    /// In each pass.
    pub readings: u64,
    size: u64,
    passes: Vec<Vec<f64>>,
    calibrations: Vec<Vec<f64>>,
    /// It looks during the first pass.
    pub inspector: Option<Inspector>,
    /// Spent on `setup` and on steps.
    pub busy_seconds: f64,
    /// After the first step.
    pub warm_bytes: u64,
}

impl<'a> Timed<'a> {
    /// `spare` is a timing worker that was started ahead of time.
    pub fn start(side: Side<'a>, limits: Limits, iterations: u64, spare: Option<Worker>) -> Result<Timed<'a>, Stop> {
        let worker = spare.map_or_else(|| Worker::start(side.runtime, side.case, limits, Pass::Timing), Ok)?;
        let size = iterations.div_ceil(MAX_READINGS).max(1);
        Ok(Timed {
            side,
            worker,
            limits,
            readings: (iterations / size).max(1),
            size,
            passes: Vec::new(),
            calibrations: Vec::new(),
            inspector: None,
            busy_seconds: 0.0,
            warm_bytes: 0,
        })
    }

    pub fn inspecting(self) -> Timed<'a> {
        Timed { inspector: Some(Inspector::new(&self.side.case.variant)), ..self }
    }

    /// Runs on until this pass has `end` readings, and returns the seconds of the steps that took.
    pub fn advance(&mut self, pass: usize, end: u64) -> Result<f64, Stop> {
        if self.passes.len() == pass {
            self.passes.push(Vec::new());
            self.calibrations.push(Vec::new());
        }
        let (start, size, readings) = (self.passes[pass].len(), self.size, self.readings);
        let mut inspector = self.inspector.as_mut().filter(|_| pass == 0);
        while let at = self.passes[pass].len() as u64
            && at < end
        {
            let due = (at..end).find(|reading| inspector.is_some() && Inspector::is_due(*reading, readings));
            let count = (due.map_or(end, |reading| reading + 1) - at) as usize;
            let request = Request::TimeSteps { count, size, lifetime: readings * size, keeps_result: due.is_some() };
            self.worker.wait_until_loaded()?;
            self.worker.allow(self.limits.timeout);
            let started = Instant::now();
            let Reply::TimedSteps(times, calibration) = self.worker.ask(&request)? else { return Err(unexpected()) };
            // Only a pass's first request includes `setup`.
            self.busy_seconds += if at == 0 { started.elapsed().as_secs_f64() } else { times.iter().sum() };
            self.passes[pass].extend(times);
            self.calibrations[pass].push(calibration);
            if (pass, at) == (0, 0) {
                self.warm_bytes = self.worker.resident_bytes() + self.worker.device_bytes();
            }
            if let Some((reading, inspector)) = due.zip(inspector.as_mut()) {
                inspector.look(&mut self.worker, (reading + 1) * size - 1, reading + 1 == readings)?;
            }
        }
        Ok(self.passes[pass][start..].iter().sum())
    }

    pub fn has_grown(&self) -> bool {
        has_grown(&self.worker, self.warm_bytes, self.limits)
    }

    pub fn times(&self) -> StepTimes {
        times::of_passes(&self.passes, self.size)
    }

    /// Fastest first. The first pass of several is left out, since it ran cold.
    pub fn batches(&self) -> Vec<Batch> {
        let batch = |(pass, calibrations): (&Vec<f64>, &Vec<f64>)| Batch {
            seconds_per_iteration: times::mean(times::after_first(pass)) / self.size as f64,
            calibration_seconds: median(calibrations.iter().copied()),
        };
        let all = self.passes.iter().zip(&self.calibrations).skip(usize::from(self.passes.len() > 1));
        let mut batches = Vec::from_iter(all.map(batch));
        batches.sort_by(|a, b| a.seconds_per_iteration.total_cmp(&b.seconds_per_iteration));
        batches
    }
}

pub fn has_grown(worker: &Worker, warm_bytes: u64, limits: Limits) -> bool {
    worker.resident_bytes() + worker.device_bytes() > warm_bytes + MAX_GROWTH_BYTES.min(limits.max_memory_bytes / 8)
}
