//! The folder that holds downloaded libtorch builds and their bridges.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::util::files::write_whole;
use crate::util::{terminal, units};

pub(super) const LIBRARIES: &str = "libtorch";
pub(super) const WITH_PYTHON: &str = "pytorch";
const HOW_TO_MOVE: &str = "set TORCHLEAK_HOME to use another folder";

pub struct Cache {
    pub root: PathBuf,
}

impl Cache {
    /// `TORCHLEAK_HOME`, or `torchleak` in the user's cache folder.
    pub fn locate() -> Result<Cache> {
        let chosen = std::env::var_os("TORCHLEAK_HOME").filter(|path| !path.is_empty());
        let root = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("torchleak")));
        let root = root.context("there is no home folder to put the cache in; set TORCHLEAK_HOME to a folder")?;
        let root = std::path::absolute(root)?;
        // conda writes the path into its packages' text files, and a worker gets it as JSON.
        ensure!(root.to_str().is_some(), "the cache's path, {}, is not UTF-8; {HOW_TO_MOVE}", root.display());
        Ok(Cache { root })
    }

    /// `TORCHLEAK_CACHE_LIMIT`, for a small disk.
    pub fn limit() -> Result<Option<u64>> {
        let text = std::env::var("TORCHLEAK_CACHE_LIMIT").ok().filter(|text| !text.is_empty());
        text.map(|text| units::parse_size(&text).map_err(anyhow::Error::msg).context("bad TORCHLEAK_CACHE_LIMIT"))
            .transpose()
    }

    /// Unpacked conda packages, to which the installations hold hard links.
    pub(super) fn packages(&self) -> PathBuf {
        self.root.join("packages")
    }

    pub fn bridges(&self) -> PathBuf {
        self.root.join("bridges")
    }

    /// `2.14.1` with the suffix `lock` is `2.14.1.lock`.
    pub fn sibling(folder: &Path, suffix: &str) -> PathBuf {
        folder.with_added_extension(suffix)
    }

    /// Keeps other processes from filling `folder` until the result is dropped or this process ends.
    pub fn lock(folder: &Path) -> Result<File> {
        let file = Cache::lock_file(folder)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let _waiting = terminal::task("Waiting for another torchleak to fill the cache");
            file.lock().with_context(|| Cache::cannot_write(folder))?;
        }
        Ok(file)
    }

    /// A shared lock: it blocks `lock`, but not another `share`.
    pub fn share(folder: &Path) -> Result<File> {
        let file = Cache::lock_file(folder)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
            let _waiting = terminal::task("Waiting for another torchleak to clear the cache");
            file.lock_shared().with_context(|| Cache::cannot_write(folder))?;
        }
        Ok(file)
    }

    /// Lock files are never deleted. A process that was waiting on one would lock a file that no other can see.
    pub fn lock_file(folder: &Path) -> Result<File> {
        let path = Cache::sibling(folder, "lock");
        fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| File::options().read(true).append(true).create(true).open(&path))
            .with_context(|| Cache::cannot_write(folder))
    }

    /// Writes atomically, and creates the folder if it is missing.
    pub(super) fn write(path: &Path, text: &str) -> Result<()> {
        fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| write_whole(path, |file| file.write_all(text.as_bytes())))
            .with_context(|| Cache::cannot_write(path))
    }

    pub fn remove_folder(folder: &Path) -> Result<()> {
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot remove {}", folder.display()))
            }
            _ => Ok(()),
        }
    }

    /// Creates an empty folder, replacing whatever an interrupted run left there.
    pub fn fresh_folder(folder: &Path) -> Result<PathBuf> {
        Cache::remove_folder(folder)?;
        fs::create_dir_all(folder).with_context(|| Cache::cannot_write(folder))?;
        Ok(folder.to_owned())
    }

    pub fn cannot_write(path: &Path) -> String {
        format!("cannot write to the cache at {}; {HOW_TO_MOVE}", path.display())
    }
}

/// A folder's entries in sorted order, or none if it cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(super) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
