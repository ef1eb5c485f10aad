//! The probe's functions for a GPU (`c/gpu.h`). Only a CUDA build of libtorch has them.

use super::counter::uncounted;
use super::probe::{self, TorchError};
use super::wire::{Inputs, Output};

/// The caching allocator's own figures, in bytes but for `retries`.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllocatorStats {
    pub allocated: i64,
    pub peak_allocated: i64,
    pub reserved: i64,
    pub peak_reserved: i64,
    /// Free, but in segments that cannot be given back since they hold a live block too.
    pub inactive_split: i64,
    /// How often it had to empty its cache to serve a request.
    pub retries: i64,
}

fn numbers<const N: usize>(function: &'static str, inputs: &Inputs) -> Result<[i64; N], TorchError> {
    uncounted(|| {
        let outputs = probe::call(function, inputs)?.into_iter();
        let numbers: Vec<_> =
            outputs.filter_map(|output| if let Output::Int(number) = output { Some(number) } else { None }).collect();
        numbers.try_into().map_err(|_| TorchError(format!("`{function}` gave the wrong number of figures")))
    })
}

fn act(function: &'static str, inputs: &Inputs) -> Result<(), TorchError> {
    probe::call(function, inputs).map(drop)
}

pub fn allocator_stats() -> Result<AllocatorStats, TorchError> {
    let [allocated, peak_allocated, reserved, peak_reserved, inactive_split, retries] =
        numbers("gpu_stats", &Inputs::new())?;
    Ok(AllocatorStats { allocated, peak_allocated, reserved, peak_reserved, inactive_split, retries })
}

/// Of CUDA and cuDNN, as they number themselves. cuDNN's is 0 in a build without it.
pub fn versions() -> Result<[i64; 2], TorchError> {
    numbers("gpu_versions", &Inputs::new())
}

pub fn select(index: i8) -> Result<(), TorchError> {
    act("use_gpu", Inputs::new().int(index.into()))
}

pub fn hold(bytes: u64) -> Result<(), TorchError> {
    act("gpu_hold", Inputs::new().int(bytes as i64))
}

/// Returns whether the allocator reports its blocks, which only the caching one does.
pub fn count_tensors() -> Result<bool, TorchError> {
    // Not `uncounted`, since it tries a block.
    Ok(matches!(probe::call("count_gpu_tensors", &Inputs::new())?.pop(), Some(Output::Int(1))))
}

/// Waits for the GPU, and brings the counter's `device_tensor` into line with the allocator.
pub fn settle() -> Result<(), TorchError> {
    uncounted(|| act("gpu_settle", &Inputs::new()))
}

pub fn synchronize() -> Result<(), TorchError> {
    act("gpu_synchronize", &Inputs::new())
}

pub fn empty_cache() -> Result<(), TorchError> {
    act("gpu_empty_cache", &Inputs::new())
}

pub fn reset_peaks() -> Result<(), TorchError> {
    act("gpu_reset_peaks", &Inputs::new())
}
