//! Measures the verdict rule's error rates on generated curves, and fails if they miss the targets.
//!
//!     cargo run --release --example calibrate_curves [FIRST_SEED [CURVES_PER_SHAPE]]

mod curve_shapes;

use std::process::ExitCode;

use torchleak::verdict::{Layer, Point, Precision, Verdict, judge, judge_series};

use curve_shapes::{Shape, shapes};

const CURVES_PER_SHAPE: u64 = 200;
const RATE_TOLERANCE: f64 = 0.02;

#[derive(Default)]
struct Tally {
    /// In the order of `Verdict::ALL`.
    verdicts: [u64; 4],
    rates_within_tolerance: u64,
    /// Rates off by more than the tolerance, though their interval holds the planted rate.
    rates_within_interval: u64,
    /// Flat curves that came out as a leak once one was planted at their detection limit.
    limits_kept: u64,
    /// Leaks when the curve is judged as `tensor`, beside its `step_peak`.
    leaks_with_peak: u64,
}

impl Tally {
    fn measure(shape: &Shape, precision: Precision, seeds: impl Iterator<Item = u64>) -> Self {
        let mut tally = Self::default();
        for seed in seeds {
            let curve = shape.curve(precision, seed);
            let trend = judge_series(&curve.points, precision);
            tally.verdicts[trend.verdict as usize] += 1;
            if precision == Precision::Exact && shape.truth != Verdict::Leak {
                let layers = [(Layer::Tensor, &curve.points), (Layer::StepPeak, &curve.peaks)];
                let run = judge(&layers.map(|(layer, points)| (layer, points.clone())).into());
                tally.leaks_with_peak += u64::from(run.verdict == Verdict::Leak);
            }
            if let (Verdict::Flat, Some(limit)) = (trend.verdict, trend.detection_limit) {
                let leaking =
                    curve.points.iter().map(|point| Point { bytes: point.bytes + limit * point.at, ..*point });
                let again = judge_series(&leaking.collect::<Vec<_>>(), precision);
                tally.limits_kept += u64::from(again.verdict == Verdict::Leak);
            }
            if let (Verdict::Leak, Some(rate), Some(window), Some((low, high))) =
                (trend.verdict, trend.rate, trend.window, trend.interval)
            {
                let planted = curve.planted_rate(window);
                if (rate - planted).abs() <= RATE_TOLERANCE * planted {
                    tally.rates_within_tolerance += 1;
                } else if (low..=high).contains(&planted) {
                    tally.rates_within_interval += 1;
                }
            }
        }
        tally
    }

    fn add(&mut self, other: &Self) {
        for (total, count) in self.verdicts.iter_mut().zip(other.verdicts) {
            *total += count;
        }
        self.rates_within_tolerance += other.rates_within_tolerance;
        self.rates_within_interval += other.rates_within_interval;
        self.limits_kept += other.limits_kept;
        self.leaks_with_peak += other.leaks_with_peak;
    }

    fn curves(&self) -> u64 {
        self.verdicts.iter().sum()
    }

    fn leaks(&self) -> u64 {
        self.verdicts[Verdict::Leak as usize]
    }
}

/// Prints a share beside its target, and says whether it meets it.
fn check(what: &str, count: u64, of: u64, target: std::ops::RangeInclusive<f64>) -> bool {
    let percent = 100.0 * count as f64 / of as f64;
    let met = target.contains(&percent);
    let outcome = if met { "met" } else { "MISSED" };
    println!("{what:<28}{count:>7} of {of:<7}{percent:>7.2}%  target {target:?}: {outcome}");
    met
}

fn calibrate(precision: Precision, first_seed: u64, count: u64) -> bool {
    let title = format!("{precision:?} curves");
    println!("{title:<26}{:<8}   flat plateau    leak unclear  rate within 2%", "truth");
    let (mut clean, mut leaking) = (Tally::default(), Tally::default());
    for shape in shapes(precision) {
        let tally = Tally::measure(shape, precision, (0..count).map(|index| first_seed.wrapping_add(index)));
        let [flat, plateau, leak, unclear] = tally.verdicts;
        print!("{:<26}{:<8}{flat:>7}{plateau:>8}{leak:>8}{unclear:>8}", shape.name, shape.truth);
        if shape.truth == Verdict::Leak {
            println!("{:>16}", tally.rates_within_tolerance);
            leaking.add(&tally);
        } else {
            println!();
            clean.add(&tally);
        }
    }
    println!();
    let exact = precision == Precision::Exact;
    let most_false = if exact { 0.0 } else { 1.0 };
    let mut met = check("false leaks", clean.leaks(), clean.curves(), 0.0..=most_false);
    met &= check("leaks found", leaking.leaks(), leaking.curves(), 99.0..=100.0);
    met &= check("found at detection limit", clean.limits_kept, clean.verdicts[Verdict::Flat as usize], 90.0..=100.0);
    if exact {
        met &= check("false leaks with step_peak", clean.leaks_with_peak, clean.curves(), 0.0..=0.0);
        // Under fluctuation no estimate can be within 2% every time, but its interval must own up.
        let close = leaking.rates_within_tolerance;
        met &= check("rate within 2%", close, leaking.leaks(), 95.0..=100.0);
        met &= check("  or within its interval", close + leaking.rates_within_interval, leaking.leaks(), 99.0..=100.0);
    }
    println!();
    met
}

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let (first_seed, count) = match numbers.as_deref() {
        Ok([]) => (0, CURVES_PER_SHAPE),
        Ok(&[seed]) => (seed, CURVES_PER_SHAPE),
        Ok(&[seed, count]) if count > 0 => (seed, count),
        _ => {
            eprintln!("usage: calibrate_curves [FIRST_SEED [CURVES_PER_SHAPE]]");
            return ExitCode::from(2);
        }
    };
    let exact = calibrate(Precision::Exact, first_seed, count);
    let noisy = calibrate(Precision::Noisy, first_seed, count);
    if exact && noisy { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
