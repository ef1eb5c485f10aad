//! Everything that is made from recordings: summaries, tables, plots and CI formats.

pub mod analysis;
mod bisection;
pub mod ci;
mod comparison;
pub mod document;
mod exit;
mod gpu;
mod plot;
mod remarks;
mod summary;
mod table;
mod watched;

use std::path::Path;

use anyhow::Result;

pub use bisection::probe_line;
pub use exit::Exit;
pub use summary::{CaseSummary, Status, Summary};
pub use table::render;

use crate::recording::{CaseEntry, FORMAT, Recording, Run, gaps, write_json};

/// Judges the run in this folder, and writes its `summary.json` and plots. The other shards of its matrix
/// count as missing only if it `should_be_whole`.
pub fn write(folder: &Path, should_be_whole: bool) -> Result<Summary> {
    let run = Run::open(folder)?;
    let mut plots = plot::Plots::new(&run);
    let mut summary = judge(&run, |entry, case, recording| plots.add(entry, case, recording))?;
    summary.gaps.retain(|_| should_be_whole);
    plots.finish()?;
    write_json(&folder.join("summary.json"), &summary)?;
    Ok(summary)
}

/// Shows each case to `visit` while its recording is loaded.
pub fn judge(run: &Run, mut visit: impl FnMut(&CaseEntry, &CaseSummary, &Recording) -> Result<()>) -> Result<Summary> {
    let manifest = &run.manifest;
    let mut cases = Vec::new();
    for entry in &manifest.cases {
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
        is_empty_shard,
    })
}
