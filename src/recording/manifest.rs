//! `manifest.json`: what ran, on what, so that a run can be understood and repeated.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::shard::gaps;
use super::{FORMAT, Gap, Inputs, Share};
use crate::libtorch::{Libtorch, Package};
use crate::model::{Gpu, Placement, Version};
use crate::scenario::Overrides;
use crate::util::Source;
use crate::util::system::{Machine, preloaded_libraries, tuning_variables};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub torchleak: String,
    pub started: String,
    pub machine: Machine,
    pub environment: IndexMap<String, String>,
    /// What `LD_PRELOAD` named, such as jemalloc.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preloaded: Vec<String>,
    pub limits: ChosenLimits,
    /// `--device`, if it was given.
    pub device: Option<Placement>,
    /// The runs that these cases come from: one, unless `report` merged several.
    pub shares: Vec<Share>,
    /// Why a run that this one was read or merged from is not all here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damage: Vec<String>,
    pub torch: Vec<Build>,
    /// Its one scenario is then a command line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_watch: bool,
    /// The `compare.json` beside it is then about its cases.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_compare: bool,
    pub scenarios: Vec<ScenarioText>,
    pub cases: Vec<CaseEntry>,
}

/// `None` where the default held.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ChosenLimits {
    pub timeout_seconds: Option<f64>,
    pub budget_seconds: Option<f64>,
    pub max_memory_bytes: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Build {
    /// As `--torch` spells it, unless `spec` is there.
    pub name: String,
    /// The libtorch of a target that is named after its revision or its package.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<String>,
    /// Absent for a watched program that did not import it.
    pub version: Option<Version>,
    /// Such as 2.17.0.dev20261201+cpu, where a build at a path says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_version: Option<String>,
    /// Empty for a build that torchleak did not install.
    pub packages: Vec<Package>,
    /// libtorch's own account of how it was built. Empty if it never loaded.
    pub config: Vec<String>,
    /// The GPU that it used, with its versions of CUDA and cuDNN.
    pub gpu: Option<Gpu>,
}

impl Build {
    /// Nothing else is known of it.
    pub fn named(name: String, version: Option<Version>) -> Build {
        Build { name, spec: None, version, full_version: None, packages: Vec::new(), config: Vec::new(), gpu: None }
    }

    /// As `--torch` spells it.
    pub fn spec(&self) -> &str {
        self.spec.as_ref().unwrap_or(&self.name)
    }

    /// Its name, and its version where the name does not tell it.
    pub fn label(&self) -> String {
        let version = self.full_version.clone().or(self.version.map(|version| version.to_string()));
        // What follows `+c` is `+cpu` or `+cu129`, which a folder's name often leaves out.
        let untold = version.filter(|version| !self.name.contains(version.split("+c").next().unwrap_or_default()));
        untold.map_or(self.name.clone(), |version| format!("{} ({version})", self.name))
    }

    pub fn new(torch: &Libtorch, config: Option<&str>) -> Build {
        let lines = config.unwrap_or_default().lines().filter_map(|line| line.trim().strip_prefix("- "));
        // The long line of compiler flags names the builder's folders.
        let config = lines.filter(|line| !line.starts_with("Build settings")).map(String::from).collect();
        let named = Build::named(torch.name.clone(), Some(torch.version));
        Build { full_version: torch.full_version(), packages: torch.packages.clone(), config, ..named }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ScenarioText {
    pub title: Option<String>,
    #[serde(flatten)]
    pub source: Source,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CaseEntry {
    /// Below the run folder.
    pub folder: String,
    /// Its place in the manifest's `scenarios`.
    pub scenario: usize,
    pub variant: String,
    /// Its place in the manifest's `torch`.
    pub build: usize,
    pub seed: i64,
    pub threads: i32,
    #[serde(flatten)]
    pub overrides: Overrides,
    #[serde(flatten)]
    pub inputs: Inputs,
    /// In a merged run, where it is not the manifest's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<Machine>,
    /// In a merged run: when the run that it comes from began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<String>,
    /// In a merged run: the `matrix` of that run's share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matrix: Option<String>,
}

impl Manifest {
    pub fn new(machine: Machine) -> Manifest {
        Manifest {
            format: FORMAT,
            torchleak: env!("CARGO_PKG_VERSION").into(),
            started: jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            machine,
            environment: tuning_variables(),
            preloaded: preloaded_libraries(),
            ..Manifest::default()
        }
    }

    pub fn machine_of<'a>(&'a self, case: &'a CaseEntry) -> &'a Machine {
        case.machine.as_ref().unwrap_or(&self.machine)
    }

    pub fn start_of<'a>(&'a self, case: &'a CaseEntry) -> &'a str {
        case.started.as_ref().unwrap_or(&self.started)
    }

    pub fn matrix_of<'a>(&'a self, case: &'a CaseEntry) -> Option<&'a str> {
        let is_of_all =
            |matrix: &&String| !self.is_of_watch && self.shares.iter().all(|share| share.matrix == **matrix);
        case.matrix.as_ref().or(self.shares.first().map(|share| &share.matrix).filter(is_of_all)).map(String::as_str)
    }

    pub fn gaps(&self) -> Vec<Gap> {
        let unread = self.damage.iter().map(|text| Gap { shard: None, text: text.clone() });
        unread.chain(gaps(&self.shares)).collect()
    }

    pub(super) fn place_of_build(&mut self, build: &Build) -> usize {
        let is_same = |known: &Build| {
            (&known.name, known.version, &known.packages) == (&build.name, build.version, &build.packages)
                && known.full_version == build.full_version
        };
        let at = place(&mut self.torch, build, is_same);
        if self.torch[at].config.is_empty() {
            self.torch[at].config = build.config.clone();
        }
        at
    }

    pub(super) fn place_of_scenario(&mut self, scenario: &ScenarioText) -> usize {
        let Source { name, text, .. } = &scenario.source;
        place(&mut self.scenarios, scenario, |known| (&known.source.name, &known.source.text) == (name, text))
    }

    /// A manifest may come with a stranger's bug report, and its folders get written to.
    pub(super) fn is_sound(&self) -> bool {
        let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.');
        self.cases.iter().all(|case| {
            case.scenario < self.scenarios.len()
                && case.build < self.torch.len()
                && case.folder.split('/').all(is_plain)
        })
    }
}

/// Adds the item if it is not there.
fn place<T: Clone>(items: &mut Vec<T>, item: &T, is_same: impl Fn(&T) -> bool) -> usize {
    items.iter().position(is_same).unwrap_or_else(|| {
        items.push(item.clone());
        items.len() - 1
    })
}
