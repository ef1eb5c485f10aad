//! The exact packages of a libtorch build, as the cache, `pinned.txt` and manifests list them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Version;

const LIST_NAME: &str = "packages.txt";

/// Holds no URL, so that it stays valid on any mirror.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// conda's build string, or what follows the version in a wheel's file name.
    pub build: String,
    pub sha256: String,
}

impl Package {
    /// Refuses anything that could act as a path, a URL or a pattern.
    pub(super) fn validate(&self) -> Result<()> {
        for word in [&self.name, &self.version, &self.build] {
            let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!".contains(c));
            let starts_well = word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
            ensure!(is_plain && starts_well, "{word:?} is not a package's name, version or build");
        }
        let is_sha256 = self.sha256.len() == 64 && self.sha256.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        ensure!(is_sha256, "the checksum of {} is not a sha256", self.name);
        Ok(())
    }

    pub(super) fn is_torch(&self, version: Version) -> bool {
        let public_version = self.version.split(['+', 'd']).next().unwrap_or_default().trim_end_matches('.');
        ["libtorch", "pytorch", "torch"].contains(&self.name.as_str()) && public_version.parse() == Ok(version)
    }

    pub(super) fn is_python(&self) -> bool {
        self.name == "python" && !self.is_wheel()
    }

    /// A wheel's tags are joined by dashes, which conda forbids in a build.
    pub(super) fn is_wheel(&self) -> bool {
        self.build.contains('-')
    }

    /// One package a line: name, version, build and sha256.
    pub fn parse_list(text: &str) -> Option<Vec<Package>> {
        let parse = |line: &str| {
            let words: Vec<_> = line.split_whitespace().map(String::from).collect();
            let [name, version, build, sha256] = words.try_into().ok()?;
            Some(Package { name, version, build, sha256 })
        };
        text.lines().filter(|line| !line.starts_with('#')).map(parse).collect()
    }

    fn format_list(packages: &[Package]) -> String {
        packages.iter().map(|p| format!("{} {} {} {}\n", p.name, p.version, p.build, p.sha256)).collect()
    }

    /// A short name for exactly this list.
    pub(super) fn digest(packages: &[Package]) -> String {
        crate::util::units::hex(&Sha256::digest(Package::format_list(packages))[..8])
    }

    pub(super) fn list_path(folder: &Path) -> PathBuf {
        folder.join(LIST_NAME)
    }

    /// `None` if the list is damaged, so that the build is installed again.
    pub(super) fn read_list(folder: &Path) -> Option<Vec<Package>> {
        let packages = Package::parse_list(&fs::read_to_string(Package::list_path(folder)).ok()?)?;
        let is_valid = !packages.is_empty() && packages.iter().all(|package| package.validate().is_ok());
        is_valid.then_some(packages)
    }

    pub(super) fn write_list(folder: &Path, packages: &[Package]) -> Result<()> {
        super::Cache::write(&Package::list_path(folder), &Package::format_list(packages))
    }

    /// Call this before changing an installation, so that an interruption leaves it marked as incomplete.
    pub(super) fn remove_list(folder: &Path) -> Result<()> {
        match fs::remove_file(Package::list_path(folder)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot change {}", folder.display()))
            }
            _ => Ok(()),
        }
    }
}
