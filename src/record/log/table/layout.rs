//! Finds a table in the first lines of a log: its separator, its header and its first rows.

use std::cmp::Reverse;

use super::cells::{Cells, Separator};
use super::column::{Column, Role};
use super::{dmon, psrecord};
use crate::record::log::Options;
use crate::record::log::clock::is_time;
use crate::record::log::lines::HeadLine;
use crate::record::log::number::{any_quantity, is_missing};
use crate::record::log::unit::Unit;

const SEPARATORS: [Separator; 5] =
    [Separator::Byte(b'\t'), Separator::Byte(b';'), Separator::Byte(b','), Separator::Byte(b'|'), Separator::Spaces];
/// How many lines without numbers are tried as the header.
const MAX_CANDIDATES: usize = 40;

type Row = Vec<String>;

pub struct Layout {
    pub separator: Separator,
    /// Empty if there is no header.
    pub names: Vec<String>,
    /// The lines of names and units, as cells.
    pub header_rows: Vec<Row>,
    /// The number of the header's line; 0 if there is none.
    pub header_line: u64,
    pub width: usize,
    /// Never empty.
    pub rows: Vec<Row>,
}

fn is_value(cell: &str) -> bool {
    any_quantity(cell).is_some() || is_time(cell)
}

/// Without the empty cells at its end.
fn width(row: &[String]) -> usize {
    row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

struct Split {
    number: u64,
    cells: Row,
    values: usize,
    is_data: bool,
}

impl Split {
    fn new(line: &HeadLine, cells: &mut Cells, separator: Separator) -> Split {
        cells.split(&line.text);
        let values = cells.iter().filter(|cell| is_value(cell)).count();
        let is_labelled = |cell: &str| {
            let labelled = cell.split_once([':', '=']).map(|(_, value)| value.trim_ascii());
            !is_value(cell)
                && labelled
                    .is_some_and(|value| value.is_empty() || any_quantity(value).is_some_and(|q| q.unit.is_some()))
        };
        let gaps = cells.iter().filter(|cell| is_missing(cell)).count();
        let is_prose = separator == Separator::Spaces && (values + gaps) * 2 <= cells.len();
        let is_data = values > 0 && !is_prose && !cells.iter().any(is_labelled);
        Split { number: line.number, cells: cells.iter().map(Into::into).collect(), values, is_data }
    }

    fn fits(&self, columns: usize) -> bool {
        self.is_data && self.cells.len() >= columns && width(&self.cells) <= columns
    }

    fn is_units(&self) -> bool {
        let is_unit = |cell: &String| Unit::parse(cell.trim_matches(['(', ')', '[', ']'])).is_some();
        self.values == 0 && self.cells.iter().any(is_unit)
    }
}

impl Layout {
    pub fn find(head: &[HeadLine], options: &Options) -> Option<Layout> {
        let layouts = SEPARATORS.into_iter().rev().filter_map(|separator| Layout::with(separator, head, options));
        layouts.max_by_key(|layout| {
            (layout.known_names().min(2), layout.has_sizes(), !layout.names.is_empty(), layout.width)
        })
    }

    fn with(separator: Separator, head: &[HeadLine], options: &Options) -> Option<Layout> {
        let mut cells = Cells::new(separator);
        let mut lines: Vec<_> = head.iter().map(|line| Split::new(line, &mut cells, separator)).collect();
        lines.retain(|line| width(&line.cells) > 0);
        let rows = |lines: &[Split], columns: usize| -> Vec<Row> {
            lines.iter().filter(|line| line.fits(columns)).map(|line| line.cells[..columns].to_vec()).collect()
        };
        let with_numbers = |lines: &[Split]| lines.iter().filter(|line| line.values > 0).count();

        let with_header = |at: usize| {
            let (header, below) = (&lines[at], &lines[at + 1..]);
            let mut names = header.cells[..width(&header.cells)].to_vec();
            let mut header_rows = vec![names.clone()];
            if separator == Separator::Spaces {
                names = psrecord::aligned_names(&names);
            }
            if let Some(units) = below.first().filter(|line| line.is_units()) {
                let stated = names.iter_mut().zip(&units.cells).filter(|(_, unit)| !unit.is_empty());
                stated.for_each(|(name, unit)| *name += &format!(" [{}]", unit.trim_matches(['(', ')', '[', ']'])));
                header_rows.push(units.cells[..width(&units.cells)].to_vec());
            }
            let (width, rows) = (names.len(), rows(below, names.len()));
            // A header comes before the rows. Otherwise it is a message in a table that has no header.
            let leads = lines[..at].iter().filter(|line| line.fits(width) && line.values * 2 > width).count() * 2
                < rows.len().min(8);
            let is_table = leads && !rows.is_empty() && rows.len() * 4 >= with_numbers(below);
            is_table.then_some(Layout { separator, names, header_rows, header_line: header.number, width, rows })
        };
        let is_dmon_units = |at: usize| separator == Separator::Spaces && dmon::is_units(&lines[at].cells);
        let candidates =
            (0..lines.len()).filter(|&at| lines[at].values == 0 && !is_dmon_units(at)).take(MAX_CANDIDATES);
        let named = |layout: &Layout| layout.names.iter().filter(|name| !name.is_empty()).count();
        let best = candidates.filter_map(with_header).max_by_key(|layout| {
            (layout.known_names(), named(layout), layout.header_rows.len(), Reverse(layout.header_line))
        });
        if options.header.is_empty() && best.is_some() {
            return best;
        }

        let mut widths: Vec<_> = lines.iter().filter(|line| line.is_data).map(|line| width(&line.cells)).collect();
        widths.sort_unstable();
        let width = if options.header.is_empty() { *widths.get(widths.len() / 2)? } else { options.header.len() };
        let (names, rows) = (options.header.iter().map(|name| name.trim().into()).collect(), rows(&lines, width));
        let layout = Layout { separator, names, header_rows: Vec::new(), header_line: 0, width, rows };
        (layout.rows.len() * 2 > lines.len()).then_some(layout)
    }

    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row[column].as_str())
    }

    pub fn numbers(&self, column: usize) -> Vec<f64> {
        self.cells(column).filter_map(any_quantity).map(|quantity| quantity.value).collect()
    }

    pub fn has_numbers(&self, column: usize) -> bool {
        self.cells(column).any(|cell| any_quantity(cell).is_some())
    }

    /// The unit that most of the column's cells state.
    pub fn unit_in_cells(&self, column: usize) -> Option<Unit> {
        let quantities = || self.cells(column).filter_map(any_quantity);
        let units = || quantities().filter_map(|quantity| quantity.unit);
        units().next().filter(|_| units().count() * 2 > quantities().count())
    }

    fn known_names(&self) -> usize {
        self.names.iter().filter(|name| Column::named(name, None).is_known()).count()
    }

    pub fn has_sizes(&self) -> bool {
        (0..self.width).any(|at| {
            let column = Column::named(self.names.get(at).map_or("", String::as_str), self.unit_in_cells(at));
            column.role == Role::Value && column.meaning.objection.is_none() && self.has_numbers(at)
        })
    }
}
