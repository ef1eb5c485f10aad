//! A case's state on its GPU at the end.

use serde::Serialize;

use crate::model::{Cause, DeviceSample, Layer, Scope};
use crate::recording::Recording;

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
            inactive_split_bytes: of_allocator(|device| device.inactive_split),
            retries: of_allocator(|device| device.retries),
            out_of_memory_at: is_out_of_memory.then_some(facts.iterations),
        })
    }

    pub fn free_bytes(&self) -> Option<u64> {
        let used = self.whole_card_bytes.or(self.driver_bytes).or(self.reserved_bytes)?;
        Some(self.memory_bytes.saturating_sub(used as u64))
    }
}
