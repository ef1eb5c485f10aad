//! Which of a case's findings the user has accepted. The verdict stays as it is, and only the exit code changes.
//!
//! A leak is accepted site by site, so that a small new one is seen beside a large one that is known.

use super::{Allocation, CaseSummary, Policy};
use crate::model::{Growth, Holder, Layer, Metric, Verdict};
use crate::recording::Recording;
use crate::scenario::{Acceptance, Accepted, Subject};

/// Accepted holders that keep this share of a site's growth keep all of it, and any other is an alias of theirs.
const WHOLE_SHARE: f64 = 0.95;

/// The part of a leak that is accepted.
#[derive(Default)]
pub struct Excused {
    /// The entries that apply, each with whether the leak is within its `up_to`.
    pub entries: Vec<(Acceptance, bool)>,
    /// Per step of the axis, in all layers.
    pub rate: f64,
    /// The sites that are left, with their files and lines.
    pub rest: Vec<(Growth, String, Option<u32>)>,
    pub covers_leak: bool,
}

impl CaseSummary {
    pub fn accept(&mut self, recording: &Recording, accepted: &Accepted) {
        let entries = accepted.of_case(&self.scenario, &self.variant);
        if self.memory.verdict == Some(Verdict::Leak) {
            self.excused = self.excuse_leak(recording, &entries);
        }
        for budget in self.budgets.iter_mut().filter(|budget| budget.is_met() == Some(false)) {
            let ratio = budget.measured.map(|figure| figure / budget.limit);
            let applies = |entry: &&&Acceptance| {
                entry.subject == Subject::Metric(budget.metric, None) && entry.admits(budget.measured, ratio)
            };
            let rest = budget.measured.unwrap_or(0.0) - self.axis.per_unit(self.excused.rate);
            let is_excused = budget.metric == Metric::Leak && (self.excused.covers_leak || rest <= budget.limit);
            let of_leak = self.excused.entries.iter().find(|(_, admits)| *admits && is_excused).map(|(entry, _)| entry);
            budget.accepted = entries.iter().find(applies).copied().or(of_leak).map(|entry| entry.reason.clone());
        }
    }

    fn excuse_leak(&self, recording: &Recording, entries: &[&Acceptance]) -> Excused {
        let (sites, mut excused) = (&self.memory.allocated_at, Excused::default());
        let ownership = recording.facts.examination.as_ref().and_then(|examination| examination.ownership.as_ref());
        let (holders, lost) = ownership.map_or((&[][..], &[][..]), |found| (&found.holders, &found.unreachable));
        let (mut is_covered, mut accepted_holders) = (vec![false; sites.len()], vec![false; holders.len()]);
        for entry in entries {
            let named = Vec::from_iter(holders.iter().map(|holder| names(entry, holder)));
            let own = Vec::from_iter(sites.iter().map(|site| match &entry.subject {
                Subject::At { file, line } => f64::from(site.line == Some(*line) && is_file(&site.file, file)),
                Subject::HeldBy(_) => share(holders, &named, &site.growth).min(1.0),
                Subject::Metric(metric, _) => f64::from(*metric == Metric::Leak),
            }));
            let is_whole = entry.subject == Subject::Metric(Metric::Leak, None);
            if !is_whole && own.iter().all(|share| *share == 0.0) {
                continue;
            }
            // As the report gives it: in the layer that grows fastest.
            let in_layer = |layer: &Layer| {
                let parts = sites.iter().zip(&own).filter(|(site, _)| site.growth.layer == *layer);
                parts.map(|(site, share)| site.growth.bytes_per_iteration * share).sum()
            };
            let of_sites = Layer::ALL.iter().map(in_layer).fold(0.0, f64::max);
            let rate = if is_whole { self.memory.trend().rate.unwrap_or(0.0) } else { of_sites };
            let admits = entry.admits(Some(self.axis.per_unit(rate)), None);
            excused.entries.push(((*entry).clone(), admits));
            if admits && is_whole {
                return Excused { rate: self.whole_leak_rate(), covers_leak: true, ..excused };
            } else if admits && matches!(entry.subject, Subject::At { .. }) {
                is_covered.iter_mut().zip(own).for_each(|(is_covered, share)| *is_covered |= share > 0.0);
            } else if admits {
                accepted_holders.iter_mut().zip(named).for_each(|(is_accepted, is_named)| *is_accepted |= is_named);
            }
        }
        if excused.entries.is_empty() {
            return excused;
        }

        let others = Vec::from_iter(accepted_holders.iter().map(|is_accepted| !is_accepted));
        let is_contested = |Allocation { growth, .. }: &Allocation| {
            let is_lost = lost.iter().any(|lost| (lost.site, lost.layer) == (growth.site, growth.layer));
            is_lost || share(holders, &others, growth) > 0.0
        };
        for (is_covered, site) in is_covered.iter_mut().zip(sites) {
            let share = share(holders, &accepted_holders, &site.growth);
            *is_covered |= share >= WHOLE_SHARE || share > 0.5 && !is_contested(site);
        }
        // A search in Python cannot weigh every small block that goes with a tensor, or with its place in a list.
        let is_on_covered_line = |site: &Allocation| {
            let mut covered = sites.iter().zip(&is_covered).filter(|(_, is_covered)| **is_covered);
            let mut stored = holders.iter().zip(&accepted_holders).filter(|(_, is_accepted)| **is_accepted);
            covered.any(|(other, _)| (&other.file, other.line) == (&site.file, site.line))
                || stored.any(|(holder, _)| holder.line.is_some() && holder.line == site.line)
        };
        for (site, is_covered) in sites.iter().zip(&is_covered) {
            if *is_covered || site.growth.layer == Layer::Heap && !is_contested(site) && is_on_covered_line(site) {
                excused.rate += site.growth.bytes_per_iteration;
            } else {
                excused.rest.push((site.growth, site.file.clone(), site.line));
            }
        }
        self.drop_what_is_no_leak_alone(&mut excused, recording);
        let is_live = self.memory.layer().is_some_and(Layer::is_live);
        Excused { covers_leak: is_live && excused.rest.is_empty() && excused.rate > 0.0, ..excused }
    }

    /// A watched program's heap may grow a little. That must not count just because the heap has a leak too.
    fn drop_what_is_no_leak_alone(&self, excused: &mut Excused, recording: &Recording) {
        let Some((threshold, (from, to))) = Policy::of(recording).heap_threshold.zip(self.memory.trend().window) else {
            return;
        };
        let min_rate = threshold.any_program.rate_over(to - from).max(threshold.python.rate_over(to - from));
        let heap = excused.rest.iter().map(|(site, ..)| site).filter(|site| site.layer == Layer::Heap);
        if heap.map(|site| site.bytes_per_iteration).sum::<f64>() < min_rate {
            excused.rest.retain(|(site, ..)| site.layer != Layer::Heap);
        }
    }
}

/// A variable stands for all that is in it.
fn names(entry: &Acceptance, holder: &Holder) -> bool {
    let Subject::HeldBy(name) = &entry.subject else { return false };
    let is_within =
        |path: &&String| path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
    [&holder.name, &holder.path].iter().any(is_within)
}

/// Either may be the longer path, since each depends on the folder from which it is seen.
fn is_file(found: &str, wanted: &str) -> bool {
    let [found, wanted] = [found, wanted].map(std::path::Path::new);
    found.file_name().is_some() && (found.ends_with(wanted) || wanted.ends_with(found))
}

/// Of a site's growth, that the chosen holders keep.
fn share(holders: &[Holder], is_chosen: &[bool], site: &Growth) -> f64 {
    let chosen = holders.iter().zip(is_chosen).filter(|(_, is_chosen)| **is_chosen);
    let kept = chosen.flat_map(|(holder, _)| holder.kept.iter().map(move |kept| (&holder.path, kept)));
    // A holder is listed once for each layer, each time with all that it keeps.
    let mut shares = Vec::from_iter(kept.filter(|(_, kept)| (kept.site, kept.layer) == (site.site, site.layer)));
    shares.sort_by_key(|(path, _)| *path);
    shares.dedup_by_key(|(path, _)| *path);
    shares.iter().map(|(_, kept)| kept.share).sum()
}
