//! The ordinary bisect: checks the ends, halves the row, and confirms the boundary that is left.

use super::prober::Untested;
use super::{Answer, Bisector, Question, search};
use crate::analysis::compare::{self, Goal, Metric, Outcome, Reading};
use crate::model::{Axis, Verdict};

/// A boundary that accounts for less of the ends' ratio, on a log scale, is not the only one.
const MIN_SHARE_OF_CHANGE: f64 = 0.75;

impl Bisector<'_> {
    pub(super) fn halve(&mut self) -> Result<(), String> {
        let Question { row, threshold, metric, .. } = self.question;
        let ends = self.check_ends()?;
        let (runnable, lacking): (Vec<_>, Vec<_>) = (1..row.len() - 1).partition(|at| row[*at].target.is_ok());
        let places = search::narrow(row.len(), runnable, |at| {
            let (answer, value, verdict) = match self.classify(at, ends) {
                Ok(found) => found,
                Err(why) => return self.pass_over(at, why),
            };
            self.log(at, Some(answer), value, verdict, None);
            answer
        });
        for at in lacking.into_iter().filter(|at| places.between().contains(at)) {
            self.pass_over(at, row[at].target.clone().err().unwrap_or_default());
        }

        // A step need only be half of the ends' difference to put two neighbours on different sides.
        let boundary = self.describe(places, threshold.sqrt())?;
        let ([good, bad], change) = (&boundary.titles, &boundary.change);
        if change.outcome != Outcome::Regression {
            return Err(format!(
                "The search ended between {good} and {bad}, but side by side these show no clear difference. \
                 The change may be gradual, or the machine too busy; --all measures every build."
            ));
        }
        let share = match (change.ratio, change.new) {
            (Some(ratio), _) if ends[0] > 0.0 && change.part == self.part => ratio.ln() / (ends[1] / ends[0]).ln(),
            (_, Some(rate))
                if *metric == Metric::Leak && rate * compare::LEAK_RATIO * compare::LEAK_RATIO < ends[1] =>
            {
                0.0
            }
            _ => 1.0,
        };
        if share < MIN_SHARE_OF_CHANGE {
            self.note(
                "This boundary accounts for only part of the difference between the good and the bad build. --all finds the others."
                    .into(),
            );
        }
        self.found.boundaries.push(boundary);
        Ok(())
    }

    /// The metric's value at the good end and at the bad one.
    fn check_ends(&mut self) -> Result<[f64; 2], String> {
        let Question { row, threshold, metric, .. } = self.question;
        let (places, threshold) = ([0, row.len() - 1], *threshold);
        let change = match metric {
            Metric::Time => self
                .prober
                .time(places, Goal::Change { threshold, may_hurry: true })
                .map(|paired| compare::time(&Reading::default(), &Reading::default(), &paired, threshold)),
            _ => self.prober.change(places, threshold).map(|(change, _)| change),
        };
        let change = change.map_err(|(at, why)| {
            self.pass_over(at, why.clone());
            format!("{} is an end of the range, and could not be measured: {why}", row[at].title)
        })?;
        self.part = change.part;
        let answers = match change.outcome {
            Outcome::Regression => [Some(Answer::Good), Some(Answer::Bad)],
            Outcome::Improvement => [Some(Answer::Bad), Some(Answer::Good)],
            _ => [None; 2],
        };
        self.log(places[0], answers[0], change.base, change.base_verdict, None);
        self.log(places[1], answers[1], change.new, change.new_verdict, None);
        let [good, bad] = places.map(|at| &row[at].title);
        let [good_name, bad_name] = places.map(|at| &row[at].name);
        let other_metrics = if *metric == Metric::Leak { " For a slowdown, add --metric time." } else { "" };
        match (change.outcome, change.base, change.new) {
            (Outcome::Regression, good, bad) => Ok([good, bad].map(Option::unwrap_or_default)),
            (Outcome::Improvement, ..) => Err(format!(
                "The builds are the other way round: judged by {metric}, {bad} is the good one. Give --good {bad_name} --bad {good_name}."
            )),
            (Outcome::Unchanged, ..) => Err(format!(
                "{good} and {bad} do not differ by {metric}. --all finds a change that came and went between them.{other_metrics}"
            )),
            _ => Err(format!("It is not clear whether {good} and {bad} differ: {}", change.note.unwrap_or_default())),
        }
    }

    /// By the end that its value is nearer to, as a ratio. Beside a good end that does not leak, any leak is bad.
    fn classify(
        &mut self,
        at: usize,
        [good, bad]: [f64; 2],
    ) -> Result<(Answer, Option<f64>, Option<Verdict>), Untested> {
        let (middle, answer) = ((good * bad).sqrt(), |is_bad| if is_bad { Answer::Bad } else { Answer::Good });
        let mut beside_good =
            || self.prober.change([0, at], self.question.threshold).map(|(change, _)| change).map_err(|(_, why)| why);
        let (value, verdict) = match self.question.metric {
            Metric::Time => {
                let paired = self.prober.time([0, at], Goal::Side(self.part, middle / good)).map_err(|(_, why)| why)?;
                (good * paired.ratio(self.part).estimate, None)
            }
            Metric::Leak => {
                let axis = self.prober.read(0, None)?.0.axis.unwrap_or(Axis::Iterations);
                let reading = self.prober.read(at, Some(bad * axis.step()))?.0.unaccepted();
                if reading.blind_below().is_some_and(|limit| axis.per_unit(limit) > bad) {
                    return Err("its curve is too noisy to show a leak of this size".into());
                }
                (axis.per_unit(reading.leak_rate().unwrap_or(0.0)), reading.verdict)
            }
            // By its ratio, since a command has several peaks, and the one that differs is shown.
            Metric::Peak => {
                beside_good().map(|peak| (peak.ratio.map(|ratio| ratio * good).or(peak.new).unwrap_or(0.0), None))?
            }
            Metric::Runs | Metric::Output => {
                let change = beside_good()?;
                return Ok((answer(change.outcome == Outcome::Regression), change.new, None));
            }
        };
        Ok((answer(value > middle), Some(value), verdict))
    }
}
