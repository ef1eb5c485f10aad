//! A screen that a tool prints again and again, as `nvidia-smi -l`, `free -s`, `top -b`, `pidstat` and `docker stats` do.
//!
//! All of them are a clock, if any, and some small tables. No tool has a reader of its own: `header.rs`
//! knows the names of the columns, and a column with any other name is not judged.

mod fields;
mod header;
mod parser;

use anyhow::Result;
use rustc_hash::FxHashMap;

use self::header::{Column, Row, size};
use self::parser::Parser;
use super::collector::Collector;
use super::lines::{HeadLine, Line};
use super::number::Quantity;
use super::track::Position;
use super::{Options, Reader};
use crate::model::{Axis, Layer};
use crate::util::units;

/// A machine has hundreds of small processes. One is judged from this size, or from a share of the largest.
const MIN_PROCESS_BYTES: f64 = 64.0 * 1024.0 * 1024.0;
const MIN_SHARE_OF_LARGEST: f64 = 0.25;

pub struct Screens {
    parser: Parser,
    sizes: Sizes,
}

struct Sizes {
    axis: Axis,
    min_process_bytes: f64,
    /// By owner and column.
    series: FxHashMap<(String, String), usize>,
}

fn resident_bytes(column: &Column, size: Quantity) -> Option<f64> {
    let unit = size.unit.or(column.meaning.unit).filter(|_| column.meaning.layer == Some(Layer::Resident))?;
    Some(size.value * unit.bytes()?)
}

impl Screens {
    /// `None` unless the first lines have a table that is known.
    pub fn find(head: &[HeadLine], options: &Options) -> Result<Option<Screens>> {
        let (mut parser, mut largest) = (Parser::new(options), 0f64);
        let mut readings = FxHashMap::<_, usize>::default();
        for line in head {
            let seen = parser.read(&line.text, |row, _| {
                for (column, cell) in row.cells.iter().filter(|(column, _)| column.meaning.names_memory) {
                    *readings.entry((row.owner.clone(), column.name.clone())).or_default() += 1;
                    largest = largest.max(size(cell).and_then(|size| resident_bytes(column, size)).unwrap_or(0.0));
                }
                Ok(())
            });
            // The dates of a log that is no screen are another reader's concern.
            if !readings.is_empty() {
                seen?;
            }
        }
        Ok(readings.into_values().max().map(|screens| {
            let is_timed = parser.stamps * 2 > screens && options.x.as_deref() != Some("row");
            let sizes = Sizes {
                axis: if is_timed { Axis::Seconds } else { Axis::Samples },
                min_process_bytes: MIN_PROCESS_BYTES.min(MIN_SHARE_OF_LARGEST * largest),
                series: FxHashMap::default(),
            };
            Screens { parser: Parser::new(options), sizes }
        }))
    }
}

impl Sizes {
    fn take(&mut self, row: Row, seconds: Option<f64>, line: Line, into: &mut Collector) -> Result<()> {
        if self.axis == Axis::Seconds && seconds.is_none() {
            into.skip("before the first time", line);
            return Ok(());
        }
        let place = Position { seconds: seconds.filter(|_| self.axis == Axis::Seconds), ..Position::default() };
        for (column, cell) in row.cells {
            if !into.wants(&column.name, &column.meaning) {
                continue;
            }
            let size = size(cell).map(|size| Quantity { unit: size.unit.or(row.unit), ..size });
            let key = (row.owner.clone(), column.name.clone());
            let id = match (self.series.get(&key), size) {
                (Some(id), _) => *id,
                (None, None) => continue,
                (None, Some(size)) if resident_bytes(column, size).is_some_and(|own| own < self.min_process_bytes) => {
                    let least = units::bytes(self.min_process_bytes);
                    into.note(format!("A process is judged only once it has reached {least}."));
                    continue;
                }
                // Such as swap that is not in use.
                (None, Some(size)) if size.value == 0.0 && !self.series.is_empty() => continue,
                (None, _) if into.is_full() => {
                    into.skip("of more processes than can be judged; filter the rows", line);
                    continue;
                }
                (None, _) => {
                    let owner = row.command.map_or(row.owner.clone(), |command| format!("{} ({command})", row.owner));
                    let id = into.open(&column.name, owner.trim(), &column.meaning, self.axis)?;
                    *self.series.entry(key).or_insert(id)
                }
            };
            let line = Line { may_be_cut: line.may_be_cut && line.text.trim_ascii_end().ends_with(cell), ..line };
            match size {
                Some(size) => into.add(id, size, place, line)?,
                None => into.skip_value(id, line),
            }
        }
        Ok(())
    }
}

impl Reader for Screens {
    fn read(&mut self, line: Line, into: &mut Collector) -> Result<()> {
        self.parser.read(line.text, |row, seconds| self.sizes.take(row, seconds, line, into))
    }
}
