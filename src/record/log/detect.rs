//! Which format a log is in, and what to say when it holds nothing to judge.

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;

use super::collector::{Collector, Log};
use super::lines::HeadLine;
use super::meaning::{IN_A_ROW, is_called};
use super::mprof::{Mprof, is_mprof};
use super::prints::Prints;
use super::screens::Screens;
use super::table::{Layout, TableReader};
use super::{Options, Reader};
use crate::util::diagnostic::suggest_or_list;

const MAX_NAMES_LISTED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Table,
    Prints,
    Screens,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    NvidiaSmi,
    Dmon,
    Mprof,
    Psrecord,
    Tensorboard,
    Wandb,
    Prints,
    Table,
    Screens,
}

impl Format {
    pub fn description(self) -> &'static str {
        match self {
            Format::NvidiaSmi => "an nvidia-smi query",
            Format::Dmon => "nvidia-smi dmon",
            Format::Mprof => "an mprof recording",
            Format::Psrecord => "a psrecord log",
            Format::Tensorboard => "a TensorBoard export",
            Format::Wandb => "a Weights & Biases export",
            Format::Prints => "print statements",
            Format::Table => "a table",
            Format::Screens => "repeated screens",
        }
    }
}

pub(super) fn reader(head: &[HeadLine], options: &Options, into: &mut Collector) -> Result<(Format, Box<dyn Reader>)> {
    if head.is_empty() {
        bail!("it is empty");
    }
    if options.kind.is_none() && is_mprof(head) {
        return Ok((Format::Mprof, Box::new(Mprof::default())));
    }
    let must_be_table = options.kind == Some(Kind::Table) || !options.header.is_empty();
    let names_columns = !options.by.is_empty() || options.x.as_ref().is_some_and(|typed| typed != "row");
    if options.kind.map_or(!must_be_table && !names_columns, |kind| kind == Kind::Screens) {
        match Screens::find(head, options)? {
            Some(screens) => return Ok((Format::Screens, Box::new(screens))),
            None if options.kind.is_some() => {
                bail!(
                    "its first {} lines have no table of nvidia-smi, free, top, ps, pidstat or docker stats",
                    head.len()
                )
            }
            None => {}
        }
    }
    let mut prints = Prints::new(head, options);
    match Layout::find(head, options).filter(|_| options.kind != Some(Kind::Prints)) {
        // `after: 46,32 MB` also splits into two cells, so labels win over a table without a header.
        Some(layout)
            if must_be_table || layout.has_sizes() && !layout.names.is_empty() || !prints.finds_sizes(head) =>
        {
            let (format, table) = TableReader::new(layout, options, into)?;
            Ok((format, Box::new(table)))
        }
        None if !options.header.is_empty() => {
            bail!("--header names {} columns, but the rows have a different number of cells", options.header.len())
        }
        None if must_be_table => bail!("no table of numbers was found in its first {} lines", head.len()),
        _ => Ok((Format::Prints, Box::new(prints))),
    }
}

pub(super) fn ensure_usable(log: &Log, options: &Options) -> Result<()> {
    let others: Vec<_> = log.unjudged.iter().take(MAX_NAMES_LISTED).collect();
    if log.series.is_empty() && (options.from.is_some() || options.until.is_some()) {
        bail!("it has no memory size between --from and --until");
    }
    for typed in &options.columns {
        if log.series.iter().any(|series| is_called(&series.column, typed)) {
            continue;
        }
        if let Some(found) = log.unjudged.iter().find(|other| is_called(&other.column, typed)) {
            bail!("`{}` cannot be judged: {}", found.column, found.reason);
        }
        let names: Vec<_> = others.iter().map(|other| &other.column).collect();
        bail!("it has no column or label `{typed}` with numbers; {}", suggest_or_list(typed, &names));
    }
    let reasons: Vec<_> = others.iter().map(|other| format!("`{}` ({})", other.column, other.reason)).collect();
    match log.format {
        _ if !log.series.is_empty() => Ok(()),
        Format::Dmon => {
            bail!("dmon's `mem` column is a percentage, not a size. Record the size (`fb`) with `nvidia-smi dmon -s m`")
        }
        _ if others.iter().any(|other| other.reason == IN_A_ROW) => bail!(
            "it has rows of numbers, but no header that says which of them is the memory in use. If it is from a tool \
             such as free, top or docker stats, save the whole screen, in English (`LC_ALL=C`)"
        ),
        _ if reasons.is_empty() => bail!(
            "it has no memory sizes. Expected rows of numbers below a header such as `step,rss_mb`, or lines such as \
             `after: 46.32 MB`; docs/logs.md lists the formats"
        ),
        format => bail!(
            "it was read as {}, and has no memory sizes, only {}. To judge one of those, pass --column NAME",
            format.description(),
            reasons.join(", ")
        ),
    }
}
