//! Scenario files: what to run, in which variants, and what is expected.

mod accepted;
mod code;
mod device;
mod expect;
pub mod fields;
pub mod limits;
pub mod literal;
mod matrix;
mod names;
mod parse;
mod placeholders;
pub mod select;
mod settings;

use std::ops::Range;

use indexmap::IndexMap;

pub use accepted::{ACCEPTED, Acceptance, Accepted, Subject};
pub use code::Code;
pub use device::DeviceChoice;
pub use expect::{Expectation, Expected};
pub use parse::{of_command, parse};
pub use settings::{Engine, Overrides, Setting};

use crate::model::Tolerance;
use crate::util::Source;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub source: Source,
    pub title: Option<String>,
    pub variants: Vec<Variant>,
}

/// A variant with all that it inherits from the top of its file.
#[derive(Clone, Debug, Default)]
pub struct Variant {
    pub name: String,
    /// A caveat that every report of this variant carries.
    pub note: Option<String>,
    pub setup: Code,
    pub step: Code,
    pub params: Vec<Param>,
    pub seed: i64,
    pub threads: i32,
    /// If this is `None`, the run continues until the verdict is clear.
    pub iterations: Option<u64>,
    pub device: DeviceChoice,
    /// Also repeat it in new processes, to check whether the machine gets its memory back after each one exits.
    pub after_exit: bool,
    pub expectations: Vec<Expectation>,
    /// If it has words, it stands in place of `setup` and `step`. In this and the next two, `{name}` is a param.
    command: Vec<String>,
    requires: Vec<String>,
    env: IndexMap<String, String>,
    pub outputs: Vec<String>,
    pub tolerance: Tolerance,
    /// Where each of its keys is in the file.
    pub keys: IndexMap<String, Range<usize>>,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub value: toml::Value,
    /// The location of the key, if a variant sets this param and the top-level `[params]` does not.
    pub introduced_at: Option<Range<usize>>,
}
