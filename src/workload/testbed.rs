//! One target, fetched and built as far as its cases need it.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use indexmap::IndexMap;

use super::checkout::Checkout;
use super::environment::Environment;
use super::{Commit, Packages, Ready, Repository, Target, command, compiled, requirements};
use crate::libtorch::Cache;
use crate::model::Placement;
use crate::record::scenario::{Case, Runtime};
use crate::recording::{Inputs, Revision};
use crate::scenario::Engine;
use crate::util::files::digest;

/// What all targets of one command share.
#[derive(Clone)]
pub struct Rig {
    /// Our own, which a worker is started from.
    pub executable: PathBuf,
    /// `--device`.
    pub device: Option<Placement>,
    /// In place of the tuning variables that we were started with.
    pub tuning: Option<IndexMap<String, String>>,
}

/// What went wrong is kept too, since each case would otherwise wait for it again.
type Kept<K, V> = HashMap<K, Result<V, String>>;

pub struct Testbed {
    pub target: Target,
    rig: Rig,
    runtimes: Kept<Engine, Runtime>,
    /// The build's own is under `None`, and the others are under their requirements.
    environments: Kept<Option<Vec<String>>, Rc<Environment>>,
    checkout: Kept<(), Rc<Checkout>>,
    /// The build command, where it runs without a Python environment.
    built: Kept<(), ()>,
    /// By a scenario's folder, with whether the working copy is dirty once that was asked.
    heads: HashMap<PathBuf, Option<(Commit, Option<bool>)>>,
}

fn kept<K: Eq + Hash, V: Clone>(all: &mut Kept<K, V>, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
    all.entry(key).or_insert_with(|| make().map_err(|error| format!("{error:#}"))).clone().map_err(|why| anyhow!(why))
}

impl Testbed {
    pub fn new(target: Target, rig: &Rig) -> Testbed {
        let (runtimes, environments, checkout, built, heads) = Default::default();
        Testbed { target, rig: rig.clone(), runtimes, environments, checkout, built, heads }
    }

    pub fn prepare(&mut self, case: &Case) -> Result<Ready> {
        let (cache, mut packages) = (Cache::locate()?, self.target.packages.clone());
        let own_folder = case.place.imports.first().unwrap_or(&case.place.folder);
        packages
            .requirements
            .extend(case.variant.requires().iter().map(|line| requirements::anchored(line, own_folder)));
        let check_out = || match &self.target.commit {
            Some(commit) => Checkout::new(&cache, commit),
            None => Checkout::of_working_copy(&cache, &case.place.folder),
        };
        let builds = packages.build.is_some() && case.needs_python() || compiled::is_cargo(case);
        let needs_copy = self.target.commit.is_some() || builds;
        let checkout = needs_copy.then(|| kept(&mut self.checkout, (), || check_out().map(Rc::new))).transpose()?;
        let is_native = compiled::is_native(case) && packages.requirements.is_empty();
        let is_local = |line: &String| requirements::local_path(line).is_some();
        let installs_own_code = packages.build.is_some() || packages.requirements.iter().any(is_local);
        let is_all_of_revision =
            checkout.as_ref().filter(|checkout| checkout.commit.is_some()).is_some_and(|checkout| {
                let is_own =
                    |line: &String| requirements::local_path(line).is_none_or(|path| checkout.map(&path) != path);
                packages.requirements.iter().all(|line| is_own(line) && !line.contains("git+"))
            });
        let head = if self.target.commit.is_none() { self.head(case) } else { None };
        let case = checkout.as_ref().map_or(Ok(case.clone()), |checkout| checkout.adopt(case, installs_own_code))?;

        let mut runtime = self.runtime(&case, is_native)?;
        let has_python = case.needs_python() && runtime.torch.python.is_some() && !is_native;
        if let Some((line, checkout)) =
            packages.build.as_ref().zip(checkout.as_ref()).filter(|_| !has_python && case.needs_python())
        {
            let program = case.variant.command().into_iter().next().filter(|program| program.starts_with('/'));
            if let Some(program) =
                program.filter(|program| is_native && !Path::new(program).starts_with(&checkout.root))
            {
                bail!(
                    "{program} is outside the folder that --build compiles a copy of, so each target would run the same file"
                );
            }
            kept(&mut self.built, (), || compiled::build(line, checkout, &runtime.torch, |_| Ok(())))?;
        }
        let environment =
            has_python.then(|| self.environment(&cache, &runtime, &case, packages, checkout.as_deref())).transpose()?;
        environment.iter().for_each(|environment| runtime.use_interpreter(environment.python.clone()));
        let mut inputs = Inputs {
            revision: self.target.commit.as_ref().or(head.as_ref()).map(|commit| commit.revision.clone()),
            packages: environment.as_ref().map(|environment| environment.packages()).unwrap_or_default(),
            library: runtime
                .torch
                .fingerprint()
                .filter(|_| runtime.torch.packages.is_empty())
                .map(|found| digest(&found)),
            files: Default::default(),
        };
        // What cargo compiles is named nowhere in the command, so any commit may have changed it.
        if let Some(revision) = inputs.revision.as_ref().filter(|_| compiled::is_cargo(&case)) {
            inputs.packages.insert("crate".into(), format!("built{}{}", Inputs::LOCAL, revision.short()));
        }
        let repository =
            checkout.as_ref().map(|checkout| checkout.root.clone()).or(head.map(|head| head.repository.root));
        let roots =
            repository.into_iter().chain([case.place.folder.clone()]).chain(case.place.imports.clone()).collect();
        Ok(Ready {
            runtime,
            case,
            inputs,
            is_all_of_revision,
            roots,
            environment,
            checkout,
            installs_own_code,
            is_native,
        })
    }

    fn runtime(&mut self, case: &Case, is_native: bool) -> Result<Runtime> {
        let (Target { torch, label, .. }, Rig { executable, device, tuning }) = (&self.target, &self.rig);
        let mut prepare = |engine| {
            let mut runtime =
                kept(&mut self.runtimes, engine, || Runtime::prepare(torch, engine, executable.clone(), *device))?;
            (runtime.tuning, runtime.label) = (tuning.clone(), label.clone());
            anyhow::Ok(runtime)
        };
        if is_native {
            return prepare(Engine::Libtorch);
        }
        // A libtorch that is only a library may be all that a command needs.
        let may_do_without = case.variant.command().first().is_some_and(|program| !command::is_python(program));
        prepare(case.engine()).or_else(|error| {
            let bare = (may_do_without && torch.release().is_none()).then(|| prepare(Engine::Libtorch).ok()).flatten();
            bare.filter(|runtime| runtime.torch.python.is_none()).ok_or(error)
        })
    }

    fn environment(
        &mut self,
        cache: &Cache,
        runtime: &Runtime,
        case: &Case,
        packages: Packages,
        checkout: Option<&Checkout>,
    ) -> Result<Rc<Environment>> {
        let own = kept(&mut self.environments, None, || Environment::of_build(&runtime.torch).map(Rc::new))?;
        if own.missing(&packages).is_empty() && checkout.is_none() && !case.variant.is_command() {
            return Ok(own);
        }
        let key = Some(packages.requirements.clone());
        kept(&mut self.environments, key, || own.overlay(cache, &packages, checkout).map(Rc::new))
    }

    /// The commit that a scenario's working copy is at.
    fn head(&mut self, case: &Case) -> Option<Commit> {
        let (source, folder) = (&case.scenario.source, &case.place.folder);
        if !case.needs_python() && !Path::new(&source.path).is_file() {
            return None;
        }
        let find = || Some((Repository::around(folder).ok()?.resolve("HEAD").ok()?, None));
        let (commit, is_dirty) = self.heads.entry(folder.clone()).or_insert_with(find).as_mut()?;
        // `git status` runs the filters that a repository names, and this one may have come from a stranger.
        let is_dirty = match case.needs_python() {
            true => *is_dirty.get_or_insert_with(|| commit.repository.is_dirty()),
            false => commit.text_of(source.path.as_ref()).is_none_or(|text| text != source.text),
        };
        Some(Commit { revision: Revision { is_dirty, ..commit.revision.clone() }, ..commit.clone() })
    }
}
