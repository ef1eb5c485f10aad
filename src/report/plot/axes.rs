//! The axes of a plot of memory.

use std::ops::Range;

use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::{Drawn, GRID, INK, text_style};
use crate::model::{Axis, Point};
use crate::util::units;

pub type Chart<'a, B> = ChartContext<'a, B, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub struct Axes {
    pub axis: Axis,
    pub along: Range<f64>,
    pub sizes: Range<f64>,
    /// Its name, and its size.
    pub unit: (&'static str, f64),
}

impl Axes {
    pub fn place(&self, point: &Point) -> (f64, f64) {
        (point.at / self.axis.chart_unit(self.along.end).1, point.bytes / self.unit.1)
    }

    /// Hands the chart to `draw_on`, for its lines.
    pub fn draw<'a, B: DrawingBackend>(
        &self,
        builder: &mut ChartBuilder<'a, '_, B>,
        draw_on: impl FnOnce(&mut Chart<'a, B>) -> Drawn<B>,
    ) -> Drawn<B> {
        let (left, bottom) = self.place(&Point { at: self.along.start, bytes: self.sizes.start });
        let (right, top) = self.place(&Point { at: self.along.end, bytes: self.sizes.end });
        let mut chart =
            builder.margin(10).margin_right(32).x_label_area_size(40).build_cartesian_2d(left..right, bottom..top)?;
        let whole_places = if !self.axis.is_time() { (right - left).clamp(1.0, 1e3) as usize + 1 } else { usize::MAX };
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(INK.mix(0.5))
            .label_style(text_style(14))
            .x_labels(whole_places.min(7))
            .y_labels(6)
            .x_label_formatter(&|at| if at.fract() == 0.0 && *at > 0.0 { units::count(*at as u64) } else { tick(*at) })
            .y_label_formatter(&|size| tick(*size))
            .x_desc(self.axis.chart_unit(self.along.end).0)
            .y_desc(self.unit.0)
            .draw()?;
        draw_on(&mut chart)
    }
}

/// An axis label, without the digits that rounding leaves behind.
fn tick(value: f64) -> String {
    format!("{}", (value * 1e6).round() / 1e6 + 0.0)
}
