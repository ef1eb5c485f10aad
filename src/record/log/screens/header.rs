//! What the columns of a table on a screen mean, and which field of a row is in each.

use super::fields::Panes;
use crate::model::Layer;
use crate::record::log::meaning::{Meaning, NO_SIZE};
use crate::record::log::number::{Decimal, Quantity, quantity};
use crate::record::log::unit::Unit;

const WITH_PAGE_CACHE: &str = "includes the page cache";
const OF_THE_SYSTEM: &str = "the system's own buffers and caches";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A number that says whose row it is, with the word to put before it.
    Id(&'static str),
    /// A container's name, which says the same.
    Name,
    /// A process's command. It may have spaces in it.
    Command,
    Value,
}

pub struct Column {
    pub name: String,
    pub meaning: Meaning,
    role: Role,
    pane: usize,
    index: usize,
}

/// One line of column names.
pub struct Header {
    columns: Vec<Column>,
    /// The number of columns in each pane.
    widths: Vec<usize>,
}

/// A line that fits a header.
pub struct Row<'a> {
    /// Such as `GPU 0, pid 4100`. It is empty in a line that goes on with the row above.
    pub owner: String,
    pub command: Option<&'a str>,
    /// Where the line states one for all its cells.
    pub unit: Option<Unit>,
    pub cells: Vec<(&'a Column, &'a str)>,
}

/// Screens never group thousands, so a comma is a decimal mark. In `300MiB / 4GiB` the second size is the limit.
pub fn size(cell: &str) -> Option<Quantity> {
    let used = cell.split('/').next()?.trim_ascii();
    quantity(used, if used.contains(',') { Decimal::Comma } else { Decimal::Point })
}

fn role(name: &str) -> Role {
    match name {
        "GPU" => Role::Id("GPU"),
        "GI" => Role::Id("instance"),
        "PID" | "TGID" => Role::Id("pid"),
        "NAME" | "CONTAINER" | "CONTAINER ID" | "POD" => Role::Name,
        "COMMAND" | "Command" | "CMD" | "Process name" => Role::Command,
        _ => Role::Value,
    }
}

/// `has` tells whether the same header has one of some names. Only those that identify a tool make a size.
fn meaning(name: &str, has: impl Fn(&[&str]) -> bool) -> Meaning {
    let size = |layer, unit| Meaning { layer, unit, names_memory: true, ..Meaning::default() };
    let in_kib = Some(Unit::Binary(1));
    match name {
        "RES" | "RSS" if has(&["PID", "TGID"]) && has(&["%MEM", "COMMAND", "CMD"]) => {
            size(Some(Layer::Resident), in_kib)
        }
        "VIRT" | "VSZ" => size(None, in_kib).unjudged("address space"),
        "Memory-Usage" | "Shared Memory-Usage" | "GPU Memory" => size(Some(Layer::DeviceDriver), None),
        "Usage" if has(&["Process name"]) => size(Some(Layer::DeviceDriver), None),
        "MEM USAGE / LIMIT" | "MEM USAGE" | "MEMORY(bytes)" => size(None, None),
        _ if has(&["used"]) && has(&["free"]) => match (name, Meaning::of(name).objection) {
            ("used" | "shared", _) if has(&["buffers", "buff"]) && !has(&["available"]) => {
                size(None, None).unjudged(WITH_PAGE_CACHE)
            }
            ("used" | "shared", _) => size(None, None),
            (_, objection) => size(None, None).unjudged(objection.unwrap_or(OF_THE_SYSTEM)),
        },
        _ => Meaning::default().unjudged(NO_SIZE),
    }
}

impl Header {
    /// `None` unless these are names, of which one is known.
    pub fn of(panes: &Panes) -> Option<Header> {
        let names = || panes.iter().flatten();
        if names().any(|name| name.starts_with(|c: char| c.is_ascii_digit())) {
            return None;
        }
        let has = |wanted: &[&str]| names().any(|name| wanted.contains(name));
        let mut columns = Vec::new();
        for (pane, names) in panes.iter().enumerate() {
            for (index, name) in names.iter().enumerate() {
                let role = if name.starts_with("CONTAINER") && has(&["NAME"]) { Role::Value } else { role(name) };
                let (meaning, name) = (meaning(name, has), name.trim_end_matches(" / LIMIT").into());
                columns.push(Column { name, meaning, role, pane, index });
            }
        }
        let is_id = |column: &Column| column.role == Role::Id("pid") || panes.len() > 1 && column.name == "GPU";
        let is_known = columns.iter().any(|column| column.meaning.names_memory || is_id(column));
        is_known.then(|| Header { columns, widths: panes.iter().map(Vec::len).collect() })
    }

    /// Whether its rows start with a label, as `free`'s do, since no column says whose they are.
    pub fn has_labelled_rows(&self) -> bool {
        self.columns.iter().any(|column| column.name == "used")
    }

    /// Counted from the right if a command comes before it.
    fn cell<'a>(&self, column: &Column, panes: &Panes<'a>) -> Option<&'a str> {
        let (fields, width) = (panes.get(column.pane)?, self.widths[column.pane]);
        let is_before = |other: &Column| other.pane == column.pane && other.index < column.index;
        let follows_command = self.columns.iter().any(|other| other.role == Role::Command && is_before(other));
        fields.get(column.index + if follows_command { fields.len().checked_sub(width)? } else { 0 }).copied()
    }

    pub fn row<'a>(&'a self, panes: &Panes<'a>) -> Option<Row<'a>> {
        let is_whole = self.widths.len() > 1 || self.has_labelled_rows() || panes[0].len() >= self.widths[0];
        if panes.len() < self.widths.len() || !is_whole {
            return None;
        }
        let (mut owners, mut command, mut cells) = (Vec::new(), None, Vec::new());
        for column in &self.columns {
            match (column.role, self.cell(column, panes)) {
                (Role::Id("instance"), Some("N/A")) | (Role::Value, None) => {}
                (Role::Id(word), cell) => owners.push(format!("{word} {}", cell?.parse::<u32>().ok()?)),
                (Role::Name, cell) => owners.push(cell?.into()),
                // The row has slipped against its header.
                (Role::Command, Some(cell)) if size(cell).is_some() => return None,
                (Role::Command, cell) => command = cell,
                (Role::Value, Some(cell)) => cells.push((column, cell)),
            }
        }
        // top cuts a number that is too wide, and marks it with a `+`.
        let is_number = |cell: &str| size(cell.trim_end_matches('+')).is_some();
        let mut sizes = self.columns.iter().filter(|column| column.meaning.objection.is_none());
        let fits = |column: &Column| self.cell(column, panes).is_some_and(is_number);
        sizes.next().is_none_or(fits).then(|| Row { owner: owners.join(", "), command, unit: None, cells })
    }
}
