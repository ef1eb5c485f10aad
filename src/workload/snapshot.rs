//! Copies a working copy as it is, so that a build command can run once for each libtorch and leave it unchanged.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::checkout::normalized;
use super::compiled::is_elf;
use crate::recording::MANIFEST;
use crate::util::{terminal, units};

/// A larger file is a model or a dataset, and is linked.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_BYTES: u64 = 4 << 30;

pub fn copy(original: &Path, root: &Path) -> Result<()> {
    let is_output =
        |entry: &DirEntry| entry.depth() > 0 && (root.starts_with(entry.path()) || is_made_by_a_tool(entry));
    let (mut entries, mut bytes) = (WalkDir::new(original).into_iter().filter_entry(|entry| !is_output(entry)), 0);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let (from, size) = (entry.path(), entry.metadata()?.len());
        let to = root.join(from.strip_prefix(original)?);
        let copied = match entry.file_type() {
            kind if kind.is_symlink() => {
                let target = normalized(&from.with_file_name(fs::read_link(from)?));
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

/// By git, Cargo, CMake, Python or torchleak. CMake's files hold the original's paths.
fn is_made_by_a_tool(entry: &DirEntry) -> bool {
    let has = |name: &str| entry.path().join(name).exists();
    [".git", "CMakeCache.txt", "CMakeFiles"].iter().any(|name| entry.file_name() == *name)
        || entry.file_name() == "Makefile" && entry.path().with_file_name("CMakeCache.txt").exists()
        || has("CMakeCache.txt") && !has("CMakeLists.txt")
        || has("CACHEDIR.TAG")
        || has("pyvenv.cfg")
        || [MANIFEST, "summary.json", "index.html"].into_iter().all(has)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_and_links_are_copied_and_what_tools_made_is_not() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let files = [
            "data/summary.json",
            "lib/CMakeLists.txt",
            "lib/CMakeCache.txt",
            "out/CMakeCache.txt",
            "target/CACHEDIR.TAG",
        ];
        for file in files.map(|name| from.path().join(name)) {
            fs::create_dir_all(file.with_file_name("")).and_then(|()| fs::write(file, "")).unwrap();
        }
        symlink("out/app", from.path().join("app")).unwrap();
        copy(from.path(), to.path()).unwrap();
        assert_eq!(files.map(|name| to.path().join(name).exists()), [true, true, false, false, false]);
        assert_eq!(fs::read_link(to.path().join("app")).unwrap(), to.path().join("out/app"));
    }
}
