//! A run folder being written: the manifest, and a folder for each case below one for each scenario.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexSet;

use super::shard::gaps;
use super::{Build, CaseEntry, MANIFEST, Manifest, Recording, Run, ScenarioText};
use crate::scenario::{Overrides, Scenario};
use crate::util::files::write_json;

pub const DEFAULT_PARENT: &str = "results";
const LONGEST_NAME: usize = 60;
/// Finished tries of one shard that began further apart are of different nights.
const LONGEST_NIGHT: jiff::SignedDuration = jiff::SignedDuration::from_hours(12);

/// It is readable after each case.
pub struct RunFolder {
    pub path: PathBuf,
    manifest: Manifest,
    /// Whether a case's folder is named after its build too.
    has_several_builds: bool,
    /// In the order of the manifest's scenarios.
    scenario_folders: Vec<String>,
    /// The folder of a case that is still running. The next save goes there too.
    running: Option<PathBuf>,
}

impl RunFolder {
    pub fn create(out: Option<&Path>, manifest: Manifest, has_several_builds: bool) -> Result<RunFolder> {
        let path = claim_folder(out, MANIFEST)?;
        let folder = RunFolder { path, manifest, has_several_builds, scenario_folders: Vec::new(), running: None };
        folder.write_manifest()?;
        Ok(folder)
    }

    /// An interrupted case does not count as recorded, and whatever is added next takes its place.
    pub fn add(
        &mut self,
        scenario: &Scenario,
        overrides: &Overrides,
        build: &Build,
        recording: &Recording,
    ) -> Result<()> {
        let scenario = &ScenarioText { title: scenario.title.clone(), source: scenario.source.clone() };
        self.save(scenario, build, CaseEntry { overrides: overrides.clone(), ..CaseEntry::default() }, recording)?;
        if !recording.is_interrupted() {
            self.running = None;
            self.manifest.shares.iter_mut().for_each(|share| share.cases_recorded += 1);
        }
        self.write_manifest()
    }

    /// One run with the cases of all these. Of two tries of one shard it takes the fuller, or else the later.
    /// A case that several runs hold, as an earlier merge does, is taken once.
    pub fn merge(out: Option<&Path>, runs: &[Run]) -> Result<RunFolder> {
        let mut runs: Vec<_> = runs.iter().collect();
        let recorded = |run: &Run| run.manifest.shares.iter().map(|share| share.cases_recorded).sum::<usize>();
        runs.sort_by_key(|run| (recorded(run), &run.manifest.started));
        let is_outdone = |at: usize| is_outdone(&runs[at].manifest, &runs[at + 1..]);
        let mut runs: Vec<_> = (0..runs.len()).filter(|at| !is_outdone(*at)).map(|at| runs[at]).collect();
        runs.sort_by_key(|run| (run.manifest.shares.first().map(|share| share.shard), &run.manifest.started));

        let first = runs.iter().find(|run| !run.manifest.started.is_empty()).or(runs.first());
        let first = &first.context("there is no run to merge")?.manifest;
        let damage: IndexSet<_> = runs.iter().flat_map(|run| run.manifest.damage.clone()).collect();
        let manifest = Manifest {
            shares: runs.iter().flat_map(|run| run.manifest.shares.clone()).collect(),
            damage: damage.into_iter().collect(),
            is_of_compare: runs.len() == 1 && first.is_of_compare,
            is_of_watch: runs.iter().any(|run| run.manifest.is_of_watch),
            torch: Vec::new(),
            scenarios: Vec::new(),
            cases: Vec::new(),
            ..first.clone()
        };
        let builds: Vec<_> = runs.iter().flat_map(|run| &run.manifest.torch).collect();
        let mut merged = RunFolder::create(out, manifest, builds.iter().any(|build| build.name != builds[0].name))?;
        let mut taken = HashSet::new();
        for run in runs {
            let mut own = Vec::new();
            for case in &run.manifest.cases {
                let (scenario, build) = (&run.manifest.scenarios[case.scenario], &run.manifest.torch[case.build]);
                let (started, recording) = (run.manifest.start_of(case), run.load(case));
                // No two measurements take the same time to the last digit.
                let times =
                    (recording.facts.seconds_per_iteration(), recording.memory.samples.last().map(|last| last.seconds));
                let identity = (
                    (started, &scenario.source.name, &scenario.source.text, &case.variant, &build.name),
                    [times.0, times.1].map(|seconds| seconds.map(f64::to_bits)),
                );
                if !taken.contains(&identity) {
                    let entry = CaseEntry {
                        machine: Some(run.manifest.machine_of(case).clone())
                            .filter(|machine| *machine != first.machine),
                        started: Some(started.into()),
                        matrix: run.manifest.matrix_of(case).map(String::from),
                        ..case.clone()
                    };
                    merged.save(scenario, build, entry, &recording)?;
                    merged.running = None;
                    own.push(identity);
                }
            }
            taken.extend(own);
        }
        merged.write_manifest()?;
        Ok(merged)
    }

    /// Fills in the `entry`'s folder and places, and what the recording knows.
    fn save(&mut self, text: &ScenarioText, build: &Build, entry: CaseEntry, recording: &Recording) -> Result<()> {
        let facts = &recording.facts;
        let cannot_write = || format!("cannot write to {}", self.path.display());
        let name_of = |folder: PathBuf| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let scenario = self.manifest.place_of_scenario(text);
        if scenario == self.scenario_folders.len() {
            let folder = new_folder(&self.path, &safe_name(&facts.scenario)).with_context(cannot_write)?;
            self.scenario_folders.push(name_of(folder));
        }
        let parent = &self.scenario_folders[scenario];
        let suffix = if self.has_several_builds { build_suffix(&facts.build) } else { String::new() };
        let new = || new_folder(&self.path.join(parent), &(safe_name(&facts.variant) + &suffix));
        let folder = self.running.take().map_or_else(new, Ok).with_context(cannot_write)?;
        recording.save(self.running.insert(folder.clone()), &text.source)?;
        let folder = format!("{parent}/{}", name_of(folder));
        self.manifest.cases.pop_if(|earlier| earlier.folder == folder);
        let (build, variant) = (self.manifest.place_of_build(build), facts.variant.clone());
        let (seed, threads, inputs) = (facts.seed, facts.threads, facts.inputs.clone());
        self.manifest.cases.push(CaseEntry { folder, scenario, variant, build, seed, threads, inputs, ..entry });
        Ok(())
    }

    fn write_manifest(&self) -> Result<()> {
        write_json(&self.path.join(MANIFEST), &self.manifest)
    }
}

/// Whether all its shards were tried again in the `better` runs. A whole matrix is a night of its own.
fn is_outdone(run: &Manifest, better: &[&Run]) -> bool {
    let start = |run: &Manifest| run.started.parse::<jiff::Timestamp>().ok();
    let is_same_night = |other: &Manifest| {
        start(run).zip(start(other)).is_none_or(|(own, other)| own.duration_until(other).abs() <= LONGEST_NIGHT)
    };
    !gaps(&run.shares).is_empty()
        && run.shares.iter().all(|share| {
            let is_finished = share.cases_recorded >= share.cases_planned;
            let rivals =
                better.iter().map(|other| &other.manifest).filter(|other| !is_finished || is_same_night(other));
            rivals.flat_map(|other| &other.shares).any(|retry| retry.is_retry_of(share))
        })
}

/// Of a path, the end tells most.
fn build_suffix(name: &str) -> String {
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..];
    format!("@{}", end.replace(|c: char| !c.is_alphanumeric() && !".+-".contains(c), "_"))
}

/// `out` itself if it is new or empty, else a new folder inside it, so nothing is overwritten.
pub fn claim_folder(out: Option<&Path>, first_file: &str) -> Result<PathBuf> {
    let parent = out.unwrap_or(Path::new(DEFAULT_PARENT));
    let claim = || {
        fs::create_dir_all(parent)?;
        let is_empty = fs::read_dir(parent)?.next().is_none();
        // Creating the file claims the folder against a run that started at the same moment.
        if out.is_some() && is_empty && fs::File::create_new(parent.join(first_file)).is_ok() {
            return Ok(parent.to_owned());
        }
        new_folder(parent, &jiff::Timestamp::now().strftime("%Y-%m-%dT%H%M%SZ").to_string())
    };
    claim().with_context(|| format!("cannot write results to {}; choose another folder with --out", parent.display()))
}

/// `name`, or `name-2` if that is taken, and so on.
pub fn new_folder(parent: &Path, name: &str) -> std::io::Result<PathBuf> {
    let mut path = parent.join(name);
    for number in 2.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => path = parent.join(format!("{name}-{number}")),
            created => return created.map(|()| path),
        }
    }
    Ok(path)
}

/// A user's name as one harmless part of a path. It has no dot, so it is none of our own files.
pub fn safe_name(name: &str) -> String {
    let is_kept = |(at, c): (usize, char)| c.is_alphanumeric() || (at > 0 && c == '-');
    let safe: String = name.char_indices().map(|found| if is_kept(found) { found.1 } else { '_' }).collect();
    if safe.is_empty() { "_".into() } else { safe[..safe.floor_char_boundary(LONGEST_NAME)].into() }
}

#[cfg(test)]
mod tests {
    use super::safe_name;

    #[test]
    fn a_name_cannot_leave_its_folder_or_pass_for_a_flag() {
        assert_eq!(safe_name("../../etc"), "______etc");
        assert_eq!(safe_name("-rf x"), "_rf_x");
        assert_eq!(safe_name("tensor-list"), "tensor-list");
        assert_eq!(safe_name(""), "_");
        assert_eq!(safe_name(&"é".repeat(500)).len(), 60);
    }
}
