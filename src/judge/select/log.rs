//! Selects from one series of a log. A log says less about itself than a recording does, so this
//! also lists the other ways in which its numbers could be read.

use super::{Curve, Selection};
use crate::model::{Layer, Point, Precision};
use crate::recording::{Curves, LogSample, Series};
use crate::util::units;

const MIB: f64 = 1024.0 * 1024.0;

/// What a PyTorch program's memory peaks at, which leaves few units that a bare number can be in.
const LIKELY_PEAK_BYTES: std::ops::RangeInclusive<f64> = 16.0 * MIB..=256.0 * 1024.0 * MIB;

/// A percentage is judged as if of a 16 GiB device.
const BYTES_PER_PERCENT: f64 = 16.0 * 1024.0 * MIB / 100.0;

/// A climb that takes this share of a log is more than one of many rises and falls.
const LONG_CLIMB: f64 = 0.3;

/// Peaks are taken from this many blocks.
const PEAK_BLOCKS: usize = 24;

impl Selection {
    /// With the bytes that one of the series' values is taken to stand for.
    pub fn of_series(series: &Series, all: &[Series]) -> (Selection, f64) {
        let (scales, subject) = (scales(series), series.layer.unwrap_or(Layer::Resident));
        let precision = if series.is_exact && series.has_unit { Precision::Exact } else { Precision::Noisy };
        let curve = |samples: &[LogSample], scale: f64| Curve {
            points: points(samples, scale),
            precision,
            resolution: series.resolution * scale,
            process_bytes: series.peak() * scale,
        };
        let mut selection = Selection::of_layers(layers_within(series, all));
        selection.curves.insert(subject, curve(&series.samples, scales[0]));
        (selection.subject, selection.flaw) = (Some(subject), series.flaw.clone());
        if !series.has_unit && !series.is_percentage {
            let in_unit = |&scale: &f64| (units::byte_unit(scale).0, curve(&series.samples, scale));
            selection.units = scales.iter().map(in_unit).collect();
        }

        // A program that leaks, ends and is started again looks like a few harmless rises and falls.
        for climb in long_climbs(series) {
            let (from, until) = (climb[0].at.floor(), (climb[climb.len() - 1].at * 1000.0).ceil() / 1000.0);
            let why = format!(
                "it climbs for much of the log, but also drops at once, which may be a release or the end of a run. \
                 `--from {from} --until {until}` judges the climb alone"
            );
            selection.suspicions.push((why, curve(climb, scales[0])));
        }
        // Where two GPUs or ranks share a series, the low points are those of the smaller, and hide the other's leak.
        let why = "its low points are level, but its peaks keep rising. If its samples are of several GPUs or ranks, \
                   label each, or name the column that tells them apart with --by";
        selection.suspicions.push((why.into(), curve(&peaks(series), scales[0])));
        if !series.names_memory {
            let why = "it falls steadily, and its name does not say whether it is used or free memory";
            selection
                .suspicions
                .push((why.into(), Curve::of(Layer::Resident, points(&series.samples, -scales[0]), f64::MAX)));
        }
        (selection, scales[0])
    }

    pub fn note_on_units(&self) -> Option<String> {
        let names = Vec::from_iter(self.units.iter().map(|(name, _)| *name)).join(" and as ");
        (!self.units.is_empty()).then(|| {
            format!(
                "The log gives no unit, so figures are in its own numbers. They were judged as {names}, by their size. \
                 Pass --unit for figures in bytes."
            )
        })
    }
}

/// The bytes that one of its values may stand for. Never empty.
fn scales(series: &Series) -> Vec<f64> {
    if series.has_unit {
        return vec![1.0];
    }
    if series.is_percentage {
        return vec![BYTES_PER_PERCENT];
    }
    let (peak, units) = (series.peak(), [1.0, 1024.0, MIB, 1024.0 * MIB]);
    let likely: Vec<_> = units.into_iter().filter(|unit| LIKELY_PEAK_BYTES.contains(&(peak * unit))).collect();
    if likely.is_empty() { vec![if peak > 1.0 { units[0] } else { units[3] }] } else { likely }
}

fn points(samples: &[LogSample], scale: f64) -> Vec<Point> {
    samples.iter().map(|sample| Point { at: sample.at, bytes: sample.value * scale }).collect()
}

/// The log's exact series that `outer` holds. Beside them, it is held to the same rule as in a run.
fn layers_within(outer: &Series, all: &[Series]) -> Curves {
    let layer = outer.layer.filter(|layer| matches!(layer, Layer::Resident | Layer::DeviceReserved));
    let Some(layer) = layer.filter(|_| outer.has_unit && !outer.axis.is_time()) else { return Curves::new() };
    let is_sibling = |series: &&Series| {
        series.has_unit && series.is_exact && (&series.owner, series.run) == (&outer.owner, outer.run)
    };
    let curves = all.iter().filter(is_sibling).filter_map(|series| Some((series.layer?, points(&series.samples, 1.0))));
    curves.filter(|(live, _)| live.is_on_device() == layer.is_on_device()).collect()
}

/// The long parts between steep drops.
fn long_climbs(series: &Series) -> impl Iterator<Item = &[LogSample]> {
    let range = series.peak() - series.samples.iter().map(|sample| sample.value).fold(f64::MAX, f64::min);
    let parts = series.samples.chunk_by(move |before, after| before.value - after.value <= range / 4.0);
    parts.filter(|part| {
        part[part.len() - 1].at - part[0].at >= LONG_CLIMB * series.span() && part.len() < series.samples.len()
    })
}

fn peaks(series: &Series) -> Vec<LogSample> {
    let highest = |block: &[LogSample]| {
        let top = block.iter().max_by(|a, b| a.highest.total_cmp(&b.highest))?;
        Some(LogSample { value: top.highest, ..*top })
    };
    series.samples.chunks_exact(series.samples.len().div_ceil(PEAK_BLOCKS).max(2)).filter_map(highest).collect()
}
