//! The user's files and notebook cells: what they are called, and what is on a line.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::natives::Natives;
use crate::model::{Frame, SiteName};
use crate::native::shared_counters::Place;

const MAX_QUOTE_LENGTH: usize = 200;

pub struct Sources {
    /// Files are named from the first of these that they are in.
    roots: Vec<PathBuf>,
    pub natives: Natives,
    paths: HashMap<i64, String>,
    /// By path, each with its name and its text.
    cells: HashMap<String, (String, String)>,
    quotes: HashMap<Place, String>,
}

impl Sources {
    pub fn new(roots: Vec<PathBuf>) -> io::Result<Sources> {
        let (paths, cells, quotes) = Default::default();
        Ok(Sources { roots, natives: Natives::new()?, paths, cells, quotes })
    }

    pub fn add_file(&mut self, id: i64, path: String) {
        self.paths.insert(id, path);
    }

    pub fn add_cell(&mut self, id: i64, path: String, name: String, text: String) {
        self.cells.insert(path.clone(), (name, text));
        self.add_file(id, path);
    }

    /// With its file's whole path.
    fn locate(&self, place: Place) -> SiteName {
        let file = self.paths.get(&place.file).cloned().unwrap_or_default();
        place
            .stack()
            .map_or(SiteName { file, line: place.line, ..SiteName::default() }, |stack| self.natives.site(stack).0)
    }

    pub fn name(&self, place: Place) -> SiteName {
        let site = self.locate(place);
        SiteName { file: self.name_of_path(&site.file), ..site }
    }

    pub fn shorten<'a>(&self, frames: impl IntoIterator<Item = &'a mut Frame>) {
        frames.into_iter().for_each(|frame| frame.file = self.name_of_path(&frame.file));
    }

    /// As the user knows it.
    fn name_of_path(&self, path: &str) -> String {
        let below = self.roots.iter().find_map(|root| Path::new(path).strip_prefix(root).ok());
        self.cells
            .get(path)
            .map_or_else(|| below.unwrap_or(Path::new(path)).display().to_string(), |(name, _)| name.clone())
    }

    pub fn forget_quotes(&mut self) {
        self.quotes.clear();
    }

    /// Read once, since a file may be edited while its program runs.
    pub fn quote(&mut self, place: Place) -> Option<String> {
        if !self.quotes.contains_key(&place) {
            let SiteName { file: path, line, .. } = self.locate(place);
            let skipped = line.checked_sub(1)? as usize;
            let text: Box<dyn BufRead> = match self.cells.get(&path) {
                Some((_, text)) => Box::new(text.as_bytes()),
                None => Box::new(BufReader::new(File::open(path).ok()?)),
            };
            let line = text.split(b'\n').nth(skipped)?.ok()?;
            self.quotes.insert(place, String::from_utf8_lossy(&line).trim().chars().take(MAX_QUOTE_LENGTH).collect());
        }
        self.quotes.get(&place).cloned()
    }
}
