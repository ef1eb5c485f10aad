//! One series of a log, with the line that its rate stands for.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::axes::Axes;
use super::{Drawn, Figure, PALETTE, label, save, text_style};
use crate::report::curve::meaning;
use crate::report::log::SeriesAccount;
use crate::util::units;

const SIZE: (u32, u32) = (900, 440);
const HEAD_HEIGHT: u32 = 68;
/// The vertical axis covers at least this share of the peak, so that a level curve looks level.
const MIN_RANGE: f64 = 0.002;

struct LogFigure<'a> {
    title: &'a str,
    series: &'a SeriesAccount,
}

pub fn log_series(folder: &Path, title: &str, series: &SeriesAccount) -> Result<()> {
    save(&LogFigure { title, series }, folder, "memory")
}

impl Figure for LogFigure<'_> {
    fn size(&self) -> (u32, u32) {
        SIZE
    }

    fn draw<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Drawn<B> {
        let (series, curve, fitted) = (self.series, &self.series.trace.points, self.series.trace.leak_fit());
        let (head, body) = area.split_vertically(HEAD_HEIGHT);
        head.draw_text(&label(self.title, 78), &text_style(22), (20, 12))?;
        let layer = series.layer.map(|layer| format!(" ({layer}: {})", meaning(layer)));
        let colour = if fitted.is_some() { PALETTE[1] } else { PALETTE[0] };
        head.draw(&PathElement::new([(24, 52), (50, 52)], colour.stroke_width(4)))?;
        head.draw_text(&format!("{}{}", series.outcome, layer.unwrap_or_default()), &text_style(16), (58, 44))?;

        let values = || curve.iter().chain(fitted.iter().flatten()).map(|point| point.bytes);
        let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        let unit = if series.has_unit { units::byte_unit(high) } else { ("no unit given", 1.0) };
        let margin = ((high - low) * 0.06)
            .max(if fitted.is_some() { 0.0 } else { high.abs() * MIN_RANGE })
            .max(high.abs() * 1e-9)
            .max(1e-5 * unit.1);
        let (first, last) = (curve[0].at, curve[curve.len() - 1].at);
        let along = first..last.max(first + 1e-3_f64.max(first.abs() * 1e-9));
        let axes = Axes { axis: series.axis, along, sizes: low - margin..high + margin, unit };
        axes.draw(ChartBuilder::on(&body).y_label_area_size(96), |chart| {
            let placed = |point| axes.place(point);
            chart.draw_series(LineSeries::new(fitted.iter().flatten().map(placed), PALETTE[1].stroke_width(6)))?;
            chart.draw_series(LineSeries::new(curve.iter().map(placed), PALETTE[0].stroke_width(2))).map(drop)
        })
    }
}
