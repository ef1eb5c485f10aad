//! Logs in rows and columns. Each tool's file says what its columns mean; the rows are read alike.

mod axis;
mod cells;
mod column;
mod dmon;
mod headerless;
mod layout;
mod nvidia_smi;
mod owners;
mod psrecord;
mod tensorboard;
mod wandb;

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;

pub use layout::Layout;

use super::collector::{CUT, Collector};
use super::lines::Line;
use super::meaning::NO_SIZE;
use super::number::{Decimal, any_quantity, evident_mark, is_ambiguous, is_missing, quantity};
use super::{Format, Options, Reader, is_any};
use crate::util::units;
use axis::Axes;
use cells::{Cells, Separator};
use column::{Column, Role};
use owners::Owners;

const SUMMARY_ROWS: [&str; 4] = ["total", "sum", "mean", "average"];
const MISSING: &str = "with a value missing";

pub struct TableReader {
    layout: Layout,
    cells: Cells,
    axes: Axes,
    owners: Owners,
    /// The columns that are judged, with their indices.
    sizes: Vec<(usize, Column)>,
    /// For each owner, the series of each size.
    series: FxHashMap<String, Vec<usize>>,
    owner: String,
    /// Whether empty cells are normal, as they are when each run has its own columns.
    is_sparse: bool,
    headers: u64,
    rows: u64,
    /// Rows with numbers that could not be used, and the first one's line.
    misfits: (u64, u64),
}

/// Infers each column's decimal mark from its own cells, or else from the rest of the table.
fn set_marks(layout: &Layout, columns: &mut [Column], options: &Options, into: &Collector) -> Result<()> {
    let of_table = evident_mark(layout.rows.iter().flatten().map(String::as_str));
    for (at, column) in columns.iter_mut().enumerate() {
        let known = options.decimal.or_else(|| evident_mark(layout.cells(at))).or(of_table);
        let is_used =
            column.role == Role::Iteration || column.meaning.objection.is_none() || into.is_asked_for(&column.name);
        // Where commas separate cells, a point is a decimal point.
        let is_open =
            |cell: &&str| is_ambiguous(cell) && (cell.contains(',') || layout.separator == Separator::Byte(b';'));
        match layout.cells(at).find(is_open).filter(|_| known.is_none() && is_used) {
            Some(cell) => bail!(
                "`{cell}` in `{}` could have a decimal mark or a thousands separator. Pass `--decimal point` or \
                 `--decimal comma` to say which the log uses for decimals",
                column.name
            ),
            None => column.decimal = known.unwrap_or(Decimal::Point),
        }
    }
    Ok(())
}

impl TableReader {
    pub fn new(layout: Layout, options: &Options, into: &mut Collector) -> Result<(Format, TableReader)> {
        let (format, mut columns) = column::columns(&layout)?;
        set_marks(&layout, &mut columns, options, into)?;
        let axes = Axes::choose(&mut columns, &layout, options, into)?;
        let owners = Owners::choose(&mut columns, &layout, format, options, axes.repeats)?;

        let values: Vec<_> =
            (0..columns.len()).filter(|&at| columns[at].role == Role::Value && layout.has_numbers(at)).collect();
        if let [only] = values[..]
            && columns[only].meaning.objection == Some(NO_SIZE)
            && columns[only].words.is(&["value", "size", "usage", "used"])
            && !axes.repeats
        {
            columns[only].meaning.objection = None;
        }
        let mut sizes = Vec::from_iter(columns.into_iter().enumerate());
        sizes.retain(|(at, Column { name, meaning, role, .. })| {
            let is_candidate = *role == Role::Value && (layout.has_numbers(*at) || meaning.objection.is_none());
            (is_candidate || into.is_asked_for(name) && !axes.uses(*at)) && into.wants(name, meaning)
        });
        if let ([], [(_, size)]) = (&layout.names[..], &sizes[..]) {
            into.note(format!(
                "There is no header, so {} was assumed to be the memory in use. Pass --header to name the columns.",
                size.name
            ));
        }
        let table = TableReader {
            cells: Cells::new(layout.separator),
            layout,
            axes,
            owners,
            sizes,
            series: FxHashMap::default(),
            owner: String::new(),
            is_sparse: format == Format::Wandb,
            headers: 0,
            rows: 0,
            misfits: (0, 0),
        };
        Ok((format, table))
    }

    /// Handles a line that is not a data row.
    fn skip_line(&mut self, line: Line, into: &mut Collector) -> Result<()> {
        let is_same = |(cell, name): (&str, &String)| cell.eq_ignore_ascii_case(name);
        let is_header = |row: &Vec<String>| self.cells.has_width(row.len()) && self.cells.iter().zip(row).all(is_same);
        let is_name = |cell: &str| self.sizes.iter().any(|(_, size)| size.name.eq_ignore_ascii_case(cell));
        if self.layout.header_rows.iter().any(is_header) {
            self.headers += 1;
        } else if !line.may_be_cut && self.cells.len() > 1 && self.cells.iter().any(is_name) && self.rows > 0 {
            bail!("line {} is a second header with different columns. Split the file there", line.number);
        } else if self.cells.iter().any(|cell| !cell.is_empty()) {
            if self.cells.iter().filter(|cell| any_quantity(cell).is_some()).count() * 2 >= self.cells.len() {
                self.misfits = (self.misfits.0 + 1, if self.misfits.0 == 0 { line.number } else { self.misfits.1 });
            }
            into.skip("outside the table", line);
        }
        Ok(())
    }

    fn is_data(&self) -> bool {
        let starts_as_number = |(at, _): &(usize, _)| self.cells.get(*at).starts_with(|c: char| c.is_ascii_digit());
        let has_numbers =
            || self.sizes.iter().any(starts_as_number) || self.cells.iter().any(|c| any_quantity(c).is_some());
        self.cells.has_width(self.layout.width) && has_numbers() && !is_any(self.cells.get(0), &SUMMARY_ROWS)
    }
}

impl Reader for TableReader {
    fn read(&mut self, line: Line, into: &mut Collector) -> Result<()> {
        self.cells.split(line.text);
        if line.number < self.layout.header_line {
            if self.cells.iter().any(|cell| !cell.is_empty()) {
                into.skip("above the header", line);
            }
            return Ok(());
        }
        let place = if self.is_data() { self.axes.place(&self.cells, self.headers) } else { Ok(None) };
        let Some(place) = place.with_context(|| format!("line {}", line.number))? else {
            return self.skip_line(line, into);
        };
        self.rows += 1;
        if self.owners.is_missing(&self.cells) {
            into.skip(MISSING, line);
            return Ok(());
        }
        self.owners.name(&self.cells, &mut self.owner);
        let ids = match self.series.get(&self.owner) {
            Some(ids) => ids,
            None if line.may_be_cut && self.rows > 1 => {
                into.skip(CUT, line);
                return Ok(());
            }
            None if self.sizes.is_empty() => return Ok(()),
            None => {
                let open =
                    |(_, size): &(_, Column)| into.open(&size.name, &self.owner, &size.meaning, self.axes.axis());
                let ids = self.sizes.iter().map(open).collect::<Result<_>>()?;
                self.series.entry(self.owner.clone()).or_insert(ids)
            }
        };
        for ((at, size), &id) in self.sizes.iter().zip(ids) {
            let cell = self.cells.get(*at);
            // Only the last cell of a line can be truncated.
            let line = Line { may_be_cut: line.may_be_cut && at + 1 == self.cells.len(), ..line };
            match quantity(cell, size.decimal) {
                Some(quantity) => into.add(id, quantity, place, line)?,
                None if cell.is_empty() && self.is_sparse => {}
                None if is_missing(cell) => into.skip(MISSING, line),
                None => into.skip_value(id, line),
            }
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        let (misfits, first_line) = self.misfits;
        if misfits > 2 && misfits * 4 > self.rows {
            bail!(
                "{} rows, from line {first_line} on, do not fit its {} columns or have no iteration or time that can be \
                 read. Check for a separator inside the numbers, or choose the iteration or time column with --x",
                units::count(misfits),
                self.layout.width
            );
        }
        Ok(())
    }
}
