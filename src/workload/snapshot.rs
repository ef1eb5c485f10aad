//! Copies a working copy as it is, so that a build command can run once for each libtorch and leave it unchanged.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::compiled::is_elf;
use crate::util::{terminal, units};

/// A folder with one of these was made by Cargo, CMake, Python or torchleak.
const MARKS_OF_OUTPUT: [&str; 4] = ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg", "summary.json"];
/// A larger file is a model or a dataset, and is linked.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_BYTES: u64 = 4 << 30;

pub fn copy(original: &Path, root: &Path) -> Result<()> {
    let is_output = |entry: &DirEntry| {
        let has = |name: &&str| entry.path().join(name).exists();
        entry.depth() > 0
            && (entry.file_name() == ".git" || root.starts_with(entry.path()) || MARKS_OF_OUTPUT.iter().any(has))
    };
    let (mut entries, mut bytes) = (WalkDir::new(original).into_iter().filter_entry(|entry| !is_output(entry)), 0);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let (from, size) = (entry.path(), entry.metadata()?.len());
        let to = root.join(from.strip_prefix(original)?);
        let copied = match entry.file_type() {
            kind if kind.is_symlink() => {
                let target = from.canonicalize().unwrap_or(from.into());
                symlink(target.strip_prefix(original).map_or(target.clone(), |below| root.join(below)), &to)
            }
            kind if kind.is_dir() && entry.depth() > 0 && from.join("lib/libtorch_cpu.so").exists() => {
                entries.skip_current_dir();
                symlink(from, &to)
            }
            kind if kind.is_dir() => fs::create_dir_all(&to),
            kind if !kind.is_file() => Ok(()),
            _ if size > MAX_FILE_BYTES && is_elf(from) => Ok(()),
            _ if size > MAX_FILE_BYTES => {
                terminal::warn(&format!(
                    "{} is too large to copy, so whatever is written to it reaches your own",
                    from.display()
                ));
                symlink(from, &to)
            }
            _ => {
                bytes += size;
                let most = units::bytes(MAX_BYTES as f64);
                ensure!(bytes <= MAX_BYTES, "it holds over {most}; commit the sources to git and pass --rev HEAD");
                // What was compiled against another libtorch must look out of date to `make`.
                let changed = if is_elf(from) { SystemTime::UNIX_EPOCH } else { entry.metadata()?.modified()? };
                fs::copy(from, &to).and_then(|_| File::open(&to)?.set_modified(changed))
            }
        };
        copied.with_context(|| format!("cannot copy {}", from.display()))?;
    }
    Ok(())
}
