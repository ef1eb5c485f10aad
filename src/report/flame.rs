//! Flame graphs, as the folded stacks that speedscope, inferno and flamegraph.pl open.

use std::path::Path;

use anyhow::Result;

use crate::judge::{Allocation, CaseSummary};
use crate::model::{AtPeak, Frame};
use crate::util::files::write_text;

/// Outermost first.
fn folded(frames: impl Iterator<Item = String>, bytes: i64) -> String {
    let inert = |frame: String| frame.replace(';', ",").replace(char::is_control, " ");
    format!("{} {bytes}\n", Vec::from_iter(frames.filter(|frame| !frame.is_empty()).map(inert)).join(";"))
}

fn at_peak(site: &AtPeak) -> String {
    let line = site.code.as_ref().map_or(site.place(), |code| format!("{}: {code}", site.place()));
    folded([site.layer.to_string(), site.file.clone(), line, site.operator.clone()].into_iter(), site.bytes)
}

fn of_growth(Allocation { stack, op, growth, .. }: &Allocation) -> String {
    let call = |Frame { file, line, function, .. }: &Frame| {
        let place = super::detail::label(file, *line);
        function.as_ref().map_or(place.clone(), |function| format!("{function} ({place})"))
    };
    folded([growth.layer.to_string()].into_iter().chain(stack.iter().rev().map(call)).chain(op.clone()), growth.bytes)
}

pub fn write(folder: &Path, case: &CaseSummary) -> Result<()> {
    let peak = String::from_iter(case.memory.peaks.iter().flat_map(|peak| &peak.peak.sites).map(at_peak));
    let growth = String::from_iter(case.memory.allocated_at.iter().map(of_growth));
    let mut files = [("peak.folded", peak), ("growth.folded", growth)].into_iter().filter(|(_, text)| !text.is_empty());
    files.try_for_each(|(name, text)| write_text(&folder.join(name), text.trim_end()))
}
