//! Explains how the GPU's memory divides up, since nvidia-smi shows more than the live tensors.

use super::words::counted;
use crate::judge::GpuSummary;
use crate::model::Scope;
use crate::util::units;

/// Smaller growth of the whole card is not mentioned.
const MIN_CARD_GROWTH_BYTES: i64 = 32 << 20;

impl GpuSummary {
    /// Whether memory outside the allocator could not be measured. That is reported even for a flat case.
    pub fn lacks_driver_reading(&self) -> bool {
        self.driver_reading.as_ref().is_some_and(|scope| *scope != Scope::Process)
    }

    pub fn remark(&self) -> Option<String> {
        let size = |bytes: i64| units::bytes(bytes as f64);
        let (allocated, reserved) = (self.allocated_bytes?, self.reserved_bytes?);
        let parts = format!(
            "{} in live tensors, {} that PyTorch's allocator keeps for reuse",
            size(allocated),
            size(reserved - allocated)
        );
        let unchecked = |why: String| {
            format!("On the GPU at the end: {parts}. {why}, so growth outside the allocator was not checked.")
        };
        let mut text = match (self.driver_reading.as_ref()?, self.driver_bytes) {
            (Scope::Process, Some(driver)) => format!(
                "At the end nvidia-smi would show {} for the process: {parts}, and {} outside the allocator, such as \
                 CUDA's context and kernels.",
                size(driver),
                size((driver - reserved).max(0))
            ),
            (Scope::Card(why), _) => {
                unchecked(format!("Only the whole card could be read ({why}). That includes other jobs"))
            }
            (Scope::Unavailable(why), _) => unchecked(format!("nvidia-smi's figure could not be read ({why})")),
            (Scope::Process, None) => unchecked("nvidia-smi's figure could not be read (NVML did not answer)".into()),
        };
        if let Some(growth) = self.whole_card_growth_bytes.filter(|growth| *growth >= MIN_CARD_GROWTH_BYTES) {
            text += &format!(
                " Memory use on the card rose by {} in the second half of the run, from this job or another.",
                size(growth)
            );
        }
        if let Some(retries) = self.retries.filter(|retries| *retries > 0) {
            text += &format!(" The allocator ran short and had to empty its cache {}.", counted(retries, "time"));
        }
        Some(text)
    }
}
