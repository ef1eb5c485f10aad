//! What stands in for a file of a run that is cut, garbled or gone, so that the rest can still be read.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::files::FACTS;
use super::{Build, CaseEntry, Ending, Facts, Manifest, Recording, ScenarioText};
use crate::model::Cause;
use crate::util::Source;
use crate::util::files::read_json;
use crate::util::system::Machine;

const UNKNOWN: &str = "unknown";

impl Recording {
    /// Only its names. Even its whole files give no figure, since a verdict draws on several.
    pub(super) fn damaged(manifest: &Manifest, case: &CaseEntry, folder: &Path, why: String) -> Recording {
        let Facts { engine, device, expected, watched, .. } = read_json(&folder.join(FACTS))
            .unwrap_or_else(|_| Facts { engine: case.overrides.engine.unwrap_or_default(), ..Facts::default() });
        let build = &manifest.torch[case.build];
        Recording::new(Facts {
            scenario: manifest.scenarios[case.scenario].source.name.clone(),
            variant: case.variant.clone(),
            torch: build.version,
            build: build.name.clone(),
            seed: case.seed,
            threads: case.threads,
            ending: Ending::Stopped(Cause::BadInput.because(why)),
            is_damaged: true,
            engine,
            device,
            expected,
            watched,
            ..Facts::default()
        })
    }
}

/// Below `run`, those that hold a `case.json`.
pub(super) fn case_folders(run: &Path) -> impl Iterator<Item = PathBuf> {
    let folders = WalkDir::new(run).min_depth(2).max_depth(2).sort_by_file_name().into_iter().flatten();
    let cases = folders.filter(|folder| folder.path().join(FACTS).is_file());
    cases.filter_map(move |folder| Some(folder.path().strip_prefix(run).ok()?.to_owned()))
}

impl Manifest {
    /// From what the cases below `run` say of themselves. The scenarios' text, the machine and the date are lost.
    pub(super) fn salvage(run: &Path) -> Manifest {
        let machine = Machine { cpu: UNKNOWN.into(), architecture: UNKNOWN.into(), ..Machine::default() };
        let mut manifest = Manifest {
            started: String::new(),
            environment: Default::default(),
            preloaded: Vec::new(),
            ..Manifest::new(machine)
        };
        for folder in case_folders(run) {
            let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let facts = read_json(&run.join(&folder).join(FACTS)).unwrap_or_else(|_| Facts {
                scenario: folder.parent().map(name).unwrap_or_default(),
                variant: name(&folder),
                build: UNKNOWN.into(),
                ..Facts::default()
            });
            let source = Source { name: facts.scenario.clone(), path: facts.scenario, text: String::new() };
            let case = CaseEntry {
                folder: folder.to_string_lossy().into_owned(),
                scenario: manifest.place_of_scenario(&ScenarioText { title: None, source }),
                build: manifest.place_of_build(&Build::named(facts.build, facts.torch)),
                variant: facts.variant,
                seed: facts.seed,
                threads: facts.threads,
                ..CaseEntry::default()
            };
            manifest.is_of_watch |= facts.watched.is_some();
            manifest.cases.push(case);
        }
        manifest
    }

    /// Not where its run's manifest was lost.
    pub fn knows_setting_of(&self, case: &CaseEntry) -> bool {
        !self.start_of(case).is_empty()
    }
}
