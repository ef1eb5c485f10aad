//! Sums up the times of a process's steps.
//!
//! The fastest time of each step over several passes would resist noise well. But it hides a stall that falls on
//! other steps in each pass, as one counted by a library does. So each pass is sorted first, and the fastest time is
//! taken for each *rank*: whatever share of the steps is slow in every pass stays slow.

use crate::model::StepTimes;

/// What a recording without `StepTimes` has timed: this long, after so many steps.
const EARLY_SECONDS: f64 = 0.1;
const EARLY_FROM: usize = 3;

/// The first step sets up kernels, threads and an optimizer's state, so it is given apart.
pub fn after_first(pass: &[f64]) -> &[f64] {
    &pass[usize::from(pass.len() > 1)..]
}

pub fn mean(times: &[f64]) -> f64 {
    times.iter().sum::<f64>() / times.len() as f64
}

/// Each pass has the same number of readings, at least one, and each reading covers `size` steps.
pub fn of_passes(passes: &[Vec<f64>], size: u64) -> StepTimes {
    let mut by_rank = vec![f64::INFINITY; after_first(&passes[0]).len()];
    for pass in passes {
        let mut sorted = after_first(pass).to_vec();
        sorted.sort_by(f64::total_cmp);
        by_rank.iter_mut().zip(sorted).for_each(|(fastest, seconds)| *fastest = fastest.min(seconds));
    }
    let quantile = |share: f64| by_rank[(share * by_rank.len() as f64).ceil() as usize - 1] / size as f64;
    let last = &passes[passes.len() - 1];
    let warm = &last[EARLY_FROM.min(last.len() - 1)..];
    let early = ((EARLY_SECONDS / by_rank[by_rank.len() / 2]) as usize).clamp(1, warm.len());
    StepTimes {
        iterations: passes[0].len() as u64 * size,
        mean_seconds: mean(&by_rank) / size as f64,
        median_seconds: quantile(0.5),
        p99_seconds: quantile(0.99),
        first_call_seconds: passes[0][0],
        whole_run_seconds: passes[0].iter().sum(),
        early_seconds: mean(&warm[..early]) / size as f64,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_stall_counts_wherever_it_falls_and_one_pass_of_noise_does_not() {
        let pass = |phase: usize| Vec::from_iter((0..201).map(|at| if at % 50 == phase { 201.0 } else { 1.0 }));
        let noisy = Vec::from_iter(pass(9).iter().map(|seconds| seconds * 3.0));
        let times = of_passes(&[noisy, pass(1), pass(30)], 1);
        assert_eq!([times.mean_seconds, times.median_seconds, times.p99_seconds], [5.0, 1.0, 201.0]);
        assert_eq!((times.first_call_seconds, times.iterations), (3.0, 201));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn another_pass_never_makes_it_slower(times in prop::collection::vec((1e-6..1.0, 1e-6..1.0), 1..300)) {
            let (first, second): (Vec<f64>, Vec<f64>) = times.into_iter().unzip();
            let (one, both) = (of_passes(std::slice::from_ref(&first), 2), of_passes(&[first.clone(), second], 2));
            prop_assert!((one.mean_seconds * 2.0 / mean(after_first(&first)) - 1.0).abs() < 1e-9);
            prop_assert!(both.mean_seconds <= one.mean_seconds && both.p99_seconds <= one.p99_seconds);
            prop_assert!(both.median_seconds <= both.p99_seconds);
        }
    }
}
