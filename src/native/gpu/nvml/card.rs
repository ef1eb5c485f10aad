//! What NVML says about one card, with its errors put as short phrases for users.

use std::sync::OnceLock;

use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;
use nvml_wrapper::{Device, Nvml};

/// How often to try for a reading during which no other job allocated.
const STEADY_ATTEMPTS: usize = 5;

/// Kept for good, so that a handle is looked up once and not for each reading.
static NVML: OnceLock<Result<Nvml, NvmlError>> = OnceLock::new();

/// One GPU or MIG instance, as NVML sees it.
pub struct Card {
    device: Device<'static>,
    /// The driver's version, if its process lists must not be asked for.
    garbling_driver: Option<String>,
}

impl Card {
    /// `uuid` is what `cuDeviceGetUuid_v2` gives, as 8-4-4-4-12 lower-case hex with no prefix. An index would
    /// not do: CUDA has its own order, and `CUDA_VISIBLE_DEVICES` means nothing to NVML.
    pub fn open(uuid: &str) -> Result<Card, String> {
        Card::find(NVML.get_or_init(Nvml::init), uuid)
    }

    pub(super) fn all() -> Result<Vec<Card>, String> {
        let nvml = NVML.get_or_init(Nvml::init).as_ref().map_err(|error| explain(error, "its devices"))?;
        let count = nvml.device_count().map_err(|error| explain(&error, "its devices"))?;
        Ok((0..count).filter_map(|index| Some(Card::new(nvml, nvml.device_by_index(index).ok()?))).collect())
    }

    fn new(nvml: &Nvml, device: Device<'static>) -> Card {
        Card { device, garbling_driver: nvml.sys_driver_version().ok().filter(|version| garbles_lists(version)) }
    }

    pub(super) fn name_and_size(&self) -> Option<(String, u64)> {
        Some((self.device.name().ok()?, self.device.memory_info().ok()?.total))
    }

    pub(super) fn find(nvml: &'static Result<Nvml, NvmlError>, uuid: &str) -> Result<Card, String> {
        let nvml = nvml.as_ref().map_err(|error| explain(error, "its devices"))?;
        // CUDA does not say which of the two it is. An instance needs its own handle: its parent's takes privileges.
        let device = nvml.device_by_uuid(format!("GPU-{uuid}")).or_else(|as_gpu| {
            let as_mig = nvml.device_by_uuid(format!("MIG-{uuid}"));
            as_mig.map_err(|as_mig| if matches!(as_gpu, NvmlError::NotFound) { as_mig } else { as_gpu })
        });
        Ok(Card::new(nvml, device.map_err(|error| explain(&error, "this GPU"))?))
    }

    /// Used bytes that no listed process accounts for (the whole `used` where the processes' figures cannot be
    /// had), for judging whether memory stays missing after a process has exited. Only its changes mean anything:
    /// it includes jobs that NVML hides from us, and is negative if it counts some memory for two processes.
    pub fn unowned_bytes(&self) -> Option<i64> {
        // The figures come from separate calls, and what a neighbour allocates between them would seem unowned.
        (0..STEADY_ATTEMPTS).find_map(|_| {
            let (owned, used) = (self.owned_bytes()?, self.used_bytes().ok()?);
            (self.owned_bytes()? == owned).then_some(used - owned)
        })
    }

    /// `None` where a list failed that may not fail next time, since the two readings would not compare.
    fn owned_bytes(&self) -> Option<i64> {
        if self.garbling_driver.is_some() {
            return Some(0);
        }
        // Whether an MPS server's figure includes its clients' is not known, so neither sum can be trusted.
        if self.has_mps_clients() {
            return None;
        }
        let lists = [self.device.running_compute_processes(), self.device.running_graphics_processes()];
        let mut owners: Vec<ProcessInfo> = Vec::new();
        for list in lists {
            let mut list = list.or_else(|error| if is_lasting(&error) { Ok(Vec::new()) } else { Err(error) }).ok()?;
            // A process that both computes and draws is in two lists.
            list.retain(|process| owners.iter().all(|owner| owner.pid != process.pid));
            owners.extend(list);
        }
        Some(owners.iter().filter_map(figure).sum())
    }

    pub(super) fn used_bytes(&self) -> Result<i64, String> {
        let memory = self.device.memory_info().map_err(|error| explain(&error, "this GPU's memory"))?;
        i64::try_from(memory.used).map_err(|_| explain(&NvmlError::NotSupported, "this GPU's memory"))
    }

    pub(super) fn compute_processes(&self) -> Result<Listing, String> {
        if let Some(version) = &self.garbling_driver {
            return Err(format!("driver {version} garbles NVML's list of processes"));
        }
        self.device.running_compute_processes().map(Listing).map_err(|error| explain(&error, "this GPU's processes"))
    }

    pub(super) fn has_mps_clients(&self) -> bool {
        match self.device.mps_running_compute_processes() {
            Ok(clients) => !clients.is_empty(),
            // One more came between counting them and listing them.
            Err(error) => matches!(error, NvmlError::InsufficientSize(_)),
        }
    }
}

/// The compute processes on a card at one moment.
pub(super) struct Listing(Vec<ProcessInfo>);

impl Listing {
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|process| process.pid)
    }

    pub fn has_figures(&self) -> bool {
        self.0.iter().any(|process| figure(process).is_some())
    }

    pub fn count_of(&self, pid: u32) -> usize {
        self.pids().filter(|listed| *listed == pid).count()
    }

    /// `None` also if several entries have this pid, since nothing else tells them apart.
    pub fn bytes_of(&self, pid: u32) -> Option<i64> {
        self.0.iter().find(|process| process.pid == pid).filter(|_| self.count_of(pid) == 1).and_then(figure)
    }
}

fn figure(process: &ProcessInfo) -> Option<i64> {
    match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => bytes.try_into().ok(),
        UsedGpuMemory::Unavailable => None,
    }
}

/// Drivers 535.43 to 535.86 write 32-byte entries where all others write 24, under the same function names.
/// They would overrun nvml-wrapper's buffer.
fn garbles_lists(version: &str) -> bool {
    let minor = version.strip_prefix("535.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor < 98)
}

fn is_lasting(error: &NvmlError) -> bool {
    use NvmlError::*;
    matches!(error, NotSupported | NoPermission | FailedToLoadSymbol(_) | FunctionNotFound)
}

fn explain(error: &NvmlError, subject: &str) -> String {
    use NvmlError::*;
    match error {
        LibloadingError(_) | LibraryNotFound => "NVML is not installed".into(),
        DriverNotLoaded => "the NVIDIA driver is not loaded".into(),
        LibRmVersionMismatch => "NVML and the loaded NVIDIA driver differ in version".into(),
        FailedToLoadSymbol(_) | FunctionNotFound => "NVML lacks functions that came with driver 510".into(),
        GpuLost => "NVML has lost the GPU".into(),
        NotFound => format!("NVML does not list {subject}"),
        NotSupported => format!("NVML does not report {subject}"),
        NoPermission | OperatingSystem => format!("NVML is not permitted to read {subject}"),
        other => format!("NVML cannot read {subject}: {other}"),
    }
}
