//! `report` on a folder that holds no recordings: an analysis of a log, or a comparison of two recordings.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Report;
use crate::analysis::compare::Comparison;
use crate::cli::compare::show_comparison;
use crate::cli::{despite, show};
use crate::model::Exit;
use crate::recording::{Run, claim_folder};
use crate::report::log::Account;
use crate::report::{Overlays, PAGE};
use crate::util::files::read_json;

pub enum Redo {
    Analysis(PathBuf),
    Comparison(PathBuf),
}

impl Redo {
    pub fn at(path: &Path) -> Option<Redo> {
        let comparison = || Comparison::folder_at(path).filter(|folder| !Run::is_at(folder));
        Account::folder_at(path).map(Redo::Analysis).or_else(|| comparison().map(Redo::Comparison))
    }

    pub fn describe(&self) -> String {
        match self {
            Redo::Analysis(folder) => format!("{} is the analysis of a log", folder.display()),
            Redo::Comparison(folder) => format!("{} is a comparison of two recordings", folder.display()),
        }
    }
}

impl Report {
    /// Rewrites each page in its own folder, since these cannot be merged.
    pub(super) fn redo_all(&self, all: &[Redo]) -> Result<Exit> {
        let first = all[0].describe();
        ensure!(!self.compact, "{first}, so --compact does not apply to it");
        ensure!(
            all.len() == 1 || self.out.is_none() && !self.json,
            "{first}, which cannot be merged. Pass it on its own"
        );
        all.iter().try_fold(Exit::Clean, |exit, one| Ok(exit.max(self.redo(one)?)))
    }

    fn redo(&self, redo: &Redo) -> Result<Exit> {
        let place = |own: &PathBuf| self.out.as_deref().map_or(Ok(own.clone()), |out| claim_folder(Some(out), PAGE));
        match redo {
            Redo::Analysis(own) => {
                let (account, folder) = (Account::open(own)?, place(own)?);
                let saved = account.write_page(&folder);
                show(self.json, &read_json::<serde_json::Value>(&own.join("summary.json"))?, || {
                    account.render(&folder)
                })?;
                Ok(despite(saved, account.exit()))
            }
            Redo::Comparison(own) => {
                let (comparison, overlays, folder) = (Comparison::open(own)?, Overlays::open(own)?, place(own)?);
                let saved = comparison.write_page(&overlays, &folder);
                show_comparison(self.json, &comparison, Some(&folder), saved)
            }
        }
    }
}
