//! Has a test repeat its step until the verdict is settled. The test waits while each leg is judged.

use std::time::{Duration, Instant};

use super::Watcher;
use crate::judge::length::{self, MAX_GROWTH_BYTES, MAX_ITERATIONS};
use crate::model::Axis;

/// It is judged after this many iterations, and each time their number has doubled.
const FIRST_LEG: u64 = 32;
/// Fewer would give no verdict, so a slow step goes beyond its budget for these.
const MIN_REPEATS: u64 = 16;
/// Several tests may run at once, so one takes only a part of the free memory.
const PARTS_OF_ROOM: u64 = 8;

pub struct Repeats {
    budget: Duration,
    /// `None` once the test has been told to stop.
    wanted: Option<u64>,
    /// When its first iteration was seen, and the bytes in use then.
    first: Option<(Instant, i64)>,
}

impl Watcher {
    /// Before the program starts.
    pub fn repeat_until_settled(&mut self, budget: Duration) {
        self.repeats = Some(Repeats { budget, wanted: Some(FIRST_LEG), first: None });
        self.processes.counters.want_iterations(Some(FIRST_LEG));
    }

    /// `None` unless it is a test.
    pub(super) fn has_repeated_enough(&self) -> Option<bool> {
        self.repeats.as_ref().map(|repeats| repeats.wanted.is_none())
    }

    pub(super) fn pace_repeats(&mut self) {
        let Some(Repeats { budget, wanted: Some(wanted), first }) = &mut self.repeats else { return };
        let mut loops = self.loops.0.iter().filter_map(|looping| looping.chosen());
        let Some(marked) = loops.find(|chosen| chosen.axis() == Axis::Marker) else { return };
        let bytes = marked.trace.samples.last().map_or(0, |last| last.live.total());
        let (started, first_bytes) = *first.get_or_insert((Instant::now(), bytes));
        let max_growth = MAX_GROWTH_BYTES.min(self.room_bytes.unwrap_or(u64::MAX) / PARTS_OF_ROOM);
        let (budget, wanted, ran) = (*budget, *wanted, marked.iterations);
        let is_spent = (started.elapsed() > budget && ran >= MIN_REPEATS)
            || bytes - first_bytes > max_growth as i64
            || ran >= MAX_ITERATIONS;
        if ran < wanted && !is_spent {
            return;
        }
        let is_enough = length::is_enough(ran, started.elapsed().as_secs_f64(), budget.as_secs_f64());
        let is_done = is_spent || (is_enough && self.is_settled());
        let wanted = (!is_done).then_some(2 * wanted);
        self.repeats.iter_mut().for_each(|repeats| repeats.wanted = wanted);
        self.processes.counters.want_iterations(wanted);
    }
}
