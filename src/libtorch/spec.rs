//! Which libtorch to use: what `--torch` takes, and what a manifest recorded.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use super::{Cache, Contents, Flavor, Installable, Libtorch, PINNED_VERSION, Package, Release, Version};
use crate::util::terminal;

#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    Release(Release),
    /// A release made of exactly these packages, sorted by name.
    Pinned(Release, Vec<Package>),
    /// A libtorch folder, a source build, an environment or a Python interpreter.
    Path(PathBuf),
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Spec, String> {
        // A missing path is not a usage error: under `git bisect run` it means that the commit failed to build.
        let is_path = || text.contains('/') || text.starts_with('.') || Path::new(text).exists();
        match text.parse() {
            Ok(release) => Ok(Spec::Release(release)),
            Err(_) if is_path() => Ok(Spec::Path(text.into())),
            Err(reason) => Err(reason),
        }
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Spec::Release(release) | Spec::Pinned(release, _) => release.fmt(f),
            Spec::Path(path) => path.display().fmt(f),
        }
    }
}

impl Spec {
    /// `TORCHLEAK_TORCH`, then `LIBTORCH`, then the pinned build.
    pub fn from_environment() -> Result<Spec> {
        for variable in ["TORCHLEAK_TORCH", "LIBTORCH"] {
            if let Some(text) = std::env::var(variable).ok().filter(|text| !text.is_empty()) {
                return text.parse().map_err(anyhow::Error::msg).context(format!("bad {variable}"));
            }
        }
        Ok(Spec::Release(Release { version: PINNED_VERSION, flavor: Flavor::Cpu }))
    }

    /// The build that a manifest recorded.
    pub fn pinned(name: &str, packages: &[Package]) -> Result<Spec> {
        let release: Release = name.parse().map_err(anyhow::Error::msg)?;
        let mut packages = packages.to_vec();
        packages.sort();
        packages.iter().try_for_each(Package::validate)?;
        if let Some(pair) = packages.windows(2).find(|pair| pair[0].name == pair[1].name) {
            anyhow::bail!("the packages of {release} list {} twice", pair[0].name);
        }
        ensure!(
            packages.iter().any(|package| package.is_torch(release.version)),
            "the packages of {release} do not include PyTorch {}",
            release.version
        );
        Ok(Spec::Pinned(release, packages))
    }

    pub fn release(&self) -> Option<Release> {
        match self {
            Spec::Release(release) | Spec::Pinned(release, _) => Some(*release),
            Spec::Path(_) => None,
        }
    }

    /// `None` for a path, whose version has to be read from its headers.
    pub fn version(&self) -> Option<Version> {
        self.release().map(|release| release.version)
    }

    /// The libtorch if it is on disk already.
    pub fn find(&self, cache: &Cache) -> Result<Option<Libtorch>> {
        match self {
            Spec::Path(path) => Libtorch::at(path).map(Some),
            Spec::Release(release) => Ok(Installable::new(*release, Contents::Libraries).find(cache)),
            Spec::Pinned(release, packages) => Ok(Installable::new(*release, Contents::Exactly(packages)).find(cache)),
        }
    }

    /// The result's `python` is set, and imports exactly this torch.
    pub fn fetch_with_python(&self, cache: &Cache) -> Result<Libtorch> {
        let torch = match self {
            Spec::Release(release) => Installable::new(*release, Contents::Python).fetch(cache),
            Spec::Pinned(release, packages) if !Contents::Exactly(packages).has_python() => {
                terminal::warn(&format!("the recorded run had no Python, so the packages of {release} may differ"));
                Installable::new(*release, Contents::Python).fetch(cache)
            }
            _ => self.fetch(cache),
        };
        torch?.with_python()
    }

    pub fn fetch(&self, cache: &Cache) -> Result<Libtorch> {
        match self {
            Spec::Path(path) => Libtorch::at(path),
            Spec::Release(release) => Installable::new(*release, Contents::Libraries).fetch(cache),
            Spec::Pinned(release, packages) => Installable::new(*release, Contents::Exactly(packages)).fetch(cache),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn package(name: &str, version: &str, build: &str) -> Package {
        Package { name: name.into(), version: version.into(), build: build.into(), sha256: "0a".repeat(32) }
    }

    #[test]
    fn every_form_has_one_canonical_name() {
        let names = [
            ("2.14", "2.14.0"),
            ("2.14.1+cpu", "2.14.1"),
            ("2.10+cu129", "2.10.0+cu129"),
            ("pip:2.16", "pip:2.16.0"),
            ("./not/built/yet", "./not/built/yet"),
        ];
        for (typed, name) in names {
            assert_eq!(typed.parse::<Spec>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn junk_is_neither_a_release_nor_a_path() {
        for text in ["", "latest", "pip:", "pip:1.2", "2.10.0+cu", "2.10.0+cu12.9", "2.10.0+rocm6", "pip:2.9.0+cu129"] {
            assert!(text.parse::<Spec>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_pinned_build_keeps_its_name() {
        let spec = Spec::pinned("pip:2.16.0", &[package("torch", "2.16.0+cpu", "cp312-cp312-linux_x86_64")]).unwrap();
        assert_eq!((spec.to_string(), spec.version()), ("pip:2.16.0".into(), Some(Version::new(2, 16, 0))));
    }

    #[test]
    fn a_manifest_cannot_name_a_folder_through_its_packages() {
        let torch = package("libtorch", "2.14.1", "cpu_0");
        assert!(Spec::pinned("../2.14.1", std::slice::from_ref(&torch)).is_err());
        let short_checksum = Package { sha256: "0a".into(), ..package("mkl", "1", "0") };
        for other in [package("..", "1", "0"), package("mkl", "1", "a/b"), package("mkl", "1 2", "0"), short_checksum] {
            assert!(Spec::pinned("2.14.1", &[torch.clone(), other.clone()]).is_err(), "{other:?}");
        }
    }

    #[test]
    fn a_pinned_build_has_the_version_that_it_names() {
        let error = Spec::pinned("2.9.1", &[package("libtorch", "2.14.1", "cpu_0")]).unwrap_err();
        assert!(error.to_string().contains("do not include PyTorch 2.9.1"));
    }
}
