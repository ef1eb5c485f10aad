//! A scenario's text, decoded however an editor saved it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::{Deserialize, Serialize};

use super::limits::MOST_FILE_BYTES;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The scenario's name: its file's stem.
    pub name: String,
    /// As the user gave it.
    pub path: String,
    /// With `\n` for every line ending.
    pub text: String,
}

impl Source {
    pub fn new(path: &Path, text: &str) -> Source {
        Source {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            path: path.display().to_string(),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
        }
    }

    pub fn read(path: &Path) -> Result<Source> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", path.display()))?;
        if bytes.len() as u64 > MOST_FILE_BYTES {
            bail!("{} is larger than 1 MiB, the limit for a scenario", path.display());
        }
        let text = decode(&bytes).with_context(|| format!("{} is not a text file", path.display()))?;
        Ok(Source::new(path, &text))
    }

    pub fn file_name(&self) -> String {
        Path::new(&self.path).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Both count from 1; the column counts characters.
    pub fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
    }

    /// The line's text, without the space around it.
    pub fn span_of_line(&self, number: u32) -> Option<Range<usize>> {
        let earlier = self.text.split_inclusive('\n').take(number.checked_sub(1)? as usize);
        let line = self.line(number).trim_end();
        let end = earlier.map(str::len).sum::<usize>() + line.len();
        Some(end - line.trim_start().len()..end)
    }

    pub fn line(&self, number: u32) -> &str {
        self.text.lines().nth((number as usize).wrapping_sub(1)).unwrap_or_default()
    }
}

/// A file that is not Unicode is taken as Windows' Western encoding. A wrong guess there can
/// only touch titles, comments and strings, since TOML's and Python's own signs are ASCII.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let unmarked = || (if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }, 0);
    let (encoding, mark_length) = unicode_encoding(bytes).unwrap_or_else(unmarked);
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_length..])?;
    (!text.contains('\0')).then(|| text.into_owned())
}

/// The encoding that a file's first bytes show, and the length of its byte-order mark.
pub fn unicode_encoding(first: &[u8]) -> Option<(&'static Encoding, usize)> {
    Encoding::for_bom(first).or(match first {
        [0, 1..=255, ..] => Some((UTF_16BE, 0)),
        [1..=255, 0, ..] => Some((UTF_16LE, 0)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        let text = "title = \"café\"\n";
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let marked = format!("\u{feff}{text}");
        for bytes in [marked.clone().into_bytes(), utf16(&marked), utf16(text), b"title = \"caf\xe9\"\n".to_vec()] {
            assert_eq!(decode(&bytes).as_deref(), Some(text));
        }
        assert_eq!(decode(b"\x7fELF\x02\x01\0\0"), None);
    }
}
