//! torchleak runs a scenario on real libtorch, records its memory and timings, and says whether it leaks.
//!
//! The product is the `torchleak` command. This library's public part is what the binary and
//! `cargo bench` need: [`main`] and [`bench`].
//!
//! The modules below stand in layers, one to a paragraph, and each uses only those above it in this
//! file. `tests/layers.rs` checks that, and `docs/architecture.md` explains them.

mod util;

mod model;

mod libtorch;
mod scenario;

mod native;
mod recording;

mod engine;
mod judge;

mod record;
mod worker;

mod workload;

mod analysis;

mod report;

pub mod bench;
mod cli;
#[doc(hidden)]
pub mod verdict;

pub use cli::main;
