//! The driver's side of a measurement: what to run, and the workers that run it.

mod after_exit;
mod alternate;
mod case;
mod examine;
mod later_passes;
mod launch;
mod outputs;
mod passes;
mod place;
mod plan;
mod process;
mod raised;
mod runtime;
mod screener;
mod so_far;
mod timing;

use std::time::Duration;

pub use alternate::{Failed, Pair, Side, time_pair};
pub use case::{record, record_memory, record_pair, unmeasured, without_libtorch};
pub use launch::steady_malloc;
pub use place::Place;
pub use plan::{Case, Choices, Invalid, Plan};
pub use runtime::Runtime;
pub use screener::{Screener, Screening};
pub use timing::Timer;

use crate::recording::ChosenLimits;
use crate::util::system::Machine;

#[derive(Clone, Copy)]
pub struct Limits {
    /// For each worker process.
    pub timeout: Duration,
    pub max_memory_bytes: u64,
    /// How long a case without `iterations` may go on.
    pub budget: Duration,
}

impl Limits {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
    pub const DEFAULT_BUDGET: Duration = Duration::from_secs(10);

    pub fn default_for(machine: &Machine) -> Limits {
        Limits::new(ChosenLimits::default(), machine)
    }

    pub fn new(chosen: ChosenLimits, machine: &Machine) -> Limits {
        let duration = |seconds: Option<f64>| Duration::try_from_secs_f64(seconds?).ok();
        Limits {
            timeout: duration(chosen.timeout_seconds).unwrap_or(Limits::DEFAULT_TIMEOUT),
            // The rest is room for what a worker gains between two checks of its size.
            max_memory_bytes: chosen.max_memory_bytes.unwrap_or(machine.available_memory_bytes / 4 * 3),
            budget: duration(chosen.budget_seconds).unwrap_or(Limits::DEFAULT_BUDGET),
        }
    }
}
