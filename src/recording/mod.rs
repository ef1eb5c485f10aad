//! What was measured, and its form on disk. Verdicts and reports are computed from this alone.

mod damage;
mod examination;
mod files;
mod folder;
mod live;
mod manifest;
mod run;
mod shard;
pub mod thinning;
mod watched;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use examination::{AfterExit, Custody, Examination, Growth, Holder, UnownedMemory};
pub use files::{read_json, write_csv, write_json, write_text, write_whole};
pub use folder::{RunFolder, claim_folder, new_folder, safe_name};
pub use live::LiveFolder;
pub use manifest::{Build, CaseEntry, ChosenLimits, Manifest, ScenarioText};
pub use run::{Run, folder_of};
pub use shard::{Gap, Shard, Share};
pub use watched::{Pace, ProgramState, Watched};

use crate::bridge::counter::{LiveBytes, Site};
use crate::gpu::nvml::Scope;
use crate::libtorch::Version;
use crate::scenario::{Engine, Outcome, Placement};
use crate::units::Beat;
use crate::verdict::{Layer, Point};
use crate::worker::messages::Stop;

/// The version of the files in a run folder, and of the JSON on stdout.
pub const FORMAT: u32 = 1;
pub const MANIFEST: &str = "manifest.json";

/// One case.
pub struct Recording {
    pub facts: Facts,
    pub memory: Memory,
    pub kernels: Vec<KernelTime>,
    pub statements: Vec<StatementTime>,
}

impl Recording {
    pub fn new(facts: Facts) -> Recording {
        Recording { facts, memory: Memory::default(), kernels: Vec::new(), statements: Vec::new() }
    }

    /// Why the case ended early, if it did.
    pub fn stop(&self) -> Option<&Stop> {
        if let Ending::Stopped(stop) = &self.facts.ending { Some(stop) } else { None }
    }

    /// A watched program is not timed apart, so its own pace stands in.
    pub fn seconds_per_iteration(&self) -> Option<f64> {
        match &self.memory.samples[..] {
            [first, .., last] if self.facts.watched.is_some() => {
                Some((last.seconds - first.seconds) / (last.iteration - first.iteration) as f64)
            }
            _ => self.facts.seconds_per_iteration(),
        }
    }

    pub fn curves(&self) -> Curves {
        self.memory.curves(self.facts.device)
    }
}

/// `case.json`: all of a case that is not a table.
#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    pub scenario: String,
    pub variant: String,
    pub note: Option<String>,
    #[serde(default)]
    pub engine: Engine,
    /// Absent for a watched program that did not import it.
    pub torch: Option<Version>,
    /// The name of the libtorch, as `--torch` spells it.
    pub build: String,
    pub device: Placement,
    pub gpu: Option<GpuFacts>,
    pub seed: i64,
    pub threads: i32,
    /// Each value as TOML spells it.
    pub params: IndexMap<String, String>,
    pub expected: Option<Outcome>,
    pub iterations: u64,
    pub ending: Ending,
    /// Of the bare-time pass, fastest first.
    pub batches: Vec<Batch>,
    pub profiled_iterations: Option<u64>,
    /// The sites whose heap gained nothing when the same inputs were run again.
    pub cache_sites: Vec<Site>,
    /// What only waited for Python's cycle collector.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub garbage: Vec<Growth>,
    /// Absent if nothing grew, or if the worker did not live to be asked.
    pub examination: Option<Examination>,
    pub after_exit: Option<AfterExit>,
    /// Only for `watch`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watched: Option<Watched>,
    /// A file of it could not be read, and `ending` says which. It has no figures.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_damaged: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub seconds_per_iteration: f64,
    /// A fixed loop's time beside it, which is longer where a neighbour shared the core.
    pub yardstick_seconds: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GpuFacts {
    pub name: String,
    pub memory_bytes: u64,
    /// Absent if the worker never reached its GPU.
    pub driver_reading: Option<Scope>,
}

impl Facts {
    pub fn beat(&self) -> Beat {
        self.watched.as_ref().map_or(Beat::Iterations, |watched| watched.pace.beat())
    }

    /// Its iterations are ticks of a clock.
    pub fn is_by_clock(&self) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.pace == Pace::Clock)
    }

    /// A batch's mean keeps the cost of what only some steps do, and the median drops a batch that was interrupted.
    pub fn seconds_per_iteration(&self) -> Option<f64> {
        Some(self.batches.get(self.batches.len().saturating_sub(1) / 2)?.seconds_per_iteration)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It ran the iterations asked for.
    #[default]
    Completed,
    /// More iterations would not change the verdict.
    Settled,
    BudgetSpent,
    Stopped(Stop),
}

/// The state at the end of one iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub iteration: u64,
    pub seconds: f64,
    pub live: LiveBytes,
    pub step_peak: i64,
    pub resident: Option<i64>,
    pub device: Option<DeviceSample>,
}

/// On a real GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeviceSample {
    pub reserved: i64,
    /// For this process.
    pub driver: Option<i64>,
    /// Where NVML cannot tell this process from the others. It is no layer, since it may be a neighbour's.
    pub whole_card: Option<i64>,
    pub peak_allocated: i64,
    pub inactive_split: i64,
    pub retries: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SiteName {
    /// Empty for the scenario's own.
    pub file: String,
    /// 0 if no line was running.
    pub line: u32,
    /// Empty for the scenario's own lists, dicts and objects.
    pub operator: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub samples: Vec<Sample>,
    pub sites: BTreeMap<Site, SiteName>,
    /// A site's live bytes at each sampled iteration at which they differed from the one before.
    pub site_changes: Vec<(u64, Site, LiveBytes)>,
    /// The layers that could not be counted in a watched program. They read 0 in `samples`.
    pub uncounted: Vec<Layer>,
}

pub type Curves = BTreeMap<Layer, Vec<Point>>;

impl LiveBytes {
    pub fn of(self, layer: Layer) -> Option<i64> {
        match layer {
            Layer::Tensor => Some(self.tensor),
            Layer::Heap => Some(self.heap),
            Layer::DeviceTensor => Some(self.device_tensor),
            _ => None,
        }
    }
}

impl Sample {
    /// `None` where the layer was not sampled.
    pub fn bytes(&self, layer: Layer, device: Placement) -> Option<i64> {
        match layer {
            Layer::DeviceTensor if device == Placement::Cpu => None,
            Layer::StepPeak => Some(self.step_peak),
            Layer::Resident => self.resident,
            Layer::DeviceReserved => Some(self.device?.reserved),
            Layer::DeviceDriver => self.device?.driver,
            _ => self.live.of(layer),
        }
    }
}

impl Memory {
    /// A site's name is saved with its changes, and one that held nothing at any sample has none.
    pub fn keep_name_of(&mut self, site: Site) {
        if let Some(&(last, ..)) = self.site_changes.last()
            && self.site_changes.iter().all(|(_, changed, _)| *changed != site)
        {
            self.site_changes.push((last, site, LiveBytes::default()));
        }
    }

    pub fn has_lines(&self) -> bool {
        self.sites.values().any(|site| site.line != 0)
    }

    pub fn curves(&self, device: Placement) -> Curves {
        let curve = |layer: Layer| {
            let point = |sample: &Sample| {
                Some(Point { at: sample.iteration as f64, bytes: sample.bytes(layer, device)? as f64 })
            };
            let points: Vec<_> = self.samples.iter().filter_map(point).collect();
            (!points.is_empty()).then_some((layer, points))
        };
        Layer::ALL.into_iter().filter(|layer| !self.uncounted.contains(layer)).filter_map(curve).collect()
    }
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
