//! All that passes between the driver and a worker. Requests and replies are lines of JSON on the
//! worker's stdin and stdout; samples go through the shared ring.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bridge::Bridge;
use crate::bridge::counter::{LiveBytes, Site};
use crate::bridge::probe::TorchError;
use crate::bridge::ring::Record;
use crate::diagnostic::Diagnostic;
use crate::gpu::nvml::Scope;
use crate::libtorch::Version;
use crate::measure::Raised;
use crate::recording::{DeviceSample, Examination, Growth, KernelTime, Sample, StatementTime};
use crate::scenario::{Placement, Setting, Source};
use crate::units;

/// The first line that a worker of the libtorch engine reads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub bridge: Bridge,
    pub torch: Version,
    pub source: Source,
    pub variant: String,
    pub settings: Vec<Setting>,
    pub placement: Placement,
    /// Of the GPU that `placement` names, if it names one.
    pub gpu_uuid: String,
    pub ring: PathBuf,
    pub pass: Pass,
    /// Whether what the scenario prints, and libtorch's warnings, reach the user.
    pub shows_output: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Pass {
    /// With the counters on.
    Memory { max_bytes: u64 },
    /// With nothing in the way.
    Timing,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Runs on to `iterations` in all, unless the budget ends first.
    Record { iterations: u64, budget: Option<Budget> },
    /// After the last step: each site's heap bytes if every variable were dropped.
    UnheldHeap,
    /// In place of recording: runs `setup` and so many steps twice over, with the same seed, and
    /// gives the heap bytes that each site lost in the second pass.
    Replay { iterations: u64 },
    /// After the last step: who holds this growth, and what a trim gives back.
    Examine(Vec<Growth>),
    /// Times `count` batches of `size` steps each. After `lifetime` steps the scenario starts over,
    /// since it may rely on `i` staying in range, and may leak.
    Time { count: usize, size: u64, lifetime: u64 },
    /// Like `Time`, and each batch comes with the time of a fixed loop that ran beside it.
    TimeWithYardstick { count: usize, size: u64, lifetime: u64 },
    /// Those of CUDA and cuDNN. It does not touch the GPU.
    GpuVersions,
    /// Starts over and profiles up to so many steps.
    Profile { iterations: u64, seconds: f64 },
}

/// Counted from the first step.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Budget {
    pub seconds: f64,
    pub growth_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// libtorch is loaded.
    Ready {
        build_config: String,
    },
    /// Unasked: names a site before its first sample.
    Site {
        site: Site,
        line: u32,
        operator: String,
    },
    Recorded {
        iterations: u64,
    },
    /// In place of `Recorded`: the GPU is full, and the worker can still be examined.
    OutOfMemory(Stop),
    /// Unasked: what NVML can tell about this worker.
    DriverReading(Scope),
    GpuVersions([i64; 2]),
    HeapBySite(Vec<(Site, i64)>),
    Examined(Examination),
    /// The seconds that each batch took.
    Timed(Vec<f64>),
    TimedWithYardstick(Vec<(f64, f64)>),
    Profiled(Profile),
    Stopped(Stop),
    /// From the python engine, unasked: what the steps so far left to the cycle collector.
    Garbage(Vec<Growth>),
    /// From the python engine, in place of `Stopped` or `OutOfMemory`.
    Raised(Raised),
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub iterations: u64,
    pub kernels: Vec<KernelTime>,
    pub statements: Vec<StatementTime>,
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
    /// Its libtorch could not be fetched, or the bridge to it not built.
    NoLibtorch,
    /// Our own machinery failed.
    Internal,
}

impl Cause {
    /// The case is sound, but not for this libtorch or this engine.
    pub fn is_skip(self) -> bool {
        matches!(self, Cause::MissingOperator | Cause::OutsideSubset | Cause::NeedsGpu)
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

impl From<TorchError> for Stop {
    fn from(error: TorchError) -> Stop {
        Cause::of_error(&error.0).because(error.0)
    }
}

/// A record of the ring.
pub enum Reading {
    Sample(Sample),
    /// Belongs to the sample before it.
    Device(DeviceSample),
    Site {
        iteration: u64,
        site: Site,
        live: LiveBytes,
    },
}

const NOT_SAMPLED: i64 = -1;
/// In place of a site, which starts at 1.
const SAMPLE_TAG: i64 = 0;
const DEVICE_TAG: i64 = -1;

impl From<Reading> for Record {
    fn from(reading: Reading) -> Record {
        match reading {
            Reading::Sample(Sample { iteration, seconds, live, step_peak, resident, .. }) => {
                let (seconds, resident) = (seconds.to_bits() as i64, resident.unwrap_or(NOT_SAMPLED));
                [SAMPLE_TAG, iteration as i64, live.tensor, live.heap, live.device_tensor, step_peak, resident, seconds]
            }
            Reading::Device(DeviceSample { reserved, driver, whole_card, peak_allocated, inactive_split, retries }) => {
                let [driver, whole_card] = [driver, whole_card].map(|bytes| bytes.unwrap_or(NOT_SAMPLED));
                [DEVICE_TAG, reserved, driver, whole_card, peak_allocated, inactive_split, retries, 0]
            }
            Reading::Site { iteration, site, live } => {
                [site.into(), iteration as i64, live.tensor, live.heap, live.device_tensor, 0, 0, 0]
            }
        }
    }
}

impl From<Record> for Reading {
    fn from(record: Record) -> Reading {
        let sampled = |bytes: i64| (bytes != NOT_SAMPLED).then_some(bytes);
        if let [DEVICE_TAG, reserved, driver, whole_card, peak_allocated, inactive_split, retries, _] = record {
            let (driver, whole_card) = (sampled(driver), sampled(whole_card));
            return Reading::Device(DeviceSample {
                reserved,
                driver,
                whole_card,
                peak_allocated,
                inactive_split,
                retries,
            });
        }
        let [site, iteration, tensor, heap, device_tensor, step_peak, resident, seconds] = record;
        let (iteration, live) = (iteration as u64, LiveBytes { tensor, heap, device_tensor });
        if site != SAMPLE_TAG {
            return Reading::Site { iteration, site: site as Site, live };
        }
        let (seconds, resident) = (f64::from_bits(seconds as u64), sampled(resident));
        Reading::Sample(Sample { iteration, seconds, live, step_peak, resident, device: None })
    }
}
