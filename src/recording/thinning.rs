//! Which samples are kept, so that a recording grows only with the logarithm of its run.

/// Each of these is sampled on every iteration at first. From twice its number on, its stride
/// doubles whenever the count of iterations does.
pub const ROWS_PER_DOUBLING: u64 = 10_000;
pub const RESIDENT_PER_DOUBLING: u64 = 128;
pub const SITES_PER_DOUBLING: u64 = 64;

#[inline]
pub fn is_due(iteration: u64, per_doubling: u64) -> bool {
    let stride = 1 << (iteration / per_doubling).max(1).ilog2();
    (iteration + 1).is_multiple_of(stride)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_iteration_is_a_row_at_first_and_ten_million_make_few() {
        assert!((0..20_000).all(|iteration| is_due(iteration, ROWS_PER_DOUBLING)));
        let rows = (0..10_000_000).filter(|&iteration| is_due(iteration, ROWS_PER_DOUBLING)).count();
        assert!((100_000..120_000).contains(&rows), "{rows}");
    }
}
