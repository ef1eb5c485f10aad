//! The samples of one series as they arrive: cut into runs, and thinned so that the lowest values are kept.

use crate::model::Axis;
use crate::recording::LogSample;

/// At this many samples, neighbours are merged. The judge needs no finer detail than about 1/128 of a curve.
const MAX_SAMPLES: usize = 8192;

/// A pause may separate two runs if it is this long, and this many times the usual wait.
const MIN_PAUSE_SECONDS: f64 = 60.0;
const PAUSE_FACTOR: f64 = 30.0;

/// Threads write slightly out of order, and clocks get corrected.
const JITTER_SECONDS: f64 = 2.0;

impl LogSample {
    /// Keeps the lower sample. Of two equal ones it keeps the later, which on a staircase is the corner.
    fn merged(self, later: LogSample) -> LogSample {
        let lower = if later.value <= self.value { later } else { self };
        LogSample { highest: self.highest.max(later.highest), readings: self.readings + later.readings, ..lower }
    }
}

#[derive(Default)]
pub struct RunSamples {
    pub samples: Vec<LogSample>,
    halvings: u32,
    /// How many places on the axis the last sample stands for.
    filled: u64,
    places: u64,
    last_at: f64,
}

impl RunSamples {
    pub fn push(&mut self, sample: LogSample) {
        let is_new_place = self.samples.is_empty() || sample.at > self.last_at;
        if is_new_place {
            (self.last_at, self.places) = (sample.at, self.places + 1);
        }
        let is_full = self.filled >> self.halvings > 0;
        match self.samples.last_mut() {
            Some(last) if !is_new_place || !is_full => *last = last.merged(LogSample { at: self.last_at, ..sample }),
            _ => {
                if self.samples.len() == MAX_SAMPLES {
                    self.samples = self.samples.chunks(2).map(|pair| pair[0].merged(pair[1])).collect();
                    self.halvings += 1;
                }
                self.samples.push(sample);
                self.filled = 0;
            }
        }
        self.filled += u64::from(is_new_place);
    }

    /// Readings that shared their place on the axis with an earlier one.
    pub fn repeats(&self) -> u64 {
        self.samples.iter().map(|sample| sample.readings).sum::<u64>() - self.places
    }
}

/// When a reading was taken, as far as the log says.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub iteration: Option<f64>,
    pub seconds: Option<f64>,
    pub epoch: Option<f64>,
    /// How many headers came before.
    pub headers: u64,
}

#[derive(Default)]
pub struct Track {
    pub runs: Vec<RunSamples>,
    /// How often the iterations started over within a run.
    pub epochs_joined: u64,
    /// The latest sample, before `offset` was added.
    pub last: Option<LogSample>,
    position: Position,
    offset: f64,
    stride: f64,
}

impl Track {
    /// Whether the sample began a run.
    pub fn push(&mut self, sample: LogSample, axis: Axis, position: Position) -> bool {
        let begins_run = self.last.is_none_or(|last| self.ends_run(last, sample, axis, position));
        if begins_run {
            self.runs.push(RunSamples::default());
            self.offset = 0.0;
        } else if let Some(last) = self.last.filter(|_| axis == Axis::Iterations) {
            if sample.at < last.at {
                self.offset += last.at + self.stride.max(1.0) - sample.at;
                self.epochs_joined += 1;
            } else if sample.at > last.at {
                self.stride = sample.at - last.at;
            }
        }
        (self.last, self.position) = (Some(sample), position);
        self.runs.last_mut().expect("a run has begun").push(LogSample { at: sample.at + self.offset, ..sample });
        begins_run
    }

    /// A counter also restarts with each epoch, and the log also pauses for validation. Splitting there
    /// would hide a leak of one object per epoch, so a new run needs more evidence, such as memory that drops.
    fn ends_run(&self, last: LogSample, next: LogSample, axis: Axis, position: Position) -> bool {
        let run = &self.runs[self.runs.len() - 1];
        let first = run.samples[0];
        let follows_header = position.headers != self.position.headers;
        let fell_back = next.value <= (first.value + last.value) / 2.0;
        match axis {
            Axis::Seconds if next.at < last.at => last.at - next.at > JITTER_SECONDS || next.at <= first.at,
            Axis::Seconds => {
                let wait = next.at - last.at;
                let is_pause = wait > MIN_PAUSE_SECONDS
                    && run.places > 1
                    && wait > PAUSE_FACTOR * (last.at - first.at) / (run.places - 1) as f64;
                is_pause && (follows_header || fell_back)
            }
            _ if next.at >= last.at => false,
            _ => match self.position.epoch.zip(position.epoch) {
                Some((before, now)) => now <= before,
                None => follows_header || fell_back || next.seconds < last.seconds,
            },
        }
    }
}
