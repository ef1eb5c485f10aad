//! Renders charts and kernel times as picture files.

mod canvas;
mod run;

use std::path::Path;

use anyhow::Result;
use plotters::style::text_anchor::HPos;
use plotters::style::{Color, HSLColor, RGBColor};

pub use run::write_run;

use super::chart::{self, Chart, PALETTE_SIZE, Stroke, ramp_hue};
use canvas::{Pixel, Shape, label};

const GRID: RGBColor = RGBColor(225, 225, 225);
const BAND: RGBColor = RGBColor(243, 243, 240);
const FIT: RGBColor = RGBColor(255, 221, 160);
/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const PALETTE: [RGBColor; PALETTE_SIZE] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

const WIDTH: i32 = 1100;
const TITLE_HEIGHT: i32 = 48;
const LEGEND_ROW_HEIGHT: i32 = 22;
const COLUMNS: usize = 2;

fn colour(entry: usize, entries: usize) -> RGBColor {
    let Some(hue) = ramp_hue(entry, entries) else { return PALETTE[entry] };
    let (red, green, blue) = HSLColor(hue as f64 / 360.0, 0.75, 0.42).rgb();
    RGBColor(red, green, blue)
}

fn heading(text: &str) -> Shape {
    Shape::Text(label(text, 95), 22, HPos::Left, (20, 22))
}

/// Saves the charts as panels of one picture, below a title and a legend.
pub fn write_charts(folder: &Path, name: &str, title: &str, legend: &[String], charts: &[Chart]) -> Result<()> {
    let cell = |at: usize, (width, height): Pixel| ((at % COLUMNS) as i32 * width, (at / COLUMNS) as i32 * height);
    let mut shapes = vec![heading(title)];
    let fit = charts.iter().any(Chart::has_fit).then_some(("fitted line", FIT));
    let names = legend.iter().enumerate().map(|(entry, name)| (name.as_str(), colour(entry, legend.len())));
    let names = Vec::from_iter(names.chain(fit));
    for (at, (name, colour)) in names.iter().enumerate() {
        let (x, y) = cell(at, (WIDTH / COLUMNS as i32, LEGEND_ROW_HEIGHT));
        let y = y + TITLE_HEIGHT + 4;
        shapes.push(Shape::Line(vec![(x + 24, y), (x + 50, y)], colour.stroke_width(4)));
        shapes.push(Shape::Text((*name).into(), 16, HPos::Left, (x + 58, y)));
    }
    let top = TITLE_HEIGHT + LEGEND_ROW_HEIGHT * names.len().div_ceil(COLUMNS) as i32;
    let size = if charts.len() == 1 { (WIDTH, 400) } else { (WIDTH / COLUMNS as i32, 280) };
    for (at, chart) in charts.iter().enumerate() {
        let (x, y) = cell(at, size);
        shapes.extend(panel(chart, (x, top + y), size));
    }
    canvas::save(&shapes, (WIDTH, top + size.1 * charts.len().div_ceil(COLUMNS) as i32), folder, name)
}

fn panel(chart: &Chart, (x, y): Pixel, (width, height): Pixel) -> Vec<Shape> {
    // The margins hold the caption, the tick labels and the units.
    let (left, right) = (x + 36 + 7 * chart.y.widest_label() as i32, x + width - 32);
    let (top, bottom) = (y + 46, y + height - 48);
    let across = |share: f64| left + (share * f64::from(right - left)).round() as i32;
    let down = |share: f64| top + (share * f64::from(bottom - top)).round() as i32;
    let caption = format!("{}: {}", label(&chart.title, width as usize / 22), chart.note);
    let mut shapes = vec![
        Shape::Text(label(&caption, width as usize / 8), 17, HPos::Center, (x + width / 2, y + 12)),
        Shape::Text(chart.y.unit.clone(), 14, HPos::Right, (left - 8, top - 18)),
        Shape::Text(chart.x.unit.clone(), 14, HPos::Center, (across(0.5), bottom + 32)),
    ];
    if let Some((until, name)) = chart.band {
        shapes.push(Shape::Rectangle((left, top), (across(chart.x.share(until)), bottom), BAND));
        shapes.push(Shape::Text(name.into(), 13, HPos::Left, (left + 3, top - 10)));
    }
    for (value, text) in &chart.y.ticks {
        let y = down(1.0 - chart.y.share(*value));
        shapes.push(Shape::Line(vec![(left, y), (right, y)], GRID.into()));
        shapes.push(Shape::Text(text.clone(), 14, HPos::Right, (left - 8, y)));
    }
    for (value, text) in &chart.x.ticks {
        let x = across(chart.x.share(*value));
        shapes.push(Shape::Line(vec![(x, top), (x, bottom + 5)], GRID.into()));
        shapes.push(Shape::Text(label(text, 24), 14, HPos::Center, (x, bottom + 15)));
    }
    let mark = |(at, _): &(f64, _)| {
        Shape::Line([top, bottom].map(|y| (across(chart.x.share(*at)), y)).into(), PALETTE[3].stroke_width(2))
    };
    shapes.extend(chart.marks.iter().map(mark));
    // A fit is a wide pale line beneath the curves, since thin dashes on top of them are lost in a bitmap.
    let (fits, others): (Vec<_>, Vec<_>) = chart.lines.iter().partition(|line| line.stroke == Stroke::Fit);
    for line in fits.into_iter().chain(others) {
        let ((positions, is_dotted), colour) = (chart.layout(line), colour(line.entry, chart.entries));
        let pixels = Vec::from_iter(positions.iter().map(|(x, y)| (across(x / chart::WIDTH), down(y / chart::HEIGHT))));
        match line.stroke {
            _ if is_dotted => shapes.extend(pixels.into_iter().map(|at| Shape::Dot(at, colour))),
            Stroke::Fit => shapes.push(Shape::Line(pixels, FIT.stroke_width(7))),
            Stroke::WarmUp => shapes.push(Shape::Line(pixels, colour.mix(0.5).stroke_width(2))),
            _ => shapes.push(Shape::Line(pixels, colour.stroke_width(2))),
        }
    }
    shapes
}
