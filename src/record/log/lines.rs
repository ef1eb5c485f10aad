//! A stream of bytes as lines of plain text, whatever saved it.

use std::io::{ErrorKind, Read};

use anyhow::{Result, bail};
use encoding_rs::{Decoder, UTF_8, WINDOWS_1252};

use crate::util::text::unicode_encoding;

const CHUNK_BYTES: usize = 1 << 16;
/// A longer line is broken up, so that memory stays bounded.
const LONGEST_LINE: usize = 1 << 20;
const HEAD_LINES: usize = 2000;
const HEAD_BYTES: usize = 4 << 20;

/// Never blank.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    /// It has no line ending, so its writer may have been stopped within it.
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

pub struct Lines<R> {
    input: R,
    utf16: Option<Decoder>,
    buffer: Vec<u8>,
    start: usize,
    is_drained: bool,
    follows_return: bool,
    number: u64,
    cleaned: String,
}

impl<R: Read> Lines<R> {
    pub fn new(mut input: R) -> Result<Lines<R>> {
        let mut first = Vec::new();
        input.by_ref().take(512).read_to_end(&mut first)?;
        let (encoding, mark_length) = unicode_encoding(&first).unwrap_or((UTF_8, 0));
        let mut lines = Lines {
            input,
            utf16: (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling()),
            buffer: Vec::new(),
            start: 0,
            is_drained: false,
            follows_return: false,
            number: 0,
            cleaned: String::new(),
        };
        lines.append(&first[mark_length..]);
        refuse_binary(&lines.buffer)?;
        Ok(lines)
    }

    /// The lines that a format is detected from.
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
            if ending.is_none() && !self.is_drained && rest.len() < LONGEST_LINE {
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
        let mut chunk = [0; CHUNK_BYTES];
        match self.input.read(&mut chunk) {
            Ok(0) => self.is_drained = true,
            Ok(length) => self.append(&chunk[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) {
        let Some(decoder) = &mut self.utf16 else { return self.buffer.extend_from_slice(bytes) };
        let end = self.buffer.len();
        self.buffer.resize(end + decoder.max_utf8_buffer_length(bytes.len()).expect("a chunk is small"), 0);
        let (_, _, written, _) = decoder.decode_to_utf8(bytes, &mut self.buffer[end..], false);
        self.buffer.truncate(end + written);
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

/// Without colours and the byte-order marks of appended files, and with typographic forms as ASCII.
fn cleaned(bytes: &[u8]) -> String {
    let text = str::from_utf8(bytes).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Into::into);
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
