//! What the operating system says about this machine and about a process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use nvml_wrapper::Nvml;
use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

/// Variables with these prefixes change how libtorch allocates or computes.
const TUNING_PREFIXES: [&str; 14] = [
    "PYTORCH_",
    "TORCH_",
    "ATEN_",
    "OMP_",
    "KMP_",
    "MKL_",
    "ONEDNN_",
    "DNNL_",
    "MALLOC_",
    "LRU_CACHE_",
    "CUBLAS_",
    "CUDNN_",
    "CUDA_LAUNCH_",
    "CUDA_MODULE_",
];

/// Run folders get attached to bug reports, so a variable that may hold a secret or a path is left out.
pub fn is_tuning(name: &str, value: &str) -> bool {
    let is_private =
        value.contains('/') || ["TOKEN", "KEY", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word));
    TUNING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !is_private
}

pub fn tuning_variables() -> IndexMap<String, String> {
    let all =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    all.filter(|(name, value)| is_tuning(name, value)).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: String,
    pub cores: usize,
    pub architecture: String,
    pub os: Option<String>,
    pub kernel: Option<String>,
    /// The machine's RAM, or the container's limit if that is lower.
    pub memory_bytes: u64,
    pub available_memory_bytes: u64,
    pub gpus: Vec<String>,
    pub gpu_driver: Option<String>,
}

impl Machine {
    pub fn describe() -> Result<Machine> {
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted).context("cannot read /proc")?;
        let container = system.cgroup_limits().filter(|limits| limits.total_memory < system.total_memory());
        // NVML comes with the driver, so most machines without a GPU have none.
        let nvml = Nvml::init().ok();
        let gpus = |nvml: &Nvml| {
            (0..nvml.device_count().unwrap_or(0))
                .filter_map(|index| nvml.device_by_index(index).ok()?.name().ok())
                .collect()
        };
        Ok(Machine {
            cpu: system.cpus().first().map_or("unknown", |cpu| cpu.brand().trim()).into(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            architecture: System::cpu_arch(),
            os: System::long_os_version().ok(),
            kernel: System::kernel_version().ok(),
            memory_bytes: container.as_ref().map_or(system.total_memory(), |limits| limits.total_memory),
            available_memory_bytes: available_bytes(&system),
            gpus: nvml.as_ref().map(gpus).unwrap_or_default(),
            gpu_driver: nvml.and_then(|nvml| nvml.sys_driver_version().ok()),
        })
    }

    pub fn available_memory_bytes() -> Result<u64> {
        let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        Ok(available_bytes(&System::new_with_specifics(wanted).context("cannot read /proc")?))
    }

    /// Describes the parts that decide the machine's speed.
    pub fn hardware(&self) -> String {
        let gpus = self.gpus.iter().map(|gpu| format!(", {gpu}"));
        format!("{} ({}, {} cores){}", self.cpu, self.architecture, self.cores, String::from_iter(gpus))
    }
}

/// A container's own figure for free memory counts the page cache as used, although that can be reclaimed.
fn available_bytes(system: &System) -> u64 {
    let container = system.cgroup_limits().filter(|limits| limits.total_memory < system.total_memory());
    container.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss)).min(system.available_memory())
}

/// The `resident` layer of one process: its anonymous and shared pages, swapped out or not.
/// Pages of mapped files are left out, since they are libtorch's code and can be dropped.
pub struct Resident(File);

impl Resident {
    pub fn of(process: u32) -> io::Result<Resident> {
        File::open(format!("/proc/{process}/status")).map(Resident)
    }

    /// Runs between two measured iterations, so it must not allocate, as procfs would.
    pub fn bytes(&self) -> Option<i64> {
        let mut buffer = [0; 4096];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        let field = |name| kib_field(&buffer[..length], name);
        Some(field("\nRssAnon:")? + field("\nRssShmem:")? + field("\nVmSwap:").unwrap_or(0))
    }
}

/// The value, in bytes, of a line such as `RssAnon:   1024 kB`.
fn kib_field(text: &[u8], label: &str) -> Option<i64> {
    let rest = text[memchr::memmem::find(text, label.as_bytes())? + label.len()..].trim_ascii_start();
    let digits = rest.split(|byte| !byte.is_ascii_digit()).next()?;
    Some(str::from_utf8(digits).ok()?.parse::<i64>().ok()? * 1024)
}
