//! Finds which GPU, process or phase each row belongs to.

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::{Result, bail};

use super::cells::Cells;
use super::column::{Column, Role, find};
use super::layout::Layout;
use crate::record::log::clock::is_time;
use crate::record::log::number::{any_quantity, is_missing};
use crate::record::log::{Format, Options};

/// The most GPUs or labels that rows are expected to cycle through.
const MAX_TURNS: usize = 16;

/// Rows alternate between GPUs if neighbouring rows differ this many times more than rows of one GPU.
const TURN_CONTRAST: f64 = 4.0;

pub struct Owners {
    columns: Vec<(usize, &'static str)>,
    /// How many GPUs take turns where no column tells them apart.
    gpus: u64,
    rows: u64,
}

/// Whether the column cycles through a few labels, or a few small numbers.
fn takes_turns(layout: &Layout, at: usize) -> bool {
    let is_label = |cell: &str| match any_quantity(cell) {
        Some(_) => cell.parse::<usize>().is_ok_and(|number| number < MAX_TURNS),
        None => !is_missing(cell) && !is_time(cell),
    };
    let cells: Vec<_> = layout.cells(at).collect();
    let labels = cells.iter().collect::<HashSet<_>>().len();
    let in_turn = cells.iter().zip(cells.iter().skip(labels)).filter(|(one, next)| one == next).count();
    (2..=MAX_TURNS).contains(&labels) && in_turn * 4 >= cells.len() * 3 - labels * 2 && cells.into_iter().all(is_label)
}

/// The number of GPUs whose values alternate in this column, if they do.
fn period(layout: &Layout, at: usize) -> Option<usize> {
    let values = layout.numbers(at);
    let change = |lag: usize| values.iter().zip(&values[lag..]).map(|(one, next)| (next - one).abs()).sum::<f64>();
    (2..=MAX_TURNS.min(values.len() / 4)).find(|&lag| change(lag) * TURN_CONTRAST < change(1))
}

impl Owners {
    pub fn choose(
        columns: &mut [Column],
        layout: &Layout,
        format: Format,
        options: &Options,
        places_repeat: bool,
    ) -> Result<Owners> {
        for typed in &options.by {
            let at = find(columns, typed, "--by")?;
            columns[at].role = Role::Owner("");
        }
        let has_owner = columns.iter().any(|column| matches!(column.role, Role::Owner(_)));
        for (at, column) in columns.iter_mut().enumerate() {
            let is_size = column.role == Role::Value && column.meaning.objection.is_none();
            let is_gpu = column.words.is(&["gpu", "index"]);
            if format == Format::Table && !is_size && (places_repeat || is_gpu) && takes_turns(layout, at) {
                let is_text = any_quantity(&layout.rows[0][at]).is_none();
                if is_text || is_gpu || column.words.has(&["worker", "id"]) {
                    column.role = Role::Owner(if is_gpu { "GPU" } else { "" });
                }
            }
            let may_alternate = is_size && format == Format::NvidiaSmi && !has_owner && options.gpus.is_none();
            if let Some(gpus) = may_alternate.then(|| period(layout, at)).flatten() {
                bail!(
                    "its rows seem to alternate between {gpus} GPUs, and no column names the GPU. Pass `--gpus {gpus}`, or \
                     `--gpus 1` if there is only one. To avoid this, add `index` to the nvidia-smi query"
                );
            }
        }
        let owner =
            |(at, column): (usize, &Column)| if let Role::Owner(word) = column.role { Some((at, word)) } else { None };
        let mut columns: Vec<_> = columns.iter().enumerate().filter_map(owner).collect();
        columns.retain(|(at, _)| !layout.cells(*at).all(is_missing));
        columns.sort_by_key(|(_, word)| *word);
        Ok(Owners { columns, gpus: options.gpus.map_or(1, u64::from), rows: 0 })
    }

    pub fn is_missing(&self, cells: &Cells) -> bool {
        self.columns.iter().any(|(at, _)| is_missing(cells.get(*at)))
    }

    /// Writes the next row's owner, such as `GPU 1, pid 42`.
    pub fn name(&mut self, cells: &Cells, name: &mut String) {
        name.clear();
        if self.gpus > 1 {
            write!(name, "GPU {}", self.rows % self.gpus).expect("a string takes any text");
            self.rows += 1;
        }
        for &(at, word) in &self.columns {
            let cell = cells.get(at);
            name.push_str(if name.is_empty() { "" } else { ", " });
            if !word.is_empty() && !cell.starts_with(word) {
                name.push_str(word);
                name.push(' ');
            }
            // A spreadsheet may turn 0 into 0.0.
            name.push_str(cell.strip_suffix(".0").filter(|whole| whole.parse::<u32>().is_ok()).unwrap_or(cell));
        }
    }
}
