//! Everything that reaches the network: conda-forge and PyPI, each as its own client is configured.

mod conda;
mod credentials;
mod network;
mod pip;
mod settings;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::runtime::Runtime;

use super::{Cache, Libtorch, Order, Package, Release, Source};

/// Fills `folder`, whatever it held, and says with what. Every download is checked against its sha256.
/// With `wheels`, it gets only the interpreter and the Python packages that those need.
pub fn install(cache: &Cache, order: Order, wheels: Option<&Libtorch>, folder: &Path) -> Result<Vec<Package>> {
    let (runtime, needs) = (Runtime::new()?, wheels.map(pip::Needs::of).transpose()?);
    let packages = match (order.release.flavor.source(), &needs) {
        (Source::PyPi, None) => runtime.block_on(pip::install(cache, order, folder)),
        _ => runtime.block_on(conda::install(cache, order, needs.as_ref(), folder)),
    };
    packages.map_err(presentable)
}

/// What a source offers for this machine.
pub fn releases(cache: &Cache, source: Source, patience: Duration) -> Result<BTreeSet<Release>> {
    let runtime = Runtime::new()?;
    let listing = async {
        match source {
            Source::CondaForge => conda::releases(cache).await,
            Source::PyPi => pip::releases().await,
        }
    };
    let answer = runtime.block_on(async { tokio::time::timeout(patience, listing).await });
    // A name look-up cannot be cancelled, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    answer.map_err(|_| anyhow!("no answer in {} s", patience.as_secs()))?.map_err(presentable)
}

/// The HTTP libraries repeat their causes, and quote addresses that may hold a secret.
fn presentable(error: anyhow::Error) -> anyhow::Error {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().map(ToString::to_string) {
        if !causes.iter().any(|earlier| earlier.contains(&cause)) {
            causes.push(cause);
        }
    }
    anyhow!(credentials::redact(&causes.join(": ")))
}
