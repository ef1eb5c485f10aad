//! Splits a stream of bytes into lines of plain text, in any encoding and with any line ending.

use std::io::Read;

use anyhow::{Result, bail};

use crate::util::text::{transcode, utf8_or_windows_1252};

const CHUNK_BYTES: u64 = 1 << 16;
/// A binary file is recognised by this many of its first bytes.
const SIGNATURE_BYTES: usize = 512;
/// A longer line is broken up, so that memory stays bounded.
const MAX_LINE_BYTES: usize = 1 << 20;
const HEAD_LINES: usize = 2000;
const HEAD_BYTES: usize = 4 << 20;

/// A line that is not blank.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    /// It has no line ending, so the program may have been stopped while writing it.
    pub may_be_cut: bool,
}

pub struct HeadLine {
    pub number: u64,
    pub text: String,
    pub may_be_cut: bool,
}

impl HeadLine {
    pub fn borrowed(&self) -> Line<'_> {
        Line { number: self.number, text: &self.text, may_be_cut: self.may_be_cut }
    }
}

pub struct Lines<'a> {
    input: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    start: usize,
    is_at_end: bool,
    follows_return: bool,
    number: u64,
    cleaned: String,
}

impl<'a> Lines<'a> {
    pub fn new(input: impl Read + 'a) -> Result<Lines<'a>> {
        let mut lines = Lines {
            input: Box::new(transcode(input)?),
            buffer: Vec::new(),
            start: 0,
            is_at_end: false,
            follows_return: false,
            number: 0,
            cleaned: String::new(),
        };
        lines.refill()?;
        refuse_binary(&lines.buffer[..lines.buffer.len().min(SIGNATURE_BYTES)])?;
        Ok(lines)
    }

    /// The first lines, from which the format is detected.
    pub fn head(&mut self) -> Result<Vec<HeadLine>> {
        let (mut head, mut bytes) = (Vec::new(), 0);
        while head.len() < HEAD_LINES && bytes < HEAD_BYTES {
            let Some(Line { number, text, may_be_cut }) = self.next()? else { break };
            bytes += text.len();
            head.push(HeadLine { number, text: text.into(), may_be_cut });
        }
        Ok(head)
    }

    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        loop {
            let rest = &self.buffer[self.start..];
            let ending = memchr::memchr2(b'\n', b'\r', rest);
            if ending.is_none() && !self.is_at_end && rest.len() < MAX_LINE_BYTES {
                self.refill()?;
                continue;
            }
            if rest.is_empty() {
                return Ok(None);
            }
            let range = self.start..self.start + ending.unwrap_or(rest.len());
            let ends_crlf = self.follows_return && rest[0] == b'\n';
            self.follows_return = ending.is_some_and(|at| rest[at] == b'\r');
            self.start = range.end + usize::from(ending.is_some());
            self.number += u64::from(!ends_crlf);
            let bytes = &self.buffer[range.clone()];
            let is_plain = bytes.iter().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~' | b'\t'));
            if !is_plain {
                self.cleaned = cleaned(bytes);
            }
            if if is_plain { bytes } else { self.cleaned.as_bytes() }.trim_ascii().is_empty() {
                continue;
            }
            let text = if is_plain { str::from_utf8(&self.buffer[range])? } else { &self.cleaned };
            return Ok(Some(Line { number: self.number, text, may_be_cut: ending.is_none() }));
        }
    }

    fn refill(&mut self) -> Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        self.is_at_end = self.input.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.buffer)? == 0;
        Ok(())
    }
}

fn refuse_binary(first: &[u8]) -> Result<()> {
    match first {
        [0x1f, 0x8b, ..] => bail!("it is compressed; try `zcat FILE | torchleak analyze -`"),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, ..] => bail!("it is a spreadsheet or an archive; save it as CSV"),
        _ if first.windows(11).any(|bytes| bytes == b"brain.Event") => {
            bail!("it is a TensorBoard event file; download the scalar as CSV from TensorBoard")
        }
        _ if first.iter().filter(|byte| matches!(byte, 0..=6)).count() * 20 > first.len() => {
            bail!("it is not a text file")
        }
        _ => Ok(()),
    }
}

/// Removes colour codes and the byte-order marks of appended files, and turns typographic characters into ASCII.
fn cleaned(bytes: &[u8]) -> String {
    let text = utf8_or_windows_1252(bytes);
    let characters: Vec<_> = anstream::adapter::strip_str(&text).flat_map(str::chars).collect();
    let is_digit = |at: usize| characters.get(at).is_some_and(char::is_ascii_digit);
    let groups_thousands = |at: usize| is_digit(at.wrapping_sub(1)) && (1..=3).all(|ahead| is_digit(at + ahead));
    let plain = |(at, &c): (usize, &char)| match c {
        '\u{feff}' => None,
        '\u{a0}' | '\u{202f}' | '\u{2009}' => (!groups_thousands(at)).then_some(' '),
        '\u{2212}' => Some('-'),
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0),
        _ => Some(c),
    };
    characters.iter().enumerate().filter_map(plain).collect()
}
