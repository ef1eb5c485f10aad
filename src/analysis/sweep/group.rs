//! Gathers the suspects that have one cause, so that each cause is confirmed and reported once.

use indexmap::{IndexMap, IndexSet};

use super::suspect::{Kind, Suspect};
use super::trial::{Mode, UPDATER, stem};
use crate::analysis::nightly::Problem;
use crate::model::Metric;

/// So many operators with the same symptom are taken to share a cause, though they share no kernel.
const MIN_CROWD: usize = 8;
/// Operators that update a tensor by its mean have that in common already.
const MIN_CROWD_OF_UPDATERS: usize = 2;

pub struct Group {
    /// An operator's stem, or the symptom of a crowd.
    pub cause: String,
    /// The one that shows the cause best comes first.
    pub suspects: Vec<Suspect>,
}

/// The kernel that took the time, or else the innermost operator that it calls and that has the same fault.
fn cause<'a>(suspect: &'a Suspect, all: &'a [Suspect]) -> &'a str {
    let (label, kind) = (&suspect.trial.label, suspect.kind());
    if kind.metric == Metric::Time || kind.updates.is_some() {
        return stem(suspect.culprit.as_ref().unwrap_or(&label.op));
    }
    let is_called = |other: &&Suspect| {
        (&other.trial.label.dtype, &other.known) == (&label.dtype, &suspect.known)
            && other.kernels.len() < suspect.kernels.len()
            && suspect.kernels.contains(&other.trial.label.op)
            && other.kind() == kind
    };
    let innermost = all.iter().filter(is_called).min_by_key(|other| other.kernels.len());
    stem(&innermost.unwrap_or(suspect).trial.label.op)
}

/// What it may have in common with suspects of quite other operators.
fn symptom(suspect: &Suspect) -> Option<String> {
    let (kind, label) = (suspect.kind(), &suspect.trial.label);
    match (kind.metric, &suspect.error) {
        (Metric::Runs, Some(error)) if !suspect.is_crash => {
            // Without the names of kernels and types.
            let words = error.split(['"', '\'', '`']).step_by(2).collect::<Vec<_>>().join("…");
            Some(Problem::kind_of_error(&format!(": {words}")))
        }
        (Metric::Leak, _) if kind.updates.is_some() => Some("a tensor that is updated by a function of itself".into()),
        (Metric::Time, _) if suspect.trial.is_tiny => Some("the fixed cost of a call".into()),
        (Metric::Leak, _) if label.mode == Mode::Aliased => Some("a tensor that is passed twice".into()),
        (Metric::Output, _) if suspect.known.is_some() => suspect.known.clone(),
        // One template generates all of these.
        (Metric::Output | Metric::Leak, _) if label.name().starts_with("_foreach_") => {
            Some(format!("`_foreach_*` in {} mode", label.mode))
        }
        _ => None,
    }
}

/// The worst come first.
pub fn groups(all: &[Suspect]) -> Vec<Group> {
    let mut by_cause = IndexMap::<(Kind, &Option<String>, String), Vec<&Suspect>>::new();
    for suspect in all {
        by_cause.entry((suspect.kind(), &suspect.known, cause(suspect, all).into())).or_default().push(suspect);
    }
    let shared = |suspects: &[&Suspect]| {
        let symptoms = IndexSet::<_>::from_iter(suspects.iter().map(|suspect| symptom(suspect)));
        symptoms.first().cloned().flatten().filter(|_| symptoms.len() == 1)
    };
    let mut crowds = IndexMap::<_, usize>::new();
    for ((kind, ..), suspects) in &by_cause {
        *crowds.entry((kind, shared(suspects))).or_default() += 1;
    }
    let mut merged = IndexMap::<_, Vec<Suspect>>::new();
    for ((kind, known, cause), suspects) in &by_cause {
        let needed = if kind.updates == Some(true) { MIN_CROWD_OF_UPDATERS } else { MIN_CROWD };
        let crowd = shared(suspects).filter(|symptom| crowds[&(kind, Some(symptom.clone()))] >= needed);
        merged
            .entry((kind, known, crowd.unwrap_or(cause.clone())))
            .or_default()
            .extend(suspects.iter().copied().cloned());
    }
    // One operator may spend its time in different kernels on different inputs.
    let mut by_first = IndexMap::<_, Group>::new();
    for ((kind, known, cause), suspects) in merged {
        let mut group = Group::new(cause, suspects);
        if let Some(twin) = by_first.shift_remove(&(kind, known, group.suspects[0].trial.label.op.clone())) {
            group = Group::new(twin.cause, [twin.suspects, group.suspects].concat());
        }
        by_first.insert((kind, known, group.suspects[0].trial.label.op.clone()), group);
    }
    let mut groups = Vec::from_iter(by_first.into_values());
    groups.sort_by(|a, b| b.suspects[0].severity().total_cmp(&a.suspects[0].severity()));
    groups
}

impl Group {
    fn new(cause: String, mut suspects: Vec<Suspect>) -> Group {
        // In a program, the call that matters most to it.
        let directness = |suspect: &Suspect| {
            let name = suspect.trial.label.name();
            let is_updater = suspect.kind().updates.is_some() && name == UPDATER;
            suspect.share.is_none().then_some((
                name == cause || is_updater,
                stem(name) == cause,
                !name.starts_with('_'),
            ))
        };
        suspects.sort_by(|a, b| {
            let by_name = a.trial.label.op.len().cmp(&b.trial.label.op.len());
            directness(b).cmp(&directness(a)).then(b.severity().total_cmp(&a.severity())).then(by_name)
        });
        Group { cause, suspects }
    }

    /// Of a program's time in operators.
    pub fn share(&self) -> Option<f64> {
        self.suspects.iter().map(|suspect| suspect.share).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::sweep::signals::Signal;
    use crate::analysis::sweep::trial::{Label, Trial};

    fn suspect(name: &str, dtype: &str, metric: Metric, ratio: f64, calls: &[&str]) -> Suspect {
        let label =
            Label { op: format!("aten::{name}"), dtype: dtype.into(), layout: "strided".into(), ..Label::default() };
        let kernels = Vec::from_iter([name].iter().chain(calls).map(|name| format!("aten::{name}")));
        Suspect {
            trial: Trial { label, ..Trial::default() },
            signal: Signal { metric, is_worse: true, figures: [1.0, ratio] },
            seconds: 0.0,
            share: None,
            error: (metric == Metric::Runs).then(|| format!("\"{name}_cpu\" not implemented for 'Half'")),
            is_crash: false,
            tolerance: 0.0,
            culprit: kernels.last().cloned().filter(|_| metric == Metric::Time),
            kernels,
            known: None,
        }
    }

    fn names(all: &[Suspect]) -> Vec<String> {
        let names = |group: &Group| Vec::from_iter(group.suspects.iter().map(|one| one.trial.label.name())).join(" ");
        groups(all).iter().map(names).collect()
    }

    #[test]
    fn callers_join_the_operator_that_they_call_but_another_dtype_stands_alone() {
        let all = [
            suspect("divide", "complex64", Metric::Time, 9.0, &["div"]),
            suspect("div_", "complex64", Metric::Time, 5.0, &[]),
            suspect("div", "complex64", Metric::Time, 8.0, &[]),
            suspect("div", "float16", Metric::Time, 2.0, &[]),
            suspect("matmul", "float32", Metric::Leak, 1.0, &["mm", "addmm"]),
            suspect("addmm", "float32", Metric::Leak, 1.0, &[]),
        ];
        assert_eq!(names(&all), ["div div_ divide", "addmm matmul", "div"]);
    }

    #[test]
    fn many_operators_with_one_error_are_one_group_and_a_few_are_not() {
        let all =
            Vec::from_iter((0..MIN_CROWD).map(|at| suspect(&format!("op{at}"), "float16", Metric::Runs, 0.0, &[])));
        assert_eq!([names(&all).len(), names(&all[1..]).len()], [1, MIN_CROWD - 1]);
    }
}
