//! The problems that a case has whatever came before: a verdict that is not as expected, and a budget that is passed.

use super::night::Measured;
use super::problem::{NO_ANSWER, Problem};
use crate::judge::Budget;
use crate::model::{Exit, Metric};
use crate::util::units;

/// A good night holds such a problem only if that was accepted, so one that `old` has too is still accepted.
pub fn of_verdict(case: &Measured, old: Option<&Measured>) -> Option<Problem> {
    let exit = case.exit.filter(|exit| *exit != Exit::Clean)?;
    let old = old.filter(|old| old.exit == case.exit);
    if exit == Exit::Finding {
        let expected = case.expected.map_or("no leak".into(), |expected| expected.to_string());
        let text = format!("expected {expected}, found {}", case.outcome());
        let has_holders = |old: &Measured| old.holders.is_empty() || case.holders.is_subset(&old.holders);
        let is_accepted = old.is_some_and(|old| old.outcome() == case.outcome() && has_holders(old));
        let (size, kinds) = (case.reading.leak_rate(), case.holders.clone());
        return Some(Problem { is_accepted, size, kinds, ..Problem::new(case, Metric::Leak, text, exit) });
    }
    let why = case.reading.reason.clone().or(case.reading.explanation.clone()).unwrap_or(case.outcome());
    let is_accepted = old.is_some_and(|old| old.reading.cause == case.reading.cause);
    Some(Problem { is_accepted, ..Problem::new(case, NO_ANSWER, format!("no answer: {why}"), exit) })
}

/// A leak that the file of accepted findings covers is still shown.
pub fn of_excused_leak(case: &Measured) -> Option<Problem> {
    let reason = case.reading.accepted_because.clone().filter(|_| case.leaks() && case.exit == Some(Exit::Clean))?;
    Some(
        Problem::new(case, Metric::Leak, format!("found {}", case.outcome()), Exit::Finding)
            .accepted_because(Some(reason)),
    )
}

/// `old` is given if it was accepted for being over this budget.
pub fn of_budget(case: &Measured, budget: &Budget, old: Option<&Measured>) -> Option<Problem> {
    let show = if budget.metric == Metric::Time { units::seconds } else { units::bytes };
    let (key, limit) = (budget.key(), show(budget.limit));
    let (text, exit) = match budget.measured {
        Some(figure) if budget.is_met() == Some(false) => {
            (format!("{} is over its {key} of {limit}", show(figure)), Exit::Finding)
        }
        None if case.exit == Some(Exit::Clean) => {
            (format!("no answer: its {key} could not be checked"), Exit::NoAnswer)
        }
        _ => return None,
    };
    let is_alike =
        |other: &Budget| (other.metric, other.limit, other.is_met()) == (budget.metric, budget.limit, budget.is_met());
    let is_accepted = old.is_some_and(|old| old.budgets.iter().any(is_alike));
    Some(
        Problem { is_accepted, size: budget.measured, ..Problem::new(case, key, text, exit) }
            .accepted_because(budget.accepted.clone()),
    )
}
