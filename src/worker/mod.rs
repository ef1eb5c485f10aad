//! The process in which one pass over one case runs. Only it loads libtorch.

mod clock;
mod gpu;
mod memory;
mod screen;
mod timing;

use std::fs::File;
use std::io::Write;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;

use self::gpu::GpuSampler;
use self::memory::Recorder;
use self::timing::Timer;
pub use self::timing::calibration_loop;
use crate::engine::{Fault, FaultKind, Session};
use crate::model::{Cause, Placement, Stop};
use crate::native::counter::{Counter, uncounted};
use crate::native::messages::{Job, Pass, Reply, Request};
use crate::native::ring::Ring;
use crate::native::wire::{Inputs, Output};
use crate::native::{probe, process};
use crate::scenario;
use crate::util::diagnostic::Diagnostic;
use crate::util::system::with_stack;

/// Freeing a long autograd graph recurses once for each node. Only the pages used cost memory.
const STACK_BYTES: usize = 1 << 30;

pub fn main() -> anyhow::Result<()> {
    process::die_with_parent();
    // If memory runs out all the same, the kernel should end us and not the user's other work.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let mut driver = Driver(process::take_stdout()?);
    let job: Job = receive().context("a worker is started by torchleak itself, not by hand")?;
    // A new stack on this thread: another thread would get another malloc arena than Python's.
    if let Err(stop) = with_stack(STACK_BYTES, || serve(&job, &mut driver)).unwrap_or_else(|error| Err(error.into())) {
        driver.send(&Reply::Stopped(stop));
    }
    Ok(())
}

struct Driver(File);

impl Driver {
    /// A failed write means that the driver has exited, which kills this process too.
    fn send(&mut self, reply: &Reply) {
        uncounted(|| {
            let line = serde_json::to_string(reply).expect("a reply is plain data") + "\n";
            let _ = self.0.write_all(line.as_bytes());
        });
    }
}

fn receive<T: DeserializeOwned>() -> Option<T> {
    uncounted(|| serde_json::from_str(&std::io::stdin().lines().next()?.ok()?).ok())
}

fn serve(job: &Job, driver: &mut Driver) -> Result<(), Stop> {
    let ring = File::options().read(true).write(true).open(&job.ring).and_then(|file| Ring::open(&file));
    let ring: &'static Ring = Box::leak(Box::new(ring.context("cannot open the sample queue")?));
    job.bridge.load()?;
    if job.placement.is_gpu() {
        job.bridge.load_kernel_compiler();
    }
    probe::call("show_warnings", Inputs::new().bool(job.shows_output)).context("cannot handle warnings")?;
    let Some(Output::Text(build_config)) = call("build_config")? else {
        Err(anyhow!("libtorch does not describe its build"))?
    };
    driver.send(&Reply::Ready { build_config });

    // Never dropped: freeing a scenario's objects can take long, and the process ends anyway.
    let session = Box::leak(Box::new(session(job)?));
    session.tracer().beacon = Some(&ring.shared().line);
    let gpu = job.placement.gpu_index();
    match job.pass {
        Pass::Memory { max_bytes } => {
            let counter = Counter::attach()?;
            let is_simulated = job.placement == Placement::Simulated;
            probe::call("count_tensors", Inputs::new().int(is_simulated.into())).context("cannot count tensors")?;
            let gpu_sampler = gpu.map(|index| GpuSampler::attach(index, &job.gpu_uuid)).transpose()?;
            gpu_sampler.iter().for_each(|sampler| driver.send(&Reply::DriverReading(sampler.meter.scope().clone())));
            serve_memory(Recorder::start(session, counter, ring, gpu_sampler, max_bytes)?, driver)
        }
        Pass::Timing => serve_timing(Timer::new(session, gpu, &ring.shared().device_bytes), driver),
        Pass::Screen => screen::serve(Timer::new(session, gpu, &ring.shared().device_bytes), gpu.is_some(), driver),
    }
}

fn serve_memory(mut recorder: Recorder, driver: &mut Driver) -> Result<(), Stop> {
    while let Some(request) = receive() {
        let reply = match request {
            Request::Record { iterations, budget } => match recorder.record(iterations, budget, driver) {
                Err(stop) if stop.cause == Cause::DeviceOutOfMemory => Reply::OutOfMemory(stop),
                recorded => Reply::Recorded { iterations: recorded? },
            },
            Request::UnheldHeap => Reply::HeapBySite(uncounted(|| recorder.unheld_heap())?),
            Request::Replay { iterations } => Reply::HeapBySite(recorder.replay(iterations)?),
            Request::BreakCycles { iterations } => Reply::LostGraph(recorder.break_cycles(iterations)?),
            Request::Examine { growth, bounds } => uncounted(|| recorder.examine(&growth, bounds)),
            _ => Err(anyhow!("a memory worker cannot time"))?,
        };
        driver.send(&reply);
    }
    Ok(())
}

fn serve_timing(mut timer: Timer, driver: &mut Driver) -> Result<(), Stop> {
    while let Some(request) = receive() {
        driver.send(&match request {
            Request::Time { count, size, lifetime } => Reply::Timed(timer.time(count, size, lifetime)?),
            Request::Profile { iterations, seconds } => Reply::Profiled(timer.profile(iterations, seconds)?),
            Request::TimeSteps { count, size, lifetime, keeps_result } => {
                timer.time_steps(count, size, lifetime, keeps_result)?
            }
            Request::Describe { variables } => Reply::Described(timer.describe(&variables)),
            Request::GpuVersions => Reply::GpuVersions(crate::native::cuda::versions()?),
            _ => Err(anyhow!("a timing worker cannot record memory"))?,
        });
    }
    Ok(())
}

fn call(function: &'static str) -> anyhow::Result<Option<Output>> {
    Ok(probe::call(function, &Inputs::new())?.pop())
}

fn session(job: &Job) -> Result<Session, Stop> {
    let bad_input = |diagnostic: Diagnostic| Stop { cause: Cause::BadInput, diagnostic };
    let mut variants = scenario::parse(&job.source).map_err(bad_input)?.variants.into_iter();
    let mut variant = variants.find(|variant| variant.name == job.variant).context("no such variant")?;
    for setting in &job.settings {
        setting.apply(&mut variant)?;
    }
    Session::new(variant, job.torch, job.placement, job.shows_output).map_err(bad_input)
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        let kind = fault.kind();
        let diagnostic = fault.diagnostic();
        let cause = match kind {
            FaultKind::MissingOperator => Cause::MissingOperator,
            kind if kind.is_bad_input() => Cause::BadInput,
            _ => Cause::of_error(&diagnostic.message),
        };
        Stop { cause, diagnostic }
    }
}
