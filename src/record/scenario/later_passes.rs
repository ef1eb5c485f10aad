//! What follows the memory pass, in processes that have no counters: times, outputs, the profile and `after_exit`.

use super::alternate::time_all;
use super::outputs::Inspector;
use super::passes::Timed;
use super::process::{Worker, unexpected};
use super::{Case, Failed, Limits, Pair, Side, after_exit};
use crate::model::{Outputs, Stop};
use crate::native::gpu::nvml::Card;
use crate::native::messages::{Pass, Reply, Request};
use crate::recording::{Ending, Recording};

const SECONDS_OF_PROFILE: f64 = 0.1;
/// A leak without `iterations` runs for as long as it may, so only one part in this many of it is timed.
const PARTS_OF_SPENT_BUDGET: u64 = 8;
const MIN_TIMED_ITERATIONS: u64 = 4;
/// Code with one of these may hold memory that nothing has written to.
const UNINITIALISED: [&str; 4] = ["empty", "Tensor(", "resize", ".new("];
/// With these, glibc's malloc gives out only zeros.
const ZEROING: [(&str, &str); 2] = [("MALLOC_PERTURB_", "255"), ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")];

impl Recording {
    pub fn iterations_to_time(&self) -> u64 {
        match (&self.facts.ending, self.facts.iterations) {
            (Ending::BudgetSpent, all) => (all / PARTS_OF_SPENT_BUDGET).max(all.min(MIN_TIMED_ITERATIONS)),
            (_, all) => all,
        }
    }
}

/// For one recording, or for two side by side. Each side may come with a timing worker that is loading already.
pub fn record(
    sides: Vec<(Side, Option<Worker>)>,
    limits: Limits,
    recordings: &mut [&mut Recording],
) -> Result<Pair, Failed> {
    let iterations = recordings.iter().map(|recording| recording.iterations_to_time()).min().unwrap_or(1);
    let mut all = Vec::new();
    for (at, (side, spare)) in sides.into_iter().enumerate() {
        all.push((at, Timed::start(side, limits, iterations, spare).map_err(|stop| (at, stop))?.inspecting()));
    }
    time_all(all, |at, timed| finish(timed, iterations, recordings[at]))
}

fn finish(mut timed: Timed, iterations: u64, recording: &mut Recording) -> Result<(), Stop> {
    let (side @ Side { runtime, case }, limits, facts) = (timed.side, timed.limits, &mut recording.facts);
    (facts.times, facts.batches) = (Some(timed.times()), timed.batches());
    facts.outputs = timed.inspector.take().map(Inspector::finish);

    let start = || Worker::start(runtime, case, limits, Pass::Timing);
    let is_spent = timed.has_grown();
    let worker = Some(timed.worker).filter(|_| !is_spent);
    let mut worker = worker.map_or_else(start, Ok)?;
    worker.allow(limits.timeout);
    let Reply::Profiled(profile) = worker.ask(&Request::Profile { iterations, seconds: SECONDS_OF_PROFILE })? else {
        return Err(unexpected());
    };
    drop(worker);
    facts.profiled_iterations = Some(profile.iterations);
    (recording.kernels, recording.statements) = (profile.kernels, profile.statements);

    if let Some(outputs) = &mut facts.outputs {
        forget_garbage(outputs, side, limits, iterations)?;
    }
    if case.variant.after_exit {
        let gpu = runtime.gpu.as_ref().filter(|_| facts.device.is_gpu());
        let card = gpu.and_then(|gpu| Card::open(&gpu.uuid).ok());
        let iterations = facts.iterations;
        let run_process =
            || start()?.ask(&Request::Time { count: 1, size: iterations, lifetime: iterations }).map(drop);
        match after_exit::read_host() {
            Ok(_) => facts.after_exit = Some(after_exit::measure(|| card.as_ref()?.unowned_bytes(), run_process)?),
            Err(error) => facts.caveats.push(format!("Memory after exit was not measured: {error}.")),
        }
    }
    Ok(())
}

/// The bytes of a `torch.empty` may happen to spell NaN. So there a NaN counts only if it comes again from zeros.
fn forget_garbage(outputs: &mut Outputs, side: Side, limits: Limits, iterations: u64) -> Result<(), Stop> {
    let codes = [&side.case.variant.setup.text, &side.case.variant.step.text];
    let may_be_garbage = codes.iter().any(|code| UNINITIALISED.iter().any(|word| code.contains(word)));
    if !may_be_garbage || outputs.found.iter().all(|output| output.nan_at.or(output.infinity_at).is_none()) {
        return Ok(());
    }
    let mut case = Case::clone(side.case);
    case.place.variables.extend(ZEROING.map(|(name, value)| (name.into(), value.into())));
    let mut timed = Timed::start(Side { case: &case, ..side }, limits, iterations, None)?.inspecting();
    timed.advance(0, timed.readings)?;
    let again = timed.inspector.take().map(Inspector::finish).unwrap_or_default();
    for output in &mut outputs.found {
        let again = again.found.iter().find(|other| other.name == output.name);
        output.nan_at = output.nan_at.and(again.and_then(|again| again.nan_at));
        output.infinity_at = output.infinity_at.and(again.and_then(|again| again.infinity_at));
    }
    Ok(())
}
