//! Finds the nights on which a noisy time moved to another level. Pure.
//!
//! A recorded time is that of one process at one moment, so the obvious rules fail:
//!
//! - *Tonight against last night* reports each busy night twice, and misses a small step.
//! - *Means with a t-test* let one night that took ten times as long move a whole level.
//!
//! So the series is cut into the levels that fit it best, where no night can count against a level
//! by more than a fixed amount and each cut has a price. A large step then shows after three nights
//! and a small one after more. Cuts between levels that are too close to tell apart are undone.

use crate::util::statistics::middle;

/// Two slow nights in a row are a busy machine.
pub const MIN_NIGHTS: usize = 3;

/// A smaller step is not reported, however many nights show it.
const MIN_RATIO: f64 = 1.1;

/// A night is wholly off a level from this many deviations of the noise, or from `UNPAIRED_MARGIN` if that is more.
const REACH_SIGMAS: f64 = 5.0;

/// In nights that are wholly off. There and back costs more than two, and less than three.
const PRICE_OF_CUT: f64 = 1.25;

/// Two levels must be this many standard errors apart. It is high, since the best of all cuts is being tested.
const APART_SIGMAS: f64 = 4.5;

/// The median distance between two draws of a normal distribution, in deviations.
const MEDIAN_DISTANCE: f64 = 0.954;

/// The first night of each new level, in order. The times must be positive.
pub fn steps(times: &[f64]) -> Vec<usize> {
    if times.len() < 2 * MIN_NIGHTS {
        return Vec::new();
    }
    let logs: Vec<_> = times.iter().map(|time| time.ln()).collect();
    let noise = level(logs.windows(2).map(|pair| (pair[1] - pair[0]).abs())) / MEDIAN_DISTANCE;
    let reach = (REACH_SIGMAS * noise).max(crate::analysis::compare::UNPAIRED_MARGIN.ln());
    let mut edges = best_edges(&logs, reach);
    loop {
        let strengths = edges.windows(3).map(|at| strength([&logs[at[0]..at[1]], &logs[at[1]..at[2]]], noise, reach));
        match strengths.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((weakest, strength)) if strength < 1.0 => edges.remove(weakest + 1),
            _ => return edges[1..edges.len() - 1].to_vec(),
        };
    }
}

/// Halfway between the two middle values, since a level may have only a few nights.
pub fn level(values: impl Iterator<Item = f64>) -> f64 {
    middle(values).iter().sum::<f64>() / 2.0
}

/// A way to cut the nights so far.
#[derive(Clone, Copy)]
struct Cutting {
    cost: f64,
    last_level_from: usize,
}

/// Where each level of the cheapest cutting begins, and where the last ends. Each night's value is tried as a level.
fn best_edges(logs: &[f64], reach: f64) -> Vec<usize> {
    let impossible = Cutting { cost: f64::INFINITY, last_level_from: 0 };
    let (mut by_level, mut by_end) = (vec![impossible; logs.len()], vec![impossible; logs.len() + 1]);
    by_end[0].cost = 0.0;
    let cheaper = |a: Cutting, b: Cutting| if b.cost < a.cost { b } else { a };
    for end in MIN_NIGHTS..=logs.len() {
        let from = end - MIN_NIGHTS;
        for (cutting, level) in by_level.iter_mut().zip(logs) {
            let misfit = |log: &f64| ((log - level).abs() / reach).min(1.0);
            let extended = Cutting { cost: cutting.cost + misfit(&logs[end - 1]), ..*cutting };
            let cost = by_end[from].cost + PRICE_OF_CUT + logs[from..end].iter().map(misfit).sum::<f64>();
            *cutting = cheaper(extended, Cutting { cost, last_level_from: from });
            by_end[end] = cheaper(by_end[end], *cutting);
        }
    }
    let earlier = |end: &usize| (*end > 0).then(|| by_end[*end].last_level_from);
    let mut edges: Vec<_> = std::iter::successors(Some(logs.len()), earlier).collect();
    edges.reverse();
    edges
}

/// At least 1 where two neighbouring levels differ beyond doubt.
fn strength(sides: [&[f64]; 2], noise: f64, reach: f64) -> f64 {
    let levels = sides.map(|side| level(side.iter().copied()));
    let distance = (levels[1] - levels[0]).abs();
    let near = (distance / 2.0).min(reach);
    let holds = |at: usize| sides[at].iter().filter(|log| (*log - levels[at]).abs() < near).count() >= MIN_NIGHTS;
    let error = noise * sides.iter().map(|side| 1.0 / side.len() as f64).sum::<f64>().sqrt();
    if holds(0) && holds(1) { distance / MIN_RATIO.ln().max(APART_SIGMAS * error) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use rand_mt::Mt64;

    use super::*;

    const SEEDS: u64 = 300;

    /// These levels with normal noise, and a share of busy nights that take 1.2 to 3 times as long.
    fn nights(seed: u64, levels: &[(usize, f64)], deviation: f64, busy_share: f64) -> Vec<f64> {
        let mut random = Mt64::new(seed);
        let mut unit = || (random.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        let night = |level: f64| {
            let normal = (0..12).map(|_| unit()).sum::<f64>() - 6.0;
            level * (deviation * normal).exp() * if unit() < busy_share { 1.2 + 1.8 * unit() } else { 1.0 }
        };
        levels.iter().flat_map(|&(count, level)| std::iter::repeat_n(level, count)).map(night).collect()
    }

    fn share_of_seeds(holds: impl Fn(u64) -> bool) -> f64 {
        (0..SEEDS).filter(|seed| holds(*seed)).count() as f64 / SEEDS as f64
    }

    #[test]
    fn noise_and_busy_nights_seldom_make_a_step() {
        for count in [7, 30, 60] {
            for (deviation, busy_share) in [(0.02, 0.0), (0.05, 0.1), (0.15, 0.1)] {
                let share =
                    share_of_seeds(|seed| !steps(&nights(seed, &[(count, 1e-3)], deviation, busy_share)).is_empty());
                println!("{count} nights, deviation {deviation}, busy {busy_share}: {share:.3} false");
                assert!(share <= 0.02, "{share} of {count} nights at {deviation}");
            }
        }
    }

    #[test]
    fn a_step_is_found_on_its_night() {
        for (ratio, deviation) in [(2.0, 0.05), (0.5, 0.05), (1.3, 0.03), (1.15, 0.02)] {
            let share = share_of_seeds(|seed| {
                let at = 8 + seed as usize % 15;
                steps(&nights(seed, &[(at, 1.0), (30 - at, ratio)], deviation, 0.0)) == [at]
            });
            println!("{ratio} at deviation {deviation}: {share:.3} found");
            assert!(share >= 0.97, "{share} of steps by {ratio}");
        }
    }

    #[test]
    fn among_busy_nights_a_step_is_found_within_a_night() {
        let share =
            share_of_seeds(|seed| matches!(steps(&nights(seed, &[(15, 1.0), (15, 1.5)], 0.05, 0.1))[..], [14..=16]));
        println!("1.5 among busy nights: {share:.3} found");
        assert!(share >= 0.93, "{share}");
    }

    #[test]
    fn a_slowdown_and_its_fix_are_two_steps_in_any_unit() {
        for unit in [1e-9, 1.0, 1e3] {
            let levels = [(10, unit), (5, 3.0 * unit), (10, unit)];
            assert!(share_of_seeds(|seed| steps(&nights(seed, &levels, 0.03, 0.0)) == [10, 15]) >= 0.99);
        }
    }

    #[test]
    fn a_level_takes_three_nights_and_a_tenth() {
        let exact = |levels: &[(usize, f64)]| steps(&nights(0, levels, 0.0, 0.0));
        assert_eq!(exact(&[(3, 1.0), (3, 2.0)]), [3]);
        assert_eq!(exact(&[(9, 1.0), (3, 2.0), (9, 1.0)]), [9, 12]);
        let too_little: [&[_]; 5] = [
            &[],
            &[(9, 1.0), (2, 50.0)],
            &[(2, 50.0), (9, 1.0)],
            &[(9, 1.0), (2, 9.0), (9, 1.0)],
            &[(40, 1.0), (40, 1.08)],
        ];
        too_little.into_iter().for_each(|levels| assert_eq!(exact(levels), [0; 0], "{levels:?}"));
    }
}
