//! What the agents found while the program ran, and which of it explains a case's growth.

use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;

use super::trace::{Origin, Trace};
use crate::model::{Axis, Examination, Growth, Holder, Layer, Ownership, Site};
use crate::native::board::Place;

const KEPT_FOR_EACH_PROCESS: usize = 4;
/// Workers come and go, so only the latest of all their exams are kept.
const KEPT_OF_HELPERS: usize = 32;
/// A site whose growth is garbage to this share is taken to have no other.
const SHARE_OF_GARBAGE: f64 = 0.7;
/// A smaller holder is mostly what a growing line set up once, such as an optimizer's state.
const MIN_SHARE_OF_LARGEST: f64 = 0.05;
/// An exam this much earlier tells a holder that grows from one that is merely large.
const EARLIER_RATIO: f64 = 1.4;

/// Its sites have the numbers of the process that was examined.
#[derive(Deserialize)]
pub struct Exam {
    pace: usize,
    at: u64,
    /// Made at exit, when a function's variables were gone.
    is_last: bool,
    /// The cycle collector was on.
    collects: bool,
    growth: Vec<Growth>,
    places: BTreeMap<Site, Place>,
    compiling: Vec<Site>,
    trimmed_bytes: i64,
    ownership: Option<Ownership>,
}

#[derive(Default)]
pub struct Exams(VecDeque<(u32, Exam)>);

/// One process's exams, oldest first, with the way to a trace's sites.
struct OfProcess<'a> {
    exams: Vec<&'a Exam>,
    trace: &'a Trace,
    is_helpers: bool,
}

impl Exam {
    fn saw(&self, is_wanted: impl Fn(Layer) -> bool) -> bool {
        self.growth.iter().any(|site| is_wanted(site.layer))
    }
}

impl Exams {
    pub fn add(&mut self, pid: u32, exam: Exam) {
        let own = || self.0.iter().enumerate().filter(|(_, (owner, known))| *owner == pid && known.pace == exam.pace);
        if own().count() >= KEPT_FOR_EACH_PROCESS {
            // A buffer of tensors that has filled is in no later exam.
            let of_tensors = own().filter(|(_, (_, known))| known.saw(|layer| layer != Layer::Heap));
            let spared = of_tensors.map(|(_, (_, known))| known.at).max();
            let oldest =
                own().filter(|(_, (_, known))| Some(known.at) != spared).min_by_key(|(_, (_, known))| known.at);
            oldest.map(|(at, _)| at).and_then(|at| self.0.remove(at));
        }
        self.0.push_back((pid, exam));
    }

    pub fn forget_all_but(&mut self, is_subject: impl Fn(u32) -> bool) {
        let mut surplus = self.0.iter().filter(|(pid, _)| !is_subject(*pid)).count().saturating_sub(KEPT_OF_HELPERS);
        self.0.retain(|(pid, _)| {
            let goes = surplus > 0 && !is_subject(*pid);
            surplus -= usize::from(goes);
            !goes
        });
    }

    /// `subject` is the process whose iterations the trace follows, if any; every other is a helper.
    fn series<'a>(&'a self, trace: &'a Trace, subject: Option<(u32, Axis)>) -> impl Iterator<Item = OfProcess<'a>> {
        let mut by_process = BTreeMap::<u32, Vec<&Exam>>::new();
        for (pid, exam) in &self.0 {
            let pace = subject.filter(|(own, _)| own == pid).map_or(Axis::Clock, |(_, pace)| pace);
            by_process.entry(*pid).or_default().extend((exam.pace == pace as usize).then_some(exam));
        }
        by_process.into_iter().map(move |(pid, mut exams)| {
            exams.sort_by_key(|exam| (exam.at, exam.is_last));
            OfProcess { exams, trace, is_helpers: subject.is_none_or(|(own, _)| own != pid) }
        })
    }

    /// The growth that the cycle collector, which was on, had only not come to yet.
    pub fn garbage(&self, trace: &Trace, subject: Option<(u32, Axis)>) -> Vec<Growth> {
        self.series(trace, subject).flat_map(|series| series.garbage()).collect()
    }

    /// Of all that was found, the part about the sites `in_question`, of which the verdict's come first.
    pub fn examination(
        &self,
        trace: &Trace,
        subject: Option<(u32, Axis)>,
        in_question: &[(Site, Layer)],
    ) -> Option<Examination> {
        let is_in_question = |site, layer| in_question.contains(&(site, layer));
        let mut whole: Option<Examination> = None;
        for series in self.series(trace, subject) {
            let is_apt = |exam: &Exam| exam.saw(|layer| in_question.first().is_some_and(|first| first.1 == layer));
            let Some(exam) = series.exams.iter().max_by_key(|exam| (is_apt(exam), !exam.is_last, exam.at)) else {
                continue;
            };
            let whole = whole.get_or_insert_with(Examination::default);
            if !series.is_helpers || subject.is_none() {
                whole.trimmed_bytes = whole.trimmed_bytes.max(Some(exam.trimmed_bytes));
            }
            whole.compiling.extend(exam.compiling.iter().filter_map(|site| series.site(exam, *site)));
            let Some((mut ownership, is_from_exit)) = series.ownership(exam) else { continue };
            ownership.holders.retain(|holder| is_in_question(holder.main_site, holder.layer));
            ownership.unreachable.retain(|site| is_in_question(site.site, site.layer));
            ownership.uncollected.retain(|site| is_in_question(site.site, site.layer));
            ownership.name_each_once(in_question.first().map(|(_, layer)| *layer));
            let is_empty =
                ownership.holders.is_empty() && ownership.unreachable.is_empty() && ownership.uncollected.is_empty();
            if !series.is_helpers && !is_from_exit && !is_empty {
                whole.iterations = Some(exam.at);
            }
            whole.ownership.get_or_insert_default().absorb(ownership);
        }
        if let Some(holders) = whole.as_mut().and_then(|whole| Some(&mut whole.ownership.as_mut()?.holders)) {
            let most = holders.first().map_or(0, |largest| largest.bytes) as f64;
            holders.retain(|holder| holder.bytes as f64 >= MIN_SHARE_OF_LARGEST * most);
        }
        whole
    }
}

impl OfProcess<'_> {
    fn site(&self, exam: &Exam, site: Site) -> Option<Site> {
        self.trace.find(Origin { place: *exam.places.get(&site)?, is_helpers: self.is_helpers })
    }

    fn translated(&self, exam: &Exam) -> Option<Ownership> {
        let ownership = exam.ownership.as_ref()?;
        let growth = |sites: &[Growth]| {
            sites.iter().filter_map(|growth| Some(Growth { site: self.site(exam, growth.site)?, ..*growth })).collect()
        };
        let holder = |holder: &Holder| Some(Holder { main_site: self.site(exam, holder.main_site)?, ..holder.clone() });
        Some(Ownership {
            holders: ownership.holders.iter().filter_map(holder).collect(),
            unreachable: growth(&ownership.unreachable),
            uncollected: growth(&ownership.uncollected),
        })
    }

    /// From `latest`, with the figures at exit if its holders were still there; and whether they were.
    fn ownership(&self, latest: &Exam) -> Option<(Ownership, bool)> {
        let mut ownership = self.translated(latest)?;
        if latest.is_last {
            // What a function's variables held has become garbage, or is gone.
            return Some((Ownership { holders: ownership.holders, ..Ownership::default() }, true));
        }
        let is_earlier = |exam: &&&Exam| exam.at as f64 * EARLIER_RATIO <= latest.at as f64;
        if let Some(earlier) = self.exams.iter().rfind(is_earlier).and_then(|exam| self.translated(exam)) {
            ownership.keep_holders_grown_since(&earlier);
        }
        let at_exit = self.exams.last().filter(|exam| exam.is_last).and_then(|exam| self.translated(exam));
        let later = |holder: &Holder| {
            let same =
                at_exit.as_ref()?.holders.iter().find(|later| later.name == holder.name && later.layer == holder.layer);
            same.filter(|later| later.bytes >= holder.bytes).cloned()
        };
        let holders: Option<Vec<_>> = ownership.holders.iter().map(later).collect();
        Some(match holders.filter(|holders| !holders.is_empty()) {
            Some(holders) => (Ownership { holders, ..ownership }, true),
            None => (ownership, false),
        })
    }

    /// The latest exam that saw a site grow decides about it.
    fn garbage(&self) -> Vec<Growth> {
        let mut by_site = BTreeMap::new();
        for exam in self.exams.iter().filter(|exam| !exam.is_last && exam.collects) {
            let Some(ownership) = &exam.ownership else { continue };
            for grown in &exam.growth {
                let is_held =
                    ownership.holders.iter().any(|held| (held.main_site, held.layer) == (grown.site, grown.layer));
                // A tensor's own blocks on the heap cannot all be weighed, so they follow its storage.
                let is_mostly = |garbage: &&Growth| {
                    garbage.site == grown.site
                        && exam.growth.iter().any(|whole| {
                            (whole.site, whole.layer) == (garbage.site, garbage.layer)
                                && (whole.layer == grown.layer || grown.layer == Layer::Heap)
                                && garbage.bytes as f64 >= SHARE_OF_GARBAGE * whole.bytes as f64
                        })
                };
                let is_garbage = !is_held && ownership.uncollected.iter().any(|garbage| is_mostly(&garbage));
                if let Some(site) = self.site(exam, grown.site) {
                    by_site.insert((site, grown.layer), is_garbage.then_some(Growth { site, ..*grown }));
                }
            }
        }
        by_site.into_values().flatten().collect()
    }
}
