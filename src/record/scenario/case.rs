//! Takes one case through its passes.

use super::examine::examine;
use super::process::{Worker, unexpected};
use super::so_far::SoFar;
use super::{Case, Limits, Runtime, Timer, after_exit};
use crate::judge::select::Selection;
use crate::judge::{Policy, decide};
use crate::model::{Cause, Placement, Stop, Version};
use crate::native::gpu::nvml::Card;
use crate::native::messages::{Budget, Pass, Reply, Request};
use crate::recording::{Build, Ending, Facts, GpuFacts, Recording, RunFolder};
use crate::scenario::Engine;
use crate::util::system::Resident;

/// A run without `iterations` is judged after this many, and each time their number has doubled.
const FIRST_LEG: u64 = 256;
/// It goes this far even if it looks settled, since a leak may start late. Quick steps go
/// further, and slow ones less far.
const MIN_ITERATIONS: u64 = 2048;
const MIN_SECONDS: f64 = 0.3;
const AMPLE_ITERATIONS: u64 = 1 << 16;
const SLOW_SHARE_OF_BUDGET: f64 = 0.2;
/// It ends here, or at this much growth, even if it is still growing.
const MAX_ITERATIONS: u64 = 1 << 20;
const MAX_GROWTH_BYTES: u64 = 1 << 30;

const CHILDREN_LEFT_OUT: &str = "The scenario started child processes, such as a DataLoader's workers, whose memory was left out. \
                                 To measure them too, use `torchleak export` and run the script under `torchleak watch`.";

fn unmeasured(case: &Case, build: &str, torch: Version, device: Placement) -> Recording {
    let source = &case.scenario.source;
    let mut recording = Recording::new(Facts {
        scenario: source.name.clone(),
        variant: case.variant.name.clone(),
        note: case.variant.note.clone(),
        engine: case.engine(),
        torch: Some(torch),
        build: build.into(),
        device,
        seed: case.variant.seed,
        threads: case.variant.threads,
        params: case.variant.params.iter().map(|param| (param.name.clone(), param.value.to_string())).collect(),
        expected: case.expected(torch, device),
        caveats: Resident::caveat().into_iter().collect(),
        ..Facts::default()
    });
    if let Some(diagnostic) = case.refusal.clone() {
        recording.facts.ending = Ending::Stopped(Stop { cause: Cause::OutsideSubset, diagnostic });
    } else if (case.engine(), device) == (Engine::Python, Placement::Simulated) {
        let why = "it needs a GPU, and only the libtorch engine can simulate one";
        recording.facts.ending = Ending::Stopped(Cause::NeedsGpu.because(why));
    }
    recording
}

/// A case of a matrix whose libtorch could not be had.
pub fn without_libtorch(case: &Case, name: &str, version: Version, device: Placement, why: &str) -> (Recording, Build) {
    let mut recording = unmeasured(case, name, version, device);
    if recording.stop().is_none() {
        recording.facts.ending = Ending::Stopped(Cause::NoLibtorch.because(why));
    }
    (recording, Build::named(name.into(), Some(version)))
}

/// Every pass. Whatever goes wrong in one is part of the recording.
pub fn record(runtime: &Runtime, case: &Case, limits: Limits) -> (Recording, Build) {
    record_saving(runtime, case, limits, None)
}

/// Like `record`, and saves a long case into `folder` now and then, as far as it has come.
pub fn record_saving(
    runtime: &Runtime,
    case: &Case,
    limits: Limits,
    folder: Option<&mut RunFolder>,
) -> (Recording, Build) {
    // It loads libtorch during the memory pass, which no neighbour can disturb.
    let spare = Worker::start(runtime, case, limits, Pass::Timing).ok();
    let (mut recording, build) = memory_pass(runtime, case, limits, folder);
    // A case that did not finish its memory pass would only fail again.
    if recording.stop().is_none()
        && let Err(mut stop) = record_later_passes(runtime, case, limits, spare, &mut recording)
    {
        stop.diagnostic.message += " (in a later pass; the memory pass finished)";
        recording.facts.ending = Ending::Stopped(stop);
    }
    (recording, build)
}

/// The memory pass alone.
pub fn record_memory(runtime: &Runtime, case: &Case, limits: Limits) -> (Recording, Build) {
    memory_pass(runtime, case, limits, None)
}

fn memory_pass(runtime: &Runtime, case: &Case, limits: Limits, folder: Option<&mut RunFolder>) -> (Recording, Build) {
    let placement = runtime.placement(case);
    let mut recording = unmeasured(case, &runtime.torch.name, runtime.torch.version, placement);
    if recording.stop().is_some() {
        return (recording, runtime.build(None));
    }
    let mut worker = match Worker::start(runtime, case, limits, Pass::Memory { max_bytes: limits.max_memory_bytes }) {
        Ok(worker) => worker,
        Err(stop) => {
            recording.facts.ending = Ending::Stopped(stop);
            return (recording, runtime.build(None));
        }
    };
    let unfinished = unmeasured(case, &runtime.torch.name, runtime.torch.version, placement);
    let mut so_far = SoFar::new(case, unfinished, runtime.build(None), folder);
    let outcome = match case.variant.iterations {
        Some(iterations) => run_to(&mut worker, iterations, None, &mut so_far).map(|ran| (ran, Ending::Completed)),
        None => run_until_settled(&mut worker, placement, limits, &mut so_far),
    };
    if outcome.is_ok() {
        so_far.save_if_long(&mut worker.memory);
    }
    recording.facts.peaks = worker.peaks();
    recording.facts.caveats.extend(worker.has_had_children.then(|| CHILDREN_LEFT_OUT.into()));
    recording.memory = std::mem::take(&mut worker.memory);
    recording.facts.room_bytes = Some(limits.max_memory_bytes);
    recording.facts.misses_objects = worker.misses_objects;
    recording.facts.garbage = std::mem::take(&mut worker.garbage);
    recording.facts.garbage.iter().for_each(|garbage| recording.memory.keep_name_of(garbage.site));
    let sampled = recording.memory.samples.last().map_or(0, |sample| sample.iteration + 1);
    (recording.facts.iterations, recording.facts.ending) =
        outcome.unwrap_or_else(|stop| (sampled, Ending::Stopped(stop)));
    recording.facts.gpu = runtime.gpu.as_ref().filter(|_| placement.is_gpu()).map(|gpu| GpuFacts {
        name: gpu.name.clone(),
        memory_bytes: gpu.memory_bytes,
        driver_reading: worker.driver_reading.take(),
    });
    // A worker outlives a full GPU, and that is when its user most wants to know who holds it.
    if recording.stop().is_none_or(|stop| stop.cause == Cause::DeviceOutOfMemory)
        && !recording.memory.samples.is_empty()
    {
        examine(&mut worker, runtime, case, limits, &mut recording);
    }
    (recording, runtime.build(worker.build_config.as_deref()))
}

fn run_to(worker: &mut Worker, iterations: u64, budget: Option<Budget>, so_far: &mut SoFar) -> Result<u64, Stop> {
    match worker.ask_and(&Request::Record { iterations, budget }, &mut |memory| so_far.save_if_due(memory))? {
        Reply::Recorded { iterations } => Ok(iterations),
        Reply::OutOfMemory(stop) => Err(stop),
        _ => Err(unexpected()),
    }
}

fn run_until_settled(
    worker: &mut Worker,
    placement: Placement,
    limits: Limits,
    so_far: &mut SoFar,
) -> Result<(u64, Ending), Stop> {
    // Halves, so that a run ends on its budget, with a verdict, before it meets a hard limit.
    let budget = Budget {
        seconds: limits.budget.min(limits.timeout / 2).as_secs_f64(),
        growth_bytes: MAX_GROWTH_BYTES.min(limits.max_memory_bytes.saturating_sub(worker.resident_bytes()) / 2),
    };
    let mut target = FIRST_LEG;
    loop {
        let ran = run_to(worker, target, Some(budget), so_far)?;
        let seconds = worker.memory.samples.last().map_or(0.0, |sample| sample.seconds);
        let is_long_enough = (ran >= MIN_ITERATIONS && seconds >= MIN_SECONDS)
            || ran >= AMPLE_ITERATIONS
            || seconds >= SLOW_SHARE_OF_BUDGET * budget.seconds;
        let is_settled =
            || decide(&Selection::of_samples(&worker.memory, placement, Vec::new()), &Policy::SCENARIO).trend.settled;
        if is_long_enough && is_settled() {
            return Ok((ran, Ending::Settled));
        }
        if ran < target || ran >= MAX_ITERATIONS {
            return Ok((ran, Ending::BudgetSpent));
        }
        target *= 2;
    }
}

/// Bare time, the profile, and `after_exit`, in processes that have no counters.
fn record_later_passes(
    runtime: &Runtime,
    case: &Case,
    limits: Limits,
    spare: Option<Worker>,
    recording: &mut Recording,
) -> Result<(), Stop> {
    let iterations = recording.facts.iterations;
    let mut timer = Timer::new(runtime, case, limits, iterations, spare);
    recording.facts.batches = timer.some_batches()?;
    let profile = timer.profile()?;
    recording.facts.profiled_iterations = Some(profile.iterations);
    (recording.kernels, recording.statements) = (profile.kernels, profile.statements);
    drop(timer);

    if case.variant.after_exit {
        let gpu = runtime.gpu.as_ref().filter(|_| recording.facts.device.is_gpu());
        let card = gpu.and_then(|gpu| Card::open(&gpu.uuid).ok());
        let run_process = || {
            let mut worker = Worker::start(runtime, case, limits, Pass::Timing)?;
            worker.ask(&Request::Time { count: 1, size: iterations, lifetime: iterations }).map(drop)
        };
        match after_exit::read_host() {
            Ok(_) => {
                recording.facts.after_exit = Some(after_exit::measure(|| card.as_ref()?.unowned_bytes(), run_process)?)
            }
            Err(error) => recording.facts.caveats.push(format!("Memory after exit was not measured: {error}.")),
        }
    }
    Ok(())
}
