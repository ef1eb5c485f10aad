//! Plumbing that knows nothing of leaks or libtorch.

mod cgroup;
pub mod diagnostic;
pub mod files;
#[cfg(test)]
pub mod fuzz;
pub mod interrupt;
mod source;
pub mod statistics;
pub mod system;
pub mod terminal;
pub mod text;
mod throttle;
pub mod units;

pub use source::Source;
pub use throttle::Throttle;
