//! The pictures of a run: memory and kernel times for each case, and overlays for each scenario.

use std::path::Path;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use plotters::style::text_anchor::HPos;

use super::canvas::{self, Shape, label};
use super::{PALETTE, TITLE_HEIGHT, heading, write_charts};
use crate::recording::{Run, safe_name};
use crate::report::chart::{PALETTE_SIZE, memory};
use crate::report::detail::CaseView;
use crate::report::words::counted;
use crate::util::units;

const KERNELS_SHOWN: usize = 12;
const ROW_HEIGHT: i32 = 26;
const BARS_START: i32 = 330;
const LONGEST_BAR: f64 = 380.0;

pub fn write_run(run: &Run, cases: &[CaseView]) -> Result<()> {
    let mut scenarios = IndexMap::<_, Vec<_>>::new();
    for case in cases.iter().filter(|case| !case.detail.traces.is_empty()) {
        let folder = run.path.join(&case.summary.folder);
        write_memory(run, &folder, "memory", &[*case])?;
        write_kernels(&folder, case)?;
        scenarios.entry(case.detail.entry.scenario).or_default().push(*case);
    }
    scenarios.values().try_for_each(|cases| write_overlays(run, cases))
}

/// If one overlay would be too crowded, it shows only the last build, and each variant gets an overlay of its builds.
fn write_overlays(run: &Run, cases: &[CaseView]) -> Result<()> {
    let last = cases[cases.len() - 1].summary;
    let folder = run.path.join(Path::new(&last.folder).parent().unwrap_or(Path::new("")));
    let overlay = |name: &str, is_in: &dyn Fn(&CaseView) -> bool| {
        let chosen = cases.iter().copied().filter(|case| is_in(case) && case.summary.axis == last.axis);
        write_memory(run, &folder, name, &Vec::from_iter(chosen))
    };
    let variants: IndexSet<_> = cases.iter().map(|case| &case.summary.variant).collect();
    if cases.len() <= PALETTE_SIZE || variants.len() == 1 || variants.len() == cases.len() {
        return overlay("memory", &|_| true);
    }
    overlay("memory", &|case| case.summary.build == last.build)?;
    variants.iter().try_for_each(|&variant| {
        overlay(&format!("builds-{}", safe_name(variant)), &|case| case.summary.variant == *variant)
    })
}

fn write_memory(run: &Run, folder: &Path, name: &str, cases: &[CaseView]) -> Result<()> {
    let Some(first) = cases.first() else { return Ok(()) };
    let scenario = &run.manifest.scenarios[first.detail.entry.scenario];
    let title = scenario.title.iter().fold(scenario.source.name.clone(), |name, title| format!("{name}: {title}"));
    let entry = |case: &CaseView| {
        let build = (run.manifest.torch.len() > 1).then(|| format!(" on {}", label(&case.summary.build, 24)));
        format!("{}{}: {}", label(&case.summary.variant, 28), build.unwrap_or_default(), case.outcome())
    };
    write_charts(folder, name, &title, &Vec::from_iter(cases.iter().map(entry)), &memory::of_cases(cases, |_| true))
}

/// A bar for each of the slowest kernels, whichever lines called it.
fn write_kernels(folder: &Path, CaseView { summary, detail }: &CaseView) -> Result<()> {
    let mut by_name = IndexMap::<_, (f64, f64)>::new();
    for kernel in &detail.kernels {
        let (seconds, calls) = by_name.entry(&kernel.name).or_default();
        (*seconds, *calls) = (*seconds + kernel.self_seconds, *calls + kernel.calls);
    }
    by_name.sort_by(|_, a, _, b| b.0.total_cmp(&a.0));
    by_name.truncate(KERNELS_SHOWN);
    let Some((_, (longest, _))) = by_name.first() else { return Ok(()) };
    let place = if summary.device.is_gpu() { " on the GPU" } else { "" };
    let mut shapes = vec![heading(&format!("{}: self time{place} per iteration", label(&summary.title(), 50)))];
    for (row, (name, (seconds, calls))) in (0..).zip(&by_name) {
        let middle = TITLE_HEIGHT + ROW_HEIGHT * row + ROW_HEIGHT / 2;
        let end = BARS_START + (seconds / longest * LONGEST_BAR).ceil() as i32;
        let figures = format!("{} in {}", units::seconds(*seconds), counted((calls * 100.0).round() / 100.0, "call"));
        shapes.extend([
            Shape::Text(label(name, 40), 15, HPos::Right, (BARS_START - 10, middle)),
            Shape::Rectangle((BARS_START, middle - 9), (end, middle + 9), PALETTE[0]),
            Shape::Text(figures, 15, HPos::Left, (end + 8, middle)),
        ]);
    }
    canvas::save(&shapes, (900, TITLE_HEIGHT + ROW_HEIGHT * by_name.len() as i32 + 10), folder, "kernels")
}
