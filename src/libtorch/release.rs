//! A published build of PyTorch: `2.14.1`, `2.10.0+cu129` or `pip:2.16.0`.

use std::fmt;
use std::str::FromStr;

use strum::Display;

use super::{OLDEST_VERSION, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub version: Version,
    pub flavor: Flavor,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flavor {
    #[strum(to_string = "CPU build")]
    Cpu,
    #[strum(to_string = "CUDA {0} build")]
    Cuda(Cuda),
    #[strum(to_string = "wheel")]
    Wheel,
}

/// A CUDA version as builds are labelled with it: 129 is 12.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cuda(u16);

/// Who publishes a build.
#[derive(Clone, Copy, Debug, Display, PartialEq)]
pub enum Publisher {
    #[strum(to_string = "conda-forge")]
    CondaForge,
    #[strum(to_string = "PyPI")]
    PyPi,
}

impl Cuda {
    pub fn from_label(digits: &str) -> Option<Cuda> {
        let is_label = digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse().ok().filter(|number| is_label && *number >= 100).map(Cuda)
    }

    pub fn distance(self, other: Cuda) -> u16 {
        self.0.abs_diff(other.0)
    }
}

impl fmt::Display for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

impl Flavor {
    pub fn source(self) -> Publisher {
        match self {
            Flavor::Cpu | Flavor::Cuda(_) => Publisher::CondaForge,
            Flavor::Wheel => Publisher::PyPi,
        }
    }

    pub fn cuda(self) -> Option<Cuda> {
        match self {
            Flavor::Cuda(cuda) => Some(cuda),
            Flavor::Cpu | Flavor::Wheel => None,
        }
    }
}

impl Publisher {
    /// The spelling used in JSON and in file names.
    pub fn key(self) -> String {
        self.to_string().to_lowercase()
    }
}

impl Release {
    /// The name has no colon, because the dynamic loader would split an rpath there.
    pub fn folder_name(self) -> String {
        self.to_string().replace(':', "-")
    }

    pub fn from_folder_name(name: &str) -> Option<Release> {
        name.replace('-', ":").parse().ok().filter(|release: &Release| release.folder_name() == name)
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Release, String> {
        let (version, flavor) = match (text.strip_prefix("pip:"), text.split_once('+')) {
            (Some(version), _) => (version, Some(Flavor::Wheel)),
            (None, None) => (text, Some(Flavor::Cpu)),
            (None, Some((version, "cpu"))) => (version, Some(Flavor::Cpu)),
            (None, Some((version, label))) => {
                (version, label.strip_prefix("cu").and_then(Cuda::from_label).map(Flavor::Cuda))
            }
        };
        let (Ok(version), Some(flavor)) = (version.parse::<Version>(), flavor) else {
            return Err(format!("`{text}` is neither a build such as 2.14.1, 2.10.0+cu129 or pip:2.16.0, nor a path"));
        };
        if version < OLDEST_VERSION {
            return Err(format!("libtorch {version} is older than {OLDEST_VERSION}, the oldest supported"));
        }
        Ok(Release { version, flavor })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let version = self.version;
        f.pad(&match self.flavor {
            Flavor::Cpu => version.to_string(),
            Flavor::Cuda(Cuda(label)) => format!("{version}+cu{label}"),
            Flavor::Wheel => format!("pip:{version}"),
        })
    }
}
