//! Which builds succeed each other over the nights, though their names differ.
//!
//! A nightly wheel has the date in its version, and a source build may have a date, a commit or a job's number in its
//! path. So names count as one where they differ in such numbers alone. Releases stay apart, as do builds that one run
//! measured side by side: each is a column of a matrix, and a history would show the verdict of only one.

use std::collections::{HashMap, HashSet};

use crate::libtorch::Release;
use crate::recording::{Build, Manifest};

/// git abbreviates a commit to this. A date, as 20261201, passes for one too.
const SHORTEST_COMMIT: usize = 7;
/// The number after these says what kind of build it is.
const KINDS: [&str; 8] = ["cu", "cuda", "rocm", "py", "python", "cp", "gcc", "clang"];

/// For each of the manifest's builds, a name that it shares with its predecessors.
pub fn lineages(manifest: &Manifest) -> Vec<String> {
    let patterns: Vec<_> = manifest.torch.iter().map(pattern).collect();
    let (mut first_names, mut side_by_side) = (HashMap::new(), HashSet::new());
    for case in &manifest.cases {
        let (pattern, name) = (&patterns[case.build], &manifest.torch[case.build].name);
        let run = manifest.matrix_of(case).unwrap_or(manifest.start_of(case));
        if *first_names.entry((run, pattern)).or_insert(name) != name {
            side_by_side.insert(pattern);
        }
    }
    let lineage = |(pattern, build): (&String, &Build)| match side_by_side.contains(pattern) {
        true => build.name.clone(),
        false => pattern.clone(),
    };
    patterns.iter().zip(&manifest.torch).map(lineage).collect()
}

fn is_commit(word: &str) -> bool {
    let digits = word.trim_start_matches("git").trim_start_matches('g');
    digits.len() >= SHORTEST_COMMIT && digits.chars().all(|c| c.is_ascii_hexdigit())
}

/// Its name, with `#` for each number that may change from night to night.
fn pattern(build: &Build) -> String {
    let is_unreleased = |text: &str| {
        text.split(|c: char| !c.is_alphanumeric()).any(|word| {
            let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
            stem == "nightly" || stem == "dev" && stem != word || is_commit(word)
        })
    };
    if build.name.parse::<Release>().is_ok_and(|release| release.flavor.date().is_none()) {
        return build.name.clone();
    }
    let may_change_version = is_unreleased(&build.name) || build.full_version.as_deref().is_some_and(is_unreleased);
    let blank_word = |word: &str| match word.find(|c: char| c.is_ascii_digit()) {
        _ if is_commit(word) => "#".to_owned(),
        Some(at) if !KINDS.contains(&&word[..at]) => word.replace(|c: char| c.is_ascii_digit(), "#"),
        _ => word.to_owned(),
    };
    let blank_part = |part: &str| {
        let version = build.version.map(|version| version.major_minor());
        let is_version = version.is_some_and(|(major, minor)| part.contains(&format!("{major}.{minor}")));
        if is_version && !may_change_version || part.starts_with("python") {
            return part.to_owned();
        }
        Vec::from_iter(part.split('.').map(blank_word)).join(".")
    };
    let parts = build.name.split(|c: char| !c.is_alphanumeric() && c != '.');
    let mut pattern: Vec<_> = Vec::from_iter(parts.map(blank_part)).join("/").chars().collect();
    pattern.dedup_by(|a, b| *a == '#' && *b == '#');
    String::from_iter(pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_alike(builds: [(&str, &str); 2]) -> bool {
        let [a, b] = builds.map(|(name, version)| pattern(&Build::named(name.into(), version.parse().ok())));
        a == b
    }

    #[test]
    fn names_that_differ_in_a_date_a_commit_or_a_job_are_of_one_build() {
        for builds in [
            [("2.17.0.dev20261201+cpu", "2.17"), ("2.18.0.dev20270105+cpu", "2.18")],
            [("2.17.0a0+git1a2b3c4", "2.17"), ("2.17.0a0+gitfedcbad", "2.17")],
            [("/nightly/2026-12-01/libtorch", "2.17"), ("/nightly/2026-12-02/libtorch", "2.17")],
            [("/opt/torch-2.17.0.dev20261201", "2.17"), ("/opt/torch-2.18.0.dev20261202", "2.18")],
            [("/ci/job99/bin/python3.12", "2.17"), ("/ci/job100/bin/python3.12", "2.17")],
            [("builds/9f3c2aa/torch", "2.17"), ("builds/1234567/torch", "2.17")],
        ] {
            assert!(are_alike(builds), "{builds:?}");
        }
    }

    #[test]
    fn releases_branches_and_kinds_of_build_stay_apart() {
        for builds in [
            [("2.6.0", "2.6"), ("2.7.0", "2.7")],
            [("pip:2.16.0", "2.16"), ("pip:2.16.1", "2.16.1")],
            [("/opt/libtorch-2.6.0", "2.6"), ("/opt/libtorch-2.6.1", "2.6.1")],
            [("/home/dev/libtorch-2.6", "2.6"), ("/home/dev/libtorch-2.7", "2.7")],
            [("2.17.0.dev20261201+cu129", "2.17"), ("2.17.0.dev20261202+cu130", "2.17")],
            [("/src/main", "2.17"), ("/src/my-fix", "2.17")],
            [("env/bin/python3.12", "2.17"), ("env/bin/python3.13", "2.17")],
        ] {
            assert!(!are_alike(builds), "{builds:?}");
        }
    }
}
