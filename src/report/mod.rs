//! Everything that is made from recordings: summaries, tables, plots, the page and CI formats.

pub mod analysis;
mod bisection;
pub mod ci;
mod comparison;
mod curve;
pub mod document;
mod exit;
mod gpu;
mod history;
mod page;
mod plot;
mod remarks;
mod summary;
mod table;
mod watched;

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

pub use bisection::probe_line;
pub use exit::Exit;
pub use page::PAGE;
pub use summary::{CaseSummary, Status, Summary};
pub use table::render;

use crate::recording::{CaseEntry, FORMAT, Recording, Run, gaps, write_json};

/// Judges the run in this folder, and writes its `summary.json`, plots and page. The other shards of its matrix
/// count as missing only if it `should_be_whole`.
pub fn write(folder: &Path, should_be_whole: bool) -> Result<Summary> {
    let run = Run::open(folder)?;
    let (mut plots, mut details) = (plot::Plots::new(&run), Vec::new());
    let mut summary = judge(&run, |entry, case, recording| {
        details.push(page::Detail::new(entry, case, recording));
        plots.add(entry, case, recording)
    })?;
    summary.gaps.retain(|_| should_be_whole);
    plots.finish()?;
    write_json(&folder.join("summary.json"), &summary)?;
    page::of_run(&run.manifest, &summary, &details).save(folder)?;
    Ok(summary)
}

/// Writes the run's page into `folder`, and nothing else.
pub fn write_page(run: &Run, folder: &Path) -> Result<Summary> {
    let mut details = Vec::new();
    let summary = judge(run, |entry, case, recording| {
        details.push(page::Detail::new(entry, case, recording));
        Ok(())
    })?;
    page::of_run(&run.manifest, &summary, &details).save(folder)?;
    Ok(Summary { run_dir: folder.display().to_string(), ..summary })
}

/// Shows each case to `visit` while its recording is loaded. Of a case with a history, that is the latest.
pub fn judge(run: &Run, mut visit: impl FnMut(&CaseEntry, &CaseSummary, &Recording) -> Result<()>) -> Result<Summary> {
    let manifest = &run.manifest;
    let mut cases = Vec::new();
    let history = history::gather(run)?;
    let superseded: HashSet<_> = history.iter().flat_map(history::History::superseded).collect();
    for entry in manifest.cases.iter().filter(|entry| !superseded.contains(entry.folder.as_str())) {
        let (recording, source) = (run.load(entry)?, &manifest.scenarios[entry.scenario].source);
        let case = CaseSummary::new(&recording, &recording.curves(), source, manifest.machine_of(entry), &entry.folder);
        visit(entry, &case, &recording)?;
        cases.push(case);
    }
    let is_empty_shard = !manifest.shares.is_empty() && manifest.shares.iter().all(|share| share.cases_planned == 0);
    Ok(Summary {
        format: FORMAT,
        run_dir: run.path.display().to_string(),
        cases,
        gaps: gaps(&manifest.shares),
        history,
        is_empty_shard,
    })
}
