//! Counts a heap as flat where it grows by less than the policy's threshold.

use super::Layers;
use crate::judge::policy::HeapThreshold;
use crate::model::{Layer, Point, Trend, Verdict};

impl HeapThreshold {
    pub(super) fn apply(self, layers: &mut Layers, is_python: bool) {
        // The peak holds the heap, so what was excused there is no growth of the peak's own.
        let mut excused = 0.0;
        for (_, layer) in layers.iter_mut().filter(|(layer, _)| matches!(layer, Layer::Heap | Layer::StepPeak)) {
            let trend = layer.trend.clone();
            let (Some(rate), Some((from, to))) = (trend.rate, trend.window) else { continue };
            let of_python = if is_python { self.python.rate_over(to - from) } else { 0.0 };
            let (min_rate, min_bytes) = (self.any_program.rate_over(to - from).max(of_python), self.any_program.bytes);
            let is_small = match trend.plateau {
                Some(plateau) => plateau.bytes < min_bytes,
                // The fit to a few stairs may lie along one of them.
                None if trend.verdict == Verdict::Inconclusive => {
                    gain_beyond_one_step(layer.points, from) < min_bytes.max(min_rate * (to - from))
                }
                None => true,
            };
            if rate - excused < min_rate && is_small {
                excused = rate.max(0.0);
                // Growth that does not count explains nothing in an outer layer: only the level that it reached does.
                if trend.verdict != Verdict::Flat {
                    layer.points = &layer.points[layer.points.len() - 1..];
                }
                let detection_limit = trend.detection_limit.map(|limit| limit.max(min_rate));
                layer.trend = Trend { verdict: Verdict::Flat, plateau: None, doubt: None, detection_limit, ..trend };
            }
        }
    }
}

/// What the floor gained since `from`, without its tallest step, which may be a first evaluation or checkpoint.
fn gain_beyond_one_step(points: &[Point], from: f64) -> f64 {
    let (mut floor, mut steps) = (None, Vec::new());
    for point in points.iter().rev().take_while(|point| point.at >= from) {
        let later = *floor.get_or_insert(point.bytes);
        steps.push((later - point.bytes).max(0.0));
        floor = Some(later.min(point.bytes));
    }
    steps.iter().sum::<f64>() - steps.iter().copied().fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::select::Selection;
    use crate::judge::{Policy, decide};

    #[test]
    fn a_heap_just_below_the_threshold_does_not_come_back_as_a_growing_peak() {
        let line = |rate: f64| (0..800).map(f64::from).map(|at| Point { at, bytes: rate * at }).collect::<Vec<_>>();
        let layer = |rate: u16| {
            let curves = [(Layer::Heap, line(rate.into())), (Layer::StepPeak, line(f64::from(rate) + 4.0))];
            decide(&Selection { is_python: true, ..Selection::of_layers(curves.into()) }, &Policy::PROGRAM).layer
        };
        let mut layers = Vec::from_iter((300..500).map(layer));
        layers.dedup();
        assert_eq!(layers, [None, Some(Layer::Heap)]);
    }
}
