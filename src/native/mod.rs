//! The bridge between this binary and any libtorch, and all the `unsafe` that it takes.
//!
//! It is three native libraries, compiled on first use of a libtorch and cached: the malloc
//! counter, our probe, and tch's hand-written core. Only a worker process loads them.

mod checksums;
mod compile;
pub mod counter;
pub mod cuda;
pub mod cuda_driver;
pub mod gpu;
mod injected;
pub mod messages;
pub mod probe;
pub mod process;
mod process_group;
pub mod ring;
pub mod shared_counters;
mod stubs;
pub mod wire;

use std::path::PathBuf;

use anyhow::{Context, Result};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};
use serde::{Deserialize, Serialize};

pub use compile::{Compiler, build, cached};
pub use injected::{Injected, preload, python_probe};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bridge {
    folder: PathBuf,
}

impl Bridge {
    const COUNTER: &str = "counter.so";
    const PROBE: &str = "probe.so";
    const TCH_CORE: &str = "tch_core.so";

    pub fn counter_path(&self) -> PathBuf {
        self.folder.join(Self::COUNTER)
    }

    /// Loads libtorch into this process, for good.
    pub fn load(&self) -> Result<()> {
        // Global, because MKL's own libraries find each other's symbols that way.
        probe::attach(self.open(Self::PROBE, RTLD_GLOBAL)?)?;
        stubs::attach(self.open(Self::TCH_CORE, RTLD_LOCAL)?);
        Ok(())
    }

    fn open(&self, name: &str, scope: libc::c_int) -> Result<&'static Library> {
        let path = self.folder.join(name);
        // SAFETY: we built this library; its initialisers are libtorch's, which any user runs.
        // Lazy binding leaves alone the stream callbacks of tch's core, which we never reach.
        let library = unsafe { Library::open(Some(&path), RTLD_LAZY | scope) };
        let library = library.with_context(|| format!("cannot load {}", path.display()))?;
        Ok(Box::leak(Box::new(library)))
    }
}
