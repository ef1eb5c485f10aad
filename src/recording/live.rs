//! The run folder of a watched program, whose cases are all written again as it goes on.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::write_json;
use super::{Build, CaseEntry, MANIFEST, Manifest, Recording, ScenarioText, claim_folder, safe_name};

pub struct LiveFolder {
    pub path: PathBuf,
    manifest: Manifest,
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
            recording.save(&self.path.join(&folder), &self.manifest.scenarios[0].source)?;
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
}
