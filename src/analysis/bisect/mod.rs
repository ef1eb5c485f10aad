//! Finds the builds between which a scenario began, or ceased, to leak, to be slow or to need more memory.

mod halve;
mod journal;
mod prober;
mod result;
mod row;
mod scan;
mod search;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;

pub use result::{Bisection, Boundary, Probe};
pub use row::Row;
pub use search::Answer;

use self::journal::Journal;
use self::prober::{Prober, Untested};
use self::search::Places;
use crate::analysis::compare::{BuildChange, Metric};
use crate::libtorch::{Cache, Candidate};
use crate::model::{Placement, Verdict};
use crate::record::scenario::{Case, Limits};
use crate::recording::FORMAT;
use crate::util::system::{Machine, tuning_variables};
use crate::util::terminal;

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
    pub device: Option<Placement>,
    pub limits: Limits,
    pub machine: Machine,
    pub executable: PathBuf,
}

pub struct Bisector<'a> {
    question: &'a Question,
    prober: Prober<'a>,
    /// Told of each probe as soon as it is taken.
    progress: fn(&Probe, &Question),
    pub found: Bisection,
}

impl<'a> Bisector<'a> {
    pub fn new(question: &'a Question, progress: fn(&Probe, &Question)) -> Result<Bisector<'a>> {
        let Question { row, cases, metric, device, machine, .. } = question;
        let case = Case { shows_output: false, ..cases[0].clone() };
        let source = &case.scenario.source;
        let circumstances = (env!("CARGO_PKG_VERSION"), machine.hardware(), tuning_variables());
        let ends = [&row[0].name, &row[row.len() - 1].name];
        let journal = Journal::open(&Cache::locate()?, &(&source.text, &case.overrides, metric, ends, circumstances));
        if journal.inherited > 0 {
            terminal::note(format!("Resuming an interrupted bisect. Measurements kept from it: {}", journal.inherited));
        }
        let found =
            Bisection { format: FORMAT, scenario: source.name.clone(), metric: *metric, ..Bisection::default() };
        let prober =
            Prober { question, case, device: *device, journal, runtimes: HashMap::new(), failures: HashMap::new() };
        Ok(Bisector { question, prober, progress, found })
    }

    pub fn run(&mut self) {
        self.found.device = self.prober.settle_device();
        for case in &self.question.cases {
            self.prober.case = Case { shows_output: false, ..case.clone() };
            let outcome = if self.question.measures_all { self.scan() } else { self.halve() };
            outcome.unwrap_or_else(|why| self.note(why));
        }
    }

    /// Once the result is safe.
    pub fn finish(self) -> Bisection {
        self.prober.journal.close();
        self.found
    }

    fn describe(&mut self, places: Places, threshold: f64) -> Result<Boundary, String> {
        let row = &self.question.row;
        let (change, [good, bad]) = self
            .prober
            .change([places.good, places.bad], threshold)
            .map_err(|(at, why)| format!("{} gave no answer when measured again: {why}", row[at].name))?;
        let is_fix = (places.good > places.bad) != self.question.runs_backwards;
        let mut untested: Vec<_> = row[places.between()].iter().map(|build| build.name.clone()).collect();
        if self.question.runs_backwards {
            untested.reverse();
        }
        Ok(Boundary {
            good: row[places.good].name.clone(),
            bad: row[places.bad].name.clone(),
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
        let (row, variant) = (&self.question.row, self.prober.case.variant.name.clone());
        let place = if self.question.runs_backwards { row.len() - 1 - at } else { at };
        let probe = Probe { build: row[at].name.clone(), variant, outcome, value, verdict, reason, place };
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
