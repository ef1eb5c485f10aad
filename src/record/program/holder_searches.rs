//! The holder searches that the agents made while the program ran, and which of them explain a case.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::trace::{Origin, Trace};
use crate::model::{
    Axis, CutShort, Examination, Growth, Holder, HolderCandidate, HolderWeights, Kept, Layer, Ownership, Preallocated,
    Site, Stack,
};
use crate::native::shared_counters::Place;

const KEPT_FOR_EACH_PROCESS: usize = 4;
/// Workers come and go, so only the latest of all their searches are kept.
const KEPT_OF_HELPERS: usize = 32;

/// Its sites have the numbers of the process that was examined.
#[derive(Deserialize)]
pub struct HolderSearch {
    axis: usize,
    at: u64,
    /// Made at exit, when a function's variables were gone.
    is_last: bool,
    /// Made as a new trial began, when its own model looks like those that stayed.
    is_at_trial: bool,
    /// The cycle collector was on.
    collects: bool,
    growth: Vec<Growth>,
    places: BTreeMap<Site, Place>,
    compiling: Vec<Site>,
    stacks: Vec<Stack>,
    trimmed_bytes: Option<i64>,
    weights: Option<HolderWeights>,
}

#[derive(Default)]
pub struct HolderSearches(Vec<(u32, HolderSearch)>);

/// One process's searches, oldest first, and the trace whose site numbers they are translated to.
struct OfProcess<'a> {
    searches: Vec<&'a HolderSearch>,
    trace: &'a Trace,
    is_helper: bool,
}

impl HolderSearch {
    fn ownership(&self) -> Option<Ownership> {
        Some(self.weights.as_ref()?.judge(&self.growth))
    }

    fn saw(&self, is_wanted: impl Fn(Layer) -> bool) -> bool {
        self.growth.iter().any(|site| is_wanted(site.layer))
    }

    /// A search that was cut short before it found anything says less than an earlier one.
    fn has_answer(&self) -> bool {
        self.weights.as_ref().is_none_or(|weights| weights.cut_short.is_none() || !weights.candidates.is_empty())
    }
}

impl HolderSearches {
    pub fn add(&mut self, pid: u32, mut search: HolderSearch) {
        for (site, bytes) in search.growth.iter_mut().zip(search.weights.iter().flat_map(|weights| &weights.registries))
        {
            let rest = (site.bytes - bytes).max(1);
            (site.bytes_per_iteration, site.bytes) =
                (site.bytes_per_iteration * rest as f64 / site.bytes.max(1) as f64, rest);
        }
        let is_own = |(owner, known): &(u32, HolderSearch)| *owner == pid && known.axis == search.axis;
        let own = || self.0.iter().filter(|entry| is_own(entry)).map(|(_, known)| known);
        if own().count() >= KEPT_FOR_EACH_PROCESS {
            // A buffer of tensors that has filled is in no later search.
            let spared = own().filter(|known| known.saw(|layer| layer != Layer::Heap)).map(|known| known.at).max();
            let oldest = own().map(|known| known.at).filter(|at| Some(*at) != spared).min();
            self.0.extract_if(.., |entry| is_own(entry) && Some(entry.1.at) == oldest).next();
        }
        self.0.push((pid, search));
    }

    pub fn candidates(&mut self) -> impl Iterator<Item = &mut HolderCandidate> {
        self.0.iter_mut().flat_map(|(_, search)| &mut search.weights).flat_map(|weights| &mut weights.candidates)
    }

    pub fn forget_all_but(&mut self, has_loop: impl Fn(u32) -> bool) {
        let surplus = self.0.iter().filter(|(pid, _)| !has_loop(*pid)).count().saturating_sub(KEPT_OF_HELPERS);
        self.0.extract_if(.., |(pid, _)| !has_loop(*pid)).take(surplus).for_each(drop);
    }

    /// `main_loop` is the process whose iterations the trace follows, if any, and its loop's number. Every other is a helper.
    fn series<'a>(&'a self, trace: &'a Trace, main_loop: Option<(u32, usize)>) -> impl Iterator<Item = OfProcess<'a>> {
        let mut by_process = BTreeMap::<u32, Vec<&HolderSearch>>::new();
        for (pid, search) in &self.0 {
            let axis = main_loop.filter(|(own, _)| own == pid).map_or(Axis::Clock as usize, |(_, number)| number);
            by_process.entry(*pid).or_default().extend((search.axis == axis).then_some(search));
        }
        by_process.into_iter().map(move |(pid, mut searches)| {
            searches.sort_by_key(|search| (search.at, search.is_last));
            OfProcess { searches, trace, is_helper: main_loop.is_none_or(|(own, _)| own != pid) }
        })
    }

    /// The growth that the cycle collector, which was on, had not yet collected, with the share of each site that is no garbage.
    pub fn garbage(&self, trace: &Trace, main_loop: Option<(u32, usize)>) -> Vec<(Growth, f64)> {
        self.series(trace, main_loop).flat_map(|series| series.garbage()).collect()
    }

    /// What the searches found about the sites `in_question`. The verdict's own sites come first there.
    /// `obstacle` is why the case's processes could not search at times.
    pub fn examination(
        &self,
        trace: &Trace,
        main_loop: Option<(u32, usize)>,
        in_question: &[(Site, Layer)],
        is_plateau: bool,
        obstacle: Option<CutShort>,
    ) -> Option<Examination> {
        let is_in_question = |site, layer| in_question.contains(&(site, layer));
        let (mut whole, mut was_searched): (Option<Examination>, _) = (None, in_question.is_empty());
        for series in self.series(trace, main_loop) {
            let saw_layer =
                |search: &HolderSearch| search.saw(|layer| in_question.first().is_some_and(|first| first.1 == layer));
            let rank = |search: &&&HolderSearch| (saw_layer(search), search.has_answer(), !search.is_last, search.at);
            let Some(search) = series.searches.iter().max_by_key(rank) else { continue };
            let whole = whole.get_or_insert_with(Examination::default);
            if !series.is_helper || main_loop.is_none() {
                let latest = series.searches.iter().rfind(|search| !search.is_last).unwrap_or(search);
                if latest.trimmed_bytes > whole.trimmed_bytes {
                    (whole.trimmed_bytes, whole.trimmed_at) = (latest.trimmed_bytes, Some(latest.at));
                }
                whole.preallocated.extend(series.preallocated());
            }
            // A search of other growth, such as a launcher's, says nothing about the verdict's.
            let mut seen =
                search.growth.iter().filter_map(|grown| Some((series.site(search, grown.site)?, grown.layer)));
            if seen.any(|(site, layer)| is_in_question(site, layer) && layer == in_question[0].1) {
                was_searched = true;
                whole.graph_grows |= search.weights.as_ref().is_some_and(|weights| weights.graph_grows);
                whole.cut_short = whole.cut_short.or(search.weights.as_ref().and_then(|weights| weights.cut_short));
            }
            for (search, stack) in
                series.searches.iter().rev().flat_map(|own| own.stacks.iter().map(move |stack| (own, stack)))
            {
                let site = series.site(search, stack.site).filter(|site| is_in_question(*site, stack.layer));
                let is_new =
                    |site: &Site| whole.stacks.iter().all(|known| (known.site, known.layer) != (*site, stack.layer));
                whole.stacks.extend(site.filter(is_new).map(|site| Stack { site, ..stack.clone() }));
            }
            whole.compiling.extend(search.compiling.iter().filter_map(|site| series.site(search, *site)));
            let Some((mut ownership, is_from_exit)) = series.ownership(search, is_plateau) else { continue };
            ownership.holders.retain(|holder| is_in_question(holder.main_site, holder.layer));
            ownership.unreachable.retain(|site| is_in_question(site.site, site.layer));
            ownership.uncollected.retain(|site| !search.collects && is_in_question(site.site, site.layer));
            ownership.name_each_once(in_question.first().map(|(_, layer)| *layer));
            let is_empty =
                ownership.holders.is_empty() && ownership.unreachable.is_empty() && ownership.uncollected.is_empty();
            if !series.is_helper && !is_from_exit && !is_empty {
                whole.iterations = Some(search.at);
            }
            whole.ownership.get_or_insert_default().absorb(ownership);
        }
        if !was_searched && obstacle.is_some() {
            whole.get_or_insert_default().cut_short = obstacle;
        }
        whole.iter_mut().flat_map(|whole| &mut whole.ownership).for_each(Ownership::drop_minor_holders);
        whole
    }
}

impl OfProcess<'_> {
    fn site(&self, search: &HolderSearch, site: Site) -> Option<Site> {
        self.trace.find(Origin { place: *search.places.get(&site)?, is_helper: self.is_helper })
    }

    fn growth(&self, search: &HolderSearch, sites: &[Growth]) -> Vec<Growth> {
        sites.iter().filter_map(|growth| Some(Growth { site: self.site(search, growth.site)?, ..*growth })).collect()
    }

    fn translated(&self, search: &HolderSearch, ownership: Ownership) -> Ownership {
        let kept = |kept: &Kept| Some(Kept { site: self.site(search, kept.site)?, ..*kept });
        let holder = |holder: &Holder| {
            let (main_site, kept) =
                (self.site(search, holder.main_site)?, holder.kept.iter().filter_map(kept).collect());
            Some(Holder { main_site, kept, ..holder.clone() })
        };
        Ownership {
            holders: ownership.holders.iter().filter_map(holder).collect(),
            unreachable: self.growth(search, &ownership.unreachable),
            uncollected: self.growth(search, &ownership.uncollected),
        }
    }

    /// Without the holders that another search shows not to grow. They are compared by the process's own sites,
    /// which tell a container's storage from its items where both come from one line.
    fn growing(&self, search: &HolderSearch) -> Option<Ownership> {
        let mut ownership = search.ownership()?;
        let others = self.searches.iter().rev().filter(|other| other.at != search.at);
        for other in others.filter_map(|other| other.ownership()) {
            ownership.check_bounds_against(&other);
            // A native container's latest storage may have come without a stack.
            for holder in ownership.holders.iter_mut().filter(|holder| holder.stored_in.is_none()) {
                if let Some(same) = other.namesake(holder).filter(|same| same.stored_in.is_some()) {
                    (holder.stored_in, holder.line) = (same.stored_in.clone(), same.line);
                }
            }
        }
        let is_earlier = |other: &&&HolderSearch| Ownership::can_compare(other.at, search.at);
        if let Some(earlier) = self.searches.iter().rfind(is_earlier).and_then(|other| other.ownership()) {
            ownership.keep_holders_grown_since(&earlier);
        } else if let Some(exit) = self.searches.last().filter(|exit| Ownership::can_compare(search.at, exit.at)) {
            exit.ownership().inspect(|exit| ownership.keep_holders_grown_by(exit, search.is_at_trial));
        }
        Some(self.translated(search, ownership))
    }

    /// From `latest`, with the figures at exit if its holders were still there; and whether they were.
    fn ownership(&self, latest: &HolderSearch, is_plateau: bool) -> Option<(Ownership, bool)> {
        // A buffer that has filled grows no more.
        let ownership = self
            .growing(latest)
            .filter(|growing| !is_plateau || !growing.holders.is_empty())
            .or(latest.ownership().map(|all| self.translated(latest, all)))?;
        if latest.is_last {
            // What a function's variables held has become garbage, or is gone.
            return Some((Ownership { holders: ownership.holders, ..Ownership::default() }, true));
        }
        let at_exit = self.searches.last().filter(|search| search.is_last).and_then(|search| self.growing(search));
        let later =
            |holder: &Holder| at_exit.as_ref()?.namesake(holder).filter(|later| later.bytes >= holder.bytes).cloned();
        let mut holders: Option<Vec<_>> = ownership.holders.iter().map(later).collect();
        holders.iter_mut().for_each(|holders| holders.dedup_by(|a, b| (&a.path, a.layer) == (&b.path, b.layer)));
        Some(match holders.filter(|holders| !holders.is_empty()) {
            Some(holders) => (Ownership { holders, ..ownership }, true),
            None => (ownership, false),
        })
    }

    fn preallocated(&self) -> Vec<Preallocated> {
        let mut seen = self.searches.iter().rev().filter(|search| !search.is_last);
        let mut next = |is_wanted: &dyn Fn(u64) -> bool| {
            seen.find_map(|search| {
                Some((search.at, &search.weights.as_ref()?.preallocated[..])).filter(|_| is_wanted(search.at))
            })
        };
        next(&|_| true)
            .map_or(Vec::new(), |now| Preallocated::filling(now, next(&|at| Ownership::can_compare(at, now.0))))
    }

    /// The latest search that saw a site grow decides about it.
    fn garbage(&self) -> Vec<(Growth, f64)> {
        let mut by_site = BTreeMap::new();
        for search in self.searches.iter().filter(|search| !search.is_last && search.collects && search.has_answer()) {
            let Some(ownership) = self.growing(search) else { continue };
            let growth = self.growth(search, &search.growth);
            for grown in &growth {
                by_site.insert(
                    (grown.site, grown.layer),
                    ownership.is_garbage(grown, &growth).then(|| (*grown, ownership.share_held(grown))),
                );
            }
        }
        by_site.into_values().flatten().collect()
    }
}
