//! A folder in the cache that lasts while it is used. One that a killed process left is removed by the next.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::libtorch::{Cache, entries};

const IN_USE: &str = "in-use";
/// The cache may be a folder that holds the user's own files too, and only what is named so is ever swept.
const PREFIX: &str = "torchleak-scratch-";

pub struct Scratch {
    /// With no symbolic link in it.
    pub path: PathBuf,
    _folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn new(cache: &Cache) -> Result<Scratch> {
        let parent = cache.root.join("scratch");
        // So that no folder is swept between its making and its locking.
        let _turn = locked(Cache::lock_file(&parent)?);
        let is_left = |folder: &Path| File::open(folder.join(IN_USE)).map_or(true, |file| file.try_lock().is_ok());
        let is_ours =
            |folder: &&PathBuf| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX));
        entries(&parent)
            .iter()
            .filter(is_ours)
            .filter(|folder| is_left(folder))
            .for_each(|folder| _ = fs::remove_dir_all(folder));
        let make = || {
            fs::create_dir_all(&parent)?;
            let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&parent)?;
            let lock = locked(File::create(folder.path().join(IN_USE))?);
            anyhow::Ok(Scratch { path: folder.path().canonicalize()?, _folder: folder, _lock: lock })
        };
        make().with_context(|| Cache::cannot_write(&parent))
    }
}

/// Where a file system has no locks, `try_lock` fails too, and so nothing is swept.
fn locked(file: File) -> File {
    let _ = file.lock();
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_of_ours_that_nobody_uses_is_swept() {
        let root = tempfile::tempdir().unwrap();
        let [left, own] = [PREFIX, "thesis"].map(|name| root.path().join("scratch").join(name));
        [&left, &own].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let [first, _second] = [(); 2].map(|()| Scratch::new(&Cache { root: root.path().into() }).unwrap());
        assert_eq!([&left, &own, &first.path].map(|folder| folder.exists()), [false, true, true]);
    }
}
