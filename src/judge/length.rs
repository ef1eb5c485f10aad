//! How long a run goes on that has no set number of iterations.

/// It goes this far even if it looks settled, since a leak may start late. Quick steps go
/// further, and slow ones less far.
const MIN_ITERATIONS: u64 = 2048;
const MIN_SECONDS: f64 = 0.3;
const AMPLE_ITERATIONS: u64 = 1 << 16;
const SLOW_SHARE_OF_BUDGET: f64 = 0.2;
/// It ends here, or at this much growth, even if it is still growing.
pub const MAX_ITERATIONS: u64 = 1 << 20;
pub const MAX_GROWTH_BYTES: u64 = 1 << 30;

pub fn is_enough(iterations: u64, seconds: f64, budget_seconds: f64) -> bool {
    (iterations >= MIN_ITERATIONS && seconds >= MIN_SECONDS)
        || iterations >= AMPLE_ITERATIONS
        || seconds >= SLOW_SHARE_OF_BUDGET * budget_seconds
}
