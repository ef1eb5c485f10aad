//! `torchleak new`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::CommandResult;
use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::util::terminal::{self, printable};

const TEMPLATE: &str = include_str!("template.toml");

#[derive(Args)]
pub struct New {
    /// The file to write; `.toml` is added if it is missing
    #[arg(value_name = "NAME", default_value = "scenario")]
    path: PathBuf,
}

impl New {
    pub fn execute(self) -> CommandResult {
        let has_extension = self.path.extension().is_some_and(|extension| extension == "toml");
        let path = if has_extension { self.path } else { self.path.with_added_extension("toml") };
        let shown = printable(&path.display().to_string());
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| {
            File::create_new(&path)?.write_all(TEMPLATE.as_bytes()).inspect_err(|_| _ = fs::remove_file(&path))
        });
        written.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Invalid::Flags(anyhow!("{shown} exists already, and was left as it is")),
            _ => Invalid::Flags(anyhow!("cannot write {shown}: {error}")),
        })?;
        let quoted = shlex::try_quote(&shown).unwrap_or_default();
        terminal::print(format!("Wrote {shown}. Put your loop in it, then: torchleak run {quoted}"));
        Ok(Exit::Clean)
    }
}
