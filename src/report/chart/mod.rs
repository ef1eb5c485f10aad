//! What a line chart shows. `page::chart` renders it as inline SVG, and `plot` as SVG and PNG files.

pub mod bisection;
pub mod history;
pub mod memory;
mod scale;
mod trace;

pub use scale::Scale;
pub use trace::{Trace, Traces, traces};

use crate::model::Point;

/// Lines are laid out in a box of this size, which each renderer stretches to fit.
pub const WIDTH: f64 = 1000.0;
pub const HEIGHT: f64 = 400.0;
/// A point this close to the straight line between its neighbours is dropped, to keep files small.
const TOLERANCE: f64 = 1.0;
/// How many colours each renderer's palette has.
pub const PALETTE_SIZE: usize = 7;

/// A chart's lines are in this order, so that dots are on top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stroke {
    /// The part of a curve before its fit.
    WarmUp,
    Curve,
    Fit,
    /// Each two points are the ends of a vertical bar.
    Intervals,
    Dots,
}

pub struct Polyline {
    pub stroke: Stroke,
    /// Its position in the legend, which sets its colour.
    pub entry: usize,
    pub points: Vec<Point>,
}

pub struct Chart {
    pub title: String,
    pub note: String,
    pub x: Scale,
    pub y: Scale,
    pub lines: Vec<Polyline>,
    /// How many entries the legend has.
    pub entries: usize,
    /// Where the shaded band on the left ends, and its label.
    pub band: Option<(f64, &'static str)>,
    /// Vertical lines, where something changed.
    pub marks: Vec<(f64, anstyle::Style)>,
    /// What pointing at each whole number of the axis shows. Only the page has those.
    pub tips: Vec<String>,
}

/// The hue in degrees, if the palette is too small. So many entries are builds in order, which a ramp shows well.
pub fn ramp_hue(entry: usize, entries: usize) -> Option<usize> {
    (entries > PALETTE_SIZE).then(|| 270 - 270 * entry / (entries - 1))
}

impl Chart {
    pub fn has_fit(&self) -> bool {
        self.lines.iter().any(|line| line.stroke == Stroke::Fit)
    }

    /// The line's positions in the box, from its top left corner, and whether to draw them as separate dots.
    pub fn layout(&self, line: &Polyline) -> (Vec<(f64, f64)>, bool) {
        let position = |point: &Point| (self.x.share(point.at) * WIDTH, (1.0 - self.y.share(point.bytes)) * HEIGHT);
        let positions: Vec<_> = line.points.iter().map(position).collect();
        let is_dotted = line.stroke >= Stroke::Intervals || positions.len() < 2;
        (if is_dotted { positions } else { simplified(&positions) }, is_dotted)
    }
}

/// Drops each point that a straight line passes through anyway, so a steady leak needs only two.
fn simplified(positions: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mut kept = vec![positions[0]];
    // The slopes from the last kept point that pass all points since.
    let (mut least, mut most) = (f64::MIN, f64::MAX);
    for pair in positions.windows(2) {
        let (x, y) = pair[1];
        let slope_from = |from: (f64, f64), offset: f64| (y + offset - from.1) / (x - from.0).max(1e-9);
        let mut from = kept[kept.len() - 1];
        if !(least..=most).contains(&slope_from(from, 0.0)) {
            (from, least, most) = (pair[0], f64::MIN, f64::MAX);
            kept.push(from);
        }
        (least, most) = (least.max(slope_from(from, -TOLERANCE)), most.min(slope_from(from, TOLERANCE)));
    }
    kept.push(positions[positions.len() - 1]);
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
