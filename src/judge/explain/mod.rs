//! From a verdict to its explanation: where the growth is allocated, who holds it, and why.

mod device;
pub mod sites;
mod wording;

use serde::Serialize;

use super::Decision;
use crate::model::{GraphRole, Growth, Holder, Layer, Site, Verdict};
use crate::recording::Recording;

/// More holders than this are listed, but not explained one by one.
const HOLDERS_EXPLAINED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A variable collects objects.
    Held,
    /// A variable keeps tensors whose autograd history keeps much more.
    RetainedHistory,
    ViewPinsBase,
    /// A variable's collection filled and then stopped growing.
    FilledBuffer,
    /// Tensors that a variable keeps were moved to the device in place.
    MovedToDevice,
    CreateGraph,
    InPlaceCycle,
    /// Any other cycle through autograd's graph.
    GraphCycle,
    /// Python objects in reference cycles, which only wait for the collector.
    Garbage,
    LibraryLoss,
    LibraryCache,
    /// A cache keyed by inputs, which had not filled when the run ended.
    GrowingCache,
    GrowingPeak,
    Fragmentation,
    /// Resident memory grows, and neither live bytes nor malloc's free lists explain it.
    OutsideMalloc,
    /// The GPU allocator's reserve grows, with free segments that it would give back.
    AllocatorCache,
    DeviceFragmentation,
    /// The driver's figure grows, and the GPU allocator's does not.
    OutsideAllocator,
    MissingAfterExit,
    /// The case ended before its variables could be examined.
    Unexamined,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub layer: Layer,
    /// What grows, why, and what to try.
    pub text: String,
}

/// All that is known about one case's growth.
pub struct Evidence<'a> {
    pub recording: &'a Recording,
    pub decision: &'a Decision,
    pub growth: &'a [Growth],
}

impl Evidence<'_> {
    /// The one behind the verdict comes first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.of_live_layers();
        let Decision { layer, layer_in_process, also_growing, after_exit, .. } = self.decision;
        let deciding = layer_in_process.filter(|layer| !layer.is_live() && self.is(Verdict::Leak));
        findings.extend(deciding.iter().chain(also_growing).map(|&layer| self.of_outer_layer(layer)));
        if let Some(missing) = after_exit.as_ref().filter(|missing| missing.verdict == Verdict::Leak) {
            let place = if *layer == Some(Layer::AfterExit) { 0 } else { findings.len() };
            findings.insert(place, wording::missing_after_exit(missing));
        }
        findings.extend(self.waiting_garbage());
        findings
    }

    fn of_live_layers(&self) -> Vec<Finding> {
        let Some(layer) = self.decision.layer_in_process.filter(|layer| layer.is_live()) else { return Vec::new() };
        let examination = self.recording.facts.examination.as_ref();
        let mut weighed: Vec<(Finding, i64)> = Vec::new();
        if let Some(ownership) = examination.and_then(|examination| examination.ownership.as_ref()) {
            // Variables that share the growth make one finding.
            let is_same = |a: &Holder, b: &Holder| (a.layer, a.main_site, a.bytes) == (b.layer, b.main_site, b.bytes);
            for sharers in ownership.holders.chunk_by(is_same).take(HOLDERS_EXPLAINED) {
                weighed.push((self.held(self.kind_of(&sharers[0]), sharers), sharers[0].bytes));
            }
            if let Some(largest) = ownership.uncollected.iter().max_by_key(|site| (site.layer == layer, site.bytes)) {
                let bytes = Growth::total(&ownership.uncollected, largest.layer);
                weighed.push((self.uncollected(largest, bytes), bytes));
            }
            if let Some(largest) = ownership.unreachable.iter().max_by_key(|site| (site.layer == layer, site.bytes)) {
                let (kind, culprit) = self.kind_of_loss(&ownership.unreachable, largest);
                let bytes = Growth::total(&ownership.unreachable, largest.layer);
                weighed.push((self.lost(kind, largest, culprit, bytes), bytes));
            }
        }
        weighed.sort_by_key(|(finding, bytes)| (finding.layer != layer, -bytes));
        let findings: Vec<_> = weighed.into_iter().map(|(finding, _)| finding).collect();
        if findings.is_empty() && !self.is(Verdict::Inconclusive) { vec![self.unexamined(layer)] } else { findings }
    }

    /// Whether that is the verdict within the process.
    fn is(&self, verdict: Verdict) -> bool {
        self.decision.layer_in_process.is_some_and(|layer| self.decision.trends[&layer].verdict == verdict)
    }

    fn is_watched(&self) -> bool {
        self.recording.facts.watched.is_some()
    }

    fn role(&self, site: Site) -> Option<GraphRole> {
        let roles = &self.recording.facts.examination.as_ref()?.roles;
        roles.iter().find(|(known, _)| *known == site).map(|(_, role)| *role)
    }

    fn operator(&self, site: Site) -> &str {
        self.recording.memory.sites.get(&site).map_or("", |name| &name.operator)
    }

    fn kind_of(&self, holder: &Holder) -> Kind {
        let is_transfer = holder.layer == Layer::DeviceTensor && self.operator(holder.main_site) == "aten::to";
        let host_shrank = || {
            let samples = &self.recording.memory.samples;
            samples
                .first()
                .zip(samples.last())
                .is_some_and(|(first, last)| first.live.tensor - last.live.tensor > holder.bytes / 2)
        };
        match holder {
            _ if is_transfer && host_shrank() => Kind::MovedToDevice,
            _ if self.is(Verdict::Plateau) => Kind::FilledBuffer,
            Holder { visible_bytes: Some(_), .. } => Kind::ViewPinsBase,
            Holder { keeps_history: true, .. } => Kind::RetainedHistory,
            _ => Kind::Held,
        }
    }

    /// With the site to blame, which need not be the one that allocates most.
    fn kind_of_loss(&self, lost: &[Growth], largest: &Growth) -> (Kind, Site) {
        let find =
            |is_culprit: &dyn Fn(Site) -> bool| lost.iter().map(|growth| growth.site).find(|site| is_culprit(*site));
        let records = |site| self.role(site) == Some(GraphRole::Records);
        // A cycle runs through a saved tensor, so a loss of heap alone is not one.
        let loses_tensors = lost.iter().any(|site| site.layer != Layer::Heap);
        // Such bytes may only be known from an allocator's total, and then no search could have found their holder.
        let has_line = |site: Site| self.recording.memory.sites.get(&site).is_some_and(|name| name.line != 0);
        if largest.layer != Layer::Heap && !has_line(largest.site) {
            (Kind::Unexamined, largest.site)
        } else if self.is(Verdict::Plateau) {
            (Kind::LibraryCache, largest.site)
        } else if self.recording.facts.cache_sites.contains(&largest.site) {
            (Kind::GrowingCache, largest.site)
        } else if let Some(site) = find(&|site| self.role(site) == Some(GraphRole::CreatesGraph)) {
            (Kind::CreateGraph, site)
        } else if let Some(site) = find(&|site| loses_tensors && records(site) && self.operator(site).ends_with('_')) {
            (Kind::InPlaceCycle, site)
        } else if let Some(site) = find(&|site| loses_tensors && has_line(site) && (records(site) || self.is_watched()))
        {
            (Kind::GraphCycle, site)
        } else {
            (Kind::LibraryLoss, largest.site)
        }
    }

    fn of_outer_layer(&self, layer: Layer) -> Finding {
        match layer {
            Layer::StepPeak => return self.growing_peak(),
            Layer::DeviceReserved => return self.growing_reserve(),
            Layer::DeviceDriver => return self.outside_allocator(),
            _ => {}
        }
        let grown = |layer: Layer| {
            let trend = self.decision.trends.get(&layer)?;
            Some(trend.rate? * trend.window.map(|(from, to)| to - from)?)
        };
        let is_on_gpu = self.recording.facts.device.is_gpu();
        let is_in_host_memory = |layer: &Layer| layer.is_live() && !(is_on_gpu && *layer == Layer::DeviceTensor);
        let live: f64 = Layer::ALL.into_iter().filter(is_in_host_memory).filter_map(grown).sum();
        let unexplained = grown(layer).unwrap_or(0.0) - live;
        let trimmed = self.recording.facts.examination.as_ref().and_then(|examination| examination.trimmed_bytes);
        match trimmed {
            Some(trimmed) if trimmed as f64 >= unexplained / 2.0 => self.fragmentation(trimmed),
            Some(trimmed) if self.recording.counts_whole_heap() => self.outside_malloc(trimmed),
            _ => self.unexamined(layer),
        }
    }
}
