//! Chooses large inputs for a call: as large as it gets through quickly, since operators differ a thousandfold in cost.

use super::bench::Bench;
use super::form::Form;
use super::variation::{SMALL, Variation};
use crate::model::Stop;

/// Each has four times the elements of the one before. A GPU's small steps all take the time of their launch.
const SIDES: [u64; 6] = [8, 16, 32, 64, 128, 256];
const SIDES_ON_GPU: [u64; 5] = [16, 64, 256, 512, 1024];
/// For a step that is still this quick, there is one trial beyond the processor's inner caches.
const QUICK_SECONDS: f64 = 0.0002;
const HUGE_SIDE: u64 = 768;

#[derive(Clone, Copy)]
pub enum Shape {
    Square,
    Column,
    Row,
}

/// With the time of a step.
type Large = Option<([u64; 2], f64)>;

impl Shape {
    fn sizes(self, side: u64) -> [u64; 2] {
        match self {
            Shape::Square => [side, side],
            Shape::Column => [side * side, 1],
            Shape::Row => [1, side * side],
        }
    }

    /// The most seconds and bytes of a step. Most trials are square, so those must be the cheapest.
    fn limits(self, is_on_gpu: bool) -> [f64; 2] {
        match self {
            _ if is_on_gpu => [0.001, 64e6],
            Shape::Square => [0.001, 2e6],
            Shape::Column | Shape::Row => [0.004, 8e6],
        }
    }
}

impl Bench<'_> {
    /// The largest sizes that are likely to stay within the limits, on that build. `None` if it refuses the shape.
    pub fn grow(&mut self, side: usize, form: &Form, plain: Variation, shape: Shape) -> Result<Large, Stop> {
        let (mut largest, mut before, limits) = (None, [f64::MAX; 2], shape.limits(self.is_on_gpu));
        for &length in if self.is_on_gpu { &SIDES_ON_GPU[..] } else { &SIDES } {
            let sizes = shape.sizes(length);
            let Some(trial) = form.trial(&Variation { sizes, ..plain }) else { break };
            let Ok(screened) = self.try_on(side, &trial, true)? else { break };
            let cost = [screened.seconds, screened.peak_bytes];
            largest = Some((sizes, screened.seconds));
            if (0..2).any(|at| cost[at] * (cost[at] / before[at]).max(4.0) > limits[at]) {
                break;
            }
            before = cost;
        }
        Ok(largest)
    }

    /// A square that is large, and one that is larger still if it is worth timing.
    pub fn squares(
        &mut self,
        side: usize,
        form: &Form,
        plain: Variation,
    ) -> Result<([u64; 2], Option<[u64; 2]>), Stop> {
        let (square, seconds) = self.grow(side, form, plain, Shape::Square)?.unwrap_or((SMALL, f64::MAX));
        let is_quick = square[0] == SIDES[SIDES.len() - 1] && seconds < QUICK_SECONDS;
        Ok((square, (is_quick && self.sides() > 1 && !self.is_on_gpu).then_some([HUGE_SIDE; 2])))
    }
}
