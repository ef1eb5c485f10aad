//! Tells a leak from growth that will stop or may: a buffer with a largest size, and a library's cache.
//!
//! Neither may hide a leak beside it, nor add to that leak's rate. So the live layers are judged again without them.

use std::collections::BTreeMap;

use super::{Layers, estimate_all};
use crate::judge::Policy;
use crate::judge::caches::ITERATIONS_TO_FILL;
use crate::judge::estimate::{longer_run, span};
use crate::judge::select::Selection;
use crate::model::{Doubt, Layer, Plateau, Trend, Verdict};

#[derive(Default)]
pub struct Bounded {
    /// The layers now show only what lies beside the caches and buffers.
    pub is_left_out: bool,
    /// What the buffers of each layer will take when they are full.
    pub projected_bytes: BTreeMap<Layer, f64>,
}

pub fn weigh<'a>(layers: &mut Layers<'a>, selection: &'a Selection, policy: &Policy) -> Bounded {
    let Some(rest) = &selection.rest else { return Bounded::default() };
    let grows = |trend: &Trend| matches!(trend.verdict, Verdict::Leak | Verdict::Inconclusive);
    let mut buffers = selection.buffers.clone();
    buffers.retain(|layer, _| layers.get(layer).is_some_and(|whole| grows(&whole.trend)));
    let projected_bytes = BTreeMap::from_iter(buffers.iter().map(|(layer, buffered)| (*layer, buffered.full_bytes)));
    // A bound that lies beyond the machine's memory is none.
    let fits = |layer: &Layer| {
        let beside = projected_bytes.iter().filter(|(other, _)| other.is_on_device() == layer.is_on_device());
        selection.room.of(*layer).is_none_or(|room| beside.map(|(_, bytes)| bytes).sum::<f64>() <= room)
    };
    if !projected_bytes.keys().all(fits) {
        return Bounded { is_left_out: false, projected_bytes };
    }

    let without = estimate_all(&rest.curves, selection, policy);
    let mut live = layers.iter().filter(|(layer, _)| layer.is_live());
    if live.any(|(layer, whole)| without.get(layer).unwrap_or(whole).trend.verdict == Verdict::Leak) {
        layers.extend(without);
        return Bounded { is_left_out: true, projected_bytes };
    }
    for (layer, beside) in without {
        let Some(whole) = layers.get_mut(&layer).filter(|whole| grows(&whole.trend)) else { continue };
        let (run, trend) = (span(whole.points), whole.trend.clone());
        whole.trend = match (buffers.get(&layer), trend.rate) {
            _ if layer == Layer::Heap && selection.has_cache => {
                trend.doubted(Doubt::CacheFilling { needed: ITERATIONS_TO_FILL.max(longer_run(run, 2.0)) })
            }
            _ if beside.trend.verdict == Verdict::Inconclusive => beside.trend,
            (Some(buffered), Some(fill_rate)) if fill_rate > 0.0 && !buffered.is_in_doubt => {
                let (first, last) = (whole.points[0], whole.points[whole.points.len() - 1]);
                let bytes = last.bytes - first.bytes;
                let begins_at = last.at + ((buffered.full_bytes - bytes) / fill_rate).max(0.0);
                let plateau = Some(Plateau { begins_at, bytes, fill_rate });
                Trend { verdict: Verdict::Plateau, plateau, settled: false, ..beside.trend }
            }
            _ => trend.doubted(Doubt::TooShort { needed: longer_run(run, 3.0) }),
        };
    }
    Bounded { is_left_out: false, projected_bytes }
}
