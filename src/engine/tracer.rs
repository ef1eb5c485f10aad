//! Tracks the scenario's current line, in order to attribute allocations and time to it and to report where a crash
//! happened.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::value::StoreMark;
use crate::model::{GraphRole, Site};
use crate::native::counter::{Counter, uncounted};
use crate::native::probe;
use crate::native::wire::Inputs;

const RECENT_SITES: usize = 1024;

#[derive(Default)]
pub struct Tracer {
    line: u32,
    /// Shared memory that holds the current line, so that the driver can read it after this process has died.
    pub beacon: Option<&'static AtomicI64>,
    pub sites: Option<Sites>,
    pub statements: Option<StatementTimes>,
}

impl Tracer {
    pub fn line(&self) -> u32 {
        self.line
    }

    pub fn start_profile(&mut self, waits_for_gpu: bool) {
        self.statements = Some(StatementTimes { waits_for_gpu, ..StatementTimes::default() });
        self.change_line(self.line);
    }

    /// Line 0 means prelude code, which is attributed to the scenario line that called it.
    #[inline]
    pub fn move_to(&mut self, line: u32) {
        if line != 0 && line != self.line {
            self.change_line(line);
        }
    }

    fn change_line(&mut self, line: u32) {
        self.line = line;
        self.beacon.inspect(|beacon| beacon.store(line.into(), Ordering::Relaxed));
        if let Some(sites) = &mut self.sites {
            sites.of_line = sites.charge(line, "");
            StoreMark::set_line(if sites.is_stepping { line } else { 0 });
        }
        if self.statements.is_some() {
            set_profiled_line(line);
        }
    }

    #[inline]
    pub fn begin_statement(&mut self, line: u32) {
        self.move_to(line);
        if line != 0
            && let Some(statements) = &mut self.statements
        {
            statements.open(line);
        }
    }

    #[inline]
    pub fn end_statement(&mut self, line: u32) {
        if line != 0
            && let Some(statements) = &mut self.statements
        {
            statements.close();
        }
    }

    #[inline]
    pub fn begin_operator(&mut self, name: &'static str) {
        if let Some(sites) = &mut self.sites {
            sites.of_operator = sites.charge(self.line, name);
        }
    }

    #[inline]
    pub fn end_operator(&self) {
        if let Some(sites) = &self.sites {
            sites.counter.charge(sites.of_line);
        }
    }

    pub fn in_operator<T>(&mut self, name: &'static str, run: impl FnOnce() -> T) -> T {
        self.begin_operator(name);
        let result = run();
        self.end_operator();
        result
    }

    /// Records what the last operator did to the autograd graph. Only the memory pass calls `role`.
    #[inline]
    pub fn note_graph(&mut self, role: impl FnOnce() -> Option<GraphRole>) {
        if let Some(sites) = &mut self.sites
            && let Some(known) = sites.roles.get_mut(usize::from(sites.of_operator).wrapping_sub(1))
            && known.is_none()
        {
            *known = role();
        }
    }

    /// After this call, each store records the line that made it.
    pub fn begin_steps(&mut self) {
        self.sites.iter_mut().for_each(|sites| sites.is_stepping = true);
        self.line = 0;
    }
}

#[inline(never)]
fn set_profiled_line(line: u32) {
    // A failure here would already have stopped `start_profile`.
    let _ = probe::call("set_profiled_line", Inputs::new().int(line.into()));
}

type RecentSite = (u32, &'static str, Site);

/// Numbers each (line, operator) pair for the malloc counter.
pub struct Sites {
    counter: &'static Counter,
    /// Site `n` is at index `n - 1`. The operator is empty for the interpreter's own objects.
    known: IndexSet<(u32, &'static str), FxBuildHasher>,
    /// A cache keyed by the name's address, which avoids hashing and comparing its text.
    recent: Box<[Option<RecentSite>; RECENT_SITES]>,
    roles: Vec<Option<GraphRole>>,
    of_line: Site,
    of_operator: Site,
    is_stepping: bool,
}

impl Sites {
    /// Starts counting.
    pub fn new(counter: &'static Counter) -> Sites {
        let mut sites = Sites {
            counter,
            known: IndexSet::default(),
            recent: Box::new([None; RECENT_SITES]),
            roles: Vec::new(),
            of_line: 0,
            of_operator: 0,
            is_stepping: false,
        };
        sites.of_line = sites.charge(0, "");
        sites
    }

    #[inline]
    fn charge(&mut self, line: u32, operator: &'static str) -> Site {
        let place = FxBuildHasher.hash_one((line, operator.as_ptr())) as usize % RECENT_SITES;
        let site = match self.recent[place] {
            Some((known_line, known, site)) if known_line == line && std::ptr::eq(known, operator) => site,
            _ => {
                let site = self.number(line, operator);
                self.recent[place] = Some((line, operator, site));
                site
            }
        };
        self.counter.charge(site);
        site
    }

    #[cold]
    fn number(&mut self, line: u32, operator: &'static str) -> Site {
        let key = (line, operator);
        let index = self.known.get_index_of(&key).unwrap_or_else(|| {
            uncounted(|| {
                self.roles.push(None);
                self.known.insert_full(key).0
            })
        });
        // Pairs beyond the counter's table go to site 1, which has no line.
        Site::try_from(index + 1).unwrap_or(1)
    }

    pub fn role(&self, site: Site) -> Option<GraphRole> {
        *self.roles.get(usize::from(site).checked_sub(1)?)?
    }

    pub fn all(&self) -> impl Iterator<Item = (Site, u32, &'static str)> {
        (1..=Site::MAX).zip(&self.known).map(|(site, (line, operator))| (site, *line, *operator))
    }
}

#[derive(Clone, Copy, Default)]
pub struct LineTime {
    pub calls: u64,
    /// Excludes the time of the statements that ran inside this one.
    pub own: Duration,
    pub total: Duration,
}

#[derive(Default)]
pub struct StatementTimes {
    /// Without waiting, a statement's time would cover only the launch of its kernels.
    waits_for_gpu: bool,
    /// For each running statement: its line, its start, and the time spent so far in statements inside it.
    open: Vec<(u32, Instant, Duration)>,
    pub by_line: FxHashMap<u32, LineTime>,
}

impl StatementTimes {
    #[inline(never)]
    fn open(&mut self, line: u32) {
        self.open.push((line, Instant::now(), Duration::ZERO));
    }

    #[inline(never)]
    fn close(&mut self) {
        let Some((line, started, inside)) = self.open.pop() else { return };
        if self.waits_for_gpu {
            // CUDA errors are sticky, so the end of the step reports this one.
            let _ = crate::native::cuda::synchronize();
        }
        let elapsed = started.elapsed();
        let time = self.by_line.entry(line).or_default();
        time.own += elapsed.saturating_sub(inside);
        // With recursion or a one-line loop, the outermost statement on a line already includes the inner ones.
        if self.open.iter().all(|(outer, ..)| *outer != line) {
            time.total += elapsed;
        }
        if self.open.last().is_none_or(|(outer, ..)| *outer != line) {
            time.calls += 1;
        }
        if let Some((_, _, inside)) = self.open.last_mut() {
            *inside += elapsed;
        }
    }
}
