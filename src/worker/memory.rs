//! The memory pass: runs steps, and has the counter sample every layer between them.

use std::time::Instant;

use anyhow::{Context, anyhow};

use super::Driver;
use super::gpu::GpuSampler;
use crate::engine::tracer::Sites;
use crate::engine::{Session, holders};
use crate::model::{CutShort, Examination, Growth, LostGraph, SearchBounds, Site, Stop};
use crate::native::counter::{Counter, Sent, uncounted};
use crate::native::messages::{Budget, Reply};
use crate::native::ring::Ring;
use crate::native::wire::{Inputs, Output};
use crate::native::{cuda, probe, process};

pub struct Recorder {
    session: &'static mut Session,
    counter: &'static Counter,
    ring: &'static Ring,
    gpu_sampler: Option<GpuSampler>,
    /// For the host.
    max_bytes: u64,
    /// The live bytes after `setup`.
    base_bytes: i64,
    iterations: u64,
    /// Spent in steps so far; the waits for the driver are left out.
    seconds: f64,
    sites_named: Site,
}

impl Recorder {
    /// Starts counting, and runs `setup`.
    pub fn start(
        session: &'static mut Session,
        counter: &'static Counter,
        ring: &'static Ring,
        gpu_sampler: Option<GpuSampler>,
        max_bytes: u64,
    ) -> Result<Recorder, Stop> {
        session.tracer().sites = Some(Sites::new(counter));
        counter.note_peaks_in(ring);
        session.set_up()?;
        gpu_sampler.iter().try_for_each(|_| cuda::settle())?;
        counter.take_peak();
        Ok(Recorder {
            session,
            counter,
            ring,
            gpu_sampler,
            max_bytes,
            base_bytes: counter.read().total(),
            iterations: 0,
            seconds: 0.0,
            sites_named: 0,
        })
    }

    /// Returns the iterations run in all.
    pub fn record(&mut self, iterations: u64, budget: Option<Budget>, driver: &mut Driver) -> Result<u64, Stop> {
        let (resumed, earlier) = (Instant::now(), self.seconds);
        while self.iterations < iterations {
            let iteration = self.iterations;
            if let Err(stop) = self.step(iteration) {
                uncounted(|| self.name_new_sites(driver));
                self.sample_gpu(self.counter.flush(self.ring));
                return Err(stop);
            }
            let live = self.counter.read();
            self.iterations += 1;
            self.seconds = earlier + resumed.elapsed().as_secs_f64();

            // The driver watches resident memory, but cannot see tensors that were never written to.
            let on_host = live.total() - if self.gpu_sampler.is_some() { live.device_tensor } else { 0 };
            let is_over_limit = on_host > self.max_bytes.min(i64::MAX as u64) as i64;
            let growth = (live.total() - self.base_bytes).max(0) as u64;
            let is_spent = budget.is_some_and(|budget| self.seconds >= budget.seconds || growth >= budget.growth_bytes);
            let is_last = self.iterations == iterations || is_spent || is_over_limit;
            if is_last || self.counter.are_sites_due(iteration) {
                uncounted(|| self.name_new_sites(driver));
            }
            self.sample_gpu(self.counter.sample(self.ring, iteration, self.seconds, self.sites_named, is_last));
            if is_over_limit {
                return Err(Stop::over_memory(self.max_bytes));
            }
            if is_last {
                break;
            }
        }
        Ok(self.iterations)
    }

    #[inline]
    fn step(&mut self, iteration: u64) -> Result<(), Stop> {
        self.session.step(iteration)?;
        self.session.settle();
        Ok(self.gpu_sampler.iter().try_for_each(|_| cuda::settle())?)
    }

    /// By site, from 1.
    fn heap_without_variables(&mut self) -> Vec<i64> {
        self.session.drop_variables();
        let sites = self.session.tracer().sites.iter().flat_map(Sites::all);
        uncounted(|| sites.map(|(site, ..)| self.counter.read_site(site).heap).collect())
    }

    /// A fork frees tensors, and must never call CUDA.
    fn may_fork(&self) -> bool {
        self.gpu_sampler.as_ref().is_none_or(|gpu| gpu.is_caching)
    }

    pub fn unheld_heap(&mut self) -> anyhow::Result<Vec<(Site, i64)>> {
        if !self.may_fork() {
            return Ok(Vec::new());
        }
        let heap = process::in_a_fork(|| self.heap_without_variables())
            .context("cannot fork the worker to measure its heap")?;
        Ok((1..=Site::MAX).zip(heap).collect())
    }

    pub fn replay(&mut self, iterations: u64) -> Result<Vec<(Site, i64)>, Stop> {
        (0..iterations).try_for_each(|iteration| self.session.step(iteration))?;
        let first = self.heap_without_variables();
        self.session.set_up()?;
        (0..iterations).try_for_each(|iteration| self.session.step(iteration))?;
        let second = self.heap_without_variables();
        Ok((1..=Site::MAX).zip(second.into_iter().zip(first).map(|(second, first)| second - first)).collect())
    }

    pub fn break_cycles(&mut self, iterations: u64) -> Result<LostGraph, Stop> {
        let ask = |function| match probe::call(function, &Inputs::new()).map_err(|error| anyhow!(error.0))?.pop() {
            Some(Output::Int(number)) => anyhow::Ok(number),
            _ => Ok(0),
        };
        ask("follow_nodes")?;
        (0..iterations).try_for_each(|iteration| self.session.step(iteration))?;
        self.session.drop_variables();
        let sites = Vec::from_iter(self.session.tracer().sites.iter().flat_map(Sites::all));
        let line =
            |wanted: i64| sites.iter().find(|(site, ..)| i64::from(*site) == wanted).map_or(0, |(_, line, _)| *line);
        Ok(LostGraph {
            nodes: ask("count_nodes")?,
            hooked_line: line(ask("remove_hooks")?),
            left_without_hooks: ask("count_nodes")?,
            in_place_line: line(ask("release_saved_tensors")?),
            left_without_saved_tensors: ask("count_nodes")?,
        })
    }

    pub fn examine(&mut self, growth: &[Growth], bounds: SearchBounds) -> Reply {
        let trimmed_bytes = self.counter.trim_heap();
        let sites = self.session.tracer().sites.as_ref();
        let roles = growth.iter().filter_map(|growth| Some((growth.site, sites?.role(growth.site)?))).collect();
        let emptied_bytes = self.gpu_sampler.as_ref().and_then(GpuSampler::empty_cache);
        let weights = self.may_fork().then(|| holders::weigh(self.session, self.counter, growth, bounds)).flatten();
        let cut_short = (!self.may_fork()).then_some(CutShort::GpuAllocator);
        let examination = Examination { trimmed_bytes, emptied_bytes, roles, cut_short, ..Examination::default() };
        Reply::Examined(Box::new(examination), weights)
    }

    /// Adds the GPU's figures to the row that was sent.
    fn sample_gpu(&mut self, sent: Sent) {
        if sent != Sent::Nothing
            && let Some(device) = self.gpu_sampler.as_mut().and_then(|gpu| gpu.sample(sent == Sent::FullRow))
        {
            self.ring.push(device.into());
        }
    }

    fn name_new_sites(&mut self, driver: &mut Driver) {
        let sites = self.session.tracer().sites.iter().flat_map(Sites::all);
        for (site, line, operator) in sites.skip(self.sites_named.into()) {
            driver.send(&Reply::Site { site, line, operator: operator.into() });
            self.sites_named = site;
        }
    }
}
