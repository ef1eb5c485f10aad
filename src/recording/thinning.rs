//! Which of the driver's own samples are kept, so that a recording grows only with the logarithm of its run.
//!
//! A measured process thins its samples in `native/c/samples.h`, and this is the same rule with the numbers of
//! `watch`. It cannot be the same code: that C reads the counters of the process it is preloaded into, while the
//! driver adds up other processes from outside, and must work where there is no compiler.

pub const ROWS_PER_DOUBLING: u64 = 2000;
pub const SITES_PER_DOUBLING: u64 = 64;

/// True for each of the first `2 * per_doubling` iterations. After that the stride doubles whenever their number does.
pub fn is_due(iteration: u64, per_doubling: u64) -> bool {
    let stride = 1 << (iteration / per_doubling).max(1).ilog2();
    (iteration + 1).is_multiple_of(stride)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_iteration_is_a_row_at_first_and_ten_million_make_few() {
        assert!((0..4000).all(|iteration| is_due(iteration, ROWS_PER_DOUBLING)));
        let rows = (0..10_000_000).filter(|&iteration| is_due(iteration, ROWS_PER_DOUBLING)).count();
        assert!((26_000..27_000).contains(&rows), "{rows}");
    }
}
