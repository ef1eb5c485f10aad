//! What a run is to measure: its flags, over all that it takes from an earlier run's manifest.

use anyhow::{Result, anyhow};

use super::Run;
use crate::cli::flags::runtime;
use crate::model::Version;
use crate::record::scenario::{Invalid, Matrix, Runtime};
use crate::recording::{Manifest, Run as Recorded, Shard};
use crate::scenario::Engine;
use crate::scenario::select::select;
use crate::util::system::{Machine, is_tuning};
use crate::util::terminal;

/// A build that could not be had has its version, and the reason.
pub type Prepared = Result<Runtime, (Version, String)>;

pub struct Agenda {
    /// This shard's cases.
    pub matrix: Matrix,
    /// With no cases yet.
    pub manifest: Manifest,
    /// In all shards together.
    pub has_several_builds: bool,
    /// Of the run that is repeated.
    earlier: Option<Manifest>,
}

impl Agenda {
    pub fn new(run: &Run, machine: Machine) -> Result<Agenda, Invalid> {
        let (flags, choices) = (&run.flags, run.flags.choices(run.after_exit));
        let mut manifest = Manifest::new(machine);
        let mut earlier = earlier_manifest(run)?;
        let mut matrix = if let Some(earlier) = &mut earlier {
            earlier.environment.retain(|name, value| is_tuning(name, value));
            if earlier.preloaded != manifest.preloaded {
                let names = |manifest: &Manifest| format!("[{}]", manifest.preloaded.join(", "));
                terminal::warn(&format!("LD_PRELOAD had {}, and now has {}", names(earlier), names(&manifest)));
            }
            manifest.environment = earlier.environment.clone();
            (manifest.limits, manifest.device) = (earlier.limits, earlier.device);
            Matrix::repeat(earlier, &choices, &flags.torch.given)?
        } else {
            let specs = flags.torch.specs()?;
            Matrix::new(&specs, &flags.plan(&run.scenarios, &choices, &specs)?.cases)
        };
        manifest.limits = flags.chosen_limits(manifest.limits);
        manifest.device = flags.device.or(manifest.device);
        let has_several_builds = matrix.rows.len() > 1;
        manifest.shares = vec![matrix.keep(run.shard.unwrap_or(Shard::WHOLE))];
        Ok(Agenda { matrix, manifest, has_several_builds, earlier })
    }

    /// One for each row of the matrix. One build that cannot be had does not cost the results of the others.
    pub fn prepare(&self, engine: Engine) -> Result<Vec<Prepared>> {
        let mut runtimes = Vec::new();
        for (spec, _) in &self.matrix.rows {
            runtimes.push(match (runtime(spec, engine, self.manifest.device), spec.version()) {
                (Ok(mut runtime), _) => {
                    self.warn_of_lost_gpu(&runtime);
                    runtime.tuning = self.earlier.as_ref().map(|earlier| earlier.environment.clone());
                    Ok(runtime)
                }
                (Err(error), Some(version)) if self.has_several_builds => {
                    terminal::note(terminal::error(&error));
                    Err((version, format!("{error:#}")))
                }
                (Err(error), _) => return Err(error),
            });
        }
        Ok(runtimes)
    }

    fn warn_of_lost_gpu(&self, runtime: &Runtime) {
        let (name, builds) = (&runtime.torch.name, self.earlier.iter().flat_map(|earlier| &earlier.torch));
        let earlier = builds.filter(|build| build.name == *name).find_map(|b| b.gpu.as_ref());
        if let (Some(gpu), None) = (earlier, &runtime.gpu) {
            terminal::warn(&format!("{name} ran on a GPU ({}), and now runs without one", gpu.name));
        }
    }
}

/// A folder that holds scenario files beside a manifest is a folder of scenarios.
fn earlier_manifest(run: &Run) -> Result<Option<Manifest>, Invalid> {
    let mut runs = run.scenarios.iter().filter(|target| !target.is_dir() || select(&[target.into()]).is_err());
    let Some(path) = runs.find_map(|target| Recorded::manifest_at(target)) else { return Ok(None) };
    if run.scenarios.len() > 1 {
        let refusal = anyhow!("{} repeats a run, and takes no other scenario beside it", path.display());
        return Err(Invalid::Flags(refusal));
    }
    Recorded::read_manifest(&path).map(Some).map_err(Invalid::Flags)
}
