//! All that a case was measured with, and what of that differs between two recordings.

use indexmap::IndexMap;

use super::BuildChange;
use super::inputs::{self, listed};
use super::time::Likeness;
use crate::recording::{Build, CaseEntry, Facts, Inputs, Manifest};
use crate::scenario::{Engine, Overrides};

#[derive(Clone)]
pub struct Circumstances {
    /// Not where its run's manifest was lost.
    is_known: bool,
    hardware: String,
    device: String,
    system: String,
    torchleak: String,
    variables: String,
    /// Each with its name.
    settings: [(&'static str, String); 5],
    overrides: Overrides,
    pub text: String,
    pub build: Build,
    pub inputs: Inputs,
}

fn pairs(map: &IndexMap<String, String>) -> String {
    let mut pairs: Vec<_> = map.iter().map(|(name, value)| format!("{name}={value}")).collect();
    pairs.sort();
    if pairs.is_empty() { "none".into() } else { pairs.join(" ") }
}

impl Circumstances {
    pub fn of(manifest: &Manifest, case: &CaseEntry, facts: &Facts) -> Circumstances {
        let machine = manifest.machine_of(case);
        Circumstances {
            is_known: manifest.knows_setting_of(case),
            hardware: machine.hardware(),
            device: facts.gpu.as_ref().map_or(facts.device.kind().into(), |gpu| gpu.name.clone()),
            system: Vec::from_iter([&machine.os, &machine.kernel, &machine.gpu_driver].into_iter().flatten().cloned())
                .join(", "),
            torchleak: manifest.torchleak.clone(),
            variables: pairs(&manifest.environment),
            settings: [
                (
                    "LD_PRELOAD",
                    if manifest.preloaded.is_empty() { "none".into() } else { manifest.preloaded.join(" ") },
                ),
                ("the engine", facts.engine.to_string()),
                ("params", pairs(&facts.params)),
                ("threads", facts.threads.to_string()),
                ("seed", facts.seed.to_string()),
            ],
            overrides: case.overrides.clone(),
            text: manifest.scenarios[case.scenario].source.text.clone(),
            build: manifest.torch[case.build].clone(),
            inputs: case.inputs.clone(),
        }
    }

    pub fn has_hardware_of(&self, other: &Circumstances) -> bool {
        self.is_known && other.is_known && (&self.hardware, &self.device) == (&other.hardware, &other.device)
    }

    /// Whether that is the very same libtorch. One at a path may have been replaced.
    pub fn has_libtorch_of(&self, other: &Circumstances) -> bool {
        let is_known = !self.build.packages.is_empty() || self.inputs.library.is_some();
        is_known && (&self.build.packages, &self.inputs.library) == (&other.build.packages, &other.inputs.library)
    }

    /// Like `has_libtorch_of`, but a package that computes nothing may differ, as some do from day to day.
    pub fn has_kernels_of(&self, other: &Circumstances) -> bool {
        (self.build.spec(), &self.inputs.library) == (other.build.spec(), &other.inputs.library)
            && !BuildChange::between(&other.build, &self.build).has_relevant_package()
    }

    /// Whether nothing differs that was recorded, but for the machine.
    pub fn has_work_of(&self, other: &Circumstances) -> bool {
        self.variables == other.variables && self.repeats(other, false)
    }

    /// Whether this is `other` set up again, given its tuning variables. `is_rebuilt` says that all of its own code
    /// came from a checkout. No two builds of one commit are quite alike, so their products may then differ.
    pub fn repeats(&self, other: &Circumstances, is_rebuilt: bool) -> bool {
        let is_built = |name: &String| name.ends_with(".so") && !name.starts_with(['/', '~']);
        let [own, theirs] = [self, other].map(|side| side.inputs.files.iter().filter(|(name, _)| !is_built(name)));
        let has_commit = is_rebuilt && self.inputs.clean_commit() == other.inputs.clean_commit();
        (&self.text, &self.settings) == (&other.text, &other.settings)
            && (self.inputs.has_code_of(&other.inputs) || has_commit && own.eq(theirs))
            && self.inputs.has_packages_of(&other.inputs)
            && self.has_kernels_of(other)
    }

    pub(super) fn likeness(&self, base: &Circumstances) -> Likeness {
        let is_same = (&self.text, &self.variables, &self.settings, &self.overrides)
            == (&base.text, &base.variables, &base.settings, &base.overrides)
            && (&self.inputs.files, &self.inputs.packages) == (&base.inputs.files, &base.inputs.packages);
        match is_same && self.has_libtorch_of(base) {
            _ if !self.has_hardware_of(base) => Likeness::OtherHardware,
            true if self.overrides.engine == Some(Engine::Python) => Likeness::Alike,
            true => Likeness::Identical,
            false => Likeness::SameHardware,
        }
    }

    /// What makes a comparison with `base` less than fair.
    pub(super) fn warnings(&self, base: &Circumstances, scenario: &str, variant: &str) -> Vec<String> {
        let of_run = [
            (self.hardware != base.hardware).then(|| {
                format!(
                    "the machines differ, so their times cannot be compared: {} against {}",
                    base.hardware, self.hardware
                )
            }),
            (self.text != base.text).then(|| format!("the scenario `{scenario}` has been edited since the base run")),
            (self.variables != base.variables)
                .then(|| format!("the tuning variables differ: {} against {}", base.variables, self.variables)),
        ];
        let [before, after] =
            [base, self].map(|side| [("device", side.device.clone())].into_iter().chain(side.settings.clone()));
        let of_case = before.zip(after).filter(|(base, new)| base != new);
        let of_case = of_case.map(|((what, base), (_, new))| {
            format!("{scenario}/{variant} ran with {what} {base}, and then with {new}")
        });
        of_run.into_iter().flatten().filter(|_| self.is_known && base.is_known).chain(of_case).collect()
    }

    fn edit_of_scenario(&self, base: &Circumstances) -> Option<String> {
        (self.text != base.text).then(|| "the scenario was edited".into())
    }

    /// What differs in the user's own code and data, in clauses.
    pub fn edits_since(&self, base: &Circumstances) -> Vec<String> {
        let edit = self.edit_of_scenario(base);
        let [before, after] = [base, self].map(|side| Inputs { packages: Default::default(), ..side.inputs.clone() });
        let has_other_code = edit.is_some() || !self.inputs.has_code_of(&base.inputs);
        edit.into_iter().chain(inputs::changes(&before, &after)).filter(|_| has_other_code).collect()
    }

    /// Everything that differs, in clauses.
    pub fn changes_since(&self, base: &Circumstances) -> Vec<String> {
        let mut changes = Vec::from_iter(self.edit_of_scenario(base));
        changes.extend(inputs::changes(&base.inputs, &self.inputs));
        let (preloaded, was_preloaded) = (&self.settings[0].1, &base.settings[0].1);
        changes.extend((preloaded != was_preloaded).then(|| format!("LD_PRELOAD {was_preloaded} → {preloaded}")));
        let [before, after] = [base, self].map(|side| {
            let version = side.build.full_version.clone().or(side.build.version.map(|version| version.to_string()));
            let figures = [side.torchleak.clone(), side.hardware.clone(), side.system.clone(), side.variables.clone()];
            [("libtorch", version.unwrap_or_default())]
                .into_iter()
                .chain(["torchleak", "hardware", "system", "variables"].into_iter().zip(figures))
        });
        changes.extend(
            before
                .zip(after)
                .filter(|(base, new)| base != new)
                .map(|((what, base), (_, new))| format!("{what} {base} → {new}")),
        );
        let [gone, come] = [(base, self), (self, base)].map(|(one, other)| {
            let own = one.build.packages.iter().filter(|package| !other.build.packages.contains(package));
            Vec::from_iter(own.map(|package| format!("{} {} ({})", package.name, package.version, package.build)))
        });
        let show = |names: &[String]| if names.is_empty() { "none".into() } else { listed(names) };
        if !gone.is_empty() || !come.is_empty() {
            changes.push(format!("packages {} → {}", show(&gone), show(&come)));
        } else if base.inputs.library.is_some() && !self.has_libtorch_of(base) {
            changes.push("the libtorch at that path was replaced".into());
        } else if self.build.config != base.build.config
            && self.hardware == base.hardware
            && !base.build.config.is_empty()
        {
            changes.push("libtorch reports other build settings".into());
        }
        changes
    }
}
