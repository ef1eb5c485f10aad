//! Lets work whose cost depends on the machine run as often as it can be afforded.

use std::time::{Duration, Instant};

const SHORTEST_PAUSE_BETWEEN_SAVES: Duration = Duration::from_secs(1);
/// A chore such as reading all of /proc is held to one part in this many of the time.
const PAUSE_PER_READING: u32 = 30;
/// At first it runs more often, so that a short program gets a curve too.
const RUNS_PER_STEP: u32 = 8;

pub struct Chore {
    due: Instant,
    runs: u32,
    shortest_pause: Duration,
    /// It is held to one part in this many of the time.
    pause_per_run: u32,
}

/// A reading, which is due at once.
impl Default for Chore {
    fn default() -> Chore {
        Chore { due: Instant::now(), runs: 0, shortest_pause: Duration::ZERO, pause_per_run: PAUSE_PER_READING }
    }
}

impl Chore {
    /// Once a second, or less often where that would take over one part in `pause_per_run` of the time.
    pub fn saving(pause_per_run: u32) -> Chore {
        let shortest_pause = SHORTEST_PAUSE_BETWEEN_SAVES;
        Chore { due: Instant::now() + shortest_pause, runs: u32::MAX, shortest_pause, pause_per_run }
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
            let pause = started.elapsed() * (self.runs / RUNS_PER_STEP).min(self.pause_per_run);
            self.due = started + pause.max(self.shortest_pause);
            result
        })
    }
}
