//! Measures which variables keep the growth alive.
//!
//! Adding up what a variable can reach fails, since most of it is inside libtorch: graphs, saved
//! tensors, the base of a view. Dropping variables in turn fails too: where two share the growth,
//! whichever goes last takes the blame. So each question is an experiment in a fork of the
//! worker: keep only these values, drop all else, and count what is left of the bytes that the
//! growing sites allocated. Halving finds the few holders among many variables, and then the path
//! inside each.

mod path;

use self::path::{Path, Step};
use super::Session;
use super::value::{Module, Value, cycles};
use crate::model::{Growth, Holder, Layer, Ownership};
use crate::native::counter::Counter;
use crate::native::process::in_a_copy;

/// A holder keeps this share of a layer's growth at least, and more than the last few iterations'
/// worth, which any variable that a step assigns may hold.
const MIN_SHARE: f64 = 0.05;
const MIN_ITERATIONS: f64 = 2.5;
/// A path goes on into a part that keeps this share of what the whole keeps.
const SHARE_TO_DESCEND: f64 = 0.5;
/// History is blamed once graphs keep this share of what a holder keeps.
const SHARE_OF_HISTORY: f64 = 0.2;
const MAX_PATH_STEPS: usize = 8;
const MAX_HOLDERS: usize = 8;
/// Views are blamed when their storage is this many times their own size.
const PINNING_FACTOR: i64 = 2;

struct Experiments<'a> {
    globals: &'static Module,
    counter: &'a Counter,
    growth: &'a [Growth],
    /// For each growing site, its bytes once every variable is gone.
    unheld: Vec<i64>,
}

/// `None` if an experiment failed.
pub fn find(session: &Session, counter: &Counter, growth: &[Growth]) -> Option<Ownership> {
    if growth.is_empty() {
        return None;
    }
    let mut lab = Experiments { globals: session.program.globals, counter, growth, unheld: Vec::new() };
    lab.unheld = lab.bytes_left_with(&[])?;
    let freed = lab.bytes_now().into_iter().zip(&lab.unheld).map(|(now, unheld)| now - unheld);
    let lost: Vec<i64> = growth.iter().zip(freed).map(|(site, freed)| (site.bytes - freed).max(0)).collect();

    let variables = lab.globals.names().into_iter().map(|variable| Path { variable, steps: Vec::new() });
    let variables: Vec<_> = variables.filter(|path| !path.values(lab.globals).is_empty()).collect();
    let mut holders = Vec::new();
    for (path, kept) in
        lab.search(&variables, &|kept| lab.significant_layer(kept).is_some())?.into_iter().take(MAX_HOLDERS)
    {
        holders.extend(lab.describe(path, &kept)?);
    }
    holders.sort_by_key(|holder| -holder.bytes);
    // Less than that is the error in the estimate of each site's growth.
    let is_lost = |layer| lab.in_layer(&lost, layer) as f64 >= lab.min_bytes(layer);
    let unreachable = growth.iter().zip(&lost).map(|(site, lost)| Growth { bytes: *lost, ..*site });
    let unreachable = unreachable.filter(|site| site.bytes > 0 && is_lost(site.layer)).collect();
    Some(Ownership { holders, unreachable, uncollected: Vec::new() })
}

impl Experiments<'_> {
    fn bytes_now(&self) -> Vec<i64> {
        self.growth.iter().map(|site| self.counter.read_site(site.site).of(site.layer).unwrap_or(0)).collect()
    }

    /// Each growing site's bytes when only the values at these paths are left.
    fn bytes_left_with(&self, paths: &[Path]) -> Option<Vec<i64>> {
        in_a_copy(|| {
            let mut levels: Vec<_> = paths.iter().map(|path| path.levels(self.globals)).collect();
            let kept: Vec<_> = levels.iter_mut().map(Vec::pop).collect();
            // Emptied, or a part that refers back to its owner would keep all the other parts too.
            for owner in levels.into_iter().flatten().flatten() {
                cycles::empty(&if let Value::Instance(instance) = owner {
                    Value::Dict(instance.attributes.clone())
                } else {
                    owner
                });
            }
            self.globals.clear();
            cycles::collect();
            let bytes = self.bytes_now();
            std::mem::forget(kept);
            bytes
        })
    }

    /// For each growing site, the bytes that these paths keep alive.
    fn kept_by(&self, paths: &[Path]) -> Option<Vec<i64>> {
        Some(self.bytes_left_with(paths)?.into_iter().zip(&self.unheld).map(|(left, unheld)| left - unheld).collect())
    }

    /// The paths that each keep enough by themselves.
    fn search(&self, paths: &[Path], is_enough: &dyn Fn(&[i64]) -> bool) -> Option<Vec<(Path, Vec<i64>)>> {
        let kept = if paths.is_empty() { return Some(Vec::new()) } else { self.kept_by(paths)? };
        Some(match paths {
            _ if !is_enough(&kept) => Vec::new(),
            [path] => vec![(path.clone(), kept)],
            _ => {
                let (first, second) = paths.split_at(paths.len() / 2);
                [self.search(first, is_enough)?, self.search(second, is_enough)?].concat()
            }
        })
    }

    fn in_layer(&self, by_site: &[i64], layer: Layer) -> i64 {
        self.growth.iter().zip(by_site).filter(|(site, _)| site.layer == layer).map(|(_, bytes)| bytes).sum()
    }

    fn grown(&self, layer: Layer) -> f64 {
        self.growth.iter().filter(|site| site.layer == layer).map(|site| site.bytes as f64).sum()
    }

    fn min_bytes(&self, layer: Layer) -> f64 {
        let rate: f64 =
            self.growth.iter().filter(|site| site.layer == layer).map(|site| site.bytes_per_iteration).sum();
        (MIN_ITERATIONS * rate).clamp(MIN_SHARE * self.grown(layer), self.grown(layer) / 2.0)
    }

    /// Sites come with the verdict's own layer first, so that one is preferred.
    fn significant_layer(&self, kept: &[i64]) -> Option<Layer> {
        let mut layers = self.growth.iter().map(|site| site.layer);
        layers.find(|&layer| self.in_layer(kept, layer) as f64 >= self.min_bytes(layer).max(1.0))
    }

    /// The inner `None` is a variable that only looked like a holder.
    fn describe(&self, mut path: Path, kept: &[i64]) -> Option<Option<Holder>> {
        let layer = self.significant_layer(kept)?;
        let bytes = self.in_layer(kept, layer);
        let is_most = |part: &[i64]| self.in_layer(part, layer) as f64 > SHARE_TO_DESCEND * bytes as f64;
        while path.steps.len() < MAX_PATH_STEPS {
            let parts = self.search(&path.extensions(self.globals), &is_most)?;
            let Some((part, _)) = parts.into_iter().max_by_key(|(_, kept)| self.in_layer(kept, layer)) else { break };
            path = part;
        }

        let mut keeps_history = path.steps.last() == Some(&Step::GradFn);
        if !keeps_history {
            // No one part keeps most, but the graphs behind many parts may.
            let history = path.history(self.globals);
            let kept = self.kept_by(std::slice::from_ref(&history))?;
            keeps_history = self.in_layer(&kept, layer) as f64 >= SHARE_OF_HISTORY * bytes as f64;
            if is_most(&kept) {
                path = history;
            }
        }
        // Only now: an experiment would find these references still alive in its fork.
        let values = path.values(self.globals);
        // One plain tensor is the latest of a series that something else collects, unless it is the growth.
        let is_latest =
            matches!(values[..], [Value::Tensor(_)]) && !keeps_history && (bytes as f64) < self.grown(layer) / 2.0;
        let sites = self.growth.iter().zip(kept).filter(|(site, _)| site.layer == layer);
        Some((!is_latest).then(|| Holder {
            name: path.variable.to_string(),
            path: path.to_string(),
            line: path.stored_at(self.globals),
            layer,
            bytes,
            main_site: sites.max_by_key(|(_, kept)| **kept).map_or(0, |(site, _)| site.site),
            keeps_history,
            visible_bytes:
                visible_bytes(&values).filter(|visible| layer != Layer::Heap && visible * PINNING_FACTOR <= bytes),
        }))
    }
}

/// The bytes of these tensors' own elements, if their storage is much larger than that.
fn visible_bytes(values: &[Value]) -> Option<i64> {
    let (mut visible, mut storage) = (0, 0);
    for tensor in values.iter().filter_map(|value| value.tensor().ok()) {
        visible += tensor.sizes().ok()?.iter().product::<i64>() * tensor.dtype().ok()?.item_bytes();
        storage += tensor.ask("storage_bytes").and_then(|bytes| bytes.int()).ok()?;
    }
    (storage > 0 && visible * PINNING_FACTOR <= storage).then_some(visible)
}
