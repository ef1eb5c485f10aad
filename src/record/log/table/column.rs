//! What each column of a table is for.

use anyhow::{Context, Result};

use super::layout::Layout;
use super::{dmon, headerless, nvidia_smi, psrecord, tensorboard, wandb};
use crate::record::log::Format;
use crate::record::log::meaning::{Meaning, Words, is_called};
use crate::record::log::number::Decimal;
use crate::record::log::unit::Unit;
use crate::util::diagnostic::suggest_or_list;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Iteration,
    Epoch,
    Time,
    /// It names the row's GPU, process or run. The word precedes the cell's value in the name of the series.
    Owner(&'static str),
    Value,
    Ignored,
}

pub struct Column {
    pub name: String,
    pub words: Words,
    pub role: Role,
    pub meaning: Meaning,
    pub decimal: Decimal,
}

impl Column {
    pub fn named(name: &str, unit_in_cells: Option<Unit>) -> Column {
        let name = name.trim_start_matches(['#', ' ']);
        let (words, meaning) = (Words::of(name), Meaning::of(name).with_values_in(unit_in_cells, name));
        let counters = ["step", "steps", "iter", "iters", "iteration", "iterations", "batch", "episode", "request"];
        let role = match () {
            _ if meaning.objection.is_none() || meaning.names_memory => Role::Value,
            _ if words.has_part(&["time", "elapsed", "date", "second"]) => Role::Time,
            _ if words.has(&["sec", "secs", "minutes", "hours", "ts"]) || words.is(&["t", "t_s", "t_ms"]) => Role::Time,
            _ if words.has(&counters) || words.is(&["i", "it", "n", "idx", "index", "globalstep"]) => Role::Iteration,
            _ if words.has(&["epoch", "epochs"]) => Role::Epoch,
            _ if words.is(&["gpu_id", "gpu_index", "gpu_idx", "gpu_uuid", "device_id"]) => Role::Owner("GPU"),
            _ if words.is(&["pid", "process_id"]) => Role::Owner("pid"),
            _ if words.is(&["rank", "local_rank", "global_rank"]) => Role::Owner("rank"),
            _ if words.is(&["run", "run_id"]) => Role::Owner("run"),
            _ if words.is(&["device", "host", "hostname", "node"]) => Role::Owner(""),
            _ => Role::Value,
        };
        Column { name: name.into(), words, role, meaning, decimal: Decimal::Point }
    }

    pub fn is_known(&self) -> bool {
        self.role != Role::Value || self.meaning.names_memory || self.meaning.unit.is_some()
    }
}

/// Recognizes the tool that wrote the table, and gives each column its role.
pub fn columns(layout: &Layout) -> Result<(Format, Vec<Column>)> {
    if layout.names.is_empty() {
        return headerless::columns(layout);
    }
    let column = |(at, name): (usize, &String)| match layout.names.iter().filter(|other| *other == name).count() {
        _ if name.is_empty() => Column::named(&format!("column {}", at + 1), layout.unit_in_cells(at)),
        1 => Column::named(name, layout.unit_in_cells(at)),
        _ => Column { name: format!("{name} (column {})", at + 1), ..Column::named(name, layout.unit_in_cells(at)) },
    };
    let mut columns: Vec<_> = layout.names.iter().enumerate().map(column).collect();
    let tools = [wandb::adopt, tensorboard::adopt, psrecord::adopt, dmon::adopt, nvidia_smi::adopt];
    let format = tools.into_iter().find_map(|adopt| adopt(&mut columns)).unwrap_or(Format::Table);
    Ok((format, columns))
}

/// The column that the user named after `flag`.
pub fn find(columns: &[Column], typed: &str, flag: &str) -> Result<usize> {
    columns.iter().position(|column| is_called(&column.name, typed)).with_context(|| {
        let names: Vec<_> = columns.iter().map(|column| &column.name).collect();
        format!("it has no column `{typed}` for {flag}; {}", suggest_or_list(typed, &names))
    })
}
