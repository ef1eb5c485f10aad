//! All that passes between the driver and a worker. Requests and replies are lines of JSON on the
//! worker's stdin and stdout; samples go through the shared ring.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{
    Cause, DeviceSample, Examination, Growth, HolderWeights, KernelTime, LiveBytes, LostGraph, Placement, Sample,
    Scope, SearchBounds, Site, StatementTime, Stop, Version,
};
use crate::native::Bridge;
use crate::native::probe::TorchError;
use crate::native::ring::Record;
use crate::scenario::Setting;
use crate::util::Source;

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
    /// With no counter loaded.
    Timing,
    /// With the counters on, for many pieces of code in turn.
    Screen,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Runs on to `iterations` in all, unless the budget ends first.
    Record {
        iterations: u64,
        budget: Option<Budget>,
    },
    /// After the last step: each site's heap bytes if every variable were dropped.
    UnheldHeap,
    /// In place of recording: runs `setup` and so many steps twice over, with the same seed, and
    /// gives the heap bytes that each site lost in the second pass.
    Replay {
        iterations: u64,
    },
    /// In place of recording: runs so many steps, drops every variable, and takes apart what is left of the graph.
    BreakCycles {
        iterations: u64,
    },
    /// After the last step: who holds this growth, and what a trim gives back.
    Examine {
        growth: Vec<Growth>,
        bounds: SearchBounds,
    },
    /// Times `count` batches of `size` steps each. After `lifetime` steps the scenario starts over,
    /// since it may rely on `i` staying in range, and may leak.
    Time {
        count: usize,
        size: u64,
        lifetime: u64,
    },
    /// Like `Time`, but without a pause between batches, and less the waits for a core. It never passes `lifetime`.
    TimeSteps {
        count: usize,
        size: u64,
        lifetime: u64,
        keeps_result: bool,
    },
    /// What these variables hold. Each comes with the number of blocks for its values, or 0 for none.
    Describe {
        variables: Vec<(String, u64)>,
    },
    /// Those of CUDA and cuDNN. It does not touch the GPU.
    GpuVersions,
    /// Starts over and profiles up to so many steps.
    Profile {
        iterations: u64,
        seconds: f64,
    },
    Screen(Screen),
}

/// A quick look at other code than the scenario's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Screen {
    pub setup: String,
    pub step: String,
    /// How long to go on after the first step. With 0 there is no other.
    pub seconds: f64,
    /// The first step's result is described in so many blocks, unless this is 0.
    pub blocks: u64,
    pub profiles: bool,
    pub disturbance: Option<Disturbance>,
}

/// What a result must not depend on.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Disturbance {
    /// Another seed after `setup`.
    Seed,
    /// This byte in all memory that nothing has written to.
    Memory(u8),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Screened {
    /// Of the fastest step.
    pub seconds: f64,
    /// With the inputs.
    pub peak_bytes: f64,
    /// Per step, and 0 unless it was steady.
    pub growth_bytes: f64,
    pub result: Vec<Seen>,
    /// Each with its self time in a step.
    pub kernels: Vec<(String, f64)>,
}

/// Why the code did not run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refused {
    pub cause: Cause,
    pub message: String,
    pub is_in_setup: bool,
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
    /// Sent without a request: names a site before its first sample.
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
    /// Sent without a request: what NVML can tell about this worker.
    DriverReading(Scope),
    GpuVersions([i64; 2]),
    HeapBySite(Vec<(Site, i64)>),
    LostGraph(LostGraph),
    /// The driver fills in the examination's ownership, from the weights.
    Examined(Box<Examination>, Option<HolderWeights>),
    /// The seconds that each batch took.
    Timed(Vec<f64>),
    /// With the time of a fixed loop that ran beside them.
    TimedSteps(Vec<f64>, f64),
    /// For each variable, its tensors and numbers.
    Described(Vec<Vec<Seen>>),
    Profiled(Profile),
    Screened(Result<Screened, Refused>),
    Stopped(Stop),
    /// From the python engine, without a request: what the steps so far left to the cycle collector.
    Garbage(Vec<Growth>),
    /// From the python engine, without a request: the heap lacks Python's own objects.
    MissesObjects,
    /// From the python engine, in place of `Stopped` or `OutOfMemory`.
    Raised(Raised),
}

/// A row of `prelude/_outputs.py`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seen {
    pub name: String,
    pub dtype: String,
    pub shape: Vec<i64>,
    pub has_nan: bool,
    pub has_infinity: bool,
    pub block: u64,
    pub numbers: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub iterations: u64,
    pub kernels: Vec<KernelTime>,
    pub statements: Vec<StatementTime>,
}

impl From<TorchError> for Stop {
    fn from(error: TorchError) -> Stop {
        Cause::of_error(&error.0).because(error.0)
    }
}

/// A record of the ring.
pub enum RingEntry {
    Sample(Sample),
    /// Belongs to the sample before it.
    Device(DeviceSample),
    Site {
        iteration: u64,
        site: Site,
        live: LiveBytes,
    },
    /// A new loop takes over the axis that its number stands for. It begins at the site of this file.
    Loop(usize, i64),
    /// The program has gone on to other operators.
    LoopEnd(usize),
}

const NOT_SAMPLED: i64 = -1;
/// In place of a site, which starts at 1.
const SAMPLE_TAG: i64 = 0;
const DEVICE_TAG: i64 = -1;
const LOOP_TAG: i64 = -2;
const LOOP_END_TAG: i64 = -3;

/// `c/samples.h` writes all other records.
impl From<DeviceSample> for Record {
    fn from(sample: DeviceSample) -> Record {
        let [driver, whole_card, inactive_split, retries] =
            [sample.driver, sample.whole_card, sample.inactive_split, sample.retries]
                .map(|own| own.unwrap_or(NOT_SAMPLED));
        [DEVICE_TAG, sample.reserved, driver, whole_card, sample.peak_allocated, inactive_split, retries, 0]
    }
}

impl From<Record> for RingEntry {
    fn from(record: Record) -> RingEntry {
        let sampled = |bytes: i64| (bytes != NOT_SAMPLED).then_some(bytes);
        if let [DEVICE_TAG, reserved, driver, whole_card, peak_allocated, inactive_split, retries, _] = record {
            let [driver, whole_card, inactive_split, retries] =
                [driver, whole_card, inactive_split, retries].map(sampled);
            return RingEntry::Device(DeviceSample {
                reserved,
                driver,
                whole_card,
                peak_allocated,
                inactive_split,
                retries,
            });
        }
        match record {
            [LOOP_TAG, number, file, ..] => return RingEntry::Loop(number as usize, file),
            [LOOP_END_TAG, number, ..] => return RingEntry::LoopEnd(number as usize),
            _ => {}
        }
        let [site, iteration, tensor, heap, device_tensor, step_peak, resident, seconds] = record;
        let (iteration, live) = (iteration as u64, LiveBytes { tensor, heap, device_tensor });
        if site != SAMPLE_TAG {
            return RingEntry::Site { iteration, site: site as Site, live };
        }
        let (seconds, resident) = (f64::from_bits(seconds as u64), sampled(resident));
        RingEntry::Sample(Sample { iteration, seconds, live, step_peak, resident, device: None })
    }
}

/// An exception in the python engine.
#[derive(Serialize, Deserialize)]
pub struct Raised {
    /// Its class. Empty if torch itself could not be used.
    pub exception: String,
    pub message: String,
    /// In the scenario file, or 0.
    pub line: u32,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::layouts::assert_c_agrees;

    #[test]
    fn c_fills_a_record_as_it_is_read() {
        let RingEntry::Sample(sample) = RingEntry::from([0, 1, 2, 3, 4, 5, 6, 7]) else { panic!("not a sample") };
        let facts = [
            ("SAMPLE_LIVE + TL_TENSOR", sample.live.tensor),
            ("SAMPLE_LIVE + TL_HEAP", sample.live.heap),
            ("SAMPLE_LIVE + TL_DEVICE_TENSOR", sample.live.device_tensor),
            ("SAMPLE_PEAK", sample.step_peak),
            ("SAMPLE_RESIDENT", sample.resident.unwrap()),
            ("SAMPLE_SECONDS", sample.seconds.to_bits() as i64),
            ("SAMPLE_TAG", SAMPLE_TAG),
            ("DEVICE_TAG", DEVICE_TAG),
            ("LOOP_TAG", LOOP_TAG),
            ("LOOP_END_TAG", LOOP_END_TAG),
            ("NOT_SAMPLED", NOT_SAMPLED),
        ];
        assert_c_agrees("counter.c", facts);
    }
}
