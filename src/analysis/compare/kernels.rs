//! The kernels that account for a change in time, from the two profiles.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Outcome, Reading};

const MAX_KERNELS: usize = 5;
/// Of what all kernels that moved the same way gained or lost.
const MIN_SHARE: f64 = 0.1;

/// Self time per iteration. `None` on the side that did not call it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelChange {
    pub kernel: String,
    pub base: Option<f64>,
    pub new: Option<f64>,
    pub share: f64,
}

/// `seconds` are the bare times. A profile is one short run with probes in it, so where its kernels add up
/// to more than that, they are scaled down to fit.
pub fn changes([base, new]: [&Reading; 2], seconds: [f64; 2], outcome: Outcome) -> Vec<KernelChange> {
    let scaled = [(base, seconds[0]), (new, seconds[1])]
        .map(|(side, bare)| (side, (bare / side.kernel_seconds.values().sum::<f64>()).min(1.0)));
    let direction = if outcome == Outcome::Improvement { -1.0 } else { 1.0 };
    let names: BTreeSet<_> = base.kernel_seconds.keys().chain(new.kernel_seconds.keys()).collect();
    let moved = |kernel: &String| {
        let [base, new] = scaled.map(|(side, scale)| Some(side.kernel_seconds.get(kernel)? * scale));
        let seconds = direction * (new.unwrap_or(0.0) - base.unwrap_or(0.0));
        (seconds > 0.0).then(|| (seconds, kernel.clone(), base, new))
    };
    let mut moves: Vec<_> = names.into_iter().filter_map(moved).collect();
    moves.sort_by(|a, b| b.0.total_cmp(&a.0));
    let total: f64 = moves.iter().map(|(seconds, ..)| seconds).sum();
    let changes = moves.into_iter().map(|(seconds, kernel, base, new)| KernelChange {
        kernel,
        base,
        new,
        share: seconds / total,
    });
    changes.take_while(|change| change.share >= MIN_SHARE).take(MAX_KERNELS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_that_moved_is_named_and_not_the_largest() {
        let side = |kernels: &[(&str, f64)]| Reading {
            kernel_seconds: kernels.iter().map(|(name, seconds)| (name.to_string(), *seconds)).collect(),
            ..Reading::default()
        };
        let (base, new) =
            (side(&[("mm", 50.0), ("div", 1.0), ("old", 2.0)]), side(&[("mm", 50.5), ("div", 9.0), ("new", 3.0)]));
        let names = |changes: Vec<KernelChange>| changes.into_iter().map(|change| change.kernel).collect::<Vec<_>>();
        assert_eq!(names(changes([&base, &new], [60.0, 70.0], Outcome::Regression)), ["div", "new"]);
        assert_eq!(names(changes([&new, &base], [70.0, 60.0], Outcome::Improvement)), ["div", "new"]);
        assert_eq!(changes([&base, &new], [26.5, 31.25], Outcome::Regression)[0].new, Some(4.5));
    }
}
