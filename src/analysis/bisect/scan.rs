//! `--all`: measures every build of the row, and compares neighbours.

use super::{Answer, Bisector, Question, search};
use crate::analysis::compare::{Metric, Outcome};
use crate::model::Verdict;

impl Bisector<'_> {
    pub(super) fn scan(&mut self) -> Result<(), String> {
        let Question { row, threshold, metric, .. } = self.question;
        let running: Vec<_> = (0..row.len()).filter(|at| self.measure_alone(*at)).collect();
        let all_places = search::scan(&running, |from, to| {
            let why = match self.prober.change([from, to], *threshold) {
                Ok((change, _)) if change.outcome != Outcome::Inconclusive => return change.outcome,
                Ok((change, _)) => change.note.unwrap_or_default(),
                Err((_, why)) => why,
            };
            self.note(format!("It is not clear whether {} and {} differ: {why}", row[from].title, row[to].title));
            Outcome::Inconclusive
        });
        if all_places.is_empty() {
            return Err(format!(
                "No build differs from the next by {metric}. {} of {} builds ran.",
                running.len(),
                row.len()
            ));
        }
        for places in all_places {
            let boundary = self.describe(places, *threshold)?;
            self.found.boundaries.push(boundary);
        }
        Ok(())
    }

    /// Returns whether the build runs.
    fn measure_alone(&mut self, at: usize) -> bool {
        let reading = match self.prober.read(at, None) {
            Ok((reading, _)) => reading,
            Err(why) => return self.pass_over(at, why) != Answer::Untested,
        };
        let (answer, value, verdict) = match self.question.metric {
            Metric::Leak => {
                let leaks = reading.verdict == Some(Verdict::Leak);
                (Some(if leaks { Answer::Bad } else { Answer::Good }), reading.leak_rate(), reading.verdict)
            }
            Metric::Time => (None, reading.batches.first().map(|batch| batch.seconds_per_iteration), None),
            Metric::Peak => (None, reading.peak_within(u64::MAX).map(|bytes| bytes as f64), None),
            Metric::Runs if reading.has_stopped() => (Some(Answer::Bad), Some(0.0), None),
            Metric::Runs => (Some(Answer::Good), Some(1.0), None),
            Metric::Output => (None, None, None),
        };
        self.log(at, answer, value, verdict, None);
        true
    }
}
