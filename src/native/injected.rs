//! What is injected into a Python worker or a watched program: the malloc counter, the agent and the probe.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Compiler;
use super::compile::{Files, GetCompiler, INJECTED_SOURCES, OUR_SOURCES, Recipe};
use super::process::path_through_proc;
use crate::libtorch::{Cache, Libtorch};

const AGENT: Files = include!(concat!(env!("OUT_DIR"), "/agent.rs"));
/// The modules of the prelude that both engines use.
const SHARED: Files = &[
    ("batch.py", include_str!("../engine/prelude/batch.py")),
    ("_outputs.py", include_str!("../engine/prelude/_outputs.py")),
];

const COUNTER: &str = "injected_counter.so";
const PROBE: &str = "python_probe.so";
const PROBE_FLAGS: &[&str] = &["-O2", "injected/probe.cpp", "-ldl"];

/// The counter and the agent, which fit any program and any libtorch.
#[derive(Clone)]
pub struct Injected {
    pub folder: PathBuf,
}

impl Injected {
    pub fn build(cache: &Cache) -> Result<Injected> {
        let recipe = Recipe {
            what: "the malloc counter".into(),
            sources: &[AGENT, SHARED],
            ready: &[(COUNTER, include_bytes!(concat!(env!("OUT_DIR"), "/injected_counter.so")))],
            libraries: Vec::new(),
            torch: None,
        };
        Ok(Injected { folder: recipe.build(cache, Compiler::find)? })
    }

    pub fn counter_path(&self) -> PathBuf {
        self.folder.join(COUNTER)
    }

    pub fn bootstrap_path(&self) -> PathBuf {
        self.folder.join("bootstrap.py")
    }
}

/// The probe that a Python loads after importing this torch.
pub fn python_probe(cache: &Cache, torch: &Libtorch, get_compiler: GetCompiler) -> Result<PathBuf> {
    let recipe = Recipe {
        what: format!("the probe for PyTorch {}", torch.version),
        sources: &[OUR_SOURCES, INJECTED_SOURCES],
        ready: &[],
        libraries: vec![(PROBE, Recipe::flags_against(torch, PROBE_FLAGS))],
        torch: Some(torch),
    };
    Ok(recipe.build(cache, get_compiler)?.join(PROBE))
}

/// The value for `LD_PRELOAD`, and the files to keep open while it is in use. The user's own libraries come between
/// the counter, which must see each call first, and the C++ runtime, whose `new` must not hide their allocator's.
pub fn preload(command: &Command, counter: Option<&Path>, cpp_runtime: &[PathBuf]) -> Result<(OsString, Vec<File>)> {
    let given = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD").and_then(|(_, value)| value);
    let mut files = Vec::new();
    let mut name = |path: &Path| {
        let file = files.push_mut(File::open(path).with_context(|| format!("cannot open {}", path.display()))?);
        // LD_PRELOAD splits on spaces and colons, which the cache's own path may hold.
        let is_plain = !path.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte));
        anyhow::Ok(OsString::from(if is_plain { path.to_owned() } else { path_through_proc(file) }))
    };
    let mut names = Vec::from_iter(counter.map(&mut name).transpose()?);
    if let Some(theirs) =
        given.map(OsString::from).or(std::env::var_os("LD_PRELOAD")).filter(|theirs| !theirs.is_empty())
    {
        names.push(theirs);
        // One such as jemalloc would load the system's C++ runtime, which may be too old for libtorch.
        cpp_runtime.iter().try_for_each(|path| name(path).map(|name| names.push(name)))?;
    }
    Ok((names.join(":".as_ref()), files))
}
