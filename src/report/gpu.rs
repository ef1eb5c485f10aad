//! Why nvidia-smi shows another number than the verdict.

use crate::judge::GpuSummary;
use crate::model::Scope;
use crate::util::units;

/// Less growth of the whole card is not worth a word.
const MIN_CARD_GROWTH_BYTES: i64 = 32 << 20;

impl GpuSummary {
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
        if let Some(growth) = self.whole_card_growth_bytes.filter(|growth| *growth >= MIN_CARD_GROWTH_BYTES) {
            text +=
                &format!(" The card gained {} in the second half of the run, from this job or another.", size(growth));
        }
        if let Some(retries) = self.retries.filter(|retries| *retries > 0) {
            text += &format!(" The allocator had to empty its cache to go on; retries: {retries}.");
        }
        Some(text)
    }
}
