//! What the page needs of one recording, small enough to keep for every case of a run.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::finding::{Assessment, assess};
use crate::recording::{CaseEntry, Growth, Recording};
use crate::report::CaseSummary;
use crate::report::curve::Trace;
use crate::report::plot::backward_node;
use crate::scenario::Placement;
use crate::units::Beat;
use crate::verdict::{Layer, Point, Trend};

pub struct Detail {
    pub entry: CaseEntry,
    pub beat: Beat,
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
        let (facts, beat) = (&recording.facts, recording.facts.beat());
        let (mut traces, mut growing) = (BTreeMap::new(), Vec::new());
        if case.memory.verdict.is_some() {
            let curves = recording.curves();
            let Assessment { judgement, growth } = assess(recording, &curves);
            let trace = |(layer, points): (&Layer, &Vec<Point>)| {
                // The driver's figure is judged without the allocator's, but drawn with it.
                let drawn = |trend: &Trend| Trend { rate: case.memory.growth.get(layer).copied(), ..trend.clone() };
                (*layer, Trace::new(points, judgement.trends.get(layer).map(drawn).as_ref(), beat))
            };
            (traces, growing) = (curves.iter().map(trace).collect(), growth);
        }
        Detail {
            entry: entry.clone(),
            beat,
            is_simulated: facts.device == Placement::Simulated,
            is_watched: facts.watched.is_some(),
            params: facts.params.clone(),
            traces,
            lines: lines(recording, &growing),
            kernels: kernels(recording),
        }
    }
}

fn profiled_iterations(recording: &Recording) -> f64 {
    recording.facts.profiled_iterations.unwrap_or(1).max(1) as f64
}

fn lines(recording: &Recording, growth: &[Growth]) -> BTreeMap<(String, u32), LineFigures> {
    let (memory, mut lines) = (&recording.memory, BTreeMap::<_, LineFigures>::new());
    let at_end: BTreeMap<_, _> = memory.site_changes.iter().map(|(_, site, live)| (site, live)).collect();
    for (site, name) in &memory.sites {
        let figures = lines.entry((name.file.clone(), name.line)).or_default();
        figures.growth += growth.iter().filter(|own| own.site == *site).map(|own| own.bytes_per_iteration).sum::<f64>();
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
