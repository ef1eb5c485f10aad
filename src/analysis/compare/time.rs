//! Changes in time: from pairs of processes, or from two recordings.

use serde::{Deserialize, Serialize};

use super::{Change, Metric, Outcome, Paired, Part, Ratio, Reading, kernels};
use crate::model::Batch;
use crate::util::statistics::middle;

/// A recording times one process at one moment. Nothing in it shows how another process would
/// have fared, so its interval is widened by this factor.
pub const UNPAIRED_MARGIN: f64 = 1.25;
/// No noise explains so much. A part that rests on a few steps gets this on top of its limit.
pub const BEYOND_NOISE: f64 = 2.0;

/// One figure of a change in time, in seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartChange {
    pub part: Part,
    pub base: f64,
    pub new: f64,
    pub ratio: f64,
    pub interval: Option<(f64, f64)>,
    pub outcome: Outcome,
}

/// Its figures are the mean's, unless only another part has regressed, or is in doubt.
pub(super) fn change(base: &Reading, new: &Reading, parts: Vec<PartChange>) -> Change {
    let with = |outcome| parts.iter().find(|part| part.outcome == outcome && part.part.allowance().is_some());
    let deciding = with(Outcome::Regression).or(with(Outcome::Inconclusive)).unwrap_or(&parts[0]).clone();
    let (seconds, outcome) = ([deciding.base, deciding.new], deciding.outcome);
    let has_kernels = outcome.is_change() && deciding.part == Part::Mean;
    Change {
        part: deciding.part,
        base: Some(seconds[0]),
        new: Some(seconds[1]),
        ratio: Some(deciding.ratio),
        interval: deciding.interval,
        kernels: if has_kernels { kernels::changes([base, new], seconds, outcome) } else { Vec::new() },
        outcome,
        parts,
        ..Change::between(Metric::Time, base, new)
    }
}

impl Change {
    /// With the figures of the mean, whatever the other parts did.
    pub fn of_mean(self) -> Change {
        let Some(PartChange { part, base, new, ratio, interval, outcome }) = self.parts.first().cloned() else {
            return self;
        };
        Change { part, base: Some(base), new: Some(new), ratio: Some(ratio), interval, outcome, ..self }
    }
}

pub fn of_pairs(base: &Reading, new: &Reading, paired: &Paired, threshold: f64) -> Change {
    let part = |part: Part| {
        let ([base, new], ratio, outcome) = (paired.seconds(part), paired.ratio(part), paired.outcome(part, threshold));
        let has_range = paired.of(part).len() > 1 || part == Part::Mean;
        PartChange {
            part,
            base,
            new,
            ratio: ratio.estimate,
            interval: has_range.then_some((ratio.low, ratio.high)),
            outcome,
        }
    };
    // A program without a loop has only its length.
    let parts = if paired.0[0].times[0].iterations > 1 { &Part::ALL[..] } else { &[Part::Mean] };
    let change = change(base, new, parts.iter().copied().map(part).collect());
    let pairs = paired.of(change.part).len();
    let note = (change.outcome == Outcome::Inconclusive)
        .then(|| format!("its time varied too much over {pairs} pairs of processes. Try again on a quieter machine"));
    Change { pairs: Some(pairs), note, ..change }
}

/// What two recordings have in common, as far as their manifests say.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    OtherHardware,
    SameHardware,
    /// Nothing that was recorded differs, but Python code can depend on much else.
    Alike,
    /// Also the same packages, scenario and settings, on the libtorch engine.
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
    let sides = [base.timed_like(new), new.timed_like(base)];
    let [base, new] = sides.each_ref();
    let (Some(low), Some(least_gain)) = (least_ratio(new, base), least_ratio(base, new)) else {
        return Change { note: Some("it was not timed".into()), ..Change::between(Metric::Time, base, new) };
    };
    let seconds = [base, new].map(|side| side.batches[0].seconds_per_iteration);
    let ratio = Ratio { estimate: seconds[1] / seconds[0], low, high: 1.0 / least_gain };
    let needed = if likeness == Likeness::Alike { threshold.max(BEYOND_NOISE) } else { threshold };
    let can_tell = matches!(likeness, Likeness::SameHardware | Likeness::Alike);
    let outcome = match () {
        _ if ratio.estimate.max(1.0 / ratio.estimate) <= threshold.max(UNPAIRED_MARGIN) => Outcome::Unchanged,
        _ if can_tell && low > needed => Outcome::Regression,
        _ if can_tell && least_gain > needed => Outcome::Improvement,
        _ => Outcome::Inconclusive,
    };
    let ([base_seconds, new_seconds], interval) = (seconds, Some((ratio.low, ratio.high)));
    let mut parts = vec![PartChange {
        part: Part::Mean,
        base: base_seconds,
        new: new_seconds,
        ratio: ratio.estimate,
        interval,
        outcome,
    }];
    if let Some((base, new)) = base.times.zip(new.times).filter(|(base, new)| base.iterations.min(new.iterations) > 1) {
        let is_as_long = base.iterations == new.iterations;
        let others =
            Part::ALL.into_iter().filter(|part| *part != Part::Mean && (is_as_long || *part != Part::WholeRun));
        parts.extend(others.map(|part| {
            let [base, new] = [base, new].map(|times| part.of(&times));
            let outcome = match part.limit(threshold, base).is_some_and(|limit| new / base > limit * BEYOND_NOISE) {
                true if likeness == Likeness::SameHardware => Outcome::Regression,
                true => Outcome::Inconclusive,
                false => Outcome::Unchanged,
            };
            PartChange { part, base, new, ratio: new / base, interval: None, outcome }
        }));
    }
    let change = change(base, new, parts);
    let note = match likeness {
        Likeness::OtherHardware => "the times are from different hardware",
        Likeness::Identical | Likeness::Alike => "the time differs though the build and the case are the same",
        Likeness::SameHardware => {
            "two recordings cannot tell this change in time from noise. To settle it, measure both builds with `compare SCENARIO --torch A --torch B`"
        }
    };
    Change { note: (change.outcome == Outcome::Inconclusive).then(|| note.into()), ..change }
}

#[cfg(test)]
mod tests {
    use super::Likeness::{Alike, Identical, OtherHardware, SameHardware};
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
        assert_eq!(
            [&slow, &side(&[25.0], 1.0)].map(|new| outcome(&fast, new, Alike)),
            [Outcome::Inconclusive, Outcome::Regression]
        );
        assert_eq!(outcome(&side(&[], 1.0), &fast, SameHardware), Outcome::Inconclusive);
    }
}
