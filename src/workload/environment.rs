//! The Python environment that a case runs in: the build's own, or a small one that lies over it.
//!
//! The user's packages go into the small one, so the build stays as it is, and its torch is never replaced.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::checkout::Checkout;
use super::scratch::Scratch;
use super::{Packages, compiled, installer, requirements, tool};
use crate::libtorch::{Cache, Libtorch, entries};
use crate::recording::Inputs;
use crate::util::files::digest;
use crate::util::terminal::{self, printable};

/// Python would import from the current folder.
pub const HELPER: [&str; 2] =
    ["import sys; sys.path = list(filter(None, sys.path)); exec(sys.argv.pop(1))", include_str!("environment.py")];
/// Written last, and again at each use.
const COMPLETE: &str = "complete";
const UNUSED_LIFETIME: Duration = Duration::from_hours(48);

pub struct Environment {
    torch: Libtorch,
    pub python: PathBuf,
    pub description: Description,
    _scratch: Option<Scratch>,
    _lease: Option<fs::File>,
}

#[derive(Default, Deserialize)]
pub struct Description {
    python: String,
    /// Each with its version, and a digest if it came from a folder.
    packages: BTreeMap<String, (String, Option<String>)>,
    /// The standard library, and the folders of installed packages.
    pub library: Vec<PathBuf>,
    /// The other folders that it imports from, such as those of editable installs.
    added: Vec<PathBuf>,
}

impl Environment {
    pub fn of_build(torch: &Libtorch) -> Result<Environment> {
        Environment::at(torch, torch.python.clone().context("this libtorch has no Python")?).described()
    }

    fn at(torch: &Libtorch, python: PathBuf) -> Environment {
        Environment { torch: torch.clone(), python, description: Description::default(), _scratch: None, _lease: None }
    }

    fn described(self) -> Result<Environment> {
        let output = tool::output(self.helper().arg("describe"), "listing the Python packages")?;
        let last_line = output.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        Ok(Environment { description: serde_json::from_slice(last_line)?, ..self })
    }

    pub(super) fn helper(&self) -> Command {
        let mut command = Command::new(&self.python);
        self.activate(command.arg("-c").args(HELPER).env_remove("PYTHONPATH"));
        command
    }

    /// `python`, `torchrun` and the like are then this environment's.
    pub fn activate(&self, command: &mut Command) {
        self.torch.isolate(command);
        let own = [&self.python].into_iter().chain(&self.torch.python).filter_map(|python| python.parent());
        let given = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path.map(OsString::from));
        let path = given.or(std::env::var_os("PATH")).unwrap_or_default();
        command.env("PATH", Vec::from_iter(own.map(OsString::from).chain([path])).join(":".as_ref()));
        if let Some(folder) =
            self.python.ancestors().nth(2).filter(|_| Some(&self.python) != self.torch.python.as_ref())
        {
            command.env("VIRTUAL_ENV", folder).env("UV_PROJECT_ENVIRONMENT", folder).env("UV_NO_SYNC", "1");
        }
    }

    pub fn packages(&self) -> BTreeMap<String, String> {
        let version = |(version, digest): &(String, Option<String>)| match digest {
            Some(digest) => format!("{version}{}{digest}", Inputs::LOCAL),
            None => version.clone(),
        };
        self.description.packages.iter().map(|(name, found)| (name.clone(), version(found))).collect()
    }

    /// What has to be installed, for these packages to be there. Torch and its libraries are the build's.
    pub fn missing(&self, packages: &Packages) -> Vec<String> {
        let is_left_out = |name: &String| requirements::is_of_torch(name) || packages.pinned.contains_key(name);
        let wanted = packages.requirements.iter().filter(|line| !requirements::name_of(line).iter().any(is_left_out));
        let is_there =
            |name: &String, version| self.description.packages.get(name).is_some_and(|(own, _)| own == version);
        let pinned = packages
            .pinned
            .iter()
            .filter(|(name, version)| !requirements::is_of_torch(name) && !is_there(name, *version));
        let pin =
            |(name, version)| format!("{name}{}=={version}", packages.extras.get(name).map_or("", String::as_str));
        let lines = Vec::from_iter(wanted.cloned().chain(pinned.map(pin)));
        if lines.iter().any(|line| requirements::is_package(line)) { lines } else { Vec::new() }
    }

    /// It is kept in the cache, unless it holds code that can change without a new version.
    pub fn overlay(&self, cache: &Cache, packages: &Packages, checkout: Option<&Checkout>) -> Result<Environment> {
        let map =
            |line: &String| requirements::with_path(line, |path| checkout.map_or(path.into(), |own| own.map(path)));
        let lines = Vec::from_iter(self.missing(packages).iter().map(map));
        let is_unversioned = |line: &String| requirements::local_path(line).is_some() || line.contains("git+");
        if checkout.is_some() || lines.iter().any(is_unversioned) {
            let scratch = Scratch::new(cache)?;
            let made = self.make(&scratch.path.join("environment"), &lines, checkout, packages.build.as_deref())?;
            return Environment { _scratch: Some(scratch), ..made }.described();
        }

        // Where a version is left open, tomorrow's newest may be another.
        let is_open = lines.iter().any(|line| !line.contains("==") || line.contains('*'));
        let today = is_open.then(|| jiff::Zoned::now().date().to_string());
        let Description { python, packages: own, .. } = &self.description;
        let key = (HELPER, self.python.to_string_lossy(), python, own, &lines, installer::settings(), today);
        let folder = cache.root.join("environments").join(digest(&key));
        remove_unused(&cache.root.join("environments"));
        let (_making, lease) = (Cache::lock(&folder)?, Cache::share(&Cache::sibling(&folder, "use"))?);
        if !folder.join(COMPLETE).exists() {
            self.make(&Cache::fresh_folder(&folder)?, &lines, None, None)
                .inspect_err(|_| _ = Cache::remove_folder(&folder))?;
        }
        fs::write(folder.join(COMPLETE), "\n").with_context(|| Cache::cannot_write(&folder))?;
        Environment { _lease: Some(lease), ..Environment::at(&self.torch, folder.join("bin/python")) }.described()
    }

    fn make(
        &self,
        folder: &Path,
        lines: &[String],
        checkout: Option<&Checkout>,
        build: Option<&str>,
    ) -> Result<Environment> {
        let mut create = self.helper();
        create.arg("create").arg(folder).arg(self.torch.version.to_string());
        if let Some(checkout) = checkout {
            let editable = self.description.added.iter().filter(|folder| folder.starts_with(checkout.original()));
            create
                .args(editable.map(|folder| checkout.map(folder)))
                .args([checkout.root.join("src"), checkout.root.clone()]);
        }
        tool::run(&mut create, "making a Python environment")?;
        let made = Environment::at(&self.torch, folder.join("bin/python"));
        if !lines.is_empty() {
            let revision = checkout.map(|own| format!(" for {}", own.name())).unwrap_or_default();
            let (what, torch) = (installer::summary(lines), &self.torch.name);
            let _progress = terminal::task(printable(&format!("Installing {what} beside torch {torch}{revision}")));
            installer::install(&made, folder, lines)?;
        }
        if let Some((build, checkout)) = build.zip(checkout) {
            compiled::build(build, checkout, &self.torch, |shell| {
                made.activate(shell);
                installer::equip(shell, folder)
            })?;
        }
        tool::run(self.helper().arg("finish").arg(folder), "the installation")?;
        Ok(made)
    }
}

/// They are quick to make again, since uv and pip keep what they download.
fn remove_unused(environments: &Path) {
    for folder in entries(environments) {
        let used = fs::metadata(folder.join(COMPLETE)).and_then(|file| file.modified());
        if used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > UNUSED_LIFETIME))
            && let Ok(lease) = Cache::lock_file(&Cache::sibling(&folder, "use"))
            && lease.try_lock().is_ok()
        {
            let _ = fs::remove_file(folder.join(COMPLETE)).and_then(|()| fs::remove_dir_all(&folder));
        }
    }
}
