//! One axis of a chart: its range, and ticks at round numbers.

use crate::model::Axis;
use crate::util::units;

/// The most gaps between ticks. More would not fit a phone's screen.
const GAPS: f64 = 5.0;

pub struct Scale {
    pub from: f64,
    pub to: f64,
    pub ticks: Vec<(f64, String)>,
    pub unit: String,
}

impl Scale {
    /// How far along the axis the value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let share = (value - self.from) / (self.to - self.from);
        if share.is_finite() { share.clamp(0.0, 1.0) } else { 0.0 }
    }

    /// In characters. It leaves room for the unit too.
    pub fn widest_label(&self) -> usize {
        self.ticks.iter().map(|(_, label)| label.len()).fold(3, usize::max)
    }

    pub fn along(axis: Axis, from: f64, to: f64) -> Scale {
        let min_step = if !axis.is_time() { 1.0 } else { 1e-3 };
        // So that iterations 1 to 199 get their ticks at 0 and 200.
        let margin = (to - from) * 0.011;
        let start = if from < 0.0 { from } else { (from - margin).max(0.0) };
        Scale::new(start, (to + margin).max(from + min_step), axis.chart_unit(to), min_step)
    }

    /// A narrow range of large sizes takes a smaller unit, so that its ticks differ within two decimals.
    pub fn bytes(low: f64, high: f64) -> Scale {
        let high = high.max(low + 1.0);
        let unit = units::byte_unit(high.abs().max(low.abs()).min((high - low) * 20.0));
        Scale::rounded(low, high, unit, 1.0 / unit.1)
    }

    /// Widened to the ticks on either side.
    pub fn rounded(low: f64, high: f64, unit: (&str, f64), min_step: f64) -> Scale {
        let high = if high > low { high } else { low + unit.1 };
        let step = round_step((high - low) / unit.1 / (GAPS - 1.0), min_step);
        let size = step * unit.1;
        Scale::new((low / size).floor() * size, (high / size).ceil() * size, unit, step)
    }

    fn new(from: f64, to: f64, (unit, size): (&str, f64), min_step: f64) -> Scale {
        let step = round_step((to - from) / size / (GAPS + 0.5), min_step);
        let decimals = (-step.log10() - 1e-9).ceil().clamp(0.0, 9.0) as usize;
        let label = |value: f64| match decimals {
            0 if (0.0..u64::MAX as f64).contains(&value) => units::count(value.round() as u64),
            _ if value == 0.0 => "0".into(),
            _ => format!("{value:.decimals$}"),
        };
        let first = (from / size / step - 1e-6).ceil();
        let values = (0..=GAPS as u8).map(|at| (first + f64::from(at)) * step);
        let ticks = values.filter(|value| *value <= to / size + step * 1e-6).map(|value| (value * size, label(value)));
        Scale { from, to, ticks: ticks.collect(), unit: unit.into() }
    }
}

/// Rounds the larger argument up to 1, 2 or 5 times a power of ten.
fn round_step(rough: f64, min: f64) -> f64 {
    let rough = rough.max(min);
    let power = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|step| *step >= rough * (1.0 - 1e-9))
        .unwrap_or(10.0 * power)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: &Scale) -> String {
        let ticks: Vec<_> = scale.ticks.iter().map(|(_, label)| label.as_str()).collect();
        format!("{} {}", ticks.join(" "), scale.unit)
    }

    #[test]
    fn ticks_are_round_and_differ_even_in_a_narrow_range() {
        assert_eq!(labels(&Scale::bytes(0.0, 77.5 * 1048576.0)), "0 20 40 60 80 MiB");
        assert_eq!(labels(&Scale::bytes(0.0, 0.0)), "0 1 B");
        assert_eq!(
            labels(&Scale::bytes(1e8, 1e8 + 20.0)),
            "100,000,000 100,000,005 100,000,010 100,000,015 100,000,020 B"
        );
        let huge = Scale::rounded(0.0, 1e25, ("", 1.0), 1e-9);
        assert!(huge.ticks.len() > 2 && huge.ticks.windows(2).all(|pair| pair[0].1 != pair[1].1));
        assert_eq!(labels(&Scale::along(Axis::Iterations, 0.0, 2.0)), "0 1 2 iteration");
        assert_eq!(labels(&Scale::along(Axis::Seconds, 0.0, 0.99)), "0 0.2 0.4 0.6 0.8 1.0 seconds");
        assert_eq!(labels(&Scale::along(Axis::Seconds, 0.0, 72_000.0)), "0 5 10 15 20 hours");
    }
}
