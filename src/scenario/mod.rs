//! Scenario files: what to run, in which variants, and what is expected.

mod code;
mod device;
mod expect;
mod fields;
pub mod limits;
pub mod literal;
mod parse;
pub mod select;
mod settings;

use std::ops::Range;

pub use code::Code;
pub use device::DeviceChoice;
pub use expect::{Expectation, Expected};
pub use parse::parse;
pub use settings::{Engine, Overrides, Setting};

use crate::util::Source;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub source: Source,
    pub title: Option<String>,
    pub variants: Vec<Variant>,
}

/// A variant with all that it inherits from the top of its file.
#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    /// A caveat that every report of this variant carries.
    pub note: Option<String>,
    pub setup: Code,
    pub step: Code,
    pub params: Vec<Param>,
    pub seed: i64,
    pub threads: i32,
    /// Without it, the run lasts until the verdict is settled.
    pub iterations: Option<u64>,
    pub device: DeviceChoice,
    /// Also repeat it in fresh processes, to see whether host memory stays missing.
    pub after_exit: bool,
    pub expectations: Vec<Expectation>,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub value: toml::Value,
    /// The key's place, if a variant brought it in without a default at the top.
    pub introduced_at: Option<Range<usize>>,
}
