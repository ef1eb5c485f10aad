//! From tonight's cases and their trials to problems, to the ends of their bisects, and to the next anchors.
//! Nothing here measures.

use clap::ValueEnum;
use indexmap::IndexMap;

use super::archive::{Anchor, BASELINE};
use super::night::{Measured, Night};
use super::trial::{Trial, gravity};
use super::{Problem, own};
use crate::analysis::compare::{Change, Comparison, Metric, Outcome, Part};
use crate::model::Exit;

pub struct Evidence<'a> {
    pub tonight: &'a Night,
    base: Option<&'a Night>,
    anchors: &'a [Anchor],
    pub trials: Vec<Trial<'a>>,
    /// The cases that met their budget for time when they were measured again.
    pub within_time: Vec<&'a Measured>,
}

impl<'a> Evidence<'a> {
    /// The first of the `earlier` nights is the base, and the others are anchors.
    pub fn new(tonight: &'a Night, earlier: &'a [Night], anchors: &'a [Anchor]) -> Evidence<'a> {
        let mut evidence =
            Evidence { tonight, base: earlier.first(), anchors, trials: Vec::new(), within_time: Vec::new() };
        for case in tonight.cases.iter().filter(|case| !case.is_missing()) {
            let Some(last) = evidence.last(case) else { continue };
            let has_changed = !case.circumstances.has_work_of(&last.circumstances);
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
        self.base?.counterpart(case)
    }

    fn anchor(&self, case: &Measured, metric: Metric) -> Option<&'a Anchor> {
        let build = self.last(case)?.build();
        let is_own = |anchor: &&Anchor| {
            (anchor.metric, (&*anchor.scenario, &*anchor.variant), &*anchor.build) == (metric, case.name(), build)
        };
        self.anchors.iter().find(is_own)
    }

    fn trials_of(&self, case: &Measured) -> impl Iterator<Item = &Trial<'a>> {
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
        let of_verdict = own::of_verdict(case, last(if case.has_run() { Metric::Leak } else { Metric::Runs }));
        let mut found = Vec::from_iter(of_verdict.or_else(|| own::of_excused_leak(case)));
        found.iter_mut().for_each(|problem| self.trace_verdict(case, problem));
        found.extend(budgets.filter_map(|budget| own::of_budget(case, budget, last(budget.metric))));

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
        let earlier = self.trials.iter().map(|trial| trial.old).chain(self.base.iter().flat_map(|base| &base.cases));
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
            let Problem { metric, output, exit, is_accepted, passing, is_fix, text, remarks, .. } = problem.clone();
            let side = passing.map(|passing| (passing, is_older, is_fix)).ok_or(text);
            let key = (case.name(), metric, output, exit, is_accepted, side, remarks);
            match merged.get_mut(&key) {
                None => _ = merged.insert(key, problem),
                Some(known) if is_older => {
                    *known = Problem { builds: [&problem.builds[..], &known.builds].concat(), ..problem }
                }
                Some(known) => known.builds.extend(problem.builds),
            }
        }
        merged.into_values().collect()
    }

    /// For a night that is good. An anchor stays where it is, unless the case has improved on it, a regression was
    /// accepted for good, or it has nothing to say any more.
    pub fn next_anchors(&self, problems: &[Problem]) -> Vec<Anchor> {
        let anchor = |case: &Measured, metric: Metric| {
            let (scenario, variant) = case.name();
            let is_own = |problem: &&Problem| {
                let is_of_budget =
                    case.budgets.iter().any(|budget| budget.metric == metric && budget.key() == problem.metric);
                problem.is_about(scenario, variant, case.build())
                    && (problem.metric == metric.to_string() || is_of_budget)
            };
            let was_accepted = problems.iter().filter(is_own).any(|problem| problem.since.is_some());
            let known = self.anchor(case, metric).map(|anchor| &anchor.night);
            let trial = self.trials_of(case).find(|trial| Some(&trial.night.name) == known);
            let trial = trial.or(self.trials_of(case).find(|trial| trial.is_base));
            let night =
                trial.filter(|trial| !was_accepted && holds(trial, metric)).map_or(self.tonight, |trial| trial.night);
            Anchor {
                scenario: scenario.into(),
                variant: variant.into(),
                build: case.build().into(),
                metric,
                night: night.name.clone(),
                is_excused: problems.iter().filter(is_own).any(|problem| problem.reason.is_some()),
            }
        };
        let metrics = Metric::value_variants().iter();
        self.tonight.cases.iter().flat_map(|case| metrics.clone().map(move |metric| anchor(case, *metric))).collect()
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
        let gone = self.base.iter().flat_map(|base| &base.cases).filter(is_gone);
        gone.for_each(|old| note(old, "anything, since it did not run tonight".into()));
        cases.into_iter().map(|(what, cases)| format!("{}: {what}", crate::analysis::compare::listed(&cases))).collect()
    }
}

/// Whether the trial's night is still the one to hold this metric against.
fn holds(trial: &Trial, metric: Metric) -> bool {
    let Trial { old, case, changes, .. } = trial;
    let mut own = changes.iter().filter(|change| change.metric == metric).peekable();
    let has_answer = match metric {
        Metric::Leak => old.leaks(),
        Metric::Runs => true,
        Metric::Output => old.reading.outputs.is_some() && old.reading.settings == case.reading.settings,
        Metric::Time | Metric::Peak => own.peek().is_some() || !trial.is_news,
    };
    old.has_run() && has_answer && own.all(|change| change.outcome != Outcome::Improvement)
}

fn of_change(trial: &Trial, change: &Change) -> Problem {
    let Trial { old, case, night, .. } = trial;
    let when = match () {
        _ if night.name == BASELINE => "the baseline".into(),
        _ if trial.is_base => "the last good night".into(),
        _ => format!("its anchor, the night of {}", night.name),
    };
    let base = match (old.build() == case.build(), trial.is_base) {
        (true, _) => when.clone(),
        (false, true) => old.build().into(),
        (false, false) => format!("{}, in {when}", old.build()),
    };
    let ratio = change.ratio.map_or("many".into(), |ratio| format!("{ratio:.2}"));
    let note = change.note.as_deref().unwrap_or_default();
    let part = if change.part == Part::Mean { String::new() } else { format!(", for the {}", change.part) };
    let claim = match change.metric {
        Metric::Leak => format!("leaks {ratio} times as fast as on {base}"),
        Metric::Peak => format!("peak is {ratio} times as high as on {base}"),
        Metric::Time => format!("takes {ratio} times as long as on {base}{part}"),
        Metric::Runs => {
            format!("ran on {base}, and no longer does: {}", case.reading.reason.as_deref().unwrap_or_default())
        }
        Metric::Output => format!("computes something else than on {base}: {}", note.trim_end_matches('.')),
    };
    let (text, exit) = match (change.outcome, change.ratio) {
        (Outcome::Regression, _) => (claim, Exit::Finding),
        (_, Some(_)) => (format!("no answer to whether it is worse ({claim}): {note}"), Exit::NoAnswer),
        _ => (format!("no answer: its {} cannot be compared with {base}: {note}", change.metric), Exit::NoAnswer),
    };
    let mut problem = Problem {
        output: change.output.clone(),
        commits: commits(old, case),
        ..Problem::new(case, change.metric, text, exit)
    };
    if old.build() == case.build() {
        problem.remarks.push(what_differs(old, case, &when));
    } else {
        let edits = case.circumstances.edits_since(&old.circumstances);
        problem.passing = Some(old.build().into());
        problem
            .remarks
            .extend((!edits.is_empty()).then(|| format!("Besides the build, this differs: {}.", edits.join("; "))));
    }
    problem.accepted_because(change.accepted.clone())
}

/// If the user's own code has changed from one commit to another.
fn commits(old: &Measured, case: &Measured) -> Option<[String; 2]> {
    let (before, now) = (&old.circumstances, &case.circumstances);
    let (good, bad) = (before.inputs.clean_commit()?, now.inputs.clean_commit()?);
    (good != bad && (before.text != now.text || !now.inputs.has_code_of(&before.inputs)))
        .then(|| [good.into(), bad.into()])
}

fn what_differs(old: &Measured, case: &Measured, when: &str) -> String {
    let changes = case.circumstances.changes_since(&old.circumstances);
    match changes.is_empty() {
        true => format!(
            "The same build passed on {when}, and nothing that is recorded differs. The case may be flaky, or depend on something else."
        ),
        false => format!("The same build passed on {when}. What differs: {}.", changes.join("; ")),
    }
}
