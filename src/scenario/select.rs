//! Finds the scenarios for the files, folders and built-in names on the command line.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{ACCEPTED, Source};
use crate::util::diagnostic::did_you_mean;

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));

pub struct Selected {
    pub source: Source,
    /// The file was found in a folder, and was not named on the command line.
    pub is_from_folder: bool,
}

/// All built-in scenarios. The reported cases, which are the files directly in `scenarios/`, come first.
pub fn built_in() -> Vec<Selected> {
    let (reported, further): (Vec<_>, Vec<_>) = BUILT_IN.iter().partition(|(path, _)| !path.contains('/'));
    reported.into_iter().chain(further).map(embedded).collect()
}

fn embedded((path, text): &(&str, &str)) -> Selected {
    Selected { source: Source::new(&Path::new("scenarios").join(path), text), is_from_folder: false }
}

/// Without any targets, selects the reported cases.
pub fn select(targets: &[PathBuf]) -> Result<Vec<Selected>> {
    if targets.is_empty() {
        return Ok(BUILT_IN.iter().filter(|(path, _)| !path.contains('/')).map(embedded).collect());
    }
    let mut selected = Vec::new();
    for target in targets {
        if target.is_dir() {
            let files = scenario_files(target)?;
            if files.is_empty() {
                bail!("there is no .toml file in {}", target.display());
            }
            for file in files {
                selected.push(Selected { source: Source::read(&file)?, is_from_folder: true });
            }
        } else {
            selected.push(Selected { source: file_or_built_in(target)?, is_from_folder: false });
        }
    }
    without_repeats(selected)
}

/// Whether this could be meant for `select`, or for a run to repeat, and not as a word of a command.
pub fn is_scenario(word: &Path) -> bool {
    let is_built_in = built_in().iter().any(|selected| Path::new(&selected.source.name) == word);
    is_toml(word) || word.extension().is_some_and(|extension| extension == "json") || word.is_dir() || is_built_in
}

fn file_or_built_in(target: &Path) -> Result<Source> {
    if target.exists() {
        return Source::read(target);
    }
    let built_in: Vec<_> = built_in().into_iter().map(|selected| selected.source).collect();
    if let Some(source) = built_in.iter().find(|source| Path::new(&source.name) == target) {
        return Ok(source.clone());
    }
    let folder = target.parent().unwrap_or(Path::new(""));
    let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    let neighbours = entries.map(|entry| folder.join(entry.file_name())).filter(|path| is_toml(path));
    let names = neighbours.map(|path| path.display().to_string()).chain(built_in.into_iter().map(|s| s.name));
    let help = did_you_mean(&target.display().to_string(), names);
    bail!(
        "`{}` is not a file, a folder or a built-in scenario; {}",
        target.display(),
        help.as_deref().unwrap_or("run `torchleak list` to see the built-in scenarios")
    )
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Searches subfolders too, except hidden ones and symbolic links, which could form a loop.
fn scenario_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let cannot_read = || format!("cannot read {}", folder.display());
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).with_context(cannot_read)? {
        let entry = entry.with_context(cannot_read)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    let (folders, mut files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
    files.retain(|path| is_toml(path) && !path.ends_with(ACCEPTED));
    for folder in folders.iter().filter(|folder| !folder.is_symlink()) {
        files.extend(scenario_files(folder)?);
    }
    Ok(files)
}

/// Results are filed under a scenario's name, so two different ones cannot share it.
fn without_repeats(all: Vec<Selected>) -> Result<Vec<Selected>> {
    let mut kept: Vec<Selected> = Vec::new();
    for selected in all {
        let new = &selected.source;
        match kept.iter().map(|kept| &kept.source).find(|old| old.name == new.name) {
            None => kept.push(selected),
            Some(old) if old.text == new.text => {}
            Some(old) => bail!("{} and {} have the same name; rename one, or run them separately", old.path, new.path),
        }
    }
    Ok(kept)
}
