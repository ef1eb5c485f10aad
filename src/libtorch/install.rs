//! Installs a release into the cache, once.
//!
//! One process at a time fills a folder. The list of packages is written last, so it marks the folder as complete.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::cache::{LIBRARIES, WITH_PYTHON};
use super::wheel_python::{self, wheels_among};
use super::{Cache, Installation, Libtorch, Package, Release, download, interpreter};

const PYTHON: &str = "bin/python";

/// What an installation of a release holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Contents<'a> {
    Libraries,
    /// Also an interpreter with the `torch` package.
    Python,
    /// The packages that a manifest recorded, sorted by name.
    Exactly(&'a [Package]),
}

#[derive(Clone, Copy)]
pub struct Installable<'a> {
    pub release: Release,
    pub contents: Contents<'a>,
}

impl Contents<'_> {
    pub fn has_python(self) -> bool {
        match self {
            Contents::Exactly(packages) => packages.iter().any(Package::is_python),
            _ => self == Contents::Python,
        }
    }
}

impl Installable<'_> {
    pub fn new(release: Release, contents: Contents) -> Installable {
        // Before 2.1 conda-forge has one package for both, so the libraries come with their interpreter.
        let is_one_package = !release.flavor.is_wheel() && !release.version.is_at_least(2, 1);
        let contents = if is_one_package && contents == Contents::Python { Contents::Libraries } else { contents };
        Installable { release, contents }
    }

    /// Names what is being downloaded, for messages.
    pub(super) fn subject(self) -> String {
        let what = match self.contents.has_python() {
            true if self.is_python_for_wheels() => "a Python for",
            true => "PyTorch",
            false => "libtorch",
        };
        format!("{what} {}", self.release)
    }

    fn is_python_for_wheels(self) -> bool {
        self.release.flavor.is_wheel() && self.contents.has_python()
    }

    pub(super) fn find(self, cache: &Cache) -> Option<Libtorch> {
        let own = self.installed_in(&self.folder(cache));
        let Contents::Exactly(packages) = self.contents else { return own };
        let standard = [Contents::Libraries, Contents::Python].map(|contents| Installable::new(self.release, contents));
        standard.iter().filter_map(|wanted| wanted.find(cache)).chain(own).find(|torch| torch.packages == packages)
    }

    pub fn fetch(self, cache: &Cache) -> Result<Libtorch> {
        if let Some(torch) = self.find(cache) {
            return Ok(torch);
        }
        let wheels = self.is_python_for_wheels().then(|| self.fetch_wheels(cache)).transpose()?;
        let folder = self.folder(cache);
        let _lock = Cache::lock(&folder)?;
        if let Some(torch) = self.find(cache) {
            return Ok(torch);
        }
        Installation::make_room(cache, if wheels.is_some() { 0 } else { self.release.flavor.bytes_on_disk() })?;
        let installed =
            self.fill(cache, wheels.as_ref(), &folder).with_context(|| format!("cannot get {}", self.subject()));
        if installed.is_err() {
            // Report the first error. Anything left behind has no package list, so it does not count as installed.
            let _ = Cache::remove_folder(&folder);
        }
        installed
    }

    fn fetch_wheels(self, cache: &Cache) -> Result<Libtorch> {
        let contents = match self.contents {
            Contents::Exactly(all) => Contents::Exactly(&wheels_among(all)),
            _ => Contents::Libraries,
        };
        Installable::new(self.release, contents).fetch(cache)
    }

    fn fill(self, cache: &Cache, wheels: Option<&Libtorch>, folder: &Path) -> Result<Libtorch> {
        let uses_conda = !self.release.flavor.is_wheel() || wheels.is_some();
        // Until our list names them, `torch remove` would delete the packages that we unpack as unused.
        let _packages = uses_conda.then(|| Cache::share(&cache.packages())).transpose()?;
        Package::remove_list(folder)?;
        let mut packages = download::install(cache, self, wheels, folder)?;
        if let Some(wheels) = wheels {
            wheel_python::link(folder, wheels)?;
            packages.extend(wheels.packages.iter().cloned());
        }
        packages.sort();
        if let Contents::Exactly(recorded) = self.contents {
            if let Some(Package { name, .. }) = recorded.iter().find(|package| !packages.contains(package)) {
                bail!("the manifest lists {name}, which this build does not depend on");
            }
            if let Some(Package { name, .. }) = packages.iter().find(|package| !recorded.contains(package)) {
                bail!("the manifest lacks {name}, which this build depends on");
            }
        }
        if Contents::Exactly(&packages).has_python() {
            // Keeps out the packages in the user's home, which may include another torch.
            fs::write(folder.join("pyvenv.cfg"), "include-system-site-packages = false\n")
                .with_context(|| Cache::cannot_write(folder))?;
        }
        Libtorch::at(&self.libraries_in(folder))?;
        if self.contents.has_python() {
            interpreter::try_training(&folder.join(PYTHON))?;
        }
        Package::write_list(folder, &packages)?;
        self.installed_in(folder).context("it was removed while it was being installed")
    }

    fn folder(self, cache: &Cache) -> PathBuf {
        let name = self.release.folder_name();
        match self.contents {
            Contents::Libraries => cache.root.join(LIBRARIES).join(name),
            Contents::Python => cache.root.join(WITH_PYTHON).join(name),
            Contents::Exactly(list) => cache.root.join(LIBRARIES).join(format!("{name}@{}", Package::digest(list))),
        }
    }

    fn libraries_in(self, folder: &Path) -> PathBuf {
        if self.is_python_for_wheels() { wheel_python::wheels_of(folder) } else { folder.to_owned() }
    }

    fn installed_in(self, folder: &Path) -> Option<Libtorch> {
        let mut torch = Libtorch::at(&self.libraries_in(folder)).ok().filter(|torch| torch.lease.is_some())?;
        let packages = Package::read_list(folder)?;
        if self.is_python_for_wheels() {
            // The wheels may have been deleted since, and downloaded again for another Python.
            Package::read_list(&torch.prefix).filter(|wheels| *wheels == wheels_among(&packages))?;
            torch.python = Some(folder.join(PYTHON));
        }
        Some(Libtorch { name: self.release.to_string(), packages, ..torch })
    }
}
