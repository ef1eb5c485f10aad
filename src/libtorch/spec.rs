//! Which libtorch to use: what `--torch` takes, and what a manifest recorded.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use super::{
    Cache, Contents, Flavor, Installable, Label, Libtorch, PINNED_VERSION, Package, Release, Version, Zip, download,
};
use crate::util::terminal;

#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    Release(Release),
    /// A release made of exactly these packages, sorted by name.
    Pinned(Release, Vec<Package>),
    /// A libtorch folder, a source build, an environment or a Python interpreter.
    Path(PathBuf),
    /// Whichever nightly is the newest. `resolved` says which that is.
    Nightly(Label),
    Zip(Zip),
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Spec, String> {
        // A missing path is not a usage error: under `git bisect run` it means that the commit failed to build.
        let is_path = || text.contains('/') || text.starts_with('.') || Path::new(text).exists();
        let nightly = text.strip_prefix("pip:nightly").filter(|rest| rest.is_empty() || rest.starts_with('+'));
        if let Some(label) = nightly.and_then(|rest| Label::parse(rest.strip_prefix('+'))) {
            return Ok(Spec::Nightly(label));
        }
        if let Some(zip) = Zip::named(text) {
            return Ok(Spec::Zip(zip));
        }
        match text.parse::<Release>() {
            // A nightly that the user unpacked may well be in a folder of that name.
            Ok(release) if release.flavor.date().is_some() && is_path() => Ok(Spec::Path(text.into())),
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
            Spec::Nightly(label) => write!(f, "pip:nightly{label}"),
            Spec::Zip(zip) => zip.fmt(f),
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
            _ => None,
        }
    }

    /// One that stays the same build for as long as a command or a night lasts.
    pub fn resolved(&self) -> Result<Spec> {
        let Spec::Nightly(label) = self else { return Ok(self.clone()) };
        let offered = download::official_releases(*label, true).with_context(|| format!("cannot find {self}"))?;
        let newest = offered.into_iter().max_by_key(|release| (release.flavor.date(), release.version));
        newest.map(Spec::Release).with_context(|| format!("no {self} was found for this machine"))
    }

    /// `None` for a path, whose version has to be read from its headers.
    pub fn version(&self) -> Option<Version> {
        self.release().map(|release| release.version)
    }

    /// The libtorch if it is on disk already.
    pub fn find(&self, cache: &Cache) -> Result<Option<Libtorch>> {
        match self {
            Spec::Path(path) => Libtorch::at(path).map(Some),
            Spec::Nightly(_) => Ok(None),
            Spec::Zip(zip) => Ok(zip.find(cache)),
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
            Spec::Nightly(_) => return self.resolved()?.fetch_with_python(cache),
            _ => self.fetch(cache),
        };
        torch?.with_python()
    }

    pub fn fetch(&self, cache: &Cache) -> Result<Libtorch> {
        match self {
            Spec::Path(path) => Libtorch::at(path),
            Spec::Nightly(_) => self.resolved()?.fetch(cache),
            Spec::Zip(zip) => zip.fetch(cache),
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
            ("pip:2.9+cu129", "pip:2.9.0+cu129"),
            ("2.17.0.dev20261201", "pip:2.17.0.dev20261201"),
            ("pip:2.17.0.dev20261201+cpu", "pip:2.17.0.dev20261201+cpu"),
            ("pip:nightly+cu130", "pip:nightly+cu130"),
            ("https://me:secret@host.test/a%2Bcpu.zip?signature=9", "https://host.test/a%2Bcpu.zip"),
            ("./not/built/yet", "./not/built/yet"),
        ];
        for (typed, name) in names {
            assert_eq!(typed.parse::<Spec>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn junk_is_neither_a_release_nor_a_path() {
        for text in [
            "",
            "latest",
            "pip:",
            "pip:1.2",
            "2.10.0+cu",
            "2.10.0+cu12.9",
            "2.10.0+rocm6",
            "pip:2.9.0.dev1",
            "pip:nightly2",
        ] {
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
