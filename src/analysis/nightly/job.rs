//! The matrix file, read and checked.

use serde::{Deserialize, Serialize};

use super::plan::{Newest, PREVIOUS};
use crate::analysis::sweep::usual_threshold;
use crate::libtorch::{Release, Spec};
use crate::model::Placement;
use crate::scenario::Engine;
use crate::scenario::fields::{Field, Parsed, document};
use crate::util::diagnostic::Diagnostic;

const KEYS: [&str; 15] = [
    "builds",
    "sweep",
    "scenarios",
    "command",
    "engine",
    "with",
    "requirements",
    "build",
    "device",
    "shards",
    "runner",
    "baseline",
    "threshold_percent",
    "max_bisects",
    "bisect_over",
];
const KEYS_OF_SWEEP: [&str; 7] = ["builds", "sweep", "command", "device", "shards", "runner", "threshold_percent"];
/// GitHub's limit for one matrix.
const MAX_SHARDS: i64 = 256;
const MAX_NAME_LENGTH: usize = 60;

/// Some workloads on some builds. `plan.json` holds it with these field names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub name: String,
    pub builds: Vec<String>,
    pub scenarios: Vec<String>,
    /// In place of scenarios.
    pub command: Vec<String>,
    /// The operators of a job that is a sweep, as globs.
    pub sweep: Vec<String>,
    pub engine: Option<Engine>,
    pub with: Vec<String>,
    pub requirements: Vec<String>,
    pub build: Option<String>,
    pub device: String,
    pub shards: usize,
    pub runner: Vec<String>,
    pub baseline: Option<String>,
    pub threshold_percent: f64,
    pub max_bisects: usize,
    pub bisect_over: BisectOver,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BisectOver {
    Releases,
    Matrix,
}

impl Default for Job {
    fn default() -> Job {
        Job {
            name: String::new(),
            builds: Vec::new(),
            scenarios: Vec::new(),
            command: Vec::new(),
            sweep: Vec::new(),
            engine: None,
            with: Vec::new(),
            requirements: Vec::new(),
            build: None,
            device: "cpu".into(),
            shards: 1,
            runner: vec!["ubuntu-24.04".into()],
            baseline: None,
            threshold_percent: 10.0,
            max_bisects: 4,
            bisect_over: BisectOver::Releases,
        }
    }
}

impl Job {
    pub fn parse_all(text: &str) -> Parsed<Vec<Job>> {
        let document = document(text)?;
        let top = Field::root(&document).table()?;
        if let Some(stray) = top.0.iter().find(|field| KEYS.contains(&field.key)) {
            return Err(stray.unknown().help("it belongs under [jobs.NAME]".to_owned()));
        }
        match top.only(&["jobs"])?.read("jobs", Field::table)? {
            Some(jobs) if !jobs.0.is_empty() => jobs.0.into_iter().map(Job::parse).collect(),
            _ => Err(Diagnostic::new("expected at least one job, as a table such as [jobs.cpu]", None)),
        }
    }

    fn parse(field: Field) -> Parsed<Job> {
        let name = field.key;
        // It names folders, artifacts and caches.
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || name.len() > MAX_NAME_LENGTH {
            let message = format!("a job's name must be up to {MAX_NAME_LENGTH} letters, digits, `-` and `_`");
            return Err(Diagnostic::new(message, field.key_span()));
        }
        let table = field.table().map_err(|error| error.help("a job begins with a line such as [jobs.cpu]".to_owned()));
        let (table, usual) = (table?.only(&KEYS)?, Job::default());
        if table.get("builds").is_none() {
            return Err(Diagnostic::new(
                format!("[jobs.{name}] needs `builds`, such as [\"newest\"]"),
                field.key_span(),
            ));
        }
        let list = |key, example| table.read(key, |field| words(field, example));
        let engines = [Engine::Libtorch, Engine::Python, Engine::Auto];
        let engines = Vec::from_iter(["libtorch", "python", "auto"].into_iter().zip(engines));
        let bisects = [("releases", BisectOver::Releases), ("matrix", BisectOver::Matrix)];
        let count = |key, range| Ok(table.read(key, |field| field.integer(range))?.map(|count| count as usize));
        let job = Job {
            sweep: table.read("sweep", globs)?.unwrap_or_default(),
            name: name.into(),
            builds: table.read("builds", builds)?.unwrap_or_default(),
            scenarios: list("scenarios", r#"["scenarios"]"#)?.unwrap_or_default(),
            command: list("command", r#"["python", "train.py"]"#)?.unwrap_or_default(),
            engine: table.read("engine", |field| field.choice(&engines))?,
            with: list("with", r#"["transformers"]"#)?.unwrap_or_default(),
            requirements: table
                .read("requirements", |field| field.one_or_many().into_iter().map(Field::word).collect())?
                .unwrap_or_default(),
            build: table.read("build", Field::word)?,
            device: table.read("device", device)?.unwrap_or(usual.device),
            shards: count("shards", 1..=MAX_SHARDS)?.unwrap_or(usual.shards),
            runner: list("runner", r#"["self-hosted", "gpu"]"#)?.unwrap_or(usual.runner),
            baseline: table.read("baseline", Field::word)?,
            threshold_percent: table.read("threshold_percent", percent)?.unwrap_or(usual.threshold_percent),
            max_bisects: count("max_bisects", 0..=i64::MAX)?.unwrap_or(usual.max_bisects),
            bisect_over: table.read("bisect_over", |field| field.choice(&bisects))?.unwrap_or(usual.bisect_over),
        };
        let other_key = table.0.iter().map(|field| field.key).find(|key| !KEYS_OF_SWEEP.contains(key));
        let lack = match (job.scenarios.is_empty(), job.command.is_empty()) {
            _ if job.is_sweep() && job.builds.len() > 2 => "is a sweep, which takes one build or two",
            _ if job.is_sweep()
                && let Some(key) = other_key =>
            {
                &format!("is a sweep, which does not take `{key}`")
            }
            _ if job.is_sweep() && table.get("threshold_percent").is_none() => {
                let threshold_percent = (100.0 * (usual_threshold(!job.command.is_empty()) - 1.0)).round();
                return Ok(Job { threshold_percent, ..job });
            }
            _ if job.is_sweep() => return Ok(job),
            (true, true) => "needs `scenarios`, a `command`, or `sweep = true`",
            (false, false) => "takes `scenarios` or a `command`, but not both",
            _ => return Ok(job),
        };
        Err(Diagnostic::new(format!("[jobs.{name}] {lack}"), field.key_span()))
    }

    pub fn is_sweep(&self) -> bool {
        !self.sweep.is_empty()
    }

    /// As a ratio, such as 1.1.
    pub fn threshold(&self) -> f64 {
        1.0 + self.threshold_percent / 100.0
    }

    pub fn build_names(&self) -> Vec<String> {
        self.builds.iter().map(|build| Job::shown(build)).collect()
    }

    /// A build as reports name it, which for an address is without its password. Any other text stays as it is.
    pub fn shown(build: &str) -> String {
        build.parse::<Spec>().map_or(build.into(), |spec| spec.to_string())
    }
}

fn words(field: Field, example: &str) -> Parsed<Vec<String>> {
    let words = field.words(example)?;
    match words.first().is_none_or(String::is_empty) {
        true => Err(field.must_be(&format!("a list that is not empty, such as {example}"))),
        false => Ok(words),
    }
}

fn globs(field: Field) -> Parsed<Vec<String>> {
    let globs = match field.any()?.as_bool() {
        Some(is_sweep) => Vec::from_iter(is_sweep.then(|| "*".into())),
        None => words(field, r#"["linalg_*"], or true for all operators"#)?,
    };
    let fault = globs.iter().find_map(|glob| glob::Pattern::new(glob).err());
    fault.map_or(Ok(globs), |fault| Err(field.must_be(&format!("a list of globs ({fault})"))))
}

fn builds(field: Field) -> Parsed<Vec<String>> {
    let builds = words(field, r#"["2.10.0", "newest"]"#)?;
    for (at, (build, item)) in builds.iter().zip(field.one_or_many()).enumerate() {
        if build == PREVIOUS {
            let is_release = |next: &&String| Newest::parse(next).is_some() || next.parse::<Release>().is_ok();
            let message = "`previous` must be followed by a release, such as \"newest\"";
            builds.get(at + 1).filter(is_release).ok_or_else(|| Diagnostic::new(message, item.span()))?;
        } else if let (None, Err(why)) = (Newest::parse(build), build.parse::<Spec>()) {
            let help = "a job also takes newest, newest+cuda, newest+cu129, pip:newest, pip:newest+cpu and previous";
            return Err(Diagnostic::new(why, item.span()).help(help.to_owned()));
        }
    }
    Ok(builds)
}

fn device(field: Field) -> Parsed<String> {
    let is_real = |text: &String| text.parse().is_ok_and(|device: Placement| device != Placement::Simulated);
    field.string().ok().filter(is_real).ok_or_else(|| field.must_be(r#""cpu", "cuda" or "cuda:N""#))
}

fn percent(field: Field) -> Parsed<f64> {
    let number = field.number().ok().filter(|number| (1.0..1e6).contains(number));
    number.ok_or_else(|| field.must_be("a number from 1, such as 10"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: &str = "[jobs.cpu]\nbuilds = ['2.6.0']\nscenarios = ['a.toml']\n";

    #[test]
    fn a_mistake_is_named_with_what_was_meant() {
        for (text, message) in [
            (format!("{JOB}shard = 2"), "did you mean `shards`?"),
            (format!("{JOB}shards = true"), "a whole number from 1 to 256"),
            (format!("{JOB}threshold_percent = nan"), "must be a number"),
            (format!("{JOB}device = 'gpu'"), r#""cpu", "cuda" or "cuda:N""#),
            (format!("{JOB}runner = 'gpu'"), "a list of strings"),
            (format!("{JOB}engine = 'pyton'"), "did you mean `python`?"),
            (format!("{JOB}command = ['python']"), "not both"),
            (JOB.replace("'2.6.0'", "2.10"), "`builds` must be a list of strings"),
            (JOB.replace("2.6.0", "latest"), "`latest` is neither a build"),
            (format!("{JOB}sweep = true"), "is a sweep, which does not take `scenarios`"),
            (format!("{JOB}sweep = ['[']"), "a list of globs"),
            (JOB.replace("2.6.0", "previous"), "must be followed by a release"),
            (JOB.replace("jobs", "job"), "did you mean `jobs`?"),
            (JOB.replace("cpu", "'../up'"), "a job's name must be"),
            (format!("shards = 2\n{JOB}"), "it belongs under [jobs.NAME]"),
            ("[jobs.cpu]\nbuilds = ['2.6.0']".into(), "needs `scenarios`"),
            ("[jobs]\nbuilds = ['2.6.0']".into(), "`builds` must be a table"),
            (String::new(), "at least one job"),
        ] {
            let Diagnostic { message: own, help, .. } = Job::parse_all(&text).unwrap_err();
            assert!(format!("{own} {}", help.unwrap_or_default()).contains(message), "{text}: {own}");
        }
    }
}
