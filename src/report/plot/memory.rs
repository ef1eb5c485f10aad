//! Memory over iterations or time: a panel for each layer, a line for each case.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::axes::Axes;
use super::{Drawn, Figure, PALETTE, label, save, text_style};
use crate::judge::CaseSummary;
use crate::model::{Axis, Layer, Placement, Verdict};
use crate::recording::Curves;
use crate::report::curve::{Trace, close_up, dots, layers, meaning, outcome};
use crate::util::units;

const WIDTH: u32 = 1100;
const PANEL_HEIGHT: u32 = 270;
const TITLE_HEIGHT: u32 = 44;
const LEGEND_ROW_HEIGHT: u32 = 22;
const COLUMNS: usize = 2;

#[derive(Clone)]
pub struct Series {
    label: String,
    is_simulated: bool,
    /// The one behind its verdict.
    growing: Option<Layer>,
    pub axis: Axis,
    curves: Curves,
    /// Where its leak was measured from.
    leak_from: Option<f64>,
}

impl Series {
    pub fn new(case: &CaseSummary, curves: &Curves, names_build: bool) -> Series {
        let axis = case.axis;
        let build = if names_build { format!(" on {}", label(&case.build, 24)) } else { String::new() };
        Series {
            label: format!("{}{build}: {}", label(&case.variant, 28), outcome(case)),
            growing: case.memory.layer(),
            leak_from: (case.memory.trend().window.filter(|_| case.memory.verdict == Some(Verdict::Leak)))
                .map(|(from, _)| from as f64 * axis.step()),
            is_simulated: case.device == Placement::Simulated,
            axis,
            curves: curves.iter().map(|(layer, points)| (*layer, Trace::new(points, None, axis).points)).collect(),
        }
    }

    /// Its leak alone, if that is too slight to be seen in its layer's panel.
    fn close_up(&self) -> Option<Series> {
        let later = close_up(self.curves.get(&self.growing?)?, self.leak_from?)?;
        Some(Series { curves: Curves::from([(self.growing?, later)]), ..self.clone() })
    }
}

/// The series must be counted against the same thing.
pub fn memory(folder: &Path, name: &str, title: &str, series: &[Series]) -> Result<()> {
    let layers = layers(|layer| series.iter().any(|series| series.curves.contains_key(layer)));
    let close_up = if let [only] = series { only.close_up() } else { None };
    save(&MemoryFigure { title, series, layers, close_up }, folder, name)
}

struct MemoryFigure<'a> {
    title: &'a str,
    series: &'a [Series],
    layers: Vec<Layer>,
    /// It gets a last panel.
    close_up: Option<Series>,
}

impl MemoryFigure<'_> {
    fn head_height(&self) -> u32 {
        TITLE_HEIGHT + LEGEND_ROW_HEIGHT * self.series.len().div_ceil(COLUMNS) as u32
    }

    fn panels(&self) -> usize {
        self.layers.len() + self.close_up.iter().len()
    }

    fn rows(&self) -> usize {
        self.panels().div_ceil(COLUMNS)
    }

    /// Many series are builds in order, which a ramp shows better than a palette that repeats.
    fn colour(&self, index: usize) -> RGBColor {
        match self.series.len() {
            count if count <= PALETTE.len() => PALETTE[index],
            count => {
                let (red, green, blue) = HSLColor(0.75 * (1.0 - index as f64 / (count - 1) as f64), 0.75, 0.42).rgb();
                RGBColor(red, green, blue)
            }
        }
    }

    fn draw_head<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Drawn<B> {
        area.draw_text(&label(self.title, 95), &text_style(22), (20, 12))?;
        for (index, series) in self.series.iter().enumerate() {
            let x = 24 + (index % COLUMNS) as i32 * (WIDTH as i32 / COLUMNS as i32);
            let y = (TITLE_HEIGHT + LEGEND_ROW_HEIGHT * (index / COLUMNS) as u32) as i32;
            area.draw(&PathElement::new([(x, y + 8), (x + 26, y + 8)], self.colour(index).stroke_width(4)))?;
            area.draw_text(&series.label, &text_style(16), (x + 34, y))?;
        }
        Ok(())
    }

    fn draw_panel<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        layer: Layer,
        close_up: Option<&Series>,
    ) -> Drawn<B> {
        let all = close_up.map_or(self.series, std::slice::from_ref);
        let points = || all.iter().filter_map(|series| series.curves.get(&layer)).flatten();
        let axis = all[0].axis;
        let last = points().map(|point| point.at).fold(axis.step(), f64::max);
        let first = close_up.and_then(|series| series.leak_from).unwrap_or(0.0);
        let highest = points().map(|point| point.bytes).fold(1.0, f64::max);
        let is_simulated = layer == Layer::DeviceTensor && all.iter().any(|series| series.is_simulated);
        let what = close_up.map_or(meaning(layer), |_| "after warm-up");
        let caption = format!("{layer}: {what}{}", if is_simulated { " (simulated)" } else { "" });

        // A small leak on a large base should not look level.
        let lowest = points().map(|point| point.bytes).fold(highest, f64::min);
        let is_zoomed = matches!(all, [only] if only.growing == Some(layer)) && lowest > highest / 2.0;
        let base = if is_zoomed { lowest.min(highest - 1.0) } else { lowest.min(0.0) };
        let range = highest - base;
        let unit = units::byte_unit(highest.min(range * 100.0));
        let axes = Axes { axis, along: first..last, sizes: base - 0.03 * range..highest + 0.05 * range, unit };
        axes.draw(
            ChartBuilder::on(area).caption(caption, text_style(17)).y_label_area_size(if is_zoomed { 96 } else { 62 }),
            |chart| {
                for (index, series) in all.iter().enumerate() {
                    let line = series.curves.get(&layer).into_iter().flatten().map(|point| axes.place(point));
                    chart.draw_series(LineSeries::new(line, self.colour(index).stroke_width(2)))?;
                }
                for (index, series) in all.iter().enumerate() {
                    let dots = dots(series.curves.get(&layer).map_or(&[][..], Vec::as_slice), index, all.len());
                    chart.draw_series(
                        dots.map(|point| Circle::new(axes.place(point), 4, self.colour(index).filled())),
                    )?;
                }
                Ok(())
            },
        )
    }
}

impl Figure for MemoryFigure<'_> {
    fn size(&self) -> (u32, u32) {
        (WIDTH, self.head_height() + PANEL_HEIGHT * self.rows() as u32)
    }

    fn draw<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Drawn<B> {
        let (head, body) = area.split_vertically(self.head_height());
        self.draw_head(&head)?;
        let panels = body.split_evenly((self.rows(), self.panels().clamp(1, COLUMNS)));
        let last = self.close_up.iter().filter_map(|series| Some((series.growing?, Some(series))));
        let contents = self.layers.iter().map(|layer| (*layer, None)).chain(last);
        panels.iter().zip(contents).try_for_each(|(panel, (layer, close_up))| self.draw_panel(panel, layer, close_up))
    }
}
