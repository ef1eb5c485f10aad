//! The user's git repository. Nothing here writes to it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};

use super::tool;
use crate::recording::Revision;
use crate::util::{Source, text};

/// git sets these for a hook or an alias, and they would point every command at the user's own index and files.
pub const GIT_VARIABLES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR"];
const SETTINGS: [&str; 6] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "log.showSignature=false",
    "submodule.recurse=false",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Repository {
    /// With no symbolic link in it.
    pub root: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub repository: Repository,
    pub revision: Revision,
    pub parents: Vec<String>,
}

impl Repository {
    pub fn around(folder: &Path) -> Result<Repository> {
        let root = Repository { root: folder.into() }.path(&["rev-parse", "--show-toplevel"]);
        let root = root.with_context(|| format!("{} is not in a git repository", folder.display()))?;
        Ok(Repository { root: root.canonicalize()? })
    }

    pub(super) fn git(&self) -> Command {
        let mut git = Command::new("git");
        GIT_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
        git.arg("-C")
            .arg(&self.root)
            .arg("--no-optional-locks")
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        git
    }

    pub(super) fn bytes(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        tool::output(self.git().args(arguments), &format!("`git {}`", arguments[0]))
    }

    pub(super) fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments)?).trim_end_matches('\n').into())
    }

    pub(super) fn path(&self, arguments: &[&str]) -> Result<PathBuf> {
        Ok(self.root.join(OsStr::from_bytes(self.bytes(arguments)?.trim_ascii_end())))
    }

    /// `name` is anything that git takes for a commit.
    pub fn resolve(&self, name: &str) -> Result<Commit> {
        let hash = self.text(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
        let hash =
            hash.map_err(|_| anyhow!("there is no revision `{name}` in {}{}", self.root.display(), self.hint()))?;
        self.log(&["-1", &hash])?.pop().context("git lists no commit")
    }

    fn hint(&self) -> &'static str {
        let is_shallow = self.text(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true");
        if is_shallow { "; this is a shallow clone, so fetch more of its history" } else { "" }
    }

    fn log(&self, range: &[&str]) -> Result<Vec<Commit>> {
        let commit = |line: &str| {
            let [hash, parents, subject] = Vec::from_iter(line.splitn(3, '\t')).try_into().ok()?;
            let revision = Revision { commit: hash.into(), subject: subject.into(), is_dirty: false };
            let parents = parents.split_whitespace().map(Into::into).collect();
            Some(Commit { repository: self.clone(), revision, parents })
        };
        let text = self.text(&[&["log", "--format=%H%x09%P%x09%s"], range, &["--"]].concat())?;
        Ok(text.lines().filter_map(commit).collect())
    }

    /// From after `earlier` up to `later`, oldest first. A merge stands for all the commits that it brought in.
    pub fn first_parents(&self, earlier: &str, later: &str) -> Result<Vec<Commit>> {
        self.log(&["--first-parent", "--reverse", later, &format!("^{earlier}")])
    }

    pub fn common_ancestor(&self, one: &str, other: &str) -> Result<Commit> {
        let hash = self.text(&["merge-base", one, other]);
        self.resolve(&hash.map_err(|_| anyhow!("the two revisions have no common ancestor{}", self.hint()))?)
    }

    /// Whether a tracked file has changes that are not committed.
    pub fn is_dirty(&self) -> bool {
        self.bytes(&["status", "--porcelain", "--untracked-files=no"]).is_ok_and(|changes| !changes.is_empty())
    }

    /// Below the root.
    pub(super) fn tracked_files(&self) -> Result<Vec<PathBuf>> {
        let list = self.bytes(&["ls-files", "-z"])?;
        Ok(list.split(|byte| *byte == 0).map(|path| OsStr::from_bytes(path).into()).collect())
    }
}

impl Commit {
    pub fn hash(&self) -> &str {
        &self.revision.commit
    }

    /// The text that this commit has for a file of the working copy.
    pub(super) fn text_of(&self, file: &Path) -> Option<String> {
        let file = file.canonicalize().ok()?;
        let object = format!("{}:{}", self.hash(), file.strip_prefix(&self.repository.root).ok()?.to_str()?);
        let text = text::decode(&self.repository.bytes(&["cat-file", "blob", &object]).ok()?)?;
        Some(Source::new(&file, &text).text)
    }
}
