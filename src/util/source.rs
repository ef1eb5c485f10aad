//! A scenario's text, decoded however an editor saved it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::text::decode;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The scenario's name: its file's stem.
    pub name: String,
    /// The path as the user typed it.
    pub path: String,
    /// Every line ends in `\n`, whatever the file had.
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
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", path.display()))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            bail!("{} is larger than 1 MiB, the limit for a scenario", path.display());
        }
        let text = decode(&bytes).with_context(|| format!("{} is not a text file", path.display()))?;
        Ok(Source::new(path, &text))
    }

    pub fn file_name(&self) -> String {
        Path::new(&self.path).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Both start at 1. The column counts characters, not bytes.
    pub fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
    }

    /// The byte range of a line, without the space around it.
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
