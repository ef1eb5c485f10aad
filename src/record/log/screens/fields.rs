//! Cuts a line of a screen into its fields.

use crate::record::log::clock::is_time;

/// Column names that have a space in them.
const TWO_WORDS: [(&str, &str); 5] =
    [("CONTAINER", "ID"), ("MEM", "USAGE"), ("Process", "name"), ("GPU", "Memory"), ("Shared", "Memory-Usage")];
/// These belong to the word before them.
const ENDINGS: [&str; 7] = ["/", "%", "I/O", "AM", "PM", "am", "pm"];
/// As in `Tue Mar 4`.
const MAX_WORDS_OF_DATE: usize = 3;
/// A number of this size is a Unix time, and no process ID.
const UNIX_TIMES: std::ops::Range<f64> = 1e9..1e10;

/// The fields of each part of a line. Only a table in a box, such as nvidia-smi's, has several parts.
pub type Panes<'a> = Vec<Vec<&'a str>>;

pub enum Stamp {
    UnixSeconds(f64),
    Dated(String),
    TimeOfDay(String),
}

pub fn is_boxed(line: &str) -> bool {
    line.trim_ascii_start().starts_with('|')
}

pub fn panes(line: &str) -> Panes<'_> {
    if is_boxed(line) { line.split('|').skip(1).map(fields).collect() } else { vec![fields(line)] }
}

/// Words, except that `3000MiB / 40960MiB` and `CPU %` are one field each.
fn fields(text: &str) -> Vec<&str> {
    let offset = |word: &str| word.as_ptr() as usize - text.as_ptr() as usize;
    let (mut fields, mut before) = (Vec::<&str>::new(), "");
    for word in text.split_ascii_whitespace() {
        let continues = ENDINGS.contains(&word) || before == "/" || TWO_WORDS.contains(&(before, word));
        match fields.last_mut() {
            Some(last) if continues => *last = &text[offset(last)..offset(word) + word.len()],
            _ => fields.push(word),
        }
        before = word;
    }
    fields
}

fn has_seconds(field: &str) -> bool {
    field.matches(':').count() >= 2 && is_time(field.trim_matches(['[', ']']))
}

/// The time in a line, with the range of the fields that spell it.
pub fn stamp(fields: &[&str]) -> Option<(Stamp, std::ops::Range<usize>)> {
    if let Some(seconds) = fields.first()?.parse().ok().filter(|seconds| UNIX_TIMES.contains(seconds)) {
        return Some((Stamp::UnixSeconds(seconds), 0..1));
    }
    let at = fields.iter().position(|field| has_seconds(field))?;
    let time = fields[at].trim_matches(['[', ']']);
    // `date` and nvidia-smi print the year last.
    let is_year = |field: &&&str| field.len() == 4 && field.starts_with("20") && field.parse::<u16>().is_ok();
    let year = fields[at + 1..].last().filter(is_year).copied();
    let dated = |from: usize| {
        let date = fields[from..at].join(" ");
        let mut texts = [None, year].into_iter().map(|year| format!("{date} {} {time}", year.unwrap_or("")));
        Some((Stamp::Dated(texts.find(|text| is_time(text.trim_start_matches('[')))?.replace('[', "")), from..at + 1))
    };
    let starts = (at.saturating_sub(MAX_WORDS_OF_DATE)..at).filter(|from| fields[*from] != "-");
    let alone = if time.find(':') > Some(2) { Stamp::Dated(time.into()) } else { Stamp::TimeOfDay(time.into()) };
    starts.filter_map(dated).next().or(Some((alone, at..at + 1)))
}
