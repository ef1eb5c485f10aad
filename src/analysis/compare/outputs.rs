//! Changes in what a case computes.

use super::{Change, Metric, Outcome, Reading};
use crate::model::{Output, Outputs, PRINTED, RESULT, Role, Tolerance, Values};
use crate::util::units;

/// One change for each variable that is worse or in doubt, and a sentence on each thing that was not compared.
pub fn outputs(base: &Reading, new: &Reading) -> (Vec<Change>, Vec<String>) {
    let (Some(before), Some(after)) = (&base.outputs, &new.outputs) else {
        return (Vec::new(), vec!["its outputs, which `watch` and earlier versions of torchleak do not record".into()]);
    };
    let iterations = base.times.map_or(u64::MAX, |times| times.iterations);
    let (has_settings, has_code) = (base.settings == new.settings, base.text == new.text);
    let mut unchecked = Vec::from_iter(match (has_settings, has_code) {
        (false, _) => Some("the shapes, dtypes and values of its outputs, since its params or its seed differ".into()),
        (_, false) => {
            Some("the shapes and dtypes of variables that `outputs` does not name, since its code differs".into())
        }
        _ => None,
    });
    let mut found: Vec<(String, Outcome, String)> = Vec::new();
    for output in &after.found {
        let old = before.found.iter().find(|old| old.name == output.name);
        let is_alike = has_settings && (has_code || output.role == Role::Named);
        // A variable that the base lacks may be a new mask, which is full of infinities.
        let is_known = old.is_some() || has_code || output.role != Role::State;
        let difference = not_finite(old, output, iterations).filter(|_| is_known);
        let difference = difference.or_else(|| differs(old.filter(|_| is_alike)?, output, after.tolerance));
        found.extend(difference.map(|text| {
            (variable(&output.name, after), Outcome::Regression, format!("{} {text}.", title(&output.name)))
        }));
    }
    for old in
        before.found.iter().filter(|old| has_settings && after.found.iter().all(|output| output.name != old.name))
    {
        let (own, title) = (variable(&old.name, before), title(&old.name));
        let is_gone = has_code
            && old.role == Role::Assigned
            && after.found.iter().all(|output| variable(&output.name, after) != own);
        match old.role == Role::Named && after.named.contains(&own) || is_gone {
            true => found.push((own, Outcome::Regression, format!("{title} held numbers, and no longer does."))),
            false if has_code && old.role == Role::Assigned => {
                unchecked.push(format!("{title}, which only the base has"))
            }
            false => {}
        }
    }
    for name in after.named.iter().filter(|_| has_settings) {
        let has = |outputs: &Outputs| {
            outputs.found.iter().any(|output| output.role == Role::Named && variable(&output.name, outputs) == *name)
        };
        match (has(before), has(after)) {
            (false, true) => unchecked.push(format!("the values of `{name}`, which the base does not have")),
            (false, false) => found.push((
                name.clone(),
                Outcome::Inconclusive,
                format!("`{name}` held no tensor or number on either side"),
            )),
            _ => {}
        }
    }
    let mut changes: Vec<Change> = Vec::new();
    for (name, outcome, note) in found {
        if changes.iter().all(|change| change.output.as_ref() != Some(&name)) {
            changes.push(Change {
                output: Some(name),
                outcome,
                note: Some(note),
                ..Change::between(Metric::Output, base, new)
            });
        }
    }
    (changes, unchecked)
}

/// The name that accepts it: one of `outputs`, or else the variable that it is part of.
fn variable(path: &str, outputs: &Outputs) -> String {
    let is_within =
        |name: &&String| path.strip_prefix(*name).is_some_and(|rest| rest.is_empty() || rest.starts_with('['));
    let name = outputs.named.iter().find(is_within).map_or(path.split('[').next().unwrap_or(path), String::as_str);
    if [RESULT, PRINTED].contains(&name) { name.trim_matches('_') } else { name }.into()
}

fn title(name: &str) -> String {
    match name.strip_prefix(RESULT) {
        Some("") => "The step's result".into(),
        Some(part) => format!("`{part}` of the step's result"),
        None if name == PRINTED => "What the command prints".into(),
        None => format!("`{name}`"),
    }
}

/// Only within the `iterations` that the base ran too.
fn not_finite(base: Option<&Output>, new: &Output, iterations: u64) -> Option<String> {
    let appeared = |what: &str, at: fn(&Output) -> Option<u64>| {
        let is_new = |now: &u64| base.and_then(at).map_or(*now < iterations, |before| *now == 0 && before > 0);
        let now = at(new).filter(is_new)?;
        let place = if new.name == PRINTED { String::new() } else { format!(" by iteration {}", units::count(now)) };
        Some(format!("holds {what}{place}, and in the base it does not"))
    };
    appeared("NaN", |output| output.nan_at).or_else(|| appeared("an infinity", |output| output.infinity_at))
}

fn differs(base: &Output, new: &Output, tolerance: Tolerance) -> Option<String> {
    let [from, to] = [base, new].map(|output| Vec::from_iter(output.dtypes.iter().cloned()).join(" and "));
    if from != to {
        return Some(format!("is {to}, and in the base it is {from}"));
    }
    let are_alike = |a: &Vec<Option<i64>>, b: &Vec<Option<i64>>| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.zip(*b).is_none_or(|(a, b)| a == b))
    };
    let shape = |sizes: &[Option<i64>]| {
        Vec::from_iter(sizes.iter().map(|size| size.map_or("?".into(), |size| size.to_string()))).join(", ")
    };
    if let Some((from, to)) = base.shape.as_ref().zip(new.shape.as_ref()).filter(|(from, to)| !are_alike(from, to)) {
        return Some(format!("has the shape [{}], and in the base it has [{}]", shape(to), shape(from)));
    }
    new.values.iter().find_map(|values| {
        values_differ(base.values.iter().find(|old| old.iteration == values.iteration)?, values, tolerance)
    })
}

fn values_differ(base: &Values, new: &Values, Tolerance { rtol, atol }: Tolerance) -> Option<String> {
    let place = format!("after iteration {}", units::count(new.iteration));
    if base.shape != new.shape {
        return Some(format!("has the shape {:?} {place}, and in the base it has {:?}", new.shape, base.shape));
    }
    // A block's mean may be near 0 though its elements are large, and their errors need not cancel.
    let size = |at: usize| match at % 3 {
        2 if base.block > 1 => base.numbers[at - 2].abs().max(base.numbers[at - 1].abs()),
        _ => base.numbers[at].abs(),
    };
    let excess = |at: usize| (new.numbers[at] - base.numbers[at]).abs() - atol - rtol * size(at);
    let count = if base.block == new.block { base.numbers.len().min(new.numbers.len()) } else { 0 };
    let worst = (0..count).max_by(|a, b| excess(*a).total_cmp(&excess(*b))).filter(|at| excess(*at) > 0.0)?;
    let (from, to) = (base.numbers[worst] as f32, new.numbers[worst] as f32);
    Some(format!("is beyond its tolerance {place}: {to:?} against {from:?}, with rtol {rtol:?} and atol {atol:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loss(numbers: &[f64]) -> Output {
        let values =
            vec![Values { iteration: 0, shape: vec![numbers.len() as i64], block: 1, numbers: numbers.into() }];
        let (name, dtypes, shape) = ("loss".into(), ["float32".into()].into(), Some(vec![None]));
        Output { name, role: Role::Named, dtypes, shape, values, ..Output::default() }
    }

    fn notes(base: &[Output], new: &[Output]) -> String {
        let [base, new] = [base, new].map(|found| Reading {
            outputs: Some(Outputs { found: found.into(), named: vec!["loss".into()], ..Outputs::default() }),
            ..Reading::default()
        });
        outputs(&base, &new)
            .0
            .iter()
            .map(|change| format!("{}: {}", change.outcome, change.note.as_ref().unwrap()))
            .collect()
    }

    #[test]
    fn each_kind_of_change_is_a_regression_and_rounding_is_none() {
        let base = [loss(&[0.0, 100.0])];
        assert_eq!(notes(&base, &[loss(&[9e-7, 100.009])]), "");
        for (new, words) in [
            (
                loss(&[0.0, 100.02]),
                "regression: `loss` is beyond its tolerance after iteration 0: 100.02 against 100.0",
            ),
            (loss(&[0.0]), "regression: `loss` has the shape [1] after"),
            (Output { dtypes: ["float64".into()].into(), ..base[0].clone() }, "regression: `loss` is float64"),
            (Output { nan_at: Some(7), ..base[0].clone() }, "regression: `loss` holds NaN by iteration 7"),
            (Output { infinity_at: Some(0), ..base[0].clone() }, "regression: `loss` holds an infinity"),
        ] {
            assert!(notes(&base, &[new]).starts_with(words), "{words}");
        }
        assert!(notes(&base, &[]).starts_with("regression") && notes(&[], &[]).starts_with("inconclusive"));
    }

    #[test]
    fn an_infinity_on_both_sides_is_no_change() {
        let mask = [Output { infinity_at: Some(0), ..loss(&[-1e290]) }];
        assert_eq!(notes(&mask, &mask), "");
    }
}
