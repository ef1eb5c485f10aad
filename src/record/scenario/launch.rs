//! The command and the first message that start a worker, on either engine.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Case, Runtime};
use crate::libtorch::{Cache, Libtorch};
use crate::model::Placement;
use crate::native::messages::{Job, Pass};
use crate::native::stack_log::StackLog;
use crate::native::{self, Bridge, Injected};
use crate::recording::Memory;
use crate::scenario::{Code, Engine};
use crate::util::system::tuning_variables;

/// Left alone, glibc returns a step's freed tensors to the kernel in one process and keeps them in the next, by luck
/// with the heap's layout. That alone can double a step's time. With these, it keeps them in every process.
const STEADY_MALLOC: [(&str, &str); 2] =
    [("MALLOC_MMAP_THRESHOLD_", "33554432"), ("MALLOC_TRIM_THRESHOLD_", "1073741824")];

/// For a process that is timed, once it has its other variables. The user's own settings of malloc stand.
pub fn steady_malloc(command: &mut Command) {
    let is_set = |name: &str| match command.get_envs().find(|(own, _)| *own == name) {
        Some((_, value)) => value.is_some(),
        None => std::env::var_os(name).is_some(),
    };
    if !STEADY_MALLOC.iter().any(|(name, _)| is_set(name)) && !is_set("GLIBC_TUNABLES") {
        command.envs(STEADY_MALLOC);
    }
}

/// What was compiled for one libtorch and one engine.
#[derive(Clone)]
pub(super) enum Backend {
    Libtorch(Bridge),
    Python { interpreter: PathBuf, injected: Injected, probe: PathBuf },
}

impl Backend {
    pub fn build(cache: &Cache, torch: &Libtorch, engine: Engine) -> Result<Backend> {
        Ok(match engine {
            Engine::Libtorch => Backend::Libtorch(native::build(cache, torch)?),
            Engine::Python | Engine::Auto => Backend::Python {
                interpreter: torch.python.clone().context("this libtorch has no Python")?,
                injected: Injected::build(cache)?,
                probe: native::python_probe(cache, torch, native::Compiler::find_or_fetch)?,
            },
        })
    }

    pub fn counter_path(&self) -> PathBuf {
        match self {
            Backend::Libtorch(bridge) => bridge.counter_path(),
            Backend::Python { injected, .. } => injected.counter_path(),
        }
    }
}

impl Runtime {
    /// Its python engine then runs in this interpreter, which must import the same torch.
    pub fn use_interpreter(&mut self, python: PathBuf) {
        if let Backend::Python { interpreter, .. } = &mut self.backend {
            *interpreter = python;
        }
    }

    pub(super) fn worker_command(&self, case: &Case) -> Command {
        let mut command = match &self.backend {
            Backend::Libtorch(_) => Command::new(&self.executable),
            Backend::Python { interpreter, .. } => Command::new(interpreter),
        };
        if let Backend::Python { injected, .. } = &self.backend {
            // The same hashes give every worker the same dicts and sets, and so the same bytes.
            command.arg(injected.bootstrap_path()).env("PYTHONHASHSEED", "0").env_remove("PYTHONMALLOC");
            // Under `watch`, a worker is not the program.
            command.env_remove("TORCHLEAK_AGENT").env_remove("TORCHLEAK_SHARED_COUNTERS");
            self.torch.isolate(command.current_dir(&case.place.folder));
        } else {
            command.arg("worker");
        }
        command.env_remove(StackLog::VARIABLE);
        self.set_variables(&mut command, case);
        command
    }

    pub fn set_variables(&self, command: &mut Command, case: &Case) {
        if let Some(tuning) = &self.tuning {
            tuning_variables().keys().for_each(|name| _ = command.env_remove(name));
            command.envs(tuning);
        }
        command.envs(&case.place.variables);
    }

    /// The worker gives its sites the numbers that they have in `earlier`.
    pub(super) fn job(&self, case: &Case, pass: Pass, ring: PathBuf, earlier: &Memory) -> Result<Value> {
        let (placement, source, variant) = (self.placement(case), &case.scenario.source, &case.variant);
        let shows_output = case.shows_output && matches!(pass, Pass::Memory { .. });
        let job = match &self.backend {
            // There the same seed is enough to give the same numbers.
            Backend::Libtorch(bridge) => serde_json::to_value(Job {
                bridge: bridge.clone(),
                torch: self.torch.version,
                source: source.clone(),
                variant: variant.name.clone(),
                settings: case.overrides.settings.clone(),
                placement,
                gpu_uuid: self.gpu.as_ref().map(|gpu| gpu.uuid.clone()).unwrap_or_default(),
                ring,
                pass,
                shows_output,
            }),
            Backend::Python { probe, .. } => serde_json::to_value(probe).map(|probe| {
                let text = |value: OsString| value.to_string_lossy().into_owned();
                json!({
                    "probe": probe,
                    "ring": ring,
                    "path": source.path,
                    "folders": Vec::from_iter(case.place.imports.iter().filter_map(|folder| folder.to_str())),
                    "setup": code(&variant.setup),
                    "step": code(&variant.step),
                    "step_keeping_result": variant.step.keeping_result().text,
                    "params": crate::scenario::literal::assignments(&variant.params),
                    "seed": variant.seed,
                    "threads": variant.threads,
                    "device": if placement.is_gpu() { placement } else { Placement::Cpu },
                    "max_bytes": if let Pass::Memory { max_bytes } = pass { Some(max_bytes) } else { None },
                    "shows_output": shows_output,
                    "sites": Vec::from_iter(earlier.sites.values().map(|site| (site.line, &site.operator))),
                    "users_preload": case.place.variables.get("LD_PRELOAD").cloned().or(std::env::var_os("LD_PRELOAD")).map(text),
                })
            }),
        };
        job.context("a path is not valid Unicode")
    }
}

/// With each line's number in the scenario file.
fn code(code: &Code) -> Value {
    let starts = [0].into_iter().chain(code.text.match_indices('\n').map(|(at, _)| at + 1));
    json!({"text": code.text, "lines": Vec::from_iter(starts.map(|start| code.line_in_file(start)))})
}
