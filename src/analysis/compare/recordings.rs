//! Compares two recorded runs: which case answers to which, and what makes the two unlike.

use super::time::{self, BEYOND_NOISE, Likeness};
use super::{BuildChange, Change, Circumstances, Comparison, Metric, Outcome, Reading};
use crate::judge::CaseSummary;
use crate::libtorch::Release;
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
        if !base_reading.is_damaged && !new_reading.is_damaged {
            let warnings = new_facts.warnings(&base_facts, &new_reading.scenario, &new_reading.variant);
            warnings.into_iter().for_each(|warning| comparison.warn(warning));
        }
        let (earlier, likeness) = (comparison.changes.len(), new_facts.likeness(&base_facts));
        let time = || time::of_recordings(&base_reading, &new_reading, threshold, likeness);
        comparison.add(&base_reading, &new_reading, &new.accepted, time);
        if let Some(time) =
            comparison.changes[earlier..].iter().find(|change| change.metric == Metric::Time && change.ratio.is_some())
        {
            let is_large = time.parts.first().is_some_and(|mean| {
                let is_sure = mean.interval.is_some_and(|(low, _)| low > threshold);
                mean.outcome == Outcome::Inconclusive && mean.ratio >= BEYOND_NOISE && is_sure
            });
            comparison.lacks_answer |= is_large && time.accepted.is_none() && likeness != Likeness::Identical;
            if likeness == Likeness::OtherHardware {
                comparison.note_unchecked(&new_reading, "its time, since the hardware differs or is not known".into());
            } else if base_reading.times.and(new_reading.times).is_none() {
                let what = "its late steps, its p99 and its first call, which `watch` and earlier versions of torchleak do not time";
                comparison.note_unchecked(&new_reading, what.into());
            }
        }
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

fn read(run: &Run, case: &CaseEntry, recording: &Recording) -> (Reading, Circumstances, CaseSummary) {
    let (manifest, facts) = (&run.manifest, &recording.facts);
    let (source, circumstances) = (&manifest.scenarios[case.scenario].source, Circumstances::of(manifest, case, facts));
    let mut summary = CaseSummary::new(recording, source, manifest.machine_of(case), "");
    summary.accept(recording, &run.accepted);
    let mut reading = Reading::of(&summary, recording, source);
    let is_of_watch = facts.watched.as_ref().is_some_and(|watched| watched.command.is_none());
    if facts.axis().is_time() && is_of_watch && !facts.is_damaged {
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
pub fn nearness(base: &Build, new: &Build) -> impl Ord + use<> {
    let release = |build: &Build| build.name.parse::<Release>().ok();
    let date = |build: &Build| release(build).and_then(|release| release.flavor.date());
    let kind = |build: &Build| {
        let undated = date(build).map_or(build.name.clone(), |date| build.name.replace(&date.to_string(), ""));
        build.version.map(|version| undated.replace(&version.to_string(), ""))
    };
    let age = |build: &Build| (build.version, date(build));
    let is_older = age(base) <= age(new);
    (base.name == new.name, kind(base) == kind(new), is_older.then_some(age(base)), std::cmp::Reverse(age(base)))
}
