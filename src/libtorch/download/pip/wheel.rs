//! What a wheel's file name says, whether it runs here, and which of several to take.

use anyhow::Result;
use pep440_rs::{Operator, Version, VersionSpecifiers};
use rattler_virtual_packages::LibC;
use reqwest::Url;

/// A file that an index lists.
#[derive(Clone)]
pub struct Link {
    pub url: Url,
    pub file_name: String,
    pub sha256: Option<String>,
    pub is_yanked: bool,
}

#[derive(Clone)]
pub struct Wheel {
    pub link: Link,
    pub name: String,
    pub version: Version,
    /// The rest of the file's stem: any build number, then the Python, ABI and platform tags.
    pub build: String,
}

pub fn normalized(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

pub fn python_minor_of(build: &str) -> Option<u32> {
    build.rsplit('-').nth(2)?.strip_prefix("cp3")?.parse().ok()
}

impl Wheel {
    pub fn of(link: Link) -> Option<Wheel> {
        let parts: Vec<_> = link.file_name.strip_suffix(".whl")?.split('-').collect();
        let [name, version, build @ ..] = &parts[..] else { return None };
        let is_plain = |part: &&str| part.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
        if !(3..=4).contains(&build.len()) || !build.iter().all(is_plain) {
            return None;
        }
        Some(Wheel { name: normalized(name), version: version.parse().ok()?, build: build.join("-"), link })
    }

    fn tag(&self, from_end: usize) -> &str {
        self.build.rsplit('-').nth(from_end).unwrap_or_default()
    }

    /// Whether the wheel has no native code.
    pub fn is_pure(&self) -> bool {
        self.tag(0) == "any"
    }

    /// The 12 of `cp312`.
    pub fn python_minor(&self) -> Option<u32> {
        python_minor_of(&self.build)
    }

    /// Among the files that differ from this one only in their Python, the one with the lowest rank. Free-threaded
    /// and debug builds, whose ABI tag differs from their Python tag, are skipped.
    pub fn for_python<'a, R: Ord>(&'a self, wheels: &'a [Wheel], rank: impl Fn(u32) -> R) -> &'a Wheel {
        let is_alike = |other: &&Wheel| {
            (&other.version, other.link.is_yanked, other.tag(3)) == (&self.version, self.link.is_yanked, self.tag(3))
        };
        let ordinary = wheels.iter().filter(is_alike).filter(|wheel| wheel.tag(1) == wheel.tag(2));
        ordinary.min_by_key(|wheel| wheel.python_minor().map(&rank)).unwrap_or(self)
    }

    /// The newest wheel that matches `wanted`. A yanked file or a pre-release is used only if it is asked for exactly.
    pub fn best<'a>(wheels: &'a [Wheel], wanted: &VersionSpecifiers) -> Option<&'a Wheel> {
        let is_exact = wanted.iter().any(|clause| matches!(clause.operator(), Operator::Equal | Operator::ExactEqual));
        let matching = wheels.iter().filter(|wheel| wanted.contains(&wheel.version));
        // libtorch is the same for every Python. In a tie, the first listed wins.
        matching.filter(|wheel| is_exact || !wheel.link.is_yanked).rev().max_by_key(|wheel| {
            let is_free_threaded = wheel.tag(1).ends_with('t');
            let build_number: u32 = wheel.tag(3).parse().unwrap_or(0);
            let is_preferred = (!wheel.link.is_yanked, !wheel.version.any_prerelease());
            (is_preferred, &wheel.version, !wheel.is_pure(), !is_free_threaded, wheel.python_minor(), build_number)
        })
    }
}

pub struct Platform {
    architecture: &'static str,
    /// The 36 of glibc 2.36.
    glibc_minor: Option<u64>,
}

impl Platform {
    pub fn current() -> Result<Platform> {
        let glibc = LibC::current()?.filter(|libc| libc.family == "glibc");
        let glibc_minor = glibc.and_then(|libc| libc.version.as_major_minor()).map(|(_, minor)| minor);
        Ok(Platform { architecture: std::env::consts::ARCH, glibc_minor })
    }

    pub fn runs(&self, wheel: &Wheel) -> bool {
        wheel.is_pure() || wheel.tag(0).split('.').any(|tag| self.accepts(tag))
    }

    fn accepts(&self, tag: &str) -> bool {
        let needed_glibc = match tag.strip_suffix(self.architecture) {
            Some("linux_") => return true,
            Some("manylinux1_") => Some(5),
            Some("manylinux2010_") => Some(12),
            Some("manylinux2014_") => Some(17),
            other => other.and_then(|tag| tag.strip_prefix("manylinux_2_")?.strip_suffix('_')?.parse().ok()),
        };
        needed_glibc.is_some() && needed_glibc <= self.glibc_minor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wheel(stem: &str, is_yanked: bool) -> Wheel {
        let url = "file:///".parse().unwrap();
        Wheel::of(Link { url, file_name: format!("{stem}.whl"), sha256: None, is_yanked }).unwrap()
    }

    #[test]
    fn a_wheel_needs_this_architecture_and_no_newer_glibc() {
        let platform = Platform { architecture: "x86_64", glibc_minor: Some(27) };
        let runs = |tag: &str| platform.runs(&wheel(&format!("torch-2.9.0-cp312-cp312-{tag}"), false));
        for tag in ["linux_x86_64", "manylinux1_x86_64", "manylinux_2_28_x86_64.manylinux_2_27_x86_64", "any"] {
            assert!(runs(tag), "{tag}");
        }
        for tag in ["manylinux_2_28_x86_64", "manylinux2014_aarch64", "macosx_10_9_x86_64", "musllinux_1_2_x86_64"] {
            assert!(!runs(tag), "{tag}");
        }
    }

    #[test]
    fn yanked_files_and_pre_releases_are_taken_only_by_name() {
        let wheels = [("1.0", false), ("1.1", true), ("2.0rc1", false)]
            .map(|(version, is_yanked)| wheel(&format!("nvidia_x-{version}-py3-none-linux_x86_64"), is_yanked));
        let best = |wanted: &str| Wheel::best(&wheels, &wanted.parse().unwrap()).map(|w| w.version.to_string());
        assert_eq!(best(">=1").as_deref(), Some("1.0"));
        assert_eq!(best("==1.1").as_deref(), Some("1.1"));
        assert_eq!(best("==2.0rc1").as_deref(), Some("2.0rc1"));
        assert_eq!(best(">1.0,<1.5"), None);
    }
}
