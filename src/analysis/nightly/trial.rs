//! One of tonight's cases against one earlier night: what has changed, by the best evidence that can be had.

use super::night::{Measured, Night};
use crate::analysis::compare::{Change, Comparison, Metric, Outcome, Reading, time_by_repeats};
use crate::scenario::Accepted;

pub struct Trial<'a> {
    pub night: &'a Night,
    pub old: &'a Measured,
    pub case: &'a Measured,
    /// That night is the last good one, and not only an anchor.
    pub is_base: bool,
    /// Those that are asked about.
    pub metrics: Vec<Metric>,
    /// Something differs that no earlier night has checked.
    pub is_news: bool,
    pub side_by_side: Option<SideBySide>,
    pub changes: Vec<Change>,
    /// Each names something, and says why it was not compared.
    pub unchecked: Vec<String>,
}

pub struct SideBySide {
    pub changes: Vec<Change>,
    /// All of the earlier case could be set up again, so its recording adds nothing.
    pub is_faithful: bool,
}

impl Trial<'_> {
    pub fn wants_side_by_side(&self) -> bool {
        self.is_news
            && self.old.has_run()
            && self.case.has_run()
            && self.metrics.iter().any(|metric| is_retaken(*metric))
    }

    /// `again` measures tonight's case once more.
    pub fn settle(&mut self, threshold: f64, accepted: &Accepted, again: impl FnMut() -> Result<Reading, String>) {
        let (old, case, beside) = (self.old, self.case, self.side_by_side.take());
        let is_faithful = beside.as_ref().is_some_and(|beside| beside.is_faithful);
        let has_hardware = case.circumstances.has_hardware_of(&old.circumstances);
        let is_timed = !is_faithful && self.metrics.contains(&Metric::Time) && (has_hardware || self.is_news);
        let mut recorded = Comparison::new(threshold);
        recorded.add(&old.reading, &case.reading, accepted, || match is_timed {
            true => time_by_repeats([&old.reading, &case.reading], threshold, self.is_news && has_hardware, again),
            false => Change::between(Metric::Time, &old.reading, &case.reading),
        });
        let have_run = old.has_run() && case.has_run();
        if self.is_base {
            self.unchecked.extend(recorded.not_checked.into_iter().map(|part| part.reason));
            self.unchecked.extend(recorded.not_compared.into_iter().filter(|_| have_run).map(|case| case.reason));
            self.unchecked
                .extend((!old.has_run() && case.has_run()).then(|| "anything, since it did not run before".into()));
        }

        let counts = |change: &Change| match change.metric {
            Metric::Runs => true,
            Metric::Leak => have_run,
            Metric::Time => have_run && is_timed,
            Metric::Peak | Metric::Output => have_run && !is_faithful,
        };
        let mut changes = Vec::from_iter(recorded.changes.into_iter().filter(counts));
        if have_run && !has_hardware && !is_faithful {
            self.allow_for_other_hardware(&mut changes);
        }
        if have_run && old.reading.axis != case.reading.axis {
            let note = Some("a loop was detected on only one of the two nights".into());
            changes.push(Change { note, ..Change::between(Metric::Time, &old.reading, &case.reading) });
        }
        for change in beside.into_iter().flat_map(|beside| beside.changes).filter(|change| is_retaken(change.metric)) {
            let change = Change { base_build: old.build().into(), ..change };
            match changes.iter_mut().find(|own| (own.metric, &own.output) == (change.metric, &change.output)) {
                Some(own) if gravity(own) > gravity(&change) => {}
                Some(own) => *own = change,
                None => changes.push(change),
            }
        }
        // A leak that begins raises the peak, and is reported as what it is.
        let leaked =
            if old.leaks() { 0.0 } else { case.leak_rate * old.reading.iterations.min(case.reading.iterations) as f64 };
        let is_of_leak = |change: &Change| {
            let figures = change.base.zip(change.new).filter(|_| change.metric == Metric::Peak && leaked > 0.0);
            figures.is_some_and(|(base, new)| new <= (base + leaked) * threshold)
        };
        changes.retain(|change| self.metrics.contains(&change.metric) && !is_of_leak(change));
        self.changes = changes;
    }

    /// Libraries choose their kernels, and size their scratch buffers, by the processor.
    fn allow_for_other_hardware(&mut self, changes: &mut Vec<Change>) {
        const WHY: &str = "the hardware differs, and that night's case cannot be run again";
        changes.retain_mut(|change| match (change.metric, change.outcome) {
            (Metric::Time | Metric::Peak, Outcome::Regression) if self.is_news => {
                (change.outcome, change.note) = (Outcome::Inconclusive, Some(WHY.into()));
                true
            }
            (Metric::Time, _) | (Metric::Peak, Outcome::Regression | Outcome::Improvement) => false,
            _ => true,
        });
        let why = if self.is_news { WHY } else { "only the hardware differs" };
        let is_dropped =
            |metric: &Metric| self.metrics.contains(metric) && changes.iter().all(|change| change.metric != *metric);
        let whose = if self.is_base { "its" } else { "the drift in its" };
        let dropped = [Metric::Time, Metric::Peak].into_iter().filter(is_dropped);
        self.unchecked.extend(dropped.map(|metric| format!("{whose} {metric}, since {why}")));
    }
}

/// A leak is an exact count, and whether a case runs is plain, so recordings settle both.
fn is_retaken(metric: Metric) -> bool {
    matches!(metric, Metric::Time | Metric::Peak | Metric::Output)
}

pub fn gravity(change: &Change) -> u8 {
    match change.outcome {
        _ if change.fails() => 3,
        Outcome::Inconclusive if change.accepted.is_none() => 2,
        Outcome::Regression | Outcome::Inconclusive => 1,
        Outcome::Unchanged | Outcome::Improvement => 0,
    }
}
