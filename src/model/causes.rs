//! Evidence for why memory grows, beyond which line allocates it and which variable holds it.

use serde::{Deserialize, Serialize};

use super::{Layer, Point, Site};

const HUGE_PAGE_BYTES: f64 = 2.0 * 1024.0 * 1024.0;

/// What a holder keeps of one growing site.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Kept {
    pub site: Site,
    pub layer: Layer,
    pub bytes: i64,
    /// Of what the site had gained by then.
    pub share: f64,
}

/// A collection that has a largest size and has not reached it: a `deque` with `maxlen`, or an `lru_cache`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bound {
    pub length: u64,
    pub capacity: u64,
    /// Another search showed that it grows by gaining items, and not because its items grow.
    #[serde(default)]
    pub is_confirmed: bool,
}

/// A well-known kind of holder, which has a cure of its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    Hooks,
    /// The state of a torchmetrics `Metric`.
    Metric,
    /// An `lru_cache` whose keys hold the object that the method was called on.
    MethodCache,
    FunctionCache,
    Traceback,
    /// IPython's `Out`.
    CellOutputs,
}

/// A large block whose pages take RAM only once they are written to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preallocated {
    pub name: String,
    pub path: String,
    pub bytes: i64,
    pub touched_bytes: i64,
    /// The pace at which its pages were touched. The process that is searched does not know it.
    #[serde(default)]
    pub bytes_per_iteration: f64,
    /// When it will be full at that pace.
    #[serde(default)]
    pub full_at: f64,
    #[serde(skip_serializing, default)]
    pub address: u64,
}

/// The pages that a forked process shared with its parent at first, and has its own copy of by now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopiedPages {
    pub pid: u32,
    pub is_loader_worker: bool,
    /// Never empty.
    pub points: Vec<Point>,
}

/// The calls under which a site allocates what it keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stack {
    pub site: Site,
    pub layer: Layer,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// From a search in Python: where the log has the native stack below those frames, or 0.
    #[serde(default, skip_serializing)]
    pub logged: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    /// For native code without debug information, its executable or library.
    pub file: String,
    /// 0 if it is not known.
    #[serde(with = "zero_as_null")]
    pub line: u32,
    pub function: Option<String>,
    /// The executable or the library of native code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
}

serde_with::serde_conv!(zero_as_null, u32, |line: &u32| Some(*line).filter(|line| *line > 0), |line: Option<u32>| {
    Ok::<_, std::convert::Infallible>(line.unwrap_or(0))
});

/// An experiment on the nodes of autograd's graph that outlive every variable. Each step takes something from them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LostGraph {
    pub nodes: i64,
    pub left_without_hooks: i64,
    /// That made a node with a hook; 0 for none.
    pub hooked_line: u32,
    pub left_without_saved_tensors: i64,
    /// That wrote in place to one of their tensors; 0 for none.
    pub in_place_line: u32,
}

/// A rise of memory that was never given back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// It had happened by this iteration.
    pub iteration: u64,
    pub bytes: i64,
}

impl Preallocated {
    /// Those of `now` that are filling. Without an earlier search, each is taken to have been empty at the start.
    pub fn filling((at, now): (u64, &[Preallocated]), earlier: Option<(u64, &[Preallocated])>) -> Vec<Preallocated> {
        let with_pace = |block: &Preallocated| {
            let before = earlier.and_then(|(then, blocks)| {
                Some((then, blocks.iter().find(|old| old.address == block.address)?.touched_bytes))
            });
            // Pages may come 2 MiB at a time, so the whole run gives the better pace, unless it was different then.
            let was_different = |(then, touched): &(u64, i64)| {
                let expected = block.touched_bytes as f64 * *then as f64 / at as f64;
                (*touched as f64 - expected).abs() > 0.1 * expected + 2.0 * HUGE_PAGE_BYTES
            };
            let (then, touched_then) = before.filter(was_different).unwrap_or_default();
            let bytes_per_iteration = (block.touched_bytes - touched_then) as f64 / (at - then) as f64;
            let full_at = at as f64 + (block.bytes - block.touched_bytes) as f64 / bytes_per_iteration;
            full_at.is_finite().then(|| Preallocated { bytes_per_iteration, full_at, ..block.clone() })
        };
        now.iter().filter_map(with_pace).filter(|block| block.bytes_per_iteration > 0.0).collect()
    }
}
