//! Ratios with their intervals, and when one counts as a change.

use super::Outcome;

/// Both tails together.
const ERROR_RATE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    /// The median, with the sign test's interval, which assumes nothing about the noise but that pairs are independent.
    pub fn of_samples(mut ratios: Vec<f64>) -> Ratio {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const THRESHOLD: f64 = 1.05;

    #[test]
    fn the_interval_is_the_sign_tests() {
        assert_eq!([1, 3, 6, 8, 9, 12, 15, 17, 20].map(outside_interval), [0, 0, 0, 0, 1, 2, 3, 4, 5]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn swapping_the_sides_mirrors_the_outcome(level in 0.7..1.4, noises in prop::collection::vec(0.9..1.1f64, 1..20)) {
            let ratio = Ratio::of_samples(noises.iter().map(|noise| level * noise).collect());
            let back = Ratio::of_samples(noises.iter().map(|noise| 1.0 / (level * noise)).collect());
            let mirrored = match back.outcome(THRESHOLD) {
                Outcome::Regression => Outcome::Improvement,
                Outcome::Improvement => Outcome::Regression,
                same => same,
            };
            prop_assert_eq!(ratio.outcome(THRESHOLD), mirrored);
            prop_assert!(ratio.low <= ratio.estimate * (1.0 + 1e-12) && ratio.estimate <= ratio.high * (1.0 + 1e-12));
        }
    }
}
