//! Which cases a run measures on which builds: all on all, or those that a manifest lists.

use anyhow::anyhow;
use sha2::{Digest, Sha256};

use super::{Case, Choices, Invalid, Plan};
use crate::libtorch::Spec;
use crate::recording::{Build, CaseEntry, Manifest, Shard, Share};
use crate::scenario::select::Selected;
use crate::scenario::{Engine, Overrides};

pub struct Matrix {
    pub rows: Vec<(Spec, Vec<Case>)>,
}

impl Matrix {
    pub fn new(builds: &[Spec], cases: &[Case]) -> Matrix {
        let is_first = |(at, spec): &(usize, &Spec)| !builds[..*at].contains(spec);
        Matrix {
            rows: builds.iter().enumerate().filter(is_first).map(|(_, spec)| (spec.clone(), cases.to_vec())).collect(),
        }
    }

    /// The recorded cases, each on its exact packages unless `builds` names others. `choices` come on top.
    pub fn repeat(manifest: &Manifest, choices: &Choices, builds: &[Spec]) -> Result<Matrix, Invalid> {
        if manifest.is_of_watch {
            return Err(Invalid::Flags(anyhow!(
                "that is a watched program, which only `torchleak watch` can run again"
            )));
        }
        let is_chosen = |entry: &&CaseEntry| choices.variants.is_empty() || choices.variants.contains(&entry.variant);
        let entries: Vec<_> = manifest.cases.iter().filter(is_chosen).collect();
        if entries.is_empty() {
            return Err(Invalid::Flags(anyhow!("the manifest lists no such case")));
        }
        let pinned = manifest.torch.iter().map(recorded_spec);
        let specs = if builds.is_empty() { pinned.collect::<Result<_, _>>() } else { Ok(builds.to_vec()) };
        let specs: Vec<Spec> = specs.map_err(Invalid::Flags)?;

        let mut planned = Vec::new();
        let mut rows: Vec<_> = specs.iter().map(|spec| (spec.clone(), Vec::new())).collect();
        for entry in entries {
            let key = (entry.scenario, &entry.variant, &entry.overrides);
            let at = match planned.iter().position(|(known, _)| *known == key) {
                Some(at) => at,
                None => {
                    planned.push((key, plan_again(manifest, entry, &choices.overrides, &specs)?));
                    planned.len() - 1
                }
            };
            if builds.is_empty() {
                rows[entry.build].1.extend(planned[at].1.clone());
            }
        }
        let cases: Vec<_> = planned.into_iter().flat_map(|(_, cases)| cases).collect();
        Ok(if builds.is_empty() { Matrix { rows } } else { Matrix::new(builds, &cases) })
    }

    pub fn cases(&self) -> usize {
        self.rows.iter().map(|(_, cases)| cases.len()).sum()
    }

    /// Leaves only this shard's cases, and the builds that they need.
    pub fn keep(&mut self, shard: Shard) -> Share {
        let (matrix, range) = (self.digest(), shard.range(self.cases()));
        let mut places = 0..;
        self.rows.retain_mut(|(_, cases)| {
            cases.retain(|_| places.next().is_some_and(|place| range.contains(&place)));
            !cases.is_empty()
        });
        Share { matrix, shard, cases_planned: range.len(), cases_recorded: 0 }
    }

    /// Leaves out where scenario files lie, which differs between CI jobs.
    fn digest(&self) -> String {
        let mut hash = Sha256::new();
        for (spec, cases) in &self.rows {
            for case in cases {
                let cell = (spec.to_string(), case.name(), &case.scenario.source.text, &case.overrides);
                hash.update(serde_json::to_vec(&cell).expect("it is plain data"));
            }
        }
        crate::util::units::hex(&hash.finalize()[..8])
    }
}

/// A release that could not be fetched has no packages. A path is code to load, so only the user may name one.
fn recorded_spec(build: &Build) -> anyhow::Result<Spec> {
    match build.name.parse() {
        _ if !build.packages.is_empty() => Spec::pinned(&build.name, &build.packages),
        Ok(release) => Ok(Spec::Release(release)),
        Err(_) => {
            let version = build.version.map_or("an unknown libtorch".into(), |version| format!("libtorch {version}"));
            Err(anyhow!("that run used {version} at `{}`; name a build with --torch", build.name))
        }
    }
}

fn plan_again(manifest: &Manifest, entry: &CaseEntry, flags: &Overrides, specs: &[Spec]) -> Result<Vec<Case>, Invalid> {
    let recorded = &entry.overrides;
    // A manifest may come from a stranger, and the python engine lets its code do anything.
    if recorded.engine == Some(Engine::Python) && flags.engine.is_none() {
        return Err(Invalid::Flags(anyhow!(
            "that run used the python engine, which lets a scenario do whatever a script can; \
             read the manifest's scenarios, then repeat it with --engine python"
        )));
    }
    let overrides = Overrides {
        engine: flags.engine,
        settings: [&recorded.settings[..], &flags.settings].concat(),
        iterations: flags.iterations.or(recorded.iterations),
        after_exit: flags.after_exit || recorded.after_exit,
    };
    let selected = Selected { source: manifest.scenarios[entry.scenario].source.clone(), is_from_folder: true };
    Ok(Plan::new(&[selected], &Choices { variants: vec![entry.variant.clone()], overrides }, specs)?.cases)
}
