//! From a verdict to its explanation: where the growth is allocated, who holds it, and why.

mod bounded;
mod device;
mod lost;
mod native;
pub mod sites;
mod stacks;
mod wording;

use serde::Serialize;

use super::Decision;
use super::decide::OfResident;
use crate::model::{Growth, Holder, Layer, Pattern, Site, Step, Verdict};
use crate::recording::Recording;

/// More holders than this are listed, but not explained one by one.
const HOLDERS_EXPLAINED: usize = 3;
/// Holders that keep less of a site than this are not taken to keep all of it.
const MIN_SHARE_FOR_ALL: f64 = 0.5;
/// A holder that keeps less of a plateau than this does not explain it.
const MIN_SHARE_OF_PLATEAU: f64 = 0.1;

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
    /// A collection with a largest size, or a preallocated block, that is still filling.
    BoundedBuffer,
    /// A forked worker copies its parent's pages.
    CopyOnWrite,
    /// Tensors that a variable keeps were moved to the device in place.
    MovedToDevice,
    CreateGraph,
    InPlaceCycle,
    /// Any other cycle through autograd's graph.
    GraphCycle,
    /// Python objects in reference cycles, which only wait for the collector.
    Garbage,
    /// A native program's own code has lost it.
    NeverFreed,
    LibraryLoss,
    LibraryCache,
    /// A cache keyed by inputs, which had not filled when the run ended.
    GrowingCache,
    /// `torch.compile` compiles again and again, and keeps each result.
    Recompilation,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Pattern>,
}

impl Kind {
    fn is_held(self) -> bool {
        matches!(
            self,
            Kind::Held | Kind::RetainedHistory | Kind::ViewPinsBase | Kind::MovedToDevice | Kind::BoundedBuffer
        )
    }
}

impl Finding {
    fn new(kind: Kind, layer: Layer, text: String) -> Finding {
        Finding { kind, layer, text, pattern: None }
    }
}

/// All that is known about one case's growth.
pub struct Evidence<'a> {
    pub recording: &'a Recording,
    pub decision: &'a Decision,
    pub growth: &'a [Growth],
    pub steps: &'a [Step],
}

impl Evidence<'_> {
    /// The one behind the verdict comes first.
    pub fn findings(&self) -> Vec<Finding> {
        let Decision { layer, layer_in_process, also_growing, after_exit, of_resident, .. } = self.decision;
        let deciding = layer_in_process.filter(|layer| !layer.is_live() && !self.is(Verdict::Inconclusive));
        let has_cause = |layer: &Layer| self.is(Verdict::Leak) || *layer == Layer::Resident && of_resident.is_some();
        let mut findings = Vec::from_iter(deciding.filter(has_cause).map(|layer| self.of_outer_layer(layer)));
        findings.extend(self.of_live_layers());
        findings.extend(also_growing.iter().map(|&layer| self.of_outer_layer(layer)));
        findings.extend(self.filling_buffers().filter(|finding| self.is_left_out(finding.layer)));
        if findings.iter().all(|finding| finding.layer != Layer::Resident) {
            findings.extend(match of_resident {
                Some(OfResident::Preallocated(bytes)) => self.preallocated(*bytes),
                _ => self.copy_on_write(false),
            });
        }
        if let Some(missing) = after_exit.as_ref().filter(|missing| missing.verdict == Verdict::Leak) {
            let place = if *layer == Some(Layer::AfterExit) { 0 } else { findings.len() };
            findings.insert(place, wording::missing_after_exit(missing));
        }
        findings.extend(self.waiting_garbage());
        findings
    }

    fn holders(&self) -> impl Iterator<Item = &Holder> {
        let examination = self.recording.facts.examination.iter();
        examination.flat_map(|examination| &examination.ownership).flat_map(|ownership| &ownership.holders)
    }

    /// Whether the verdict takes it for a buffer that will stop.
    pub fn is_buffer(&self, holder: &Holder) -> bool {
        holder.bound.is_some() && self.decision.projected_bytes.contains_key(&holder.layer)
    }

    /// Whether it is a buffer that was left out of a leak.
    pub fn is_beside_leak(&self, holder: &Holder) -> bool {
        self.is_buffer(holder) && self.is_left_out(holder.layer)
    }

    fn filling_buffers(&self) -> impl Iterator<Item = Finding> {
        let buffers = self.holders().filter(|holder| self.is_buffer(holder)).take(HOLDERS_EXPLAINED);
        buffers.filter_map(|holder| Some(self.bounded_buffer(holder, holder.bound?)))
    }

    /// The part of its layer's rate that goes to this holder.
    pub fn rate_of(&self, holder: &Holder, growth: &[Growth]) -> Option<f64> {
        let examination = self.recording.facts.examination.as_ref()?;
        let ownership = examination.ownership.as_ref()?;
        let of_site = |grown: &Growth| {
            let is_here = |site: Site, layer: Layer| (site, layer) == (grown.site, grown.layer);
            let share = |holder: &Holder| match &holder.kept[..] {
                [] if is_here(holder.main_site, holder.layer) => (holder.bytes as f64 / grown.bytes as f64).min(1.0),
                kept => kept
                    .iter()
                    .filter(|kept| is_here(kept.site, kept.layer))
                    .map(|kept| kept.share)
                    .sum::<f64>()
                    .min(1.0),
            };
            // A search misses a little. If it saw no other fate for this site's growth, the holders have all of it.
            let is_all_held = !ownership.unreachable.iter().any(|lost| is_here(lost.site, lost.layer));
            let held = if is_all_held { self.holders().map(share).sum::<f64>().min(1.0) } else { 1.0 };
            if held > 0.0 { grown.bytes_per_iteration * share(holder) / held.max(MIN_SHARE_FOR_ALL) } else { 0.0 }
        };
        Some(growth.iter().filter(|grown| grown.layer == holder.layer).map(of_site).sum()).filter(|rate| *rate > 0.0)
    }

    fn of_live_layers(&self) -> Vec<Finding> {
        let Decision { growing_live, layer_in_process, .. } = self.decision;
        let own = layer_in_process.filter(|layer| layer.is_live());
        let Some(layer) = own.or(growing_live.first().copied()) else { return Vec::new() };
        let examination = self.recording.facts.examination.as_ref();
        let mut weighed: Vec<(Finding, i64)> = Vec::new();
        if let Some(ownership) = examination.and_then(|examination| examination.ownership.as_ref()) {
            // Variables that share the growth make one finding.
            let is_same = |a: &Holder, b: &Holder| (a.layer, a.main_site, a.bytes) == (b.layer, b.main_site, b.bytes);
            // Beside a cache that filled, one object is no buffer: it may only be what the last step left at the same site.
            let is_beside_cache = |holder: &Holder| {
                let is_smaller = holder.bytes < Growth::total(&ownership.unreachable, holder.layer);
                self.is(Verdict::Plateau) && is_smaller && !holder.path.contains("[*]")
            };
            // Where the buffer itself was missed, as in a worker, a queue that was in use at the time is not it.
            let is_too_small = |holder: &Holder| {
                let plateau = self.decision.trends.get(&holder.layer).and_then(|trend| trend.plateau);
                let is_beside = holder.layer != layer && !self.is_buffer(holder);
                is_beside && plateau.is_some_and(|plateau| (holder.bytes as f64) < MIN_SHARE_OF_PLATEAU * plateau.bytes)
            };
            let is_blamed = |sharers: &&[Holder]| {
                growing_live.contains(&sharers[0].layer)
                    && !self.is_beside_leak(&sharers[0])
                    && !is_beside_cache(&sharers[0])
                    && !is_too_small(&sharers[0])
            };
            for sharers in ownership.holders.chunk_by(is_same).filter(is_blamed).take(HOLDERS_EXPLAINED) {
                let finding = match sharers[0].bound.filter(|_| self.is_buffer(&sharers[0])) {
                    Some(bound) => self.bounded_buffer(&sharers[0], bound),
                    None => self.held(self.kind_of(&sharers[0]), sharers),
                };
                weighed.push((finding, sharers[0].bytes));
            }
            if let Some(largest) = ownership.uncollected.iter().max_by_key(|site| (site.layer == layer, site.bytes)) {
                let bytes = Growth::total(&ownership.uncollected, largest.layer);
                weighed.push((self.uncollected(largest, bytes), bytes));
            }
            if let Some(largest) = ownership.unreachable.iter().max_by_key(|site| (site.layer == layer, site.bytes)) {
                let bytes = Growth::total(&ownership.unreachable, largest.layer);
                weighed.push((self.lost(&ownership.unreachable, largest, bytes), bytes));
            }
        }
        // What the compiler leaves is spread over many of its caches, none of which is the cause.
        let compiled = self
            .growth
            .iter()
            .find(|site| site.layer == Layer::Heap)
            .filter(|site| self.recording.is_compiling_at(site.site));
        if let Some(site) = compiled {
            weighed.retain(|(finding, _)| finding.layer != Layer::Heap);
            weighed.push((self.recompilation(site.site), site.bytes));
        }
        // Without a verdict, what no variable holds is not called lost.
        let is_sure = |kind| {
            !self.is(Verdict::Inconclusive)
                || matches!(kind, Kind::GrowingCache | Kind::Garbage | Kind::Recompilation)
                || Kind::is_held(kind)
        };
        weighed.retain(|(finding, _)| growing_live.contains(&finding.layer) && is_sure(finding.kind));
        weighed.sort_by_key(|(finding, bytes)| (finding.layer != layer, -bytes));
        let mut findings: Vec<_> = weighed.into_iter().map(|(finding, _)| finding).collect();
        let needs_one =
            own.is_some() && !(self.is(Verdict::Inconclusive) && self.steps.is_empty()) || self.is(Verdict::Leak);
        if needs_one && findings.first().is_none_or(|first| first.layer != layer && !self.shares_holder(layer)) {
            findings.insert(0, self.unexamined(layer));
        }
        findings
    }

    /// Whether a holder that was named for another layer keeps this one's growth too.
    fn shares_holder(&self, layer: Layer) -> bool {
        self.holders().any(|holder| holder.kept.is_empty() || holder.kept.iter().any(|kept| kept.layer == layer))
    }

    /// Whether that is the verdict within the process.
    fn is(&self, verdict: Verdict) -> bool {
        self.decision.layer_in_process.is_some_and(|layer| self.decision.trends[&layer].verdict == verdict)
    }

    fn is_watched(&self) -> bool {
        self.recording.facts.watched.is_some()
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

    fn of_outer_layer(&self, layer: Layer) -> Finding {
        match layer {
            Layer::StepPeak => return self.growing_peak(),
            Layer::DeviceReserved => return self.growing_reserve(),
            Layer::DeviceDriver => return self.outside_allocator(),
            _ => {}
        }
        let trimmed = self.recording.facts.examination.as_ref().and_then(|examination| examination.trimmed_bytes);
        let finding = match self.decision.of_resident {
            Some(OfResident::Fragmentation) => trimmed.map(|trimmed| self.fragmentation(trimmed)),
            Some(OfResident::CopyOnWrite) => self.copy_on_write(true),
            Some(OfResident::Preallocated(bytes)) => self.preallocated(bytes),
            None => trimmed.filter(|_| self.recording.counts_whole_heap()).map(|trimmed| self.outside_malloc(trimmed)),
        };
        finding.unwrap_or_else(|| self.unexamined(layer))
    }
}
