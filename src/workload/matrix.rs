//! Which cases a run measures on which targets: all on all, or those that a manifest lists.

use anyhow::anyhow;
use sha2::{Digest, Sha256};

use super::{Packages, Target};
use crate::libtorch::Spec;
use crate::record::scenario::{Case, Choices, Invalid, Plan};
use crate::recording::{Build, CaseEntry, Manifest, Shard, Share};
use crate::scenario::select::Selected;
use crate::scenario::{Engine, Overrides};

pub struct Matrix {
    pub rows: Vec<(Target, Vec<Case>)>,
}

impl Matrix {
    pub fn new(targets: &[Target], cases: &[Case]) -> Matrix {
        let is_first = |(at, target): &(usize, &Target)| !targets[..*at].contains(target);
        let rows = targets.iter().enumerate().filter(is_first);
        Matrix { rows: rows.map(|(_, target)| (target.clone(), cases.to_vec())).collect() }
    }

    /// The recorded cases, each on its exact packages unless there are other `targets`. `choices` come on top.
    pub fn repeat(
        manifest: &Manifest,
        choices: &Choices,
        targets: &[Target],
        packages: &Packages,
    ) -> Result<Matrix, Invalid> {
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
        let (mut planned, mut rows) = (Vec::new(), Vec::<(Target, Vec<Case>)>::new());
        for entry in entries {
            let recorded =
                targets.is_empty().then(|| Target::recorded(&manifest.torch[entry.build], &entry.inputs, packages));
            let recorded = recorded.transpose().map_err(Invalid::Flags)?;
            let specs = Vec::from_iter(targets.iter().chain(&recorded).map(|target| target.torch.clone()));
            let key = (entry.scenario, &entry.variant, &entry.overrides);
            let at = match planned.iter().position(|(known, _)| *known == key) {
                Some(at) => at,
                None => {
                    planned.push((key, plan_again(manifest, entry, &choices.overrides, &specs)?));
                    planned.len() - 1
                }
            };
            let Some(target) = recorded else { continue };
            match rows.iter_mut().find(|(known, _)| *known == target) {
                Some((_, cases)) => cases.extend(planned[at].1.clone()),
                None => rows.push((target, planned[at].1.clone())),
            }
        }
        let cases: Vec<_> = planned.into_iter().flat_map(|(_, cases)| cases).collect();
        Ok(if targets.is_empty() { Matrix { rows } } else { Matrix::new(targets, &cases) })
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
        for (target, cases) in &self.rows {
            for case in cases {
                let cell = (target.name(), case.name(), &case.scenario.source.text, &case.overrides);
                hash.update(serde_json::to_vec(&cell).expect("it is plain data"));
            }
        }
        crate::util::units::hex(&hash.finalize()[..8])
    }
}

impl Build {
    /// A release that could not be fetched has no packages. A path is code to load, so only the user may name one.
    pub fn recorded_spec(&self) -> anyhow::Result<Spec> {
        match self.spec().parse() {
            _ if !self.packages.is_empty() => Spec::pinned(self.spec(), &self.packages),
            Ok(release) => Ok(Spec::Release(release)),
            Err(_) => {
                let version =
                    self.version.map_or("an unknown libtorch".into(), |version| format!("libtorch {version}"));
                Err(anyhow!("that run used {version} at `{}`; name a build with --torch", self.spec()))
            }
        }
    }
}

pub fn plan_again(
    manifest: &Manifest,
    entry: &CaseEntry,
    flags: &Overrides,
    specs: &[Spec],
) -> Result<Vec<Case>, Invalid> {
    let recorded = &entry.overrides;
    // A manifest may come from a stranger, and the python engine lets its code do anything.
    if recorded.engine == Some(Engine::Python) && flags.engine.is_none() {
        return Err(Invalid::Flags(anyhow!(
            "that run used the python engine, which lets a scenario do whatever a script can; \
             read the manifest's scenarios, then repeat it with --engine python"
        )));
    }
    let overrides = Overrides {
        engine: if flags.engine == Some(Engine::Auto) { recorded.engine } else { flags.engine },
        settings: [&recorded.settings[..], &flags.settings].concat(),
        iterations: flags.iterations.or(recorded.iterations),
        after_exit: flags.after_exit || recorded.after_exit,
    };
    let selected = Selected { source: manifest.scenarios[entry.scenario].source.clone(), is_from_folder: true };
    Ok(Plan::new(&[selected], &Choices { variants: vec![entry.variant.clone()], overrides }, specs)?.cases)
}
