//! A clock that stands still while this thread waits for a core.
//!
//! Beside a busy neighbour, a step is often put aside for some milliseconds. The kernel counts those waits, so they
//! can be taken off exactly. Unlike processor time, what is left still includes sleeping, locks and I/O.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Instant;

/// The scheduler gives another process more than this. Asking costs microseconds, which a quick step is spared.
const MIN_SECONDS_OF_A_WAIT: f64 = 0.0005;

pub struct StepClock {
    /// Without it, as under gVisor, this is the plain clock.
    statistics: Option<File>,
    started: Instant,
    last: f64,
    waited: f64,
}

impl StepClock {
    pub fn start() -> StepClock {
        let statistics = File::open("/proc/thread-self/schedstat").ok();
        let mut clock = StepClock { statistics, started: Instant::now(), last: f64::MIN, waited: 0.0 };
        clock.lap();
        clock
    }

    /// The seconds since the last call.
    pub fn lap(&mut self) -> f64 {
        let (mut now, before) = (self.started.elapsed().as_secs_f64(), self.last - self.waited);
        if now - self.last >= MIN_SECONDS_OF_A_WAIT {
            // A wait between reading the two would be charged to the wrong step.
            let mut waited = self.read();
            loop {
                (self.waited, now, waited) = (waited, self.started.elapsed().as_secs_f64(), self.read());
                if waited == self.waited {
                    break;
                }
            }
        }
        self.last = now;
        (now - self.waited - before).max(0.0)
    }

    fn read(&self) -> f64 {
        let mut text = [0; 96];
        let length = self.statistics.as_ref().and_then(|file| file.read_at(&mut text, 0).ok()).unwrap_or(0);
        let nanoseconds = str::from_utf8(&text[..length]).ok().and_then(|text| text.split(' ').nth(1)?.parse().ok());
        nanoseconds.map_or(0.0, |nanoseconds: u64| nanoseconds as f64 / 1e9)
    }
}
