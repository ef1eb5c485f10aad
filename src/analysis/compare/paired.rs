//! How many pairs of processes a comparison of times needs, and what they show. Pure: the caller does the measuring.
//!
//! A regression has to hold over enough pairs for a confidence interval. A pass may rest on fewer where each pair is
//! dear, because the two sides of one pair take turns many times.

use serde::{Deserialize, Serialize};

use super::{Outcome, Part, Ratio};
use crate::record::scenario::Pair;

/// The fewest whose whole range is a 95% interval for their median.
pub const MIN_PAIRS: usize = 6;
const MAX_PAIRS: usize = 30;
/// So few pairs are enough if all of them miss the threshold by this factor.
const MIN_PLAIN_PAIRS: usize = 3;
const PLAIN_MARGIN: f64 = 1.5;
/// Once the pairs have cost this much, a case that is clearly no slower ends early, and then one that plainly is.
const SECONDS_TO_PASS_EARLY: f64 = 3.0;
const SECONDS_TO_FAIL_EARLY: f64 = 20.0;
/// A shorter step depends too much on its process's memory layout for one pair to tell.
const MIN_STEP_FOR_ONE_PAIR: f64 = 1e-3;
/// Further pairs run for only this long, if the first pair showed that the rest of the case says the same.
const SECONDS_OF_SHORT_PAIR: f64 = 0.25;
const MIN_SLICES: usize = 6;

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Goal {
    /// Whether any part has changed by more than this ratio.
    Change { threshold: f64, may_hurry: bool },
    /// Only on which side of this ratio one part lies.
    Side(Part, f64),
}

/// The first pair ran all of the case's iterations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Paired(pub Vec<Pair>);

impl Paired {
    /// Adds pairs until the goal is reached, or more would be too dear. `next` gets the number of pairs so far, and
    /// the iterations if fewer than all will do.
    pub fn collect<E>(
        mut self,
        goal: Goal,
        mut next: impl FnMut(usize, Option<u64>) -> Result<Pair, E>,
    ) -> Result<Paired, E> {
        loop {
            let is_done = !self.0.is_empty() && (self.0.len() >= MAX_PAIRS || self.has_reached(goal));
            let mut iterations = self.enough_iterations(goal);
            // The short pairs may have missed what the whole one saw.
            if let (true, Some(_), Goal::Change { threshold, .. }) = (is_done, iterations, goal)
                && self.whole().count() < self.0.len()
                && Paired(vec![self.0[0].clone()]).ratio(Part::Mean).estimate > threshold
                && self.outcome(Part::Mean, threshold) != Outcome::Regression
            {
                (self.0, iterations) = (self.whole().cloned().collect(), None);
            } else if is_done {
                return Ok(self);
            }
            self.0.push(next(self.0.len(), iterations)?);
        }
    }

    fn whole(&self) -> impl Iterator<Item = &Pair> {
        // A command's loop may differ in length from run to run, but it is never cut short, and has no slices.
        self.0.iter().filter(|pair| pair.slices.is_empty() || pair.times[0].iterations == self.0[0].times[0].iterations)
    }

    /// Those that say something of this part.
    pub fn of(&self, part: Part) -> Vec<[f64; 2]> {
        let pairs = if matches!(part, Part::Mean | Part::Median) {
            self.0.iter().collect()
        } else {
            Vec::from_iter(self.whole())
        };
        pairs.iter().map(|pair| pair.times.each_ref().map(|times| part.of(times))).collect()
    }

    /// With one pair, the mean's interval is that of its slices.
    pub fn ratio(&self, part: Part) -> Ratio {
        let ratio = Ratio::of_samples(self.of(part).iter().map(|[base, new]| new / base).collect());
        match (&self.0[..], part) {
            ([only], Part::Mean) if only.slices.len() >= MIN_SLICES => {
                let slices = Ratio::of_samples(only.slices.iter().map(|[base, new]| new / base).collect());
                Ratio { low: slices.low.min(ratio.low), high: slices.high.max(ratio.high), ..ratio }
            }
            _ => ratio,
        }
    }

    /// The base's median time, and that times the ratio: a median of its own could contradict the pairs.
    pub fn seconds(&self, part: Part) -> [f64; 2] {
        let base = Ratio::of_samples(self.of(part).iter().map(|[base, _]| *base).collect()).estimate;
        [base, base * self.ratio(part).estimate]
    }

    pub fn outcome(&self, part: Part, threshold: f64) -> Outcome {
        let (ratio, limit) = (self.ratio(part), part.limit(threshold, self.seconds(part)[0]).unwrap_or(threshold));
        let is_repeated = self.of(part).len() >= MIN_PLAIN_PAIRS;
        match ratio.outcome(limit) {
            Outcome::Regression if is_repeated && (part == Part::Mean || ratio.low > limit.sqrt()) => {
                Outcome::Regression
            }
            Outcome::Improvement if is_repeated => Outcome::Improvement,
            _ if ratio.estimate > limit => Outcome::Inconclusive,
            // How much faster it may be does not matter to a gate.
            Outcome::Inconclusive if part == Part::Mean && ratio.high > limit * limit => Outcome::Inconclusive,
            _ => Outcome::Unchanged,
        }
    }

    /// The parts beside the mean that seem to be over their limits.
    fn suspects(&self, threshold: f64) -> Vec<(Part, f64)> {
        let limit = |part: Part| Some((part, part.limit(threshold, self.seconds(part)[0])?));
        let others = Part::ALL.into_iter().filter(|part| *part != Part::Mean).filter_map(limit);
        others.filter(|(part, limit)| self.ratio(*part).estimate > *limit).collect()
    }

    fn has_reached(&self, goal: Goal) -> bool {
        let (count, cost) = (self.0.len(), self.0.iter().map(|pair| pair.cost_seconds).sum::<f64>());
        let widened = |ratio: Ratio| Ratio { low: ratio.low / PLAIN_MARGIN, high: ratio.high * PLAIN_MARGIN, ..ratio };
        let is_dear = cost > SECONDS_TO_PASS_EARLY;
        let (threshold, may_hurry) = match goal {
            Goal::Change { threshold, may_hurry } => (threshold, may_hurry),
            Goal::Side(part, bound) => {
                let (ratio, is_plain) = (self.ratio(part), widened(self.ratio(part)).is_clear_of(bound));
                let needed =
                    [MIN_PAIRS, MIN_PLAIN_PAIRS, MIN_PLAIN_PAIRS - 1][usize::from(is_plain) + usize::from(is_dear)];
                return count >= needed && ratio.is_clear_of(bound);
            }
        };
        let (mean, suspects) = (self.ratio(Part::Mean), self.suspects(threshold));
        let is_confirmed = |&(part, limit): &(Part, f64)| {
            let (ratio, count) = (self.ratio(part), self.of(part).len());
            let is_plain =
                count >= MIN_PLAIN_PAIRS && (may_hurry || cost > SECONDS_TO_FAIL_EARLY) && widened(ratio).low > limit;
            let is_enough = ratio.low > limit
                || cost > SECONDS_TO_FAIL_EARLY && self.outcome(part, threshold) == Outcome::Regression;
            is_plain || count >= MIN_PAIRS && is_enough
        };
        // A slowdown of every step should not be put down to the few that happen to be confirmed first.
        let is_mean_open = count < 2 * MIN_PAIRS && self.outcome(Part::Mean, threshold) == Outcome::Inconclusive;
        if is_confirmed(&(Part::Mean, threshold)) || !is_mean_open && suspects.iter().any(is_confirmed) {
            return true;
        }
        suspects.is_empty()
            && match count {
                1 => {
                    let has_long_steps =
                        self.0[0].slices.len() >= MIN_SLICES && self.seconds(Part::Mean)[0] >= MIN_STEP_FOR_ONE_PAIR;
                    is_dear
                        && has_long_steps
                        && mean.high < threshold
                        && (1.0 / threshold..threshold.sqrt()).contains(&mean.estimate)
                }
                ..MIN_PLAIN_PAIRS => false,
                MIN_PLAIN_PAIRS..MIN_PAIRS => {
                    is_dear && mean.high < threshold || may_hurry && widened(mean).high < 1.0 / threshold
                }
                _ if cost > SECONDS_TO_FAIL_EARLY => self.outcome(Part::Mean, threshold) != Outcome::Inconclusive,
                _ => mean.high < threshold && (is_dear || mean.is_clear_of(1.0 / threshold)),
            }
    }

    /// Fewer than all, if the start of the first pair had the same ratio as the whole of it.
    fn enough_iterations(&self, goal: Goal) -> Option<u64> {
        let first = self.0.first().filter(|_| self.whole().count() == 1)?;
        let (whole, tolerance) = (
            Paired(vec![first.clone()]),
            match goal {
                Goal::Change { threshold, .. } => threshold.sqrt(),
                Goal::Side(Part::Mean, bound) => bound.max(1.0 / bound).powf(0.25),
                Goal::Side(..) => return None,
            },
        );
        let (mut start, ratio) = ([0.0; 2], whole.ratio(Part::Mean).estimate);
        for (at, [base, new]) in first.slices.iter().enumerate() {
            if at < MIN_SLICES || f64::max(start[0], start[1]) < SECONDS_OF_SHORT_PAIR {
                start = [start[0] + base, start[1] + new];
            }
        }
        // A large change needs no exact figure.
        let agrees = (start[1] / start[0] / ratio).ln().abs() < tolerance.ln().max(ratio.ln().abs() / 4.0);
        let is_mean_enough = whole
            .suspects(tolerance * tolerance)
            .iter()
            .all(|(part, _)| whole.ratio(*part).estimate < ratio * PLAIN_MARGIN && ratio > tolerance.powi(4));
        let iterations = (start[0] / first.times[0].mean_seconds) as u64 + 2;
        (agrees && is_mean_enough && 2 * iterations <= first.times[0].iterations).then_some(iterations)
    }
}

#[cfg(test)]
mod tests {
    use rand_mt::Mt;

    use super::*;
    use crate::model::StepTimes;

    const THRESHOLD: f64 = 1.05;
    const GATE: Goal = Goal::Change { threshold: THRESHOLD, may_hurry: false };

    /// Of a case of 100 steps, each a slice, where `step` gives the seconds of both sides.
    fn pair(iterations: Option<u64>, cost_seconds: f64, mut step: impl FnMut(u64) -> [f64; 2]) -> Result<Pair, ()> {
        let steps = Vec::from_iter((0..iterations.unwrap_or(100)).map(&mut step));
        let times: [StepTimes; 2] =
            [0, 1].map(|side| crate::judge::times::of_passes(&[steps.iter().map(|step| step[side]).collect()], 1));
        Ok(Pair { times, slices: steps[1..].to_vec(), cost_seconds })
    }

    fn collect(cost: f64, step: impl Fn(u64) -> [f64; 2]) -> Paired {
        Paired::default().collect(GATE, |_, iterations| pair(iterations, cost, &step)).unwrap()
    }

    fn regressed(paired: &Paired) -> Vec<Part> {
        Part::ALL.into_iter().filter(|part| paired.outcome(*part, THRESHOLD) == Outcome::Regression).collect()
    }

    #[test]
    fn noise_raises_no_alarm_and_hides_no_tenth() {
        let mut random = Mt::new(1);
        // Times vary by 2%, and one process in eight is up to twice as slow.
        let mut outcome = |ratio: f64, cost: f64| {
            let mut uniform = || f64::from(random.next_u32()) / f64::from(u32::MAX);
            let mut noise = || 1e-5 * (1.0 + 0.02 * uniform()) * if uniform() < 0.125 { 1.0 + uniform() } else { 1.0 };
            let next = |_, iterations| {
                let step = [noise(), ratio * noise()];
                pair(iterations, cost, |_| step)
            };
            Paired::default().collect(GATE, next).unwrap().outcome(Part::Mean, THRESHOLD)
        };
        for cost in [0.1, 4.0] {
            let mut count = |ratio, wanted| (0..300).filter(|_| outcome(ratio, cost) == wanted).count();
            assert!(count(1.0, Outcome::Regression) <= 1);
            assert!(count(1.0, Outcome::Unchanged) >= 285);
            assert!(count(1.1, Outcome::Regression) >= 285);
        }
    }

    #[test]
    fn a_dear_case_passes_on_one_pair_but_needs_six_to_fail() {
        let lengths = |paired: Paired| Vec::from_iter(paired.0.iter().map(|pair| pair.times[0].iterations < 100));
        assert_eq!(lengths(collect(4.0, |_| [0.02, 0.02])), [false]);
        assert_eq!(lengths(collect(4.0, |_| [0.02, 0.024])), [false, true, true, true, true, true]);
        assert_eq!(collect(0.1, |_| [0.02, 0.02]).0.len(), MIN_PAIRS);
    }

    #[test]
    fn a_slowdown_that_hides_late_or_in_a_few_steps_is_found() {
        let new = |slow: fn(u64) -> f64| regressed(&collect(4.0, |at| [0.02, 0.02 + slow(at)]));
        assert_eq!(new(|at| if at > 80 { 0.009 } else { 0.0 }), [Part::Mean]);
        assert_eq!(new(|at| if at % 50 == 49 { 0.03 } else { 0.0 }), [Part::P99]);
        assert_eq!(new(|at| if at == 0 { 0.3 } else { 0.0 }), [Part::FirstCall]);
        assert_eq!(new(|at| if at == 0 { 0.05 } else { 0.0 }), []);
    }
}
