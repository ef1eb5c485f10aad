//! Helpers for reading both conda's settings and pip's.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::util::text::decode;

/// None if it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub fn path_variable(name: &str) -> Option<PathBuf> {
    variable(name).map(|text| path(&text))
}

pub fn path(text: &str) -> PathBuf {
    shellexpand::tilde(text).as_ref().into()
}

/// The text of a file, without any byte order mark and with plain line ends. None if there is no such file.
pub fn read_text(file: &Path) -> Result<Option<String>> {
    let bytes = match fs::read(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        read => read.with_context(|| format!("cannot read {}", file.display()))?,
    };
    let text = decode(&bytes).with_context(|| format!("{} is not a text file", file.display()))?;
    Ok(Some(text.replace("\r\n", "\n")))
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "1" | "true" | "t" | "yes" | "y" | "on" => Some(true),
        "0" | "false" | "f" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

pub fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok().filter(|time| !time.is_zero())
}
