//! Measures which variables keep the growth alive.
//!
//! Adding up what a variable can reach fails, since most of it is inside libtorch: graphs, saved
//! tensors, the base of a view. Dropping variables in turn fails too: where two share the growth,
//! whichever goes last takes the blame. So each question is an experiment in a fork of the
//! worker: keep only these values, drop all else, and count what is left of the bytes that the
//! growing sites allocated. Halving finds the few holders among many variables, and then the path
//! inside each. `judge/holders.rs` decides what the weights mean.

mod path;

use self::path::{Path, Step};
use super::Session;
use super::value::{Module, Value, cycles};
use crate::model::{Growth, HolderCandidate, HolderWeights, Layer, SearchBounds};
use crate::native::counter::Counter;
use crate::native::process::in_a_fork;

struct Experiments<'a> {
    globals: &'static Module,
    counter: &'a Counter,
    growth: &'a [Growth],
    bounds: SearchBounds,
    /// For each growing site, its bytes once every variable is gone.
    unheld: Vec<i64>,
    /// For each growing site, whether it is left out of this search.
    is_ignored: Vec<bool>,
}

/// `None` if an experiment failed.
pub fn weigh(session: &Session, counter: &Counter, growth: &[Growth], bounds: SearchBounds) -> Option<HolderWeights> {
    if growth.is_empty() {
        return None;
    }
    let globals = session.program.globals;
    let mut experiments =
        Experiments { globals, counter, growth, bounds, unheld: Vec::new(), is_ignored: vec![false; growth.len()] };
    experiments.unheld = experiments.bytes_left_with(&[])?;
    let freed = Some(experiments.beyond_unheld(experiments.bytes_now()));

    let candidates = experiments.candidates()?;

    let is_in_buffer =
        |at: usize| candidates.iter().any(|found| found.bound.is_some() && 2 * found.kept[at] >= growth[at].bytes);
    experiments.is_ignored = (0..growth.len()).map(is_in_buffer).collect();
    let without = |(site, is_ignored): (&Growth, &bool)| {
        if *is_ignored { Growth { bytes: 0, bytes_per_iteration: 0.0, ..*site } } else { *site }
    };
    let rest = Vec::from_iter(growth.iter().zip(&experiments.is_ignored).map(without));
    let has_buffers = experiments.is_ignored.contains(&true);
    let beside_buffers =
        if has_buffers { Experiments { growth: &rest, ..experiments }.candidates()? } else { Vec::new() };
    Some(HolderWeights { candidates, beside_buffers, freed, ..HolderWeights::default() })
}

impl Experiments<'_> {
    fn candidates(&self) -> Option<Vec<HolderCandidate>> {
        let variables = self.globals.names().into_iter().map(|variable| Path { variable, steps: Vec::new() });
        let variables: Vec<_> = variables.filter(|path| !path.values(self.globals).is_empty()).collect();
        let found = self.search(&variables, &|kept| self.significant_layer(kept).is_some())?;
        found.into_iter().take(self.bounds.max_holders).map(|(path, kept)| self.describe(path, kept)).collect()
    }

    fn bytes_now(&self) -> Vec<i64> {
        self.growth.iter().map(|site| self.counter.read_site(site.site).of(site.layer).unwrap_or(0)).collect()
    }

    /// Each growing site's bytes when only the values at these paths are left.
    fn bytes_left_with(&self, paths: &[Path]) -> Option<Vec<i64>> {
        in_a_fork(|| {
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
        Some(self.beyond_unheld(self.bytes_left_with(paths)?))
    }

    fn beyond_unheld(&self, bytes: Vec<i64>) -> Vec<i64> {
        (0..bytes.len()).map(|at| if self.is_ignored[at] { 0 } else { bytes[at] - self.unheld[at] }).collect()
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
        Growth::total(&Growth::with_bytes(self.growth, by_site), layer)
    }

    /// Sites come with the verdict's own layer first, so that one is preferred.
    fn significant_layer(&self, kept: &[i64]) -> Option<Layer> {
        let mut layers = self.growth.iter().map(|site| site.layer);
        layers.find(|&layer| self.in_layer(kept, layer) as f64 >= self.bounds.min_bytes(self.growth, layer))
    }

    fn describe(&self, mut path: Path, kept: Vec<i64>) -> Option<HolderCandidate> {
        let layer = self.significant_layer(&kept)?;
        let bytes = self.in_layer(&kept, layer);
        let is_most = |part: &[i64]| self.in_layer(part, layer) as f64 > self.bounds.share_to_descend * bytes as f64;
        while path.steps.len() < self.bounds.max_path_steps {
            let parts = self.search(&path.extensions(self.globals), &is_most)?;
            let Some((part, _)) = parts.into_iter().max_by_key(|(_, kept)| self.in_layer(kept, layer)) else { break };
            path = part;
        }

        let mut history_bytes = bytes;
        if path.steps.last() != Some(&Step::GradFn) {
            // No one part keeps most, but the graphs behind many parts may.
            let history = path.history(self.globals);
            let kept = self.kept_by(std::slice::from_ref(&history))?;
            history_bytes = self.in_layer(&kept, layer);
            if is_most(&kept) {
                path = history;
            }
        }
        // Only now: an experiment would find these references still alive in its fork.
        let values = path.values(self.globals);
        let sites = self.growth.iter().zip(&kept).filter(|(site, _)| site.layer == layer);
        Some(HolderCandidate {
            name: path.variable.to_string(),
            path: path.to_string(),
            line: path.stored_at(self.globals),
            layer,
            main_site: sites.max_by_key(|(_, kept)| **kept).map_or(0, |(site, _)| site.site),
            kept,
            history_bytes,
            visible_and_storage_bytes: visible_and_storage_bytes(&values),
            is_one_tensor: matches!(values[..], [Value::Tensor(_)]),
            bound: path.bound(self.globals),
            pattern: None,
            is_elsewhere: false,
            variable: None,
            stored_in: None,
            ids: Vec::new(),
        })
    }
}

fn visible_and_storage_bytes(values: &[Value]) -> Option<(i64, i64)> {
    let (mut visible, mut storage) = (0, 0);
    for tensor in values.iter().filter_map(|value| value.tensor().ok()) {
        visible += tensor.sizes().ok()?.iter().product::<i64>() * tensor.dtype().ok()?.item_bytes();
        storage += tensor.ask("storage_bytes").and_then(|bytes| bytes.int()).ok()?;
    }
    (storage > 0).then_some((visible, storage))
}
