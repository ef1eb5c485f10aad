//! The memory pass: runs steps and samples every layer between them.

use std::time::Instant;

use anyhow::Context;

use super::Driver;
use super::gpu::GpuSampler;
use crate::engine::tracer::Sites;
use crate::engine::{Session, holders};
use crate::model::{Examination, Growth, LiveBytes, Sample, Site, Stop};
use crate::native::counter::{Counter, uncounted};
use crate::native::messages::{Budget, Reply, RingEntry};
use crate::native::ring::Ring;
use crate::native::{cuda, process};
use crate::recording::thinning::{RESIDENT_PER_DOUBLING, ROWS_PER_DOUBLING, SITES_PER_DOUBLING, is_due};
use crate::util::system::Resident;

/// Between steps, with cold caches, reading /proc takes up to 30 µs. This keeps it under 1% of the time.
const SECONDS_BETWEEN_RESIDENT: f64 = 4e-3;

pub struct Recorder {
    session: &'static mut Session,
    counter: &'static Counter,
    ring: &'static Ring,
    resident: Option<Resident>,
    gpu_sampler: Option<GpuSampler>,
    /// For the host.
    max_bytes: u64,
    /// The live bytes after `setup`.
    base_bytes: i64,
    iterations: u64,
    /// Spent in steps so far; the waits for the driver are left out.
    seconds: f64,
    resident_read_at: f64,
    /// The lowest sample since the last row, with the highest peak: the floor survives thinning.
    pending: Option<Sample>,
    /// What was last sent for each site.
    sites: Vec<LiveBytes>,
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
        let resident = Resident::of(std::process::id()).ok();
        session.tracer().sites = Some(Sites::new(counter));
        session.set_up()?;
        gpu_sampler.iter().try_for_each(|_| cuda::settle())?;
        counter.take_peak();
        Ok(Recorder {
            session,
            counter,
            ring,
            resident,
            gpu_sampler,
            max_bytes,
            base_bytes: counter.read().total(),
            iterations: 0,
            seconds: 0.0,
            resident_read_at: 0.0,
            pending: None,
            sites: Vec::new(),
        })
    }

    /// Returns the iterations run in all.
    pub fn record(&mut self, iterations: u64, budget: Option<Budget>, driver: &mut Driver) -> Result<u64, Stop> {
        let (resumed, earlier) = (Instant::now(), self.seconds);
        while self.iterations < iterations {
            let iteration = self.iterations;
            self.step(iteration).inspect_err(|_| self.send_row(false))?;
            let live = self.counter.read();
            self.iterations += 1;
            self.seconds = earlier + resumed.elapsed().as_secs_f64();
            self.note(Sample {
                iteration,
                seconds: self.seconds,
                live,
                step_peak: self.counter.take_peak(),
                resident: None,
                device: None,
            });

            // The driver watches resident memory, but cannot see tensors that were never written to.
            let on_host = live.total() - if self.gpu_sampler.is_some() { live.device_tensor } else { 0 };
            let is_over_limit = on_host > self.max_bytes.min(i64::MAX as u64) as i64;
            let growth = (live.total() - self.base_bytes).max(0) as u64;
            let is_spent = budget.is_some_and(|budget| self.seconds >= budget.seconds || growth >= budget.growth_bytes);
            let is_last = self.iterations == iterations || is_spent || is_over_limit;
            if is_last || is_due(iteration, ROWS_PER_DOUBLING) {
                self.send_row(is_last || is_due(iteration, RESIDENT_PER_DOUBLING));
            }
            if is_last || is_due(iteration, SITES_PER_DOUBLING) {
                uncounted(|| self.send_sites(iteration, driver));
            }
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

    pub fn unheld_heap(&mut self) -> anyhow::Result<Vec<(Site, i64)>> {
        let heap = process::in_a_copy(|| self.heap_without_variables())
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

    pub fn examine(&mut self, growth: &[Growth]) -> Examination {
        let resident = || self.resident.as_ref().and_then(Resident::bytes);
        let before = resident();
        process::trim_heap();
        let trimmed_bytes = before.zip(resident()).map(|(before, after)| (before - after).max(0));
        let sites = self.session.tracer().sites.as_ref();
        let roles = growth.iter().filter_map(|growth| Some((growth.site, sites?.role(growth.site)?))).collect();
        let emptied_bytes = self.gpu_sampler.as_ref().and_then(GpuSampler::empty_cache);
        let ownership = holders::find(self.session, self.counter, growth);
        Examination { trimmed_bytes, emptied_bytes, roles, ownership, ..Examination::default() }
    }

    #[inline]
    fn note(&mut self, sample: Sample) {
        self.pending = Some(sample.after(self.pending));
    }

    fn send_row(&mut self, wants_resident: bool) {
        let Some(mut sample) = self.pending.take() else { return };
        if wants_resident || self.seconds - self.resident_read_at >= SECONDS_BETWEEN_RESIDENT {
            sample.resident = self.resident.as_ref().and_then(Resident::bytes);
            self.resident_read_at = self.seconds;
        }
        self.ring.push(RingEntry::Sample(sample).into());
        if let Some(device) = self.gpu_sampler.as_mut().and_then(|gpu_sampler| gpu_sampler.sample(wants_resident)) {
            self.ring.push(RingEntry::Device(device).into());
        }
    }

    /// Sends the sites that changed. Site 1 always goes, to mark that this iteration was sampled.
    fn send_sites(&mut self, iteration: u64, driver: &mut Driver) {
        for (site, line, operator) in self.session.tracer().sites.iter().flat_map(Sites::all) {
            if usize::from(site) > self.sites.len() {
                driver.send(&Reply::Site { site, line, operator: operator.into() });
                self.sites.push(LiveBytes::default());
            }
            let live = self.counter.read_site(site);
            if std::mem::replace(&mut self.sites[usize::from(site) - 1], live) != live || site == 1 {
                self.ring.push(RingEntry::Site { iteration, site, live }.into());
            }
        }
    }
}
