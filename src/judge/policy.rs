//! The table of all that is judged differently for a scenario, a watched program and a log.

use crate::recording::Recording;

const KIB: f64 = 1024.0;
const MIB: f64 = 1024.0 * KIB;

pub struct Policy {
    /// Whether the samples include garbage. An engine collects it before each sample, but `watch` may not.
    pub samples_hold_garbage: bool,
    /// Heap growth below this is reported, but is not a leak.
    pub heap_threshold: Option<HeapThreshold>,
    /// A single late step up is reported from this size.
    pub min_late_step_bytes: i64,
    /// Whether a recording without samples is inconclusive. Otherwise it has no verdict.
    pub is_judged_without_samples: bool,
}

/// A training framework adds to its log and its progress bar at every step, and Python has small
/// caches of its own. So growth must reach the rate or the size of a limit to count.
#[derive(Clone, Copy)]
pub struct HeapThreshold {
    pub any_program: Limit,
    /// Must be reached as well in Python, where most scripts keep their losses, at 32 B each.
    pub python: Limit,
}

#[derive(Clone, Copy)]
pub struct Limit {
    pub bytes_per_step: f64,
    pub bytes: f64,
}

impl Policy {
    pub const SCENARIO: Policy = Policy {
        samples_hold_garbage: false,
        heap_threshold: None,
        min_late_step_bytes: 1,
        is_judged_without_samples: false,
    };

    pub const PROGRAM: Policy = Policy {
        samples_hold_garbage: true,
        heap_threshold: Some(HeapThreshold {
            any_program: Limit { bytes_per_step: KIB, bytes: 256.0 * KIB },
            python: Limit { bytes_per_step: 128.0, bytes: 8.0 * MIB },
        }),
        // A first checkpoint or a first evaluation makes a smaller one.
        min_late_step_bytes: 4 << 20,
        is_judged_without_samples: true,
    };

    /// A test's loop holds nothing but the step in question.
    const TEST: Policy = Policy { heap_threshold: None, ..Policy::PROGRAM };

    /// A log has no sites, so nothing is known of its garbage, caches or late steps.
    pub const LOG: Policy = Policy { is_judged_without_samples: true, ..Policy::SCENARIO };

    pub fn of(recording: &Recording) -> &'static Policy {
        match &recording.facts.watched {
            Some(watched) if watched.is_test => &Policy::TEST,
            Some(_) => &Policy::PROGRAM,
            None => &Policy::SCENARIO,
        }
    }
}

impl Limit {
    /// The rate that reaches it within so many steps.
    pub fn rate_over(self, steps: f64) -> f64 {
        self.bytes_per_step.min(self.bytes / steps)
    }
}
