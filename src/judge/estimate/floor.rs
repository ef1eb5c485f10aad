//! The floor of a curve: at each moment, the bytes that were never given back afterwards.

use super::Point;
use super::fit::block_floors;

/// One step up of the floor.
#[derive(Debug, Clone, Copy)]
pub struct Rise {
    /// The last sample on the old level.
    pub corner: Point,
    /// The first sample after it.
    pub at: f64,
    pub bytes: f64,
}

pub struct Floor {
    /// Every rise, in order.
    pub rises: Vec<Rise>,
    /// Later rises have not yet lasted as long as an earlier one that was freed, so they may be given back.
    pub trusted_until: f64,
}

impl Floor {
    pub fn of(points: &[Point]) -> Self {
        let mut rises = Vec::new();
        let mut longest = 0f64;
        // Walk backwards from one sample on the floor to the one before.
        let mut later = points.len() - 1;
        for (index, &point) in points.iter().enumerate().rev().skip(1) {
            let level = points[later];
            if point.bytes > level.bytes && index > 0 {
                continue;
            }
            if point.bytes < level.bytes {
                let (at, bytes) = (points[index + 1].at, level.bytes - point.bytes);
                rises.push(Rise { corner: point, at, bytes });
            }
            if later > index + 1 {
                longest = longest.max(level.at - point.at);
            }
            later = index;
        }
        rises.reverse();
        Self { rises, trusted_until: points[points.len() - 1].at - longest }
    }

    /// The rises that have lasted longer than any that was freed.
    pub fn lasting_rises(&self) -> &[Rise] {
        &self.rises[..self.rises.partition_point(|rise| rise.at <= self.trusted_until)]
    }

    /// How much the floor rose after `from`, up to and including `to`.
    pub fn gain(&self, from: f64, to: f64) -> f64 {
        let inside = self.rises.iter().filter(|rise| from < rise.at && rise.at <= to);
        inside.map(|rise| rise.bytes).sum()
    }
}

/// How many equal steps these are worth: their number if they are alike, one if one dominates.
pub fn effective_count(sizes: impl Iterator<Item = f64>) -> f64 {
    let (sum, squares) = sizes.fold((0.0, 0.0), |(sum, squares), size| (sum + size, squares + size * size));
    if squares > 0.0 { sum * sum / squares } else { 0.0 }
}

/// The most that was built up, kept for a whole one of `blocks` blocks, and given back.
pub fn largest_rise_and_fall(points: &[Point], blocks: usize) -> f64 {
    let floors = block_floors(points, blocks, 0.0);
    let lowest = |floors: &[Point]| floors.iter().map(|floor| floor.bytes).fold(f64::INFINITY, f64::min);
    let height = |top: usize| floors[top].bytes - lowest(&floors[..=top]).max(lowest(&floors[top..]));
    (0..floors.len()).map(height).fold(0.0, f64::max)
}

/// The lowest and the highest level of a curve, fluctuation aside.
pub fn floor_range(points: &[Point]) -> (f64, f64) {
    /// Few enough that the floor of each is free of fluctuation.
    const BLOCKS: usize = 8;

    let floors = block_floors(points, BLOCKS, 0.0);
    let levels = || floors.iter().map(|floor| floor.bytes);
    (levels().reduce(f64::min).unwrap_or(0.0), levels().reduce(f64::max).unwrap_or(0.0))
}
