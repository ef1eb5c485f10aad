//! An interpreter for a wheel: a small environment from conda-forge that imports the wheels where they
//! are installed already. Both engines then share one copy of the wheels, and one bridge.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::cache::{entries, file_name};
use super::{Cache, Libtorch, Package};

const LINK: &str = "wheels";

pub fn wheels_among(packages: &[Package]) -> Vec<Package> {
    packages.iter().filter(|package| package.is_wheel()).cloned().collect()
}

/// The installation of wheels that `environment` imports.
pub fn wheels_of(environment: &Path) -> PathBuf {
    environment.join(LINK)
}

/// The path in the `.pth` file is relative, since Python reads that in the locale's encoding.
pub fn link(environment: &Path, wheels: &Libtorch) -> Result<()> {
    let is_library = |folder: &PathBuf| file_name(folder).starts_with("python3") && !folder.is_symlink();
    let library = entries(&environment.join("lib")).into_iter().find(is_library);
    let site_packages = library.context("its Python has no standard library")?.join("site-packages");
    std::os::unix::fs::symlink(&wheels.prefix, wheels_of(environment))
        .and_then(|()| fs::create_dir_all(&site_packages))
        .and_then(|()| fs::write(site_packages.join("torchleak-wheels.pth"), format!("../../../{LINK}\n")))
        .with_context(|| Cache::cannot_write(environment))
}
