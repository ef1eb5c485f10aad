//! Which sites, that is which line and operator, the growth of a layer comes from.

use std::collections::BTreeMap;

use crate::judge::Decision;
use crate::judge::estimate::repeats::{self, MIN_STEP_BYTES, after_warm_up};
use crate::judge::estimate::{leak_rate, span};
use crate::judge::select::sites::{SiteCurves, inverted, sum};
use crate::judge::select::{Selection, counted_sites};
use crate::model::{Doubt, Growth, Layer, Plateau, Point, Site, Step, Trend, Verdict};

/// Sites that leak beyond doubt must explain this share of their layer's rate to stand alone.
const EXPLAINED_SHARE: f64 = 0.5;
/// Where a site's gain is only estimated, less than this share of its layer's is taken for fluctuation.
const MIN_SHARE: f64 = 0.01;
const REPLACEMENT_TOLERANCE: f64 = 0.05;

pub fn growing(selection: &Selection, decision: &Decision) -> Vec<Growth> {
    let counted = |(&layer, sites)| (layer, counted_sites(layer, sites, &decision.left_out));
    let sites = Vec::from_iter(selection.sites.iter().map(counted));
    let (mut growth, replacing) = (Vec::new(), replacing_sites(&sites));
    for (layer, mut curves) in sites.into_iter().filter(|(layer, _)| decision.growing_live.contains(layer)) {
        let trend = &decision.trends[&layer];
        if let Some(plateau) = trend.plateau.filter(|_| !decision.projected_bytes.contains_key(&layer)) {
            growth.extend(filled(&curves, layer, plateau));
            continue;
        }
        curves.retain(|site, _| !replacing.contains(site));
        growth.extend(match trend.doubt {
            Some(Doubt::TooNoisy { .. } | Doubt::ReleasedBefore { .. }) => Vec::new(),
            None | Some(Doubt::CacheFilling { .. }) => {
                let rate = trend.plateau.map(|filling| filling.fill_rate).or(trend.rate);
                leaking(&curves, layer, &Trend { rate, ..trend.clone() })
            }
            Some(_) => risen(&curves, layer),
        });
    }
    let rank = |growth: &Growth| (Some(growth.layer) != decision.layer_in_process, growth.layer);
    growth.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.bytes_per_iteration.total_cmp(&a.bytes_per_iteration)));
    growth
}

/// The steps of the first layer in `growth`, if it grows in a few.
pub fn steps(selection: &Selection, growth: &[Growth]) -> Vec<Step> {
    let in_layer = growth.iter().filter(|site| site.layer == growth[0].layer);
    sum(in_layer.map(|site| &selection.sites[&site.layer][&site.site]))
        .map_or(Vec::new(), |points| repeats::steps(&points))
}

/// The sites that grow steadily in a heap that counts as flat, fastest first.
pub fn in_flat_heap(selection: &Selection, decision: &Decision) -> Vec<Growth> {
    let heap = decision.trends.get(&Layer::Heap).filter(|trend| trend.verdict == Verdict::Flat);
    let Some(whole) = heap.and_then(|trend| trend.rate).filter(|rate| *rate >= 1.0) else { return Vec::new() };
    let growth = |(&site, points): (&Site, &Vec<Point>)| {
        let (rate, bytes) = (leak_rate(points)?, (points.last()?.bytes - points[0].bytes) as i64);
        (rate >= whole / 10.0).then_some(Growth { site, layer: Layer::Heap, bytes, bytes_per_iteration: rate })
    };
    let mut sites = Vec::from_iter(
        counted_sites(Layer::Heap, &selection.sites[&Layer::Heap], &decision.left_out).iter().filter_map(growth),
    );
    sites.sort_by(|a, b| b.bytes_per_iteration.total_cmp(&a.bytes_per_iteration));
    sites
}

/// Where a step replaces what `setup` made, its site gains just what another loses, in every layer.
fn replacing_sites(sites: &[(Layer, SiteCurves)]) -> Vec<Site> {
    let rates = |rate_of: &dyn Fn(&[Point]) -> Option<f64>| {
        let mut by_site: BTreeMap<Site, Vec<f64>> = BTreeMap::new();
        for (index, (_, curves)) in sites.iter().enumerate() {
            for (site, rate) in curves.iter().filter_map(|(site, points)| Some((*site, rate_of(points)?))) {
                by_site.entry(site).or_insert_with(|| vec![0.0; sites.len()])[index] = rate;
            }
        }
        by_site
    };
    let losses = rates(&|points| leak_rate(&inverted(points)));
    let mut gains = if losses.is_empty() { BTreeMap::new() } else { rates(&leak_rate) };
    let matching = |loss: &Vec<f64>| {
        let is_close = |(gain, loss): (&f64, &f64)| (gain - loss).abs() <= REPLACEMENT_TOLERANCE * loss;
        let site = *gains.iter().find(|(_, gain)| gain.iter().zip(loss).all(is_close))?.0;
        gains.remove(&site).map(|_| site)
    };
    losses.values().filter_map(matching).collect()
}

fn lowest(points: &[Point], from: f64, to: f64) -> Option<f64> {
    points.iter().filter(|point| (from..=to).contains(&point.at)).map(|point| point.bytes).reduce(f64::min)
}

fn leaking(curves: &SiteCurves, layer: Layer, trend: &Trend) -> Vec<Growth> {
    let (layer_rate, (from, to)) = (trend.rate.unwrap_or(0.0), trend.window.unwrap_or_default());
    let with_rates = |rate_of: &dyn Fn(&[Point]) -> Option<f64>| -> Vec<Growth> {
        let growth = |(&site, points): (&Site, &Vec<Point>)| {
            let (rate, first, last) = (rate_of(points)?, points.first()?, points.last()?);
            // The first bound leaves out what iteration 0 set up once, the second what came later.
            let bytes = (last.bytes - first.bytes + rate.min(first.bytes)).min(rate * (last.at + 1.0));
            (bytes > 0.0).then_some(Growth { site, layer, bytes: bytes.round() as i64, bytes_per_iteration: rate })
        };
        curves.iter().filter_map(growth).collect()
    };
    let certain = with_rates(&leak_rate);
    if certain.iter().map(|site| site.bytes_per_iteration).sum::<f64>() >= EXPLAINED_SHARE * layer_rate {
        return certain;
    }
    // Sites are sampled more thinly than layers, so a sparse leak may not show in them beyond doubt.
    let third = (to - from) / 3.0;
    with_rates(&|points| {
        let gain = lowest(points, to - third, to)? - lowest(points, from, from + third)?;
        Some(gain / (2.0 * third)).filter(|rate| *rate > MIN_SHARE * layer_rate)
    })
}

/// Where there is no verdict: the sites that ended well above where they began.
fn risen(curves: &SiteCurves, layer: Layer) -> Vec<Growth> {
    let growth = |(&site, points): (&Site, &Vec<Point>)| {
        let points = after_warm_up(points);
        let (from, to, end) = (points.first()?.at, points.last()?.at, span(points) / 16.0);
        let bytes = lowest(points, to - end, to)? - lowest(points, from, from + end)?;
        (bytes > 0.0).then(|| Growth { site, layer, bytes: bytes as i64, bytes_per_iteration: bytes / (to - from) })
    };
    let mut sites = Vec::from_iter(curves.iter().filter_map(growth));
    let total = Growth::total(&sites, layer) as f64;
    sites.retain(|site| total >= MIN_STEP_BYTES && site.bytes as f64 >= MIN_SHARE * total);
    sites
}

fn filled(curves: &SiteCurves, layer: Layer, plateau: Plateau) -> Vec<Growth> {
    let growth = |(&site, points): (&Site, &Vec<Point>)| {
        let bytes = lowest(points, plateau.begins_at, f64::MAX)? - points.first()?.bytes;
        let share = bytes / plateau.bytes;
        (share >= MIN_SHARE).then_some(Growth {
            site,
            layer,
            bytes: bytes as i64,
            bytes_per_iteration: share * plateau.fill_rate,
        })
    };
    curves.iter().filter_map(growth).collect()
}
