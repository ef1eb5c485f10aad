//! A merged run, as much of it as a night's decisions need.

use std::collections::BTreeSet;
use std::mem::{Discriminant, discriminant};

use indexmap::IndexMap;

use crate::analysis::Summary;
use crate::analysis::compare::{Circumstances, Reading, nearness};
use crate::judge::Budget;
use crate::libtorch::{Flavor, Release};
use crate::model::{Cause, Exit, Status, Verdict, Version};
use crate::recording::{CaseEntry, Manifest, Run};
use crate::scenario::Expected;

#[derive(Default)]
pub struct Night {
    pub name: String,
    pub manifest: Manifest,
    pub cases: Vec<Measured>,
}

/// One case on one build.
#[derive(Clone)]
pub struct Measured {
    pub entry: CaseEntry,
    /// Without its budgets, which have nothing to do with any other night.
    pub reading: Reading,
    pub budgets: Vec<Budget>,
    pub circumstances: Circumstances,
    /// What `run` would give for its verdict alone. `None` if it was skipped.
    pub exit: Option<Exit>,
    pub expected: Option<Expected>,
    /// In all layers together. 0 unless it leaks.
    pub leak_rate: f64,
    /// The variables that hold its leak.
    pub holders: BTreeSet<String>,
}

impl Night {
    pub fn of(name: &str, run: &Run) -> (Night, Summary) {
        let (manifest, mut cases) = (&run.manifest, Vec::new());
        let summary = Summary::of_run(run, true, |entry, case, recording| {
            let mut reading = Reading::of(case, recording, &manifest.scenarios[entry.scenario].source);
            cases.push(Measured {
                entry: entry.clone(),
                budgets: std::mem::take(&mut reading.budgets),
                reading,
                circumstances: Circumstances::of(manifest, entry, &recording.facts),
                exit: case.exit_by_verdict(),
                expected: case.expected,
                leak_rate: if case.memory.verdict == Some(Verdict::Leak) { case.whole_leak_rate() } else { 0.0 },
                holders: case.memory.held_by.iter().map(|holder| holder.name.clone()).collect(),
            });
        });
        (Night { name: name.into(), manifest: manifest.clone(), cases }, summary)
    }

    /// The same case on the same build, or else on the nearest older build of its kind. That an older build, or
    /// another kind, does worse is no regression.
    pub fn counterpart(&self, case: &Measured) -> Option<&Measured> {
        let is_alike = |old: &&Measured| {
            (old.name(), old.reading.device.kind()) == (case.name(), case.reading.device.kind())
                && (old.build() == case.build() || old.kind() == case.kind() && old.age() <= case.age())
        };
        self.cases
            .iter()
            .filter(is_alike)
            .max_by_key(|old| nearness(&old.circumstances.build, &case.circumstances.build))
    }

    /// Why results are missing, though their shards ran.
    pub fn gaps(&self) -> IndexMap<String, Exit> {
        let gap = |case: &Measured| {
            let Reading { scenario, variant, build, reason, .. } = &case.reading;
            let reason = reason.as_deref().unwrap_or_default();
            match case.reading.cause? {
                _ if case.reading.is_damaged => Some(reason.into()),
                Cause::NoLibtorch => Some(format!("{build} could not be set up: {reason}")),
                Cause::OutsideSubset => {
                    Some(format!("{scenario}/{variant} was not run; give its job `engine = \"auto\"`: {reason}"))
                }
                _ => None,
            }
        };
        let mut gaps = IndexMap::from_iter(self.cases.iter().filter_map(gap).map(|gap| (gap, Exit::NoAnswer)));
        if gaps.is_empty() && self.cases.iter().all(|case| case.exit.is_none()) {
            gaps.insert("every case was skipped".into(), Exit::NoAnswer);
        }
        gaps
    }
}

impl Measured {
    pub fn name(&self) -> (&str, &str) {
        (&self.reading.scenario, &self.reading.variant)
    }

    pub fn build(&self) -> &str {
        &self.reading.build
    }

    pub fn title(&self) -> String {
        format!("{}/{} on {}", self.reading.scenario, self.reading.variant, self.build())
    }

    pub fn age(&self) -> (Option<Version>, u32) {
        let date = self.build().parse::<Release>().ok().and_then(|release| release.flavor.date());
        (self.circumstances.build.version, date.unwrap_or(u32::MAX))
    }

    /// Builds of different kinds are compiled differently, and so differ in any case. `None` for a path.
    pub fn kind(&self) -> Option<(Discriminant<Flavor>, bool, bool)> {
        let flavor = self.build().parse::<Release>().ok()?.flavor;
        Some((discriminant(&flavor), flavor.cuda().is_some(), flavor.date().is_some()))
    }

    pub fn leaks(&self) -> bool {
        self.reading.verdict == Some(Verdict::Leak)
    }

    pub fn has_run(&self) -> bool {
        self.reading.status == Status::Measured
    }

    /// A gap of the night stands for it.
    pub fn is_missing(&self) -> bool {
        self.reading.is_damaged
            || matches!(self.reading.cause, Some(Cause::NoLibtorch | Cause::Interrupted | Cause::OutsideSubset))
    }

    /// Its verdict, with the layer.
    pub fn outcome(&self) -> String {
        self.reading
            .verdict
            .map_or("no verdict".into(), |verdict| Expected { verdict, layer: self.reading.layer }.to_string())
    }
}
