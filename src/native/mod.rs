//! The bridge between this binary and any libtorch, and all the `unsafe` that it takes.
//!
//! It is three native libraries, compiled on first use of a libtorch and cached: the malloc
//! counter, our probe, and tch's hand-written core. Only a worker process loads them.

pub mod calls;
mod checksums;
mod compile;
mod compiler;
pub mod counter;
pub mod cuda;
pub mod cuda_driver;
pub mod gpu;
mod injected;
#[cfg(test)]
mod layouts;
pub mod messages;
pub mod probe;
pub mod process;
pub mod process_group;
pub mod ring;
pub mod shared_counters;
pub mod stack_log;
mod stubs;
pub mod symbols;
pub mod wire;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};
use serde::{Deserialize, Serialize};

use crate::libtorch::entries;

pub use compile::{build, cached};
pub use compiler::Compiler;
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

    /// NVRTC opens this library by its name alone when it first compiles a kernel, which finds it only if it is loaded.
    /// `import torch` loads it for that reason.
    pub fn load_kernel_compiler(&self) {
        let links = entries(&self.folder).into_iter().filter(|path| path.is_symlink());
        let is_wanted = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libnvrtc-builtins.so."))
        };
        links.flat_map(|link| entries(&link)).filter(is_wanted).for_each(|path| _ = self.open(path, RTLD_LOCAL));
    }

    fn open(&self, name: impl AsRef<Path>, scope: libc::c_int) -> Result<&'static Library> {
        let path = self.folder.join(name);
        // SAFETY: we built this library; its initialisers are libtorch's, which any user runs.
        // Lazy binding leaves alone the stream callbacks of tch's core, which we never reach.
        let library = unsafe { Library::open(Some(&path), RTLD_LAZY | scope) };
        let library = library.with_context(|| format!("cannot load {}", path.display()))?;
        Ok(Box::leak(Box::new(library)))
    }
}
