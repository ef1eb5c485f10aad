//! A line chart as inline SVG. Its lines stretch to any width, while its text keeps its size.

use std::fmt::Write;

use maud::{Markup, html};

use super::scale::Scale;
use crate::model::Point;

/// Lines are drawn in whole units of a box of this size.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 400.0;
/// A point this near to the line between its neighbours adds only bytes.
const TOLERANCE: f64 = 1.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Stroke {
    Curve,
    /// The part of a curve before its fit.
    WarmUp,
    Fit,
    Dots,
}

pub struct Line {
    pub stroke: Stroke,
    /// Its place in the legend.
    pub series: usize,
    pub points: Vec<Point>,
}

pub struct Chart {
    pub title: String,
    pub note: String,
    pub x: Scale,
    pub y: Scale,
    pub lines: Vec<Line>,
    /// How many the legend has.
    pub series: usize,
    /// Up to where the chart is shaded, and what to call that part.
    pub band: Option<(f64, &'static str)>,
    /// Upright lines, each with its class.
    pub marks: Vec<(f64, &'static str)>,
}

/// Many series are builds in order, which a ramp shows better than a palette that repeats.
pub fn colour(series: usize, count: usize) -> String {
    match count {
        ..=7 => format!("color:var(--c{series})"),
        _ => format!("color:hsl({} 70% var(--ramp))", 270 - 270 * series / (count - 1)),
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

impl Chart {
    pub fn markup(&self) -> Markup {
        let widest = self.y.ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0).max(3);
        html! {
            figure.chart {
                figcaption { b { (self.title) } " " span { (self.note) } }
                div style={ "padding-left:" (widest + 1) "ch" } {
                    svg role="img" aria-label={ (self.title) " in " (self.y.unit) " by " (self.x.unit) } {
                        (self.axes())
                        (self.lines())
                    }
                }
            }
        }
    }

    /// The lines alone, for a cell of a table.
    pub fn sparkline(&self) -> Markup {
        html! { svg.spark aria-hidden="true" { (self.lines()) } }
    }

    fn axes(&self) -> Markup {
        html! {
            @if let Some((until, name)) = self.band {
                rect.band width=(percent(self.x.share(until))) height="100%" {}
                text.tag x="3" y="-5" { (name) }
            }
            g.y {
                @for (value, label) in &self.y.ticks {
                    @let y = percent(1.0 - self.y.share(*value));
                    line x2="100%" y1=(y) y2=(y) {}
                    text x="-6" y=(y) { (label) }
                }
                text x="-6" y="-16" { (self.y.unit) }
            }
            g.x {
                @for (value, label) in &self.x.ticks { text x=(percent(self.x.share(*value))) y="100%" dy="17" { (label) } }
                text x="50%" y="100%" dy="33" { (self.x.unit) }
            }
        }
    }

    fn lines(&self) -> Markup {
        let class = |stroke| match stroke {
            Stroke::Curve => "curve",
            Stroke::WarmUp => "curve early",
            Stroke::Fit => "fit",
            Stroke::Dots => "dots",
        };
        html! {
            @for (at, tone) in &self.marks {
                @let x = percent(self.x.share(*at));
                line class={ "mark " (tone) } x1=(x) x2=(x) y2="100%" {}
            }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" {
                @for line in self.lines.iter().filter(|line| !line.points.is_empty()) {
                    @let is_coloured = self.series > 1;
                    path class=(class(line.stroke)) data-series=[is_coloured.then_some(line.series)]
                        style=[is_coloured.then(|| colour(line.series, self.series))] d=(self.path(line)) {}
                }
            }
        }
    }

    fn path(&self, line: &Line) -> String {
        let place = |point: &Point| (self.x.share(point.at) * WIDTH, (1.0 - self.y.share(point.bytes)) * HEIGHT);
        let places: Vec<_> = line.points.iter().map(place).collect();
        let is_dotted = line.stroke == Stroke::Dots || places.len() == 1;
        let mut path = String::new();
        for (x, y) in if is_dotted { places } else { simplified(&places) } {
            let start = if is_dotted || path.is_empty() { 'M' } else { ' ' };
            let _ =
                write!(path, "{start}{} {}{}", x.round() as i32, y.round() as i32, if is_dotted { "h0" } else { "" });
        }
        path
    }
}

/// Leaves out each point that a straight line passes anyway, so a steady leak takes two.
fn simplified(places: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mut kept = vec![places[0]];
    // The slopes from the last kept point that pass all points since.
    let (mut least, mut most) = (f64::MIN, f64::MAX);
    for pair in places.windows(2) {
        let (x, y) = pair[1];
        let slope_from = |from: (f64, f64), offset: f64| (y + offset - from.1) / (x - from.0).max(1e-9);
        let mut from = kept[kept.len() - 1];
        if !(least..=most).contains(&slope_from(from, 0.0)) {
            (from, least, most) = (pair[0], f64::MIN, f64::MAX);
            kept.push(from);
        }
        (least, most) = (least.max(slope_from(from, -TOLERANCE)), most.min(slope_from(from, TOLERANCE)));
    }
    kept.push(places[places.len() - 1]);
    kept
}

#[cfg(test)]
mod tests {
    use super::simplified;

    #[test]
    fn a_straight_stretch_shrinks_to_its_ends_and_a_spike_stays() {
        let place = |x: i32| (f64::from(x), if x == 300 { 0.0 } else { f64::from(x.min(200)) });
        let kept = simplified(&(0..=500).step_by(2).map(place).collect::<Vec<_>>());
        assert_eq!(kept, [0, 200, 298, 300, 302, 500].map(place));
    }
}
