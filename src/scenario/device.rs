//! Where a scenario asks to run.

use crate::model::Placement;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DeviceChoice {
    #[default]
    Any,
    Cpu,
    Cuda,
}

impl DeviceChoice {
    pub fn place(self, gpu: Option<i8>) -> Placement {
        match (self, gpu) {
            (DeviceChoice::Cpu, _) | (DeviceChoice::Any, None) => Placement::Cpu,
            (DeviceChoice::Cuda, None) => Placement::Simulated,
            (_, Some(index)) => Placement::Cuda(index),
        }
    }
}
