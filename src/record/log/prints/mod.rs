//! Print statements among a program's other output. Each label is a series. Each repeat is an iteration, unless
//! the line counts them.

mod counters;
mod scan;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::collector::Collector;
use super::lines::{HeadLine, Line};
use super::meaning::{IN_A_ROW, Meaning};
use super::number::Decimal;
use super::track::Position;
use super::{Options, Reader};
use crate::model::Axis;
use counters::Counter;
use scan::{Found, Scanner};

/// With more labels than this, they must contain something that differs each time, such as a file's name.
const MAX_LABELS: usize = 20_000;

pub struct Prints {
    scanner: Scanner,
    /// By label, for numbers without a unit and with one. `None` for what is not judged.
    series: [FxHashMap<String, Option<usize>>; 2],
    /// By label.
    counters: FxHashMap<String, Counter>,
    /// By series.
    counting: Vec<Option<Counter>>,
}

impl Prints {
    pub fn new(head: &[HeadLine], options: &Options) -> Prints {
        let mut scanner = Scanner::new(options.decimal.unwrap_or(Decimal::Point));
        let counts_rows = options.x.as_deref() == Some("row");
        let counters = Counter::of_each_label(if counts_rows { &[] } else { head }, &mut scanner);
        Prints { scanner, series: Default::default(), counters, counting: Vec::new() }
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
    // A logger called `app.network` or `data.io` says nothing about the quantity.
    let mut words = Vec::from_iter(found.label[found.message_from..].split(' '));
    let last = words.pop();
    words.retain(|word| !word.contains('.') || Meaning::of(word).names_memory);
    words.extend(last);
    Meaning { names_memory, ..meaning }.with_values_in(unit, &words.join(" "))
}

impl Reader for Prints {
    fn read(&mut self, line: Line, into: &mut Collector) -> Result<()> {
        let mut has_size = false;
        let numbers = self.scanner.scan(line.text);
        for found in numbers {
            let name = if found.label.is_empty() { "size" } else { &found.label };
            if found.is_in_a_row && !into.is_asked_for(name) {
                into.pass_over(name, IN_A_ROW);
                continue;
            }
            let is_first_line = self.series.iter().all(FxHashMap::is_empty);
            let known = &mut self.series[usize::from(found.quantity.unit.is_some())];
            let id = match known.get(&found.label) {
                Some(id) => *id,
                None if line.may_be_cut && !is_first_line => None,
                None => {
                    let meaning = meaning(found);
                    let is_wanted = into.wants(name, &meaning);
                    if is_wanted && into.is_full() {
                        into.skip("with more labels than can be judged; choose some with --column", line);
                        continue;
                    }
                    let counter = self.counters.get(&found.label).cloned();
                    let axis = if counter.is_some() { Axis::Iterations } else { Axis::Samples };
                    let id = is_wanted.then(|| into.open(name, "", &meaning, axis)).transpose()?;
                    self.counting.extend(id.map(|_| counter));
                    if is_wanted || known.len() < MAX_LABELS {
                        known.insert(found.label.clone(), id);
                    }
                    id
                }
            };
            if let Some(id) = id {
                has_size = true;
                match self.counting[id].as_mut().map_or(Some(Position::default()), |counter| counter.read(numbers)) {
                    Some(place) => into.add(id, found.quantity, place, line)?,
                    None => into.skip("without the iteration that the others have", line),
                }
            }
        }
        if !has_size {
            into.skip("of other output", Line { may_be_cut: false, ..line });
        }
        Ok(())
    }
}
