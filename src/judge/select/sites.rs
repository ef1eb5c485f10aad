//! The curves of single sites. A site is one line of code with one operator.

use std::collections::BTreeMap;

use crate::judge::estimate::{self, leak_rate};
use crate::model::{Layer, Point, Precision, Site};
use crate::recording::Memory;

pub type SiteCurves = BTreeMap<Site, Vec<Point>>;

/// The curve of each site whose bytes in this layer ever change.
pub fn site_curves(memory: &Memory, layer: Layer) -> SiteCurves {
    let mut curves = all_site_curves(memory, layer);
    curves.retain(|_, points| points.iter().any(|point| point.bytes != points[0].bytes));
    curves
}

pub fn all_site_curves(memory: &Memory, layer: Layer) -> SiteCurves {
    let mut current: BTreeMap<Site, i64> = memory.sites.keys().map(|site| (*site, 0)).collect();
    let mut curves = SiteCurves::new();
    for changes in memory.site_changes.chunk_by(|a, b| a.0 == b.0) {
        current.extend(changes.iter().map(|(_, site, live)| (*site, live.of(layer).unwrap_or(0))));
        for (site, bytes) in &current {
            curves.entry(*site).or_default().push(Point { at: changes[0].0 as f64, bytes: *bytes as f64 });
        }
    }
    curves
}

pub fn inverted(points: &[Point]) -> Vec<Point> {
    points.iter().map(|point| Point { bytes: -point.bytes, ..*point }).collect()
}

pub fn moves_one_way(site: &[Point]) -> bool {
    site.is_sorted_by(|a, b| a.bytes <= b.bytes) || site.is_sorted_by(|a, b| a.bytes >= b.bytes)
}

/// Whether most of what it has lost went in one step.
fn is_released_at_once(site: &[Point]) -> bool {
    let lost = site[0].bytes - site[site.len() - 1].bytes;
    lost > 0.0 && site.windows(2).any(|pair| pair[0].bytes - pair[1].bytes > lost / 2.0)
}

/// With inputs of random size, a layer's total jumps by megabytes, as it does when a data set is freed. The sites whose
/// bytes only ever creep one way do not. This is their sum, if it leaks and the other sites do not make up for it.
pub fn steady_leak(sites: &SiteCurves, whole: &[Point]) -> Option<Vec<Point>> {
    let is_steady = |site: &&Vec<Point>| moves_one_way(site) && !is_released_at_once(site);
    let (steady, fluctuating): (Vec<_>, Vec<_>) = sites.values().partition(is_steady);
    let (steady, others) = (sum(steady)?, sum(fluctuating)?);
    if leak_rate(&steady).is_none() || leak_rate(&others).or_else(|| leak_rate(&inverted(&others))).is_some() {
        return None;
    }
    // The whole curve has more samples, so it has the last word wherever it can tell.
    let [own, whole] = [&steady, whole].map(|points| estimate::trend(points, Precision::Exact));
    let (difference, limit) = ((own.rate? - whole.rate?).abs(), whole.detection_limit?);
    let is_sharper = own.detection_limit? < limit;
    (is_sharper && difference <= limit).then_some(steady)
}

/// All sites are sampled at the same iterations.
pub fn sum<'a>(curves: impl IntoIterator<Item = &'a Vec<Point>>) -> Option<Vec<Point>> {
    let add = |total: Vec<Point>, curve: Vec<Point>| {
        total.iter().zip(curve).map(|(a, b)| Point { bytes: a.bytes + b.bytes, ..b }).collect()
    };
    curves.into_iter().cloned().reduce(add)
}

#[cfg(test)]
mod tests {
    use rand_mt::Mt;

    use super::*;

    fn curve(mut bytes: impl FnMut(f64) -> f64) -> Vec<Point> {
        (0..120).map(f64::from).map(|at| Point { at, bytes: bytes(at) }).collect()
    }

    fn stands_in(sites: Vec<Vec<Point>>) -> bool {
        steady_leak(&(1..).zip(sites.clone()).collect(), &sum(&sites).unwrap()).is_some()
    }

    #[test]
    fn four_bytes_per_iteration_are_found_under_a_megabyte_of_fluctuation() {
        for seed in 0..20 {
            let mut random = Mt::new(seed);
            let fluctuation = curve(|_| f64::from(random.next_u32() >> 12));
            assert!(stands_in(vec![curve(|at| 4.0 * at), fluctuation.clone()]), "seed {seed}");
            assert!(!stands_in(vec![curve(|at| at.min(3.0) * 4000.0), fluctuation]), "seed {seed}");
        }
    }

    #[test]
    fn a_data_set_that_is_freed_hides_no_leak() {
        for freed_at in [30.0, 60.0, 100.0, 115.0, 119.0] {
            let sites = [curve(|at| 1000.0 * at), curve(|at| if at < freed_at { 3e7 } else { 0.0 })];
            let whole = sum(&sites).unwrap();
            let judged = steady_leak(&(1..).zip(sites).collect(), &whole).unwrap_or(whole);
            assert_eq!(leak_rate(&judged).map(f64::round), Some(1000.0), "at {freed_at}");
        }
    }

    #[test]
    fn bytes_that_only_pass_from_one_site_to_another_are_no_leak() {
        let filled_then_replaced = curve(|at| if at < 5.0 { at * 24_000.0 } else { 120_000.0 - at * 1000.0 });
        assert!(!stands_in(vec![curve(|at| 1000.0 * at), filled_then_replaced]));
    }
}
