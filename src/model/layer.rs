//! The ways in which memory is counted.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

/// A way of counting memory, from the innermost to the outermost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// Live tensor storage on the host.
    Tensor,
    /// Other malloc'd bytes in use: autograd nodes, MKL, oneDNN.
    Heap,
    /// The highest live bytes within an iteration.
    StepPeak,
    /// What the OS charges to the process tree.
    Resident,
    /// Live tensor storage on the device.
    DeviceTensor,
    /// What the device's caching allocator holds.
    DeviceReserved,
    /// What nvidia-smi would show for the process.
    DeviceDriver,
    /// Host memory still missing once the process has gone.
    AfterExit,
}

impl Layer {
    pub const ALL: [Layer; 8] = [
        Self::Tensor,
        Self::Heap,
        Self::StepPeak,
        Self::Resident,
        Self::DeviceTensor,
        Self::DeviceReserved,
        Self::DeviceDriver,
        Self::AfterExit,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it counts, to the byte, what is in use between iterations.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Tensor | Self::Heap | Self::DeviceTensor)
    }

    pub fn is_on_device(self) -> bool {
        matches!(self, Self::DeviceTensor | Self::DeviceReserved | Self::DeviceDriver)
    }
}
