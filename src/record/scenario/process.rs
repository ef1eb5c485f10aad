//! Starts a worker, talks to it, and ends it when it crashes, hangs or grows too large.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use serde::Serialize;

use super::{Case, Limits, Runtime};
use crate::model::{AtPeak, Cause, Growth, Peak, Scope, SiteName, Stop};
use crate::native::gpu::nvml::ProcessMeter;
use crate::native::messages::{Pass, Reply, Request, RingEntry};
use crate::native::preload;
use crate::native::process::path_through_proc;
use crate::native::ring::Ring;
use crate::recording::Memory;
use crate::scenario::Engine;
use crate::util::system::{Resident, hint_at_address_space};
use crate::util::{Source, Throttle, interrupt};

/// A worker gains some tens of megabytes at most in this time.
const POLL: Duration = Duration::from_millis(10);

pub struct Worker {
    child: Child,
    replies: Receiver<String>,
    ring: Ring,
    /// The worker opens these through /proc.
    _shared_files: Vec<File>,
    resident: Option<Resident>,
    limits: Limits,
    deadline: Instant,
    source: Source,
    counts: bool,
    /// For a Python worker, which does not read NVML itself.
    meter: Option<ProcessMeter>,
    pub garbage: Vec<Growth>,
    pub misses_objects: bool,
    /// Only Python can start any. One that was there at two readings counts.
    pub has_had_children: bool,
    children: Option<(Throttle, Vec<u32>)>,
    hint_at_damage: String,
    /// libtorch's description of its own build, once it has loaded.
    pub build_config: Option<String>,
    pub driver_reading: Option<Scope>,
    /// The samples so far.
    pub memory: Memory,
}

impl Worker {
    /// Returns at once; the worker loads libtorch meanwhile.
    pub fn start(runtime: &Runtime, case: &Case, limits: Limits, pass: Pass) -> Result<Worker, Stop> {
        Worker::start_after(&Memory::default(), runtime, case, limits, pass)
    }

    /// It gives its sites the numbers that they have in `earlier`.
    pub fn start_after(
        earlier: &Memory,
        runtime: &Runtime,
        case: &Case,
        limits: Limits,
        pass: Pass,
    ) -> Result<Worker, Stop> {
        let (ring, ring_file) = Ring::create().context("cannot create the sample queue")?;
        let job = runtime.job(case, pass, path_through_proc(&ring_file), earlier)?;
        let mut command = runtime.worker_command(case);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let counts = matches!(pass, Pass::Memory { .. });
        if !counts {
            super::steady_malloc(&mut command);
        }
        if pass == Pass::Screen {
            // Libraries print their own complaints about the calls that they refuse.
            command.stderr(Stdio::null());
        }
        let counter = (pass != Pass::Timing).then(|| runtime.backend.counter_path());
        let (preloads, mut shared_files) = preload(&command, counter.as_deref(), &runtime.torch.cpp_runtime())?;
        shared_files.push(ring_file);
        if !preloads.is_empty() {
            command.env("LD_PRELOAD", preloads);
        }
        let mut child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let needs_meter = counts && runtime.placement(case).is_gpu() && case.engine() == Engine::Python;

        let (sender, replies) = mpsc::channel();
        let lines = BufReader::new(child.stdout.take().expect("it was piped")).lines();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut worker = Worker {
            resident: Resident::of(child.id()).ok(),
            child,
            replies,
            ring,
            _shared_files: shared_files,
            limits,
            deadline: Instant::now(),
            source: case.scenario.source.clone(),
            counts,
            meter: needs_meter.then(ProcessMeter::open),
            garbage: Vec::new(),
            misses_objects: false,
            has_had_children: false,
            children: (counts && case.engine() == Engine::Python).then(Default::default),
            hint_at_damage: runtime.torch.hint_at_damage(),
            build_config: None,
            driver_reading: None,
            memory: Memory::default(),
        };
        worker.send(&job)?;
        Ok(worker)
    }

    pub fn allow(&mut self, time: Duration) {
        let far_future = Duration::from_secs(u32::MAX.into());
        self.deadline = Instant::now() + time.min(far_future);
    }

    pub fn resident_bytes(&self) -> u64 {
        self.resident.as_ref().and_then(Resident::bytes).unwrap_or(0) as u64
    }

    pub fn device_bytes(&self) -> u64 {
        self.ring.shared().device_bytes.load(Ordering::Relaxed) as u64
    }

    pub fn peaks(&self) -> Vec<Peak> {
        let named = |(site, layer, bytes)| {
            let name = self.memory.sites.get(&site);
            let (line, operator) = name.map(|name| (name.line, name.operator.clone())).unwrap_or_default();
            let code = (line != 0).then(|| self.source.line(line).trim().into());
            AtPeak { file: String::new(), function: String::new(), line, operator, code, layer, bytes }
        };
        let peak = |is_on_device| {
            let peak = self.ring.peak(is_on_device, 0)?;
            let sites = peak.sites.into_iter().map(named).collect();
            Some(Peak { is_on_device, bytes: peak.bytes, iteration: peak.iterations[0], sites })
        };
        [false, true].into_iter().filter_map(peak).collect()
    }

    pub fn wait_until_loaded(&mut self) -> Result<(), Stop> {
        if self.build_config.is_none() {
            // Loading libtorch from a cold disk is not the scenario's time.
            self.allow(self.limits.timeout.max(Limits::DEFAULT_TIMEOUT));
            let reply = self.reply(&mut |_| {}).map_err(|mut stop| {
                if matches!(stop.cause, Cause::Crash | Cause::Internal) {
                    stop.diagnostic.message += &format!(" (while loading libtorch){}", self.hint_at_damage);
                }
                stop
            });
            let Reply::Ready { build_config } = reply? else { return Err(unexpected()) };
            self.build_config = Some(build_config);
            self.allow(self.limits.timeout);
        }
        Ok(())
    }

    pub fn ask(&mut self, request: &Request) -> Result<Reply, Stop> {
        self.ask_and(request, &mut |_| {})
    }

    /// Shows the samples so far to `meanwhile`, each time the worker is polled.
    pub fn ask_and(&mut self, request: &Request, meanwhile: &mut dyn FnMut(&mut Memory)) -> Result<Reply, Stop> {
        self.wait_until_loaded()?;
        self.send(request)?;
        self.reply(meanwhile)
    }

    fn send(&mut self, message: &impl Serialize) -> Result<(), Stop> {
        let line = serde_json::to_string(message).context("a path is not valid Unicode")? + "\n";
        // If the worker has died, its last message or its exit status say why. Waiting for it closed the pipe.
        let _ = self.child.stdin.as_mut().map(|pipe| pipe.write_all(line.as_bytes()));
        Ok(())
    }

    fn reply(&mut self, meanwhile: &mut dyn FnMut(&mut Memory)) -> Result<Reply, Stop> {
        // Ctrl-C reaches the worker too, and whatever that does to it is no fault of the case.
        let mut reply = self.wait_for_reply(meanwhile).map_err(|stop| self.stop_if_interrupted().err().unwrap_or(stop));
        if let Err(stop) = &mut reply {
            if matches!(stop.cause, Cause::Crash | Cause::Internal) {
                stop.diagnostic.message += &hint_at_address_space();
            }
            self.end();
            while let Ok(line) = self.replies.recv_timeout(POLL) {
                let _ = self.receive(&line);
            }
        }
        self.drain();
        reply
    }

    fn stop_if_interrupted(&self) -> Result<(), Stop> {
        Stop::if_interrupted().map_err(|stop| self.stop_here(stop))
    }

    fn wait_for_reply(&mut self, meanwhile: &mut dyn FnMut(&mut Memory)) -> Result<Reply, Stop> {
        loop {
            self.stop_if_interrupted()?;
            match self.replies.recv_timeout(POLL) {
                Ok(line) => {
                    if let Some(reply) = self.receive(&line)? {
                        return Ok(reply);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let status = self.child.wait().context("cannot wait for the worker")?;
                    status.signal().into_iter().for_each(interrupt::wait_for_own);
                    return Err(self.stop_here(Cause::Crash.because(describe_exit(status))));
                }
            }
            self.drain();
            meanwhile(&mut self.memory);
            if self.resident_bytes() > self.limits.max_memory_bytes {
                return Err(self.stop_here(Stop::over_memory(self.limits.max_memory_bytes)));
            }
            if Instant::now() > self.deadline {
                return Err(self.stop_here(Stop::timed_out(self.limits.timeout)));
            }
        }
    }

    /// `None` for a message that answers no request.
    fn receive(&mut self, line: &str) -> Result<Option<Reply>, Stop> {
        match serde_json::from_str(line).context("the worker's reply is garbled")? {
            Reply::Site { site, line, operator } => {
                self.memory.sites.insert(site, SiteName { line, operator, ..SiteName::default() });
            }
            Reply::DriverReading(scope) => self.driver_reading = Some(scope),
            Reply::MissesObjects => self.misses_objects = true,
            Reply::Garbage(garbage) => self.garbage = garbage,
            Reply::Raised(raised) => {
                let stop = raised.stop(&self.source, self.limits.max_memory_bytes);
                let can_examine = stop.cause == Cause::DeviceOutOfMemory && self.counts;
                return if can_examine { Ok(Some(Reply::OutOfMemory(stop))) } else { Err(stop) };
            }
            Reply::Stopped(stop) => return Err(stop),
            reply => return Ok(Some(reply)),
        }
        Ok(None)
    }

    fn drain(&mut self) {
        while let Some(record) = self.ring.pop() {
            match record.into() {
                RingEntry::Sample(sample) => self.memory.samples.push(sample),
                RingEntry::Device(device) => {
                    self.memory.samples.last_mut().into_iter().for_each(|last| last.device = Some(device))
                }
                RingEntry::Site { iteration, site, live } => self.memory.site_changes.push((iteration, site, live)),
                RingEntry::Loop(..) | RingEntry::LoopEnd(_) => {}
            }
        }
        if let Some((throttle, known)) = self.children.as_mut().filter(|_| !self.memory.samples.is_empty())
            && let Some(now) = throttle.run(|| children(self.child.id()))
        {
            self.has_had_children |= now.iter().any(|child| known.contains(child));
            *known = now;
        }
        if let Some(meter) = &mut self.meter
            && let Some(device) = self.memory.samples.last_mut().and_then(|last| last.device.as_mut())
            && device.driver.is_none()
            && meter.is_due()
        {
            device.driver = meter.bytes(&[self.child.id()]);
            self.driver_reading = Some(meter.scope());
        }
    }

    /// A stop that points at the line the worker was on.
    fn stop_here(&self, mut stop: Stop) -> Stop {
        stop.diagnostic.span = self.source.span_of_line(self.ring.shared().line.load(Ordering::Relaxed) as u32);
        stop
    }

    fn end(&mut self) {
        // Both fail only if it has gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

fn children(pid: u32) -> Vec<u32> {
    let thread = procfs::process::Process::new(pid as i32).and_then(|process| process.task_main_thread());
    thread.and_then(|thread| thread.children()).unwrap_or_default()
}

pub fn unexpected() -> Stop {
    anyhow!("the worker's reply does not match the request").into()
}

fn describe_exit(status: ExitStatus) -> String {
    match status.signal() {
        Some(libc::SIGKILL) => {
            "the worker was killed (SIGKILL), by a user or by the kernel because memory ran out".into()
        }
        Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP) => format!("the worker was ended from outside ({status})"),
        _ => format!("the worker crashed ({status})"),
    }
}
