//! Chooses among the loops that a native program's patterns of operators have shown, one after or inside another.

use crate::native::shared_counters::MIN_PATTERN_SAMPLES;

/// A later loop is an outer one, or the work after a set-up. It is chosen unless another ran this many times as long.
const MAX_RATIO: f64 = 3.0;
/// The program's teardown allocates too, for about this long.
const MIN_SECONDS_OF_WORK: f64 = 0.03;

#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub samples: usize,
    pub seconds: f64,
    /// For how long the program went on allocating after its last iteration.
    pub seconds_of_work_after: f64,
    /// For how long the program went on after it, if it has turned to other operators.
    pub seconds_after_end: f64,
}

impl Pattern {
    fn is_set_up(&self) -> bool {
        self.seconds_after_end > MAX_RATIO * self.seconds
            || self.seconds_of_work_after > MIN_SECONDS_OF_WORK.max(MAX_RATIO * self.seconds)
    }
}

/// `patterns` are in the order in which they were found.
pub fn choose(patterns: &[Pattern]) -> Option<usize> {
    let loops = || patterns.iter().enumerate().filter(|(_, pattern)| !pattern.is_set_up());
    let ample = || loops().filter(|(_, pattern)| pattern.samples >= MIN_PATTERN_SAMPLES);
    let longest = loops().map(|(_, pattern)| pattern.seconds).fold(0.0, f64::max);
    let latest = ample().rfind(|(_, pattern)| MAX_RATIO * pattern.seconds >= longest);
    latest.or_else(|| loops().max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))).map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ran(samples: usize, seconds: f64, after: f64) -> Pattern {
        Pattern { samples, seconds, seconds_of_work_after: 0.0, seconds_after_end: after }
    }

    #[test]
    fn the_outermost_loop_that_has_enough_iterations_is_chosen() {
        let [layers, requests] = [ran(1200, 10.0, 0.0), ran(95, 9.5, 0.0)];
        assert_eq!(choose(&[layers, requests]), Some(1));
        assert_eq!(choose(&[requests, ran(4, 4.0, 0.0)]), Some(0));
    }

    #[test]
    fn a_brief_loop_before_or_after_the_work_is_not() {
        assert_eq!(choose(&[ran(200, 0.1, 5.0), ran(50, 4.9, 0.1), ran(500, 0.1, 0.0)]), Some(1));
        assert_eq!(choose(&[ran(200, 0.1, 5.0), ran(10, 4.9, 0.0)]), Some(1));
        assert_eq!(choose(&[ran(200, 0.1, 5.0)]), None);
        assert_eq!(choose(&[Pattern { seconds_of_work_after: 5.0, ..ran(200, 0.1, 0.0) }]), None);
    }
}
