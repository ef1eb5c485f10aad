//! The shape of one curve, with its figures.

use super::climb::{self, Climb, LEAK_SIGMAS};
use super::fit::Fits;
use super::floor::{Floor, largest_rise_and_fall};
use super::plateau::{self, Fill};
use super::{Point, Precision, longer_run, since, span, stairs, tail};
use crate::model::{Doubt, Trend, Verdict};

/// With fewer samples, warm-up cannot be told from a leak.
const MIN_SAMPLES: usize = 8;

/// With fewer, a curve is flat only if its floor stays put in the second half.
const MIN_UNSTEADY_SAMPLES: usize = 16;

/// The interval on a rate is about 95%.
const INTERVAL_SIGMAS: f64 = 2.0;

/// The share of the run that a flat curve's rate is measured over.
const FLAT_WINDOW: f64 = 2.0 / 3.0;

/// A plateau must be level for this many samples, and twice as long as it ever paused.
const MIN_LEVEL_SAMPLES: usize = 5;

/// Long after a cache has filled, RSS may still creep up by this share of it.
const CREEP: f64 = 0.1;

/// After this many iterations a flat curve is settled even if it fluctuates or took a late step.
const SETTLED_ITERATIONS: f64 = 2000.0;

/// A rise and fall that shows in this many blocks is so slow that the run holds too few such cycles.
const SLOW_CYCLE_BLOCKS: usize = 8;

/// A slow cycle matters from this share of what it is compared with.
const NOTABLE_CYCLE: f64 = 0.3;

impl Trend {
    /// The rate over `stretch`, with the verdict yet to be decided.
    fn over(stretch: &[Point], precision: Precision) -> Self {
        let fit = Fits::of(stretch).sharpest(LEAK_SIGMAS);
        let least = match precision {
            Precision::Exact => precision.min_leak_bytes(),
            Precision::Noisy => precision.min_leak_bytes() / span(stretch),
        };
        let trend = Self {
            detection_limit: fit.map(|fit| least.max(2.0 * fit.threshold(LEAK_SIGMAS) + fit.slope.abs())),
            window: fit.map(|_| (stretch[0].at, stretch[stretch.len() - 1].at)),
            ..Trend::default()
        };
        match fit {
            Some(fit) => trend.with_rate(fit.slope, fit.margin(INTERVAL_SIGMAS)),
            None => trend,
        }
    }

    fn with_rate(self, rate: f64, margin: f64) -> Self {
        Self { rate: Some(rate), interval: Some((rate - margin, rate + margin)), ..self }
    }
}

/// Samples that are not finite, or not later than the one before, are left out.
pub fn trend(points: &[Point], precision: Precision) -> Trend {
    let points = &usable(points)[..];
    let run = span(points);
    if points.len() < MIN_SAMPLES {
        let needed = longer_run(run, 4.0);
        return Trend::default().doubted(Doubt::TooShort { needed });
    }
    let floor = Floor::of(points);
    let finding = climb::find(points, &floor, precision);
    let leak_since = |at| Trend { verdict: Verdict::Leak, ..Trend::over(since(points, at), precision) };
    if let Some(stairs) = stairs::find(points, &floor, precision) {
        let margin = (stairs.slopes.1 - stairs.slopes.0) / 2.0;
        return leak_since(stairs.begins_at).with_rate(stairs.rate, margin);
    }
    let late = || Trend::over(tail(points, FLAT_WINDOW), precision);
    match finding {
        Climb::Leak(fit) => leak_since(fit.from).with_rate(fit.slope, fit.margin(INTERVAL_SIGMAS)),
        Climb::Doubtful(doubt) => late().doubted(doubt),
        Climb::Nothing => match plateau::find(points, &floor, precision) {
            Some(fill) => after_fill(points, &floor, &fill, precision, late()),
            None => flat(points, &floor, precision, late()),
        },
    }
}

/// Of an exact curve, if it leaks.
pub fn leak_rate(points: &[Point]) -> Option<f64> {
    Some(trend(points, Precision::Exact)).filter(|trend| trend.verdict == Verdict::Leak)?.rate
}

/// The samples in order, with bytes counted from the first so that a large base costs no digits.
fn usable(points: &[Point]) -> Vec<Point> {
    let mut kept: Vec<Point> = Vec::with_capacity(points.len());
    let mut base = None;
    for point in points.iter().filter(|point| point.at.is_finite() && point.bytes.is_finite()) {
        if kept.last().is_none_or(|last| last.at < point.at) {
            let bytes = point.bytes - *base.get_or_insert(point.bytes);
            kept.push(Point { at: point.at, bytes });
        }
    }
    kept
}

fn after_fill(points: &[Point], floor: &Floor, fill: &Fill, precision: Precision, late: Trend) -> Trend {
    let run = span(points);
    let level = since(points, fill.plateau.begins_at);
    let filling = fill.plateau.begins_at - fill.started_at;
    let min_share = match precision {
        Precision::Exact => 1.0 / 20.0,
        // An allocator can serve a leak from its free blocks for a long while.
        Precision::Noisy => 1.0 / 4.0,
    };
    let outlasts_pauses = span(level) >= 2.0 * fill.longest_pause;
    let level_enough = level.len() >= MIN_LEVEL_SAMPLES && span(level) >= run * min_share;
    let since_level = floor.gain(fill.plateau.begins_at, floor.trusted_until);
    let mere_creep = precision == Precision::Noisy && since_level < CREEP * fill.plateau.bytes;
    let needed = longer_run(run, 3.0);
    let doubt = if largest_rise_and_fall(points, SLOW_CYCLE_BLOCKS) >= NOTABLE_CYCLE * fill.plateau.bytes {
        // What one or two cycles left behind may be left by every cycle.
        Doubt::ReleasedBefore { needed }
    } else if !level_enough && filling < run / 4.0 {
        Doubt::JustStarted { needed }
    } else if !outlasts_pauses || !mere_creep && stairs::may_go_on(level, floor, precision) {
        Doubt::FewSteps { needed }
    } else if !level_enough {
        Doubt::JustStopped { needed }
    } else if fill.is_part_of_sawtooth(level) {
        return flat(points, floor, precision, late);
    } else {
        return Trend {
            verdict: Verdict::Plateau,
            plateau: Some(fill.plateau),
            settled: span(level) >= filling.max(run / 3.0),
            ..Trend::over(level, precision)
        };
    };
    late.doubted(doubt)
}

fn flat(points: &[Point], floor: &Floor, precision: Precision, trend: Trend) -> Trend {
    let run = span(points);
    if stairs::may_go_on(points, floor, precision) {
        return trend.doubted(Doubt::FewSteps { needed: longer_run(run, 4.0) });
    }
    let (middle, end) = (points[0].at + run / 2.0, points[points.len() - 1].at);
    if points.len() < MIN_UNSTEADY_SAMPLES && floor.gain(middle, end) >= precision.min_leak_bytes() {
        return trend.doubted(Doubt::TooShort { needed: longer_run(run, 4.0) });
    }
    let window = tail(points, FLAT_WINDOW);
    let bytes = || window.iter().map(|point| point.bytes);
    let range = bytes().fold(f64::MIN, f64::max) - bytes().fold(f64::MAX, f64::min);
    let has_slow_cycles =
        largest_rise_and_fall(points, SLOW_CYCLE_BLOCKS) > (NOTABLE_CYCLE * range).max(precision.min_plateau_bytes());
    let still = floor.gain(middle, floor.trusted_until) < precision.min_leak_bytes();
    let sharp = trend.detection_limit.is_some_and(|limit| limit <= Precision::Exact.min_leak_bytes());
    Trend {
        verdict: Verdict::Flat,
        settled: !has_slow_cycles && (still && sharp || run >= SETTLED_ITERATIONS),
        ..trend
    }
}
