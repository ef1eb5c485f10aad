//! Follows the clock and the current table through the lines of a screen.

use anyhow::Result;

use super::fields::{Panes, Stamp, is_boxed, panes, stamp};
use super::header::{Header, Row, size};
use crate::record::log::Options;
use crate::record::log::clock::Clock;
use crate::record::log::unit::Unit;

/// The rows of `free`, and of top's summary, that are about the machine's memory.
const LABELS: [&str; 2] = ["Mem", "Swap"];

#[derive(Default)]
pub struct Parser {
    /// A table in a box may have several lines of names, and as many in each row.
    headers: Vec<Header>,
    follows_header: bool,
    owner: String,
    clock: Clock,
    /// Of two clocks, such as `date`'s and top's own, only the first is followed.
    kind_of_stamp: Option<std::mem::Discriminant<Stamp>>,
    seconds: Option<f64>,
    /// How many lines gave the time.
    pub stamps: usize,
    /// Where rows start with their time, a line without one is a summary, such as pidstat's averages.
    has_stamped_rows: bool,
}

impl Parser {
    pub fn new(options: &Options) -> Parser {
        Parser { clock: Clock::new(options.dates, std::iter::empty()), ..Parser::default() }
    }

    /// If the line is a row, `take` gets it, with the time of its screen.
    pub fn read(&mut self, line: &str, take: impl FnOnce(Row, Option<f64>) -> Result<()>) -> Result<()> {
        let mut panes = panes(line);
        let (mut time, mut is_stamped) = (stamp(&panes[0]).filter(|_| !is_boxed(line)), false);
        if let Some((stamp, fields)) = time.take_if(|(_, fields)| fields.start == 0) {
            panes[0].drain(fields);
            is_stamped = true;
            self.set_clock(stamp)?;
        } else if panes[0].starts_with(&["#", "Time"]) {
            panes[0].drain(..2);
        }

        let follows_header = std::mem::take(&mut self.follows_header);
        if let Some(header) = Header::of(&panes) {
            self.headers.truncate(if follows_header && is_boxed(line) { usize::MAX } else { 0 });
            self.headers.push(header);
            self.follows_header = true;
            return Ok(());
        }
        if self.has_stamped_rows && !is_stamped {
            return Ok(());
        }

        let label = Label::take_from(&mut panes[0]);
        let own_header = label.as_ref().and_then(|_| split_off_names(&mut panes));
        let headers = if own_header.is_some() { own_header.as_slice() } else { &self.headers };
        let mut fitting = headers.iter().filter(|header| header.has_labelled_rows() == label.is_some());
        let Some(mut row) = fitting.find_map(|header| header.row(&panes)) else {
            return time.map_or(Ok(()), |(stamp, _)| self.set_clock(stamp));
        };
        self.has_stamped_rows |= is_stamped;
        match label {
            Some(label) => (row.owner, row.unit) = (label.name.into(), label.unit),
            None if row.owner.is_empty() && is_boxed(line) => row.owner = self.owner.clone(),
            None => self.owner = row.owner.clone(),
        }
        take(row, self.seconds)
    }

    fn set_clock(&mut self, stamp: Stamp) -> Result<()> {
        let kind = std::mem::discriminant(&stamp);
        if *self.kind_of_stamp.get_or_insert(kind) == kind {
            let seconds = match stamp {
                Stamp::UnixSeconds(seconds) => Some(seconds),
                Stamp::Dated(text) | Stamp::TimeOfDay(text) => self.clock.seconds(&text)?,
            };
            (self.seconds, self.stamps) = (seconds.or(self.seconds), self.stamps + 1);
        }
        Ok(())
    }
}

/// The start of a row such as `Mem:` or `MiB Mem :`.
struct Label {
    name: &'static str,
    unit: Option<Unit>,
}

impl Label {
    fn take_from(fields: &mut Vec<&str>) -> Option<Label> {
        let unit = Unit::parse(fields.first()?);
        let at = usize::from(unit.is_some());
        let name = *LABELS.iter().find(|name| fields.get(at).is_some_and(|field| field.starts_with(**name)))?;
        // top leaves no space before a wide number.
        let colon = (at..fields.len().min(at + 2)).find(|at| fields[*at].contains(':'))?;
        let (before, rest) = fields[colon].split_once(':')?;
        if ![name, ""].contains(&before) {
            return None;
        }
        fields.splice(..=colon, Some(rest).filter(|rest| !rest.is_empty()));
        Some(Label { name, unit })
    }
}

/// A row such as `320 total, 220 free` has its own header. This takes it out, and leaves the numbers.
fn split_off_names(panes: &mut Panes) -> Option<Header> {
    let words = panes[0].iter().flat_map(|field| field.split_inclusive('+'));
    let words = Vec::from_iter(words.map(|word| word.trim_end_matches([',', '.'])));
    let pairs = words.chunks_exact(2).filter(|pair| size(pair[0].trim_end_matches('+')).is_some());
    let (numbers, names): (Vec<_>, Vec<_>) = pairs.map(|pair| (pair[0], pair[1])).unzip();
    Header::of(&vec![names]).inspect(|_| panes[0] = numbers)
}
