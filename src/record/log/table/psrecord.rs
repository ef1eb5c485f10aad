//! `psrecord --log`, as aligned columns or CSV. Its MB are MiB.

use super::column::Column;
use crate::model::Layer;
use crate::record::log::meaning::{Meaning, NO_SIZE};
use crate::record::log::{Format, is_any};

/// The words of an aligned header as names: `Elapsed time`, `Read count` and `Real (MB)` are one each.
pub fn aligned_names(words: &[String]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for word in words {
        let is_first_half = |name: &str| is_any(name, &["elapsed", "read", "write"]);
        let is_second_half = is_any(word, &["time", "count", "bytes"]);
        match names.last_mut() {
            Some(name) if word.starts_with(['(', '[']) || is_first_half(name) && is_second_half => {
                *name += &format!(" {word}")
            }
            _ => names.push(word.clone()),
        }
    }
    names
}

pub fn adopt(columns: &mut [Column]) -> Option<Format> {
    let is_real = |column: &Column| column.words.is(&["real_mb", "mem_real"]);
    columns.iter().find(|column| is_real(column))?;
    for column in columns {
        let size = Meaning::in_mib(Layer::Resident);
        match () {
            _ if is_real(column) => column.meaning = size,
            _ if column.words.has(&["virtual"]) => {
                column.meaning = Meaning { layer: None, ..size }.unjudged("address space")
            }
            _ => column.meaning.objection = column.meaning.objection.or(Some(NO_SIZE)),
        }
    }
    Some(Format::Psrecord)
}
