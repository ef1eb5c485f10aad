//! Finds the numbers in a line of free text, and the label of each.
//!
//! A label must be the same on every repeat, and differ between statements. So it is the words just
//! before the number, after what the line has said about where it is: `rank 1`, `after backward`, a heading.

use std::ops::Range;

use crate::record::log::is_any;
use crate::record::log::meaning::Meaning;
use crate::record::log::number::{Decimal, Quantity, leading};
use crate::record::log::unit::Unit;

/// A number after one of these says whose memory it is.
const OWNERS: [&str; 8] = ["gpu", "cuda", "device", "rank", "worker", "pid", "process", "node"];
/// A number after one of these counts the loop.
const COUNTERS: [&str; 8] = ["step", "iter", "iteration", "epoch", "batch", "it", "i", "episode"];
const PHASES: [&str; 2] = ["before", "after"];
/// These may follow their size, as in `46 MB allocated`.
const TRAILING: [&str; 7] = ["allocated", "reserved", "cached", "used", "free", "total", "available"];
const LOG_LEVELS: [&str; 3] = ["info", "debug", "warning"];
/// After one of these, `80GB` is part of a card's name.
const CARDS: [&str; 7] = ["nvidia", "tesla", "geforce", "quadro", "rtx", "radeon", "instinct"];
const MAX_WORDS: usize = 8;
/// This many numbers with no word between them are a row of a table. One fewer are, if two of them are sizes.
const NUMBERS_IN_A_ROW: usize = 4;

pub struct Found {
    pub label: String,
    /// The offset in `label` of the words just before the number.
    pub own_from: usize,
    /// The offset in `label` of the words after the logger's name.
    pub message_from: usize,
    pub quantity: Quantity,
    pub is_unit_a_letter: bool,
    pub is_counter: bool,
    pub is_in_a_row: bool,
}

/// The numbers that have followed each other with only spaces between.
#[derive(Default)]
struct Run {
    /// Its place in `found`.
    first: usize,
    end: usize,
    numbers: usize,
    sizes: usize,
}

/// Its buffers are reused for every line.
pub struct Scanner {
    decimal: Decimal,
    found: Vec<Found>,
    count: usize,
    /// The words that apply to the rest of the line.
    context: Vec<Range<usize>>,
    /// The words since the last number or separator.
    words: Vec<Range<usize>>,
    /// The words before the last counter, for `step 12: 46 MB`.
    counted: Vec<Range<usize>>,
    run: Run,
    /// Where the line's log level ends. What comes before that is the logger's name.
    message_from: usize,
}

/// As in `A100-SXM4-40GB` and `NVIDIA H100 80GB`.
fn ends_name_of_card(before: &str) -> bool {
    let phrase = before.rsplit([':', '=', '|', ',', ';']).next().unwrap_or(before);
    let is_joined = phrase.strip_suffix('-').is_some_and(|name| name.ends_with(|c: char| c.is_ascii_alphanumeric()));
    let mut words = phrase.split(|c: char| !c.is_ascii_alphanumeric());
    is_joined || words.any(|word| is_any(word, &CARDS)) && !Meaning::of(phrase).names_memory
}

fn word_length(text: &str) -> usize {
    let is_inner = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || byte == b'_';
    let bytes = text.as_bytes();
    let is_joint = |at: usize| b"./-".contains(&bytes[at]) && bytes.get(at + 1).is_some_and(u8::is_ascii_alphabetic);
    (0..bytes.len()).find(|&at| !is_inner(bytes[at]) && !is_joint(at)).unwrap_or(bytes.len())
}

impl Scanner {
    pub fn new(decimal: Decimal) -> Scanner {
        let (found, count, context, words, counted, run, message_from) = Default::default();
        Scanner { decimal, found, count, context, words, counted, run, message_from }
    }

    pub fn scan(&mut self, line: &str) -> &[Found] {
        (self.count, self.run, self.message_from) = (0, Run::default(), 0);
        [&mut self.context, &mut self.words, &mut self.counted].into_iter().for_each(Vec::clear);
        let mut at = 0;
        while let Some(c) = line[at..].chars().next() {
            let rest = &line[at..];
            let is_sign = c == '-' && line[..at].ends_with([' ', ':', '=']);
            at += match c {
                _ if (c.is_ascii_digit() || is_sign)
                    && let Some(end) = self.number(line, at) =>
                {
                    end - at
                }
                _ if c.is_alphabetic() => {
                    let word = at..at + word_length(rest);
                    self.word(line, word.clone());
                    word.len()
                }
                ':' if self.count == 0 && rest[1..].trim_ascii_start().starts_with(char::is_alphabetic) => {
                    self.context.append(&mut self.words);
                    1
                }
                ',' | ';' | '|' => {
                    self.end_phrase(line);
                    1
                }
                _ => c.len_utf8(),
            };
        }
        &self.found[..self.count]
    }

    fn word(&mut self, line: &str, word: Range<usize>) {
        let text = &line[word.clone()];
        let is_rank = text.len() > 4 && text.starts_with("rank") && text.as_bytes()[4].is_ascii_digit();
        if is_rank {
            self.context.push(word);
        } else if is_any(text, &LOG_LEVELS) {
            self.message_from = if self.count == 0 { word.end } else { self.message_from };
        } else {
            self.words.push(word);
        }
    }

    fn end_phrase(&mut self, line: &str) {
        if self.words.iter().any(|word| is_any(&line[word.clone()], &PHASES)) && self.context.len() < MAX_WORDS {
            self.context.append(&mut self.words);
        }
        self.words.clear();
    }

    /// The number at the start of `text`, its unit as written, and the rest.
    fn quantity(text: &str, decimal: Decimal) -> Option<(Quantity, &str, &str)> {
        let (number, rest) = leading(text, decimal)?;
        let spaced = rest.trim_ascii_start();
        let length = spaced.bytes().take_while(u8::is_ascii_alphabetic).count().max(spaced.starts_with('%').into());
        let (unit, after) = spaced.split_at(length);
        let is_unit = Unit::parse(unit).is_some() && !after.starts_with([':', '=', '_']);
        Some(if is_unit { (number, unit, after) } else { (number, "", rest) })
    }

    /// Where the number at `at` ends, with all that belongs to it.
    fn number(&mut self, line: &str, at: usize) -> Option<usize> {
        let text = &line[at..];
        let (mut number, mut unit, mut rest) = Self::quantity(text, self.decimal)?;
        if unit.is_empty() && rest.starts_with([',', '.']) {
            let other = if self.decimal == Decimal::Point { Decimal::Comma } else { Decimal::Point };
            (number, unit, rest) =
                Self::quantity(text, other).filter(|q| !q.1.is_empty()).unwrap_or((number, unit, rest));
        }
        let end = line.len() - rest.len();
        let last_word = self.words.last().cloned().unwrap_or(0..0);
        let (word, between) = (&line[last_word.clone()], &line[last_word.end..at]);
        let is_bare = unit.is_empty();

        if is_bare
            && is_any(word, &OWNERS)
            && number.resolution == 1.0
            && between != ": "
            && self.context.len() < MAX_WORDS
        {
            self.words.pop();
            self.context.append(&mut self.words);
            self.context.push(last_word.start..end);
            return Some(end);
        }
        if unit == "GB"
            && text.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with("GB")
            && ends_name_of_card(&line[..at])
        {
            return Some(end);
        }
        // A time, a date, a version, a speed, or the second half of `2 GiB / 8 GiB`.
        let goes_on = rest.starts_with([':', '-', '.']) && rest[1..].starts_with(|c: char| c.is_ascii_digit());
        let is_glued = is_bare && (goes_on || rest.starts_with(char::is_alphabetic));
        let is_limit = line[..at].trim_ascii_end().ends_with('/') || word == "of" && self.words.len() == 1;
        if is_glued || is_limit || rest.starts_with("/s") {
            self.end_phrase(line);
            self.run.end = if is_limit { end } else { self.run.end };
            return Some(
                end + if is_glued || !is_limit { rest.find([' ', ']', ',', '|']).unwrap_or(rest.len()) } else { 0 },
            );
        }
        if is_bare
            && let Some((_, shared, _)) = rest
                .trim_ascii_start()
                .strip_prefix('/')
                .and_then(|limit| Self::quantity(limit.trim_ascii_start(), self.decimal))
        {
            unit = shared;
        }
        let is_counter = unit.is_empty() && is_any(word, &COUNTERS) && !between.contains(':');
        let end = end + self.take_trailing_word(line, end, !is_bare);
        if self.run.numbers == 0 || !line[self.run.end.min(at)..at].trim_ascii().is_empty() {
            self.run = Run { first: self.count, ..Run::default() };
        }
        if !unit.is_empty() || !self.words.is_empty() || !self.counted.is_empty() {
            let quantity = Quantity { unit: Unit::parse(unit), ..number };
            let is_unit_a_letter = unit.len() == 1 && !["B", "%"].contains(&unit);
            let label = String::new();
            self.record(
                line,
                Found {
                    label,
                    own_from: 0,
                    message_from: 0,
                    quantity,
                    is_unit_a_letter,
                    is_counter,
                    is_in_a_row: false,
                },
            );
        }
        self.extend_run(end, is_counter, !["", "%"].contains(&unit));
        self.counted.clear();
        if is_counter {
            self.counted.extend_from_slice(&self.words);
            let before = self.context.len();
            self.end_phrase(line);
            self.counted.truncate(if self.context.len() == before { MAX_WORDS } else { 0 });
        }
        self.words.clear();
        Some(end)
    }

    fn extend_run(&mut self, end: usize, is_counter: bool, is_size: bool) {
        let run = &mut self.run;
        (run.end, run.numbers, run.sizes) =
            (end, run.numbers + usize::from(!is_counter), run.sizes + usize::from(is_size));
        if run.sizes != 1 && run.numbers + usize::from(run.sizes > 1) >= NUMBERS_IN_A_ROW {
            self.found[run.first..self.count].iter_mut().for_each(|found| found.is_in_a_row = true);
        }
    }

    fn take_trailing_word(&mut self, line: &str, end: usize, has_unit: bool) -> usize {
        let start = line.len() - line[end..].trim_ascii_start().len();
        let word = start..start + if has_unit { word_length(&line[start..]) } else { 0 };
        let ends_phrase = line[word.end..].chars().next().is_none_or(|c| ",;|).".contains(c));
        if !ends_phrase || !is_any(&line[word.clone()], &TRAILING) {
            return 0;
        }
        self.words.push(word.clone());
        word.end - end
    }

    fn record(&mut self, line: &str, mut found: Found) {
        if let Some(earlier) = self.found.get_mut(self.count) {
            found.label = std::mem::take(&mut earlier.label);
            found.label.clear();
        }
        let own = if self.words.is_empty() { &self.counted } else { &self.words };
        let context = &self.context[..self.context.len().min(MAX_WORDS)];
        for (at, word) in context.iter().chain(&own[own.len().saturating_sub(MAX_WORDS)..]).enumerate() {
            found.own_from = if at == context.len() { found.label.len() } else { found.own_from };
            found.label.extend((!found.label.is_empty()).then_some(' '));
            found.label.push_str(&line[word.clone()]);
            found.message_from = if word.end < self.message_from { found.label.len() } else { found.message_from };
        }
        match self.found.get_mut(self.count) {
            Some(earlier) => *earlier = found,
            None => self.found.push(found),
        }
        self.count += 1;
    }
}
