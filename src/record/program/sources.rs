//! The user's files and notebook cells: what they are called, and what is on a line.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::native::shared_counters::Place;

const MAX_QUOTE_LENGTH: usize = 200;

#[derive(Default)]
pub struct Sources {
    /// Files are named from the first of these that they are in.
    pub roots: Vec<PathBuf>,
    paths: HashMap<i64, String>,
    /// By path, each with its name and its text.
    cells: HashMap<String, (String, String)>,
    quotes: HashMap<Place, String>,
}

impl Sources {
    pub fn add_file(&mut self, id: i64, path: String) {
        self.paths.insert(id, path);
    }

    pub fn add_cell(&mut self, id: i64, path: String, name: String, text: String) {
        self.cells.insert(path.clone(), (name, text));
        self.add_file(id, path);
    }

    pub fn name(&self, file: i64) -> String {
        self.paths.get(&file).map_or(String::new(), |path| self.name_of_path(path))
    }

    /// As the user knows it.
    pub fn name_of_path(&self, path: &str) -> String {
        let below = self.roots.iter().find_map(|root| Path::new(path).strip_prefix(root).ok());
        self.cells
            .get(path)
            .map_or_else(|| below.unwrap_or(Path::new(path)).display().to_string(), |(name, _)| name.clone())
    }

    /// Read once, since a file may be edited while its program runs.
    pub fn quote(&mut self, place: Place) -> Option<String> {
        if !self.quotes.contains_key(&place) {
            let path = self.paths.get(&place.file)?;
            let text: Box<dyn BufRead> = match self.cells.get(path) {
                Some((_, text)) => Box::new(text.as_bytes()),
                None => Box::new(BufReader::new(File::open(path).ok()?)),
            };
            let line = text.split(b'\n').nth(place.line.checked_sub(1)? as usize)?.ok()?;
            self.quotes.insert(place, String::from_utf8_lossy(&line).trim().chars().take(MAX_QUOTE_LENGTH).collect());
        }
        self.quotes.get(&place).cloned()
    }
}
