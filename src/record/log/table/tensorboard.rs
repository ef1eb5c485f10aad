//! A scalar downloaded from TensorBoard: `Wall time,Step,Value`. It names neither metric nor unit.

use super::column::Column;
use crate::record::log::Format;
use crate::record::log::meaning::Meaning;

pub fn adopt(columns: &mut [Column]) -> Option<Format> {
    columns.iter().find(|column| column.words.is(&["wall_time"]))?;
    columns.iter_mut().find(|column| column.words.is(&["value"]))?.meaning = Meaning::default();
    Some(Format::Tensorboard)
}
