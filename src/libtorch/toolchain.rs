//! A C++ compiler from conda-forge, for a machine that has none.

use std::env::consts::ARCH;
use std::path::PathBuf;

use anyhow::Result;

use super::{Cache, Package, download};

fn folder(cache: &Cache) -> PathBuf {
    cache.root.join("compiler")
}

/// Its list of packages marks it as complete.
pub fn find(cache: &Cache) -> Option<PathBuf> {
    Package::read_list(&folder(cache)).map(|_| folder(cache).join(format!("bin/{ARCH}-conda-linux-gnu-g++")))
}

pub fn fetch(cache: &Cache) -> Result<()> {
    let folder = folder(cache);
    let (_lock, _packages) = (Cache::lock(&folder)?, Cache::share(&cache.packages())?);
    if find(cache).is_some_and(|compiler| compiler.is_file()) {
        return Ok(());
    }
    Package::remove_list(&folder)?;
    Package::write_list(&folder, &download::install_compiler(cache, &folder)?)
}
