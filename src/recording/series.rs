//! One curve of a log.

use crate::model::{Axis, Layer, LeftOut};
use crate::util::units;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogSample {
    /// The iteration, or the second.
    pub at: f64,
    pub seconds: Option<f64>,
    /// The lowest of the readings that it stands for.
    pub value: f64,
    pub highest: f64,
    pub readings: u64,
}

#[derive(Clone)]
pub struct Series {
    /// The column or the label.
    pub column: String,
    /// Such as `GPU 1`; empty if the log is of one thing.
    pub owner: String,
    /// From 1, if the log holds several.
    pub run: Option<usize>,
    pub layer: Option<Layer>,
    /// Counted by an allocator, so it does not creep in a clean loop.
    pub is_exact: bool,
    pub is_percentage: bool,
    /// Its name says that it is memory.
    pub names_memory: bool,
    pub axis: Axis,
    /// In bytes if it `has_unit`, else as written. Never empty.
    pub samples: Vec<LogSample>,
    pub has_unit: bool,
    /// What the last digit of its values is worth.
    pub resolution: f64,
    /// Why no verdict on it could be trusted.
    pub flaw: Option<String>,
    pub left_out: Vec<LeftOut>,
    pub notes: Vec<String>,
}

impl Series {
    pub fn name(&self) -> String {
        let owner = if self.owner.is_empty() { String::new() } else { format!("{}: ", self.owner) };
        format!("{owner}{}{}", self.column, self.run.map(|run| format!(", run {run}")).unwrap_or_default())
    }

    pub fn readings(&self) -> u64 {
        self.samples.iter().map(|sample| sample.readings).sum()
    }

    pub fn ends(&self) -> (LogSample, LogSample) {
        (self.samples[0], self.samples[self.samples.len() - 1])
    }

    pub fn span(&self) -> f64 {
        self.ends().1.at - self.ends().0.at
    }

    pub fn peak(&self) -> f64 {
        self.samples.iter().map(|sample| sample.highest).fold(f64::MIN, f64::max)
    }

    /// A size or a rate of this series, for people.
    pub fn amount(&self, value: f64) -> String {
        if self.has_unit { units::bytes(value) } else { units::number(value) }
    }
}
