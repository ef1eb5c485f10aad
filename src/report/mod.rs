//! Everything that is made from recordings: summaries, tables, plots, the page and CI formats.

mod bisection;
mod chart;
pub mod ci;
mod comparison;
mod detail;
pub mod document;
pub mod export;
mod gpu;
mod history;
mod json;
pub mod log;
mod page;
mod plot;
mod program;
mod remarks;
mod table;
mod words;

use std::path::Path;

use anyhow::Result;

pub use bisection::show_probe;
pub use comparison::{COMPARISON, Overlays};
pub use json::merged;
pub use page::PAGE;
pub use table::render;

use crate::analysis::Summary;
use crate::analysis::compare::Comparison;
use crate::recording::Run;
use crate::util::files::write_json;
use detail::{CaseView, Detail};
use document::Block;

/// Writes the run's `summary.json`, plots and page. The page starts with the `comparison`, if there is one.
/// Other shards of the run's matrix count as missing only if it `should_be_whole`.
///
/// The summary is returned even if writing fails, so that a full disk does not lose the verdicts.
pub fn write_run(run: &Run, should_be_whole: bool, comparison: Option<&Comparison>) -> (Summary, Result<()>) {
    let (mut summary, details) = load(run);
    summary.gaps.retain(|_| should_be_whole);
    let cases = views(&summary, &details);
    let saved = plot::write_run(run, &cases)
        .and_then(|()| write_json(&run.path.join("summary.json"), &summary))
        .and_then(|()| page::of_run(&run.manifest, &summary, &cases, comparison).save(&run.path));
    (summary, saved)
}

/// Like `write_run`, but fails if anything cannot be written.
pub fn write(folder: &Path, should_be_whole: bool) -> Result<Summary> {
    let (summary, saved) = write_run(&Run::open(folder)?, should_be_whole, None);
    saved.map(|()| summary)
}

/// Like `write_run`, but writes only the page, into `folder`.
pub fn write_page(run: &Run, folder: &Path, comparison: Option<&Comparison>) -> (Summary, Result<()>) {
    let (summary, details) = load(run);
    let saved = page::of_run(&run.manifest, &summary, &views(&summary, &details), comparison).save(folder);
    (Summary { run_dir: folder.display().to_string(), ..summary }, saved)
}

/// The blocks for the terminal, followed by where the page and the other results are.
fn with_paths(mut blocks: Vec<Block>, label: &str, folder: &Path) -> String {
    let page = folder.join(PAGE);
    blocks.extend(page.is_file().then(|| Block::Paragraph(format!("Page: {}", page.display()))));
    blocks.push(Block::Paragraph(format!("{label}: {}", folder.display())));
    document::for_terminal(&blocks)
}

fn load(run: &Run) -> (Summary, Vec<Detail>) {
    let mut details = Vec::new();
    (Summary::of_run(run, |entry, case, recording| details.push(Detail::new(entry, case, recording))), details)
}

fn views<'a>(summary: &'a Summary, details: &'a [Detail]) -> Vec<CaseView<'a>> {
    summary.cases.iter().zip(details).map(|(summary, detail)| CaseView { summary, detail }).collect()
}
