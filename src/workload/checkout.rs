//! One revision of the user's repository, or its working copy, in a folder of ours.
//!
//! `git worktree add` would write into their `.git`, and leave an entry there if we are killed. So the files are read
//! out through an index of our own, beside a small repository that borrows their objects. Build tools that ask git
//! for a version then work.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use super::compiled::is_elf;
use super::scratch::Scratch;
use super::{Commit, Repository, snapshot, tool};
use crate::libtorch::Cache;
use crate::record::scenario::{Case, Place};
use crate::util::terminal;

/// What a revision borrows is copied up to this size, and linked above it.
const MAX_BYTES_COPIED: u64 = 1 << 30;

pub struct Checkout {
    /// `None` for a copy of the working copy as it is.
    pub commit: Option<Commit>,
    pub root: PathBuf,
    original: PathBuf,
    /// Those of the working copy.
    tracked: Vec<PathBuf>,
    _scratch: Scratch,
}

impl Checkout {
    pub fn new(cache: &Cache, commit: &Commit) -> Result<Checkout> {
        let repository = &commit.repository;
        let empty = Checkout::empty(cache, repository.root.clone())?;
        fill(repository, commit.hash(), &empty.root)
            .with_context(|| format!("cannot check out {}", commit.revision.short()))?;
        Ok(Checkout { commit: Some(commit.clone()), tracked: repository.tracked_files()?, ..empty })
    }

    /// Of the repository that a case's folder is in, or else of the current folder, or else of its own.
    pub fn of_working_copy(cache: &Cache, folder: &Path) -> Result<Checkout> {
        let here = std::env::current_dir().ok().filter(|here| folder.starts_with(here));
        let original = Repository::around(folder).ok().map(|repository| repository.root).or(here);
        let empty = Checkout::empty(cache, original.unwrap_or(folder.into()))?;
        let copied = snapshot::copy(&empty.original, &empty.root);
        copied.with_context(|| format!("cannot copy {} for its build", empty.original.display())).map(|()| empty)
    }

    fn empty(cache: &Cache, original: PathBuf) -> Result<Checkout> {
        let scratch = Scratch::new(cache)?;
        let root = scratch.path.join(original.file_name().unwrap_or_default());
        Ok(Checkout { commit: None, root, original, tracked: Vec::new(), _scratch: scratch })
    }

    pub fn name(&self) -> String {
        self.commit.as_ref().map_or("the working copy".into(), |commit| commit.revision.short())
    }

    pub fn original(&self) -> &Path {
        &self.original
    }

    /// Whether the revision itself has a file of this name, below its root.
    pub fn has(&self, name: &str) -> bool {
        let has = |commit: &Commit| commit.repository.bytes(&["cat-file", "-e", &format!("{}:{name}", commit.hash())]);
        self.commit.as_ref().is_some_and(|commit| has(commit).is_ok())
    }

    /// Where an absolute path of the working copy is in this revision. Any other path stays as it is.
    pub fn map(&self, path: &Path) -> PathBuf {
        match normalized(path).strip_prefix(self.original()) {
            Ok(below) => self.root.components().chain(below.components()).collect(),
            Err(_) => path.into(),
        }
    }

    /// Both revisions run the working copy's scenario, so that they do the same work. But one that uses nothing of
    /// the repository is itself all that can differ.
    pub fn adopt(&self, case: &Case, installs_own_code: bool) -> Result<Case> {
        let is_module =
            |name: &String| self.tracked.iter().any(|file| file.with_extension("").iter().any(|part| part == &**name));
        let paths = Vec::from_iter(case.variant.possible_paths().iter().map(|path| case.place.folder.join(path)));
        let uses_repository = case.variant.is_command()
            || installs_own_code
            || case.variant.modules().iter().any(is_module)
            || paths.iter().any(|path| path.exists() && self.map(path) != *path);
        let own_text = self.commit.as_ref().and_then(|commit| commit.text_of(case.scenario.source.path.as_ref()));
        let mut adopted = match own_text.filter(|text| *text != case.scenario.source.text) {
            Some(text) if !case.needs_python() || !uses_repository => case.with_text(&text).unwrap_or(case.clone()),
            _ => case.clone(),
        };
        if case.needs_python() {
            adopted.place = self.place(&adopted.place)?;
            let modules = case.variant.modules().into_iter().map(|name| case.place.folder.join(name + ".py"));
            let is_tracked = |file: &PathBuf| self.tracked.iter().any(|tracked| self.original().join(tracked) == *file);
            for path in paths.into_iter().chain(modules.filter(|file| !is_tracked(file))) {
                self.borrow(&path).with_context(|| format!("cannot copy {}", path.display()))?;
            }
            adopted.variant.edit_command(|word| self.map_word(word, &case.place.folder));
        }
        Ok(adopted)
    }

    /// An absolute path into the repository must lead into the revision, and a relative one out of it must still do so.
    fn map_word(&self, word: String, folder: &Path) -> String {
        let (flag, value) = word.split_at(word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1));
        let path = normalized(&folder.join(value));
        let is_moved = self.map(&path) != normalized(&self.map(folder).join(value));
        // A program that the build is yet to make.
        let is_awaited = Path::new(value).is_absolute() && self.map(&path) != path;
        if is_moved && (path.exists() || is_awaited) { format!("{flag}{}", self.map(&path).display()) } else { word }
    }

    fn place(&self, place: &Place) -> Result<Place> {
        let mut mapped = Place { folder: self.map(&place.folder), ..place.clone() };
        fs::create_dir_all(&mapped.folder)?;
        mapped.imports.iter_mut().for_each(|folder| *folder = self.map(folder));
        if let Some(list) = mapped.variables.get_mut("PYTHONPATH") {
            *list = std::env::join_paths(std::env::split_paths(list).map(|folder| self.map(&folder)))?;
        }
        Ok(mapped)
    }

    /// For a script or data that the case names and this revision lacks. Not for what was compiled from other sources.
    fn borrow(&self, original: &Path) -> Result<()> {
        let own = self.map(original);
        if own.exists() || !original.exists() || is_elf(original) {
            return Ok(());
        }
        let (name, revision) = (own.strip_prefix(&self.root)?.display(), self.name());
        terminal::warn(&format!("{revision} has no {name}, so it gets the working copy's"));
        let files = || WalkDir::new(original).follow_links(true).into_iter().flatten();
        let add = |sum: u64, file: DirEntry| {
            Some(sum + file.metadata().map_or(0, |file| file.len())).filter(|sum| *sum <= MAX_BYTES_COPIED)
        };
        fs::create_dir_all(own.with_file_name(""))?;
        if files().try_fold(0, add).is_none() {
            terminal::warn(&format!(
                "{name} is too large to copy, so whatever the case writes there reaches your own files"
            ));
            return Ok(std::os::unix::fs::symlink(original, &own)?);
        }
        for file in files() {
            let copy = self.map(file.path());
            if file.file_type().is_dir() { fs::create_dir_all(copy)? } else { _ = fs::copy(file.path(), copy)? }
        }
        Ok(())
    }
}

/// Without `.` and `..`, whether or not it exists.
pub fn normalized(path: &Path) -> PathBuf {
    let mut parts = PathBuf::new();
    path.components().for_each(|part| if part == Component::ParentDir { _ = parts.pop() } else { parts.push(part) });
    parts
}

fn fill(repository: &Repository, commit: &str, root: &Path) -> Result<()> {
    fs::create_dir_all(root)?;
    let (own, git) = (Repository { root: root.into() }, root.join(".git"));
    let format = format!("--object-format={}", repository.text(&["rev-parse", "--show-object-format"])?);
    tool::run(own.git().args(["init", "--template=", &format]).env("GIT_DEFAULT_REF_FORMAT", "files"), "`git init`")?;
    let theirs = |name| repository.path(&["rev-parse", "--git-path", name]);
    fs::write(git.join("objects/info/alternates"), theirs("objects")?.as_os_str().as_bytes())?;
    let _ = fs::copy(theirs("shallow")?, git.join("shallow"));
    fs::write(
        git.join("packed-refs"),
        repository.bytes(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"])?,
    )?;
    fs::write(git.join("HEAD"), format!("{commit}\n"))?;
    // In their repository, which has the filters for LFS and knows where a partial clone gets its files.
    let mut read = repository.git();
    read.env("GIT_INDEX_FILE", git.join("index")).arg("--work-tree").arg(root).args([
        "read-tree",
        "-u",
        "--reset",
        commit,
    ]);
    tool::run(&mut read, "`git read-tree`")?;

    for entry in repository.text(&["ls-tree", "-r", "-z", commit])?.split('\0') {
        let Some((commit, path)) = entry.strip_prefix("160000 commit ").and_then(|rest| rest.split_once('\t')) else {
            continue;
        };
        let submodule = Repository { root: repository.root.join(path) };
        if submodule.root.join(".git").exists() {
            fill(&submodule, commit, &root.join(path))
                .with_context(|| format!("its submodule {path} needs the commit {commit}; fetch that"))?;
        }
    }
    Ok(())
}
