//! From tonight's cases and their trials to problems, and to the ends of their bisects. Nothing here measures.

use clap::ValueEnum;
use indexmap::IndexMap;

use super::anchor::Anchor;
use super::night::{Measured, Night};
use super::regression::{commits, of_change, what_differs};
use super::trial::{Trial, gravity};
use super::{Problem, own};
use crate::analysis::compare::{Change, Comparison, Metric, Outcome, listed};
use crate::model::Exit;

pub struct Evidence<'a> {
    pub tonight: &'a Night,
    pub(super) earlier: &'a [Night],
    anchors: &'a [Anchor],
    pub trials: Vec<Trial<'a>>,
    /// The cases that met their budget for time when they were measured again.
    pub within_time: Vec<&'a Measured>,
}

impl<'a> Evidence<'a> {
    /// The first of the `earlier` nights is the base, and the others are anchors.
    pub fn new(tonight: &'a Night, earlier: &'a [Night], anchors: &'a [Anchor]) -> Evidence<'a> {
        let mut evidence = Evidence { tonight, earlier, anchors, trials: Vec::new(), within_time: Vec::new() };
        for case in tonight.cases.iter().filter(|case| !case.is_missing()) {
            let Some(last) = evidence.last(case) else { continue };
            let has_changed = !case.circumstances.has_work_of(&last.circumstances) || !last.has_run();
            for (at, night) in earlier.iter().enumerate() {
                let anchor = |metric: Metric| evidence.anchor(case, metric).filter(|anchor| anchor.night == night.name);
                let all = Metric::value_variants().iter().copied();
                let mut metrics = Vec::from_iter(all.filter(|metric| at == 0 || anchor(*metric).is_some()));
                let is_due =
                    has_changed || metrics.iter().filter_map(|metric| anchor(*metric)).any(|anchor| anchor.is_excused);
                // The night of the last change has held these against the anchor.
                metrics.retain(|metric| at == 0 || is_due || !matches!(metric, Metric::Peak | Metric::Output));
                let Some(old) = night.counterpart(case).filter(|_| !metrics.is_empty()) else { continue };
                let is_news = is_due && !case.circumstances.has_work_of(&old.circumstances);
                let (side_by_side, changes, unchecked) = Default::default();
                evidence.trials.push(Trial {
                    night,
                    old,
                    case,
                    is_base: at == 0,
                    metrics,
                    is_news,
                    side_by_side,
                    changes,
                    unchecked,
                });
            }
        }
        evidence
    }

    /// On the last good night.
    fn last(&self, case: &Measured) -> Option<&'a Measured> {
        self.earlier.first()?.counterpart(case)
    }

    pub(super) fn anchor(&self, case: &Measured, metric: Metric) -> Option<&'a Anchor> {
        let build = self.last(case)?.build();
        let is_own = |anchor: &&Anchor| {
            (anchor.metric, (&*anchor.scenario, &*anchor.variant), &*anchor.build) == (metric, case.name(), build)
        };
        self.anchors.iter().find(is_own)
    }

    pub(super) fn trials_of(&self, case: &Measured) -> impl Iterator<Item = &Trial<'a>> {
        self.trials.iter().filter(move |trial| std::ptr::eq(trial.case, case))
    }

    pub fn problems(&self) -> Vec<Problem> {
        let mut cases = Vec::from_iter(self.tonight.cases.iter().filter(|case| !case.is_missing()));
        cases.sort_by_key(|case| (case.name(), case.age()));
        self.by_boundary(
            cases.into_iter().flat_map(|case| self.problems_of(case).into_iter().map(move |found| (case, found))),
        )
    }

    fn problems_of(&self, case: &Measured) -> Vec<Problem> {
        // What the file excused then, it has to excuse now.
        let last =
            |metric| self.last(case).filter(|_| !self.anchor(case, metric).is_some_and(|anchor| anchor.is_excused));
        let is_within_time = self.within_time.iter().any(|known| std::ptr::eq(*known, case));
        let budgets = case.budgets.iter().filter(|budget| !(is_within_time && budget.metric == Metric::Time));
        // A baseline may hold bad input that nobody has accepted.
        let is_sound = |old: &&Measured| old.exit != Some(Exit::BadInput) || self.anchor(case, Metric::Runs).is_some();
        let of_verdict =
            own::of_verdict(case, last(if case.has_run() { Metric::Leak } else { Metric::Runs }).filter(is_sound));
        let was_over =
            |metric| self.last(case).filter(|_| self.anchor(case, metric).is_some_and(|anchor| anchor.is_over_budget));
        let mut found = Vec::from_iter(of_verdict.or_else(|| own::of_excused_leak(case)));
        found.iter_mut().for_each(|problem| self.trace_verdict(case, problem));
        found.extend(budgets.filter_map(|budget| own::of_budget(case, budget, was_over(budget.metric))));

        let mut gravest = IndexMap::<_, (&Trial, &Change)>::new();
        for (trial, change) in
            self.trials_of(case).flat_map(|trial| trial.changes.iter().map(move |change| (trial, change)))
        {
            // A leak that begins is left to the scenario's expectation, and one in doubt to its verdict.
            let counts = change.metric != Metric::Leak || trial.old.leaks() && change.outcome == Outcome::Regression;
            let key = (change.metric, &change.output);
            if counts && gravity(change) > gravest.get(&key).map_or(0, |(_, known)| gravity(known)) {
                gravest.insert(key, (trial, change));
            }
        }
        for (trial, change) in gravest.into_values() {
            let problem = of_change(trial, change);
            let is_same = |own: &Problem| own.metric == problem.metric && own.output == problem.output;
            let is_replaced = |own: &Problem| {
                is_same(own) && own.is_accepted || change.metric == Metric::Runs && own.exit != Exit::Finding
            };
            found.retain(|own| !is_replaced(own));
            if !found.iter().any(is_same) {
                found.push(problem);
            }
        }
        found
    }

    /// Says where to look for the cause of a verdict that is not as expected.
    fn trace_verdict(&self, case: &Measured, problem: &mut Problem) {
        let passed = self.last(case).filter(|old| old.build() == case.build() && old.exit == Some(Exit::Clean));
        match passed {
            _ if problem.is_accepted => {}
            Some(old) => {
                problem.remarks = vec![what_differs(old, case, "the last good night")];
                (problem.commits, problem.is_fix) =
                    (commits(old, case), problem.exit == Exit::Finding && !case.leaks());
            }
            None if problem.exit == Exit::Finding => {
                (problem.passing, problem.is_fix) = (self.nearest_passing(case), !case.leaks());
                problem.commits =
                    self.last(case).filter(|old| old.exit == Some(Exit::Clean)).and_then(|old| commits(old, case));
                let opposite = if case.leaks() { "without" } else { "with" };
                let has_no_end = problem.passing.is_none() && problem.commits.is_none();
                problem.remarks.extend(has_no_end.then(|| format!("Not bisected: no build passes {opposite} a leak.")));
            }
            None => {}
        }
    }

    /// Oldest first. Tonight's result stands for a build that an earlier night ran too.
    pub fn on_every_build(&self, name: (&str, &str)) -> Vec<&'a Measured> {
        let earlier =
            self.trials.iter().map(|trial| trial.old).chain(self.earlier.iter().take(1).flat_map(|base| &base.cases));
        let all = earlier.chain(&self.tonight.cases).filter(|case| case.name() == name);
        let mut cases = Vec::from_iter(IndexMap::<_, _>::from_iter(all.map(|case| (case.build(), case))).into_values());
        cases.sort_by_key(|case| (case.age(), case.build()));
        cases
    }

    /// An older build before a newer one, and one of its own kind before another.
    fn nearest_passing(&self, case: &Measured) -> Option<String> {
        let passes = |other: &&Measured| {
            other.exit == Some(Exit::Clean)
                && other.leaks() != case.leaks()
                && other.reading.device == case.reading.device
        };
        let passing = Vec::from_iter(self.on_every_build(case.name()).into_iter().filter(passes));
        let older = Vec::from_iter(passing.iter().rev().copied().filter(|other| other.age() <= case.age()));
        let candidates = if older.is_empty() { passing } else { older };
        candidates.into_iter().min_by_key(|other| other.kind() != case.kind()).map(|other| other.build().into())
    }

    /// `problems` have one build each, oldest first.
    fn by_boundary(&self, problems: impl Iterator<Item = (&'a Measured, Problem)>) -> Vec<Problem> {
        let mut merged = IndexMap::<_, Problem>::new();
        for (case, problem) in problems {
            let is_passing = |other: &&Measured| Some(other.build()) == problem.passing.as_deref();
            let is_older = self
                .on_every_build(case.name())
                .into_iter()
                .find(is_passing)
                .is_some_and(|other| case.age() < other.age());
            let Problem { metric, output, exit, is_accepted, passing, is_fix, text, remarks, commits, kinds, .. } =
                problem.clone();
            let side = passing.map(|passing| (passing, is_older, is_fix)).ok_or(commits.ok_or(text));
            let key = (case.name(), metric, output, exit, is_accepted, side, remarks, kinds);
            match merged.get_mut(&key) {
                None => _ = merged.insert(key, problem),
                Some(known) if is_older => {
                    *known = Problem { builds: [&problem.builds[..], &known.builds].concat(), ..problem }
                }
                Some(known) => {
                    known.builds.extend(problem.builds);
                    known.size = known.size.into_iter().chain(problem.size).reduce(f64::max);
                }
            }
        }
        merged.into_values().collect()
    }

    /// The figures that decided, against the base and against the anchors.
    pub fn comparisons(&self, threshold: f64) -> [Comparison; 2] {
        [true, false].map(|is_base| {
            let trials = self.trials.iter().filter(|trial| trial.is_base == is_base);
            let changes = trials.flat_map(|trial| {
                trial.changes.iter().filter(|change| is_base || trial.is_news || gravity(change) > 0)
            });
            Comparison { changes: changes.cloned().collect(), ..Comparison::new(threshold) }
        })
    }

    pub fn not_compared(&self) -> Vec<String> {
        let mut cases = IndexMap::<String, Vec<String>>::new();
        let mut note = |case: &Measured, what: String| cases.entry(what).or_default().push(case.title());
        for case in self.tonight.cases.iter().filter(|case| !case.is_missing()) {
            match (&case.reading.reason, self.last(case)) {
                (Some(why), _) if case.exit.is_none() => note(case, format!("anything, since it was skipped: {why}")),
                (_, None) => note(case, "anything but its `expect`, since it has no baseline".into()),
                _ => self.trials_of(case).flat_map(|trial| &trial.unchecked).for_each(|what| note(case, what.clone())),
            }
        }
        let is_gone = |old: &&Measured| self.tonight.cases.iter().all(|case| case.name() != old.name());
        let gone = self.earlier.iter().take(1).flat_map(|base| &base.cases).filter(is_gone);
        gone.for_each(|old| note(old, "anything, since it did not run tonight".into()));
        cases.into_iter().map(|(what, cases)| format!("{}: {what}", listed(&cases))).collect()
    }
}
