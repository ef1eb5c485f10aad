//! Reads and writes whole files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::text::decode;

/// Writes atomically, so that a reader never sees half a file.
pub fn write_whole(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let written = File::create(&partial).and_then(|mut file| fill(&mut file)).and_then(|()| fs::rename(&partial, path));
    written.inspect_err(|_| {
        let _ = fs::remove_file(&partial);
        // An empty file here only reserved the folder. If it stayed, it would look like a damaged result.
        if path.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(path);
        }
    })
}

pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write_whole(path, |file| writeln!(file, "{text}")).with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_text(path, &serde_json::to_string_pretty(value)?)
}

/// Accepts any text encoding, because a manifest from a bug report may have been saved by an editor.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || {
        let text = decode(&fs::read(path)?).context("it is not a text file")?;
        serde_json::from_str(&text).map_err(|error| match error.is_eof() {
            true => anyhow!("it is cut short"),
            false => error.into(),
        })
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Whatever encoding and line ends an editor gave it.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = decode(&bytes).with_context(|| format!("{} is not a text file", path.display()))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A short name for this data, such as for its folder in the cache.
pub fn digest(data: &impl Serialize) -> String {
    super::units::hex(&Sha256::digest(serde_json::to_vec(data).expect("it is plain data"))[..8])
}

pub fn write_csv<R: Serialize>(path: &Path, header: &[impl AsRef<[u8]>], rows: impl Iterator<Item = R>) -> Result<()> {
    let write = |file: &mut File| {
        let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(file);
        table.write_record(header)?;
        rows.into_iter().try_for_each(|row| table.serialize(row))?;
        table.flush()
    };
    write_whole(path, write).with_context(|| format!("cannot write {}", path.display()))
}
