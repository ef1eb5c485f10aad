//! Reads the memory logs of other tools into series. `docs/logs.md` is the manual.
//!
//! A log is read once, so that it may be a pipe and of any size. Its first lines decide the format;
//! every line then passes through that format's reader into a `Collector`, which thins as it goes.

mod clock;
mod collector;
mod detect;
#[cfg(test)]
mod fuzz;
mod lines;
mod meaning;
mod mprof;
mod number;
mod prints;
#[cfg(test)]
mod properties;
mod runs;
mod screens;
mod table;
mod track;
mod unit;

use std::io::Read;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

pub use collector::{Log, Skipped, Unjudged};
pub use detect::Format;

use collector::Collector;
use lines::{Line, Lines};

/// The flags that say how to read an ambiguous log.
#[derive(Args, Clone, Default, Serialize)]
pub struct Options {
    /// Judge only this column or label, even if it does not look like a memory size. May be repeated
    #[arg(long = "column", value_name = "NAME")]
    columns: Vec<String>,
    /// The unit of values that have none: B, KiB, MiB, GiB, kB, MB or GB
    #[arg(long, value_parser = unit::from_flag)]
    unit: Option<unit::Unit>,
    /// Read the log's kB, MB and GB as KiB, MiB and GiB
    #[arg(long)]
    binary: bool,
    /// The column of iterations or times, or `row` to count rows
    #[arg(long, value_name = "NAME")]
    x: Option<String>,
    /// One series for each value of this column. May be repeated
    #[arg(long, value_name = "NAME")]
    by: Vec<String>,
    /// The rows alternate between N GPUs, and no column names the GPU
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=64))]
    gpus: Option<u16>,
    /// The columns' names, with commas between them, for a table that has no header
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    header: Vec<String>,
    /// The decimal mark, where 1,234 or 1.234 could be either
    #[arg(long, value_name = "MARK")]
    decimal: Option<number::Decimal>,
    /// How to read a date such as 01/02/2026
    #[arg(long, value_name = "ORDER")]
    dates: Option<clock::DateOrder>,
    /// Judge from this iteration on, or from this second if the log has only times
    #[arg(long, value_name = "X")]
    from: Option<f64>,
    /// Judge up to this iteration or second
    #[arg(long, value_name = "X")]
    until: Option<f64>,
    /// Read it as a table, as print statements or as repeated screens, whatever it looks like
    #[arg(long = "as", value_name = "KIND")]
    kind: Option<detect::Kind>,
}

/// Reads one format.
trait Reader {
    fn read(&mut self, line: Line, into: &mut Collector) -> Result<()>;

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

fn is_any(word: &str, choices: &[&str]) -> bool {
    choices.iter().any(|choice| word.eq_ignore_ascii_case(choice))
}

pub fn read(input: impl Read, options: &Options) -> Result<Log> {
    let mut lines = Lines::new(input)?;
    let head = lines.head()?;
    let mut collector = Collector::new(options);
    let (format, mut reader) = detect::reader(&head, options, &mut collector)?;
    for line in &head {
        reader.read(line.borrowed(), &mut collector)?;
    }
    while let Some(line) = lines.next()? {
        reader.read(line, &mut collector)?;
    }
    reader.finish()?;
    collector.finish(format)
}
