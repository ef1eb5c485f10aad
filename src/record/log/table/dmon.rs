//! `nvidia-smi dmon` and `pmon`: a line of names, a line of units, and aligned columns.

use super::column::{Column, Role};
use crate::model::Layer;
use crate::record::log::Format;
use crate::record::log::meaning::{Meaning, NO_SIZE};
use crate::record::log::unit::Unit;

pub fn is_units(row: &[String]) -> bool {
    row.iter().any(|cell| cell.eq_ignore_ascii_case("Idx")) && row.iter().any(|cell| Unit::parse(cell).is_some())
}

pub fn adopt(columns: &mut [Column]) -> Option<Format> {
    let is_gpu = |column: &Column| column.words.is(&["gpu_idx", "gpu"]);
    columns.iter().find(|column| is_gpu(column))?;
    columns.iter().find(|column| column.words.has(&["fb", "sm", "pwr"]))?;
    for column in columns {
        match () {
            _ if is_gpu(column) => column.role = Role::Owner("GPU"),
            _ if column.words.has(&["pid"]) => column.role = Role::Owner("pid"),
            _ if column.words.has(&["fb"]) => column.meaning = Meaning::in_mib(Layer::DeviceDriver),
            _ => {
                column.meaning.objection = column.meaning.objection.or(Some(NO_SIZE));
                column.meaning.is_binary = true;
            }
        }
    }
    Some(Format::Dmon)
}
