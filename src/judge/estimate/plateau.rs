//! Finds the filling of a cache or a buffer.
//!
//! What sets it apart from warm-up, from one late step and from a pool that grows at each record
//! size is neither its size nor its share of the run, but that it takes many steps of like size.

use super::floor::{Floor, Rise, effective_count, largest_rise_and_fall};
use super::{Point, Precision, WARM_UP_ITERATIONS, span};
use crate::model::Plateau;

/// A fill is worth at least this many equal steps.
const MIN_STEPS: f64 = 7.0;

/// Noisy curves are sampled sparsely and grow in blocks, so there a fill shows as fewer.
const MIN_NOISY_STEPS: f64 = 3.0;

/// So many outsized steps may be set aside. Each raises the bar for the rest by two steps.
const ONE_TIME_STEPS: usize = 3;

/// The share of the growth after which the first long pause ends the fill.
const BULK: f64 = 0.9;

/// A fill is half done after at least this share of the time that its bulk takes: 0.55 if it is
/// even, 0.3 if its keys are drawn at random. Record sizes get there sooner.
const EVEN_PACE: f64 = 0.2;

/// A million draws set about 14 records, so this many steps are a fill at any pace.
const MORE_STEPS_THAN_RECORDS: f64 = 20.0;

pub struct Fill {
    pub plateau: Plateau,
    pub started_at: f64,
    /// The longest wait for a step during the bulk of it.
    pub longest_pause: f64,
    /// The iterations in which the floor took like steps, and what those added.
    rising_for: f64,
    stepped_bytes: f64,
}

impl Fill {
    /// Whether the `level` that follows rises and falls as high as the fill. One step in a sawtooth lifts the
    /// floor over part of one rise, whose many small steps then look like a fill.
    pub fn is_part_of_sawtooth(&self, level: &[Point]) -> bool {
        /// Blocks this short resolve such a rise and fall, and this many cover several.
        const BLOCKS_PER_FILL: f64 = 8.0;
        const BLOCKS: f64 = 128.0;
        /// Blocks cut off both ends of one, and leave at least this share of its height.
        const SEEN: f64 = 0.7;

        let width = self.rising_for / BLOCKS_PER_FILL;
        let soon_after = &level[..level.partition_point(|point| point.at <= level[0].at + BLOCKS * width)];
        largest_rise_and_fall(soon_after, (span(soon_after) / width) as usize) >= self.stepped_bytes * SEEN
    }
}

pub fn find(points: &[Point], floor: &Floor, precision: Precision) -> Option<Fill> {
    let start = points[0];
    let min_steps = match precision {
        Precision::Exact => MIN_STEPS,
        Precision::Noisy => MIN_NOISY_STEPS,
    };
    let steps = like_steps(floor.lasting_rises(), start.at, min_steps)?;
    let total: f64 = steps.iter().map(|step| step.bytes).sum();

    let reaching = |share: f64| {
        let mut grown = 0.0;
        steps.iter().position(|step| {
            grown += step.bytes;
            grown >= share * total
        })
    };
    let (half, bulk) = (reaching(0.5)?, reaching(BULK)?);
    let pause = |pair: &[Rise]| pair[1].at - pair[0].at;
    let longest_pause = steps[..=bulk].windows(2).map(pause).fold(0.0, f64::max);
    let started_at = steps[0].corner.at;
    let long_pause = (2.0 * longest_pause).max((steps[bulk].at - started_at) * (1.0 - BULK));
    let stragglers = steps[bulk..].windows(2).take_while(|pair| pause(pair) <= long_pause);
    let last = steps[bulk + stragglers.count()];

    let warm_up = WARM_UP_ITERATIONS.min(span(points) / 2.0);
    if total < precision.min_plateau_bytes() || steps[bulk].at - start.at < warm_up {
        return None;
    }
    let ever_rarer = steps[half].at - started_at < EVEN_PACE * (steps[bulk].at - started_at);
    if ever_rarer && effective_count(steps.iter().map(|step| step.bytes)) < MORE_STEPS_THAN_RECORDS {
        return None;
    }
    let level = last.corner.bytes + last.bytes;
    let plateau = Plateau {
        begins_at: last.at,
        bytes: (level - start.bytes).max(floor.gain(started_at, last.at)),
        fill_rate: floor.gain(started_at, last.at) / (last.at - started_at),
    };
    let rising_for = steps.iter().map(|step| step.at - step.corner.at).sum();
    Some(Fill { plateau, started_at, longest_pause, rising_for, stepped_bytes: total })
}

/// The rises, less a few outsized ones, if they are many and alike.
fn like_steps(rises: &[Rise], start: f64, min_steps: f64) -> Option<Vec<Rise>> {
    // The first sample of a log often precedes the first iteration, and all of its set-up.
    let mut steps: Vec<Rise> = rises.iter().filter(|rise| rise.corner.at > start).copied().collect();
    for set_aside in 0..=ONE_TIME_STEPS {
        if effective_count(steps.iter().map(|step| step.bytes)) >= min_steps + 2.0 * set_aside as f64 {
            return Some(steps);
        }
        let largest = (0..steps.len()).max_by(|&a, &b| steps[a].bytes.total_cmp(&steps[b].bytes))?;
        steps.remove(largest);
    }
    None
}
