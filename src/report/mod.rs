//! Everything that is made from recordings: summaries, tables, plots, the page and CI formats.

mod bisection;
pub mod ci;
mod comparison;
mod curve;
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

use std::path::Path;

use anyhow::Result;

pub use bisection::show_probe;
pub use comparison::{COMPARISON, Overlays};
pub use page::PAGE;
pub use table::render;

use crate::analysis::Summary;
use crate::analysis::compare::Comparison;
use crate::recording::Run;
use crate::util::files::write_json;

/// Judges the run, and writes its `summary.json`, plots and page, which begins with the `comparison` if there is one.
/// The other shards of its matrix count as missing only if it `should_be_whole`.
///
/// The summary comes even if they cannot be written: a full disk should not cost the verdicts.
pub fn write_run(run: &Run, should_be_whole: bool, comparison: Option<&Comparison>) -> (Summary, Result<()>) {
    let (mut plots, mut details, mut drawn) = (plot::Plots::new(run), Vec::new(), Ok(()));
    let mut summary = Summary::of_run(run, |entry, case, recording| {
        details.push(page::Detail::new(entry, case, recording));
        if drawn.is_ok() {
            drawn = plots.add(entry, case, recording);
        }
    });
    summary.gaps.retain(|_| should_be_whole);
    let saved = drawn.and_then(|()| {
        plots.finish()?;
        write_json(&run.path.join("summary.json"), &summary)?;
        page::of_run(&run.manifest, &summary, &details, comparison).save(&run.path)
    });
    (summary, saved)
}

/// Like `write_run`, for a caller that has no use for a summary that is not saved.
pub fn write(folder: &Path, should_be_whole: bool) -> Result<Summary> {
    let (summary, saved) = write_run(&Run::open(folder)?, should_be_whole, None);
    saved.map(|()| summary)
}

/// Like `write_run`, with the page alone, and into `folder`.
pub fn write_page(run: &Run, folder: &Path, comparison: Option<&Comparison>) -> (Summary, Result<()>) {
    let mut details = Vec::new();
    let summary =
        Summary::of_run(run, |entry, case, recording| details.push(page::Detail::new(entry, case, recording)));
    let saved = page::of_run(&run.manifest, &summary, &details, comparison).save(folder);
    (Summary { run_dir: folder.display().to_string(), ..summary }, saved)
}
