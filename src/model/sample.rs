//! What is read from a process between two iterations.

use serde::{Deserialize, Serialize};

use super::{Layer, Placement};

/// Whom allocations are charged to. The worker numbers its (line, operator) pairs from 1.
pub type Site = u16;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LiveBytes {
    pub tensor: i64,
    pub heap: i64,
    pub device_tensor: i64,
}

impl LiveBytes {
    pub fn total(self) -> i64 {
        self.tensor + self.heap + self.device_tensor
    }

    pub(crate) fn at_least_zero(self) -> LiveBytes {
        LiveBytes { tensor: self.tensor.max(0), heap: self.heap.max(0), device_tensor: self.device_tensor.max(0) }
    }

    pub fn of(self, layer: Layer) -> Option<i64> {
        match layer {
            Layer::Tensor => Some(self.tensor),
            Layer::Heap => Some(self.heap),
            Layer::DeviceTensor => Some(self.device_tensor),
            _ => None,
        }
    }
}

impl std::ops::AddAssign for LiveBytes {
    fn add_assign(&mut self, other: LiveBytes) {
        self.tensor += other.tensor;
        self.heap += other.heap;
        self.device_tensor += other.device_tensor;
    }
}

impl std::ops::Sub for LiveBytes {
    type Output = LiveBytes;

    fn sub(self, other: LiveBytes) -> LiveBytes {
        let device_tensor = self.device_tensor - other.device_tensor;
        LiveBytes { tensor: self.tensor - other.tensor, heap: self.heap - other.heap, device_tensor }
    }
}

/// The state at the end of one iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub iteration: u64,
    pub seconds: f64,
    pub live: LiveBytes,
    pub step_peak: i64,
    pub resident: Option<i64>,
    pub device: Option<DeviceSample>,
}

impl Sample {
    /// `None` where the layer was not sampled.
    pub fn bytes(&self, layer: Layer, device: Placement) -> Option<i64> {
        match layer {
            Layer::DeviceTensor if device == Placement::Cpu => None,
            Layer::StepPeak => Some(self.step_peak),
            Layer::Resident => self.resident,
            Layer::DeviceReserved => Some(self.device?.reserved),
            Layer::DeviceDriver => self.device?.driver,
            _ => self.live.of(layer),
        }
    }
}

/// What was in use at the highest point of a run, on the host or on the device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peak {
    pub is_on_device: bool,
    pub bytes: i64,
    /// The one that was running.
    pub iteration: u64,
    /// Largest first, as they were within a hundredth of that point.
    pub sites: Vec<AtPeak>,
}

/// A site is spelled out as in `SiteName`, since it may hold nothing at any sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AtPeak {
    pub file: String,
    pub line: u32,
    pub operator: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub function: String,
    pub code: Option<String>,
    pub layer: Layer,
    pub bytes: i64,
}

/// On a real GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeviceSample {
    pub reserved: i64,
    /// For this process.
    pub driver: Option<i64>,
    /// Where NVML cannot tell this process from the others. It is no layer, since it may be a neighbour's.
    pub whole_card: Option<i64>,
    pub peak_allocated: i64,
    /// These two are not known in a native program.
    pub inactive_split: Option<i64>,
    pub retries: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SiteName {
    /// Empty for the scenario's own. For native code without debug information, its executable or library.
    pub file: String,
    /// 0 if no line was running, or none is known.
    pub line: u32,
    /// Empty for the scenario's own lists, dicts and objects.
    pub operator: String,
    /// Empty but for native code that has symbols.
    pub function: String,
}

impl SiteName {
    /// Such as "line 3", "line 3 of train.py", or "`forward` on line 3 of net.cpp".
    pub fn in_words(&self) -> String {
        let of_file = if self.file.is_empty() { String::new() } else { format!(" of {}", self.file) };
        match (self.function.as_str(), self.line) {
            ("", 0) if self.file.is_empty() => "no source line".into(),
            ("", 0) => format!("a function{of_file} that has no symbol"),
            ("", line) => format!("line {line}{of_file}"),
            (function, 0) => format!("`{function}` in {}", self.file),
            (function, line) => format!("`{function}` on line {line}{of_file}"),
        }
    }
}
