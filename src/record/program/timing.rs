//! Times a program's iterations. Its agent then only finds them, and nothing is counted.

use std::time::Duration;

use super::{Program, TICK, WatchLimits, Watcher};
use crate::judge::times;
use crate::model::{Sample, StepTimes, Stop};
use crate::native::process::monotonic_seconds;
use crate::recording::ProgramState;

/// How closely the program's end is timed.
const PRECISION: Duration = Duration::from_micros(500);
/// With more iterations than this, one reading covers several.
const MAX_READINGS: u64 = 1 << 16;

impl Watcher {
    /// In the environment of a program that is to be timed.
    pub const ONLY_TIME: (&str, &str) = ("TORCHLEAK_ONLY_TIME", "1");

    /// A program without a loop counts as one iteration.
    pub fn time(&mut self, program: &mut Program, limits: WatchLimits) -> Result<StepTimes, Stop> {
        let (started, mut ended) = (monotonic_seconds(), None);
        let state = self.run_to_end(program, limits, |_, program| {
            for _ in 0..TICK.as_micros() / PRECISION.as_micros() {
                if program.state() != ProgramState::Running {
                    return ended = Some(monotonic_seconds());
                }
                std::thread::sleep(PRECISION);
            }
        });
        let ended = ended.unwrap_or_else(monotonic_seconds);
        self.why_stopped(state).map_or(Ok(()), Err)?;

        // That differs much between builds, whatever the program does.
        let started = started + self.import_seconds.unwrap_or(0.0);
        let all = self.loops.longest().map_or(&[][..], |(trace, _)| &trace.samples);
        let samples =
            &all[..all.partition_point(|sample| limits.iterations.is_none_or(|most| sample.iteration < most))];
        if samples.len() < 2 {
            return Ok(times::of_passes(&[vec![ended - started]], 1));
        }
        let (readings, size) = readings(samples, started);
        let of_loop = times::of_passes(&[readings], size);
        Ok(StepTimes {
            whole_run_seconds: if self.is_soaked { of_loop.whole_run_seconds } else { ended - started },
            ..of_loop
        })
    }
}

/// The time to the first sample, and then that of each so many iterations. Those between two samples share their time.
fn readings(samples: &[Sample], started: f64) -> (Vec<f64>, u64) {
    let (first, last) = (samples[0].iteration, samples[samples.len() - 1].iteration);
    let end_of = |iteration: u64| {
        let next = samples.partition_point(|sample| sample.iteration < iteration).max(1);
        let (from, to) = (&samples[next - 1], &samples[next]);
        let share = (iteration - from.iteration) as f64 / (to.iteration - from.iteration) as f64;
        from.seconds + share * (to.seconds - from.seconds)
    };
    let size = (last - first).div_ceil(MAX_READINGS).max(1);
    let ends = Vec::from_iter([started].into_iter().chain((first..=last).step_by(size as usize).map(end_of)));
    (ends.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).collect(), size)
}
