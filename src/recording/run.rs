//! A run read back from disk, and its compact form: the manifest beside one archive of all cases.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::files::{CASE_FILES, read_json, write_json, write_whole};
use super::{CaseEntry, FORMAT, MANIFEST, Manifest, Recording};

const ARCHIVE: &str = "cases.tar.zst";
const COMPRESSION_LEVEL: i32 = 22;

/// Cases are loaded one at a time, since each may be large.
pub struct Run {
    pub path: PathBuf,
    pub manifest: Manifest,
    unpacked: Option<TempDir>,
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

    pub fn open(path: &Path) -> Result<Run> {
        let Some(manifest) = Run::manifest_at(path) else {
            match (path.exists(), Run::inside(path).last()) {
                (false, _) => bail!("{} does not exist", path.display()),
                (_, Some(run)) => bail!("{} is not a run folder, but holds {}", path.display(), run.display()),
                _ => bail!("{} is not a run folder: it has no {MANIFEST}", path.display()),
            }
        };
        let path = manifest.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")).to_owned();
        let manifest = Run::read_manifest(&manifest)?;
        let archive = path.join(ARCHIVE);
        let unpacked = archive.exists().then(|| unpack(&archive)).transpose();
        Ok(Run { unpacked: unpacked.with_context(|| format!("cannot read {}", archive.display()))?, path, manifest })
    }

    /// The run folders directly inside this one.
    pub fn inside(folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut runs: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.join(MANIFEST).is_file()).collect();
        runs.sort();
        runs
    }

    pub fn is_compact(&self) -> bool {
        self.unpacked.is_some()
    }

    fn folder_of(&self, case: &CaseEntry) -> PathBuf {
        self.unpacked.as_ref().map_or(self.path.as_path(), TempDir::path).join(&case.folder)
    }

    pub fn load(&self, case: &CaseEntry) -> Result<Recording> {
        Recording::load(&self.folder_of(case))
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
                archive.append_path_with_name(self.folder_of(case).join(name), Path::new(&case.folder).join(name))?;
            }
            archive.into_inner()?.finish().map(drop)
        };
        write_whole(&path, write).with_context(|| format!("cannot write {}", path.display()))?;
        write_json(&folder.join(MANIFEST), &self.manifest)
    }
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
