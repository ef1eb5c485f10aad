//! The measurements of an unfinished bisect, kept in the cache so that the same command goes on from them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::libtorch::Cache;
use crate::util::files::{digest, read_json, write_json};

pub struct Journal {
    path: PathBuf,
    entries: BTreeMap<String, Value>,
    /// How many measurements an earlier try left.
    pub inherited: usize,
}

impl Journal {
    /// `question` is all that the measurements depend on, besides the build. A journal that cannot be read is empty.
    pub fn open(cache: &Cache, question: &impl Serialize) -> Journal {
        let path = cache.root.join("bisects").join(digest(question)).with_extension("json");
        let entries: BTreeMap<_, _> = read_json(&path).unwrap_or_default();
        Journal { inherited: entries.len(), path, entries }
    }

    /// Failures are not kept: their cause may have been the interruption.
    pub fn recall_or<T: Serialize + DeserializeOwned, E>(
        &mut self,
        key: String,
        measure: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(known) = self.entries.get(&key).and_then(|entry| T::deserialize(entry).ok()) {
            return Ok(known);
        }
        let measured = measure()?;
        self.entries.insert(key, serde_json::to_value(&measured).expect("it is plain data"));
        // A cache that cannot be written costs only the resuming.
        let _ = fs::create_dir_all(self.path.with_file_name("")).map(|()| write_json(&self.path, &self.entries));
        Ok(measured)
    }

    /// A finished bisect measures anew the next time.
    pub fn close(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
