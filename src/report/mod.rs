//! Everything that is made from recordings: summaries, tables, plots, the page and CI formats.

mod bisection;
mod chart;
pub mod ci;
mod comparison;
mod detail;
pub mod document;
pub mod export;
mod flame;
mod gpu;
mod history;
mod json;
pub mod log;
pub mod night;
mod page;
mod peak;
mod plot;
mod program;
mod remarks;
mod sweep;
mod table;
mod words;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use bisection::show_probe;
pub use comparison::{COMPARISON, Overlays};
pub use json::merged;
pub use page::PAGE;
pub use program::{headline, leak_so_far};
pub use sweep::SWEEP;
pub use table::render;

use crate::analysis::Summary;
use crate::analysis::compare::{Comparison, Live};
use crate::analysis::nightly::Problem;
use crate::recording::Run;
use crate::util::files::write_json;
use crate::workload::Ready;
use detail::{CaseView, Detail};
use document::Block;

/// Writes the run's `summary.json`, plots and page. The page starts with the `comparison`, if there is one.
///
/// The summary is returned even if writing fails, so that a full disk does not lose the verdicts.
pub fn write_run(run: &Run, should_be_whole: bool, comparison: Option<&Comparison>) -> (Summary, Result<()>) {
    summarize(run, should_be_whole, |summary, cases| {
        plot::write_run(run, cases)?;
        cases.iter().try_for_each(|case| flame::write(&run.path.join(&case.summary.folder), case.summary))?;
        write_json(&run.path.join("summary.json"), summary)?;
        page::of_run(&run.manifest, summary, cases, comparison, &[]).save(&run.path)
    })
}

/// Measures and writes a comparison. Returns it with its folder, and with whether all of it was saved.
pub fn compare_now(live: &Live, cases: &[[Ready; 2]], out: Option<&Path>) -> Result<(Comparison, PathBuf, Result<()>)> {
    let mut folder = live.create_folder(cases, out)?;
    let path = folder.path.clone();
    let (comparison, recorded) = live.measure(cases, &mut folder, |so_far| so_far.save(&path));
    let saved = recorded.and(comparison.save(&path));
    let saved = saved.and_then(|()| write_run(&Run::open(&path)?.accepting(live.accepted), false, Some(&comparison)).1);
    Ok((comparison, path, saved))
}

/// Like `write_run`, but writes only the page, into `folder`.
pub fn write_page(
    run: &Run,
    folder: &Path,
    comparison: Option<&Comparison>,
    problems: &[Problem],
) -> (Summary, Result<()>) {
    let (summary, saved) = summarize(run, true, |summary, cases| {
        page::of_run(&run.manifest, summary, cases, comparison, problems).save(folder)
    });
    (Summary { run_dir: folder.display().to_string(), ..summary }, saved)
}

/// The blocks for the terminal, followed by where the page and the other results are.
fn with_paths(mut blocks: Vec<Block>, label: &str, folder: &Path) -> String {
    let page = folder.join(PAGE);
    blocks.extend(page.is_file().then(|| Block::Paragraph(format!("Page: {}", page.display()))));
    blocks.push(Block::Paragraph(format!("{label}: {}", folder.display())));
    document::for_terminal(&blocks)
}

fn summarize<T>(run: &Run, should_be_whole: bool, write: impl FnOnce(&Summary, &[CaseView]) -> T) -> (Summary, T) {
    let mut details = Vec::new();
    let summary = Summary::of_run(run, should_be_whole, |entry, case, recording| {
        details.push(Detail::new(entry, case, recording))
    });
    let cases: Vec<_> =
        summary.cases.iter().zip(&details).map(|(summary, detail)| CaseView { summary, detail }).collect();
    let written = write(&summary, &cases);
    (summary, written)
}
