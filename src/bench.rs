//! Scenarios as benchmarks, for a harness such as criterion.
//!
//! ```no_run
//! let mut suite = torchleak::bench::Suite::new("target/release/torchleak", "scenarios")?;
//! for name in suite.names() {
//!     if suite.can_run(&name)? {
//!         println!("{name}: 100 steps took {:?}", suite.time(&name, 100)?);
//!     }
//! }
//! suite.finish()?;
//! # Ok::<(), anyhow::Error>(())
//! ```

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use crate::judge::CaseSummary;
use crate::libtorch::Spec;
use crate::model::Exit;
use crate::record::scenario::{Case, Choices, Limits, Plan, Runtime, Side, Timer, record};
use crate::recording::{Manifest, Run, RunFolder};
use crate::report;
use crate::scenario::select::select;
use crate::util::system::Machine;
use crate::util::terminal;

/// The cases of some scenarios, on the libtorch that `TORCHLEAK_TORCH` names. Nothing is fetched
/// or measured until a case is asked for, so listing and filtering stay quick.
pub struct Suite {
    executable: PathBuf,
    spec: Spec,
    cases: Vec<Case>,
    started: Option<Started>,
}

struct Started {
    runtime: Runtime,
    limits: Limits,
    folder: RunFolder,
    /// For each case recorded: its iterations, or `None` if it cannot run.
    lifetimes: HashMap<String, Option<u64>>,
    timer: Option<(String, Timer)>,
}

impl Suite {
    /// `executable` is the `torchleak` binary, and `scenarios` a scenario file or a folder of them.
    pub fn new(executable: impl Into<PathBuf>, scenarios: impl Into<PathBuf>) -> Result<Suite> {
        let spec = Spec::from_environment()?;
        let plan = Plan::new(&select(&[scenarios.into()])?, &Choices::default(), std::slice::from_ref(&spec));
        let cases = plan.map_err(|invalid| anyhow!("{invalid}"))?.cases;
        Ok(Suite { executable: executable.into(), spec, cases, started: None })
    }

    /// Each case as `scenario/variant`, less those outside the libtorch engine's subset.
    pub fn names(&self) -> Vec<String> {
        self.cases.iter().filter(|case| case.refusal.is_none()).map(Case::name).collect()
    }

    /// Records the case's memory and profile, once, and says whether it can be timed. It cannot
    /// if it failed, or if this libtorch lacks one of its operators.
    pub fn can_run(&mut self, name: &str) -> Result<bool> {
        Ok(self.record(name)?.is_some())
    }

    /// The time that so many steps take, measured inside a worker process, without `setup`.
    pub fn time(&mut self, name: &str, steps: u64) -> Result<Duration> {
        let lifetime = self.record(name)?.with_context(|| format!("{name} cannot run"))?;
        let case = self.case(name)?;
        let started = self.start()?;
        started.timer.take_if(|(timed, _)| timed != name);
        let (_, timer) = started
            .timer
            .get_or_insert_with(|| (name.into(), Timer::new(&started.runtime, &case, started.limits, lifetime)));
        timer.time(steps).map_err(|stop| anyhow!(stop.diagnostic.one_line(&case.scenario.source)))
    }

    /// Writes the plots and prints the verdicts of the cases that were asked for. It is an error
    /// if one failed, missed its expectation, or leaked without one.
    pub fn finish(self) -> Result<()> {
        let Some(started) = self.started else { return Ok(()) };
        let (summary, saved) = report::write_run(&Run::open(&started.folder.path)?, false, None);
        saved?;
        terminal::print(report::render(&summary));
        let is_faulty = |case: &&CaseSummary| case.exit().is_some_and(|exit| exit != Exit::Clean);
        let faulty: Vec<_> =
            summary.cases.iter().filter(is_faulty).map(|case| format!("{}/{}", case.scenario, case.variant)).collect();
        if !faulty.is_empty() {
            bail!("not as expected: {}", faulty.join(", "));
        }
        Ok(())
    }

    fn case(&self, name: &str) -> Result<Case> {
        self.cases.iter().find(|case| case.name() == name).cloned().with_context(|| format!("there is no case {name}"))
    }

    fn start(&mut self) -> Result<&mut Started> {
        Ok(match &mut self.started {
            Some(started) => started,
            vacant => {
                let runtime = Runtime::prepare(&self.spec, Default::default(), self.executable.clone(), None)?;
                let machine = Machine::describe()?;
                let limits = Limits::default_for(&machine);
                let folder = RunFolder::create(None, Manifest::new(machine), false)?;
                vacant.insert(Started { runtime, limits, folder, lifetimes: HashMap::new(), timer: None })
            }
        })
    }

    fn record(&mut self, name: &str) -> Result<Option<u64>> {
        let case = self.case(name)?;
        let Started { runtime, limits, folder, lifetimes, timer } = self.start()?;
        if let Some(lifetime) = lifetimes.get(name) {
            return Ok(*lifetime);
        }
        *timer = None;
        let (recording, build) = record(Side { runtime, case: &case }, *limits, None);
        folder.add(&case.scenario, &case.overrides, &build, &recording)?;
        let lifetime = recording.stop().is_none().then_some(recording.facts.iterations);
        Ok(*lifetimes.entry(name.into()).or_insert(lifetime))
    }
}
