//! What a workload runs on.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{Commit, Repository};
use crate::libtorch::Spec;
use crate::recording::{Build, Inputs};

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub torch: Spec,
    pub packages: Packages,
    /// Without one, a case runs in the working copy as that is.
    pub commit: Option<Commit>,
    /// In place of the name of its libtorch.
    pub label: Option<String>,
}

/// What is installed beside a build's torch.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Packages {
    /// Each is a line of a requirements file, with its paths made absolute.
    pub requirements: Vec<String>,
    /// The version of each of these overrules what a requirement or a scenario says of it.
    pub pinned: BTreeMap<String, String>,
    /// Of some of those, as `[torch]`.
    pub extras: BTreeMap<String, String>,
    /// A shell command that runs in a revision's root, once those are installed.
    pub build: Option<String>,
}

impl From<Spec> for Target {
    fn from(torch: Spec) -> Target {
        Target { torch, packages: Packages::default(), commit: None, label: None }
    }
}

impl Target {
    pub fn name(&self) -> String {
        self.label.clone().unwrap_or_else(|| self.torch.to_string())
    }

    /// What a recorded case ran on, as far as that can be had again. `packages` brings those that came from folders.
    pub fn recorded(build: &Build, inputs: &Inputs, packages: &Packages) -> Result<Target> {
        let named = inputs.revision.as_ref().filter(|_| build.spec.is_some());
        Ok(Target {
            torch: build.recorded_spec()?,
            packages: packages.pinned_as(inputs),
            commit: named.map(|revision| Repository::around(".".as_ref())?.resolve(&revision.commit)).transpose()?,
            label: build.spec.is_some().then(|| build.name.clone()),
        })
    }
}

impl Packages {
    /// With each published package in the version that a case had.
    pub fn pinned_as(&self, inputs: &Inputs) -> Packages {
        let published = inputs.packages.iter().filter(|(_, version)| !version.contains(Inputs::LOCAL));
        Packages { pinned: published.map(|(name, version)| (name.clone(), version.clone())).collect(), ..self.clone() }
    }
}
