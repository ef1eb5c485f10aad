//! A comparison in sentences.

use indexmap::{IndexMap, IndexSet};

use crate::analysis::compare::{Change, Comparison, Metric, Outcome, Part};
use crate::model::{Exit, Verdict};
use crate::report::words::counted;
use crate::util::units;

impl Change {
    fn sentence(&self) -> Option<String> {
        let (base, new) = self.base.zip(self.new).filter(|_| self.outcome.is_change())?;
        let rate = |bytes| self.axis().rate(bytes);
        let clean = |verdict| if verdict == Some(Verdict::Plateau) { "levels off" } else { "is flat" };
        let (what, [from, to]) = match self.metric {
            Metric::Leak if base == 0.0 => {
                return Some(format!("It now leaks {}; in the base, memory {}.", rate(new), clean(self.base_verdict)));
            }
            Metric::Leak if new == 0.0 => {
                return Some(format!("A leak of {} is gone: memory now {}.", rate(base), clean(self.new_verdict)));
            }
            Metric::Leak => ("leak".into(), [units::bytes(base), rate(new)]),
            Metric::Peak => ("peak memory".into(), [base, new].map(units::bytes)),
            Metric::Time => (self.time_name(), [base, new].map(units::seconds)),
            Metric::Runs if new > base => return Some("It runs, and on the base it does not.".into()),
            Metric::Runs => return Some("It ran on the base, and no longer does.".into()),
            Metric::Output => return None,
        };
        let ratio = self.ratio_text().map(|ratio| format!(": {ratio}")).unwrap_or_default();
        Some(format!("The {what} {} from {from} to {to}{ratio}.", if new > base { "rose" } else { "fell" }))
    }

    pub fn time_name(&self) -> String {
        if self.has_no_loop { Part::WholeRun } else { self.part }.to_string()
    }

    /// The page's headline, if this is the only regression.
    fn headline(&self) -> String {
        let name = if self.variant == "default" {
            self.scenario.clone()
        } else {
            format!("{}/{}", self.scenario, self.variant)
        };
        let ratio = units::ratio(self.ratio.unwrap_or_default());
        let what = match (self.metric, self.ratio) {
            _ if self.over_budget.is_some() => format!("is over its budget for {}", self.metric),
            (Metric::Runs, _) => "no longer runs".into(),
            (Metric::Output, _) => "computes something else".into(),
            (Metric::Time, _) if self.part != Part::Mean => format!("takes {ratio} as long for the {}", self.part),
            (Metric::Leak, None) => "has begun to leak".into(),
            (Metric::Leak, _) => format!("leaks {ratio} as fast"),
            (Metric::Time, _) => format!("takes {ratio} as long"),
            (Metric::Peak, _) => "has a higher memory peak".into(),
        };
        let place = if self.base_build == self.new_build { String::new() } else { format!(" on {}", self.new_build) };
        format!("{name} {what}{place}")
    }
}

pub fn leaks_on_both_sides(changes: &[Change]) -> bool {
    changes.iter().any(|change| [change.base_verdict, change.new_verdict] == [Some(Verdict::Leak); 2])
}

/// Why the case's timing is inconclusive, if all else is unchanged. Two recordings often give that for every case.
pub fn doubt_on_time_alone(changes: &[Change]) -> Option<&str> {
    match Vec::from_iter(changes.iter().filter(|change| change.outcome != Outcome::Unchanged))[..] {
        [only] if (only.metric, only.outcome) == (Metric::Time, Outcome::Inconclusive) => only.note.as_deref(),
        _ => None,
    }
}

/// The paragraphs about one case: regressions first, then improvements, then what is inconclusive.
pub fn paragraphs(changes: &[Change]) -> Vec<String> {
    let mut paragraphs = Vec::new();
    let has_stopped = changes.iter().any(|change| change.metric == Metric::Runs);
    for outcome in [Outcome::Regression, Outcome::Improvement] {
        for change in changes.iter().filter(|change| change.outcome == outcome) {
            paragraphs.extend(change.sentence().into_iter().chain(change.remarks()));
        }
    }
    let mut doubts = IndexMap::<_, Vec<_>>::new();
    for change in changes.iter().filter(|change| change.outcome == Outcome::Inconclusive && !has_stopped) {
        doubts.entry(&change.note).or_default().push(change.metric.to_string());
    }
    paragraphs.extend(doubts.iter().map(|(note, metrics)| {
        let why = note.as_ref().map(|note| format!(": {}", note.trim_end_matches('.'))).unwrap_or_default();
        format!("The {} could not be compared{why}.", metrics.join(" and "))
    }));
    let unchanged: Vec<_> = changes.iter().filter(|change| change.outcome == Outcome::Unchanged).collect();
    match unchanged.iter().find(|change| change.metric == Metric::Leak).and_then(|leak| leak.new) {
        Some(rate) if rate > 0.0 => {
            paragraphs.push(format!("It leaks about as fast as in the base: {}.", changes[0].axis().rate(rate)));
        }
        _ if paragraphs.is_empty() => {
            paragraphs.push("Neither side leaks, and peak memory and time are unchanged.".into())
        }
        _ => {}
    }
    Vec::from_iter(IndexSet::<String>::from_iter(paragraphs))
}

impl Comparison {
    pub fn headline(&self) -> String {
        let with = |outcome: Outcome| {
            Vec::from_iter(self.cases().filter_map(|changes| {
                changes.iter().find(|change| change.outcome == outcome && change.accepted.is_none())
            }))
        };
        let all = self.cases().count();
        let cases = counted(all, "case");
        let headline = match (&with(Outcome::Regression)[..], with(Outcome::Improvement).len()) {
            _ if all == 0 => return "Nothing was compared".into(),
            ([only], _) => only.headline(),
            ([], _) if self.exit() != Exit::Clean => "No regression found".into(),
            ([], _) if !with(Outcome::Inconclusive).is_empty() => {
                "No regression in memory; timing is inconclusive".into()
            }
            ([], _) if self.changes.iter().any(|change| change.accepted.is_some()) => {
                "No regression but those that are accepted".into()
            }
            ([], 0) => format!("No regression in {cases}"),
            ([], improved) if improved == all => format!("{cases} improved, with no regression"),
            ([], improved) => format!("{improved} of {cases} improved, with no regression"),
            (regressed, _) => format!("{} of {cases} regressed", regressed.len()),
        };
        let has_stopped = self.changes.iter().any(|change| change.metric == Metric::Runs && change.fails());
        if self.lacks_answer && !has_stopped || self.has_damage {
            format!("{headline}, in an incomplete comparison")
        } else {
            headline
        }
    }
}
