//! A night's plan: its jobs, with "newest" resolved once so that all shards agree.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Job;
use crate::libtorch::{self, Cache, Catalogue, Flavor, Label, Release, Spec};
use crate::recording::FORMAT;
use crate::util::diagnostic::suggest_or_list;
use crate::util::files::{read_json, write_json};

const PLAN: &str = "plan.json";
/// Among a job's builds, the release before the next one in the list.
pub(super) const PREVIOUS: &str = "previous";

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    #[serde(default)]
    format: u32,
    /// It names the night.
    pub started: String,
    pub jobs: Vec<Job>,
    pub left_out: Vec<String>,
    pub warnings: Vec<String>,
}

/// The newest release of one flavor.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Newest {
    Of(Flavor),
    /// conda-forge's, for any version of CUDA.
    Cuda,
}

impl Newest {
    pub fn parse(text: &str) -> Option<Newest> {
        match text {
            "newest+cuda" => Some(Newest::Cuda),
            _ if !text.trim_start_matches("pip:").starts_with("newest") => None,
            _ => text.replacen("newest", "9.0.0", 1).parse().ok().map(|any: Release| Newest::Of(any.flavor)),
        }
    }

    fn among(self, offered: &BTreeSet<Release>) -> Option<Release> {
        let fits = |release: &&Release| match self {
            Newest::Of(flavor) => release.flavor == flavor,
            Newest::Cuda => matches!(release.flavor, Flavor::Cuda(_)),
        };
        offered.iter().rfind(fits).copied()
    }
}

impl Plan {
    pub fn new(matrix: &[Job], chosen: Vec<Job>) -> Result<Plan> {
        let left_out = matrix.iter().filter(|job| !chosen.contains(job)).map(|job| job.name.clone()).collect();
        let mut plan = Plan { format: FORMAT, left_out, ..Plan::default() };
        let (cache, mut catalogue) = (Cache::locate()?, None);
        let mut offered = |newest| match newest {
            Newest::Of(Flavor::Official(label @ (Label::Cpu | Label::Cuda(_)), _)) => {
                libtorch::official_releases(label, false)
            }
            _ => Ok(catalogue.get_or_insert_with(|| Catalogue::refresh(&cache)).0.releases.clone()),
        };
        let mut resolve = |build: &String, next: Option<Release>| match (Newest::parse(build), build.parse()) {
            _ if let Some(next) = next.filter(|_| build == PREVIOUS) => {
                let earlier = offered(Newest::Of(next.flavor))?.into_iter().filter(|one| one.version < next.version);
                let release = Newest::Of(next.flavor).among(&earlier.collect()).map(|release| release.to_string());
                release.with_context(|| format!("no release is on offer before {next}"))
            }
            (Some(newest), _) => {
                let release = newest.among(&offered(newest)?).map(|release| release.to_string());
                release.with_context(|| {
                    format!("no build is on offer for `{build}`; see `torchleak torch list --available`")
                })
            }
            (_, Ok(nightly @ Spec::Nightly(_))) => Ok(nightly.resolved()?.to_string()),
            _ => Ok(build.clone()),
        };
        for job in chosen {
            let mut builds: Vec<String> = Vec::new();
            for build in job.builds.iter().rev() {
                builds.insert(0, resolve(build, builds.first().and_then(|next| next.parse().ok()))?);
            }
            plan.jobs.push(Job { builds: IndexSet::<_>::from_iter(builds).into_iter().collect(), ..job });
        }
        let failures = catalogue.into_iter().flat_map(|(_, failures)| failures);
        plan.warnings = failures.map(|error| format!("The newest build may have been missed: {error:#}")).collect();
        plan.start_now();
        Ok(plan)
    }

    pub fn start_now(&mut self) {
        self.started = jiff::Timestamp::now().strftime("%Y-%m-%dT%H%M%SZ").to_string();
    }

    pub fn open(night: &Path) -> Result<Plan> {
        let path = night.join(PLAN);
        ensure!(path.is_file(), "{} has no {PLAN}; `torchleak nightly plan` writes it", night.display());
        let plan: Plan = read_json(&path)?;
        ensure!(plan.format <= FORMAT, "{} is from a newer torchleak; update this one", path.display());
        // Both name folders.
        let is_plain =
            |name: &String| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        ensure!(
            plan.jobs.iter().map(|job| &job.name).chain([&plan.started]).all(is_plain),
            "{} is damaged",
            path.display()
        );
        Ok(plan)
    }

    pub fn save(&self, night: &Path) -> Result<()> {
        let first = fs::create_dir_all(night).and_then(|()| Ok(fs::read_dir(night)?.next()));
        let first = first.with_context(|| format!("cannot write to {}", night.display()))?;
        ensure!(first.is_none(), "{} is not empty; each night needs a folder of its own", night.display());
        write_json(&night.join(PLAN), self)
    }

    /// Each with its number within its job, from 1.
    pub fn shards(&self) -> Vec<(&Job, usize)> {
        self.jobs.iter().flat_map(|job| (1..=job.shards).map(move |number| (job, number))).collect()
    }

    /// Each list is a GitHub matrix.
    pub fn for_github(&self) -> Value {
        let shard = |(index, (job, number)): (usize, (&Job, usize))| json!({"index": index, "job": job.name, "shard": format!("{number}/{}", job.shards), "runner": job.runner});
        json!({
            "jobs": Value::from_iter(self.jobs.iter().map(|job| json!({"job": job.name, "runner": job.runner}))),
            "shards": Value::from_iter((1..).zip(self.shards()).map(shard)),
        })
    }
}

/// All jobs, unless there are `names` or a kind of `device`.
pub fn choose(jobs: &[Job], names: &[String], device: Option<&str>) -> Result<Vec<Job>> {
    let known = Vec::from_iter(jobs.iter().map(|job| &job.name));
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        bail!("there is no job `{name}`; {}", suggest_or_list(name, &known));
    }
    let (named, device) =
        (jobs.iter().filter(|job| names.is_empty() || names.contains(&job.name)), device.unwrap_or(""));
    let chosen = Vec::from_iter(named.clone().filter(|job| job.device.starts_with(device)).cloned());
    let names = Vec::from_iter(named.map(|job| job.name.as_str()));
    ensure!(!chosen.is_empty(), "none of the jobs {} is for {device}", names.join(", "));
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newest_is_the_last_build_of_its_kind() {
        let names = ["2.6.0", "2.6.0+cu126", "2.10.0", "2.10.0+cu129", "2.10.0+cu130", "pip:2.16.0", "pip:2.9.0+cpu"];
        let offered = names.iter().map(|name| name.parse().unwrap()).collect();
        let resolve =
            |build| Newest::parse(build).unwrap().among(&offered).map(|found| found.to_string()).unwrap_or_default();
        let builds = ["newest", "newest+cuda", "newest+cu126", "pip:newest", "pip:newest+cpu", "newest+cu118"];
        assert_eq!(builds.map(resolve), ["2.10.0", "2.10.0+cu130", "2.6.0+cu126", "pip:2.16.0", "pip:2.9.0+cpu", ""]);
    }

    #[test]
    fn shards_are_numbered_across_jobs_and_jobs_are_chosen_by_name_or_device() {
        let job = |name: &str, shards, device: &str| Job {
            name: name.into(),
            shards,
            device: device.into(),
            ..Job::default()
        };
        let plan = Plan { jobs: vec![job("cpu", 2, "cpu"), job("gpu", 1, "cuda:1")], ..Plan::default() };
        let last = &plan.for_github()["shards"][2];
        assert_eq!(json!([last["index"], last["job"], last["shard"]]), json!([3, "gpu", "1/1"]));
        assert_eq!(choose(&plan.jobs, &[], Some("cuda")).unwrap(), plan.jobs[1..]);
        assert!(choose(&plan.jobs, &["CPU".into()], None).unwrap_err().to_string().contains("did you mean `cpu`"));
    }
}
