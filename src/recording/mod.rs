//! What was measured, and its form on disk. Verdicts and reports are computed from this alone.

mod damage;
mod files;
mod folder;
mod inputs;
mod live;
mod manifest;
mod run;
mod series;
mod shard;
pub mod thinning;
mod watched;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use folder::{DEFAULT_PARENT, RunFolder, claim_folder, new_folder, safe_name};
pub use inputs::{Inputs, Revision};
pub use live::LiveFolder;
pub use manifest::{Build, CaseEntry, ChosenLimits, Manifest, ScenarioText};
pub use run::{Run, folder_of};
pub use series::{LogSample, Series};
pub use shard::{Gap, Shard, Share, gaps};
pub use watched::{ProgramState, Watched};

use crate::model::{
    AfterExit, Axis, Batch, Budgets, Examination, Growth, KernelTime, Language, Layer, LiveBytes, Outputs, Peak,
    Placement, Point, Sample, Scope, Site, SiteName, StatementTime, StepTimes, Stop, Version,
};
use crate::scenario::{Engine, Expected};
use crate::util::statistics::median;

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

    /// `watch` does not time a program apart, so its own pace stands in.
    pub fn seconds_per_iteration(&self) -> Option<f64> {
        match &self.memory.samples[..] {
            [first, .., last] if self.facts.watched.is_some() && self.facts.batches.is_empty() => {
                Some((last.seconds - first.seconds) / (last.iteration - first.iteration) as f64)
            }
            _ => self.facts.seconds_per_iteration(),
        }
    }

    /// Whether the host's live layers hold all that the process has in use.
    pub fn counts_whole_heap(&self) -> bool {
        let has_own_allocator = self.facts.watched.as_ref().is_some_and(|watched| watched.has_own_allocator);
        !self.facts.misses_objects && !has_own_allocator && !self.memory.uncounted.contains(&Layer::Heap)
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
    pub expected: Option<Expected>,
    #[serde(default, skip_serializing_if = "Budgets::is_empty")]
    pub budgets: Budgets,
    pub iterations: u64,
    pub ending: Ending,
    /// Fastest first. Where there are no `times`, each is only some of the early steps.
    pub batches: Vec<Batch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<StepTimes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Outputs>,
    /// They are saved in the manifest.
    #[serde(skip)]
    pub inputs: Inputs,
    pub profiled_iterations: Option<u64>,
    /// The sites whose heap gained nothing when the same inputs were run again.
    pub cache_sites: Vec<Site>,
    /// What only waited for Python's cycle collector.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub garbage: Vec<Growth>,
    /// The share of such a site's growth that is no garbage, where there is one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_beside_garbage: Vec<(Site, Layer, f64)>,
    /// Absent if nothing grew, or if the worker did not live to be asked.
    pub examination: Option<Examination>,
    pub after_exit: Option<AfterExit>,
    /// What this machine did not let us measure, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// The heap lacks Python's own objects, as in a free-threaded build.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub misses_objects: bool,
    /// The host memory that it could have taken, under all limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peaks: Vec<Peak>,
    /// Only for `watch`, and for a command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watched: Option<Watched>,
    /// A file of it could not be read, and `ending` says which. It has no figures.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_damaged: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GpuFacts {
    pub name: String,
    pub memory_bytes: u64,
    /// Absent if the worker never reached its GPU.
    pub driver_reading: Option<Scope>,
}

impl Facts {
    pub fn axis(&self) -> Axis {
        self.watched.as_ref().map_or(Axis::Iterations, |watched| watched.axis)
    }

    /// Of a native program.
    pub fn language(&self) -> Option<Language> {
        self.watched.as_ref()?.language
    }

    /// A batch's mean keeps the cost of what only some steps do, and the median drops a batch that was interrupted.
    pub fn seconds_per_iteration(&self) -> Option<f64> {
        (!self.batches.is_empty()).then(|| median(self.batches.iter().map(|batch| batch.seconds_per_iteration)))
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

    /// Without debug information, a function stands for its lines.
    pub fn are_on_one_line(&self, a: Site, b: Site) -> bool {
        let [a, b] = [a, b].map(|site| self.sites.get(&site).map(|name| (&name.file, name.line, &name.function)));
        a == b
    }

    /// Whether any site is more than the one for all that has no place.
    pub fn has_places(&self) -> bool {
        self.sites.values().any(|site| site.line != 0 || !site.file.is_empty())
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
