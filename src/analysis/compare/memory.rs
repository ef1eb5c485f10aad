//! Changes in a leak and in the peak. Both come from exact counts, so one run of each side is enough.

use super::{Change, Metric, Outcome, Ratio, Reading};
use crate::model::Axis;
use crate::util::units;

/// The same leak differs by some tenths between versions, as the size of a graph node does.
pub const LEAK_RATIO: f64 = 1.5;
/// Below this, a peak differs by what libtorch sets up on a first call.
const MIN_PEAK_BYTES: f64 = 64.0 * 1024.0;
/// The same for a whole program, and for its imports, which differ between any two versions of a library.
const MIN_COMMAND_BYTES: f64 = 1024.0 * 1024.0;
const MIN_IMPORT_BYTES: f64 = 128.0 * 1024.0 * 1024.0;

/// What is accepted is set aside first, so that a small new leak is seen beside a large one that is known.
pub fn leak(base: &Reading, new: &Reading) -> Change {
    let (whole, rest) = (whole_leak(base, new), whole_leak(&base.unaccepted(), &new.unaccepted()));
    let change = match (whole.outcome, rest.outcome) {
        _ if new.split_leak.or(base.split_leak).is_none() => whole,
        (_, Outcome::Regression) => {
            let beside = || Some("These figures leave out the growth that is accepted.".into());
            Change { note: new.split_leak.and_then(|_| beside()).or(whole.note), ..rest }
        }
        (Outcome::Regression, Outcome::Unchanged | Outcome::Improvement) => {
            Change { accepted: new.accepted_because.clone(), ..whole }
        }
        _ => whole,
    };
    let per_unit = |rate: Option<f64>| Some(new.axis.unwrap_or(Axis::Iterations).per_unit(rate?));
    Change { base: per_unit(change.base), new: per_unit(change.new), ..change }
}

fn whole_leak(base: &Reading, new: &Reading) -> Change {
    let mut change =
        Change { base: base.leak_rate(), new: new.leak_rate(), ..Change::between(Metric::Leak, base, new) };
    let (Some(base_rate), Some(new_rate)) = (change.base, change.new) else {
        let doubtful = if change.new.is_none() { new } else { base };
        let doubt = doubtful.explanation.as_ref().map(|doubt| format!("no verdict on {}: {doubt}", doubtful.build));
        return Change { note: change.note.or(doubt), ..change };
    };
    change.ratio = (base_rate > 0.0).then(|| new_rate / base_rate);
    change.outcome = match (base_rate > 0.0, new_rate > 0.0) {
        (false, false) => Outcome::Unchanged,
        (false, true) => Outcome::Regression,
        (true, false) => Outcome::Improvement,
        (true, true) => {
            let bounds = |side: &Reading, rate: f64| {
                side.trend.interval.map_or((rate, rate), |(low, high)| (low.max(rate / 1000.0), high))
            };
            let ((base_low, base_high), (new_low, new_high)) = (bounds(base, base_rate), bounds(new, new_rate));
            let ratio = Ratio { estimate: new_rate / base_rate, low: new_low / base_high, high: new_high / base_low };
            change.interval = Some((ratio.low, ratio.high));
            ratio.outcome(LEAK_RATIO)
        }
    };
    let (clean, leaking) = if new_rate > base_rate { (base, new) } else { (new, base) };
    if let Some(limit) = clean.blind_below().filter(|limit| *limit > base_rate.max(new_rate))
        && change.outcome.is_change()
    {
        let note = format!("the run on {} could not have shown a leak below {}", clean.build, units::bytes(limit));
        return Change { outcome: Outcome::Inconclusive, note: Some(note), ..change };
    }
    if change.outcome.is_change() {
        change.note = leaking.explanation.as_ref().map(|finding| format!("On {}: {finding}", leaking.build));
    }
    change
}

impl Reading {
    /// The rate of a leak that this run would have missed, if it shows none.
    pub fn blind_below(&self) -> Option<f64> {
        self.trend.detection_limit.filter(|_| self.leak_rate() == Some(0.0))
    }
}

/// Over the iterations that both ran, since a longer run of a leak has the higher peak.
pub fn peak(base: &Reading, new: &Reading, threshold: f64) -> Change {
    let (change, iterations) = (Change::between(Metric::Peak, base, new), base.iterations.min(new.iterations));
    let is_whole = new.axis.is_some() || base.iterations == new.iterations;
    let [Some(from), Some(to)] = [base, new].map(|side| {
        Some(side.command.filter(|_| is_whole).map(|peak| peak.bytes).or(side.peak_within(iterations))? as f64)
    }) else {
        return change;
    };
    let judge = |base: f64, new: f64, min_bytes: f64| {
        let outcome = match new - base {
            gain if gain >= min_bytes && new > base * threshold => Outcome::Regression,
            // A side that broke off may have had its peak still to come.
            _ if change.note.is_some() => Outcome::Inconclusive,
            gain if -gain >= min_bytes && base > new * threshold => Outcome::Improvement,
            _ => Outcome::Unchanged,
        };
        Change { base: Some(base), new: Some(new), ratio: (base > 0.0).then(|| new / base), outcome, ..change.clone() }
    };
    let change = match base.command.zip(new.command) {
        None => judge(from, to, MIN_PEAK_BYTES),
        Some((of_base, of_new)) => {
            let has_same_imports = base.torch == new.torch && base.inputs.has_packages_of(&new.inputs);
            let whole = judge(from, to, if has_same_imports { MIN_COMMAND_BYTES } else { MIN_IMPORT_BYTES });
            let own = judge(from - of_base.resting_bytes as f64, to - of_new.resting_bytes as f64, MIN_COMMAND_BYTES);
            let is_own = new.axis.is_none()
                && whole.outcome != Outcome::Regression
                && (own.outcome.is_change() || !has_same_imports);
            let note = "These peaks leave out the heap after the first iteration, which is mostly imports.";
            let overall = match is_own {
                true => Change { note: own.note.clone().or(own.outcome.is_change().then(|| note.into())), ..own },
                false => whole,
            };
            let [from, to] = [of_base, of_new].map(|side| Some((side.loop_bytes? - side.resting_bytes) as f64));
            let in_loop = from.zip(to).filter(|_| is_whole).map(|(from, to)| judge(from, to, MIN_COMMAND_BYTES));
            let is_hidden = |in_loop: &Change| match in_loop.outcome {
                Outcome::Regression => overall.outcome != Outcome::Regression,
                outcome => (outcome, overall.outcome) == (Outcome::Improvement, Outcome::Unchanged),
            };
            let note = "These peaks are of the loop alone. They leave out the start-up, and the heap after the first iteration.";
            in_loop.filter(is_hidden).map_or(overall.clone(), |in_loop| Change { note: Some(note.into()), ..in_loop })
        }
    };
    // A leak that is accepted raises the peak too.
    let leaked = |side: &Reading| side.split_leak.map_or(0.0, |[_, accepted]| accepted * iterations as f64);
    let [from, to] = [change.base, change.new].map(Option::unwrap_or_default);
    let is_of_leak = judge(
        (from - leaked(base)).max(0.0),
        (to - leaked(new)).max(0.0),
        MIN_PEAK_BYTES.max(leaked(new) * (threshold - 1.0)),
    )
    .outcome;
    match (change.outcome, is_of_leak) {
        (Outcome::Regression, Outcome::Unchanged | Outcome::Improvement) => {
            Change { accepted: new.accepted_because.clone(), ..change }
        }
        _ => change,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::compare::reading::CommandPeak;
    use crate::model::{Status, Trend, Verdict};

    fn reading(verdict: Verdict, rate: f64) -> Reading {
        Reading { verdict: Some(verdict), trend: Trend { rate: Some(rate), ..Trend::default() }, ..Reading::default() }
    }

    #[test]
    fn a_leak_changes_when_it_comes_goes_or_grows_by_half() {
        let outcome = |base: f64, new: f64| {
            let side = |rate: f64| reading(if rate > 0.0 { Verdict::Leak } else { Verdict::Plateau }, rate.max(3.0));
            let change = leak(&side(base), &side(new));
            (change.outcome, change.ratio)
        };
        assert_eq!(outcome(0.0, 0.0), (Outcome::Unchanged, None));
        assert_eq!(outcome(0.0, 8.0), (Outcome::Regression, None));
        assert_eq!(outcome(8.0, 0.0), (Outcome::Improvement, Some(0.0)));
        assert_eq!(outcome(8.0, 10.0), (Outcome::Unchanged, Some(1.25)));
        assert_eq!(outcome(8.0, 16.0), (Outcome::Regression, Some(2.0)));
    }

    #[test]
    fn a_run_that_could_not_have_shown_the_leak_proves_no_fix() {
        let leaking = reading(Verdict::Leak, 8.0);
        let noisy = Reading {
            trend: Trend { detection_limit: Some(100.0), ..Trend::default() },
            ..reading(Verdict::Flat, 0.0)
        };
        let crashed = Reading { status: Status::Failed, ..reading(Verdict::Flat, 0.0) };
        for blind in [noisy, crashed, reading(Verdict::Inconclusive, 0.0)] {
            assert_eq!([leak(&leaking, &blind).outcome, leak(&blind, &leaking).outcome], [Outcome::Inconclusive; 2]);
        }
    }

    #[test]
    fn a_commands_loop_is_compared_beneath_the_peak_of_its_start_up() {
        let command = |start_up: i64, in_loop: i64| Reading {
            command: Some(CommandPeak {
                bytes: start_up << 20,
                resting_bytes: 10 << 20,
                loop_bytes: Some(in_loop << 20),
            }),
            ..Reading::default()
        };
        let ratio =
            |new| Some(peak(&command(110, 20), &new, 1.05)).filter(Change::fails).and_then(|change| change.ratio);
        assert_eq!([command(110, 20), command(110, 40), command(220, 15)].map(ratio), [None, Some(3.0), Some(2.0)]);
    }

    #[test]
    fn a_longer_run_of_the_same_leak_has_the_same_peak() {
        let run = |iterations: u64| Reading {
            iterations,
            record_peaks: (0..iterations).map(|at| (at, (at as i64 + 1) << 20)).collect(),
            ..Reading::default()
        };
        let change = peak(&run(10), &run(100), 1.05);
        assert_eq!((change.outcome, change.new), (Outcome::Unchanged, Some(f64::from(10 << 20))));
    }
}
