//! The slope of a curve's floor, with an error that holds for correlated samples.
//!
//! The curve is cut into blocks and a line goes through the lowest point of each. Once a block is
//! as long as a rise and fall, a stair or a cycle of shapes, those points lie on the true line exactly. The
//! period is unknown, so several block lengths are tried.

use super::{Point, span};
use crate::util::statistics::median;

const BLOCK_COUNTS: [usize; 4] = [48, 24, 12, 6];

/// A line through fewer points leaves too little to estimate its error from.
const MIN_FLOORS: usize = 3;

/// At most one block in this many may hold a one-time step. More are a pattern.
const BLOCKS_PER_ONE_TIME_STEP: usize = 6;

/// A rise this many times the median deviation is a step. For normal noise that is 5 sigma.
const STEP_DEVIATIONS: f64 = 7.5;

/// A level that wanders freely falls somewhere in this many blocks, bar one time in 8,000.
const BLOCKS_TO_RULE_OUT_WANDERING: usize = 14;

/// A floor that never falls needs this share of the usual evidence: `n` equal steps score
/// `sqrt(n)` sigma, so about a dozen make a leak.
const NEVER_FALLS_PENALTY: f64 = 0.7;

/// Least squares is overconfident when a few steps or a slow wander hide in the scatter.
const LEAST_SQUARES_PENALTY: f64 = 1.35;

/// Each dropped step shifts the floors after it, and suggests smaller steps that went unseen.
const PENALTY_PER_DROPPED_STEP: f64 = 1.3;

/// Above this correlation, neighbouring floors are treated as a random walk.
const WANDERING_CORRELATION: f64 = 0.7;

#[derive(Debug, Clone, Copy)]
pub struct Fit {
    pub slope: f64,
    /// The standard error of the slope.
    error: f64,
    degrees_of_freedom: f64,
    /// The factor on the evidence asked of it.
    penalty: f64,
    /// The first floor that the line goes through.
    pub from: f64,
    /// The number of blocks asked for.
    pub blocks: usize,
}

impl Fit {
    /// Half the width of an interval on the slope that is as sure as `sigmas` of a normal variable.
    pub fn margin(&self, sigmas: f64) -> f64 {
        // Student's t from a normal deviate, by inverting Wallace's approximation.
        let freedom = self.degrees_of_freedom;
        self.error * (freedom * (sigmas * sigmas / (freedom - 0.5)).exp_m1()).sqrt()
    }

    /// The least slope that would pass as growth at `sigmas`.
    pub fn threshold(&self, sigmas: f64) -> f64 {
        self.margin(sigmas * self.penalty)
    }
}

/// Every fit of one stretch of a curve.
pub struct Fits(Vec<Fit>);

impl Fits {
    pub fn of(points: &[Point]) -> Self {
        let mut fits = Vec::new();
        let mut counts = BLOCK_COUNTS.map(|count| count.min(points.len())).to_vec();
        counts.dedup();
        for blocks in counts {
            let floors = tilted_floors(points, blocks);
            if floors.len() >= MIN_FLOORS {
                fits.push(fit(&floors, blocks, 0));
                if let Some(trimmed) = without_one_time_steps(&floors) {
                    fits.push(fit(&trimmed, blocks, floors.len() - trimmed.len()));
                }
            }
        }
        Self(fits)
    }

    /// Of the fits that rise by `sigmas`, the one that proves the most growth.
    pub fn rising(&self, sigmas: f64) -> Option<Fit> {
        let proven = |fit: &Fit| fit.slope - fit.margin(sigmas.min(3.0));
        let rising = self.0.iter().rev().filter(|fit| fit.slope > fit.threshold(sigmas));
        rising.max_by(|a, b| proven(a).total_cmp(&proven(b))).copied()
    }

    /// The fit with the narrowest interval at `sigmas`.
    pub fn sharpest(&self, sigmas: f64) -> Option<Fit> {
        let margin = |fit: &Fit| fit.threshold(sigmas);
        self.0.iter().min_by(|a, b| margin(a).total_cmp(&margin(b))).copied()
    }
}

/// The point of each of `blocks` equally long blocks that lies lowest under a line of slope `tilt`.
/// Of equals it takes the last, which on a staircase is the corner.
pub fn block_floors(points: &[Point], blocks: usize, tilt: f64) -> Vec<Point> {
    if blocks >= points.len() {
        return points.to_vec();
    }
    let (start, width) = (points[0].at, span(points) / blocks as f64);
    let height = |point: &Point| point.bytes - tilt * (point.at - start);
    let mut floors = Vec::with_capacity(blocks);
    let mut rest = points;
    for block in 1..=blocks {
        let end = start + width * block as f64;
        let length = if block == blocks { rest.len() } else { rest.partition_point(|point| point.at < end) };
        let (inside, after) = rest.split_at(length);
        rest = after;
        let heights = inside.iter().map(|point| (height(point), *point));
        let lowest = heights.reduce(|low, next| if next.0 <= low.0 { next } else { low });
        floors.extend(lowest.map(|(_, point)| point));
    }
    floors
}

/// Under a steep leak the lowest point of a block is merely its first, so take the trend out.
fn tilted_floors(points: &[Point], blocks: usize) -> Vec<Point> {
    let floors = block_floors(points, blocks, 0.0);
    match median_slope(&floors) {
        tilt if tilt > 0.0 => block_floors(points, blocks, tilt),
        _ => floors,
    }
}

fn median_slope(floors: &[Point]) -> f64 {
    let slopes = floors.windows(2).map(|pair| slope_between(pair[0], pair[1]));
    median(slopes)
}

pub fn slope_between(from: Point, to: Point) -> f64 {
    (to.bytes - from.bytes) / (to.at - from.at)
}

/// How much more than `slope` predicts each floor lies above the one before.
fn surprises(floors: &[Point], slope: f64) -> impl Iterator<Item = f64> {
    let surprise = move |a: Point, b: Point| b.bytes - a.bytes - slope * (b.at - a.at);
    floors.windows(2).map(move |pair| surprise(pair[0], pair[1]))
}

/// The floors with their few outsized rises taken out, so that a library's one-time buffer neither
/// hides a small leak nor inflates it. Falls stay in: they are the evidence against a leak.
fn without_one_time_steps(floors: &[Point]) -> Option<Vec<Point>> {
    let surprises: Vec<f64> = surprises(floors, median_slope(floors)).collect();
    let limit = STEP_DEVIATIONS * median(surprises.iter().map(|size| size.abs()));
    let steps = surprises.iter().filter(|&&size| size > limit).count();
    if steps == 0 || steps > floors.len() / BLOCKS_PER_ONE_TIME_STEP {
        return None;
    }
    let mut end = floors[0];
    let mut joined = vec![end];
    for (pair, surprise) in floors.windows(2).zip(surprises) {
        if surprise <= limit {
            end.at += pair[1].at - pair[0].at;
            end.bytes += pair[1].bytes - pair[0].bytes;
            joined.push(end);
        } else if joined.len() == 1 {
            // The line has not begun yet.
            end = pair[1];
            joined[0] = end;
        }
    }
    (joined.len() > MIN_FLOORS).then_some(joined)
}

/// Takes the floors for a random walk with drift, which is safe for any fluctuation, unless they scatter
/// around a line independently enough for least squares to do better.
fn fit(floors: &[Point], blocks: usize, steps_dropped: usize) -> Fit {
    let count = floors.len() as f64;
    let drift = slope_between(floors[0], floors[floors.len() - 1]);
    let variance = surprises(floors, drift).map(|size| size * size).sum::<f64>() / (count - 2.0);
    let never_falls = floors.len() >= BLOCKS_TO_RULE_OUT_WANDERING && floors.is_sorted_by(|a, b| a.bytes <= b.bytes);
    let walk = Fit {
        slope: drift,
        error: (variance * (count - 1.0)).sqrt() / span(floors),
        // Choosing which steps to drop flatters the rest.
        degrees_of_freedom: count - 2.0 - steps_dropped.min(1) as f64,
        penalty: if never_falls { NEVER_FALLS_PENALTY } else { 1.0 },
        from: floors[0].at,
        blocks,
    };
    let penalty = LEAST_SQUARES_PENALTY * PENALTY_PER_DROPPED_STEP.powi(steps_dropped as i32);
    match least_squares(floors) {
        Some((slope, error)) if error * penalty < walk.error * walk.penalty => Fit { slope, error, penalty, ..walk },
        _ => walk,
    }
}

/// The slope and its error, widened for correlation. None if the floors wander or take one step.
fn least_squares(floors: &[Point]) -> Option<(f64, f64)> {
    let count = floors.len() as f64;
    let mean_at = floors.iter().map(|floor| floor.at).sum::<f64>() / count;
    let mean_bytes = floors.iter().map(|floor| floor.bytes).sum::<f64>() / count;
    let centred = || floors.iter().map(|floor| (floor.at - mean_at, floor.bytes - mean_bytes));
    let spread: f64 = centred().map(|(x, _)| x * x).sum();
    let slope = centred().map(|(x, y)| x * y).sum::<f64>() / spread;
    let residuals: Vec<f64> = centred().map(|(x, y)| y - slope * x).collect();
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();

    // The sample correlation is biased low and uncertain: add its bias and its standard error.
    let seen = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / squares;
    let correlation = (seen + (2.0 + 4.0 * seen) / count + count.sqrt().recip()).max(0.0);
    let inflation = (1.0 + correlation) / (1.0 - correlation);

    // The variance that the best single step explains, to set against the line's.
    let mut sum = 0.0;
    let mut by_a_step = 0f64;
    for (before, (_, y)) in (1..floors.len()).zip(centred()) {
        sum += y;
        by_a_step = by_a_step.max(sum * sum * count / (before * (floors.len() - before)) as f64);
    }
    let is_line = slope * slope * spread > by_a_step;
    let error = (squares / (count - 2.0) / spread * inflation).sqrt();
    let is_level = slope.abs() < 2.0 * error;
    (correlation < WANDERING_CORRELATION && (is_line || is_level)).then_some((slope, error))
}
