//! Which of the variables that keep memory alive are to blame for its growth.
//!
//! A measured process only weighs. Every threshold is here, for both engines and for `watch`.

use crate::model::{Growth, Holder, HolderCandidate, HolderWeights, Layer, Ownership, SearchBounds};

/// History is blamed once autograd's graphs keep this share of what a holder keeps.
const SHARE_OF_HISTORY: f64 = 0.2;
/// Views are blamed when their storage is this many times their own size.
const PINNING_FACTOR: i64 = 2;
/// The agent cannot weigh every block that an object owns, so only a larger unexplained share of the heap is lost.
const SHARE_OF_LOST_HEAP: f64 = 0.7;
/// If this share of a site's growth is garbage, all of it is taken to be.
const SHARE_OF_GARBAGE: f64 = 0.7;
/// A smaller holder is mostly what a growing line set up once, such as an optimizer's state.
const MIN_SHARE_OF_LARGEST: f64 = 0.05;
/// A search this much earlier tells a holder that grows from one that is only large.
const EARLIER_RATIO: f64 = 1.4;
/// A steady leak's holder doubles between the middle of a run and its end.
const MIN_GAIN: f64 = 1.25;
const LIVE_LAYERS: usize = 3;

impl SearchBounds {
    pub const POLICY: SearchBounds = SearchBounds {
        min_share: 0.05,
        min_iterations: 2.5,
        share_to_descend: 0.5,
        max_holders: 8,
        max_path_steps: 8,
        max_branches: 4,
        explained_share: 0.7,
    };
}

impl HolderWeights {
    /// Decides which candidates are holders, and which of `growth` is lost or garbage.
    pub fn judge(&self, growth: &[Growth]) -> Ownership {
        let mut found = holders_among(&self.candidates, growth);
        let unreachable = significant(self.lost(growth, &found), growth);
        if found.iter().any(|(candidate, _)| !candidate.is_elsewhere) {
            let mut more = holders_among(&self.reversed, growth);
            more.retain(|(new, _)| {
                found.iter().all(|(old, _)| old.path != new.path && old.ids.first() != new.ids.first())
            });
            found.extend(more);
        }
        found.sort_by_key(|(_, holder)| -holder.bytes);
        found.truncate(SearchBounds::POLICY.max_holders * LIVE_LAYERS);
        if let Some(freed) = &self.freed {
            // What a variable reaches may be in a cycle of autograd's, and outlive the variable.
            let freed = Growth::with_bytes(growth, freed);
            found.retain(|(candidate, holder)| candidate.is_elsewhere || is_significant(&freed, growth, holder.layer));
        }
        let holders = found.into_iter().map(|(_, holder)| holder).collect();
        Ownership { holders, unreachable, uncollected: significant(Growth::with_bytes(growth, &self.garbage), growth) }
    }

    /// The growth that neither a variable nor a holder elsewhere explains.
    fn lost(&self, growth: &[Growth], found: &[(&HolderCandidate, Holder)]) -> Vec<Growth> {
        if self.cut_short.is_some() {
            return Vec::new();
        }
        let mut elsewhere = Vec::from_iter(found.iter().map(|found| found.0).filter(|found| found.is_elsewhere));
        // One object can be found for several layers, or inside another, and its bytes count once.
        elsewhere.sort_by_key(|candidate| Vec::from_iter(candidate.ids.iter().rev()));
        elsewhere.dedup_by(|inner, outer| inner.ids.ends_with(&outer.ids));
        let by_variables = self.freed.as_ref().map_or(vec![&self.reached, &self.garbage], |freed| vec![freed]);
        let mut lost = growth.to_vec();
        for explained in by_variables.into_iter().chain(elsewhere.iter().map(|candidate| &candidate.kept)) {
            lost.iter_mut().zip(explained).for_each(|(site, bytes)| site.bytes -= bytes);
        }
        let heap = |sites| Growth::total(sites, Layer::Heap) as f64;
        if self.freed.is_none() && heap(&lost) <= SHARE_OF_LOST_HEAP * heap(growth) {
            lost.retain(|site| site.layer != Layer::Heap);
        }
        lost
    }
}

fn holders_among<'a>(candidates: &'a [HolderCandidate], growth: &[Growth]) -> Vec<(&'a HolderCandidate, Holder)> {
    candidates.iter().filter_map(|candidate| Some((candidate, holder(candidate, growth)?))).collect()
}

fn holder(candidate: &HolderCandidate, growth: &[Growth]) -> Option<Holder> {
    let HolderCandidate { layer, line, main_site, .. } = *candidate;
    let bytes = Growth::total(&Growth::with_bytes(growth, &candidate.kept), layer);
    let keeps_history = candidate.history_bytes as f64 >= SHARE_OF_HISTORY * bytes as f64;
    // One plain tensor is the latest of a series that something else collects, unless it is the growth.
    if candidate.is_one_tensor && !keeps_history && 2 * bytes < Growth::total(growth, layer) {
        return None;
    }
    let visible_bytes = candidate.visible_and_storage_bytes.and_then(|(visible, storage)| {
        (layer != Layer::Heap && visible * PINNING_FACTOR <= storage.min(bytes)).then_some(visible)
    });
    let (name, path) = (candidate.name.clone(), candidate.path.clone());
    Some(Holder { name, path, line, layer, bytes, main_site, keeps_history, visible_bytes })
}

fn is_significant(parts: &[Growth], growth: &[Growth], layer: Layer) -> bool {
    Growth::total(parts, layer) as f64 >= SearchBounds::POLICY.min_bytes(growth, layer)
}

fn significant(mut parts: Vec<Growth>, growth: &[Growth]) -> Vec<Growth> {
    parts.retain(|part| part.bytes > 0);
    parts.iter().copied().filter(|part| is_significant(&parts, growth, part.layer)).collect()
}

impl Ownership {
    /// Whether `grown`, which is one of `growth`, only waits for the cycle collector.
    pub fn is_garbage(&self, grown: &Growth, growth: &[Growth]) -> bool {
        let is_held = self.holders.iter().any(|held| (held.main_site, held.layer) == (grown.site, grown.layer));
        let is_mostly_garbage = |whole: &Growth| {
            let garbage = self.uncollected.iter().find(|part| (part.site, part.layer) == (whole.site, whole.layer));
            garbage.is_some_and(|garbage| garbage.bytes as f64 >= SHARE_OF_GARBAGE * whole.bytes as f64)
        };
        // A tensor's own blocks on the heap cannot all be weighed, so they follow its storage.
        let decides = |whole: &&Growth| whole.site == grown.site && [whole.layer, Layer::Heap].contains(&grown.layer);
        !is_held && growth.iter().filter(decides).any(is_mostly_garbage)
    }

    /// The holders must be in order, largest first.
    pub fn drop_minor_holders(&mut self) {
        let largest = self.holders.first().map_or(0, |largest| largest.bytes) as f64;
        self.holders.retain(|holder| holder.bytes as f64 >= MIN_SHARE_OF_LARGEST * largest);
    }

    /// Whether a search at one iteration is early enough to compare a later one with.
    pub fn can_compare(earlier: u64, later: u64) -> bool {
        earlier as f64 * EARLIER_RATIO <= later as f64
    }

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
    pub fn absorb(&mut self, other: Ownership) {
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
    pub fn keep_holders_grown_since(&mut self, halfway: &Ownership) {
        let has_grown = |holder: &Holder| {
            let namesakes =
                || halfway.holders.iter().filter(|old| (&old.name, old.layer) == (&holder.name, holder.layer));
            let earlier = namesakes().find(|earlier| earlier.path == holder.path).or(namesakes().next());
            earlier.is_none_or(|earlier| holder.bytes as f64 >= MIN_GAIN * earlier.bytes as f64)
        };
        if !self.unreachable.is_empty() || self.holders.iter().any(has_grown) {
            self.holders.retain(has_grown);
        }
    }
}
