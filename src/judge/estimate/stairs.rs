//! Leaks that show as only a few steps: an object kept once an epoch, a list that doubles, a
//! sawtooth whose floor creeps up, an allocator that grows in blocks.
//!
//! A handful of steps is too few for statistics, and a library's pool takes as many. But a leak's
//! steps are paid for by the time between them, so their corners lie on one line, and the next
//! step is not overdue. As on a staircase, a tread is the level part between two steps.

use std::ops::RangeInclusive;

use super::fit::slope_between;
use super::floor::{Floor, Rise, effective_count};
use super::{Point, Precision, span};
use crate::util::statistics::median;

/// A shorter pause, as a share of the run, is part of a step rather than a tread between two.
const SHORTEST_TREAD: f64 = 1.0 / 40.0;

/// Rises that differ by this factor have different causes.
const UNLIKE_SIZE: f64 = 20.0;

/// Unrelated steps may line up this well no more often than this.
const CHANCE: f64 = 1e-4;

/// Slopes that differ by more than this share are not one line, however many there are.
const WIDEST_SPREAD: f64 = 0.25;

/// The stairs must cover this share of the run, up to its end.
const MIN_COVER: f64 = 1.0 / 3.0;

/// The next step may take this many times as long as the last: twice, for a list that doubles.
const LONGEST_WAIT: f64 = 2.25;

/// Fewer corners can line up by luck among the many steps of a cache. They count only if their
/// treads are equal or double, and nothing grew faster just before.
const CORNERS_BEYOND_LUCK: usize = 5;

/// Treads within this share of each other are equally long.
const SAME_PACE: f64 = 0.1;

/// Late steps worth this many equal ones are a hint if they are large, and this many at any size.
/// A pool takes 0.7 steps in the second half of a run, on average.
const SEVERAL_STEPS: f64 = 2.5;
const MANY_STEPS: f64 = 7.0;

/// The second half of a run holds 4/7 of a leak's growth after the first eighth, and at most a
/// third of a pool's.
const LATE_SHARE: f64 = 0.4;

pub struct Stairs {
    pub rate: f64,
    /// The least and the greatest slope from one corner to the next.
    pub slopes: (f64, f64),
    pub begins_at: f64,
}

pub fn find(points: &[Point], floor: &Floor, precision: Precision) -> Option<Stairs> {
    let warm = points[0].at + span(points) / 8.0;
    let late = floor.lasting_rises().iter().filter(|rise| rise.at > warm);
    let sizes: Vec<f64> = late.map(|rise| rise.bytes).collect();
    let tallest = sizes.iter().copied().fold(0.0, f64::max);
    // The stairs may be the tallest rises, or all of them, or the usual ones among one-time steps.
    let attempts = [tallest / UNLIKE_SIZE..=f64::MAX, 0.0..=f64::MAX, 0.0..=median(sizes) * UNLIKE_SIZE];
    attempts.into_iter().find_map(|sizes| {
        let (corners, end) = (corners(points, floor, sizes), points[points.len() - 1].at);
        let mut firsts = 0..corners.len().saturating_sub(2);
        firsts.find_map(|first| stairs_on(&corners[first..], end, span(points), floor, precision))
    })
}

/// The far end of each long tread between rises of these sizes. Smaller rises don't end a tread,
/// and larger ones are taken out.
fn corners(points: &[Point], floor: &Floor, sizes: RangeInclusive<f64>) -> Vec<Point> {
    let shortest = span(points) * SHORTEST_TREAD;
    let (mut tread_start, mut taken_out) = (points[0].at, 0.0);
    let mut corners = Vec::new();
    for rise in floor.lasting_rises() {
        if rise.bytes > *sizes.end() {
            taken_out += rise.bytes;
        } else if rise.bytes >= *sizes.start() {
            if rise.corner.at - tread_start >= shortest {
                corners.push(Point { bytes: rise.corner.bytes - taken_out, ..rise.corner });
            }
            tread_start = rise.at;
        }
    }
    corners
}

fn stairs_on(corners: &[Point], end: f64, run: f64, floor: &Floor, precision: Precision) -> Option<Stairs> {
    let (first, last) = (corners[0], corners[corners.len() - 1]);
    let rate = slope_between(first, last);
    let slopes = corners.windows(2).map(|pair| slope_between(pair[0], pair[1]));
    let slopes = slopes.fold((rate, rate), |(low, high), slope| (low.min(slope), high.max(slope)));
    let spread = (slopes.1 - slopes.0) / rate;
    let lined_up = spread <= WIDEST_SPREAD && spread.powi(corners.len() as i32 - 2) <= CHANCE;

    let step = (last.bytes - first.bytes) / (corners.len() - 1) as f64;
    let last_tread = last.at - corners[corners.len() - 2].at;
    let overdue = end - last.at > LONGEST_WAIT * last_tread;

    let (tread, next_tread) = (corners[1].at - first.at, corners[2].at - corners[1].at);
    let paced = |factor: f64| (next_tread / tread / factor - 1.0).abs() <= SAME_PACE;
    let gain_before = floor.gain(first.at - tread * (1.0 - WIDEST_SPREAD), first.at);
    // Where memory also rises and falls, equal treads are common, so there a late start is no evidence.
    let from_the_start = run - (end - first.at) <= tread * (1.0 + WIDEST_SPREAD);
    let ever_falls = floor.trusted_until < end;
    let plain = (from_the_start || !ever_falls) && (paced(2.0) || paced(1.0) && gain_before <= step * WIDEST_SPREAD);
    let enough = corners.len() >= CORNERS_BEYOND_LUCK || plain && precision == Precision::Exact;
    let covers = end - first.at >= run * MIN_COVER;
    let material = last.bytes - first.bytes >= precision.min_leak_bytes();
    (lined_up && !overdue && enough && covers && material).then_some(Stairs { rate, slopes, begins_at: first.at })
}

/// Whether the floor of `stretch` takes steps that prove nothing yet, but are not dying out as a
/// pool's do.
pub fn may_go_on(stretch: &[Point], floor: &Floor, precision: Precision) -> bool {
    let (start, length) = (stretch[0].at, span(stretch));
    let rises = floor.lasting_rises();
    let after = |share: f64| &rises[rises.partition_point(|rise| rise.at <= start + share * length)..];
    let gain = |rises: &[Rise]| rises.iter().map(|rise| rise.bytes).sum::<f64>();
    let (warm, late) = (after(1.0 / 8.0), after(1.0 / 2.0));

    let count = effective_count(late.iter().map(|rise| rise.bytes));
    let several = count >= SEVERAL_STEPS && gain(late) >= precision.min_plateau_bytes();
    let many = count >= MANY_STEPS && gain(late) >= precision.min_leak_bytes();
    let keeps_pace = gain(late) >= gain(warm) * LATE_SHARE;

    // Two stairs: the same step twice, with the third not yet due.
    let twice = matches!(warm, [first, second]
        if first.bytes == second.bytes
            && first.bytes >= precision.min_leak_bytes()
            && start + length - second.at <= second.at - first.at);
    (several || many) && keeps_pace || twice
}
