//! A change in time against a base that exists only as a recording. The new side is measured again, to outlast noise.

use super::time::{self, BEYOND_NOISE, PartChange, UNPAIRED_MARGIN};
use super::{Change, Metric, Outcome, Part, Reading};
use crate::model::Batch;

pub const MAX_REPEATS: usize = 5;
/// A step this long hardly depends on its process's memory layout, and so needs a smaller margin.
const LONG_STEP_SECONDS: f64 = 1e-3;
const LONG_STEP_MARGIN: f64 = 1.1;

/// Noise only ever adds time, so the best of all measurements counts. A slowdown that none of them clears is a
/// regression beyond a margin for the base's luck, and else inconclusive. `is_expected` says that something which
/// the case depends on has changed. If nothing has, the slowdown must be beyond all noise.
pub fn time_by_repeats(
    [base, new]: [&Reading; 2],
    threshold: f64,
    is_expected: bool,
    mut again: impl FnMut() -> Result<Reading, String>,
) -> Change {
    let unknown = |note: String| Change { note: Some(note), ..Change::between(Metric::Time, base, new) };
    let (old, mut all) = (base.timed_like(new), vec![new.timed_like(base)]);
    loop {
        let Some(parts) = parts(&old, &all, threshold, is_expected) else { return unknown("it was not timed".into()) };
        let change = time::change(base, new, parts);
        if matches!(change.outcome, Outcome::Unchanged | Outcome::Improvement) {
            return change;
        }
        if all.len() > MAX_REPEATS {
            let note = match change.outcome {
                Outcome::Regression => format!("It was as slow in all of {} measurements.", all.len()),
                _ => "its base cannot be run again, and a recording cannot tell so small a slowdown from noise".into(),
            };
            return Change { note: Some(note), ..change };
        }
        match again() {
            Ok(reading) => all.push(reading.timed_like(base)),
            Err(why) => return unknown(format!("it seemed slower, and could not be measured again: {why}")),
        }
    }
}

fn parts(base: &Reading, all: &[Reading], threshold: f64, is_expected: bool) -> Option<Vec<PartChange>> {
    let least = |sides: &[Reading], figure: fn(&Batch) -> f64| {
        sides.iter().flat_map(|side| &side.batches).map(figure).reduce(f64::min).filter(|least| *least > 0.0)
    };
    let sides = [std::slice::from_ref(base), all];
    let [from, to] = sides.map(|side| least(side, |batch| batch.seconds_per_iteration));
    let [calm, busy] = sides.map(|side| least(side, |batch| batch.calibration_seconds));
    let (from, to, busier) = (from?, to?, (busy? / calm?).max(1.0));
    let margin = if from >= LONG_STEP_SECONDS { LONG_STEP_MARGIN } else { UNPAIRED_MARGIN };
    let [doubt, limit] = if is_expected { [threshold, threshold * margin] } else { [threshold.max(BEYOND_NOISE); 2] };
    let outcome = match to / from / busier {
        ratio if ratio > limit => Outcome::Regression,
        ratio if ratio > doubt => Outcome::Inconclusive,
        _ if from / to / (calm? / busy?).max(1.0) > limit => Outcome::Improvement,
        _ => Outcome::Unchanged,
    };
    let interval = Some((to / from / busier / margin, to / from * margin));
    let mean = PartChange { part: Part::Mean, base: from, new: to, ratio: to / from, interval, outcome };

    let other = |part: Part| {
        let old = base.times.filter(|times| times.iterations > 1 && part != Part::Mean)?;
        let alike = all.iter().filter_map(|side| side.times);
        let alike = alike.filter(|times| part != Part::WholeRun || times.iterations == old.iterations);
        let (base, new) = (part.of(&old), alike.map(|times| part.of(&times)).reduce(f64::min)?);
        let is_over = part.limit(threshold, base).is_some_and(|limit| new / base / busier > limit * BEYOND_NOISE);
        let outcome = if is_over { Outcome::Regression } else { Outcome::Unchanged };
        Some(PartChange { part, base, new, ratio: new / base, interval: None, outcome })
    };
    Some([mean].into_iter().chain(Part::ALL.into_iter().filter_map(other)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each measurement is a step's seconds and the calibration loop's. The last one is repeated.
    fn outcome(measurements: &[(f64, f64)], is_expected: bool) -> (Outcome, usize) {
        let reading = |(seconds_per_iteration, calibration_seconds)| Reading {
            batches: vec![Batch { seconds_per_iteration, calibration_seconds }],
            ..Reading::default()
        };
        let mut repeats = 0;
        let change = time_by_repeats([&reading((1.0, 1.0)), &reading(measurements[0])], 1.1, is_expected, || {
            repeats += 1;
            Ok(reading(measurements[repeats.min(measurements.len() - 1)]))
        });
        (change.outcome, repeats)
    }

    #[test]
    fn a_slowdown_counts_once_no_repeat_and_no_busy_core_explains_it() {
        assert_eq!(outcome(&[(1.05, 1.0)], true), (Outcome::Unchanged, 0));
        assert_eq!(outcome(&[(3.0, 1.0), (2.0, 1.0), (1.0, 1.0)], true), (Outcome::Unchanged, 2));
        assert_eq!(outcome(&[(1.5, 1.5)], true), (Outcome::Unchanged, 0));
        assert_eq!(outcome(&[(1.15, 1.0)], true), (Outcome::Inconclusive, MAX_REPEATS));
        assert_eq!(outcome(&[(1.5, 1.0), (1.5, 1.5)], true), (Outcome::Regression, MAX_REPEATS));
        assert_eq!(outcome(&[(0.5, 1.0)], true), (Outcome::Improvement, 0));
    }

    #[test]
    fn where_nothing_has_changed_only_a_large_slowdown_counts() {
        assert_eq!(
            [1.9, 2.1].map(|seconds| outcome(&[(seconds, 1.0)], false).0),
            [Outcome::Unchanged, Outcome::Regression]
        );
    }
}
