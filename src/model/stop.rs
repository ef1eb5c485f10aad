//! Whether a case ran to its end, and why not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::util::diagnostic::Diagnostic;
use crate::util::{interrupt, units};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Measured,
    Skipped,
    Failed,
}

/// Why a case ended early.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub cause: Cause,
    pub diagnostic: Diagnostic,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The scenario is wrong as written.
    BadInput,
    /// libtorch or the scenario raised an error.
    Error,
    MissingOperator,
    OutsideSubset,
    /// The python engine has no simulated device.
    NeedsGpu,
    /// A watched program ended with an error or a signal.
    ProgramFailed,
    Crash,
    /// torchleak itself was stopped.
    Interrupted,
    Timeout,
    MaxMemory,
    DeviceOutOfMemory,
    /// Its libtorch, its packages or its revision could not be fetched or built.
    NoLibtorch,
    /// Our own machinery failed.
    Internal,
}

impl Cause {
    /// The case is sound, but not for this libtorch or this engine.
    pub fn is_skip(self) -> bool {
        matches!(self, Cause::MissingOperator | Cause::OutsideSubset | Cause::NeedsGpu)
    }

    /// It says nothing about the case, or about what that ran on.
    pub fn is_ours(self) -> bool {
        matches!(self, Cause::Interrupted | Cause::NoLibtorch | Cause::Internal)
    }

    /// The allocator, cuBLAS, cuDNN and CUDA itself each say in their own way that the GPU is full.
    pub fn of_error(message: &str) -> Cause {
        let signs =
            ["CUDA out of memory", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED", "would exceed allowed memory"];
        if signs.iter().any(|sign| message.contains(sign)) { Cause::DeviceOutOfMemory } else { Cause::Error }
    }

    pub fn because(self, message: impl Into<String>) -> Stop {
        Stop { cause: self, diagnostic: Diagnostic::new(message, None) }
    }
}

impl Stop {
    pub fn if_interrupted() -> Result<(), Stop> {
        interrupt::received()
            .map_or(Ok(()), |signal| Err(Cause::Interrupted.because(format!("interrupted by {signal}"))))
    }

    pub fn over_memory(limit_bytes: u64) -> Stop {
        Cause::MaxMemory.because(format!("passed the memory limit of {}", units::bytes(limit_bytes as f64)))
    }

    pub fn timed_out(limit: Duration) -> Stop {
        Cause::Timeout.because(format!("timed out after {}", humantime::format_duration(limit)))
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Stop {
        Cause::Internal.because(format!("{error:#}"))
    }
}
