//! `nvidia-smi --query-gpu` and `--query-compute-apps`, with `--format=csv`.

use super::column::{Column, Role};
use crate::model::Layer;
use crate::record::log::Format;
use crate::record::log::meaning::{Meaning, NO_SIZE};

fn is_used_memory(column: &Column) -> bool {
    let name = column.name.to_lowercase();
    let field = name.split([' ', '[']).next().unwrap_or_default();
    // A user's own table may have a `used_memory` column too, but without `[MiB]`.
    matches!(field, "memory.used" | "used_gpu_memory")
        || name == "used_memory [mib]"
        || column.words.is(&["used_gpu_memory_mib"])
}

pub fn adopt(columns: &mut [Column]) -> Option<Format> {
    let is_field =
        |column: &Column| ["memory.", "utilization."].iter().any(|s| column.name.to_lowercase().starts_with(s));
    columns.iter().find(|column| is_used_memory(column) || is_field(column) && column.name.contains('['))?;
    let names_gpu = ["index", "pci_bus_id", "gpu_bus_id", "uuid", "gpu_uuid", "serial", "gpu_serial"];
    let gpu = names_gpu.iter().find_map(|name| columns.iter().position(|column| column.words.is(&[name])));
    for (at, column) in columns.iter_mut().enumerate() {
        let mut size = Meaning::in_mib(Layer::DeviceDriver);
        size.unit = column.meaning.unit.or(size.unit);
        match () {
            _ if gpu == Some(at) => column.role = Role::Owner("GPU"),
            _ if column.words.is(&names_gpu) => column.role = Role::Ignored,
            _ if is_used_memory(column) => column.meaning = size,
            _ if column.words.has(&["reserved"]) => column.meaning = size.unjudged("the driver's own reserve"),
            _ => column.meaning.objection = column.meaning.objection.or(Some(NO_SIZE)),
        }
    }
    Some(Format::NvidiaSmi)
}
