//! Bisects a job's problems, up to its cap: over the builds, and then over the user's commits.

use anyhow::anyhow;

use super::conclude::Concluder;
use super::{flags_of, folder_in, parsed};
use crate::analysis::bisect::{Bisection, Boundary};
use crate::analysis::nightly::{BisectOver, Evidence, Job, Problem, to_bisect};
use crate::cli::Failure;
use crate::cli::bisect::Bisect;
use crate::model::Metric;
use crate::util::terminal;

pub fn bisect_all(concluder: &Concluder, evidence: &Evidence, problems: &mut [Problem]) {
    let job = concluder.job;
    for (at, problem) in to_bisect(problems).into_iter().enumerate() {
        if at >= job.max_bisects {
            problem.remarks.push(format!("Not bisected tonight: max_bisects is {}.", job.max_bisects));
            continue;
        }
        terminal::note(terminal::printable(&format!("Bisecting the {} of {}", problem.metric, problem.title())));
        for search in searches(job, evidence, problem) {
            match bisect(concluder, evidence, problem, search) {
                Ok((found, report, folder)) => {
                    let boundaries =
                        Vec::from_iter(found.boundaries.iter().map(|boundary| boundary_text(boundary, problem)));
                    problem.boundary = (!boundaries.is_empty()).then(|| boundaries.join(", "));
                    (problem.bisect_report, problem.bisect_folder) = (Some(report), Some(folder));
                }
                Err(failure) => {
                    problem.remarks.push(format!("The bisect failed: {}", failure.in_words().0));
                    problem.bisect_report = Some(String::new());
                }
            }
            if problem.boundary.is_some() {
                break;
            }
        }
    }
}

/// The flags of one bisect, and whether it is over commits.
type Search = (Vec<[String; 2]>, bool);

fn searches(job: &Job, evidence: &Evidence, problem: &Problem) -> Vec<Search> {
    // The job's own spelling may have a password.
    let names = job.build_names();
    let spec = |name: &str| names.iter().position(|own| own == name).map_or(name, |at| &job.builds[at]).to_owned();
    let ends = |[good, bad]: [String; 2]| {
        let [good, bad] = if problem.is_fix { [bad, good] } else { [good, bad] };
        vec![["--good".into(), good], ["--bad".into(), bad]]
    };
    let failing = &problem.builds[0];
    let over_builds = problem.passing.as_ref().map(|passing| {
        let mut flags = ends([spec(passing), spec(failing)]);
        let all = evidence.on_every_build((&problem.scenario, &problem.variant));
        let is_end = |build: &str| build == passing || build == failing;
        let places =
            all.iter().position(|case| is_end(case.build())).zip(all.iter().rposition(|case| is_end(case.build())));
        let listed = places
            .filter(|_| job.bisect_over == BisectOver::Matrix)
            .map_or(&[][..], |(first, last)| &all[first..=last]);
        flags.extend(listed.iter().map(|case| ["--builds".into(), spec(case.build())]));
        (flags, false)
    });
    let over_commits = problem
        .commits
        .clone()
        .map(|commits| ([ends(commits), vec![["--torch".into(), spec(failing)]]].concat(), true));
    over_builds.into_iter().chain(over_commits).collect()
}

/// Also returns the report, and the name of its folder.
fn bisect(
    Concluder { job, folder, accepted, .. }: &Concluder,
    evidence: &Evidence,
    problem: &Problem,
    (mut flags, is_over_commits): Search,
) -> Result<(Bisection, String, String), Failure> {
    let own = [
        ("variant", &problem.variant),
        ("metric", &problem.metric),
        ("threshold", &format!("{}%", job.threshold_percent)),
    ];
    flags.extend(own.map(|(name, value)| [format!("--{name}"), value.clone()]).into_iter().chain(flags_of(job)));
    let scenario = evidence.tonight.manifest.scenarios.iter().find(|scenario| scenario.source.name == problem.scenario);
    let path = &scenario.ok_or_else(|| anyhow!("its scenario is gone"))?.source.path;
    // A built-in scenario has no file.
    let is_built_in = job.scenarios.contains(&problem.scenario) && !std::path::Path::new(&problem.scenario).exists();
    let workload = if job.command.is_empty() {
        vec![if is_built_in { &problem.scenario } else { path }.clone()]
    } else {
        job.command.clone()
    };
    let rest = Vec::from_iter(is_over_commits.then(|| "--git".into()).into_iter().chain(["--".into()]).chain(workload));

    let typed = |[name, value]: &[String; 2]| {
        let value = if job.builds.contains(value) { Job::shown(value) } else { value.clone() };
        if value.starts_with('-') { vec![format!("{name}={value}")] } else { vec![name.clone(), value] }
    };
    let words = Vec::from_iter(
        ["torchleak".into(), "bisect".into()].into_iter().chain(flags.iter().flat_map(typed)).chain(rest.clone()),
    );
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    let (command, out) = (parsed::<Bisect>(&flags, &rest)?, folder_in(folder, "bisect")?);
    let (found, report, saved) = command.search((*accepted).clone(), &line, Some(&out))?;
    saved?;
    Ok((found, report, out.file_name().unwrap_or_default().display().to_string()))
}

fn boundary_text(
    Boundary { titles: [good, bad], commit, untested, is_fix, change, .. }: &Boundary,
    problem: &Problem,
) -> String {
    let error = Problem::kind_of_error(change.note.as_deref().unwrap_or_default());
    let verb = match () {
        _ if *is_fix => "gone",
        // Tonight's error may have come later, and a bisect by whether it runs cannot tell.
        _ if change.metric == Metric::Runs && !problem.kinds.iter().all(|kind| error.contains(kind)) => {
            "first failed, with another error,"
        }
        _ => "appeared",
    };
    match commit.as_ref().filter(|_| untested.is_empty()) {
        Some(commit) => format!("{verb} in {} ({})", commit.short(), commit.subject),
        None if *is_fix => format!("{verb} between {bad} and {good}"),
        None => format!("{verb} between {good} and {bad}"),
    }
}
