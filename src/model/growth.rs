//! What was measured after the last step: who holds the growth, and what outlives the process.

use serde::{Deserialize, Serialize};

use super::{Bound, Frame, Kept, Layer, LostGraph, NativeSite, Pattern, Preallocated, Site, Stack, Variable};

/// What one site gained in one layer over the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    pub site: Site,
    pub layer: Layer,
    pub bytes: i64,
    /// For a plateau, while it filled.
    pub bytes_per_iteration: f64,
}

impl Growth {
    pub fn total(growth: &[Growth], layer: Layer) -> i64 {
        growth.iter().filter(|site| site.layer == layer).map(|site| site.bytes).sum()
    }

    /// The same sites with other bytes. They are 0 where `bytes` ends early.
    pub fn with_bytes(growth: &[Growth], bytes: &[i64]) -> Vec<Growth> {
        let site = |(at, site): (usize, &Growth)| Growth { bytes: bytes.get(at).copied().unwrap_or(0), ..*site };
        growth.iter().enumerate().map(site).collect()
    }
}

/// A part of the samples that the verdict does not rest on, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeftOut {
    /// What the program did from this step on, while it freed its memory to exit.
    Teardown { from: f64 },
    /// A site whose growth only waits for Python's garbage collector.
    Garbage(Layer, Site),
    /// The same, but for this share of it.
    MostlyGarbage(Layer, Site, f64),
    /// A site at which a library fills a cache.
    Cache(Site),
    /// A site that fills a collection with a largest size.
    Buffer(Layer, Site),
    /// The sites of this layer that go up and down or are freed once, and so hide the steady growth of the others.
    Fluctuation(Layer),
    /// An outer layer, since the garbage or the cache that was left out is in it too.
    OuterLayer(Layer),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Examination {
    /// The resident bytes that `malloc_trim` gave back.
    pub trimmed_bytes: Option<i64>,
    /// The iterations run by then, if that was not after the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trimmed_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<Stack>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub native_sites: Vec<NativeSite>,
    /// In a native program: nodes of autograd's graph are among what grows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub graph_grows: bool,
    /// Those whose pages are being touched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preallocated: Vec<Preallocated>,
    /// The bytes that `empty_cache` gave back to the GPU's driver.
    pub emptied_bytes: Option<i64>,
    /// The growing sites that take part in autograd.
    pub roles: Vec<(Site, GraphRole)>,
    /// Where such a site's growth outlives every variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_graph: Option<LostGraph>,
    #[serde(rename = "custody")]
    pub ownership: Option<Ownership>,
    /// In a watched program: the growing sites at which a library keeps compiling kernels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compiling: Vec<Site>,
    /// Where it was not made after the last step: the iterations run by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u64>,
    /// The search for holders did not see everything, so it may have missed some, and claims no loss.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<CutShort>,
}

/// What ended a search for holders early.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CutShort {
    Time,
    Memory,
    /// It never started, or had to end, for another search.
    Turn,
    /// It never started, since a fork might have taken the job past its memory limit.
    Room,
    /// A Python without the GIL keeps no list of its objects.
    Interpreter,
    /// The libtorch engine frees in a fork, and this GPU allocator would call CUDA to free.
    GpuAllocator,
    /// A native program keeps some of its containers in memory that malloc did not give out.
    OwnAllocator,
}

/// What an operator does to autograd's graph.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GraphRole {
    /// Its result requires grad.
    Records,
    /// It is a backward pass with `create_graph=True`.
    CreatesGraph,
}

/// What keeps the growth alive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ownership {
    /// Largest first. Two that share the growth each count all of it.
    pub holders: Vec<Holder>,
    /// The growth that was still in use after every variable was dropped.
    pub unreachable: Vec<Growth>,
    /// The growth that is in reference cycles, which Python's collector would free.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncollected: Vec<Growth>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    /// The variable.
    pub name: String,
    /// From the variable to the part that holds, such as `loader[*].x`.
    pub path: String,
    /// The line that stored it there.
    pub line: Option<u32>,
    pub layer: Layer,
    pub bytes: i64,
    /// The site that allocated most of those bytes.
    pub main_site: Site,
    /// Autograd's graph behind its tensors is a real part of what it keeps.
    pub keeps_history: bool,
    /// The size of its tensors, if they are small views of large storage.
    pub visible_bytes: Option<i64>,
    /// In every layer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<Kept>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<Bound>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Pattern>,
    /// In a native program: the user's frame that allocated its container's storage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_in: Option<Frame>,
}

/// What the driver sends with a holder search, so that it can prune. `judge/holders.rs` has the values.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SearchBounds {
    /// A holder keeps at least this share of a layer's growth.
    pub min_share: f64,
    /// It also keeps this many iterations' worth, since any variable that a step assigns may hold a few.
    pub min_iterations: f64,
    /// A path continues into a part that keeps more than this share of what the whole keeps.
    pub share_to_descend: f64,
    pub max_holders: usize,
    pub max_path_steps: usize,
    /// A search in Python names up to this many parts of one object separately.
    pub max_branches: usize,
    /// It skips the libraries' objects once variables explain this share of the growth.
    pub explained_share: f64,
}

impl SearchBounds {
    /// Fewer bytes than this are within the error of the growth estimate.
    pub fn min_bytes(&self, growth: &[Growth], layer: Layer) -> f64 {
        let rate: f64 = growth.iter().filter(|site| site.layer == layer).map(|site| site.bytes_per_iteration).sum();
        let grown = Growth::total(growth, layer) as f64;
        (self.min_iterations * rate).max(self.min_share * grown).min(grown / 2.0).max(1.0)
    }
}

/// What a holder search measured. Each list of bytes has one entry for each growing site.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HolderWeights {
    pub candidates: Vec<HolderCandidate>,
    /// Where two variables share the growth, the agent finds only the first. So it also searches in reverse.
    pub reversed: Vec<HolderCandidate>,
    /// A large buffer would hide a small holder, so there is a search without the buffers' sites too.
    pub beside_buffers: Vec<HolderCandidate>,
    pub preallocated: Vec<Preallocated>,
    /// By dropping every variable. That is not safe in a watched program, which gives `reached` instead.
    pub freed: Option<Vec<i64>>,
    /// In the objects that variables lead to.
    pub reached: Vec<i64>,
    /// In the lists that classes keep of their subclasses, which only follow what else happens.
    pub registries: Vec<i64>,
    /// In reference cycles that nothing else refers to.
    pub garbage: Vec<i64>,
    pub graph_grows: bool,
    pub cut_short: Option<CutShort>,
}

/// A variable, or a part of one, that keeps at least `SearchBounds::min_bytes` of `layer` alive.
#[derive(Serialize, Deserialize)]
pub struct HolderCandidate {
    pub name: String,
    pub path: String,
    pub line: Option<u32>,
    pub layer: Layer,
    pub main_site: Site,
    /// For each growing site, in any layer.
    pub kept: Vec<i64>,
    /// The bytes in `layer` that are behind its tensors' `grad_fn`.
    pub history_bytes: i64,
    /// The bytes of its tensors' own elements, and of their storage.
    pub visible_and_storage_bytes: Option<(i64, i64)>,
    pub is_one_tensor: bool,
    pub bound: Option<Bound>,
    pub pattern: Option<Pattern>,
    /// It is in a library's module or in C code, and no variable leads to it.
    pub is_elsewhere: bool,
    /// From the agent: the `id` of its object, then of each owner up to the variable.
    pub ids: Vec<u64>,
    /// From a native program. The driver turns it into `name`, `path`, `line` and `stored_in`.
    pub variable: Option<Variable>,
    pub stored_in: Option<Frame>,
}

/// Changes across whole processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AfterExit {
    /// From before each process started to after it had gone.
    pub processes: Vec<UnownedMemory>,
    /// Across pauses of the same length, taken only when memory went missing across the processes.
    pub pauses: Vec<UnownedMemory>,
    #[serde(default)]
    pub has_card: bool,
}

/// Memory that no process is charged for, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UnownedMemory {
    /// In none of the kernel's own categories: drivers' pages, pipe buffers.
    pub unaccounted: i64,
    pub shared: i64,
    pub unreclaimable_slab: i64,
    pub vmalloc: i64,
    /// On the GPU; 0 where that could not be read.
    #[serde(default)]
    pub card: i64,
}

impl UnownedMemory {
    pub const ON_CARD: &str = "memory on the GPU";
    pub const NAMES: [&str; 5] =
        ["memory that the kernel does not account for", "shared memory", "kernel slab", "vmalloc", Self::ON_CARD];

    pub fn parts(self) -> [i64; 5] {
        [self.unaccounted, self.shared, self.unreclaimable_slab, self.vmalloc, self.card]
    }

    pub fn from_parts([unaccounted, shared, unreclaimable_slab, vmalloc, card]: [i64; 5]) -> UnownedMemory {
        UnownedMemory { unaccounted, shared, unreclaimable_slab, vmalloc, card }
    }
}

impl LeftOut {
    pub fn site(self) -> Option<(Layer, Site)> {
        match self {
            LeftOut::Garbage(layer, site) | LeftOut::MostlyGarbage(layer, site, _) | LeftOut::Buffer(layer, site) => {
                Some((layer, site))
            }
            LeftOut::Cache(site) => Some((Layer::Heap, site)),
            _ => None,
        }
    }
}
