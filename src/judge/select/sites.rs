//! The curves of single sites. A site is one line of code with one operator.

use std::collections::BTreeMap;

use crate::judge::estimate::repeats::MIN_STEP_BYTES;
use crate::judge::estimate::{self, leak_rate, since};
use crate::model::{Layer, Point, Precision, Site};
use crate::recording::Memory;

/// A release that is less than this share of a leak's growth hides nothing.
const MIN_SHARE_RELEASED: f64 = 0.05;
/// What replaces something differs from it by less than this factor.
const SAME_SIZE: f64 = 1.5;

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

/// The part of `whole` that leaks, where other sites hide that.
pub fn hidden_leak(sites: &SiteCurves, whole: &[Point]) -> Option<Vec<Point>> {
    let steady = steady_leak(sites, whole);
    let is_hidden = |rest: &Vec<Point>| {
        let shown = leak_rate(steady.as_deref().unwrap_or(whole));
        shown.zip(leak_rate(rest)).is_none_or(|(shown, rate)| shown < rate / 2.0)
    };
    leak_beside_release(sites, whole).filter(is_hidden).or(steady)
}

/// Whether it only ever falls, and mostly in one step.
fn is_released_at_once(site: &[Point]) -> bool {
    let lost = site[0].bytes - site[site.len() - 1].bytes;
    lost > 0.0 && moves_one_way(site) && largest_fall(site).is_some_and(|fall| fall.bytes > lost / 2.0)
}

fn largest_fall(points: &[Point]) -> Option<Point> {
    let falls = points.windows(2).map(|pair| Point { at: pair[1].at, bytes: pair[0].bytes - pair[1].bytes });
    falls.max_by(|a, b| a.bytes.total_cmp(&b.bytes))
}

/// What is freed once, such as a data set or a warm-up's buffer, lowers the floor of all that came before it.
/// This is `whole` without such sites, if it leaks.
fn leak_beside_release(sites: &SiteCurves, whole: &[Point]) -> Option<Vec<Point>> {
    let released = sum(sites.values().filter(|site| is_released_at_once(site)))?;
    let fall = largest_fall(&released).filter(|fall| fall.bytes >= MIN_STEP_BYTES)?;
    // Sites are sampled more thinly, so between two of their samples it may be unknown whether they were freed yet.
    let rest = Vec::from_iter(whole.iter().filter_map(|point| {
        let before = released[released.partition_point(|own| own.at <= point.at).checked_sub(1)?];
        let is_known = since(&released, point.at).first().is_none_or(|after| after.bytes == before.bytes);
        is_known.then_some(Point { bytes: point.bytes - before.bytes, ..*point })
    }));
    let mut others = sites.clone();
    others.retain(|_, site| !is_released_at_once(site));
    let rest = steady_leak(&others, &rest).unwrap_or(rest);
    let rate = leak_rate(&rest)?;
    let (before, after) = (fall.at - released[0].at, released[released.len() - 1].at - fall.at);
    // The growth may replace what was freed: as the next shard of a data set does, or item by item.
    let is_alike = |ratio: f64| (1.0 / SAME_SIZE..=SAME_SIZE).contains(&ratio);
    let replaces = is_alike(rate * before / fall.bytes) && after <= SAME_SIZE * before
        || leak_rate(&inverted(&released)).is_some();
    (!replaces && fall.bytes >= MIN_SHARE_RELEASED * rate * (before + after)).then_some(rest)
}

/// With inputs of random size, a layer's total jumps by megabytes. The sites whose bytes only ever
/// move one way do not. This is their sum, if it leaks and the other sites do not make up for it.
fn steady_leak(sites: &SiteCurves, whole: &[Point]) -> Option<Vec<Point>> {
    let (steady, fluctuating): (Vec<_>, Vec<_>) = sites.values().partition(|site| moves_one_way(site));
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

    fn judged_rate(sites: Vec<Vec<Point>>) -> Option<f64> {
        let (whole, sites) = (sum(&sites).unwrap(), (1..).zip(sites).collect());
        leak_rate(&hidden_leak(&sites, &whole).unwrap_or(whole)).map(|rate| (rate / 100.0).round() * 100.0)
    }

    #[test]
    fn a_data_set_that_is_freed_hides_no_leak_and_feigns_none() {
        for (freed_at, bytes) in
            [20.0, 30.0, 60.0, 100.0, 115.0, 119.0].into_iter().flat_map(|at| [(at, 2e5), (at, 3e7)])
        {
            let data = curve(|at| if at < freed_at { bytes } else { 0.0 });
            let doubling = curve(|at| 1000.0 * f64::from((at as u32 + 1).next_power_of_two()));
            let taken_over = curve(|at| if at < freed_at { 0.0 } else { bytes });
            assert_eq!(judged_rate(vec![curve(|at| 1000.0 * at), data.clone()]), Some(1000.0), "at {freed_at}");
            assert_eq!(judged_rate(vec![doubling, data.clone()]), Some(1000.0), "at {freed_at}");
            assert_eq!(judged_rate(vec![taken_over, data]), None, "at {freed_at}");
        }
    }

    #[test]
    fn the_next_shard_is_no_leak_until_it_outgrows_the_one_that_it_replaces() {
        let first = |freed_at: f64| curve(|at| if at < freed_at { 1000.0 * freed_at } else { 0.0 });
        assert_eq!(judged_rate(vec![first(70.0), curve(|at| 1000.0 * at)]), None);
        assert_eq!(judged_rate(vec![first(115.0), curve(|at| 1000.0 * at.min(115.0))]), None);
        let early = curve(|at| if at < 40.0 { 160_000.0 } else { 0.0 });
        assert_eq!(judged_rate(vec![early, curve(|at| 4000.0 * at)]), Some(4000.0));
    }

    #[test]
    fn items_of_many_sites_that_are_replaced_one_by_one_are_no_leak() {
        let items = (1..120).map(|item| curve(|at| if at < f64::from(item) { 1000.0 } else { 0.0 }));
        assert_eq!(judged_rate(items.chain([curve(|at| 1000.0 * at)]).collect()), None);
    }

    #[test]
    fn bytes_that_only_pass_from_one_site_to_another_are_no_leak() {
        let filled_then_replaced = curve(|at| if at < 5.0 { at * 24_000.0 } else { 120_000.0 - at * 1000.0 });
        assert!(!stands_in(vec![curve(|at| 1000.0 * at), filled_then_replaced]));
    }
}
