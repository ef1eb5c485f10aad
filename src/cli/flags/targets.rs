//! The flags that say what a workload runs on, besides its libtorch.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Args;

use super::MeasureFlags;
use crate::cli::Failure;
use crate::libtorch::Spec;
use crate::record::scenario::{Case, Invalid};
use crate::util::terminal;
use crate::workload::{Commit, Packages, Repository, Target, is_native, requirements};

#[derive(Args)]
pub struct TargetFlags {
    /// Install a package beside each build, such as transformers==5.27.1 or a folder; repeatable. Its torch is never replaced
    #[arg(long = "with", value_name = "PACKAGE")]
    with: Vec<String>,
    /// Install the packages of a requirements file in the same way; repeatable
    #[arg(long, value_name = "FILE")]
    requirements: Vec<PathBuf>,
    /// Run on this revision of your git repository, in a copy of its own. `run` takes several, and `compare` two
    #[arg(long = "rev", value_name = "REV")]
    pub revisions: Vec<String>,
    /// A shell command that builds your code for each revision and libtorch, in a copy, such as 'pip install .' or 'cargo build --release'
    #[arg(long = "build", value_name = "COMMAND")]
    build_command: Option<String>,
}

/// That of the current folder, or else of the scenario.
pub fn repository_of(cases: &[Case]) -> Result<Repository> {
    let here = Repository::around(&std::env::current_dir()?);
    let own = cases.first().and_then(|case| Repository::around(case.place.imports.first()?).ok());
    match (here, own) {
        (Ok(here), Some(own)) if own.root.starts_with(&here.root) => Ok(here),
        (here, own) => here.or_else(|error| own.ok_or(error)),
    }
}

impl TargetFlags {
    pub fn packages(&self, cases: &[Case]) -> Result<Packages> {
        let here = std::env::current_dir().context("there is no current folder")?;
        let mut lines = Vec::from_iter(self.with.iter().map(|line| requirements::anchored(line, &here)));
        if let Some(line) = lines.iter().find(|line| requirements::name_of(line).is_some_and(|name| name == "torch")) {
            return Err(anyhow!("--with {line}: torch is chosen with --torch, such as --torch pip:2.16.0"));
        }
        self.requirements.iter().try_for_each(|file| requirements::read(file).map(|more| lines.extend(more)))?;
        if let Some(path) = lines.iter().filter_map(|line| requirements::local_path(line)).find(|path| !path.exists()) {
            return Err(anyhow!("there is no package at {}", path.display()));
        }
        if (!lines.is_empty() || self.build_command.is_some())
            && !cases.is_empty()
            && !cases.iter().any(Case::needs_python)
        {
            return Err(anyhow!(
                "--with, --requirements and --build are for Python code or a command; add --engine python"
            ));
        }
        Ok(Packages { requirements: lines, build: self.build_command.clone(), ..Packages::default() })
    }

    /// Each with its name. A build command would change the working copy, so it runs on a copy of `HEAD`.
    /// For a native program, and outside git, that is a copy of the working copy.
    pub fn commits(&self, cases: &[Case]) -> Result<Vec<(String, Commit)>> {
        let has_head = || !cases.iter().any(is_native) && repository_of(cases).is_ok();
        let implied =
            (self.build_command.is_some() && self.revisions.is_empty() && has_head()).then(|| "HEAD".to_owned());
        let names = Vec::from_iter(self.revisions.iter().chain(&implied));
        let Some(repository) = (!names.is_empty()).then(|| repository_of(cases)).transpose()? else {
            return Ok(Vec::new());
        };
        let named = |name: &&String| {
            let commit = repository.resolve(name)?;
            let short = commit.revision.short();
            Ok((if commit.hash().starts_with(*name) { short } else { format!("{name} ({short})") }, commit))
        };
        let commits = names.iter().map(named).collect::<Result<Vec<_>>>()?;
        let is_head = |head: Commit| commits.iter().any(|(_, commit)| commit.hash() == head.hash());
        if repository.resolve("HEAD").is_ok_and(is_head) && repository.is_dirty() {
            terminal::warn(
                "the working copy has changes that are not committed, and a revision is measured without them",
            );
        }
        Ok(commits)
    }
}

impl MeasureFlags {
    /// Every build with every revision, but for two of each, which pair up.
    pub fn targets(&self, cases: &[Case]) -> Result<Vec<Target>, Failure> {
        let (packages, commits) = (self.target.packages(cases), self.target.commits(cases));
        let (packages, commits) = (packages.map_err(Invalid::Flags)?, commits.map_err(Invalid::Flags)?);
        let specs = self.torch.specs()?.iter().map(Spec::resolved).collect::<Result<Vec<_>>>()?;
        let target = |torch: &Spec, commit: Option<&(String, Commit)>| Target {
            torch: torch.clone(),
            packages: packages.clone(),
            commit: commit.map(|(_, commit)| commit.clone()),
            label: commit.map(|(name, _)| if specs.len() > 1 { format!("{torch} at {name}") } else { name.clone() }),
        };
        Ok(match (specs.len(), commits.len()) {
            (_, 0) => specs.iter().map(|torch| target(torch, None)).collect(),
            (2, 2) => specs.iter().zip(&commits).map(|(torch, commit)| target(torch, Some(commit))).collect(),
            _ => specs.iter().flat_map(|torch| commits.iter().map(|commit| target(torch, Some(commit)))).collect(),
        })
    }
}
