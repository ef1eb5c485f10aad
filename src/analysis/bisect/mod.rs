//! Finds the builds, releases or commits between which a case began, or ceased, to leak, to be slow, to need more
//! memory, to fail, or to compute something else.

mod halve;
mod prober;
mod result;
mod row;
mod scan;
mod search;

use anyhow::Result;

pub use result::{Bisection, Boundary, Probe};
pub use row::{Candidate, Row};
pub use search::Answer;

use self::prober::{Prober, Untested};
use self::search::Places;
use super::journal::Journal;
use crate::analysis::compare::{BuildChange, Metric, Part};
use crate::libtorch::Cache;
use crate::model::Verdict;
use crate::record::scenario::{Case, Limits};
use crate::recording::FORMAT;
use crate::scenario::Accepted;
use crate::util::system::{Machine, tuning_variables};
use crate::util::terminal;
use crate::workload::Rig;

#[derive(Clone)]
pub struct Question {
    /// From the good end to the bad one.
    pub row: Vec<Candidate>,
    /// Whether that is from newer builds to older ones.
    pub runs_backwards: bool,
    /// The variants of one scenario.
    pub cases: Vec<Case>,
    pub metric: Metric,
    /// A ratio such as 1.1.
    pub threshold: f64,
    pub measures_all: bool,
    /// A leak that is accepted makes no build bad.
    pub accepted: Accepted,
    pub limits: Limits,
    pub machine: Machine,
    pub rig: Rig,
}

pub struct Bisector<'a> {
    question: &'a Question,
    prober: Prober<'a>,
    /// Told of each probe as soon as it is taken.
    progress: fn(&Probe, &Question),
    /// Of the time, the part that differs between the ends.
    part: Part,
    pub found: Bisection,
}

impl<'a> Bisector<'a> {
    pub fn new(question: &'a Question, progress: fn(&Probe, &Question)) -> Result<Bisector<'a>> {
        let Question { row, cases, metric, machine, threshold, .. } = question;
        let (case, source) = (&cases[0], &cases[0].scenario.source);
        let circumstances =
            (env!("CARGO_PKG_VERSION"), machine.hardware(), tuning_variables(), format!("{:?}", question.accepted));
        let ends = [&row[0].name, &row[row.len() - 1].name];
        let journal =
            Journal::open(&Cache::locate()?, "bisects", &(&source.text, &case.overrides, metric, ends, circumstances));
        if journal.inherited > 0 {
            terminal::note(format!("Resuming an interrupted bisect. Measurements kept from it: {}", journal.inherited));
        }
        let found = Bisection {
            format: FORMAT,
            scenario: source.name.clone(),
            metric: *metric,
            threshold: *threshold,
            ..Bisection::default()
        };
        Ok(Bisector { question, prober: Prober::new(question, journal), progress, part: Part::Mean, found })
    }

    pub fn run(&mut self) {
        self.found.device = self.prober.settle_device();
        for case in &self.question.cases {
            (self.prober.case, self.part) = (Case { shows_output: false, ..case.clone() }, Part::Mean);
            let earlier = self.found.boundaries.len();
            let outcome = if self.question.measures_all { self.scan() } else { self.halve() };
            outcome.unwrap_or_else(|why| self.note(why));
            (earlier..self.found.boundaries.len()).for_each(|at| self.look_into_merge(at, case));
        }
    }

    /// Once the result is safe.
    pub fn finish(self) -> Bisection {
        self.prober.journal.close();
        self.found
    }

    /// A merge is to blame itself only if no branch that it brought in shows the change.
    fn look_into_merge(&mut self, at: usize, case: &Case) {
        let (Boundary { good, bad, is_fix, .. }, row) = (&self.found.boundaries[at], &self.question.row);
        let place = row.iter().position(|candidate| candidate.name == *if *is_fix { good } else { bad }).unwrap_or(0);
        let Ok(merge) = &row[place].target else { return };
        // In a search over builds, all are at one commit.
        if self.found.boundaries[at].commit.is_none() {
            return;
        }
        for Row { builds, runs_backwards, .. } in Row::of_merged_branches(merge, *is_fix) {
            let question = Question {
                row: builds,
                runs_backwards,
                cases: vec![case.clone()],
                measures_all: false,
                ..self.question.clone()
            };
            let Ok(mut inner) = Bisector::new(&question, self.progress) else { return };
            inner.run();
            let Bisection { mut boundaries, probes, .. } = inner.finish();
            let before = self.oldest_first(place) - 1;
            self.found
                .probes
                .extend(probes.into_iter().map(|probe| Probe { place: [vec![before], probe.place].concat(), ..probe }));
            if let Some(boundary) = boundaries.pop() {
                self.found.boundaries[at] = boundary;
                return self.note(format!("That commit came in with the merge {}.", row[place].title));
            }
            self.note(format!("{} is a merge, and its branch does not show the change on its own.", row[place].title));
        }
    }

    fn oldest_first(&self, at: usize) -> usize {
        if self.question.runs_backwards { self.question.row.len() - 1 - at } else { at }
    }

    fn describe(&mut self, places: Places, threshold: f64) -> Result<Boundary, String> {
        let (row, ends) = (&self.question.row, [places.good, places.bad]);
        let (change, [good, bad]) = self
            .prober
            .change(ends, threshold)
            .map_err(|(at, why)| format!("{} gave no answer when measured again: {why}", row[at].title))?;
        let is_fix = (places.good > places.bad) != self.question.runs_backwards;
        let mut untested: Vec<_> = row[places.between()].iter().map(|build| build.name.clone()).collect();
        if self.question.runs_backwards {
            untested.reverse();
        }
        let [good_revision, bad_revision] = ends.map(|at| Some(row[at].target.as_ref().ok()?.commit.clone()?.revision));
        Ok(Boundary {
            good: row[places.good].name.clone(),
            bad: row[places.bad].name.clone(),
            titles: ends.map(|at| row[at].title.clone()),
            commit: if is_fix { good_revision.clone() } else { bad_revision.clone() }
                .filter(|_| good_revision != bad_revision),
            untested,
            variant: self.prober.case.variant.name.clone(),
            is_fix,
            change,
            builds: if is_fix { BuildChange::between(&bad, &good) } else { BuildChange::between(&good, &bad) },
        })
    }

    fn pass_over(&mut self, at: usize, why: Untested) -> Answer {
        self.log(at, Some(Answer::Untested), None, None, Some(why));
        Answer::Untested
    }

    fn log(
        &mut self,
        at: usize,
        outcome: Option<Answer>,
        value: Option<f64>,
        verdict: Option<Verdict>,
        reason: Option<String>,
    ) {
        let (Candidate { name, title, .. }, variant) =
            (self.question.row[at].clone(), self.prober.case.variant.name.clone());
        let (place, part) = (vec![self.oldest_first(at)], self.part);
        let probe = Probe { build: name, title, variant, outcome, value, part, verdict, reason, place };
        (self.progress)(&probe, self.question);
        self.found.probes.push(probe);
    }

    fn note(&mut self, text: String) {
        self.found.notes.push(self.question.about(&self.prober.case.variant.name, text));
    }
}

impl Question {
    /// With the variant's name, where there are several.
    pub fn about(&self, variant: &str, text: String) -> String {
        if self.cases.len() > 1 { format!("{variant}: {text}") } else { text }
    }
}
