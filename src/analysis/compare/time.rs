//! Changes in time: from pairs of processes, or from two recordings.

use super::{Change, Metric, Outcome, Paired, Ratio, Reading, kernels};
use crate::model::Batch;
use crate::util::statistics::middle;

/// A recording times one process at one moment. Nothing in it shows how another process would
/// have fared, so its interval is widened by this factor.
pub const UNPAIRED_MARGIN: f64 = 1.25;

fn change(base: &Reading, new: &Reading, seconds: [f64; 2], ratio: Ratio, outcome: Outcome) -> Change {
    Change {
        base: Some(seconds[0]),
        new: Some(seconds[1]),
        ratio: Some(ratio.estimate),
        interval: Some((ratio.low, ratio.high)),
        outcome,
        kernels: if outcome.is_change() { kernels::changes([base, new], seconds, outcome) } else { Vec::new() },
        ..Change::between(Metric::Time, base, new)
    }
}

pub fn of_pairs(base: &Reading, new: &Reading, paired: &Paired, threshold: f64) -> Change {
    let ratio = paired.ratio();
    let outcome = ratio.outcome(threshold);
    let note = (outcome == Outcome::Inconclusive).then(|| {
        format!("its time varied too much over {} pairs of processes. Try again on a quieter machine", paired.0.len())
    });
    Change { pairs: Some(paired.0.len()), note, ..change(base, new, paired.seconds(), ratio, outcome) }
}

/// What two recordings have in common, as far as their manifests say.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    OtherHardware,
    SameHardware,
    /// Also the same packages, scenario and settings.
    Identical,
}

/// The least and the median.
fn span(side: &Reading, figure: fn(&Batch) -> f64) -> Option<(f64, f64)> {
    let figures = || side.batches.iter().map(figure);
    Some((figures().reduce(f64::min).filter(|least| *least > 0.0)?, middle(figures())[1]))
}

/// How many times slower `slow` is at the very least: its fastest batch against the other's median, less
/// all that a busier core may account for.
fn least_ratio(slow: &Reading, fast: &Reading) -> Option<f64> {
    let (seconds, calibration) =
        (|batch: &Batch| batch.seconds_per_iteration, |batch: &Batch| batch.calibration_seconds);
    let busier = (span(slow, calibration)?.1 / span(fast, calibration)?.0).max(1.0);
    Some(span(slow, seconds)?.0 / span(fast, seconds)?.1 / busier / UNPAIRED_MARGIN)
}

/// Compares the fastest batches.
pub fn of_recordings(base: &Reading, new: &Reading, threshold: f64, likeness: Likeness) -> Change {
    let (Some(low), Some(least_gain)) = (least_ratio(new, base), least_ratio(base, new)) else {
        return Change::between(Metric::Time, base, new);
    };
    let seconds = [base, new].map(|side| side.batches[0].seconds_per_iteration);
    let ratio = Ratio { estimate: seconds[1] / seconds[0], low, high: 1.0 / least_gain };
    let (outcome, note) = match likeness {
        _ if ratio.estimate.max(1.0 / ratio.estimate) <= threshold.max(UNPAIRED_MARGIN) => (Outcome::Unchanged, None),
        Likeness::OtherHardware => (Outcome::Inconclusive, Some("the times are from different hardware")),
        Likeness::Identical => {
            (Outcome::Inconclusive, Some("the time differs though the build and the case are the same"))
        }
        _ if low > threshold => (Outcome::Regression, None),
        _ if least_gain > threshold => (Outcome::Improvement, None),
        _ => (
            Outcome::Inconclusive,
            Some(
                "two recordings cannot tell this change in time from noise. To settle it, measure both builds with `compare SCENARIO --torch A --torch B`",
            ),
        ),
    };
    Change { note: note.map(String::from), ..change(base, new, seconds, ratio, outcome) }
}

#[cfg(test)]
mod tests {
    use super::Likeness::{Identical, OtherHardware, SameHardware};
    use super::*;

    fn side(seconds: &[f64], calibration_seconds: f64) -> Reading {
        let batch = |seconds: &f64| Batch { seconds_per_iteration: *seconds, calibration_seconds };
        Reading { batches: seconds.iter().map(batch).collect(), ..Reading::default() }
    }

    #[test]
    fn recordings_show_only_changes_beyond_their_noise_and_their_neighbours() {
        let outcome = |base: &Reading, new: &Reading, likeness| of_recordings(base, new, 1.05, likeness).outcome;
        let (fast, slow) = (side(&[1.0, 1.0, 1.1], 1.0), side(&[2.0, 2.1, 2.2], 1.0));
        assert_eq!(outcome(&fast, &slow, SameHardware), Outcome::Regression);
        assert_eq!(outcome(&slow, &fast, SameHardware), Outcome::Improvement);
        assert_eq!(outcome(&fast, &side(&[1.1, 1.9, 3.0], 1.0), SameHardware), Outcome::Unchanged);
        assert_eq!(outcome(&side(&[1.0, 1.9, 2.0], 1.0), &slow, SameHardware), Outcome::Inconclusive);
        assert_eq!(outcome(&fast, &side(&[2.0, 2.1, 2.2], 1.7), SameHardware), Outcome::Inconclusive);
        assert_eq!(
            [OtherHardware, Identical].map(|likeness| outcome(&fast, &slow, likeness)),
            [Outcome::Inconclusive; 2]
        );
        assert_eq!(outcome(&side(&[], 1.0), &fast, SameHardware), Outcome::Inconclusive);
    }
}
