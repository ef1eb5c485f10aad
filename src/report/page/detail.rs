//! What the page needs of one recording, small enough to keep for every case of a run.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::judge::{Allocation, CaseSummary};
use crate::model::{Axis, Layer, Placement};
use crate::recording::{CaseEntry, Recording};
use crate::report::curve::{Trace, traces};
use crate::report::plot::backward_node;

pub struct Detail {
    pub entry: CaseEntry,
    pub axis: Axis,
    pub is_simulated: bool,
    pub is_watched: bool,
    pub params: IndexMap<String, String>,
    pub traces: BTreeMap<Layer, Trace>,
    /// By file and line. The scenario's own file has no name.
    pub lines: BTreeMap<(String, u32), LineFigures>,
    /// Longest first.
    pub kernels: Vec<Kernel>,
}

/// Bytes are those of all live layers together.
#[derive(Default)]
pub struct LineFigures {
    /// For each of the recording's iterations.
    pub growth: f64,
    pub live_bytes: i64,
    pub seconds: f64,
    /// Its code, if it is of a watched program.
    pub quote: Option<String>,
}

/// As called from one line, for each iteration.
#[derive(Default)]
pub struct Kernel {
    pub name: String,
    pub line: u32,
    pub calls: f64,
    pub self_seconds: f64,
    pub total_seconds: f64,
}

impl Detail {
    pub fn new(entry: &CaseEntry, case: &CaseSummary, recording: &Recording) -> Detail {
        let (facts, axis) = (&recording.facts, recording.facts.axis());
        Detail {
            entry: entry.clone(),
            axis,
            is_simulated: facts.device == Placement::Simulated,
            is_watched: facts.watched.is_some(),
            params: facts.params.clone(),
            traces: traces(case, recording),
            lines: lines(recording, &case.memory.allocated_at),
            kernels: kernels(recording),
        }
    }
}

fn profiled_iterations(recording: &Recording) -> f64 {
    recording.facts.profiled_iterations.unwrap_or(1).max(1) as f64
}

fn lines(recording: &Recording, growth: &[Allocation]) -> BTreeMap<(String, u32), LineFigures> {
    let (memory, mut lines) = (&recording.memory, BTreeMap::<_, LineFigures>::new());
    let at_end: BTreeMap<_, _> = memory.site_changes.iter().map(|(_, site, live)| (site, live)).collect();
    for (site, name) in &memory.sites {
        let figures = lines.entry((name.file.clone(), name.line)).or_default();
        figures.growth += growth
            .iter()
            .map(|at| at.growth)
            .filter(|own| own.site == *site)
            .map(|own| own.bytes_per_iteration)
            .sum::<f64>();
        figures.live_bytes += at_end.get(site).map_or(0, |live| live.tensor + live.heap + live.device_tensor);
        let quote = recording.facts.watched.as_ref().and_then(|watched| watched.quotes.get(site));
        figures.quote = figures.quote.take().or(quote.cloned());
    }
    for statement in &recording.statements {
        lines.entry((String::new(), statement.line)).or_default().seconds +=
            statement.self_seconds / profiled_iterations(recording);
    }
    lines.retain(|_, figures| figures.growth > 0.0 || figures.live_bytes > 0 || figures.seconds > 0.0);
    lines
}

fn kernels(recording: &Recording) -> Vec<Kernel> {
    let (iterations, mut kernels) = (profiled_iterations(recording), IndexMap::new());
    for time in &recording.kernels {
        let (name, line) = (backward_node(&time.kernel).unwrap_or(&time.kernel), time.line);
        let kernel =
            kernels.entry((name, line)).or_insert_with(|| Kernel { name: name.into(), line, ..Kernel::default() });
        kernel.self_seconds += time.own_seconds() / iterations;
        // The engine's share of a backward node encloses the node, so those two do not add up.
        kernel.calls = kernel.calls.max(time.calls as f64 / iterations);
        kernel.total_seconds =
            kernel.total_seconds.max(time.device_total_seconds.unwrap_or(time.total_seconds) / iterations);
    }
    kernels.sort_by(|_, a, _, b| b.self_seconds.total_cmp(&a.self_seconds));
    kernels.into_values().collect()
}
