//! Which of the variables that keep memory alive are to blame for its growth.
//!
//! A measured process only weighs. Every threshold is here, for both engines and for `watch`.

use crate::model::{
    Bound, Growth, Holder, HolderCandidate, HolderWeights, Kept, Layer, Ownership, Pattern, SearchBounds,
};

/// History is blamed once autograd's graphs keep this share of what a holder keeps.
const SHARE_OF_HISTORY: f64 = 0.2;
/// Views are blamed when their storage is this many times their own size.
const PINNING_FACTOR: i64 = 2;
/// The agent cannot weigh every block that an object owns, so only a larger unexplained share of the heap is lost.
const SHARE_OF_LOST_HEAP: f64 = 0.7;
/// If this share of a site's growth is garbage, so is all of it that no variable keeps.
const SHARE_OF_GARBAGE: f64 = 0.5;
const MAX_BEYOND_REST: i64 = 10;
/// A smaller holder is mostly what a growing line set up once, such as an optimizer's state.
const MIN_SHARE_OF_LARGEST: f64 = 0.05;
/// A search this much earlier tells a holder that grows from one that is only large.
const EARLIER_RATIO: f64 = 1.4;
/// A steady leak's holder doubles between the middle of a run and its end.
const MIN_GAIN: f64 = 1.25;
/// A buffer's items vary in size, but their mean changes by less than this factor.
const MAX_CHANGE_OF_ITEMS: f64 = 1.3;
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
        let mut beside = holders_among(&self.beside_buffers, growth);
        beside.retain(|(new, _)| found.iter().all(|(old, _)| (&old.path, old.layer) != (&new.path, new.layer)));
        found.sort_by_key(|(_, holder)| -holder.bytes);
        found.truncate(SearchBounds::POLICY.max_holders * LIVE_LAYERS);
        if let Some(freed) = &self.freed {
            // What a variable reaches may be in a cycle of autograd's, and outlive the variable.
            let freed = Growth::with_bytes(growth, freed);
            found.retain(|(candidate, holder)| candidate.is_elsewhere || is_significant(&freed, growth, holder.layer));
        }
        let holders = found.into_iter().chain(beside).map(|(_, holder)| holder).collect();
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
    let HolderCandidate { layer, line, main_site, bound, .. } = *candidate;
    let bytes = Growth::total(&Growth::with_bytes(growth, &candidate.kept), layer);
    let keeps_history = candidate.history_bytes as f64 >= SHARE_OF_HISTORY * bytes as f64;
    // One plain tensor is the latest of a series that something else collects, unless it is the growth.
    if candidate.is_one_tensor && !keeps_history && 2 * bytes < Growth::total(growth, layer) {
        return None;
    }
    let visible_bytes = candidate.visible_and_storage_bytes.and_then(|(visible, storage)| {
        (layer != Layer::Heap && visible * PINNING_FACTOR <= storage.min(bytes)).then_some(visible)
    });
    let (name, path, stored_in) = (candidate.name.clone(), candidate.path.clone(), candidate.stored_in.clone());
    let kept = |(site, &bytes): (&Growth, &i64)| {
        let share = (bytes as f64 / site.bytes.max(1) as f64).min(1.0);
        (bytes > 0).then_some(Kept { site: site.site, layer: site.layer, bytes, share })
    };
    let kept = growth.iter().zip(&candidate.kept).filter_map(kept).collect();
    let is_hooks = path.split(['.', '[']).any(|part| part.starts_with('_') && part.ends_with("_hooks"));
    let is_out = path.split('[').next() == Some("Out");
    let pattern = candidate.pattern.or(is_hooks.then_some(Pattern::Hooks)).or(is_out.then_some(Pattern::CellOutputs));
    Some(Holder {
        name,
        path,
        line,
        layer,
        bytes,
        main_site,
        keeps_history,
        visible_bytes,
        kept,
        bound,
        pattern,
        stored_in,
    })
}

fn is_significant(parts: &[Growth], growth: &[Growth], layer: Layer) -> bool {
    Growth::total(parts, layer) as f64 >= SearchBounds::POLICY.min_bytes(growth, layer)
}

fn significant(mut parts: Vec<Growth>, growth: &[Growth]) -> Vec<Growth> {
    parts.retain(|part| part.bytes > 0);
    parts.iter().copied().filter(|part| is_significant(&parts, growth, part.layer)).collect()
}

impl Ownership {
    /// The share of `grown` that variables keep.
    pub fn share_held(&self, grown: &Growth) -> f64 {
        let parts = self
            .holders
            .iter()
            .flat_map(|held| &held.kept)
            .filter(|kept| (kept.site, kept.layer) == (grown.site, grown.layer));
        let garbage = self.uncollected.iter().find(|part| (part.site, part.layer) == (grown.site, grown.layer));
        let rest = grown.bytes - garbage.map_or(0, |garbage| garbage.bytes);
        // A variable that keeps far more than is left has it from before, as a model has its parameters.
        let parts = parts.filter(|kept| garbage.is_none() || kept.bytes <= MAX_BEYOND_REST * rest);
        parts.map(|kept| kept.share).sum::<f64>().min(rest as f64 / grown.bytes as f64).clamp(0.0, 1.0)
    }

    /// Whether most of `grown`, which is one of `growth`, only waits for the cycle collector.
    pub fn is_garbage(&self, grown: &Growth, growth: &[Growth]) -> bool {
        let is_mostly_garbage = |whole: &Growth| {
            let garbage = self.uncollected.iter().find(|part| (part.site, part.layer) == (whole.site, whole.layer));
            garbage.is_some_and(|garbage| garbage.bytes as f64 >= SHARE_OF_GARBAGE * whole.bytes as f64)
        };
        // A tensor's own blocks on the heap cannot all be weighed, so they follow its storage.
        let decides = |whole: &&Growth| whole.site == grown.site && [whole.layer, Layer::Heap].contains(&grown.layer);
        self.share_held(grown) < SHARE_OF_GARBAGE && growth.iter().filter(decides).any(is_mostly_garbage)
    }

    /// The holders must be in order, largest first.
    pub fn drop_minor_holders(&mut self) {
        let largest =
            self.holders.iter().find(|holder| holder.bound.is_none()).map_or(0, |largest| largest.bytes) as f64;
        self.holders.retain(|holder| holder.bytes as f64 >= MIN_SHARE_OF_LARGEST * largest);
    }

    /// Whether a search at one iteration is early enough to compare a later one with.
    pub fn can_compare(earlier: u64, later: u64) -> bool {
        earlier as f64 * EARLIER_RATIO <= later as f64
    }

    /// A holder that matters in several layers, or through a part of itself, is named once: in `layer` if it matters there.
    pub fn name_each_once(&mut self, layer: Option<Layer>) {
        self.holders.sort_by_key(|holder| (Some(holder.layer) != layer, -holder.bytes));
        let mut kept: Vec<Holder> = Vec::new();
        for holder in self.holders.drain(..) {
            let is_twin =
                |known: &Holder| known.layer != holder.layer && (known.is_within(&holder) || holder.is_within(known));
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
                Some(known) => {
                    known.bytes += holder.bytes;
                    known.kept.extend(holder.kept);
                }
                None => self.holders.push(holder),
            }
        }
        self.holders.sort_by_key(|holder| -holder.bytes);
        self.unreachable.extend(other.unreachable);
        self.uncollected.extend(other.uncollected);
    }

    /// The same holder in another search. While a collection has one item, that item is named in its place.
    pub fn namesake(&self, holder: &Holder) -> Option<&Holder> {
        let find = |is_same: &dyn Fn(&Holder) -> bool| {
            self.holders.iter().find(|own| own.layer == holder.layer && is_same(own))
        };
        find(&|own| own.path == holder.path)
            .or(find(&|own| own.name == holder.name))
            .or(find(&|own| holder.is_within(own)))
    }

    /// Drops the holders that kept about as much halfway through. If nothing else is left to blame, any gain will do.
    pub fn keep_holders_grown_since(&mut self, halfway: &Ownership) {
        let has_grown = |holder: &Holder| halfway.namesake(holder).is_none_or(|earlier| holder.has_outgrown(earlier));
        if !self.unreachable.is_empty() || !self.uncollected.is_empty() || self.holders.iter().any(has_grown) {
            self.holders.retain(has_grown);
        }
        let has_any_gain =
            |holder: &Holder| halfway.namesake(holder).is_some_and(|earlier| holder.bytes > earlier.bytes);
        self.holders.retain(|holder| has_grown(holder) || has_any_gain(holder));
    }

    /// The same, by a later search that cannot see every variable. With `needs_proof`, one that it missed goes too.
    pub fn keep_holders_grown_by(&mut self, later: &Ownership, needs_proof: bool) {
        let grows = |holder: &Holder| later.namesake(holder).map_or(!needs_proof, |later| later.has_outgrown(holder));
        if !self.uncollected.is_empty() || self.holders.iter().any(grows) {
            self.holders.retain(grows);
        }
    }

    /// A bound holds only if the collection grows by its number of items. Two searches at any two times show that.
    pub fn check_bounds_against(&mut self, other: &Ownership) {
        for holder in self.holders.iter_mut().filter(|holder| holder.bound.is_some_and(|bound| !bound.is_confirmed)) {
            let Some((bytes, Some(then))) = other.namesake(holder).map(|own| (own.bytes, own.bound)) else { continue };
            let Some(now) = holder.bound else { continue };
            let is_far = |ratio: f64, factor: f64| ratio.max(1.0 / ratio) >= factor;
            let (of_bytes, of_items) = (holder.bytes as f64 / bytes as f64, now.length as f64 / then.length as f64);
            holder.bound = match is_far(of_items, MIN_GAIN) {
                false if is_far(of_bytes, MIN_GAIN) && now.length == then.length => None,
                has_gained => {
                    Some(Bound { is_confirmed: has_gained && !is_far(of_bytes / of_items, MAX_CHANGE_OF_ITEMS), ..now })
                }
            };
        }
    }
}

impl Holder {
    fn is_within(&self, outer: &Holder) -> bool {
        self.path.strip_prefix(&outer.path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    fn has_outgrown(&self, earlier: &Holder) -> bool {
        // Two searches may have weighed different sites.
        let in_common = |own: &Holder, other: &Holder| {
            let is_common =
                |kept: &&Kept| other.kept.iter().any(|twin| (twin.site, twin.layer) == (kept.site, own.layer));
            let common = own.kept.iter().filter(|kept| kept.layer == own.layer).filter(is_common);
            common.map(|kept| kept.bytes).reduce(|a, b| a + b).unwrap_or(own.bytes) as f64
        };
        in_common(self, earlier) >= MIN_GAIN * in_common(earlier, self)
    }

    /// For the path of a native variable without a name, such as "local variable of train".
    pub fn description(path: &str) -> Option<&str> {
        path.strip_prefix("<a ")?.strip_suffix('>')
    }

    /// No variable leads to it, so it is named after its class, as `<dict>`.
    pub fn is_native(&self) -> bool {
        self.path.starts_with('<')
    }
}
