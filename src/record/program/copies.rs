//! Follows how many of its parent's pages each helper of a loop has copied.

use std::collections::BTreeMap;

use super::tree::{self, Pages};
use crate::model::{CopiedPages, Point};

/// At this many readings of one process, every other one is dropped.
const MAX_POINTS: usize = 128;
/// Workers come and go, so only those that copied most are remembered.
const MAX_ENDED: usize = 8;

#[derive(Default)]
pub struct Copies {
    /// With their first reading.
    living: BTreeMap<u32, (Pages, CopiedPages)>,
    ended: Vec<CopiedPages>,
}

impl Copies {
    pub fn add(&mut self, iteration: u64, helpers: &[(u32, Pages)]) {
        let gone = self.living.extract_if(.., |pid, _| helpers.iter().all(|(living, _)| living != pid));
        self.ended.extend(gone.map(|(_, (_, copied))| copied).filter(CopiedPages::is_notable));
        self.ended.sort_by(|a, b| b.bytes().total_cmp(&a.bytes()));
        self.ended.truncate(MAX_ENDED);
        for &(pid, now) in helpers {
            let new = || (now, CopiedPages { pid, is_loader_worker: false, points: Vec::new() });
            let (first, copied) = self.living.entry(pid).or_insert_with(new);
            // What it allocates adds only to its private pages, and what it frees only takes from the shared ones.
            let bytes = (now.private - first.private).min(first.shared() - now.shared()).max(0) as f64;
            copied.is_loader_worker = copied.is_loader_worker || tree::is_loader_worker(pid);
            // While it is searched itself, it shares its copies with that fork.
            if copied.points.last().is_some_and(|last| bytes < last.bytes / 2.0) {
                continue;
            }
            copied.points.pop_if(|last| last.at >= iteration as f64);
            if copied.points.len() == MAX_POINTS {
                copied.points = copied.points.iter().step_by(2).copied().collect();
            }
            copied.points.push(Point { at: iteration as f64, bytes });
        }
    }

    pub fn notable(&self) -> Vec<CopiedPages> {
        let all = self.living.values().map(|(_, copied)| copied).chain(&self.ended);
        all.filter(|copied| copied.is_notable()).cloned().collect()
    }
}
