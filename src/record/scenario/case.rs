//! Takes one case through its passes.

use std::thread;

use super::examine::examine;
use super::process::{Worker, unexpected};
use super::so_far::SoFar;
use super::{Case, Limits, Pair, Runtime, Side, later_passes};
use crate::judge::length::{self, MAX_GROWTH_BYTES, MAX_ITERATIONS};
use crate::judge::select::Selection;
use crate::judge::{Policy, decide};
use crate::libtorch::PINNED_VERSION;
use crate::model::{Cause, Placement, Stop, Version};
use crate::native::messages::{Budget, Pass, Reply, Request};
use crate::recording::{Build, Ending, Facts, GpuFacts, Recording, RunFolder};
use crate::scenario::Engine;
use crate::util::system::Resident;

/// A run without `iterations` is judged after this many, and each time their number has doubled.
const FIRST_LEG: u64 = 256;

/// Walking a scenario's syntax tree recurses once for each level of it.
const STACK_BYTES: usize = 64 << 20;

const CHILDREN_LEFT_OUT: &str = "The scenario started child processes, such as a DataLoader's workers, whose memory was left out. \
                                 To measure them too, use `torchleak export` and run the script under `torchleak watch`.";

/// With all that is known before it runs, which may be that it cannot.
pub fn unmeasured(case: &Case, build: &str, torch: Version, device: Placement) -> Recording {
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
        expected: case.expectation(torch, device).and_then(|expectation| expectation.outcome),
        budgets: case.expectation(torch, device).map(|expectation| expectation.budgets).unwrap_or_default(),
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
pub fn without_libtorch(
    case: &Case,
    name: &str,
    version: Option<Version>,
    device: Placement,
    why: &str,
) -> (Recording, Build) {
    let mut recording = unmeasured(case, name, version.unwrap_or(PINNED_VERSION), device);
    recording.facts.torch = version;
    if recording.stop().is_none() {
        recording.facts.ending = Ending::Stopped(Cause::NoLibtorch.because(why));
    }
    (recording, Build::named(name.into(), version))
}

/// Every pass. Whatever goes wrong in one is part of the recording. A long case is saved into `folder` now and then.
pub fn record(side: Side, limits: Limits, folder: Option<&mut RunFolder>) -> (Recording, Build) {
    // It loads libtorch during the memory pass, which no neighbour can disturb.
    let spare = Worker::start(side.runtime, side.case, limits, Pass::Timing).ok();
    let (mut recording, build) = memory_pass(side.runtime, side.case, limits, folder);
    finish_alone(side, spare, limits, &mut recording);
    (recording, build)
}

/// Like `record` on each side, but the two are timed in turns. There is no pair if either stopped.
pub fn record_pair(
    sides: [Side; 2],
    limits: Limits,
    folder: Option<&mut RunFolder>,
) -> ([(Recording, Build); 2], Option<Pair>) {
    let spares = sides.map(|side| Worker::start(side.runtime, side.case, limits, Pass::Timing).ok());
    let mut recorded = memory_passes(sides, limits, folder);
    let mut recordings = recorded.each_mut().map(|(recording, _)| recording);
    if recordings.iter().all(|recording| recording.stop().is_none()) {
        match later_passes::record(sides.into_iter().zip(spares).collect(), limits, &mut recordings) {
            Ok(pair) => return (recorded, Some(pair)),
            Err((at, stop)) => stop_later(recordings[at], stop),
        }
    }
    sides.into_iter().zip(recordings).for_each(|(side, recording)| finish_alone(side, None, limits, recording));
    (recorded, None)
}

/// Counts do not depend on a neighbour, so both run at once where they can. Each then has half of the memory.
fn memory_passes(sides: [Side; 2], limits: Limits, mut folder: Option<&mut RunFolder>) -> [(Recording, Build); 2] {
    let has_cores = thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let mut together = [None, None];
    if has_cores && sides.iter().all(|side| side.can_share_machine()) {
        let half = Limits { max_memory_bytes: limits.max_memory_bytes / 2, ..limits };
        let pass = |at: usize, folder| memory_pass(sides[at].runtime, sides[at].case, half, folder);
        together = thread::scope(|scope| {
            let new = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || pass(1, None));
            [Some(pass(0, folder.as_deref_mut())), new.ok().and_then(|new| new.join().ok())]
        });
    }
    // Beside the other it may have lacked memory, a port or a file.
    let stands = |(recording, _): &(Recording, Build)| {
        recording
            .stop()
            .is_none_or(|stop| stop.cause.is_skip() || matches!(stop.cause, Cause::Interrupted | Cause::Timeout))
    };
    [0, 1].map(|at| {
        let alone = || memory_pass(sides[at].runtime, sides[at].case, limits, folder.take().filter(|_| at == 0));
        together[at].take().filter(stands).unwrap_or_else(alone)
    })
}

fn finish_alone(side: Side, spare: Option<Worker>, limits: Limits, recording: &mut Recording) {
    // A case that did not finish its memory pass would only fail again.
    if recording.stop().is_none()
        && let Err((_, stop)) = later_passes::record(vec![(side, spare)], limits, &mut [&mut *recording])
    {
        stop_later(recording, stop);
    }
}

fn stop_later(recording: &mut Recording, mut stop: Stop) {
    stop.diagnostic.message += " (in a later pass; the memory pass finished)";
    recording.facts.ending = Ending::Stopped(stop);
}

/// The memory pass alone.
pub fn record_memory(runtime: &Runtime, case: &Case, limits: Limits) -> (Recording, Build) {
    memory_pass(runtime, case, limits, None)
}

fn memory_pass(runtime: &Runtime, case: &Case, limits: Limits, folder: Option<&mut RunFolder>) -> (Recording, Build) {
    let placement = runtime.placement(case);
    let mut recording = unmeasured(case, runtime.name(), runtime.torch.version, placement);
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
    let unfinished = unmeasured(case, runtime.name(), runtime.torch.version, placement);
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
        let is_settled =
            || decide(&Selection::of_samples(&worker.memory, placement, Vec::new()), &Policy::SCENARIO).trend.settled;
        if length::is_enough(ran, seconds, budget.seconds) && is_settled() {
            return Ok((ran, Ending::Settled));
        }
        if ran < target || ran >= MAX_ITERATIONS {
            return Ok((ran, Ending::BudgetSpent));
        }
        target *= 2;
    }
}
