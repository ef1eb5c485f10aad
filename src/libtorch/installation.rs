//! The builds that are in the cache, and their removal.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use walkdir::WalkDir;

use super::cache::{LIBRARIES, WITH_PYTHON, entries, file_name};
use super::{Cache, Cuda, Package, Release};
use crate::util::terminal;

/// A shared lock on an installation's list of packages, which works in a read-only cache too.
/// `None` unless `folder` is a complete installation.
pub(super) fn take_lease(folder: &Path) -> Option<File> {
    let path = Package::list_path(folder);
    let list = File::open(&path).ok()?;
    // Some cluster file systems have no locks, and a run is better unprotected than refused.
    let _ = list.lock_shared();
    path.exists().then_some(list)
}

pub struct Installation {
    pub release: Release,
    pub folder: PathBuf,
    /// Empty if the install was interrupted, or is running.
    pub packages: Vec<Package>,
    pub has_python: bool,
    /// Made for a manifest whose packages differ from those of the standard installation.
    pub is_from_manifest: bool,
}

impl Installation {
    /// Oldest first, including incomplete ones.
    pub fn all(cache: &Cache) -> Vec<Installation> {
        let describe = |folder: PathBuf, has_python| {
            let (name, packages) = (file_name(&folder), Package::read_list(&folder).unwrap_or_default());
            Some(Installation {
                release: Release::from_folder_name(name.split('@').next()?)?,
                has_python: has_python || packages.iter().any(Package::is_python),
                packages,
                is_from_manifest: name.contains('@'),
                folder,
            })
        };
        let mut all = Vec::new();
        for kind in [LIBRARIES, WITH_PYTHON] {
            let folders = entries(&cache.root.join(kind)).into_iter().filter(|folder| folder.is_dir());
            all.extend(folders.filter_map(|folder| describe(folder, kind == WITH_PYTHON)));
        }
        all.sort_by_key(|installation| installation.release);
        all
    }

    pub fn is_whole(&self) -> bool {
        !self.packages.is_empty()
    }

    /// For a wheel, this is the version of the CUDA runtime that was installed with it.
    pub fn cuda(&self) -> Option<Cuda> {
        self.release.flavor.cuda().or_else(|| {
            let runtime = self.packages.iter().find(|package| package.name.starts_with("nvidia-cuda-runtime"))?;
            Cuda::from_label(&runtime.version.split('.').take(2).collect::<String>())
        })
    }

    /// Includes the files that it shares with other builds.
    pub fn bytes(&self) -> u64 {
        files(&self.folder).map(|file| file.len()).sum()
    }

    /// Removes these with their bridges and the packages that no other build has, or none of them if
    /// one is busy. Returns the bytes freed.
    pub fn remove(cache: &Cache, installations: &[&Installation]) -> Result<u64> {
        let _locks =
            installations.iter().map(|installation| installation.lock_for_removal()).collect::<Result<Vec<_>>>()?;
        let mut freed = 0;
        for Installation { folder, .. } in installations {
            Package::remove_list(folder)?;
            for bridge in bridges_to(cache, folder) {
                freed += delete(&bridge)?;
            }
            freed += delete(folder)?;
        }
        let has_packages = |gone: &&Installation| !gone.release.flavor.is_wheel() || gone.has_python;
        if installations.iter().any(has_packages) {
            freed += delete_unused_packages(cache, installations)?;
        }
        Ok(freed)
    }

    /// Under a limit on the cache's size, removes the builds that were installed first and are not in use.
    pub(super) fn make_room(cache: &Cache, bytes: u64) -> Result<()> {
        let Some(limit) = Cache::limit()? else { return Ok(()) };
        let mut used: u64 = files(&cache.root).map(|file| file.len() / file.nlink()).sum();
        let mut all = Installation::all(cache);
        all.sort_by_key(|found| Package::list_path(&found.folder).metadata().and_then(|list| list.modified()).ok());
        for found in all.iter().filter(|found| found.is_whole()) {
            if used + bytes > limit
                && let Ok(freed) = Installation::remove(cache, &[found])
            {
                terminal::note(format!("Removed {} from the cache, to keep within its limit", found.release));
                used = used.saturating_sub(freed);
            }
        }
        Ok(())
    }

    /// Takes the locks that block other processes from installing or using this build.
    fn lock_for_removal(&self) -> Result<(File, Option<File>)> {
        let is_busy = |file: &File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let lock = Cache::lock_file(&self.folder)?;
        if is_busy(&lock) {
            bail!("{} is being installed by another torchleak; try again when that has finished", self.release);
        }
        let list = File::options().append(true).open(Package::list_path(&self.folder)).ok();
        if list.as_ref().is_some_and(is_busy) {
            bail!("{} is in use by another torchleak; try again when that has finished", self.release);
        }
        Ok((lock, list))
    }
}

fn files(path: &Path) -> impl Iterator<Item = fs::Metadata> {
    let entries = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).filter(fs::Metadata::is_file)
}

/// Returns the bytes freed: a file with another hard link frees none.
fn delete(path: &Path) -> Result<u64> {
    let freed = files(path).filter(|file| file.nlink() == 1).map(|file| file.len()).sum();
    match path.is_dir() {
        true => Cache::remove_folder(path)?,
        false => fs::remove_file(path)?,
    }
    Ok(freed)
}

/// A bridge is recognised by its links to the build's libraries, which also finds those of other torchleak versions.
fn bridges_to(cache: &Cache, folder: &Path) -> Vec<PathBuf> {
    let Ok(folder) = folder.canonicalize() else { return Vec::new() };
    let leads_there = |link: &PathBuf| link.read_link().is_ok_and(|target| target.starts_with(&folder));
    entries(&cache.bridges()).into_iter().filter(|bridge| entries(bridge).iter().any(leads_there)).collect()
}

/// Also deletes any damaged package of the `removed` builds, even if another build uses it.
fn delete_unused_packages(cache: &Cache, removed: &[&Installation]) -> Result<u64> {
    let _no_install_runs = Cache::lock(&cache.packages())?;
    let name = |p: &Package| format!("{}-{}-{}", p.name, p.version, p.build);
    let used: HashSet<_> = Installation::all(cache).iter().flat_map(|kept| &kept.packages).map(name).collect();
    let suspects: HashSet<_> = removed.iter().flat_map(|removed| &removed.packages).map(name).collect();
    let is_suspect = |entry: &PathBuf| suspects.contains(file_name(entry));
    let is_unused = |entry: &PathBuf| !used.contains(file_name(entry).trim_end_matches(".lock"));
    let is_dropped = |entry: &PathBuf| is_unused(entry) || (is_suspect(entry) && is_damaged(entry));
    entries(&cache.packages()).into_iter().filter(is_dropped).map(|entry| delete(&entry)).sum()
}

/// A build's files are hard links to its packages', so the next install would bring their damage back.
#[cfg(feature = "install")]
fn is_damaged(package: &Path) -> bool {
    use rattler::validation::{ValidationMode, validate_package_directory};
    package.is_dir() && validate_package_directory(package, ValidationMode::Full).is_err()
}

#[cfg(not(feature = "install"))]
fn is_damaged(_: &Path) -> bool {
    false
}
