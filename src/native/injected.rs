//! What is injected into a Python worker or a watched program: the malloc counter, the agent and the probe.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::compile::{Files, INJECTED_SOURCES, OUR_SOURCES, Recipe};
use super::process::path_through_proc;
use crate::libtorch::{Cache, Libtorch};

const AGENT: Files = include!(concat!(env!("OUT_DIR"), "/agent.rs"));
const BATCH: Files = &[("batch.py", include_str!("../engine/prelude/batch.py"))];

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
            sources: &[OUR_SOURCES, INJECTED_SOURCES, AGENT, BATCH],
            libraries: vec![(COUNTER, Recipe::counter_flags(["injected/counter.c", "-pthread"]))],
            torch: None,
        };
        Ok(Injected { folder: recipe.build(cache)? })
    }

    pub fn counter_path(&self) -> PathBuf {
        self.folder.join(COUNTER)
    }

    pub fn bootstrap_path(&self) -> PathBuf {
        self.folder.join("bootstrap.py")
    }
}

/// The probe that a Python loads after importing this torch.
pub fn python_probe(cache: &Cache, torch: &Libtorch) -> Result<PathBuf> {
    let recipe = Recipe {
        what: format!("the probe for PyTorch {}", torch.version),
        sources: &[OUR_SOURCES, INJECTED_SOURCES],
        libraries: vec![(PROBE, Recipe::flags_against(torch, PROBE_FLAGS))],
        torch: Some(torch),
    };
    Ok(recipe.build(cache)?.join(PROBE))
}

/// The value for `LD_PRELOAD`, with the user's own after ours, and a file to keep open while it is in use.
pub fn preload(counter: &Path) -> Result<(OsString, File)> {
    let file = File::open(counter).context("cannot open the malloc counter")?;
    // LD_PRELOAD splits on spaces and colons, which the cache's own path may hold.
    let is_plain = !counter.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte));
    let mut value = OsString::from(if is_plain { counter.to_owned() } else { path_through_proc(&file) });
    value.extend(std::env::var_os("LD_PRELOAD").into_iter().flat_map(|theirs| [":".into(), theirs]));
    Ok((value, file))
}
