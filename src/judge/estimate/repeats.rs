//! Memory that stays after each trial or epoch. A large model fills the machine before there are enough steps for a
//! verdict, so a few steps are worth telling too.

use super::floor::Floor;
use super::{WARM_UP_ITERATIONS, span};
use crate::judge::select::sites::SiteCurves;
use crate::model::{Point, Step};

/// Less is what a library sets up on first use.
pub const MIN_STEP_BYTES: f64 = 64.0 * 1024.0;
/// A step is at least this share of the tallest, and such steps make up the rest of the gain.
const MIN_SHARE_OF_TALLEST: f64 = 0.1;
/// More steps than this are a slope.
const MAX_STEPS: usize = 12;
/// Rises closer than this share of the run are one step, as a model and its first gradients are.
const SAME_STEP: f64 = 0.03;
/// Two copies of one model differ by less than this share.
const SAME_SIZE: f64 = 0.02;

/// The samples after warm-up. A run of a few long iterations has only its first to spare.
pub fn after_warm_up(points: &[Point]) -> &[Point] {
    let warm_up = WARM_UP_ITERATIONS.min((span(points) / 8.0).floor());
    points.first().map_or(points, |first| super::since(points, first.at + warm_up))
}

/// The steps in which the floor rose, if they are few and it rose in no other way.
pub fn steps(points: &[Point]) -> Vec<Step> {
    let (points, mut steps) = (after_warm_up(points), Vec::<Step>::new());
    if points.len() < 2 {
        return steps;
    }
    let floor = Floor::of(points);
    let tallest = floor.rises.iter().map(|rise| rise.bytes).fold(0.0, f64::max);
    for rise in floor.lasting_rises().iter().filter(|rise| rise.bytes >= MIN_SHARE_OF_TALLEST * tallest) {
        match steps.last_mut() {
            Some(last) if rise.at - last.iteration as f64 <= SAME_STEP * span(points) => {
                last.bytes += rise.bytes as i64
            }
            _ => steps.push(Step { iteration: rise.at as u64, bytes: rise.bytes as i64 }),
        }
    }
    let in_steps = steps.iter().map(|step| step.bytes as f64).sum::<f64>();
    let is_all = in_steps >= (1.0 - MIN_SHARE_OF_TALLEST) * floor.gain(f64::MIN, f64::MAX);
    if is_all && tallest >= MIN_STEP_BYTES && steps.len() <= MAX_STEPS { steps } else { Vec::new() }
}

/// Whether the trial that began at `at` added one more copy of what some sites held already. A larger model, or one
/// from another line, adds something else.
pub fn adds_a_copy(sites: &SiteCurves, at: f64) -> bool {
    let copy = |points: &Vec<Point>| {
        let (before, after) = points.split_at(points.partition_point(|point| point.at < at - 1.0));
        let before = before.last()?.bytes;
        let gain = after.iter().filter(|point| point.at >= at).map(|point| point.bytes).reduce(f64::min)? - before;
        let copies = before / gain;
        (gain > 0.0 && copies.round() >= 1.0 && (copies - copies.round()).abs() <= SAME_SIZE).then_some(gain)
    };
    sites.values().filter_map(copy).sum::<f64>() >= MIN_STEP_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: f64 = 1024.0 * 1024.0;

    fn trials(sizes: &[f64]) -> Vec<Point> {
        (0..40 * sizes.len()).map(|at| Point { at: at as f64, bytes: MIB * sizes[at / 40] }).collect()
    }

    #[test]
    fn each_trial_that_stays_is_a_step_and_a_slope_has_none() {
        let step = |iteration| Step { iteration, bytes: 2 << 20 };
        assert_eq!(steps(&trials(&[2.0, 4.0, 6.0])), [step(40), step(80)]);
        assert_eq!(steps(&trials(&[2.0, 4.0, 2.0])), []);
        assert_eq!(steps(&Vec::from_iter((0..99).map(f64::from).map(|at| Point { at, bytes: MIB * at }))), []);
    }

    #[test]
    fn only_another_copy_of_the_same_size_counts_as_one() {
        let adds = |sizes: &[f64]| adds_a_copy(&[(1, trials(sizes))].into(), 40.0 * (sizes.len() - 1) as f64);
        assert!(adds(&[2.0, 4.0]) && adds(&[2.0, 4.0, 6.0]));
        assert!(!adds(&[2.0, 2.0]) && !adds(&[2.0, 7.0]) && !adds(&[0.0, 2.0]) && !adds(&[2.0, 4.0, 4.0]));
    }
}
