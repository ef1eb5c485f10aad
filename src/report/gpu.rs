//! A case's state on its GPU at the end, and why nvidia-smi shows another number than the verdict.

use serde::Serialize;

use crate::gpu::nvml::Scope;
use crate::recording::{DeviceSample, Recording};
use crate::units;
use crate::verdict::Layer;
use crate::worker::messages::Cause;

/// Less growth of the whole card is not worth a word.
const LEAST_CARD_GROWTH_BYTES: i64 = 32 << 20;

#[derive(Serialize)]
pub struct GpuSummary {
    pub name: String,
    pub memory_bytes: u64,
    pub driver_reading: Option<Scope>,
    pub allocated_bytes: Option<i64>,
    pub reserved_bytes: Option<i64>,
    /// For this process.
    pub driver_bytes: Option<i64>,
    pub whole_card_bytes: Option<i64>,
    /// What the whole card gained in the second half of the run, beyond the allocator.
    pub whole_card_growth_bytes: Option<i64>,
    pub peak_allocated_bytes: Option<i64>,
    pub inactive_split_bytes: Option<i64>,
    pub retries: Option<i64>,
    /// The iteration that did not fit, from 0.
    pub out_of_memory_at: Option<u64>,
}

impl GpuSummary {
    pub fn new(recording: &Recording) -> Option<GpuSummary> {
        let (facts, samples) = (&recording.facts, &recording.memory.samples);
        let gpu = facts.gpu.as_ref()?;
        let devices = || samples.iter().filter_map(|sample| sample.device);
        let last = |figure: fn(DeviceSample) -> Option<i64>| devices().filter_map(figure).next_back();
        let has_allocator = !recording.memory.uncounted.contains(&Layer::DeviceReserved);
        let of_allocator = |figure| last(figure).filter(|_| has_allocator);
        let beyond: Vec<_> = devices().filter_map(|device| Some(device.whole_card? - device.reserved)).collect();
        let is_out_of_memory = recording.stop().is_some_and(|stop| stop.cause == Cause::DeviceOutOfMemory);
        Some(GpuSummary {
            name: gpu.name.clone(),
            memory_bytes: gpu.memory_bytes,
            driver_reading: gpu.driver_reading.clone(),
            allocated_bytes: samples.last().map(|sample| sample.live.device_tensor).filter(|_| has_allocator),
            reserved_bytes: of_allocator(|device| Some(device.reserved)),
            driver_bytes: last(|device| device.driver),
            whole_card_bytes: last(|device| device.whole_card),
            whole_card_growth_bytes: beyond.last().map(|last| last - beyond[beyond.len() / 2]),
            peak_allocated_bytes: devices().map(|device| device.peak_allocated).max().filter(|_| has_allocator),
            inactive_split_bytes: of_allocator(|device| Some(device.inactive_split)),
            retries: of_allocator(|device| Some(device.retries)),
            out_of_memory_at: is_out_of_memory.then_some(facts.iterations),
        })
    }

    pub fn free_bytes(&self) -> Option<u64> {
        let used = self.whole_card_bytes.or(self.driver_bytes).or(self.reserved_bytes)?;
        Some(self.memory_bytes.saturating_sub(used as u64))
    }

    /// That growth outside the allocator went unwatched matters even where all else is flat.
    pub fn is_partly_blind(&self) -> bool {
        self.driver_reading.as_ref().is_some_and(|scope| *scope != Scope::Process)
    }

    pub fn remark(&self) -> Option<String> {
        let size = |bytes: i64| units::bytes(bytes as f64);
        let (allocated, reserved) = (self.allocated_bytes?, self.reserved_bytes?);
        let parts = format!(
            "{} in live tensors, {} that the allocator keeps for reuse",
            size(allocated),
            size(reserved - allocated)
        );
        let mut text = match (self.driver_reading.as_ref()?, self.driver_bytes) {
            (Scope::Process, Some(driver)) => format!(
                "At the end nvidia-smi would show {} for the process: {parts}, and {} outside it, such as CUDA's context and kernels.",
                size(driver),
                size((driver - reserved).max(0))
            ),
            (Scope::Card(why), _) => format!(
                "On the GPU at the end: {parts}. Only the whole card could be read ({why}), and other jobs share that figure, \
                 so growth outside the allocator is not judged."
            ),
            (scope, _) => {
                let why = if let Scope::Unavailable(why) = scope { why } else { "NVML did not answer" };
                format!(
                    "On the GPU at the end: {parts}. nvidia-smi's figure could not be read ({why}), so growth outside the allocator is not judged."
                )
            }
        };
        if let Some(growth) = self.whole_card_growth_bytes.filter(|growth| *growth >= LEAST_CARD_GROWTH_BYTES) {
            text +=
                &format!(" The card gained {} in the second half of the run, from this job or another.", size(growth));
        }
        if let Some(retries) = self.retries.filter(|retries| *retries > 0) {
            text += &format!(" The allocator had to empty its cache to go on; retries: {retries}.");
        }
        Some(text)
    }
}
