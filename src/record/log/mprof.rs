//! memory_profiler's `mprof run`: `MEM mebibytes seconds`, and `CHLD number mebibytes seconds`.

use std::collections::HashMap;

use anyhow::Result;

use super::Reader;
use super::collector::{CUT, Collector};
use super::lines::{HeadLine, Line};
use super::meaning::Meaning;
use super::number::{Quantity, any_quantity};
use super::track::Position;
use crate::model::{Axis, Layer};

#[derive(Default)]
pub struct Mprof {
    /// By child; `None` is the process itself.
    series: HashMap<Option<u32>, Option<usize>, rustc_hash::FxBuildHasher>,
    commands: u64,
}

pub fn is_mprof(head: &[HeadLine]) -> bool {
    // Seconds since 1970, which a print statement that starts with `mem` does not end in.
    head.iter().any(|line| reading(line.text.trim_ascii()).is_some_and(|(_, _, seconds)| seconds > 1e9))
        || head[0].text.starts_with("CMDLINE ")
}

fn reading(text: &str) -> Option<(Option<u32>, Quantity, f64)> {
    let mut words = text.split_ascii_whitespace();
    let child = match words.next()? {
        kind if kind.eq_ignore_ascii_case("MEM") => None,
        kind if kind.eq_ignore_ascii_case("CHLD") => Some(words.next()?.parse().ok()?),
        _ => return None,
    };
    let (size, time) = (any_quantity(words.next()?)?, any_quantity(words.next()?)?);
    words.next().is_none().then_some((child, size, time.value))
}

impl Reader for Mprof {
    fn read(&mut self, line: Line, into: &mut Collector) -> Result<()> {
        let Some((child, size, seconds)) = reading(line.text) else {
            match line.text.split_ascii_whitespace().next().map(str::to_ascii_uppercase).as_deref() {
                Some("CMDLINE") => self.commands += 1,
                Some("FUNC") => {}
                _ => into.skip("of other output", line),
            }
            return Ok(());
        };
        let id = match self.series.get(&child) {
            Some(id) => *id,
            None if line.may_be_cut && !self.series.is_empty() => {
                into.skip(CUT, line);
                None
            }
            None => {
                let (column, owner) = child.map_or(("MEM", String::new()), |child| ("CHLD", format!("child {child}")));
                let meaning = Meaning::in_mib(Layer::Resident);
                let id = into.wants(column, &meaning).then(|| into.open(column, &owner, &meaning, Axis::Seconds));
                *self.series.entry(child).or_insert(id.transpose()?)
            }
        };
        let place = Position { seconds: Some(seconds), headers: self.commands, ..Position::default() };
        id.map_or(Ok(()), |id| into.add(id, size, place, line))
    }
}
