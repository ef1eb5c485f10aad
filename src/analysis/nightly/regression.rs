//! A change for the worse as a problem: in words, and with the ends of its bisect.

use super::Problem;
use super::archive::BASELINE;
use super::night::Measured;
use super::trial::Trial;
use crate::analysis::compare::{Change, Metric, Outcome, Part};
use crate::model::Exit;

pub fn of_change(trial: &Trial, change: &Change) -> Problem {
    let Trial { old, case, night, .. } = trial;
    let when = match () {
        _ if night.name == BASELINE => "the baseline".into(),
        _ if trial.is_base => "the last good night".into(),
        _ => format!("its anchor, the night of {}", night.name),
    };
    let base = match (old.build() == case.build(), trial.is_base) {
        (true, _) => when.clone(),
        (false, true) => old.build().into(),
        (false, false) => format!("{}, in {when}", old.build()),
    };
    let ratio = change.ratio.map_or("many".into(), |ratio| format!("{ratio:.2}"));
    let note = change.note.as_deref().unwrap_or_default();
    let part = if change.part == Part::Mean { String::new() } else { format!(", for the {}", change.part) };
    let claim = match change.metric {
        Metric::Leak => format!("leaks {ratio} times as fast as on {base}"),
        Metric::Peak => format!("peak is {ratio} times as high as on {base}"),
        Metric::Time => format!("takes {ratio} times as long as on {base}{part}"),
        Metric::Runs => {
            format!("ran on {base}, and no longer does: {}", case.reading.reason.as_deref().unwrap_or_default())
        }
        Metric::Output => format!("computes something else than on {base}: {}", note.trim_end_matches('.')),
    };
    let (text, exit) = match (change.outcome, change.ratio) {
        (Outcome::Regression, _) => (claim, Exit::Finding),
        (_, Some(_)) => (format!("no answer to whether it is worse ({claim}): {note}"), Exit::NoAnswer),
        _ => (format!("no answer: its {} cannot be compared with {base}: {note}", change.metric), Exit::NoAnswer),
    };
    let mut problem = Problem {
        output: change.output.clone(),
        size: change.ratio,
        kinds: match change.metric {
            Metric::Output => {
                ["NaN", "infinity", "shape"].into_iter().filter(|word| note.contains(word)).map(Into::into).collect()
            }
            Metric::Leak => case.holders.clone(),
            Metric::Runs => case.reading.reason.as_deref().map(Problem::kind_of_error).into_iter().collect(),
            Metric::Time | Metric::Peak => Default::default(),
        },
        commits: commits(old, case),
        ..Problem::new(case, change.metric, text, exit)
    };
    if old.build() == case.build() {
        problem.remarks.push(what_differs(old, case, &when));
    } else {
        let edits = case.circumstances.edits_since(&old.circumstances);
        problem.passing = Some(old.build().into());
        problem
            .remarks
            .extend((!edits.is_empty()).then(|| format!("Besides the build, this differs: {}.", edits.join("; "))));
    }
    problem.accepted_because(change.accepted.clone())
}

/// If the user's own code has changed from one commit to another.
pub fn commits(old: &Measured, case: &Measured) -> Option<[String; 2]> {
    let (before, now) = (&old.circumstances, &case.circumstances);
    let (good, bad) = (before.inputs.clean_commit()?, now.inputs.clean_commit()?);
    (good != bad && (before.text != now.text || !now.inputs.has_code_of(&before.inputs)))
        .then(|| [good.into(), bad.into()])
}

pub fn what_differs(old: &Measured, case: &Measured, when: &str) -> String {
    let changes = case.circumstances.changes_since(&old.circumstances);
    match changes.is_empty() {
        true => format!(
            "The same build passed on {when}, and nothing that is recorded differs. The case may be flaky, or depend on something else."
        ),
        false => format!("The same build passed on {when}. What differs: {}.", changes.join("; ")),
    }
}
