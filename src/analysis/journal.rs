//! The measurements of an unfinished bisect or sweep, kept in the cache so that the same command goes on from them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::libtorch::Cache;
use crate::util::files::digest;

/// A file with one line of JSON for each measurement.
pub struct Journal {
    path: PathBuf,
    entries: Mutex<HashMap<String, Value>>,
    /// How many measurements an earlier try left.
    pub inherited: usize,
}

impl Journal {
    /// `question` is all that the measurements depend on, besides their keys. A line that cannot be read is left out.
    pub fn open(cache: &Cache, folder: &str, question: &impl Serialize) -> Journal {
        let path = cache.root.join(folder).join(digest(question)).with_extension("jsonl");
        let bytes = fs::read(&path).unwrap_or_default();
        let entries = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        let entries: HashMap<_, _> = entries.collect();
        Journal { inherited: entries.len(), path, entries: entries.into() }
    }

    /// Failures are not kept: their cause may have been the interruption.
    pub fn recall_or<T: Serialize + DeserializeOwned, E>(
        &self,
        key: String,
        measure: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let entries = || self.entries.lock().expect("nothing panics while it is locked");
        if let Some(known) = entries().get(&key).and_then(|entry| T::deserialize(entry).ok()) {
            return Ok(known);
        }
        let measured = measure()?;
        let value = serde_json::to_value(&measured).expect("it is plain data");
        // The line break comes first, since the last try may have been killed within a line.
        let line = format!("\n{}", serde_json::json!([key, value]));
        let mut entries = entries();
        // A cache that cannot be written costs only the resuming.
        let _ = fs::create_dir_all(self.path.with_file_name(""))
            .and_then(|()| File::options().create(true).append(true).open(&self.path)?.write_all(line.as_bytes()));
        entries.insert(key, value);
        Ok(measured)
    }

    /// A finished job measures anew the next time.
    pub fn close(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
