//! Print statements among a program's other output. Each label is a series, and each repeat an iteration.

mod scan;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::collector::Collector;
use super::lines::{HeadLine, Line};
use super::meaning::Meaning;
use super::number::Decimal;
use super::track::Position;
use super::{Options, Reader};
use crate::model::Axis;
use scan::{Found, Scanner};

/// With more labels than this, they must contain something that differs each time, such as a file's name.
const MAX_LABELS: usize = 20_000;

pub struct Prints {
    scanner: Scanner,
    /// By label, for numbers without a unit and with one. `None` for what is not judged.
    series: [FxHashMap<String, Option<usize>>; 2],
}

impl Prints {
    pub fn new(options: &Options) -> Prints {
        Prints { scanner: Scanner::new(options.decimal.unwrap_or(Decimal::Point)), series: Default::default() }
    }

    pub fn finds_sizes(&mut self, head: &[HeadLine]) -> bool {
        let is_size = |found: &Found| !found.label.is_empty() && meaning(found).objection.is_none();
        head.iter().filter(|line| self.scanner.scan(&line.text).iter().any(is_size)).count() * 2 > head.len().min(4)
    }
}

fn meaning(found: &Found) -> Meaning {
    let meaning = Meaning::of(&found.label);
    // `25M` is as often a count of parameters.
    let unit = found.quantity.unit.filter(|_| !found.is_unit_a_letter || meaning.names_memory);
    // A loss value on a line about memory is not a size.
    let is_named = !found.is_counter && Meaning::of(&found.label[found.own_from..]).names_memory;
    let names_memory = is_named || unit.is_some();
    Meaning { names_memory, ..meaning }.with_values_in(unit)
}

impl Reader for Prints {
    fn read(&mut self, line: Line, into: &mut Collector) -> Result<()> {
        let mut has_size = false;
        for found in self.scanner.scan(line.text) {
            let is_first_line = self.series.iter().all(FxHashMap::is_empty);
            let known = &mut self.series[usize::from(found.quantity.unit.is_some())];
            let id = match known.get(&found.label) {
                Some(id) => *id,
                None if line.may_be_cut && !is_first_line => None,
                None => {
                    let (meaning, name) = (meaning(found), if found.label.is_empty() { "size" } else { &found.label });
                    let is_wanted = into.wants(name, &meaning);
                    if is_wanted && into.is_full() {
                        into.skip("with more labels than can be judged; choose some with --column", line);
                        continue;
                    }
                    let id = is_wanted.then(|| into.open(name, "", &meaning, Axis::Samples)).transpose()?;
                    if is_wanted || known.len() < MAX_LABELS {
                        known.insert(found.label.clone(), id);
                    }
                    id
                }
            };
            if let Some(id) = id {
                has_size = true;
                into.add(id, found.quantity, Position::default(), line)?;
            }
        }
        if !has_size {
            into.skip("of other output", Line { may_be_cut: false, ..line });
        }
        Ok(())
    }
}
