//! The findings about growth that has an end: buffers that are filling, and pages that are being copied.

use super::{Evidence, Finding, Kind};
use crate::model::{Bound, CopiedPages, Holder, Layer, LeftOut, Verdict};
use crate::util::units;

impl Evidence<'_> {
    fn outlook(&self, layer: Layer) -> &'static str {
        match self.decision.trends[&layer].verdict {
            Verdict::Plateau => "So it is not a leak. If that is too much, make it smaller.",
            Verdict::Inconclusive => "A longer run would show whether all the growth goes there.",
            _ if self.is_left_out(layer) => "That growth is not counted as the leak.",
            _ => "That is more memory than there is, so make it smaller.",
        }
    }

    pub(super) fn is_left_out(&self, layer: Layer) -> bool {
        self.decision.left_out.iter().any(|part| matches!(part, LeftOut::Buffer(own, _) if *own == layer))
    }

    pub(super) fn bounded_buffer(&self, holder: &Holder, bound: Bound) -> Finding {
        let text = format!(
            "`{}` is a buffer that is still filling, from {}. It had {} of its {} items{}, and will stop at about {}. {}",
            holder.path,
            self.origin(holder.main_site),
            units::count(bound.length),
            units::count(bound.capacity),
            self.by_then(),
            units::bytes(bound.when_full(holder.bytes)),
            self.outlook(holder.layer)
        );
        Finding::new(Kind::BoundedBuffer, holder.layer, text)
    }

    pub(super) fn preallocated(&self, full_bytes: f64) -> Option<Finding> {
        let blocks = &self.recording.facts.examination.as_ref()?.preallocated;
        let names = Vec::from_iter(blocks.iter().take(3).map(|block| format!("`{}`", block.path)));
        let text = format!(
            "Resident memory grows by {} as the program writes to {}, which it allocated beforehand. A page takes RAM only once \
             it is written to, so this will stop at {}. {}",
            self.recording.facts.axis().rate(blocks.iter().map(|block| block.bytes_per_iteration).sum()),
            names.join(" and "),
            units::bytes(full_bytes),
            self.outlook(Layer::Resident)
        );
        Some(Finding::new(Kind::BoundedBuffer, Layer::Resident, text))
    }

    /// Also where the workers end with each epoch, so that nothing stays.
    pub(super) fn copy_on_write(&self, is_leak: bool) -> Option<Finding> {
        let workers = &self.recording.facts.watched.as_ref()?.copied_pages;
        let most: &CopiedPages = workers.iter().max_by(|a, b| a.bytes().total_cmp(&b.bytes()))?;
        let who = if most.is_loader_worker { "DataLoader worker" } else { "forked process" };
        let text = format!(
            "{}The {who} with process ID {} has copied {} of its parent's memory{}. Reading a Python object changes its reference \
             count, so each worker comes to have its own copy of a dataset that is a list or a dict. \
             Keep such data in a NumPy array, a tensor or an Arrow table, without Python objects in it.",
            if is_leak { format!("{}. ", self.growth_of(Layer::Resident)) } else { String::new() },
            most.pid,
            units::bytes(most.bytes()),
            if workers.len() > 1 { ", and other workers do the same" } else { "" },
        );
        Some(Finding::new(Kind::CopyOnWrite, Layer::Resident, text))
    }
}
