//! The three sources of a recording. None of them uses another.

pub mod log;
pub mod program;
pub mod scenario;
