//! What was measured after the last step: who holds the growth, and what outlives the process.

use serde::{Deserialize, Serialize};

use super::{Layer, Site};

/// What one site gained in one layer over the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    pub site: Site,
    pub layer: Layer,
    pub bytes: i64,
    /// For a plateau, while it filled.
    pub bytes_per_iteration: f64,
}

/// A part of the samples that the verdict does not rest on, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeftOut {
    /// What the program did from this step on, while it freed its memory to exit.
    Teardown { from: f64 },
    /// A site whose growth only waits for Python's garbage collector.
    Garbage(Layer, Site),
    /// A site at which a library fills a cache.
    Cache(Site),
    /// The sites of this layer that go up and down, and so hide the steady growth of the others.
    Fluctuation(Layer),
    /// An outer layer, since the garbage or the cache that was left out is in it too.
    OuterLayer(Layer),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Examination {
    /// The resident bytes that `malloc_trim` gave back.
    pub trimmed_bytes: Option<i64>,
    /// The bytes that `empty_cache` gave back to the GPU's driver.
    pub emptied_bytes: Option<i64>,
    /// The growing sites that take part in autograd.
    pub roles: Vec<(Site, GraphRole)>,
    #[serde(rename = "custody")]
    pub ownership: Option<Ownership>,
    /// In a watched program: the growing sites at which a library keeps compiling kernels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compiling: Vec<Site>,
    /// Where it was not made after the last step: the iterations run by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u64>,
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
}

/// Changes across whole processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AfterExit {
    /// From before each process started to after it had gone.
    pub processes: Vec<UnownedMemory>,
    /// Across pauses of the same length, taken only when the processes look guilty.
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
            LeftOut::Garbage(layer, site) => Some((layer, site)),
            LeftOut::Cache(site) => Some((Layer::Heap, site)),
            _ => None,
        }
    }
}
