//! All that is known of one case, as data. The reports only put it into words, pictures and JSON.

use std::collections::BTreeMap;

use super::explain::Evidence;
use super::{Assessment, Budget, Decision, Excused, Finding, GpuSummary, PeakSummary, Policy, assess};
use crate::model::{
    Axis, Cause, CutShort, Frame, Growth, Holder, Language, Layer, Placement, Point, Release, SiteName, Status, Step,
    StepTimes, Trend, Verdict, Version,
};
use crate::recording::{Ending, ProgramState, Recording};
use crate::scenario::Expected;
use crate::util::Source;
use crate::util::system::Machine;

/// Rates and places are in steps of `axis`.
pub struct CaseSummary {
    pub scenario: String,
    pub variant: String,
    pub torch: Option<Version>,
    pub build: String,
    pub engine: String,
    pub device: Placement,
    pub status: Status,
    pub cause: Option<Cause>,
    pub reason: Option<String>,
    /// A file of its recording is cut or missing, and `reason` names it.
    pub is_damaged: bool,
    pub axis: Axis,
    pub iterations: u64,
    /// It had no `iterations`, and ran out of time or memory before its verdict was settled.
    pub budget_spent: bool,
    pub memory: MemorySummary,
    pub gpu: Option<GpuSummary>,
    pub seconds_per_iteration: Option<f64>,
    pub times: Option<StepTimes>,
    pub expected: Option<Expected>,
    pub budgets: Vec<Budget>,
    /// Empty until `accept` is called.
    pub excused: Excused,
    pub note: Option<String>,
    /// What could not be measured, and why.
    pub caveats: Vec<String>,
    /// The case's files, below the run folder.
    pub folder: String,
    /// The scenario's own.
    pub file_name: String,
    pub program: Option<ProgramSummary>,
}

#[derive(Default)]
pub struct MemorySummary {
    /// `None` where there was nothing to judge.
    pub verdict: Option<Verdict>,
    pub decision: Decision,
    /// The rate of each layer.
    pub growth: BTreeMap<Layer, f64>,
    pub peak_bytes: BTreeMap<Layer, i64>,
    /// The host's first.
    pub peaks: Vec<PeakSummary>,
    pub until_out_of_memory: Option<TimeLeft>,
    /// Fastest first, as is the next.
    pub allocated_at: Vec<Allocation>,
    pub below_threshold: Vec<Allocation>,
    pub held_by: Vec<HeldBy>,
    pub steps: Vec<Step>,
    pub unreachable_bytes: Option<i64>,
    pub findings: Vec<Finding>,
}

pub struct HeldBy {
    pub name: String,
    pub path: String,
    pub line: Option<u32>,
    pub stored_in: Option<Frame>,
    pub layer: Layer,
    pub bytes: i64,
    pub bytes_per_iteration: Option<f64>,
}

pub struct TimeLeft {
    pub iterations: u64,
    pub seconds: Option<f64>,
    pub available_bytes: u64,
    pub on_gpu: bool,
}

pub struct Allocation {
    pub file: String,
    pub line: Option<u32>,
    /// In native code.
    pub function: Option<String>,
    /// Not known in a watched Python program.
    pub op: Option<String>,
    /// Innermost first. It ends in the line itself, unless that is in it already.
    pub stack: Vec<Frame>,
    pub release: Option<Release>,
    pub growth: Growth,
}

impl Allocation {
    /// In words, if it has a line or a function.
    pub fn place(&self) -> Option<String> {
        let (file, line, function) =
            (self.file.clone(), self.line.unwrap_or(0), self.function.clone().unwrap_or_default());
        (line > 0 || !function.is_empty())
            .then(|| SiteName { file, line, function, operator: String::new() }.in_words())
    }
}

pub struct ProgramSummary {
    pub command: String,
    pub state: ProgramState,
    pub processes: usize,
    pub language: Option<Language>,
    pub loop_start: Option<String>,
    pub is_test: bool,
    pub bytes_before: i64,
    pub notes: Vec<String>,
}

impl CaseSummary {
    pub fn new(recording: &Recording, source: &Source, machine: &Machine, folder: &str) -> CaseSummary {
        let (facts, stop) = (&recording.facts, recording.stop());
        let has_samples = !recording.memory.samples.is_empty() || Policy::of(recording).is_judged_without_samples;
        let is_judged = has_samples && !facts.is_damaged && stop.is_none_or(|stop| !stop.cause.is_skip());
        let memory = if is_judged { MemorySummary::new(recording, source, machine) } else { MemorySummary::default() };
        let status = match stop {
            None => Status::Measured,
            Some(stop) if stop.cause.is_skip() => Status::Skipped,
            // A leak that fills the GPU has run its course.
            Some(stop) if stop.cause == Cause::DeviceOutOfMemory && memory.verdict == Some(Verdict::Leak) => {
                Status::Measured
            }
            Some(_) => Status::Failed,
        };
        let case = CaseSummary {
            scenario: facts.scenario.clone(),
            variant: facts.variant.clone(),
            torch: facts.torch,
            build: facts.build.clone(),
            engine: if facts.watched.is_some() { "watch".into() } else { facts.engine.to_string() },
            device: facts.device,
            status,
            cause: stop.map(|stop| stop.cause),
            reason: stop.map(|stop| match stop.cause {
                Cause::NoLibtorch | Cause::NeedsGpu => stop.diagnostic.message.clone(),
                _ if facts.watched.is_some() || facts.is_damaged => stop.diagnostic.message.clone(),
                _ => stop.diagnostic.one_line(source),
            }),
            is_damaged: facts.is_damaged,
            axis: facts.axis(),
            iterations: facts.iterations,
            budget_spent: matches!(facts.ending, Ending::BudgetSpent),
            seconds_per_iteration: (recording.seconds_per_iteration())
                .filter(|_| !facts.axis().is_time() || facts.times.is_some()),
            times: facts.times,
            expected: facts.expected,
            budgets: Vec::new(),
            excused: Excused::default(),
            memory,
            gpu: GpuSummary::new(recording),
            note: facts.note.clone(),
            caveats: facts
                .caveats
                .iter()
                .cloned()
                .chain(objects_caveat(recording))
                .chain(search_caveat(recording))
                .collect(),
            folder: folder.into(),
            file_name: source.file_name(),
            program: facts.watched.as_ref().filter(|_| !facts.is_damaged).map(|watched| ProgramSummary {
                command: watched.command.clone().unwrap_or(source.text.clone()),
                state: watched.state,
                processes: watched.processes,
                language: watched.language,
                loop_start: watched.loop_start.clone(),
                is_test: watched.is_test,
                bytes_before: watched.bytes_before,
                notes: watched.notes.clone(),
            }),
        };
        CaseSummary { budgets: facts.budgets.limits().map(|limit| case.budget(limit)).collect(), ..case }
    }
}

impl MemorySummary {
    fn new(recording: &Recording, source: &Source, machine: &Machine) -> MemorySummary {
        let assessment = assess(recording);
        let until_out_of_memory = time_left(recording, &assessment, machine);
        let Assessment { decision, growth, below_threshold, steps } = assessment;
        let examination = recording.facts.examination.as_ref();
        let ownership = examination.and_then(|examination| examination.ownership.as_ref());
        let live = || decision.trends.iter().filter(|(layer, _)| layer.is_live()).map(|(_, trend)| trend);
        let nothing_grew = live().next().is_some() && live().all(|trend| trend.verdict == Verdict::Flat);
        let peak =
            |(layer, points): (Layer, Vec<Point>)| Some((layer, points.iter().map(|point| point.bytes as i64).max()?));
        let rate = |layer: &Layer| decision.trends.get(layer)?.rate;
        // The driver's figure is judged without the allocator's, but grows with it.
        let within = |layer: &Layer| rate(&Layer::DeviceReserved).filter(|_| *layer == Layer::DeviceDriver);
        let whole_rate = |layer: &Layer| Some((*layer, rate(layer)? + within(layer).unwrap_or(0.0)));
        let evidence = Evidence { recording, decision: &decision, growth: &growth, steps: &steps };
        MemorySummary {
            verdict: Some(decision.trend.verdict),
            growth: decision.trends.keys().filter_map(whole_rate).collect(),
            peak_bytes: recording.curves().into_iter().filter_map(peak).collect(),
            peaks: recording
                .facts
                .peaks
                .iter()
                .map(|peak| PeakSummary::new(peak, recording, decision.trend.verdict))
                .collect(),
            until_out_of_memory,
            allocated_at: allocations(recording, &growth, source),
            below_threshold: allocations(recording, &below_threshold, source),
            held_by: held_by(&evidence, &[&growth[..], &below_threshold].concat()),
            unreachable_bytes: ownership
                .filter(|_| examination.is_some_and(|examination| examination.cut_short.is_none()))
                .map(|ownership| ownership.unreachable.iter().map(|site| site.bytes).sum())
                .or(nothing_grew.then_some(0)),
            findings: evidence.findings(),
            steps,
            decision,
        }
    }

    /// The layer that the verdict is about.
    pub fn layer(&self) -> Option<Layer> {
        self.decision.layer
    }

    /// The figures behind the verdict.
    pub fn trend(&self) -> &Trend {
        &self.decision.trend
    }
}

fn held_by(evidence: &Evidence, growth: &[Growth]) -> Vec<HeldBy> {
    let Some(examination) = &evidence.recording.facts.examination else { return Vec::new() };
    let is_filling = evidence.decision.layer == Some(Layer::Resident)
        && evidence.decision.projected_bytes.contains_key(&Layer::Resident);
    let blocks = examination.preallocated.iter().filter(|_| is_filling).map(|block| HeldBy {
        name: block.name.clone(),
        path: block.path.clone(),
        line: None,
        stored_in: None,
        layer: Layer::Resident,
        bytes: block.touched_bytes,
        bytes_per_iteration: Some(block.bytes_per_iteration),
    });
    let holders = examination.ownership.iter().flat_map(|ownership| &ownership.holders);
    let variables = holders.filter(|holder| !evidence.is_beside_leak(holder)).map(|holder| {
        let Holder { name, path, line, stored_in, layer, bytes, .. } = holder.clone();
        HeldBy { name, path, line, stored_in, layer, bytes, bytes_per_iteration: evidence.rate_of(holder, growth) }
    });
    blocks.chain(variables).collect()
}

fn objects_caveat(recording: &Recording) -> Option<String> {
    let text = "This Python's objects cannot be counted, as in a free-threaded build or under `-X dev`. They show only in \
                `resident`, where a small leak is harder to see.";
    let of_allocator = "The program maps memory for itself, as an allocator of its own does. What it keeps there shows only in \
                        `resident`, where a small leak is harder to see. Tensors are counted all the same.";
    let has_own_allocator = recording.facts.watched.as_ref().is_some_and(|watched| watched.has_own_allocator);
    recording.facts.misses_objects.then_some(text).or(has_own_allocator.then_some(of_allocator)).map(Into::into)
}

fn search_caveat(recording: &Recording) -> Option<String> {
    let why = match recording.facts.examination.as_ref()?.cut_short? {
        CutShort::Time => "reached its time limit",
        CutShort::Memory => "reached its memory limit",
        CutShort::Turn => "had to give way to another, as only one runs at a time",
        CutShort::Room => "had no room to fork the program",
        CutShort::Interpreter => "can follow only variables in a Python without the GIL",
        CutShort::GpuAllocator => "cannot run with cudaMallocAsync or with caching turned off",
        CutShort::OwnAllocator => "cannot follow what the program's own allocator gives out",
    };
    Some(format!("The search for the variable that holds the memory {why}, so it may have missed one."))
}

fn allocations(recording: &Recording, growth: &[Growth], source: &Source) -> Vec<Allocation> {
    let is_watched = recording.facts.watched.is_some();
    let allocation = |growth: &Growth| {
        let site = recording.memory.sites.get(&growth.site)?;
        let file = if is_watched { site.file.clone() } else { source.file_name() };
        let mut stack = recording.stack(growth.site, growth.layer).to_vec();
        if site.line != 0 && stack.iter().all(|frame| (&frame.file, frame.line) != (&file, site.line)) {
            stack.push(Frame { file: file.clone(), line: site.line, function: None, library: None });
        }
        Some(Allocation {
            file,
            stack,
            line: (site.line != 0).then_some(site.line),
            function: Some(site.function.clone()).filter(|function| !function.is_empty()),
            op: Some(site.operator.clone()).filter(|op| !op.is_empty()).or((!is_watched).then(|| "python".into())),
            release: recording.native_site(growth.site, growth.layer).and_then(|native| native.release.clone()),
            growth: *growth,
        })
    };
    let mut allocations: Vec<_> = growth.iter().filter_map(allocation).collect();
    // Where no place is known, all is one site, which says nothing.
    allocations.retain(|_| !is_watched || recording.memory.has_places());
    // Of two operators that keep as much, the one whose line keeps more is the better headline.
    let of_line = |own: &Allocation| {
        let is_beside = |other: &&Growth| {
            other.layer == own.growth.layer && recording.memory.are_on_one_line(other.site, own.growth.site)
        };
        growth.iter().filter(is_beside).map(|other| other.bytes).sum::<i64>()
    };
    allocations.sort_by_cached_key(|own| own.function.is_some().then(|| -of_line(own)));
    allocations.sort_by(|a, b| b.growth.bytes_per_iteration.total_cmp(&a.growth.bytes_per_iteration));
    allocations
}

/// For the memory that the verdict's layer is in. A simulated device has no size of its own to run out of.
fn time_left(recording: &Recording, assessment: &Assessment, machine: &Machine) -> Option<TimeLeft> {
    let Assessment { decision, below_threshold, .. } = assessment;
    let layer = decision.layer.filter(|layer| decision.trend.verdict == Verdict::Leak && *layer != Layer::AfterExit)?;
    let rate_of = |layer: &Layer| decision.trends.get(layer).filter(|trend| trend.verdict == Verdict::Leak)?.rate;
    // On a GPU the peak is that of both memories together, so it fits neither.
    if layer == Layer::StepPeak && recording.facts.device.is_gpu() {
        return None;
    }
    let on_gpu = layer.is_on_device();
    let is_beside = |other: &&Layer| other.is_on_device() == on_gpu;
    let live: f64 = Layer::ALL.iter().filter(|layer| layer.is_live()).filter(is_beside).filter_map(rate_of).sum();
    // Too small for a verdict of its own, but it may be most of what a kept scalar costs.
    let small: f64 = below_threshold.iter().map(|site| site.bytes_per_iteration).sum();
    let live = if on_gpu { live } else { live + small };
    let rate = decision.also_growing.iter().filter(is_beside).chain([&layer]).filter_map(rate_of).fold(live, f64::max);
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
