//! `summary.json`, which `--json` also prints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::gpu::GpuSummary;
use super::watched::{ProgramSummary, in_seconds};
use crate::finding::after_exit::{self, Missing};
use crate::finding::{Assessment, Evidence, Finding, LateStep, assess, late_step, slight_growth};
use crate::libtorch::Version;
use crate::recording::{Curves, Ending, Gap, Growth, Recording};
use crate::scenario::{Outcome, Placement, Source};
use crate::system::Machine;
use crate::units::Beat;
use crate::verdict::{Judgement, Layer, Point, Verdict};
use crate::worker::messages::Cause;

/// A real program is full of smaller late steps: a first checkpoint, a first evaluation.
const LEAST_WATCHED_STEP: i64 = 4 << 20;

#[derive(Serialize)]
pub struct Summary {
    pub format: u32,
    pub run_dir: String,
    pub cases: Vec<CaseSummary>,
    /// Shards that are missing or unfinished, and runs that are damaged.
    pub gaps: Vec<Gap>,
    /// Of each case that was recorded several times. `cases` holds its latest recording alone.
    pub history: Vec<super::history::History>,
    /// A shard of a matrix that has fewer cases than shards.
    #[serde(skip)]
    pub is_empty_shard: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Measured,
    Skipped,
    Failed,
}

/// A figure that could not be measured is `null` or left out of its map, never 0.
#[derive(Serialize)]
#[serde(remote = "Self")]
pub struct CaseSummary {
    pub scenario: String,
    pub variant: String,
    pub torch: Option<Version>,
    pub build: String,
    pub engine: &'static str,
    pub device: Placement,
    pub status: Status,
    pub cause: Option<Cause>,
    pub reason: Option<String>,
    /// A file of its recording is cut or missing, and `reason` names it.
    pub is_damaged: bool,
    pub iterations: u64,
    /// It had no `iterations`, and ran out of time or memory before its verdict was settled.
    pub budget_spent: bool,
    #[serde(flatten)]
    pub memory: MemorySummary,
    pub gpu: Option<GpuSummary>,
    pub seconds_per_iteration: Option<f64>,
    pub expected: Option<Outcome>,
    pub expectation_met: Option<bool>,
    pub note: Option<String>,
    /// The case's files, below `run_dir`.
    pub folder: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<ProgramSummary>,
}

/// A case that has only a clock is per tick in Rust, and per second in JSON.
impl Serialize for CaseSummary {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Beat::Ticks(tick) = self.beat() else { return CaseSummary::serialize(self, serializer) };
        let per_tick =
            CaseSummary::serialize(self, serde_json::value::Serializer).map_err(serde::ser::Error::custom)?;
        in_seconds(per_tick, tick).serialize(serializer)
    }
}

#[derive(Default, Serialize)]
pub struct MemorySummary {
    pub verdict: Option<Verdict>,
    pub layer: Option<Layer>,
    pub bytes_per_iteration: Option<f64>,
    pub interval_bytes_per_iteration: Option<(f64, f64)>,
    /// The first and last iteration that the rate was measured over.
    pub window: Option<(u64, u64)>,
    pub growth: BTreeMap<Layer, f64>,
    pub detection_limit_bytes_per_iteration: Option<f64>,
    pub peak_bytes: BTreeMap<Layer, i64>,
    pub plateau: Option<PlateauSummary>,
    /// Only beside a flat verdict.
    pub late_step: Option<LateStep>,
    pub doubt: Option<DoubtSummary>,
    pub until_out_of_memory: Option<TimeLeft>,
    pub allocated_at: Vec<Allocation>,
    pub held_by: Vec<HeldBy>,
    pub unreachable_bytes: Option<i64>,
    pub after_exit: Option<Missing>,
    pub findings: Vec<Finding>,
    /// On its way to `ProgramSummary`.
    #[serde(skip)]
    slight_growth: Vec<Allocation>,
}

#[derive(Serialize)]
pub struct PlateauSummary {
    /// The iterations run when it became level.
    pub iteration: u64,
    pub bytes: f64,
    pub bytes_per_iteration_while_filling: f64,
}

#[derive(Serialize)]
pub struct DoubtSummary {
    pub reason: String,
    pub iterations_needed: u64,
}

#[derive(Serialize)]
pub struct TimeLeft {
    pub iterations: u64,
    pub seconds: Option<f64>,
    pub available_bytes: u64,
    pub on_gpu: bool,
}

#[derive(Serialize)]
pub struct Allocation {
    pub file: String,
    pub line: Option<u32>,
    /// Not known in a watched program.
    pub op: Option<String>,
    pub layer: Layer,
    pub bytes_per_iteration: f64,
    pub bytes: i64,
}

#[derive(Serialize)]
pub struct HeldBy {
    pub name: String,
    pub path: String,
    pub line: Option<u32>,
    pub layer: Layer,
    pub bytes: i64,
}

impl CaseSummary {
    pub fn new(
        recording: &Recording,
        curves: &Curves,
        source: &Source,
        machine: &Machine,
        folder: &str,
    ) -> CaseSummary {
        let (facts, stop) = (&recording.facts, recording.stop());
        let has_curve = stop.is_none_or(|stop| !stop.cause.is_skip()) && !curves.is_empty();
        let mut memory =
            if has_curve { MemorySummary::new(recording, curves, source, machine) } else { MemorySummary::default() };
        let watched = facts.watched.as_ref().filter(|_| !facts.is_damaged);
        // A program may end before its first sample.
        memory.verdict = memory.verdict.or(watched.map(|_| Verdict::Inconclusive));
        let slight_growth = std::mem::take(&mut memory.slight_growth);
        let status = match stop {
            None => Status::Measured,
            Some(stop) if stop.cause.is_skip() => Status::Skipped,
            // A leak that fills the GPU has run its course.
            Some(stop) if stop.cause == Cause::DeviceOutOfMemory && memory.verdict == Some(Verdict::Leak) => {
                Status::Measured
            }
            Some(_) => Status::Failed,
        };
        CaseSummary {
            scenario: facts.scenario.clone(),
            variant: facts.variant.clone(),
            torch: facts.torch,
            build: facts.build.clone(),
            engine: if facts.watched.is_some() { "watch" } else { facts.engine.name() },
            device: facts.device,
            status,
            cause: stop.map(|stop| stop.cause),
            reason: stop.map(|stop| match stop.cause {
                Cause::NoLibtorch | Cause::NeedsGpu => stop.diagnostic.message.clone(),
                _ if facts.watched.is_some() || facts.is_damaged => stop.diagnostic.message.clone(),
                _ => stop.diagnostic.one_line(source),
            }),
            is_damaged: facts.is_damaged,
            iterations: facts.iterations,
            budget_spent: matches!(facts.ending, Ending::BudgetSpent),
            seconds_per_iteration: recording.seconds_per_iteration().filter(|_| !facts.is_by_clock()),
            expected: facts.expected,
            expectation_met: facts
                .expected
                .and_then(|expected| super::exit::is_met(expected, &memory, status, facts.device)),
            memory,
            gpu: GpuSummary::new(recording),
            note: facts.note.clone(),
            folder: folder.into(),
            program: watched.map(|watched| ProgramSummary::new(watched, &source.text, slight_growth)),
        }
    }
}

impl MemorySummary {
    fn new(recording: &Recording, curves: &Curves, source: &Source, machine: &Machine) -> MemorySummary {
        let Assessment { judgement, growth } = assess(recording, curves);
        let missing = recording.facts.after_exit.as_ref().map(after_exit::judge);
        let findings =
            Evidence { recording, judgement: &judgement, growth: &growth, missing: missing.as_ref() }.findings();
        let custody = recording.facts.examination.as_ref().and_then(|examination| examination.custody.as_ref());
        let held_by = custody.iter().flat_map(|custody| &custody.holders).map(|holder| HeldBy {
            name: holder.name.clone(),
            path: holder.path.clone(),
            line: holder.line,
            layer: holder.layer,
            bytes: holder.bytes,
        });
        let live = || judgement.trends.iter().filter(|(layer, _)| layer.is_live()).map(|(_, trend)| trend);
        let nothing_grew = live().next().is_some() && live().all(|trend| trend.verdict == Verdict::Flat);
        let peak = |(layer, points): (&Layer, &Vec<Point>)| {
            Some((*layer, points.iter().map(|point| point.bytes as i64).max()?))
        };

        let mut summary = MemorySummary {
            verdict: Some(judgement.verdict),
            layer: judgement.layer,
            growth: judgement.trends.iter().filter_map(|(layer, trend)| Some((*layer, trend.rate?))).collect(),
            peak_bytes: curves.iter().filter_map(peak).collect(),
            until_out_of_memory: time_left(recording, &judgement, machine),
            allocated_at: allocations(recording, &growth, source),
            held_by: held_by.collect(),
            unreachable_bytes: custody
                .map(|custody| custody.unreachable.iter().map(|site| site.bytes).sum())
                .or(nothing_grew.then_some(0)),
            findings,
            slight_growth: allocations(recording, &slight_growth(recording, &judgement), source),
            ..MemorySummary::default()
        };
        // The driver's figure is judged without the allocator's, but grows with it.
        if let Some(reserved) = summary.growth.get(&Layer::DeviceReserved).copied() {
            summary.growth.entry(Layer::DeviceDriver).and_modify(|beyond| *beyond += reserved);
        }
        match judgement.layer.and_then(|layer| judgement.trends.get(&layer)) {
            Some(trend) => {
                summary.bytes_per_iteration = trend.rate;
                summary.interval_bytes_per_iteration = trend.interval;
                summary.window = trend.window.map(|(from, to)| (from as u64, to as u64));
                summary.detection_limit_bytes_per_iteration = trend.detection_limit;
                summary.doubt = trend.doubt.map(|doubt| DoubtSummary {
                    reason: doubt.to_string(),
                    iterations_needed: doubt.iterations_needed(),
                });
                summary.plateau = trend.plateau.map(|plateau| PlateauSummary {
                    iteration: plateau.begins_at as u64 + 1,
                    bytes: plateau.bytes,
                    bytes_per_iteration_while_filling: plateau.fill_rate,
                });
            }
            // Flat: the limit is that of the live layer in which a leak would hide best.
            None => {
                summary.bytes_per_iteration = Some(0.0);
                let is_notable =
                    |step: &LateStep| recording.facts.watched.is_none() || step.bytes >= LEAST_WATCHED_STEP;
                summary.late_step = late_step(&recording.memory).filter(is_notable);
                let limit = live().filter_map(|trend| trend.detection_limit).reduce(f64::max);
                let of_outer = || judgement.trends.values().filter_map(|trend| trend.detection_limit).reduce(f64::max);
                summary.detection_limit_bytes_per_iteration = limit.or_else(of_outer);
            }
        }
        missing.into_iter().for_each(|missing| summary.add_after_exit(missing, recording.facts.iterations));
        summary
    }

    /// As the outermost layer, it decides only where no other leaks.
    fn add_after_exit(&mut self, missing: Missing, iterations: u64) {
        let rate = missing.bytes_per_process as f64 / iterations as f64;
        self.growth.insert(Layer::AfterExit, rate);
        if missing.verdict == Verdict::Leak && self.verdict != Some(Verdict::Leak) {
            (self.verdict, self.layer, self.bytes_per_iteration) =
                (Some(Verdict::Leak), Some(Layer::AfterExit), Some(rate));
            self.detection_limit_bytes_per_iteration = Some(missing.noise_floor_bytes as f64 / iterations as f64);
            (self.interval_bytes_per_iteration, self.window, self.plateau, self.doubt) = (None, None, None, None);
            self.findings.rotate_right(1);
        }
        self.after_exit = Some(missing);
    }
}

fn allocations(recording: &Recording, growth: &[Growth], source: &Source) -> Vec<Allocation> {
    let is_watched = recording.facts.watched.is_some();
    let allocation = |growth: &Growth| {
        let site = recording.memory.sites.get(&growth.site)?;
        Some(Allocation {
            file: if is_watched { site.file.clone() } else { source.file_name() },
            line: (site.line != 0).then_some(site.line),
            op: (!is_watched).then(|| if site.operator.is_empty() { "python".into() } else { site.operator.clone() }),
            layer: growth.layer,
            bytes_per_iteration: growth.bytes_per_iteration,
            bytes: growth.bytes,
        })
    };
    let mut allocations: Vec<_> = growth.iter().filter_map(allocation).collect();
    // Outside Python all is one site, which says nothing.
    allocations.retain(|_| !is_watched || recording.memory.has_lines());
    allocations.sort_by(|a, b| b.bytes_per_iteration.total_cmp(&a.bytes_per_iteration));
    allocations
}

/// For the memory that the verdict's layer is in. A simulated device has no size of its own to run out of.
fn time_left(recording: &Recording, judgement: &Judgement, machine: &Machine) -> Option<TimeLeft> {
    let layer = judgement.layer.filter(|_| judgement.verdict == Verdict::Leak)?;
    let rate_of = |layer: &Layer| judgement.trends.get(layer).filter(|trend| trend.verdict == Verdict::Leak)?.rate;
    // On a GPU the peak is that of both memories together, so it fits neither.
    if layer == Layer::StepPeak && recording.facts.device.is_gpu() {
        return None;
    }
    let on_gpu = layer.is_on_device();
    let is_beside = |other: &&Layer| other.is_on_device() == on_gpu;
    let live: f64 = Layer::ALL.iter().filter(|layer| layer.is_live()).filter(is_beside).filter_map(rate_of).sum();
    // Too slight for a verdict of its own, but it may be most of what a kept scalar costs.
    let slight: f64 = slight_growth(recording, judgement).iter().map(|site| site.bytes_per_iteration).sum();
    let live = if on_gpu { live } else { live + slight };
    let rate = judgement.also_growing.iter().filter(is_beside).chain([&layer]).filter_map(rate_of).fold(live, f64::max);
    let available_bytes = if on_gpu {
        GpuSummary::new(recording).filter(|gpu| gpu.out_of_memory_at.is_none())?.free_bytes()?
    } else {
        let last = recording.memory.samples.last()?;
        let peak = if recording.facts.device.is_gpu() { 0 } else { last.step_peak };
        let available = Some(machine.available_memory_bytes).filter(|_| machine.memory_bytes > 0)?;
        available.saturating_sub(last.resident.unwrap_or(0).max(peak) as u64)
    };
    let iterations = (available_bytes as f64 / rate) as u64;
    let seconds = recording.seconds_per_iteration().map(|seconds| seconds * iterations as f64);
    Some(TimeLeft { iterations, seconds, available_bytes, on_gpu })
}
