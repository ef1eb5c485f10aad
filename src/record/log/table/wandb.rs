//! A chart exported from Weights & Biases: the x axis, then `RUN - METRIC` with `__MIN` and `__MAX` columns.

use super::column::{Column, Role};
use crate::model::Layer;
use crate::record::log::Format;
use crate::record::log::meaning::{Meaning, PERCENTAGE, Words};

fn is_extreme(column: &Column) -> bool {
    let name = column.name.to_lowercase();
    name.ends_with("__min") || name.ends_with("__max")
}

pub fn adopt(columns: &mut [Column]) -> Option<Format> {
    columns.iter().find(|column| is_extreme(column) || column.name.to_lowercase().contains(" - system"))?;
    for column in columns {
        // A run's name says nothing about what was measured.
        let Some((_, metric)) = column.name.rsplit_once(" - ") else { continue };
        let (words, meaning) = (Words::of(metric), Meaning::of(metric).with_values_in(None, metric));
        let is_system = words.has(&["system"]) || words.has(&["memoryallocated", "memoryallocatedbytes"]);
        column.role = Role::Value;
        column.meaning = match () {
            _ if is_extreme(column) => meaning.unjudged("the minimum or maximum of another column"),
            // This is NVML's figure, whatever its name suggests.
            _ if words.has(&["memoryallocatedbytes"]) => {
                Meaning { layer: Some(Layer::DeviceDriver), is_exact: false, ..meaning }
            }
            _ if is_system && meaning.names_memory && meaning.unit.is_none() => Meaning::default().unjudged(PERCENTAGE),
            _ => Meaning { is_binary: is_system, ..meaning },
        };
    }
    Some(Format::Wandb)
}
