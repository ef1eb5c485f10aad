//! Reads the GPU in the memory pass: the caching allocator's figures, and NVML's.

use crate::model::{DeviceSample, Scope, Stop};
use crate::native::counter::uncounted;
use crate::native::cuda;
use crate::native::gpu::nvml::{BETWEEN_READINGS, Card, Meter};
use crate::util::Throttle;

pub struct GpuSampler {
    pub meter: Meter,
    /// The allocator is the usual one, which frees a block without calling CUDA.
    pub is_caching: bool,
    driver_throttle: Throttle,
}

impl GpuSampler {
    /// Makes the CUDA context, whose own memory thus stays out of the live layers.
    pub fn attach(index: i8, uuid: &str) -> Result<GpuSampler, Stop> {
        let mut context = Some(index);
        let hold = |bytes| context.take().map_or(Ok(()), cuda::select).and_then(|()| cuda::hold(bytes));
        let meter = Meter::attach(Card::open(uuid), hold)?;
        Ok(GpuSampler { meter, is_caching: cuda::count_tensors()?, driver_throttle: Throttle::every(BETWEEN_READINGS) })
    }

    pub fn sample(&mut self, wants_driver: bool) -> Option<DeviceSample> {
        let stats = cuda::allocator_stats().ok()?;
        if wants_driver {
            self.driver_throttle.make_due();
        }
        let used = self.driver_throttle.run(|| uncounted(|| self.meter.bytes())).flatten();
        let is_ours = *self.meter.scope() == Scope::Process;
        Some(DeviceSample {
            reserved: stats.reserved,
            driver: used.filter(|_| is_ours),
            whole_card: used.filter(|_| !is_ours),
            peak_allocated: stats.peak_allocated,
            inactive_split: Some(stats.inactive_split),
            retries: Some(stats.retries),
        })
    }

    /// Empties the allocator's cache, and returns the bytes that went back to the driver.
    pub fn empty_cache(&self) -> Option<i64> {
        let before = cuda::allocator_stats().ok()?.reserved;
        cuda::empty_cache().ok()?;
        Some(before - cuda::allocator_stats().ok()?.reserved)
    }
}
