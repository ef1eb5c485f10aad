//! One line of a table as cells. Lines are split one by one, so a stray quote affects only its own row.

use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Separator {
    Byte(u8),
    /// Columns aligned with spaces.
    Spaces,
}

pub struct Cells {
    separator: Separator,
    quoted: csv_core::Reader,
    unquoted: Vec<u8>,
    text: String,
    ranges: Vec<Range<usize>>,
}

impl Cells {
    pub fn new(separator: Separator) -> Cells {
        let delimiter = if let Separator::Byte(byte) = separator { byte } else { b' ' };
        let quoted = ReaderBuilder::new().delimiter(delimiter).build();
        Cells { separator, quoted, unquoted: Vec::new(), text: String::new(), ranges: Vec::new() }
    }

    pub fn split(&mut self, line: &str) {
        self.text.clear();
        self.ranges.clear();
        match self.separator {
            Separator::Byte(_) if line.contains('"') => self.split_quoted(line),
            Separator::Byte(separator) => {
                self.text.push_str(line);
                let mut start = 0;
                for (at, _) in line.bytes().enumerate().filter(|(_, byte)| *byte == separator) {
                    self.ranges.push(start..at);
                    start = at + 1;
                }
                self.ranges.push(start..line.len());
            }
            Separator::Spaces => line.trim_start_matches('#').split_ascii_whitespace().for_each(|cell| self.push(cell)),
        }
    }

    fn push(&mut self, cell: &str) {
        self.ranges.push(self.text.len()..self.text.len() + cell.len());
        self.text.push_str(cell);
    }

    fn split_quoted(&mut self, line: &str) {
        let mut cell = std::mem::take(&mut self.unquoted);
        cell.resize(line.len() + 1, 0);
        self.quoted.reset();
        let (mut rest, mut length) = (line.as_bytes(), 0);
        loop {
            // A quote opens a cell only as its first byte.
            rest = &rest[rest.iter().take_while(|byte| **byte == b' ').count()..];
            let (result, read, written) = self.quoted.read_field(rest, &mut cell[length..]);
            (rest, length) = (&rest[read..], length + written);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => {
                    self.push(&String::from_utf8_lossy(&cell[..std::mem::take(&mut length)]))
                }
                ReadFieldResult::OutputFull | ReadFieldResult::End => break,
            }
        }
        self.unquoted = cell;
    }

    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    /// Empty beyond the last.
    pub fn get(&self, at: usize) -> &str {
        self.ranges.get(at).map_or("", |range| self.text[range.clone()].trim_ascii())
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|at| self.get(at))
    }

    /// Whether it has this many cells, not counting empty ones at the end.
    pub fn has_width(&self, width: usize) -> bool {
        self.len() >= width && (width..self.len()).all(|at| self.get(at).is_empty())
    }
}
