//! `account.json`: the text and curves of an analysis. The log may have been deleted, so `report` works from this.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Axis, Exit, Layer, Verdict};
use crate::recording::{MANIFEST, folder_of};
use crate::report::chart::Trace;
use crate::report::document::{Block, Grid, plain};
use crate::report::{page, with_paths};
use crate::util::files::read_json;

pub const ACCOUNT: &str = "account.json";

#[derive(Serialize, Deserialize)]
pub struct Account {
    /// The log's file name.
    pub log: String,
    pub read_as: String,
    /// What was skipped or assumed.
    pub about: Vec<String>,
    pub series: Vec<SeriesAccount>,
}

#[derive(Serialize, Deserialize)]
pub struct SeriesAccount {
    pub name: String,
    pub verdict: Verdict,
    pub layer: Option<Layer>,
    /// The result in a few words, for a chart.
    pub outcome: String,
    /// Growth, detection limit, peak and samples.
    pub figures: [Option<String>; 4],
    pub remarks: Vec<String>,
    /// A sentence about a flat verdict, for the page. The terminal shows only the table row.
    pub assurance: Option<String>,
    #[serde(rename = "per", serialize_with = "Axis::serialize_unit")]
    pub axis: Axis,
    pub has_unit: bool,
    pub trace: Trace,
}

impl Account {
    /// The analysis's folder, if `path` is that folder or a file in it. Two files are checked, as one may be damaged.
    pub fn folder_at(path: &Path) -> Option<PathBuf> {
        let has_key = |file: PathBuf, key: &str| read_json::<Value>(&file).is_ok_and(|json| json.get(key).is_some());
        let is_analysis = |folder: &PathBuf| {
            folder.join(ACCOUNT).is_file() && has_key(folder.join("summary.json"), "log_format")
                || has_key(folder.join(MANIFEST), "analyzed")
        };
        Some(folder_of(path)).filter(is_analysis)
    }

    pub fn open(folder: &Path) -> Result<Account> {
        read_json(&folder.join(ACCOUNT)).with_context(|| {
            let manifest: Value = read_json(&folder.join(MANIFEST)).unwrap_or_default();
            let log = manifest["analyzed"].as_str().unwrap_or("the log");
            format!("this analysis cannot be opened; run `torchleak analyze` on {log} again")
        })
    }

    pub fn write_page(&self, folder: &Path) -> Result<()> {
        page::of_log(self).save(folder)
    }

    pub fn exit(&self) -> Exit {
        self.series.iter().map(|series| series.verdict.exit()).max().unwrap_or(Exit::NoAnswer)
    }

    pub fn table(&self) -> Grid {
        let row = |series: &SeriesAccount| {
            let [growth, limit, peak, samples] = series.figures.clone().map(plain);
            let layer = plain(series.layer.map(|layer| layer.to_string()));
            [plain(series.name.clone()), series.verdict.cell(), layer, growth, limit, peak, samples]
        };
        let headings = ["series", "verdict", "layer", "growth", "detection limit", "peak", "samples"];
        Grid::new(headings, 3..7, self.series.iter().map(row))
    }

    pub fn reading(&self) -> Block {
        let title = format!("Read as {}", self.read_as);
        if self.about.is_empty() { Block::Paragraph(title + ".") } else { Block::Remarks(title, self.about.clone()) }
    }

    pub fn render(&self, folder: &Path) -> String {
        let mut blocks = vec![Block::Table(self.table())];
        blocks.extend(self.series.iter().filter_map(|series| Block::remarks(&series.name, series.remarks.clone())));
        blocks.push(self.reading());
        with_paths(blocks, "Results", folder)
    }
}
