//! The Python that goes with a torch: which version to fetch, and which interpreter imports a torch on disk.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::Libtorch;
use super::cache::file_name;
use super::interpreter::Interpreter;

/// Lower is better. The first choice is one that the release supports in full, and it seldom changes,
/// so that a bisect does not blame PyTorch for a change in Python.
#[cfg(feature = "install")]
pub(super) fn rank(torch: super::Version, python_minor: u32) -> (u32, u32) {
    (python_minor.abs_diff(usual_minor(torch)), python_minor)
}

/// The 12 of Python 3.12.
#[cfg(feature = "install")]
pub(super) fn usual_minor(torch: super::Version) -> u32 {
    match torch.major_minor() {
        version if version < (2, 1) => 10,
        version if version < (2, 4) => 11,
        _ => 12,
    }
}

/// Packages that a release imports but does not declare. Old releases compare `torch.__version__` with `packaging`.
#[cfg(feature = "install")]
pub(super) fn undeclared_needs(torch: super::Version) -> &'static [&'static str] {
    if torch.is_at_least(2, 3) { &[] } else { &["packaging"] }
}

impl Libtorch {
    /// Sets `python` to an interpreter that was checked to import exactly this torch.
    pub(super) fn with_python(self) -> Result<Libtorch> {
        let name = &self.name;
        if let Some(python) = &self.python {
            let shown = python.display();
            match Libtorch::at(python) {
                Ok(found) if found.has_libraries_of(&self) => return Ok(self),
                Ok(found) => bail!(
                    "{shown} imports the torch {} in {}, not that of {name}; \
                     check PYTHONPATH, or pass that interpreter to --torch",
                    found.version,
                    found.root.display()
                ),
                Err(error) => return Err(error.context(format!("the Python of {name} does not import its torch"))),
            }
        }
        if !self.root.join("__init__.py").is_file() {
            bail!(
                "{name} is a libtorch without PyTorch's Python package; \
                 pass --torch an interpreter that has torch, or a release such as {}",
                self.version
            );
        }
        let imports_it = |python: &PathBuf| Libtorch::at(python).is_ok_and(|found| found.has_libraries_of(&self));
        match self.likely_interpreters().into_iter().filter(|python| python.is_file()).find(imports_it) {
            Some(python) => Ok(Libtorch { python: Some(python), ..self }),
            None => bail!(
                "no interpreter beside {name}, in the active environment or on PATH imports that torch; \
                 pass the one that does to --torch"
            ),
        }
    }

    /// Prepares a command that starts its Python, if we installed that.
    pub fn isolate(&self, command: &mut Command) {
        if !self.packages.is_empty() {
            // The user's own packages must not take the place of the version that was asked for.
            command.env("PYTHONNOUSERSITE", "1").env_remove("PYTHONHOME");
            // Some of its packages come without bytecode, and compiling that takes seconds at each start.
            command.env_remove("PYTHONDONTWRITEBYTECODE");
        }
    }

    /// This libtorch as `watch` identifies it, by the folder that its Python imports.
    pub fn as_imported(&self) -> Result<Libtorch> {
        let python = self.python.as_ref().context("this libtorch has no Python")?;
        let folders = Interpreter::ask(python)?.torch_folders;
        Libtorch::at(folders.first().with_context(|| format!("{} has no `torch` package", python.display()))?)
    }

    /// Those of the enclosing environment first, then of one inside the source tree, then the user's own.
    fn likely_interpreters(&self) -> Vec<PathBuf> {
        let library = self.root.ancestors().nth(2).filter(|folder| file_name(folder).starts_with("python3"));
        let around = library.and_then(|library| library.ancestors().nth(2)).map(Path::to_owned);
        let inside = [".venv", "venv"].map(|name| self.root.with_file_name(name));
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let mut folders: Vec<_> = around.into_iter().chain(inside).chain(active).map(|root| root.join("bin")).collect();
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let names: Vec<_> = library.map(file_name).into_iter().chain(["python", "python3"]).collect();
        let folders = folders.iter().filter(|folder| folder.is_absolute());
        folders.flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
    }
}
