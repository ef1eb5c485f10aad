//! Which of the variables that keep memory alive are to blame for its growth.

use crate::model::{Holder, Layer, Ownership};

impl Ownership {
    /// A steady leak's holder doubles between the middle of a run and its end.
    const MIN_GAIN: f64 = 1.25;

    /// A holder that matters in several layers, or through a part of itself, is named once: in `layer` if it matters there.
    pub fn name_each_once(&mut self, layer: Option<Layer>) {
        let is_within = |inner: &Holder, outer: &Holder| {
            inner.path.strip_prefix(&outer.path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        self.holders.sort_by_key(|holder| (Some(holder.layer) != layer, -holder.bytes));
        let mut kept: Vec<Holder> = Vec::new();
        for holder in self.holders.drain(..) {
            let is_twin = |known: &Holder| {
                known.layer != holder.layer && (is_within(known, &holder) || is_within(&holder, known))
            };
            if !kept.iter().any(is_twin) {
                kept.push(holder);
            }
        }
        kept.sort_by_key(|holder| -holder.bytes);
        self.holders = kept;
    }

    /// Adds that of another process, in which a variable of the same name is the same holder.
    pub fn absorb(&mut self, other: Ownership) {
        for holder in other.holders {
            match self.holders.iter_mut().find(|known| (&known.path, known.layer) == (&holder.path, holder.layer)) {
                Some(known) => known.bytes += holder.bytes,
                None => self.holders.push(holder),
            }
        }
        self.holders.sort_by_key(|holder| -holder.bytes);
        self.unreachable.extend(other.unreachable);
        self.uncollected.extend(other.uncollected);
    }

    /// Drops the holders that kept about as much halfway through, unless nothing else is left to blame.
    pub fn keep_holders_grown_since(&mut self, halfway: &Ownership) {
        let has_grown = |holder: &Holder| {
            let namesakes =
                || halfway.holders.iter().filter(|old| (&old.name, old.layer) == (&holder.name, holder.layer));
            let earlier = namesakes().find(|earlier| earlier.path == holder.path).or(namesakes().next());
            earlier.is_none_or(|earlier| holder.bytes as f64 >= Ownership::MIN_GAIN * earlier.bytes as f64)
        };
        if !self.unreachable.is_empty() || self.holders.iter().any(has_grown) {
            self.holders.retain(has_grown);
        }
    }
}
