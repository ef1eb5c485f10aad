//! Growth on a GPU that live tensors do not explain: the allocator's cache, or what lies outside it.

use super::{Evidence, Finding, Kind};
use crate::model::Layer;
use crate::util::units;

impl Evidence<'_> {
    /// Free blocks are a cache if whole segments of them can be given back, and fragmentation if live blocks pin them.
    pub(super) fn growing_reserve(&self) -> Finding {
        let samples = &self.recording.memory.samples;
        let last = samples.iter().rev().find_map(|sample| Some((sample.live.device_tensor, sample.device?)));
        let (free, pinned) =
            last.map_or((0, Some(0)), |(live, device)| (device.reserved - live, device.inactive_split));
        let emptied = self.recording.facts.examination.as_ref().and_then(|examination| examination.emptied_bytes);
        let size = |bytes: i64| units::bytes(bytes as f64);
        let advice = "`PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`";
        let Some(pinned) = pinned else {
            let rest = format!(
                "Live tensors do not explain it. {} is free, but whether that can be given back is not known in a native \
                 program. Use fewer distinct sizes, or try {advice}.",
                size(free)
            );
            return self.finding(Kind::Unexamined, Layer::DeviceReserved, None, rest);
        };
        let (kind, rest) = match emptied.unwrap_or(free - pinned) {
            returnable if returnable >= free / 2 => (
                Kind::AllocatorCache,
                format!(
                    "Live tensors do not explain it. These are freed blocks that do not fit later requests. `torch.cuda.empty_cache()` \
                     gives back {}, and the allocator does the same by itself before it runs out. Use fewer distinct sizes, or try {advice}.",
                    size(returnable)
                ),
            ),
            returnable => (
                Kind::DeviceFragmentation,
                format!(
                    "Live tensors do not explain it, but each keeps its whole segment reserved. So {} is free and cannot be given back. \
                     Allocate long-lived tensors before the temporary ones, or try {advice}.",
                    size(free - returnable)
                ),
            ),
        };
        self.finding(kind, Layer::DeviceReserved, None, rest)
    }

    pub(super) fn outside_allocator(&self) -> Finding {
        let rest = "nvidia-smi shows that and `torch.cuda.memory_reserved()` does not, so no PyTorch tensor holds it. cuDNN and cuFFT keep \
                    memory for each new shape, and CuPy, JAX and extensions allocate their own. Look at what those keep, or use fewer \
                    distinct shapes";
        let advice =
            self.either(", try another build with `--torch`, and `torchleak reduce` to find the statement.", ".");
        let memory = &self.recording.memory;
        let why_unknown = if memory.uncounted.contains(&Layer::DeviceReserved) {
            Some("PyTorch's allocator could not be read")
        } else {
            let is_bypassed = memory.samples.iter().filter_map(|sample| sample.device).all(|gpu| gpu.reserved == 0);
            is_bypassed.then_some("tensors may be bypassing PyTorch's allocator, as they do with caching turned off")
        };
        if let Some(why) = why_unknown {
            let growth = self.growth_of(Layer::DeviceDriver);
            let text = format!("{growth}. That is nvidia-smi's figure; {why}, so the cause is not known.");
            return Finding::new(Kind::Unexamined, Layer::DeviceDriver, text);
        }
        self.finding(Kind::OutsideAllocator, Layer::DeviceDriver, None, format!("{rest}{advice}"))
    }
}
