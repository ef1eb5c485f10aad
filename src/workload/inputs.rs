//! The files that a case imported or loaded, with their hashes. `injected/opened.h` lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::checkout::normalized;
use crate::native::process::{memory_file, path_through_proc};
use crate::util::units;

const VARIABLE: &str = "TORCHLEAK_OPENED";
const SYSTEM: [&str; 9] = ["/proc", "/sys", "/dev", "/etc", "/run", "/lib", "/usr/lib", "/usr/share", "/var/lib"];
/// Code is always hashed. Of data, so much is, and the rest is known by its size.
const MAX_DATA_BYTES: u64 = 1 << 30;
const MAX_DATA_FILES: usize = 1000;

pub struct Opened {
    list: File,
    since: SystemTime,
}

impl Opened {
    pub fn new() -> io::Result<Opened> {
        Ok(Opened { list: memory_file()?, since: SystemTime::now() })
    }

    /// For the environment of the process whose files are wanted.
    pub fn variable(&self) -> (String, OsString) {
        (VARIABLE.into(), path_through_proc(&self.list).into())
    }

    /// `named` are paths in its code, since C++ opens files without Python's knowledge. What is in a folder of
    /// `library` is left out, and so is what the case wrote itself, and the system's files outside `roots`.
    pub fn files(
        mut self,
        named: impl Iterator<Item = PathBuf>,
        library: &[PathBuf],
        roots: &[PathBuf],
    ) -> BTreeSet<PathBuf> {
        let mut bytes = Vec::new();
        let _ = self.list.read_to_end(&mut bytes);
        let words = Vec::from_iter(bytes.split(|byte| *byte == 0).map(|word| Path::new(OsStr::from_bytes(word))));
        let opened = words.as_chunks().0.iter().map(|[folder, path]| source_of(normalized(&folder.join(path))));
        let is_foreign = |path: &PathBuf| {
            let is_own = roots.iter().any(|root| root.parent().is_some() && path.starts_with(root));
            library.iter().any(|folder| path.starts_with(folder))
                || !is_own && SYSTEM.iter().any(|folder| path.starts_with(folder))
        };
        let is_input = |path: &PathBuf| {
            let is_written = |time| (self.since..=SystemTime::now()).contains(&time);
            path.metadata().is_ok_and(|file| file.is_file() && !file.modified().is_ok_and(is_written))
        };
        let all: BTreeSet<_> = opened.chain(named).filter(|path| !is_foreign(path)).collect();
        // A link keeps its own name, as a model's file in a hub's cache does.
        let resolved = all.iter().filter_map(|path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)));
        resolved.filter(|path| !is_foreign(path) && is_input(path)).collect()
    }
}

/// Python reads only the bytecode of a module that it has compiled before.
fn source_of(path: PathBuf) -> PathBuf {
    let cached = path.parent().filter(|folder| folder.ends_with("__pycache__")).zip(path.file_prefix());
    cached.map_or(path.clone(), |(folder, module)| folder.with_file_name(module).with_added_extension("py"))
}

pub fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py" || extension == "so")
}

/// Each is named from the first of `roots` that it is in, so that two checkouts agree.
pub fn hashes(files: &BTreeSet<PathBuf>, roots: &[PathBuf]) -> BTreeMap<String, String> {
    let name = |path: &Path| {
        let in_home = || Some(Path::new("~").join(path.strip_prefix(dirs::home_dir()?).ok()?));
        let below = roots.iter().find_map(|root| Some(path.strip_prefix(root).ok()?.to_owned())).or_else(in_home);
        below.unwrap_or(path.into()).display().to_string()
    };
    let (code, data): (Vec<_>, Vec<_>) = files.iter().partition(|path| is_code(path));
    let mut room = MAX_DATA_BYTES;
    let entry = |path: &PathBuf| {
        let size = path.metadata().ok()?.len();
        let left = if is_code(path) { Some(room) } else { room.checked_sub(size) };
        room = left.unwrap_or(room);
        Some((name(path), if left.is_some() { sha256(path).ok()? } else { format!("{size} bytes") }))
    };
    code.into_iter().chain(data.into_iter().take(MAX_DATA_FILES)).filter_map(entry).collect()
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut digest, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let count @ 1.. = file.read(&mut buffer)? {
        digest.update(&buffer[..count]);
    }
    Ok(units::hex(&digest.finalize()))
}
