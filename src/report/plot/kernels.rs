//! The kernels that take the most time, as bars.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Drawn, Figure, PALETTE, label, save, text_style};
use crate::judge::CaseSummary;
use crate::recording::Recording;
use crate::util::units;

const KERNELS_SHOWN: usize = 12;
const WIDTH: u32 = 900;
const TITLE_HEIGHT: i32 = 48;
const ROW_HEIGHT: i32 = 26;
const BARS_START: i32 = 330;
const LONGEST_BAR: f64 = 380.0;

/// The node behind the engine's own share of a backward step, which is counted with that node.
pub fn backward_node(kernel: &str) -> Option<&str> {
    kernel.strip_prefix("autograd::engine::evaluate_function: ")
}

pub fn kernels(folder: &Path, case: &CaseSummary, recording: &Recording) -> Result<()> {
    let Some(iterations) = recording.facts.profiled_iterations.filter(|_| !recording.kernels.is_empty()) else {
        return Ok(());
    };
    let mut by_name: IndexMap<&str, (f64, f64)> = IndexMap::new();
    for kernel in &recording.kernels {
        let name = backward_node(&kernel.kernel);
        let (seconds, calls) = by_name.entry(name.unwrap_or(&kernel.kernel)).or_default();
        *seconds += kernel.own_seconds() / iterations as f64;
        *calls += if name.is_some() { 0.0 } else { kernel.calls as f64 / iterations as f64 };
    }
    by_name.sort_by(|_, a, _, b| b.0.total_cmp(&a.0));
    by_name.truncate(KERNELS_SHOWN);
    let place = if case.device.is_gpu() { " on the GPU" } else { "" };
    let title =
        format!("{}: self time{place} per iteration", label(&format!("{}/{}", case.scenario, case.variant), 50));
    save(&KernelFigure { title, by_name }, folder, "kernels")
}

struct KernelFigure<'a> {
    title: String,
    /// Seconds and calls for each iteration, longest first.
    by_name: IndexMap<&'a str, (f64, f64)>,
}

impl Figure for KernelFigure<'_> {
    fn size(&self) -> (u32, u32) {
        (WIDTH, (TITLE_HEIGHT + ROW_HEIGHT * self.by_name.len() as i32 + 10) as u32)
    }

    fn draw<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Drawn<B> {
        area.draw_text(&self.title, &text_style(20), (20, 12))?;
        let longest = self.by_name.values().map(|(seconds, _)| *seconds).fold(f64::MIN_POSITIVE, f64::max);
        let text = |side: HPos| text_style(15).pos(Pos::new(side, VPos::Center));
        for (row, (name, (seconds, calls))) in (0..).zip(&self.by_name) {
            let middle = TITLE_HEIGHT + ROW_HEIGHT * row + ROW_HEIGHT / 2;
            let end = BARS_START + (seconds / longest * LONGEST_BAR).ceil() as i32;
            area.draw_text(&label(name, 40), &text(HPos::Right), (BARS_START - 10, middle))?;
            area.draw(&Rectangle::new([(BARS_START, middle - 9), (end, middle + 9)], PALETTE[0].filled()))?;
            let calls = (calls * 100.0).round() / 100.0;
            let figures =
                format!("{} in {calls} call{}", units::seconds(*seconds), if calls == 1.0 { "" } else { "s" });
            area.draw_text(&figures, &text(HPos::Left), (end + 8, middle))?;
        }
        Ok(())
    }
}
