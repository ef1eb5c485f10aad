//! torchleak runs a scenario on real libtorch, records its memory and timings, and says whether it leaks.
//!
//! The product is the `torchleak` command. This library's public part is what the binary and
//! `cargo bench` need: [`main`] and [`bench`]. The modules follow the flow of a run:
//!
//! `scenario` → `measure` (which starts a `worker`, where the `engine` runs on `libtorch` through
//! the `bridge`) → `recording` → `verdict` → `finding` → `report`. `compare`, `bisect` and `reduce`
//! drive that flow several times over. `watch` records any program, and `logs` brings other tools'
//! recordings to the `verdict`.

pub mod bench;
mod bisect;
mod bridge;
mod cli;
mod compare;
mod diagnostic;
mod engine;
mod export;
mod finding;
#[cfg(test)]
mod fuzz;
mod gpu;
mod interrupt;
mod libtorch;
mod logs;
mod measure;
mod recording;
mod reduce;
mod report;
mod scenario;
mod system;
mod terminal;
mod units;
/// Open to the calibration alone. It is not part of the stable interface.
#[doc(hidden)]
pub mod verdict;
mod watch;
mod worker;

pub use cli::main;
