//! What was measured after the last step: who holds the growth, and what outlives the process.

use serde::{Deserialize, Serialize};

use crate::bridge::counter::Site;
use crate::engine::tracer::GraphRole;
use crate::verdict::Layer;

/// What one site gained in one layer over the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    pub site: Site,
    pub layer: Layer,
    pub bytes: i64,
    /// For a plateau, while it filled.
    pub bytes_per_iteration: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Examination {
    /// The resident bytes that `malloc_trim` gave back.
    pub trimmed_bytes: Option<i64>,
    /// The bytes that `empty_cache` gave back to the GPU's driver.
    pub emptied_bytes: Option<i64>,
    /// The growing sites that take part in autograd.
    pub roles: Vec<(Site, GraphRole)>,
    pub custody: Option<Custody>,
    /// In a watched program: the growing sites at which a library keeps compiling kernels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compiling: Vec<Site>,
    /// Where it was not made after the last step: the iterations run by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Custody {
    /// Largest first. Two that share the growth each count all of it.
    pub holders: Vec<Holder>,
    /// The growth that was still in use after every variable was dropped.
    pub unreachable: Vec<Growth>,
    /// The growth that is in reference cycles, which Python's collector would free.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncollected: Vec<Growth>,
}

impl Custody {
    /// A steady leak's holder doubles between the middle of a run and its end.
    const LEAST_GAIN: f64 = 1.25;

    /// A holder that matters in several layers, or through a part of itself, is named once: in `layer` if it matters there.
    pub fn name_each_once(&mut self, layer: Option<Layer>) {
        let is_within = |inner: &Holder, outer: &Holder| {
            inner.path.strip_prefix(&outer.path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        self.holders.sort_by_key(|holder| (Some(holder.layer) != layer, -holder.bytes));
        let mut kept: Vec<Holder> = Vec::new();
        for holder in self.holders.drain(..) {
            let is_twin = |known: &Holder| {
                known.layer != holder.layer && (is_within(known, &holder) || is_within(&holder, known))
            };
            if !kept.iter().any(is_twin) {
                kept.push(holder);
            }
        }
        kept.sort_by_key(|holder| -holder.bytes);
        self.holders = kept;
    }

    /// Adds that of another process, in which a variable of the same name is the same holder.
    pub fn absorb(&mut self, other: Custody) {
        for holder in other.holders {
            match self.holders.iter_mut().find(|known| (&known.path, known.layer) == (&holder.path, holder.layer)) {
                Some(known) => known.bytes += holder.bytes,
                None => self.holders.push(holder),
            }
        }
        self.holders.sort_by_key(|holder| -holder.bytes);
        self.unreachable.extend(other.unreachable);
        self.uncollected.extend(other.uncollected);
    }

    /// Drops the holders that kept about as much halfway through, unless nothing else is left to blame.
    pub fn keep_holders_grown_since(&mut self, halfway: &Custody) {
        let has_grown = |holder: &Holder| {
            let namesakes =
                || halfway.holders.iter().filter(|old| (&old.name, old.layer) == (&holder.name, holder.layer));
            let earlier = namesakes().find(|earlier| earlier.path == holder.path).or(namesakes().next());
            earlier.is_none_or(|earlier| holder.bytes as f64 >= Custody::LEAST_GAIN * earlier.bytes as f64)
        };
        if !self.unreachable.is_empty() || self.holders.iter().any(has_grown) {
            self.holders.retain(has_grown);
        }
    }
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
