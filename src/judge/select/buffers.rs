//! The growth that is known to stop, because it goes into a collection with a largest size.

use std::collections::BTreeMap;

use super::sites::SiteCurves;
use crate::model::{Bound, Holder, Kept, Layer, Site};

/// A site feeds buffers alone if they keep this share of its growth. A search cannot weigh all of the heap.
const SHARE_OF_TENSORS: f64 = 0.9;
const SHARE_OF_HEAP: f64 = 0.7;
/// With this share in a variable that has no bound, the site leaks.
const SHARE_ELSEWHERE: f64 = 0.02;
/// Items vary in size. A site that gained more than this many times its buffer's full size feeds something else too.
const MAX_OVERSHOOT: f64 = 1.25;

/// The buffers of one layer together.
#[derive(Clone, Default)]
pub struct Buffered {
    pub sites: Vec<Site>,
    pub full_bytes: f64,
    pub is_in_doubt: bool,
}

pub fn by_layer(holders: &[Holder], curves: &BTreeMap<Layer, SiteCurves>) -> BTreeMap<Layer, Buffered> {
    let share = |parts: &[(Option<Bound>, &Kept)], is_bounded: bool| -> f64 {
        parts.iter().filter(|(bound, _)| bound.is_some() == is_bounded).map(|(_, kept)| kept.share).sum()
    };
    let mut layers = BTreeMap::<Layer, Buffered>::new();
    for (&layer, sites) in curves {
        for (&site, points) in sites {
            let parts = parts_of(holders, site, layer);
            let full = |(bound, kept): &(Option<Bound>, &Kept)| Some(bound.as_ref()?.when_full(kept.bytes));
            let full_bytes = parts.iter().filter_map(full).fold(0.0, |sum, bytes| sum + bytes);
            let bounded = share(&parts, true);
            // A tensor's own blocks on the heap follow its storage.
            let has_tensors = |layer| share(&parts_of(holders, site, layer), true) >= SHARE_OF_TENSORS;
            let is_enough = match layer {
                Layer::Heap if has_tensors(Layer::Tensor) || has_tensors(Layer::DeviceTensor) => bounded > 0.0,
                Layer::Heap => bounded >= SHARE_OF_HEAP,
                _ => bounded >= SHARE_OF_TENSORS,
            };
            let gain = points[points.len() - 1].bytes - points[0].bytes;
            if is_enough
                && share(&parts, false) < SHARE_ELSEWHERE
                && gain * bounded.min(1.0) <= MAX_OVERSHOOT * full_bytes
            {
                let buffered = layers.entry(layer).or_default();
                buffered.sites.push(site);
                buffered.full_bytes += full_bytes;
                buffered.is_in_doubt |= parts.iter().any(|(bound, _)| bound.is_some_and(|bound| !bound.is_confirmed));
            }
        }
    }
    layers
}

fn parts_of(holders: &[Holder], site: Site, layer: Layer) -> Vec<(Option<Bound>, &Kept)> {
    let all = holders.iter().flat_map(|holder| holder.kept.iter().map(|kept| (holder.bound, kept)));
    all.filter(|(_, kept)| (kept.site, kept.layer) == (site, layer)).collect()
}

impl Bound {
    pub fn when_full(self, bytes_now: i64) -> f64 {
        bytes_now as f64 * self.capacity as f64 / self.length as f64
    }
}
