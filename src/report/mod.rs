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
pub use comparison::{COMPARISON, Overlays};
pub use exit::Exit;
pub use page::PAGE;
pub use summary::{CaseSummary, Status, Summary};
pub use table::render;

use crate::compare::Comparison;
use crate::recording::{CaseEntry, FORMAT, LiveFolder, Recording, Run, write_json};

/// Judges the run, and writes its `summary.json`, plots and page, which begins with the `comparison` if there is one.
/// The other shards of its matrix count as missing only if it `should_be_whole`.
///
/// The summary comes even if they cannot be written: a full disk should not cost the verdicts.
pub fn write_run(run: &Run, should_be_whole: bool, comparison: Option<&Comparison>) -> (Summary, Result<()>) {
    let (mut plots, mut details, mut drawn) = (plot::Plots::new(run), Vec::new(), Ok(()));
    let mut summary = judge(run, |entry, case, recording| {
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
    let summary = judge(run, |entry, case, recording| details.push(page::Detail::new(entry, case, recording)));
    let saved = page::of_run(&run.manifest, &summary, &details, comparison).save(folder);
    (Summary { run_dir: folder.display().to_string(), ..summary }, saved)
}

/// Shows each case to `visit` while its recording is loaded. Of a case with a history, that is the latest.
pub fn judge(run: &Run, mut visit: impl FnMut(&CaseEntry, &CaseSummary, &Recording)) -> Summary {
    let manifest = &run.manifest;
    let mut cases = Vec::new();
    let history = history::gather(run);
    let superseded: HashSet<_> = history.iter().flat_map(history::History::superseded).collect();
    for entry in manifest.cases.iter().filter(|entry| !superseded.contains(entry.folder.as_str())) {
        let (recording, source) = (run.load(entry), &manifest.scenarios[entry.scenario].source);
        let case = CaseSummary::new(&recording, &recording.curves(), source, manifest.machine_of(entry), &entry.folder);
        visit(entry, &case, &recording);
        cases.push(case);
    }
    let is_empty_shard = !manifest.shares.is_empty() && manifest.shares.iter().all(|share| share.cases_planned == 0);
    Summary { gaps: manifest.gaps(), history, is_empty_shard, ..Summary::of(&run.path, cases) }
}

/// Of a watched program whose recordings did not reach its folder.
pub fn judge_unsaved(folder: &LiveFolder, recordings: &[Recording]) -> Summary {
    let (source, machine) = (&folder.manifest.scenarios[0].source, &folder.manifest.machine);
    let case = |recording: &Recording| CaseSummary::new(recording, &recording.curves(), source, machine, "");
    Summary::of(&folder.path, recordings.iter().map(case).collect())
}

impl Summary {
    fn of(folder: &Path, cases: Vec<CaseSummary>) -> Summary {
        let run_dir = folder.display().to_string();
        Summary { format: FORMAT, run_dir, cases, gaps: Vec::new(), history: Vec::new(), is_empty_shard: false }
    }
}
