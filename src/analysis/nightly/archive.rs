//! One job's memory between nights: its last nights, good or not, its anchors, and the problems still open.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Problem;
use super::anchor::Anchor;
use crate::libtorch::entries;
use crate::recording::{FORMAT, MANIFEST, Run};
use crate::util::files::{read_json, write_json};

/// Stands for the job's baseline, in place of a night's name.
pub const BASELINE: &str = "baseline";
const STATE: &str = "state.json";
const RECENT: &str = "recent";
const GOOD_NIGHTS_KEPT: usize = 7;
const RECENT_NIGHTS_KEPT: usize = 30;
/// The manifest marks a night as whole, so it is removed first and copied last.
const COMPACT_FILES: [&str; 3] = [MANIFEST, "cases.tar.zst", "summary.md"];

/// `state.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct Archive {
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(default)]
    format: u32,
    /// Folder names, oldest first.
    pub good_nights: Vec<String>,
    pub open_problems: Vec<Problem>,
    #[serde(default)]
    pub anchors: Vec<Anchor>,
}

impl Archive {
    pub fn open(folder: PathBuf) -> Result<Archive> {
        let path = folder.join(STATE);
        let mut archive: Archive = if path.exists() { read_json(&path)? } else { Archive::default() };
        ensure!(archive.format <= FORMAT, "{} is from a newer torchleak; update this one", path.display());
        // Nights are deleted by these names.
        for name in archive.good_nights.iter_mut().chain(archive.anchors.iter_mut().map(|anchor| &mut anchor.night)) {
            *name = Path::new(name)
                .file_name()
                .with_context(|| format!("{} is damaged", path.display()))?
                .display()
                .to_string();
        }
        Ok(Archive { folder, format: FORMAT, ..archive })
    }

    pub fn has(&self, night: &str) -> bool {
        self.folder.join(RECENT).join(night).exists()
    }

    /// Makes the night the base. `pack` writes its compact form into a folder.
    pub fn record(&mut self, night: &str, anchors: Vec<Anchor>, pack: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let before = self.needed();
        // A night that is concluded again takes the place of its earlier form.
        fill(&self.folder.join(night), pack)?;
        self.good_nights = BTreeSet::from_iter(self.good_nights.drain(..).chain([night.into()])).into_iter().collect();
        self.good_nights.drain(..self.good_nights.len().saturating_sub(GOOD_NIGHTS_KEPT));
        if self.good_nights.last().is_some_and(|last| last == night) {
            self.anchors = anchors;
        }
        self.keep_open(Vec::new())?;
        before.difference(&self.needed()).for_each(|name| remove_night(&self.folder.join(name)));
        Ok(())
    }

    fn needed(&self) -> BTreeSet<String> {
        let anchors = self.anchors.iter().map(|anchor| &anchor.night).filter(|night| *night != BASELINE);
        self.good_nights.iter().chain(anchors).cloned().collect()
    }

    pub fn keep_open(&mut self, problems: Vec<Problem>) -> Result<()> {
        self.open_problems = problems;
        fill(&self.folder, |folder| write_json(&folder.join(STATE), self))
    }

    /// Keeps a night for the history page, which must show the failed ones too. Returns all that are kept.
    pub fn add_recent(
        &self,
        night: &str,
        is_good: bool,
        pack: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Vec<PathBuf>> {
        let (recent, good) = (self.folder.join(RECENT), self.folder.join(night));
        let copy = |to: &Path| {
            COMPACT_FILES.iter().rev().try_for_each(|file| fs::copy(good.join(file), to.join(file)).map(drop))
        };
        fill(&recent.join(night), |folder| if is_good { Ok(copy(folder)?) } else { pack(folder) })?;
        let (mut whole, broken): (Vec<_>, Vec<_>) =
            entries(&recent).into_iter().partition(|folder| Run::has_begun(folder));
        let expired = whole.drain(..whole.len().saturating_sub(RECENT_NIGHTS_KEPT));
        expired.chain(broken).for_each(|folder| remove_night(&folder));
        Ok(whole)
    }
}

fn fill(folder: &Path, pack: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    pack(folder)
}

/// The folder stays if someone put a file of their own in it.
fn remove_night(folder: &Path) {
    COMPACT_FILES.iter().for_each(|file| _ = fs::remove_file(folder.join(file)));
    let _ = fs::remove_dir(folder);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_nights_go_but_for_an_anchor_and_a_file_of_the_users() {
        let folder = tempfile::tempdir().unwrap();
        let pack = |to: &Path| Ok(COMPACT_FILES.iter().try_for_each(|file| fs::write(to.join(file), "x"))?);
        let anchor = Anchor { night: "01".into(), ..Anchor::default() };
        let (nights, mut recent) =
            (Vec::from_iter((0..RECENT_NIGHTS_KEPT + 2).map(|at| format!("{at:02}"))), Vec::new());
        for night in &nights {
            let mut archive = Archive::open(folder.path().into()).unwrap();
            archive.record(night, vec![anchor.clone()], pack).unwrap();
            recent = archive.add_recent(night, true, pack).unwrap();
            fs::write(folder.path().join("00/notes.txt"), "").unwrap();
        }
        assert_eq!(Archive::open(folder.path().into()).unwrap().good_nights, nights[nights.len() - GOOD_NIGHTS_KEPT..]);
        assert_eq!(["00", "01", "02"].map(|night| entries(&folder.path().join(night)).len()), [1, 3, 0]);
        assert!(recent[0].ends_with("02") && entries(&folder.path().join(RECENT)).len() == RECENT_NIGHTS_KEPT);
    }
}
