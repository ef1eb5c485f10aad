//! A table with no header, such as nvidia-smi's with `noheader`, whose columns are inferred from their cells.

use anyhow::{Result, bail};

use super::column::{Column, Role};
use super::layout::Layout;
use crate::model::Layer;
use crate::record::log::Format;
use crate::record::log::clock::is_time;
use crate::record::log::meaning::{CAPACITY, Meaning};
use crate::record::log::unit::Unit;

/// No machine has more GPUs.
const MAX_GPUS: f64 = 16.0;

fn role(layout: &Layout, at: usize) -> Role {
    let (first, numbers) = (&layout.rows[0][at], layout.numbers(at));
    let is_rising = numbers.is_sorted_by(|a, b| a < b);
    let precedes_name = layout.rows[0].get(at + 1).is_some_and(|next| next.contains("python") || next.starts_with('/'));
    match () {
        _ if layout.unit_in_cells(at).is_some() || layout.width == 1 => Role::Value,
        _ if first.starts_with("GPU-") || first.starts_with("0000") && first.contains(':') => Role::Owner("GPU"),
        _ if numbers.is_empty() && is_time(first) => Role::Time,
        _ if numbers.is_empty() => Role::Value,
        _ if precedes_name => Role::Owner("pid"),
        _ if numbers.iter().all(|number| number.fract() == 0.0 && *number < MAX_GPUS) && is_cycle(&numbers) => {
            Role::Owner("GPU")
        }
        _ if is_rising && numbers[0] > 1e9 => Role::Time,
        _ if is_rising => Role::Iteration,
        _ => Role::Value,
    }
}

/// Whether the numbers repeat, as in 0, 1, 2, 0, 1, 2.
fn is_cycle(numbers: &[f64]) -> bool {
    let period = numbers.iter().skip(1).position(|number| *number == numbers[0]);
    period.is_some() && numbers.windows(2).all(|pair| pair[1] > pair[0] || pair[1] == numbers[0])
}

pub fn columns(layout: &Layout) -> Result<(Format, Vec<Column>)> {
    let is_size = |at: &usize| layout.width == 1 || layout.unit_in_cells(*at).is_some_and(|unit| unit != Unit::Percent);
    let sizes: Vec<_> = (0..layout.width).filter(is_size).collect();
    let is_nvidia_smi =
        sizes.iter().all(|&at| layout.rows[0][at].ends_with(" MiB") && !layout.rows[0][at].contains('.'));
    let values: Vec<_> = sizes.iter().map(|&at| layout.numbers(at)).collect();
    // A card's total memory is the largest size on every row, and repeats with the GPUs.
    let is_total = |own: &Vec<f64>| {
        let is_largest = values.iter().all(|other| own.iter().zip(other).all(|(own, other)| own >= other));
        let repeats =
            (1..=MAX_GPUS as usize).any(|period| own.iter().zip(own.iter().skip(period)).all(|(a, b)| a == b));
        values.len() > 1 && is_largest && repeats
    };
    let in_use: Vec<_> = sizes.iter().zip(&values).filter(|(_, own)| !is_total(own)).map(|(at, _)| *at).collect();
    let [used] = in_use[..] else {
        bail!(
            "no header fits its rows, and the row `{}` does not show which column is the memory in use. Name all {} columns, as in \
             `--header 'timestamp,index,memory.used'` or `--header step,rss_mib`",
            layout.rows[0].join(", "),
            layout.width
        );
    };
    let column = |at: usize| {
        let mut column = Column::named(&format!("column {}", at + 1), layout.unit_in_cells(at));
        column.role = role(layout, at);
        if at == used {
            column.meaning = Meaning { layer: is_nvidia_smi.then_some(Layer::DeviceDriver), ..Meaning::default() };
        } else if sizes.contains(&at) {
            column.meaning.objection = Some(CAPACITY);
        }
        column
    };
    Ok((if is_nvidia_smi { Format::NvidiaSmi } else { Format::Table }, (0..layout.width).map(column).collect()))
}
