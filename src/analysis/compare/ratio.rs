//! Ratios with their intervals, and when one counts as a change.

use serde::{Deserialize, Serialize};

use super::Outcome;

/// Both tails together.
const ERROR_RATE: f64 = 0.05;
/// The fewest whose whole range is a 95% interval for their median.
const MIN_PAIRS: usize = 6;
const MAX_PAIRS: usize = 30;
/// So few pairs are enough if all of them miss the threshold by this factor.
const MIN_PLAIN_PAIRS: usize = 3;
const PLAIN_MARGIN: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    /// The median, with the sign test's interval, which assumes nothing about the noise but that pairs are independent.
    fn of_samples(mut ratios: Vec<f64>) -> Ratio {
        ratios.sort_by(f64::total_cmp);
        let (last, outside) = (ratios.len() - 1, outside_interval(ratios.len()));
        let estimate = (ratios[last / 2] * ratios[last.div_ceil(2)]).sqrt();
        Ratio { estimate, low: ratios[outside], high: ratios[last - outside] }
    }

    /// `threshold` is a ratio such as 1.05. A change must pass it, and be sure of its direction.
    pub fn outcome(self, threshold: f64) -> Outcome {
        let (sure, loose) = (threshold.powf(0.25), threshold * threshold);
        if self.estimate > threshold && self.low > sure {
            Outcome::Regression
        } else if self.estimate < 1.0 / threshold && self.high < 1.0 / sure {
            Outcome::Improvement
        } else if (1.0 / threshold..=threshold).contains(&self.estimate) && self.low > 1.0 / loose && self.high < loose
        {
            Outcome::Unchanged
        } else {
            Outcome::Inconclusive
        }
    }

    pub fn is_clear_of(self, bound: f64) -> bool {
        self.low > bound || self.high < bound
    }
}

/// How many of the sorted samples fall outside the interval, at each end.
fn outside_interval(samples: usize) -> usize {
    let mut chance_of_exactly = 0.5f64.powi(samples as i32);
    let mut chance_of_at_most = chance_of_exactly;
    for outside in 0..samples / 2 {
        chance_of_exactly *= (samples - outside) as f64 / (outside + 1) as f64;
        chance_of_at_most += chance_of_exactly;
        if 2.0 * chance_of_at_most > ERROR_RATE {
            return outside;
        }
    }
    0
}

/// Seconds per step of base and new, from each pair of processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Paired(pub Vec<[f64; 2]>);

impl Paired {
    /// Takes pairs until the ratio is clear of every one of `bounds`, or more would be too dear.
    /// With `may_hurry` a plain case ends before it has a 95% interval.
    pub fn collect<E>(
        bounds: &[f64],
        may_hurry: bool,
        mut next: impl FnMut() -> Result<[f64; 2], E>,
    ) -> Result<Paired, E> {
        let mut paired = Paired::default();
        loop {
            paired.0.push(next()?);
            let (count, ratio) = (paired.0.len(), paired.ratio());
            let widened = Ratio { low: ratio.low / PLAIN_MARGIN, high: ratio.high * PLAIN_MARGIN, ..ratio };
            let is_clear = |ratio: Ratio| bounds.iter().all(|bound| ratio.is_clear_of(*bound));
            let is_plain = may_hurry && count >= MIN_PLAIN_PAIRS && is_clear(widened);
            if is_plain || (count >= MIN_PAIRS && is_clear(ratio)) || count == MAX_PAIRS {
                return Ok(paired);
            }
        }
    }

    pub fn ratio(&self) -> Ratio {
        Ratio::of_samples(self.0.iter().map(|[base, new]| new / base).collect())
    }

    /// The base's median time, and that times the ratio: a median of its own could contradict the pairs.
    pub fn seconds(&self) -> [f64; 2] {
        let base = Ratio::of_samples(self.0.iter().map(|[base, _]| *base).collect()).estimate;
        [base, base * self.ratio().estimate]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rand_mt::Mt;

    use super::*;

    const THRESHOLD: f64 = 1.05;

    /// Times vary by 2%, and one process in eight is up to twice as slow.
    fn outcome_under_noise(true_ratio: f64, random: &mut Mt) -> Outcome {
        let mut uniform = || f64::from(random.next_u32()) / f64::from(u32::MAX);
        let mut noise = || (1.0 + 0.02 * uniform()) * if uniform() < 0.125 { 1.0 + uniform() } else { 1.0 };
        let next = || Ok::<_, ()>([noise(), true_ratio * noise()]);
        Paired::collect(&[1.0 / THRESHOLD, THRESHOLD], false, next).unwrap().ratio().outcome(THRESHOLD)
    }

    #[test]
    fn the_interval_is_the_sign_tests() {
        assert_eq!([1, 3, 6, 8, 9, 12, 15, 17, 20].map(outside_interval), [0, 0, 0, 0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn noise_raises_no_alarm_and_hides_no_tenth() {
        let mut random = Mt::new(1);
        let mut count =
            |ratio, outcome| (0..1000).filter(|_| outcome_under_noise(ratio, &mut random) == outcome).count();
        assert!(count(1.0, Outcome::Regression) <= 2);
        assert!(count(1.0, Outcome::Unchanged) >= 950);
        assert!(count(1.1, Outcome::Regression) >= 950);
    }

    #[test]
    fn only_a_plain_case_in_a_hurry_ends_early() {
        let pairs =
            |ratio: f64, may_hurry| Paired::collect(&[1.1], may_hurry, || Ok::<_, ()>([1.0, ratio])).unwrap().0.len();
        assert_eq!([pairs(9.0, true), pairs(9.0, false), pairs(1.2, true), pairs(1.1, true)], [3, 6, 6, MAX_PAIRS]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn swapping_the_sides_mirrors_the_outcome(level in 0.7..1.4, noises in prop::collection::vec(0.9..1.1f64, 1..20)) {
            let forth = Paired(noises.iter().map(|noise| [1.0, level * noise]).collect());
            let back = Paired(forth.0.iter().map(|[base, new]| [*new, *base]).collect());
            let mirrored = match back.ratio().outcome(THRESHOLD) {
                Outcome::Regression => Outcome::Improvement,
                Outcome::Improvement => Outcome::Regression,
                same => same,
            };
            let ratio = forth.ratio();
            prop_assert_eq!(ratio.outcome(THRESHOLD), mirrored);
            prop_assert!(ratio.low <= ratio.estimate * (1.0 + 1e-12) && ratio.estimate <= ratio.high * (1.0 + 1e-12));
        }
    }
}
