//! The run folder of a watched program, whose cases are all written again as it goes on.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::files::CASE_FILES;
use super::{Build, CaseEntry, MANIFEST, Manifest, Recording, ScenarioText, claim_folder, safe_name};
use crate::util::files::write_json;

pub struct LiveFolder {
    pub path: PathBuf,
    pub manifest: Manifest,
}

impl LiveFolder {
    /// `program` stands where a run has its scenario.
    pub fn create(out: Option<&Path>, mut manifest: Manifest, program: ScenarioText) -> Result<LiveFolder> {
        (manifest.is_of_watch, manifest.scenarios) = (true, vec![program]);
        let folder = LiveFolder { path: claim_folder(out, MANIFEST)?, manifest };
        write_json(&folder.path.join(MANIFEST), &folder.manifest)?;
        Ok(folder)
    }

    /// For a program that never started.
    pub fn abandon(self) {
        let _ = fs::remove_file(self.path.join(MANIFEST)).and_then(|()| fs::remove_dir(&self.path));
    }

    pub fn save(&mut self, build: &Build, recordings: &[Recording]) -> Result<()> {
        let mut cases = Vec::new();
        for recording in recordings {
            let facts = &recording.facts;
            let folder = format!("{}/{}", safe_name(&facts.scenario), safe_name(&facts.variant));
            self.replace(&self.path.join(&folder), recording)?;
            cases.push(CaseEntry { folder, variant: facts.variant.clone(), ..CaseEntry::default() });
        }
        let earlier = std::mem::replace(&mut self.manifest.cases, cases);
        self.manifest.torch = vec![build.clone()];
        write_json(&self.path.join(MANIFEST), &self.manifest)?;
        for gone in earlier.iter().filter(|old| self.manifest.cases.iter().all(|case| case.folder != old.folder)) {
            let _ = fs::remove_dir_all(self.path.join(&gone.folder));
        }
        Ok(())
    }

    /// All its files are written before any takes its place, since those of two saves do not fit together.
    fn replace(&self, folder: &Path, recording: &Recording) -> Result<()> {
        let next = folder.join("next.partial");
        let replaced = recording.save(&next, &self.manifest.scenarios[0].source).and_then(|()| {
            let moved = CASE_FILES.iter().rev().try_for_each(|name| fs::rename(next.join(name), folder.join(name)));
            moved.with_context(|| format!("cannot write to {}", folder.display()))
        });
        let _ = fs::remove_dir_all(next);
        replaced
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Sample;
    use crate::recording::{Facts, Run};
    use crate::util::Source;
    use crate::util::system::Machine;

    #[test]
    fn a_save_that_fails_after_its_tables_leaves_the_one_before_it_readable() {
        let (out, manifest) = (tempfile::tempdir().unwrap(), Manifest::new(Machine::describe().unwrap()));
        let program = ScenarioText { title: None, source: Source::new(Path::new("train"), "") };
        let mut folder = LiveFolder::create(Some(out.path()), manifest, program).unwrap();
        let mut save = |samples: u64| {
            let mut case = Recording::new(Facts { scenario: "a".into(), variant: "b".into(), ..Facts::default() });
            let (live, resident, device) = Default::default();
            let sample = |iteration| Sample { iteration, seconds: 0.0, live, step_peak: 0, resident, device };
            case.memory.samples = (0..samples).map(sample).collect();
            folder.save(&Build::named("none".into(), None), &[case])
        };
        save(3).unwrap();
        fs::create_dir_all(out.path().join("a/b/next.partial/case.json")).unwrap();
        assert!(save(5).is_err());
        let run = Run::open(out.path()).unwrap();
        assert_eq!(run.load(&run.manifest.cases[0]).memory.samples.len(), 3);
    }
}
