//! What the page and the plots need from a recording. It is small enough to keep for every case of a run.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::judge::select::sites::{all_site_curves, sum};
use crate::judge::{Allocation, CaseSummary};
use crate::model::{Layer, Point, SiteName, Status, Verdict};
use crate::recording::{CaseEntry, Recording};
use crate::report::chart::{PALETTE_SIZE, Trace, Traces, traces};

/// The profiler's name for the autograd engine's work around a backward node. That time is added to the node.
const ENGINE_PREFIX: &str = "autograd::engine::evaluate_function: ";

#[derive(Clone, Copy)]
pub struct CaseView<'a> {
    pub summary: &'a CaseSummary,
    pub detail: &'a Detail,
}

pub struct Detail {
    pub entry: CaseEntry,
    pub is_watched: bool,
    pub params: IndexMap<String, String>,
    pub traces: Traces,
    /// By file and line. The scenario's own file has an empty name.
    pub lines: BTreeMap<(String, u32), LineFigures>,
    /// The curves of the lines that hold most, each with its name.
    pub by_line: Vec<(String, Trace)>,
    /// Longest first.
    pub kernels: Vec<Kernel>,
}

/// What one source line allocated, summed over the live layers, and the time it took.
#[derive(Default)]
pub struct LineFigures {
    /// Bytes per step of the case's axis.
    pub growth: f64,
    pub live_bytes: i64,
    pub seconds: f64,
    /// The line's code, for a watched program.
    pub quote: Option<String>,
}

/// One kernel's calls from one line, per iteration.
#[derive(Default)]
pub struct Kernel {
    pub name: String,
    pub line: u32,
    pub calls: f64,
    pub self_seconds: f64,
    pub total_seconds: f64,
}

impl CaseView<'_> {
    /// Whether the page draws its curves.
    pub fn is_charted(self) -> bool {
        self.summary.memory.verdict.is_some() && !self.detail.traces.is_empty()
    }

    pub fn leak_rate(self) -> Option<String> {
        let memory = &self.summary.memory;
        Some(self.summary.axis.short_rate(memory.trend().rate.filter(|_| memory.verdict == Some(Verdict::Leak))?))
    }

    /// The result in a few words, for a legend.
    pub fn outcome(self) -> String {
        let so_far = if self.summary.status == Status::Failed { " so far" } else { "" };
        match (self.summary.memory.verdict, self.summary.memory.layer(), self.leak_rate()) {
            (_, Some(layer), Some(rate)) => format!("leak in {layer}{so_far}, {rate}"),
            (Some(Verdict::Plateau), Some(layer), _) => format!("plateau in {layer}{so_far}"),
            (Some(verdict), ..) => format!("{verdict}{so_far}"),
            (None, ..) => "skipped".into(),
        }
    }
}

impl Detail {
    pub fn new(entry: &CaseEntry, case: &CaseSummary, recording: &Recording) -> Detail {
        Detail {
            entry: entry.clone(),
            is_watched: recording.facts.watched.is_some(),
            params: recording.facts.params.clone(),
            traces: traces(case, recording),
            lines: lines(recording, &case.memory.allocated_at),
            by_line: by_line(recording),
            kernels: kernels(recording),
        }
    }
}

fn profiled_iterations(recording: &Recording) -> f64 {
    recording.facts.profiled_iterations.unwrap_or(1).max(1) as f64
}

/// Without debug information, a function stands in for a file.
fn key(name: &SiteName) -> (String, u32) {
    match name.line == 0 && !name.function.is_empty() {
        true => (format!("{} in {}", name.function, name.file), 0),
        false => (name.file.clone(), name.line),
    }
}

pub fn label(file: &str, line: u32) -> String {
    if line == 0 { file.into() } else { format!("{file}:{line}") }
}

fn lines(recording: &Recording, growth: &[Allocation]) -> BTreeMap<(String, u32), LineFigures> {
    let (memory, mut lines) = (&recording.memory, BTreeMap::<_, LineFigures>::new());
    let at_end: BTreeMap<_, _> = memory.site_changes.iter().map(|(_, site, live)| (site, live)).collect();
    for (site, name) in &memory.sites {
        let figures = lines.entry(key(name)).or_default();
        let own = growth.iter().filter(|allocation| allocation.growth.site == *site);
        figures.growth += own.map(|allocation| allocation.growth.bytes_per_iteration).sum::<f64>();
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

fn by_line(recording: &Recording) -> Vec<(String, Trace)> {
    let mut lines = BTreeMap::<_, Vec<Vec<Point>>>::new();
    for layer in Layer::ALL.into_iter().filter(|layer| layer.is_live()) {
        for (site, points) in all_site_curves(&recording.memory, layer) {
            let Some(name) = recording.memory.sites.get(&site) else { continue };
            lines.entry(key(name)).or_default().push(points);
        }
    }
    let highest = |points: &[Point]| points.iter().map(|point| point.bytes as i64).max().unwrap_or(0);
    let mut curves = Vec::from_iter(lines.into_iter().filter_map(|(place, curves)| Some((place, sum(&curves)?))));
    curves.retain(|((file, line), points)| (*line != 0 || !file.is_empty()) && highest(points) > 0);
    curves.sort_by_key(|(_, points)| -highest(points));
    let trace = |((file, line), points): ((String, u32), Vec<Point>)| {
        let name = if file.is_empty() { format!("line {line}") } else { label(&file, line) };
        (name, Trace::new(&points, None, recording.facts.axis()))
    };
    curves.into_iter().take(PALETTE_SIZE).map(trace).collect()
}

fn kernels(recording: &Recording) -> Vec<Kernel> {
    let (iterations, mut kernels) = (profiled_iterations(recording), IndexMap::new());
    for time in &recording.kernels {
        let (name, line) = (time.kernel.strip_prefix(ENGINE_PREFIX).unwrap_or(&time.kernel), time.line);
        let kernel =
            kernels.entry((name, line)).or_insert_with(|| Kernel { name: name.into(), line, ..Kernel::default() });
        kernel.self_seconds += time.own_seconds() / iterations;
        // The engine's entry encloses the node's own, so adding these would count the node twice.
        kernel.calls = kernel.calls.max(time.calls as f64 / iterations);
        kernel.total_seconds =
            kernel.total_seconds.max(time.device_total_seconds.unwrap_or(time.total_seconds) / iterations);
    }
    kernels.sort_by(|_, a, _, b| b.self_seconds.total_cmp(&a.self_seconds));
    kernels.into_values().collect()
}
