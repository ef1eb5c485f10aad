//! Compares two recorded runs: which case answers to which, and what makes the two unlike.

use super::time::{self, Likeness};
use super::{BuildChange, Change, Comparison, Reading};
use crate::judge::CaseSummary;
use crate::model::Status;
use crate::recording::{Build, CaseEntry, Manifest, Recording, Run};

/// Shows each case to `visit` while both its recordings are loaded, with its changes.
pub fn of_recordings(
    [base, new]: [&Run; 2],
    threshold: f64,
    mut visit: impl FnMut(&[Change], [(&CaseSummary, &Recording); 2]),
) -> Comparison {
    let [base_run, new_run] = [base, new].map(|run| Some(run.path.display().to_string()));
    let mut comparison = Comparison { base_run, new_run, ..Comparison::new(threshold) };
    for run in [base, new] {
        for gap in run.manifest.gaps() {
            comparison.has_damage |= gap.shard.is_none();
            comparison.warn(gap.shard.map_or(gap.text.clone(), |_| format!("in {}, {}", run.path.display(), gap.text)));
        }
    }
    // One finished shard may well be compared with a whole baseline.
    let is_one_shard = matches!(&new.manifest.shares[..], [only] if only.cases_recorded == only.cases_planned);
    comparison.lacks_answer = !is_one_shard && !new.manifest.gaps().is_empty();

    let (mut matched, mut build_pairs) = (Vec::new(), Vec::new());
    for new_case in &new.manifest.cases {
        let new_recording = new.load(new_case);
        let (new_reading, new_facts, new_summary) = read(new, new_case, &new_recording);
        let Some(base_case) = counterpart(&base.manifest, &new.manifest, new_case) else {
            comparison.leave_out(&new_reading, "only in the new run".into());
            continue;
        };
        matched.push(base_case);
        let base_recording = base.load(base_case);
        let (base_reading, base_facts, base_summary) = read(base, base_case, &base_recording);
        let are_known = base.manifest.knows_setting_of(base_case) && new.manifest.knows_setting_of(new_case);
        let name = format!("{}/{}", new_reading.scenario, new_reading.variant);
        for ((what, base), (_, new)) in base_facts.iter().zip(&new_facts).filter(|(base, new)| base != new) {
            comparison.warn(match *what {
                _ if base_reading.is_damaged || new_reading.is_damaged => continue,
                MACHINE | TEXT | ENVIRONMENT if !are_known => continue,
                MACHINE => format!("the machines differ, so their times cannot be compared: {base} against {new}"),
                TEXT => format!("the scenario `{}` has been edited since the base run", new_reading.scenario),
                ENVIRONMENT => format!("the tuning variables differ: {base} against {new}"),
                _ => format!("{name} ran with {what} {base}, and then with {new}"),
            });
        }
        let [base_packages, new_packages] =
            [(base, base_case), (new, new_case)].map(|(run, case)| &run.manifest.torch[case.build].packages);
        let likeness = match base_facts == new_facts && base_case.overrides == new_case.overrides {
            _ if !are_known => Likeness::OtherHardware,
            true if !new_packages.is_empty() && base_packages == new_packages => Likeness::Identical,
            _ if base_facts[..2] == new_facts[..2] => Likeness::SameHardware,
            _ => Likeness::OtherHardware,
        };
        let earlier = comparison.changes.len();
        comparison
            .add(&base_reading, &new_reading, || time::of_recordings(&base_reading, &new_reading, threshold, likeness));
        visit(&comparison.changes[earlier..], [(&base_summary, &base_recording), (&new_summary, &new_recording)]);
        if !build_pairs.contains(&(base_case.build, new_case.build)) {
            build_pairs.push((base_case.build, new_case.build));
        }
    }
    let was_in_reach = |case: &&CaseEntry| {
        let is_matched = matched.iter().any(|matched| matched.folder == case.folder);
        !is_matched && build_pairs.iter().any(|(build, _)| *build == case.build)
    };
    for case in base.manifest.cases.iter().filter(was_in_reach) {
        comparison.leave_out(&read(base, case, &base.load(case)).0, "only in the base run".into());
    }
    let builds = build_pairs
        .iter()
        .map(|(from, to)| BuildChange::between(&base.manifest.torch[*from], &new.manifest.torch[*to]));
    comparison.builds = builds.filter(|change| !change.is_empty()).collect();
    comparison
}

const MACHINE: &str = "machine";
const TEXT: &str = "text";
const ENVIRONMENT: &str = "environment";

/// What should be the same on both sides, each with its name. The machine and the device come first.
type Circumstances = [(&'static str, String); 9];

fn read(run: &Run, case: &CaseEntry, recording: &Recording) -> (Reading, Circumstances, CaseSummary) {
    let manifest = &run.manifest;
    let (source, machine, facts) =
        (&manifest.scenarios[case.scenario].source, manifest.machine_of(case), &recording.facts);
    let listed = |map: &indexmap::IndexMap<String, String>| {
        let mut pairs: Vec<_> = map.iter().map(|(name, value)| format!("{name}={value}")).collect();
        pairs.sort();
        if pairs.is_empty() { "none".into() } else { pairs.join(" ") }
    };
    let circumstances = [
        (MACHINE, machine.hardware()),
        ("device", facts.gpu.as_ref().map_or(facts.device.kind().into(), |gpu| gpu.name.clone())),
        (TEXT, source.text.clone()),
        (ENVIRONMENT, listed(&manifest.environment)),
        ("LD_PRELOAD", if manifest.preloaded.is_empty() { "none".into() } else { manifest.preloaded.join(" ") }),
        ("the engine", facts.engine.to_string()),
        ("params", listed(&facts.params)),
        ("threads", facts.threads.to_string()),
        ("seed", facts.seed.to_string()),
    ];
    let summary = CaseSummary::new(recording, source, machine, "");
    let mut reading = Reading::of(&summary, recording);
    if facts.axis().is_time() && !facts.is_damaged {
        (reading.status, reading.reason) =
            (Status::Skipped, Some("no training loop was detected in it, so it has no iterations to compare".into()));
    }
    (reading, circumstances, summary)
}

/// The same variant of the same scenario, on the build nearest to its own. Two runs of one case each
/// are compared whatever their names, as before and after a fix.
fn counterpart<'a>(base: &'a Manifest, new: &Manifest, case: &CaseEntry) -> Option<&'a CaseEntry> {
    if let ([only], [_]) = (&base.cases[..], &new.cases[..]) {
        return Some(only);
    }
    let name = &new.scenarios[case.scenario].source.name;
    let is_same =
        |other: &&CaseEntry| other.variant == case.variant && base.scenarios[other.scenario].source.name == *name;
    let rank = |other: &&CaseEntry| {
        (nearness(&base.torch[other.build], &new.torch[case.build]), other.overrides == case.overrides)
    };
    base.cases.iter().filter(is_same).max_by_key(rank)
}

/// The same name, else the newest of its kind that is not newer, else the oldest that is.
fn nearness(base: &Build, new: &Build) -> impl Ord + use<> {
    let kind = |build: &Build| build.version.map(|version| build.name.replace(&version.to_string(), ""));
    let is_older = base.version <= new.version;
    (base.name == new.name, kind(base) == kind(new), is_older.then_some(base.version), std::cmp::Reverse(base.version))
}
