//! The files of a comparison. Its recordings may have been moved or deleted, so `report` works from these.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::analysis::compare::{Change, Comparison, Metric, Outcome};
use crate::judge::CaseSummary;
use crate::recording::{FORMAT, Recording, folder_of};
use crate::report::chart::{Traces, traces};
use crate::report::document::{Block, for_terminal, markdown};
use crate::report::{page, with_paths};
use crate::util::files::{read_json, write_json, write_text};

pub const COMPARISON: &str = "compare.json";
const MARKDOWN: &str = "compare.md";
const CURVES: &str = "curves.json";
/// Once this many cases are drawn, only those whose memory changed are added. This keeps the page small enough to attach.
const MAX_UNCHANGED_DRAWN: usize = 5;
const MAX_DRAWN: usize = 80;

/// `curves.json`, written when two recordings are compared. A comparison that measures keeps whole recordings.
#[derive(Default, Serialize, Deserialize)]
pub struct Overlays(pub Vec<Overlay>);

/// One case, on both sides.
#[derive(Serialize, Deserialize)]
pub struct Overlay {
    /// The change in the case's leak.
    pub change: Change,
    pub sides: [Traces; 2],
}

impl Overlays {
    pub fn add(&mut self, changes: &[Change], sides: [(&CaseSummary, &Recording); 2]) {
        let is_unchanged =
            changes.iter().all(|change| change.outcome == Outcome::Unchanged || change.metric == Metric::Time);
        let room = if is_unchanged { MAX_UNCHANGED_DRAWN } else { MAX_DRAWN };
        if let Some(change) = changes.first().filter(|first| first.metric == Metric::Leak && self.0.len() < room) {
            self.0.push(Overlay {
                change: change.clone(),
                sides: sides.map(|(case, recording)| traces(case, recording)),
            });
        }
    }

    pub fn open(folder: &Path) -> Result<Overlays> {
        read_json(&folder.join(CURVES))
    }

    fn save(&self, folder: &Path) -> Result<()> {
        write_text(&folder.join(CURVES), &serde_json::to_string(self)?)
    }
}

impl Comparison {
    /// The comparison's folder, if `path` is that folder or a file in it. It takes two of its files, because a
    /// `compare.json` alone may be a copy that the user keeps among runs.
    pub fn folder_at(path: &Path) -> Option<PathBuf> {
        Some(folder_of(path)).filter(|folder| {
            [COMPARISON, MARKDOWN, CURVES].iter().filter(|name| folder.join(name).is_file()).count() > 1
        })
    }

    pub fn open(folder: &Path) -> Result<Comparison> {
        let path = folder.join(COMPARISON);
        let format = read_json::<serde_json::Value>(&path)?["format"].as_u64().unwrap_or_default();
        if format > u64::from(FORMAT) {
            bail!("{} is in format {format}, from a newer torchleak; update torchleak to open it", path.display());
        }
        read_json(&path)
    }

    /// Writes `compare.json` and `compare.md`.
    pub fn save(&self, folder: &Path) -> Result<()> {
        write_json(&folder.join(COMPARISON), self)?;
        let head = [Block::Heading(1, "torchleak compare".into())].into_iter().chain(self.warning_block());
        write_text(&folder.join(MARKDOWN), &markdown(&Vec::from_iter(head.chain(self.blocks()))))
    }

    /// All files of a comparison of two recordings.
    pub fn save_with(&self, overlays: &Overlays, folder: &Path) -> Result<()> {
        self.save(folder).and_then(|()| overlays.save(folder)).and_then(|()| self.write_page(overlays, folder))
    }

    /// The page of a comparison of two recordings.
    pub fn write_page(&self, overlays: &Overlays, folder: &Path) -> Result<()> {
        page::of_recordings(self, overlays).save(folder)
    }

    pub fn render(&self, folder: Option<&Path>) -> String {
        folder.map_or_else(|| for_terminal(&self.blocks()), |folder| with_paths(self.blocks(), "Results", folder))
    }
}
