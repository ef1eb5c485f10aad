//! What two screenings of one trial suggest. Nothing here is a finding until fresh processes have confirmed it.

use serde::{Deserialize, Serialize};

use super::trial::{Mode, Trial};
use crate::analysis::compare::LEAK_RATIO;
use crate::model::{Cause, Metric};
use crate::native::messages::{Refused, Screened, Seen};
use crate::record::scenario::Screening;

/// A smaller difference is within what the interpreter and the clock add.
const MIN_SECONDS: f64 = 1e-6;
/// As in `compare`, which has to confirm it.
const MIN_PEAK_BYTES: f64 = 64.0 * 1024.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signal {
    pub metric: Metric,
    pub is_worse: bool,
    /// In the metric's unit. For an output, the second is how far the two are apart.
    pub figures: [f64; 2],
}

impl Signal {
    fn of(metric: Metric, figures: [f64; 2]) -> Signal {
        Signal { metric, is_worse: figures[1] > figures[0], figures }
    }

    pub fn is_like(&self, other: &Signal) -> bool {
        (self.metric, self.is_worse) == (other.metric, other.is_worse)
    }

    pub fn ratio(&self) -> Option<f64> {
        let has_ratio = matches!(self.metric, Metric::Time | Metric::Peak | Metric::Leak) && self.figures[0] > 0.0;
        has_ratio.then(|| self.figures[1] / self.figures[0])
    }
}

fn differ([base, new]: [f64; 2], ratio: f64, min_difference: f64) -> bool {
    base.max(new) > base.min(new) * ratio && (base - new).abs() >= min_difference
}

pub fn of_time(seconds: [f64; 2], threshold: f64) -> Option<Signal> {
    differ(seconds, threshold, MIN_SECONDS).then(|| Signal::of(Metric::Time, seconds))
}

/// For a build that has nothing to be compared with.
pub fn of_one(screened: &Screened) -> Option<Signal> {
    (screened.growth_bytes > 0.0).then(|| Signal::of(Metric::Leak, [0.0, screened.growth_bytes]))
}

/// All but the time, which takes more than one screening.
pub fn of_pair([base, new]: [&Screening; 2], trial: &Trial, threshold: f64) -> Vec<Signal> {
    let (base, new) = match (base, new) {
        (Ok(base), Ok(new)) => (base, new),
        (Ok(_), Err(refused)) if !refused.is_in_setup => {
            return vec![Signal { metric: Metric::Runs, is_worse: true, figures: [1.0, 0.0] }];
        }
        (Err(refused), Ok(new)) => {
            let runs =
                (!refused.is_in_setup).then_some(Signal { metric: Metric::Runs, is_worse: false, figures: [0.0, 1.0] });
            // Nearly every operator that saves its input leaks in that mode, so a new one is no news.
            let leak = of_one(new).filter(|_| trial.label.mode != Mode::SelfUpdate);
            return runs.into_iter().chain(leak).collect();
        }
        _ => return Vec::new(),
    };
    let (growth, peaks) = ([base, new].map(|side| side.growth_bytes), [base, new].map(|side| side.peak_bytes));
    let apart = distance(&base.result, &new.result);
    let signals = [
        differ(growth, LEAK_RATIO, 1.0).then(|| Signal::of(Metric::Leak, growth)),
        // A leak raises the peak too, and beside a tiny input any fixed workspace looks large.
        (growth == [0.0; 2] && !trial.is_tiny && differ(peaks, threshold, MIN_PEAK_BYTES))
            .then(|| Signal::of(Metric::Peak, peaks)),
        (apart > tolerance(trial, &base.result)).then(|| Signal::of(Metric::Output, [0.0, apart])),
    ];
    signals.into_iter().flatten().collect()
}

/// Well above what rounding in another order does to a sum of thousands, in the least precise dtype involved.
pub fn tolerance(trial: &Trial, result: &[Seen]) -> f64 {
    let of = |dtype: &str| match dtype {
        "bfloat16" => 0.1,
        "float16" | "complex32" => 0.02,
        "float32" | "complex64" => 1e-3,
        _ => 1e-7,
    };
    result.iter().map(|seen| &*seen.dtype).chain(trial.dtypes()).map(of).fold(0.0, f64::max)
}

pub fn have_same_form(a: &[Seen], b: &[Seen]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (&a.dtype, &a.shape) == (&b.dtype, &b.shape))
}

/// The largest difference between two results, relative to their size where that is above 1. It is at most 2.
pub fn distance(a: &[Seen], b: &[Seen]) -> f64 {
    if have_same_form(a, b) { distance_in_values(a, b) } else { 2.0 }
}

/// They may have different dtypes.
pub fn distance_in_values(a: &[Seen], b: &[Seen]) -> f64 {
    let of_tensor = |(a, b): (&Seen, &Seen)| {
        if (a.has_nan, a.has_infinity, a.numbers.len()) != (b.has_nan, b.has_infinity, b.numbers.len()) {
            return 2.0;
        }
        // A block's least, greatest and mean value share one scale.
        let width = if a.block > 1 { 3 } else { 1 };
        let of_block = |(a, b): (&[f64], &[f64])| {
            let scale = 1.0 + a.iter().chain(b).map(|number| number.abs()).fold(0.0, f64::max);
            a.iter().zip(b).map(|(a, b)| (a - b).abs() / scale).fold(0.0, f64::max)
        };
        a.numbers.chunks(width).zip(b.numbers.chunks(width)).map(of_block).fold(0.0, f64::max)
    };
    a.iter().zip(b).map(of_tensor).fold(0.0, f64::max)
}

impl Refused {
    pub fn is_crash(&self) -> bool {
        matches!(self.cause, Cause::Crash | Cause::Timeout | Cause::MaxMemory)
    }

    /// The start of its message, which may go on for pages.
    pub fn summary(&self) -> String {
        const MAX_BYTES: usize = 160;
        let line = self.message.lines().next().unwrap_or_default();
        let sentence = line.split_once(". ").map_or(line, |(first, _)| first);
        sentence[..sentence.floor_char_boundary(MAX_BYTES)].into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn screened(numbers: &[f64], peak_bytes: f64, growth_bytes: f64) -> Screening {
        let result = vec![Seen { dtype: "float32".into(), block: 1, numbers: numbers.into(), ..Seen::default() }];
        Ok(Screened { peak_bytes, growth_bytes, result, ..Screened::default() })
    }

    fn signals(base: &Screening, new: &Screening) -> Vec<(Metric, bool)> {
        of_pair([base, new], &Trial::default(), 1.5).iter().map(|signal| (signal.metric, signal.is_worse)).collect()
    }

    #[test]
    fn each_kind_of_change_has_its_signal_and_rounding_has_none() {
        let base = screened(&[1000.0, 0.0], 1e6, 0.0);
        let refused = |is_in_setup| Err(Refused { cause: Cause::Error, message: String::new(), is_in_setup });
        assert_eq!(signals(&base, &screened(&[1000.5, 1e-4], 1.4e6, 0.0)), []);
        assert_eq!(signals(&base, &screened(&[1000.0, 0.1], 1e6, 0.0)), [(Metric::Output, true)]);
        assert_eq!(signals(&base, &screened(&[1000.0, 0.0], 5e5, 0.0)), [(Metric::Peak, false)]);
        assert_eq!(signals(&base, &screened(&[1000.0, 0.0], 9e6, 8.0)), [(Metric::Leak, true)]);
        assert_eq!(signals(&base, &refused(false)), [(Metric::Runs, true)]);
        // The input could not be made, which is another operator's fault.
        assert_eq!(signals(&base, &refused(true)), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_screening_against_itself_has_no_signal(
            numbers in prop::collection::vec(-1e290..1e290, 0..9), peak in 0.0..1e9, growth in 0.0..1e6,
        ) {
            let same = screened(&numbers, peak, growth);
            prop_assert_eq!(signals(&same, &same), []);
        }

        #[test]
        fn swapping_the_builds_turns_a_change_in_memory_round(peaks in [0.0..1e6, 0.0..1e6], growth in [0..9u8, 0..9u8]) {
            let [a, b] = [0, 1].map(|at| screened(&[], peaks[at], f64::from(growth[at])));
            let turned = Vec::from_iter(signals(&b, &a).into_iter().map(|(metric, is_worse)| (metric, !is_worse)));
            prop_assert_eq!(signals(&a, &b), turned);
        }
    }
}
