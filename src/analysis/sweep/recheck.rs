//! Screens the suspects again in new workers, which is far cheaper than confirming them.
//!
//! Where a process's tensors happen to lie in memory can make a quick step three times as slow, for as long as that
//! process lives. Earlier trials may also have left a cache full, or the heap damaged.

use super::bench::{Bench, CHECK_SECONDS};
use super::signals;
use super::suspect::Suspect;
use crate::model::{Metric, Stop};
use crate::native::messages::Screen;

/// Each has workers of its own.
pub const ROUNDS: usize = 4;

impl Bench<'_> {
    /// Keeps those that show their change again. Only a time needs more than the first round.
    pub fn recheck(&mut self, suspects: Vec<Suspect>, round: usize) -> Result<Vec<Suspect>, Stop> {
        let mut kept = Vec::new();
        for mut suspect in suspects {
            let metric = suspect.signal.metric;
            if metric == Metric::Output || round > 0 && metric != Metric::Time {
                kept.push(suspect);
                continue;
            }
            let screenings = self.on_each(&Screen { seconds: CHECK_SECONDS, ..suspect.trial.screen() })?;
            let signals = match (&screenings[..], suspect.signal.figures) {
                ([Ok(base), Ok(new)], [of_base, of_new]) if metric == Metric::Time => Vec::from_iter(signals::of_time(
                    [of_base.min(base.seconds), of_new.min(new.seconds)],
                    self.threshold,
                )),
                _ => self.signals(&suspect.trial, &screenings),
            };
            let is_same = |signal: &_| suspect.signal.is_like(signal);
            if let Some(signal) = signals.into_iter().find(is_same) {
                suspect.signal = signal;
                kept.push(suspect);
            }
        }
        Ok(kept)
    }
}
