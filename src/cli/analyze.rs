//! `torchleak analyze`.

use std::fs::File;
use std::io::stdin;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::{CommandResult, despite, show};
use crate::record::log::{self, Log, Options};
use crate::record::scenario::Invalid;
use crate::report;
use crate::util::terminal;

#[derive(Args)]
pub struct Analyze {
    /// A log of nvidia-smi, top, free, pidstat, docker stats, mprof, psrecord, TensorBoard or Weights & Biases, a CSV file, or a program's output; `-` for stdin
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The folder for the results. If it is not empty, a new folder is made inside it [default: a new one in results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the summary as JSON, and nothing else, on stdout
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

impl Analyze {
    pub fn execute(self) -> CommandResult {
        let is_stdin = self.file == Path::new("-");
        let path = if is_stdin { Path::new("stdin") } else { &self.file };
        let log = if is_stdin { log::read(stdin().lock(), &self.options) } else { self.read_file() };
        let log = log.with_context(|| format!("cannot analyze {}", path.display())).map_err(Invalid::Flags)?;
        let (analysis, saved) =
            report::log::write(path, &log, &self.options, self.out.as_deref()).map_err(Invalid::Flags)?;
        if self.json {
            report::log::caveats(&log).for_each(|caveat| terminal::warn(&caveat));
        }
        show(self.json, &analysis.summary, || analysis.account.render(&analysis.folder))?;
        Ok(despite(saved, analysis.account.exit()))
    }

    fn read_file(&self) -> Result<Log> {
        if self.file.is_dir() {
            bail!("it is a folder. Pass a log file, or use `torchleak report` if the folder holds a run");
        }
        let _progress = terminal::spinner("reading".into());
        log::read(File::open(&self.file)?, &self.options)
    }
}
