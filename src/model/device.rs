//! Where a case runs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

#[derive(Clone, Copy, Debug, Default, PartialEq, SerializeDisplay, DeserializeFromStr)]
pub enum Placement {
    #[default]
    Cpu,
    /// A stand-in for a GPU in host memory: transfers make real copies.
    Simulated,
    /// With CUDA's index, which follows `CUDA_VISIBLE_DEVICES`.
    Cuda(i8),
}

impl Placement {
    pub fn kind(self) -> &'static str {
        match self {
            Placement::Cpu => "cpu",
            Placement::Simulated => "simulated",
            Placement::Cuda(_) => "cuda",
        }
    }

    pub fn gpu_index(self) -> Option<i8> {
        if let Placement::Cuda(index) = self { Some(index) } else { None }
    }

    pub fn is_gpu(self) -> bool {
        self.gpu_index().is_some()
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Placement::Cuda(index) => write!(f, "cuda:{index}"),
            _ => f.write_str(self.kind()),
        }
    }
}

impl FromStr for Placement {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Placement, Self::Err> {
        let index = text.strip_prefix("cuda:").and_then(|index| index.parse().ok());
        match (text, index) {
            ("cpu", _) => Ok(Placement::Cpu),
            ("simulated", _) => Ok(Placement::Simulated),
            ("cuda", _) => Ok(Placement::Cuda(0)),
            (_, Some(index @ 0..)) => Ok(Placement::Cuda(index)),
            _ => Err("expected cpu, cuda or cuda:N"),
        }
    }
}

/// One GPU, with the versions that a build of libtorch brings to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gpu {
    pub index: i8,
    pub name: String,
    pub memory_bytes: u64,
    /// It would tell one machine from all others, so it stays out of manifests.
    #[serde(skip)]
    pub uuid: String,
    /// The newest CUDA that the driver runs.
    pub driver_cuda: String,
    pub cuda: Option<String>,
    pub cudnn: Option<String>,
}

/// Whose memory NVML's figure is of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "scope", content = "reason")]
pub enum Scope {
    Process,
    /// Only the whole card can be read, for this reason. Its figure includes other jobs.
    Card(String),
    /// Nothing can be read, for this reason.
    Unavailable(String),
}
