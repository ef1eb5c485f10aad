//! Everything that reaches the network: conda-forge and PyPI, with the user's conda and pip settings.

mod conda;
mod credentials;
mod network;
mod pip;
mod settings;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use reqwest::Url;
use tokio::runtime::Runtime;

pub use self::pip::{settings_for_uv, zip_file};
use super::{Cache, Installable, Label, Libtorch, Package, Publisher, Release};

/// Replaces the contents of `folder`, and returns the packages installed. Every download is checked against its sha256.
/// With `wheels`, it installs only the interpreter and the Python packages that those need.
pub fn install(cache: &Cache, wanted: Installable, wheels: Option<&Libtorch>, folder: &Path) -> Result<Vec<Package>> {
    let (runtime, needs) = (Runtime::new()?, wheels.map(pip::PythonDependencies::of).transpose().map_err(tidy_error)?);
    let packages = match (wanted.release.flavor.source(), &needs) {
        (Publisher::PyPi | Publisher::PyTorch, None) => runtime.block_on(pip::install(cache, wanted, folder)),
        _ => runtime.block_on(conda::install(cache, wanted, needs.as_ref(), folder)),
    };
    packages.map_err(tidy_error)
}

pub fn install_compiler(cache: &Cache, folder: &Path) -> Result<Vec<Package>> {
    wait_for(conda::install_compiler(cache, folder))
}

/// What a source offers for this machine.
pub fn releases(cache: &Cache, source: Publisher, timeout: Duration) -> Result<BTreeSet<Release>> {
    let runtime = Runtime::new()?;
    let listing = async {
        match source {
            Publisher::CondaForge => conda::releases(cache).await,
            Publisher::PyPi | Publisher::PyTorch => pip::releases().await,
        }
    };
    let answer = runtime.block_on(async { tokio::time::timeout(timeout, listing).await });
    // A DNS query cannot be cancelled, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    answer.map_err(|_| anyhow!("the server did not answer within {} s", timeout.as_secs()))?.map_err(tidy_error)
}

fn wait_for<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    Runtime::new()?.block_on(work).map_err(tidy_error)
}

/// The releases or the nightlies that PyTorch offers with this label.
pub fn official_releases(label: Label, are_nightlies: bool) -> Result<BTreeSet<Release>> {
    wait_for(pip::official_releases(label, are_nightlies))
}

/// A package's releases from the one end to the other, and whether that is from newer to older.
pub fn package_releases(package: &str, ends: [&str; 2]) -> Result<(Vec<String>, bool)> {
    wait_for(pip::package_releases(package, ends))
}

/// What the server says of the file that is there now.
pub fn zip_version(address: &str) -> Result<Vec<String>> {
    wait_for(pip::zip_version(address))
}

pub fn unzip(given: &str, folder: &Path) -> Result<()> {
    wait_for(pip::unzip(given, folder))
}

fn url_below(base: &Url, name: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{name}", base.path().trim_end_matches('/')));
    url
}

/// The HTTP libraries repeat their causes, and quote URLs that may hold a secret.
fn tidy_error(error: anyhow::Error) -> anyhow::Error {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().map(ToString::to_string) {
        if !causes.iter().any(|earlier| earlier.contains(&cause)) {
            causes.push(cause);
        }
    }
    anyhow!(credentials::redact(&causes.join(": ")))
}
