//! What an installed torch wheel needs before it can be imported.

use std::fs;

use anyhow::{Context, Result};

use super::requirement::python_requirements;
use super::wheel::python_minor_of;
use crate::libtorch::cache::{entries, file_name};
use crate::libtorch::{Libtorch, python};

pub struct PythonDependencies {
    pub python_minor: u32,
    /// Names and ranges of versions, the interpreter's included.
    pub packages: Vec<(String, String)>,
}

impl PythonDependencies {
    pub fn of(wheels: &Libtorch) -> Result<PythonDependencies> {
        let torch = wheels.packages.iter().find(|package| package.name == "torch");
        let python_minor = torch.and_then(|torch| python_minor_of(&torch.build));
        let python_minor = python_minor.unwrap_or(python::usual_minor(wheels.version));
        let is_torch = |name: &str| name.starts_with("torch-") && name.ends_with(".dist-info");
        let folder = entries(&wheels.prefix).into_iter().find(|folder| is_torch(file_name(folder)));
        let metadata = folder.and_then(|folder| fs::read_to_string(folder.join("METADATA")).ok());
        let metadata = metadata.with_context(|| format!("{} has lost torch's METADATA", wheels.prefix.display()))?;
        // torch does not require NumPy, but warns at every import without it.
        let names = ["python", "numpy"].iter().chain(python::undeclared_needs(wheels.version));
        let mut packages: Vec<_> = names.map(|name| (name.to_string(), String::new())).collect();
        for wanted in python_requirements(&metadata, python_minor)? {
            packages.push((wanted.name, wanted.versions.to_string().replace(' ', "")));
        }
        Ok(PythonDependencies { python_minor, packages })
    }
}
