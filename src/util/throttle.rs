//! Limits how often polling or saving runs.

use std::time::{Duration, Instant};

/// Limits costly polling, such as reading all of /proc, to 1/30 of wall time.
const PAUSE_PER_POLL: u32 = 30;
/// At first polling runs more often, so that a short program gets a curve too. Its pause grows
/// after every so many runs, with the square of their number.
const RUNS_PER_STEP: u32 = 8;
const PAUSE_BETWEEN_SAVES: Duration = Duration::from_secs(1);

pub struct Throttle {
    due: Instant,
    runs: u32,
    min_pause: Duration,
    /// The work takes at most one part in this many of the time.
    pause_per_run: u32,
}

/// For polling, which is due at once.
impl Default for Throttle {
    fn default() -> Throttle {
        Throttle::polling(Duration::ZERO)
    }
}

impl Throttle {
    /// Due at once, and then after each pause.
    pub fn every(min_pause: Duration) -> Throttle {
        Throttle { due: Instant::now(), runs: 0, min_pause, pause_per_run: 0 }
    }

    /// Like `every`, or less often where the work is costly.
    pub fn polling(min_pause: Duration) -> Throttle {
        Throttle { pause_per_run: PAUSE_PER_POLL, ..Throttle::every(min_pause) }
    }

    /// Once a second, or less often where that would take over one part in `pause_per_run` of the time.
    pub fn saving(pause_per_run: u32) -> Throttle {
        let min_pause = PAUSE_BETWEEN_SAVES;
        Throttle { due: Instant::now() + min_pause, runs: u32::MAX, min_pause, pause_per_run }
    }

    pub fn make_due(&mut self) {
        self.due = Instant::now();
    }

    /// `None` unless it is due.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        let started = Instant::now();
        (started >= self.due).then(|| {
            let result = work();
            self.runs = self.runs.saturating_add(1);
            let pause = started.elapsed() * (self.runs / RUNS_PER_STEP).saturating_pow(2).min(self.pause_per_run);
            self.due = started + pause.max(self.min_pause);
            result
        })
    }
}
