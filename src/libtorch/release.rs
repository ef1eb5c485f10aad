//! A published build of PyTorch: `2.14.1`, `2.10.0+cu129`, `pip:2.16.0`, `pip:2.9.0+cu129` or `pip:2.17.0.dev20261201`.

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
    /// From PyTorch's own index. A nightly has its date, as 20261201.
    #[strum(to_string = "official wheel")]
    Official(Label, Option<u32>),
}

/// What follows the `+` in the version of an official wheel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// Whichever pip's own indexes have, and else the CPU's.
    Any,
    Cpu,
    Cuda(Cuda),
}

impl Label {
    pub fn parse(label: Option<&str>) -> Option<Label> {
        match label {
            None => Some(Label::Any),
            Some("cpu") => Some(Label::Cpu),
            Some(label) => label.strip_prefix("cu").and_then(Cuda::from_label).map(Label::Cuda),
        }
    }
}

/// With its `+`.
impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Label::Any => Ok(()),
            Label::Cpu => f.write_str("+cpu"),
            Label::Cuda(Cuda(label)) => write!(f, "+cu{label}"),
        }
    }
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
    #[strum(to_string = "PyTorch")]
    PyTorch,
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
            Flavor::Official(..) => Publisher::PyTorch,
        }
    }

    pub fn is_wheel(self) -> bool {
        self.source() != Publisher::CondaForge
    }

    pub fn is_cpu_only(self) -> bool {
        matches!(self, Flavor::Cpu | Flavor::Official(Label::Cpu, _))
    }

    /// Of a nightly.
    pub fn date(self) -> Option<u32> {
        if let Flavor::Official(_, date) = self { date } else { None }
    }

    /// Roughly, once it is unpacked. All but the CPU's bring NVIDIA's libraries.
    pub fn bytes_on_disk(self) -> u64 {
        match self {
            Flavor::Cpu | Flavor::Official(Label::Cpu | Label::Any, _) => 1500 << 20,
            Flavor::Wheel | Flavor::Official(..) => 5 << 30,
            Flavor::Cuda(_) => 9 << 30,
        }
    }

    pub fn cuda(self) -> Option<Cuda> {
        match self {
            Flavor::Cuda(cuda) | Flavor::Official(Label::Cuda(cuda), _) => Some(cuda),
            _ => None,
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
    /// A nightly comes before the release that it leads up to.
    pub fn age(self) -> (Version, u32) {
        (self.version, self.flavor.date().unwrap_or(u32::MAX))
    }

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
        let (is_pip, rest) = text.strip_prefix("pip:").map_or((false, text), |rest| (true, rest));
        let (rest, label) = rest.split_once('+').map_or((rest, None), |(rest, label)| (rest, Some(label)));
        let (version, date) = rest.split_once(".dev").map_or((rest, None), |(version, date)| (version, Some(date)));
        let flavor = Label::parse(label).and_then(|label| match (label, date) {
            (_, Some(date)) => Some(Flavor::Official(label, Some(date.parse().ok().filter(|_| date.len() == 8)?))),
            (Label::Any, None) if is_pip => Some(Flavor::Wheel),
            _ if is_pip => Some(Flavor::Official(label, None)),
            (Label::Cuda(cuda), None) => Some(Flavor::Cuda(cuda)),
            _ => Some(Flavor::Cpu),
        });
        let (Ok(version), Some(flavor)) = (version.parse::<Version>(), flavor) else {
            return Err(format!(
                "`{text}` is neither a build such as 2.14.1, 2.10.0+cu129, pip:2.16.0 or pip:nightly, nor a path"
            ));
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
            Flavor::Official(label, None) => format!("pip:{version}{label}"),
            Flavor::Official(label, Some(date)) => format!("pip:{version}.dev{date}{label}"),
        })
    }
}
