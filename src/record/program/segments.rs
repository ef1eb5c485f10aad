//! Chooses the parts of a program that become cases: its loops, and what came before or after them.

use std::borrow::Cow;

use super::Watcher;
use super::loops::Counted;
use super::trace::Trace;
use crate::model::{Axis, CopiedPages};
use crate::native::shared_counters::{IS_NATIVE, MIN_LOOP_ITERATIONS, Place};

/// What follows the last iteration is judged too, by the clock, if it lasts this long, and this share of their time.
const MIN_SECONDS_AFTER: f64 = 1.5;
const MIN_RATIO_AFTER: f64 = 0.2;
/// A process with less than this share of the iterations of the longest is not a case of its own.
const MIN_SHARE_OF_ITERATIONS: f64 = 0.05;

/// A trace, and the part of it that makes a case.
#[derive(Clone)]
pub(super) struct Segment<'a> {
    pub variant: String,
    pub trace: Cow<'a, Trace>,
    /// Its process and its number.
    pub main_loop: Option<(u32, usize)>,
    pub loop_start: Option<Place>,
    pub is_native: bool,
    /// Another loop of its process came after it.
    pub is_earlier: bool,
    pub iterations: std::ops::Range<u64>,
    pub teardown_from: Option<u64>,
    exit_of_helper: Option<u64>,
    pub counts_heap: bool,
    /// Of all its processes.
    pub capabilities: i64,
    pub copied_pages: Vec<CopiedPages>,
}

impl Segment<'_> {
    pub fn until_exit_of_helper(&self) -> Option<Self> {
        self.exit_of_helper.map(|at| Segment { teardown_from: Some(at), ..self.clone() })
    }

    pub fn axis(&self) -> Axis {
        self.main_loop.map_or(Axis::Clock, |(_, number)| Axis::of_loop(number))
    }
}

impl Watcher {
    pub(super) fn segments<'a>(&'a self, has_ended: bool) -> Vec<Segment<'a>> {
        let (mut segments, join) = (Vec::new(), |place| self.sources.natives.joined(place));
        let mut earlier = Vec::new();
        for (number, main_loop) in (1..).zip(&self.loops.0) {
            let is_only = self.loops.0.iter().filter(|other| other.rank == main_loop.rank).count() == 1;
            let variant =
                main_loop.rank.filter(|_| is_only).map_or(format!("process-{number}"), |rank| format!("rank-{rank}"));
            let segment = |counted: &'a Counted, is_earlier| Segment {
                variant: if is_earlier { format!("before-{variant}") } else { variant.clone() },
                trace: counted.trace.joined(join),
                main_loop: Some((main_loop.pid, counted.number)),
                loop_start: counted.start,
                is_native: main_loop.is_native,
                is_earlier,
                iterations: 0..counted.iterations,
                teardown_from: None,
                exit_of_helper: counted.exit_of_helper(),
                counts_heap: main_loop.counts_heap,
                capabilities: main_loop.capabilities,
                copied_pages: main_loop.copies.notable(),
            };
            segments.extend(main_loop.chosen().map(|chosen| segment(chosen, false)));
            earlier.extend(main_loop.earlier().map(|counted| segment(counted, true)));
        }
        let longest = segments.iter().map(|segment| segment.iterations.end).max().unwrap_or(0);
        let min_iterations = (MIN_SHARE_OF_ITERATIONS * longest as f64).max(MIN_LOOP_ITERATIONS.min(longest) as f64);
        segments.retain(|segment| segment.iterations.end as f64 >= min_iterations);

        let (first, last) = self.span(&segments);
        let after = self.clock.trace.samples.last().map_or(0.0, |sample| sample.seconds) - last;
        let is_marked = segments.iter().any(|segment| segment.axis() == Axis::Marker);
        let is_long_after = !is_marked && after >= MIN_SECONDS_AFTER.max(MIN_RATIO_AFTER * (last - first));
        if is_long_after && longest < MIN_LOOP_ITERATIONS {
            segments.clear();
        }
        if segments.is_empty() || is_long_after {
            let iterations = (last / Axis::SECONDS_PER_TICK) as u64..self.clock.end_of_work(has_ended);
            segments.push(Segment {
                variant: "afterwards".into(),
                trace: self.clock.trace.joined(join),
                main_loop: None,
                loop_start: None,
                is_earlier: false,
                is_native: !self.has_python && self.processes.has_capability(IS_NATIVE),
                counts_heap: self.processes.counts_heap(),
                capabilities: self.processes.capabilities,
                copied_pages: self.clock.copies.notable(),
                teardown_from: Some(iterations.end).filter(|end| *end < u64::MAX),
                exit_of_helper: None,
                iterations,
            });
        }
        segments.extend(earlier);
        segments
    }

    /// When their iterations began and ended, by the clock.
    pub(super) fn span(&self, segments: &[Segment]) -> (f64, f64) {
        let iterating = || segments.iter().filter(|segment| segment.main_loop.is_some());
        let seconds = || iterating().flat_map(|segment| &segment.trace.samples).map(|sample| sample.seconds);
        let origin = crate::native::process::monotonic_seconds() - self.started.elapsed().as_secs_f64();
        let span = seconds().reduce(f64::min).zip(seconds().reduce(f64::max));
        span.map_or((0.0, 0.0), |(first, last)| (first - origin, last - origin))
    }
}
