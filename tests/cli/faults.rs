//! What `docs/commands.md` promises. The faults of downloads and bridge builds are in `builds/faults.rs`.

mod cache;
pub mod disk;
mod limits;
mod machines;
mod output;
pub mod processes;
mod recordings;
mod signals;

/// Two variants that leak 1,024 bytes an iteration.
const LEAKS: &str =
    "iterations = 100\nsetup = 'kept = []'\nstep = 'kept.append(torch.ones(256))'\n[variants.a]\n[variants.b]";
