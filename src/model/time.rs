//! What the timing passes measure.

use serde::{Deserialize, Serialize};

/// What one process took over all of a case's iterations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepTimes {
    pub iterations: u64,
    /// This and the next two leave out the first step.
    pub mean_seconds: f64,
    pub median_seconds: f64,
    pub p99_seconds: f64,
    /// The first step of a fresh process. For a command it includes the start-up, but for `import torch`.
    pub first_call_seconds: f64,
    /// All steps of a fresh process, which covers whatever is done only once.
    pub whole_run_seconds: f64,
    /// The mean of the early steps, which are all that a recording without these figures has timed.
    pub early_seconds: f64,
}

/// One pass over a case's iterations.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub seconds_per_iteration: f64,
    /// The time of a fixed calibration loop that ran beside it. It is longer when another job shares the core.
    #[serde(rename = "yardstick_seconds")]
    pub calibration_seconds: f64,
}

/// One kernel, as called from one line, summed over the profiled iterations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelTime {
    pub kernel: String,
    pub line: u32,
    pub calls: u64,
    /// Without the kernels that it called.
    pub self_seconds: f64,
    pub total_seconds: f64,
    /// Between CUDA events. The two above are then the host's time, mostly for launching.
    pub device_self_seconds: Option<f64>,
    pub device_total_seconds: Option<f64>,
}

impl KernelTime {
    /// On the device that the case ran on.
    pub fn own_seconds(&self) -> f64 {
        self.device_self_seconds.unwrap_or(self.self_seconds)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatementTime {
    pub line: u32,
    pub calls: u64,
    /// Without the statements that ran inside it.
    pub self_seconds: f64,
    pub total_seconds: f64,
}
