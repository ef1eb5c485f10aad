//! The ordinary bisect: checks the ends, halves the row, and confirms the boundary that is left.

use super::prober::Untested;
use super::{Answer, Bisector, Question, search};
use crate::analysis::compare::{self, Metric, Outcome, Reading};
use crate::model::Verdict;

/// A boundary that accounts for less of the ends' ratio, on a log scale, is not the only one.
const MIN_SHARE_OF_CHANGE: f64 = 0.75;

impl Bisector<'_> {
    pub(super) fn halve(&mut self) -> Result<(), String> {
        let Question { row, threshold, metric, .. } = self.question;
        let ends = self.check_ends()?;
        let (runnable, lacking): (Vec<_>, Vec<_>) = (1..row.len() - 1).partition(|at| row[*at].spec.is_ok());
        let places = search::narrow(row.len(), runnable, |at| {
            let (answer, value, verdict) = match self.classify(at, ends) {
                Ok(found) => found,
                Err(why) => return self.pass_over(at, why),
            };
            self.log(at, Some(answer), Some(value), verdict, None);
            answer
        });
        for at in lacking.into_iter().filter(|at| places.between().contains(at)) {
            self.pass_over(at, row[at].spec.clone().err().unwrap_or_default());
        }

        // A step need only be half of the ends' difference to put two neighbours on different sides.
        let boundary = self.describe(places, threshold.sqrt())?;
        let (good, bad, change) = (&boundary.good, &boundary.bad, &boundary.change);
        if change.outcome != Outcome::Regression {
            return Err(format!(
                "The search ended between {good} and {bad}, but side by side these show no clear difference. \
                 The change may be gradual, or the machine too busy; --all measures every build."
            ));
        }
        let share = match (change.ratio, change.new) {
            (Some(ratio), _) if ends[0] > 0.0 => ratio.ln() / (ends[1] / ends[0]).ln(),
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
                .time(places, &[1.0 / threshold, threshold], true)
                .map(|paired| compare::time(&Reading::default(), &Reading::default(), &paired, threshold)),
            _ => self.prober.change(places, threshold).map(|(change, _)| change),
        };
        let change = change.map_err(|(at, why)| {
            self.pass_over(at, why.clone());
            format!("{} is an end of the range, and could not be measured: {why}", row[at].name)
        })?;
        let answers = match change.outcome {
            Outcome::Regression => [Some(Answer::Good), Some(Answer::Bad)],
            Outcome::Improvement => [Some(Answer::Bad), Some(Answer::Good)],
            _ => [None; 2],
        };
        self.log(places[0], answers[0], change.base, change.base_verdict, None);
        self.log(places[1], answers[1], change.new, change.new_verdict, None);
        let [good, bad] = places.map(|at| &row[at].name);
        match (change.outcome, change.base, change.new) {
            (Outcome::Regression, Some(good), Some(bad)) => Ok([good, bad]),
            (Outcome::Improvement, ..) => Err(format!(
                "The builds are the other way round: judged by {metric}, {bad} is the good one. Give --good {bad} --bad {good}."
            )),
            (Outcome::Unchanged, ..) => Err(format!(
                "{good} and {bad} do not differ by {metric}. --all finds a change that came and went between them."
            )),
            _ => Err(format!("It is not clear whether {good} and {bad} differ: {}", change.note.unwrap_or_default())),
        }
    }

    /// By the end that its value is nearer to, as a ratio. Beside a good end that does not leak, any leak is bad.
    fn classify(&mut self, at: usize, [good, bad]: [f64; 2]) -> Result<(Answer, f64, Option<Verdict>), Untested> {
        let middle = (good * bad).sqrt();
        let (value, verdict) = match self.question.metric {
            Metric::Time => {
                let paired = self.prober.time([0, at], &[middle / good], true).map_err(|(_, why)| why)?;
                (good * paired.ratio().estimate, None)
            }
            Metric::Leak => {
                let (reading, _) = self.prober.read(at, Some(bad))?;
                if reading.blind_below().is_some_and(|limit| limit > bad) {
                    return Err("its curve is too noisy to show a leak of this size".into());
                }
                (reading.leak_rate().unwrap_or(0.0), reading.verdict)
            }
            Metric::Peak => {
                let (reading, _) = self.prober.read(at, None)?;
                (reading.peak_within(u64::MAX).unwrap_or(0) as f64, None)
            }
        };
        Ok((if value > middle { Answer::Bad } else { Answer::Good }, value, verdict))
    }
}
