//! Finding a libtorch on disk, or fetching one.

mod between;
mod cache;
mod catalogue;
mod damage;
#[cfg(feature = "install")]
mod download;
mod install;
mod installation;
mod interpreter;
mod locate;
mod package;
mod python;
mod release;
mod spec;
pub mod toolchain;
mod wheel_python;
mod zip;

pub use between::{Candidate, between};
pub use cache::{Cache, entries};
pub use catalogue::Catalogue;
pub use download::{official_releases, package_releases, settings_for_uv};
use install::{Contents, Installable};
pub use installation::Installation;
pub use locate::{Libtorch, version_beside};
pub use package::Package;
pub use release::{Cuda, Flavor, Label, Publisher, Release};
pub use spec::Spec;
use zip::Zip;

use crate::model::Version;

/// The build that is used unless another is asked for. `pinned.txt` lists its exact packages.
pub const PINNED_VERSION: Version = Version::new(2, 14, 1);
pub const OLDEST_VERSION: Version = Version::new(1, 13, 0);

#[cfg(not(feature = "install"))]
mod download {
    use std::collections::BTreeSet;
    use std::path::Path;
    use std::time::Duration;

    use anyhow::{Result, bail};

    use super::{Cache, Installable, Label, Libtorch, Package, Publisher, Release};

    const NO_INSTALL_FEATURE: &str = "this torchleak was built without its `install` feature";

    pub fn install(_: &Cache, _: Installable, _: Option<&Libtorch>, _: &Path) -> Result<Vec<Package>> {
        bail!("{NO_INSTALL_FEATURE}, so it cannot download libtorch; pass --torch a path")
    }

    pub fn install_compiler(_: &Cache, _: &Path) -> Result<Vec<Package>> {
        bail!(NO_INSTALL_FEATURE)
    }

    pub fn releases(_: &Cache, _: Publisher, _: Duration) -> Result<BTreeSet<Release>> {
        bail!(NO_INSTALL_FEATURE)
    }

    pub fn official_releases(_: Label, _: bool) -> Result<BTreeSet<Release>> {
        bail!(NO_INSTALL_FEATURE)
    }

    pub fn package_releases(_: &str, _: [&str; 2]) -> Result<(Vec<String>, bool)> {
        bail!(NO_INSTALL_FEATURE)
    }

    pub fn settings_for_uv() -> Result<Vec<(&'static str, String)>> {
        Ok(Vec::new())
    }

    pub fn zip_file(given: &str) -> std::path::PathBuf {
        given.into()
    }

    pub fn zip_version(_: &str) -> Result<Vec<String>> {
        bail!(NO_INSTALL_FEATURE)
    }

    pub fn unzip(_: &str, _: &Path) -> Result<()> {
        bail!("{NO_INSTALL_FEATURE}, so it cannot read a zip; unpack it, and pass --torch its folder")
    }
}
