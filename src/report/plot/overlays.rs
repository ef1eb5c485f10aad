//! Which plots a run gets: two for each case, and overlays for each scenario.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;

use super::PALETTE;
use super::kernels::kernels;
use super::memory::{Series, memory};
use crate::judge::CaseSummary;
use crate::recording::{CaseEntry, Recording, Run, safe_name};

pub struct Plots<'a> {
    run: &'a Run,
    /// By the scenario's place in the manifest.
    scenarios: IndexMap<usize, Vec<(CaseEntry, Series)>>,
}

impl<'a> Plots<'a> {
    pub fn new(run: &'a Run) -> Plots<'a> {
        Plots { run, scenarios: IndexMap::new() }
    }

    fn title(&self, scenario: usize) -> String {
        let scenario = &self.run.manifest.scenarios[scenario];
        let name = &scenario.source.name;
        scenario.title.as_ref().map_or(name.clone(), |title| format!("{name}: {title}"))
    }

    fn build_name(&self, entry: &CaseEntry) -> &str {
        &self.run.manifest.torch[entry.build].name
    }

    pub fn add(&mut self, entry: &CaseEntry, case: &CaseSummary, recording: &Recording) -> Result<()> {
        let curves = recording.curves();
        if curves.is_empty() {
            return Ok(());
        }
        let (folder, series) =
            (self.run.path.join(&entry.folder), Series::new(case, &curves, self.run.manifest.torch.len() > 1));
        memory(&folder, "memory", &self.title(entry.scenario), std::slice::from_ref(&series))?;
        kernels(&folder, case, recording)?;
        self.scenarios.entry(entry.scenario).or_default().push((entry.clone(), series));
        Ok(())
    }

    /// A matrix too large for one overlay gets one of the variants on its last build, and one of the builds for each variant.
    pub fn finish(self) -> Result<()> {
        for (scenario, cases) in &self.scenarios {
            let (last, Series { axis, .. }) = &cases[cases.len() - 1];
            let folder = self.run.path.join(Path::new(&last.folder).parent().unwrap_or(Path::new("")));
            let overlay = |name: &str, is_in: &dyn Fn(&CaseEntry) -> bool| {
                let chosen = cases.iter().filter(|(entry, series)| is_in(entry) && series.axis == *axis);
                let series: Vec<_> = chosen.map(|(_, series)| series.clone()).collect();
                memory(&folder, name, &self.title(*scenario), &series)
            };
            let variants: indexmap::IndexSet<_> = cases.iter().map(|(entry, _)| &entry.variant).collect();
            if cases.len() <= PALETTE.len() || variants.len() == 1 || variants.len() == cases.len() {
                overlay("memory", &|_| true)?;
                continue;
            }
            overlay("memory", &|entry| self.build_name(entry) == self.build_name(last))?;
            for variant in variants {
                overlay(&format!("builds-{}", safe_name(variant)), &|entry| entry.variant == *variant)?;
            }
        }
        Ok(())
    }
}
