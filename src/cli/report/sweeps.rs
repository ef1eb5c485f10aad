//! `report` on a sweep, or on its shards.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Report;
use crate::analysis::sweep::Sweep;
use crate::cli::{despite, show};
use crate::libtorch::entries;
use crate::model::Exit;
use crate::recording::{Run, claim_folder};
use crate::report::SWEEP;
use crate::scenario::Accepted;

impl Report {
    /// `None` unless each path is a sweep, or a folder that holds sweeps and no runs.
    pub(super) fn sweeps(&self) -> Option<Vec<PathBuf>> {
        let of_path = |path: &PathBuf| {
            let inside = || Vec::from_iter(entries(path).iter().filter_map(|inner| Sweep::folder_at(inner)));
            let all = Sweep::folder_at(path).map_or_else(inside, |own| vec![own]);
            (!all.is_empty() && !Run::is_at(path) && Run::inside(path).is_empty()).then_some(all)
        };
        Some(self.runs.iter().map(of_path).collect::<Option<Vec<_>>>()?.concat())
    }

    pub(super) fn of_sweeps(&self, folders: &[PathBuf], accepted: &Accepted) -> Result<Exit> {
        ensure!(!self.compact, "{} is a sweep, so --compact does not apply to it", folders[0].display());
        let mut sweep = Sweep::merge(folders.iter().map(|folder| Sweep::open(folder)).collect::<Result<_>>()?)?;
        sweep.accept(accepted);
        let folder = match (folders, &self.out) {
            ([own], None) => own.clone(),
            (_, out) => claim_folder(out.as_deref(), SWEEP)?,
        };
        let saved = sweep.save(&folder);
        show(self.json, &sweep, || sweep.render())?;
        Ok(despite(saved, sweep.exit()))
    }
}
