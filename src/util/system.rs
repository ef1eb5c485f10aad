//! What the operating system says about this machine and about a process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use nvml_wrapper::Nvml;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::{cgroup, units};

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

/// The file names of the libraries in `LD_PRELOAD`, such as another malloc. Their folders are private.
pub fn preloaded_libraries() -> Vec<String> {
    let list = std::env::var_os("LD_PRELOAD").unwrap_or_default().to_string_lossy().into_owned();
    list.split([':', ' '])
        .filter_map(|path| path.rsplit('/').next())
        .filter(|name| !name.is_empty())
        .map(Into::into)
        .collect()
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
            memory_bytes: cgroup::own_limit().map_or(u64::MAX, |limit| limit.total_bytes).min(system.total_memory()),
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

fn available_bytes(system: &System) -> u64 {
    cgroup::own_limit().map_or(u64::MAX, |limit| limit.available_bytes).min(system.available_memory())
}

/// Empty unless `ulimit -v` is set. It follows an error that a lack of address space may have caused.
pub fn hint_at_address_space() -> String {
    let hint = |bytes| {
        format!("; `ulimit -v` allows only {} of address space, which may be too little", units::bytes(bytes as f64))
    };
    getrlimit(Resource::As).current.map(hint).unwrap_or_default()
}

/// Runs `work` on a new stack, of which only the pages used cost memory. Under `ulimit -v` the stack is smaller.
pub fn with_stack<T>(bytes: usize, work: impl FnOnce() -> T) -> Result<T> {
    const STACKS_IN_LIMIT: u64 = 8;
    let bytes = getrlimit(Resource::As).current.map_or(bytes, |limit| bytes.min((limit / STACKS_IN_LIMIT) as usize));
    // stacker panics if it cannot map the stack, and so does Rust if it cannot start a thread or allocate.
    const ROOM_TO_WORK: usize = 256 << 20;
    let trial = memmap2::MmapOptions::new().len(bytes + ROOM_TO_WORK).no_reserve_swap().map_anon();
    drop(trial.context("there is not enough memory to start")?);
    Ok(stacker::grow(bytes, work))
}

/// The `resident` layer of one process: its anonymous and shared pages, swapped out or not.
/// Pages of mapped files are left out, since they are libtorch's code and can be dropped.
pub struct Resident(File);

impl Resident {
    pub fn of(process: u32) -> io::Result<Resident> {
        File::open(format!("/proc/{process}/status")).map(Resident)
    }

    /// procfs would parse the whole file, and this is read a hundred times a second.
    pub fn bytes(&self) -> Option<i64> {
        self.read().map(|(bytes, _)| bytes)
    }

    /// With whether mapped files are left out, which a sandbox such as gVisor cannot do.
    fn read(&self) -> Option<(i64, bool)> {
        let mut buffer = [0; 4096];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        let field = |name| kib_field(&buffer[..length], name);
        let without_files = field("\nRssAnon:").map(|anonymous| anonymous + field("\nRssShmem:").unwrap_or(0));
        let in_memory = without_files.or_else(|| field("\nVmRSS:"))?;
        Some((in_memory + field("\nVmSwap:").unwrap_or(0), without_files.is_some()))
    }

    /// How this machine limits the layer, if it does.
    pub fn caveat() -> Option<String> {
        match Resident::of(std::process::id()).ok().and_then(|own| own.read()) {
            Some((_, true)) => None,
            Some((_, false)) => {
                Some("This kernel does not report `RssAnon`, so `resident` includes mapped files.".into())
            }
            None => Some("This kernel does not report a process's resident memory, so that was not measured.".into()),
        }
    }
}

/// The value, in bytes, of a line such as `RssAnon:   1024 kB`.
fn kib_field(text: &[u8], label: &str) -> Option<i64> {
    let rest = text[memchr::memmem::find(text, label.as_bytes())? + label.len()..].trim_ascii_start();
    let digits = rest.split(|byte| !byte.is_ascii_digit()).next()?;
    Some(str::from_utf8(digits).ok()?.parse::<i64>().ok()? * 1024)
}
