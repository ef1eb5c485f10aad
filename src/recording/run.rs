//! A run read back from disk, and its compact form: the manifest beside one archive of all cases.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::damage::case_folders;
use super::files::CASE_FILES;
use super::{CaseEntry, Ending, FORMAT, MANIFEST, Manifest, Recording};
use crate::scenario::Accepted;
use crate::util::files::{read_json, write_json, write_whole};

const ARCHIVE: &str = "cases.tar.zst";
const COMPRESSION_LEVEL: i32 = 22;

/// Cases are loaded one at a time, since each may be large.
pub struct Run {
    pub path: PathBuf,
    pub manifest: Manifest,
    /// The findings that are not to fail it. They are the project's of today, and no part of the recording.
    pub accepted: Accepted,
    unpacked: Option<TempDir>,
    /// Why a file such as its manifest or its archive cannot be read.
    damage: Option<String>,
}

impl Run {
    /// The manifest of the run that `path` stands for: its folder, or that file or the summary in it.
    pub fn manifest_at(path: &Path) -> Option<PathBuf> {
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        let manifest = match path.file_name() {
            Some(name) if name == "summary.json" => path.with_file_name(MANIFEST),
            _ if is_json && !path.is_dir() => path.to_owned(),
            _ => path.join(MANIFEST),
        };
        manifest.is_file().then_some(manifest)
    }

    /// An empty manifest is only the claim of a run that was killed as it began.
    pub fn has_begun(folder: &Path) -> bool {
        folder.join(MANIFEST).metadata().is_ok_and(|file| file.len() > 0)
    }

    pub fn read_manifest(path: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct Stamp {
            format: u32,
            #[serde(default)]
            torchleak: Value,
            analyzed: Option<Value>,
        }
        let Stamp { format, torchleak, analyzed } = read_json(path)?;
        if format > FORMAT {
            let (path, version) = (path.display(), torchleak.as_str().unwrap_or("of unknown version"));
            bail!(
                "{path} is in format {format}, from a newer torchleak ({version}); update this one, which reads {FORMAT}"
            );
        }
        if let Some(Value::String(log)) = analyzed {
            bail!("{} is of a log, not of a run; `torchleak analyze` on {log} redoes its report", path.display());
        }
        let manifest: Manifest = read_json(path)?;
        if !manifest.is_sound() {
            bail!("{} is damaged: a case points outside the run", path.display());
        }
        Ok(manifest)
    }

    /// Damage is no error: what is whole can be read, and the manifest's `gaps` name the rest.
    pub fn open(path: &Path) -> Result<Run> {
        let Some(file) = Run::manifest_at(path).or_else(|| has_cases(path).then(|| path.join(MANIFEST))) else {
            match (path.exists(), Run::inside(path).last()) {
                (false, _) => bail!("{} does not exist", path.display()),
                (_, Some(run)) => bail!("{} is not a run folder, but holds {}", path.display(), run.display()),
                _ => bail!("{} is not a run folder: it has no {MANIFEST}", path.display()),
            }
        };
        let path = folder_of(path);
        let manifest = match Run::read_manifest(&file) {
            Err(refusal) if !file.ends_with(MANIFEST) || read_json::<Value>(&file).is_ok() => return Err(refusal),
            manifest => manifest,
        };
        let archive = path.join(ARCHIVE);
        let unpacked = archive.exists().then(|| unpack(&archive)).transpose();
        let (unpacked, mut damage) = match unpacked {
            Ok(unpacked) => (unpacked, None),
            Err(error) => (None, Some(error.context(format!("cannot read {}", archive.display())))),
        };
        let cases_at = unpacked.as_ref().map_or(path.as_path(), TempDir::path);
        let mut manifest = manifest.unwrap_or_else(|error| {
            damage = Some(error);
            Manifest::salvage(cases_at)
        });
        if !manifest.cases.is_empty() && manifest.cases.iter().all(|case| !cases_at.join(&case.folder).exists()) {
            manifest.cases.clear();
            damage.get_or_insert(anyhow!("{} is missing, and so are the folders of its cases", archive.display()));
        }
        let mut run = Run { path, manifest, accepted: Accepted::default(), unpacked, damage: None };
        damage.iter().for_each(|error| run.note_damage(error));
        Ok(run)
    }

    pub fn accepting(self, accepted: &Accepted) -> Run {
        Run { accepted: accepted.clone(), ..self }
    }

    /// To a file that is of no one case.
    pub fn note_damage(&mut self, error: &anyhow::Error) {
        self.manifest.damage.push(self.damage.insert(format!("{error:#}")).clone());
    }

    /// The run folders directly inside this one.
    pub fn inside(folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut runs: Vec<_> = entries.filter(|path| Run::is_at(path) && path.is_dir()).collect();
        runs.sort();
        runs
    }

    /// Also one that has lost its manifest.
    pub fn is_at(path: &Path) -> bool {
        Run::manifest_at(path).is_some() || has_cases(path)
    }

    /// The damage that leaves none of its cases.
    pub fn total_loss(&self) -> Option<&str> {
        self.damage.as_deref().filter(|_| self.manifest.cases.is_empty())
    }

    /// Reads all its files. What was damaged before a merge is whole in the merged run, as a case without figures.
    pub fn first_damage(&self) -> Option<String> {
        let of_case = |case| Recording::load(&self.files_of(case)).err().map(|error| format!("{error:#}"));
        self.damage.clone().or_else(|| self.manifest.cases.iter().find_map(of_case))
    }

    pub fn is_compact(&self) -> bool {
        self.unpacked.is_some()
    }

    fn files_of(&self, case: &CaseEntry) -> PathBuf {
        self.unpacked.as_ref().map_or(self.path.as_path(), TempDir::path).join(&case.folder)
    }

    /// A case that cannot be read in full comes back as `is_damaged`.
    pub fn load(&self, case: &CaseEntry) -> Recording {
        let folder = self.files_of(case);
        let mut recording = Recording::load(&folder)
            .unwrap_or_else(|error| Recording::damaged(&self.manifest, case, &folder, format!("{error:#}")));
        recording.facts.inputs = case.inputs.clone();
        // Without the scenario's text, a place in it would read as line 1.
        if let (Ending::Stopped(stop), false) = (&mut recording.facts.ending, self.manifest.knows_setting_of(case)) {
            stop.diagnostic.span = None;
        }
        recording
    }

    /// Writes the compact form into `folder`.
    pub fn pack(&self, folder: &Path) -> Result<()> {
        let path = folder.join(ARCHIVE);
        let write = |file: &mut File| {
            let mut encoder = zstd::Encoder::new(file, COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            let mut archive = tar::Builder::new(encoder);
            archive.mode(tar::HeaderMode::Deterministic);
            let mut cases: Vec<_> = self.manifest.cases.iter().collect();
            // Like beside like compresses best.
            cases.sort_by_key(|case| &case.folder);
            for (name, case) in CASE_FILES.iter().flat_map(|name| cases.iter().map(move |case| (name, case))) {
                archive.append_path_with_name(self.files_of(case).join(name), Path::new(&case.folder).join(name))?;
            }
            archive.into_inner()?.finish().map(drop)
        };
        write_whole(&path, write).with_context(|| format!("cannot write {}", path.display()))?;
        write_json(&folder.join(MANIFEST), &Manifest { is_of_compare: false, ..self.manifest.clone() })
    }
}

/// A folder of results may be named by a file in it.
pub fn folder_of(path: &Path) -> PathBuf {
    let parent = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    if path.is_file() { parent } else { path }.to_owned()
}

fn has_cases(folder: &Path) -> bool {
    folder.join(ARCHIVE).is_file() || case_folders(folder).next().is_some()
}

fn unpack(archive: &Path) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(archive)?)?);
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            entry.unpack_in(folder.path())?;
        }
    }
    // The checksum comes last.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink())?;
    Ok(folder)
}
