//! Whether the end of a curve climbs, and whether that climb is a leak.
//!
//! Where warm-up ends, a cache fills or a leak begins is unknown, so ever shorter tails of the run
//! are tried. The longest one that climbs at one rate throughout gives the answer.

use super::fit::{Fit, Fits, block_floors};
use super::floor::{Floor, largest_rise_and_fall};
use super::{Point, Precision, WARM_UP_ITERATIONS, longer_run, since, span, tail};
use crate::model::Doubt;
use crate::util::statistics::median;

/// The tails tried, as shares of the run. Growth within less than the last is too new to judge.
const TAILS: [f64; 6] = [7.0 / 8.0, 2.0 / 3.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0, 1.0 / 8.0];

/// The evidence that a tail must climb by. Dozens of fits are tried on each curve, hence so much.
pub const LEAK_SIGMAS: f64 = 5.0;

/// A cache that has filled still wanders, and meets a new key now and then, so ask for more.
const LEAK_SIGMAS_AFTER_A_FILL: f64 = 6.5;

/// The evidence that the second half of that tail still climbs.
const STILL_RISING_SIGMAS: f64 = 2.5;

/// Evidence that falls short of a leak but forbids `flat`.
pub const HINT_SIGMAS: f64 = 3.7;

/// The fewest samples in a tail of half the run or more. A shorter tail needs twice as many.
const MIN_SAMPLES: usize = 6;

/// Rates within this share of each other are the same rate.
const SAME_RATE: f64 = 0.005;

/// A tail whose second half keeps this share of its rate is curved. With less it has a knee.
const GENTLE_BEND: f64 = 0.7;

/// Growth has stalled once it takes this many times longer than it ever did.
const STALL_FACTOR: f64 = 3.0;

/// Earlier rises and falls are measured in blocks, this many to a tail, so that fluctuation doesn't count.
const BLOCKS_PER_TAIL: f64 = 8.0;

/// An earlier rise as high as the climb, which was then freed, shows in such blocks at this share of it or more.
const FREED_BEFORE: f64 = 0.7;

/// And one half as high at this share. Beyond that the climb is something new.
const PARTLY_FREED_BEFORE: f64 = 0.25;

pub enum Climb {
    Leak(Fit),
    Doubtful(Doubt),
    Nothing,
}

pub fn find(points: &[Point], floor: &Floor, precision: Precision) -> Climb {
    let run = span(points);
    let levels = quarter_levels(points);
    let quarters = std::array::from_fn(|quarter| levels[quarter + 1].bytes - levels[quarter].bytes);
    let slowing = is_slowing(quarters) || is_slowing(without_lone_steps(quarters, levels, floor));
    let sigmas = if has_filled(quarters) { LEAK_SIGMAS_AFTER_A_FILL } else { LEAK_SIGMAS };
    let (mut bent, mut doubt) = (None, None);
    for share in TAILS {
        let stretch = tail(points, share);
        if stretch.len() < MIN_SAMPLES * if share < 0.5 { 2 } else { 1 } {
            break;
        }
        let fits = Fits::of(stretch);
        let proven = fits.rising(sigmas);
        let Some(fit) = proven.or_else(|| fits.rising(HINT_SIGMAS)) else {
            continue;
        };
        let growth = fit.slope * span(stretch);
        let released = released_before(points, since(stretch, fit.from)) / growth;
        if released >= PARTLY_FREED_BEFORE {
            if released < FREED_BEFORE {
                doubt = doubt.or(Some(Doubt::ReleasedBefore { needed: longer_run(run, 3.0) }));
            }
            continue;
        }
        // Floors see through fluctuation. Samples see the very end, once past the first block, which may rise and fall.
        if has_stalled(&block_floors(stretch, fit.blocks, 0.0), 0) || has_stalled(stretch, stretch.len() / fit.blocks) {
            (bent, doubt) = (None, None);
            continue;
        }
        if growth < precision.min_leak_bytes() {
            if proven.is_some() && !slowing {
                let factor = 2.0 * precision.min_leak_bytes() / growth;
                doubt = doubt.or(Some(Doubt::TooSlight { needed: longer_run(run, factor) }));
            }
            continue;
        }
        let late = Fits::of(tail(stretch, 0.5)).rising(STILL_RISING_SIGMAS);
        if late.is_some_and(|late| late.slope * run < precision.min_leak_bytes()) {
            continue;
        }
        let (Some(fit), Some(late)) = (proven, late) else {
            doubt = doubt.or(Some(Doubt::TooNoisy { needed: longer_run(run, 3.0) }));
            continue;
        };
        let margin = late.margin(2.0);
        let straight = (fit.slope - late.slope).abs() <= margin + SAME_RATE * fit.slope;
        if slowing && !(straight && margin <= SURELY_STRAIGHT * fit.slope) {
            doubt = Some(Doubt::Slowing { needed: longer_run(run, 4.0) });
        } else if straight {
            return Climb::Leak(fit);
        } else if late.slope < GENTLE_BEND * fit.slope {
            bent = None;
            doubt = Some(Doubt::JustStopped { needed: longer_run(run, 2.0) });
        } else {
            bent = Some(fit);
        }
    }
    match (bent, doubt) {
        (Some(fit), _) => Climb::Leak(fit),
        (None, Some(doubt)) => Climb::Doubtful(doubt),
        (None, None) => Climb::Nothing,
    }
}

/// After growth that slowed, the late rate must be known to this share to count as steady.
const SURELY_STRAIGHT: f64 = 0.15;

/// The largest rise and fall before `stretch`, of those that lasted a good part of its length.
fn released_before(points: &[Point], stretch: &[Point]) -> f64 {
    let width = span(stretch) / BLOCKS_PER_TAIL;
    let before = &points[..points.partition_point(|point| point.at <= stretch[0].at + width)];
    largest_rise_and_fall(before, (span(before) / width).ceil().max(1.0) as usize)
}

/// Whether the last part of the growth took far longer than any part as large before it. Comparing
/// with the curve's own pauses lets a staircase end between two steps.
fn has_stalled(points: &[Point], skip: usize) -> bool {
    let (first, rest) = points.split_at(skip.max(1));
    let bytes = first.iter().map(|point| point.bytes).fold(f64::MIN, f64::max);
    let mut records = vec![Point { bytes, ..first[first.len() - 1] }];
    for &point in rest {
        if point.bytes > records[records.len() - 1].bytes {
            records.push(point);
        }
    }
    let (bottom, top) = (records[0].bytes, records[records.len() - 1].bytes);
    let end = points[points.len() - 1].at;
    [8, 32, 128].into_iter().any(|parts| {
        let reached = |part: usize| {
            let level = bottom + (top - bottom) * part as f64 / parts as f64;
            records[records.partition_point(|record| record.bytes < level).min(records.len() - 1)].at
        };
        let waits = (1..parts).map(|part| reached(part) - reached(part - 1));
        let (count, longest) =
            waits.filter(|&wait| wait > 0.0).fold((0, 0f64), |(count, longest), wait| (count + 1, longest.max(wait)));
        count >= MIN_SAMPLES && end - reached(parts - 1) > STALL_FACTOR * longest
    })
}

/// The floor at the start, and at the end of each quarter.
fn quarter_levels(points: &[Point]) -> [Point; 5] {
    let warm = since(points, points[0].at + WARM_UP_ITERATIONS.min(span(points) / 4.0));
    // Seventeen floors are four times four blocks apart.
    let floors = block_floors(warm, 17, 0.0);
    std::array::from_fn(|quarter| floors[(floors.len() - 1) * quarter / 4])
}

/// A step is lone among at least this many rises, if it is this many times their median.
const LONE_STEP: usize = 10;

/// A dict that rehashes takes one tall step, which would hide that the entries come ever more slowly.
fn without_lone_steps(quarters: [f64; 4], levels: [Point; 5], floor: &Floor) -> [f64; 4] {
    std::array::from_fn(|quarter| {
        let is_inside = |at: f64| levels[quarter].at < at && at <= levels[quarter + 1].at;
        let rises = floor.lasting_rises().iter().filter(|rise| is_inside(rise.at));
        let sizes: Vec<f64> = rises.map(|rise| rise.bytes).collect();
        let tallest = sizes.iter().copied().fold(0.0, f64::max);
        let is_lone = sizes.len() >= LONE_STEP && tallest >= LONE_STEP as f64 * median(sizes);
        quarters[quarter] - if is_lone && tallest < quarters[quarter] { tallest } else { 0.0 }
    })
}

/// Whether growth fades throughout, as when a cache meets ever fewer new keys. The quarters of a
/// square root, which never stops, gain about 1, 0.41, 0.32 and 0.27: that is not yet fading.
fn is_slowing([first, second, third, fourth]: [f64; 4]) -> bool {
    second < 0.8 * first && third < 0.8 * second && fourth < 0.5 * second
}

/// Whether some quarter grew over three times as much as the last.
fn has_filled([first, second, third, fourth]: [f64; 4]) -> bool {
    first.max(second).max(third) > 3.0 * fourth
}
