//! `torchleak torch`.

use anyhow::anyhow;
use clap::Subcommand;
use serde_json::{Value, json};

use super::{CommandResult, print_json};
use crate::libtorch::{Cache, Catalogue, Installation, Release, Spec};
use crate::model::Exit;
use crate::native;
use crate::record::scenario::Invalid;
use crate::recording::FORMAT;
use crate::util::terminal::{self, BOLD, printable};
use crate::util::units;

#[derive(Subcommand)]
pub enum Torch {
    /// Show the installed builds
    List {
        /// Also show the releases that conda-forge and PyPI offer
        #[arg(long)]
        available: bool,
        /// Print the builds as JSON
        #[arg(long)]
        json: bool,
    },
    /// Fetch builds and compile their bridges ahead of a run, and print each one's folder
    Install {
        /// Such as 2.10.0, 2.10.0+cu129, pip:2.16.0, or a path [default: the build that `run` would use]
        #[arg(value_name = "SPEC")]
        specs: Vec<Spec>,
        /// Fetch the build with its Python instead, compile what `--engine python` needs, and print the folder that holds bin/python
        #[arg(long)]
        python: bool,
    },
    /// Delete installed builds, with their bridges and the packages that no other build uses
    Remove {
        /// As `torch list` names them
        #[arg(value_name = "SPEC", required = true)]
        specs: Vec<Spec>,
    },
}

impl Torch {
    pub fn execute(self) -> CommandResult {
        let cache = Cache::locate()?;
        match self {
            Torch::List { available, json } => list(&cache, available, json)?,
            Torch::Install { specs, python } => install(&cache, specs, python)?,
            Torch::Remove { specs } => remove(&cache, &specs)?,
        }
        Ok(Exit::Clean)
    }
}

fn install(cache: &Cache, mut specs: Vec<Spec>, python: bool) -> Result<(), super::Failure> {
    if specs.is_empty() {
        specs.push(Spec::from_environment().map_err(Invalid::Flags)?);
    }
    for spec in specs {
        if python {
            let torch = spec.fetch_with_python(cache)?;
            native::Injected::build(cache)?;
            native::python_probe(cache, &torch, native::Compiler::find_or_fetch)?;
            // `watch` can do without, so a layout that it does not recognise must not fail the install.
            if let Some(imported) = torch.as_imported().ok().filter(|imported| imported.has_cuda()) {
                native::python_probe(cache, &imported, native::Compiler::find_or_fetch)?;
            }
            let interpreter = torch.python.unwrap_or_default();
            terminal::print(interpreter.ancestors().nth(2).unwrap_or(&interpreter).display());
        } else {
            let torch = spec.fetch(cache)?;
            native::build(cache, &torch)?;
            terminal::print(torch.prefix.display());
        }
    }
    Ok(())
}

fn remove(cache: &Cache, specs: &[Spec]) -> Result<(), super::Failure> {
    let installed = Installation::all(cache);
    let unpacked = |spec: &Spec| if let Spec::Zip(zip) = spec { Some(zip.folder(cache)) } else { None };
    for spec in specs {
        let refusal = match spec.release() {
            None if unpacked(spec).is_some_and(|folder| folder.exists()) => continue,
            None if unpacked(spec).is_some() => anyhow!("{spec} is not unpacked in the cache"),
            None if matches!(spec, Spec::Nightly(_)) => anyhow!("name a nightly by its date, as `torch list` does"),
            None => anyhow!("{spec} is a path, and torchleak never deletes one; `torch list` names the builds it can"),
            Some(release) if installed.iter().any(|found| found.release == release) => continue,
            Some(_) => anyhow!("{spec} is not installed; `torch list` shows what is"),
        };
        return Err(Invalid::Flags(refusal).into());
    }
    let is_named = |found: &&Installation| specs.iter().any(|spec| spec.release() == Some(found.release));
    let named: Vec<_> = installed.iter().filter(is_named).collect();
    for (spec, folder) in specs.iter().filter_map(|spec| Some((spec, unpacked(spec)?))) {
        Cache::remove_folder(&folder)?;
        terminal::print(printable(&format!("Removed the unpacked copy of {spec}")));
    }
    if named.is_empty() {
        return Ok(());
    }
    let freed = Installation::remove(cache, &named)?;
    let mut names: Vec<_> = named.iter().map(|found| found.release.to_string()).collect();
    names.dedup();
    terminal::print(format!("Removed {}, which freed {}", names.join(", "), units::bytes(freed as f64)));
    Ok(())
}

/// A release, with its installation if it has one.
struct Row<'a> {
    release: Release,
    installed: Option<&'a Installation>,
}

impl Row<'_> {
    fn cuda(&self) -> Option<String> {
        self.installed.map_or(self.release.flavor.cuda(), Installation::cuda).map(|cuda| cuda.to_string())
    }

    fn json(&self) -> Value {
        let Row { release, installed } = *self;
        json!({
            "name": release.to_string(),
            "version": release.version,
            "source": release.flavor.source().key(),
            "cuda": self.cuda(),
            "installed": installed.is_some(),
            "bytes": installed.map(Installation::bytes),
            "folder": installed.map(|found| found.folder.display().to_string()),
            "python": installed.is_some_and(|found| found.has_python),
            "from_manifest": installed.is_some_and(|found| found.is_from_manifest),
        })
    }

    fn line(&self) -> String {
        let Row { release, installed } = *self;
        let size = installed.map(|found| units::bytes(found.bytes() as f64)).unwrap_or_default();
        let remark = match installed.map(|found| (found.has_python, found.is_from_manifest)) {
            Some((true, true)) => " (with Python, from a manifest)",
            Some((true, false)) => " (with Python)",
            Some((false, true)) => " (from a manifest)",
            _ => "",
        };
        let folder = installed.map(|found| printable(&found.folder.to_string_lossy())).unwrap_or_default() + remark;
        let (name, source) = (release.to_string(), release.flavor.source().to_string());
        columns([&name, &source, &self.cuda().unwrap_or_default(), &size, &folder])
    }
}

fn columns([name, source, cuda, size, folder]: [&str; 5]) -> String {
    format!("{name:13} {source:13}{cuda:5}{size:>10}  {folder}").trim_end().to_owned()
}

fn list(cache: &Cache, available: bool, as_json: bool) -> anyhow::Result<()> {
    let (whole, unfinished): (Vec<_>, Vec<_>) = Installation::all(cache).into_iter().partition(Installation::is_whole);
    let mut rows: Vec<_> = whole.iter().map(|found| Row { release: found.release, installed: Some(found) }).collect();
    if available {
        let _progress = terminal::spinner("Asking conda-forge and PyPI".into());
        let (catalogue, failures) = Catalogue::refresh(cache);
        for failure in failures {
            terminal::warn(&format!("showing the last list known: {failure:#}"));
        }
        let is_absent = |release: &Release| whole.iter().all(|found| found.release != *release);
        rows.extend(catalogue.releases.into_iter().filter(is_absent).map(|release| Row { release, installed: None }));
        rows.sort_by_key(|row| row.release);
    }
    if as_json {
        print_json(&json!({"format": FORMAT, "builds": Vec::from_iter(rows.iter().map(Row::json))}))?;
    } else if rows.is_empty() {
        terminal::print("No libtorch is installed; `torchleak torch list --available` shows the releases.");
    } else {
        terminal::print(format!("{BOLD}{}{BOLD:#}", columns(["build", "source", "CUDA", "size", "folder"])));
        rows.iter().for_each(|row| terminal::print(row.line()));
    }
    for Installation { release, .. } in unfinished {
        terminal::note(format!("An install of {release} is running or was interrupted; the next one finishes it."));
    }
    Ok(())
}
