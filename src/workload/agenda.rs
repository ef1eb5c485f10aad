//! Records a matrix into a run folder.

use std::path::Path;

use anyhow::Result;

use super::{Matrix, Rig, Testbed};
use crate::judge::CaseSummary;
use crate::libtorch::Cache;
use crate::model::Placement;
use crate::record::scenario::{Case, Limits, without_libtorch};
use crate::recording::{Manifest, RunFolder, Shard};
use crate::util::terminal::{self, Progress};

pub struct Agenda {
    /// This shard's cases.
    rows: Vec<(Testbed, Vec<Case>)>,
    /// With no cases yet.
    manifest: Manifest,
    /// In all shards together.
    has_several_builds: bool,
}

/// A case that could not be written.
pub struct Unsaved {
    pub error: anyhow::Error,
    pub case: Box<CaseSummary>,
    /// How many before it are on disk.
    pub place: usize,
}

impl Agenda {
    pub fn new(mut matrix: Matrix, shard: Shard, mut manifest: Manifest, rig: &Rig) -> Agenda {
        let has_several_builds = matrix.rows.iter().any(|(target, _)| target.name() != matrix.rows[0].0.name());
        manifest.shares = vec![matrix.keep(shard)];
        let rows = matrix.rows.into_iter().map(|(target, cases)| (Testbed::new(target, rig), cases)).collect();
        Agenda { rows, manifest, has_several_builds }
    }

    /// Fetches and builds ahead of the run. One release that cannot be had does not cost the results of the others.
    /// Returns the builds that use no GPU.
    pub fn prepare(&mut self) -> Result<Vec<String>> {
        // Under a limit, a build may have to make room for the next.
        let ahead = if Cache::limit()?.is_some() { 1 } else { usize::MAX };
        let mut without_gpu = Vec::new();
        for (testbed, cases) in self.rows.iter_mut().take(ahead) {
            match cases.iter().map(|case| testbed.prepare(case)).collect::<Result<Vec<_>>>() {
                Ok(all) => without_gpu
                    .extend(all.iter().all(|ready| ready.runtime.gpu.is_none()).then(|| testbed.target.name())),
                Err(error) if self.has_several_builds && testbed.target.torch.version().is_some() => {
                    terminal::note(terminal::error(&error));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(without_gpu)
    }

    pub fn create_folder(&self, out: Option<&Path>) -> Result<RunFolder> {
        RunFolder::create(out, self.manifest.clone(), self.has_several_builds)
    }

    /// Ends early at a signal, or at a case that cannot be saved.
    pub fn record(self, folder: &mut RunFolder) -> Result<(), Unsaved> {
        let Agenda { rows, manifest, has_several_builds } = self;
        let limits = Limits::new(manifest.limits, &manifest.machine);
        let (mut progress, mut done) = (Progress::new(rows.iter().map(|(_, cases)| cases.len()).sum()), 0);
        for (mut testbed, cases) in rows {
            let name = testbed.target.name();
            for case in cases {
                let ready = testbed.prepare(&case);
                let spinner =
                    progress.next(&if has_several_builds { format!("{} on {name}", case.name()) } else { case.name() });
                let (recording, build) = match &ready {
                    Ok(ready) => ready.record(limits, Some(folder)),
                    Err(error) => {
                        let placement = case.variant.device.place(manifest.device.and_then(Placement::gpu_index));
                        without_libtorch(&case, &name, testbed.target.torch.version(), placement, &format!("{error:#}"))
                    }
                };
                drop(spinner);
                let case = ready.as_ref().map_or(&case, |ready| &ready.case);
                let source = &case.scenario.source;
                folder.add(&case.scenario, &case.overrides, &build, &recording).map_err(|error| {
                    let summary = CaseSummary::new(&recording, source, &manifest.machine, "");
                    Unsaved { error, case: Box::new(summary), place: done }
                })?;
                done += 1;
                if recording.is_interrupted() {
                    terminal::note(format!("Interrupted in case {done} of {}; its samples are saved.", progress.count));
                    return Ok(());
                }
                if let Some(stop) = recording.stop().filter(|stop| !stop.cause.is_skip() && ready.is_ok()) {
                    terminal::note(stop.diagnostic.render(source) + "\n");
                }
            }
        }
        Ok(())
    }
}
