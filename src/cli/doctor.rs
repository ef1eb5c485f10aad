//! `torchleak doctor`: looks at everything that a run needs, and changes nothing.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;
use sysinfo::Disks;

use super::flags::{TorchFlag, own_executable};
use super::{CommandResult, print_json};
use crate::libtorch::{Cache, Flavor, Spec};
use crate::model::{Exit, Gpu};
use crate::native::cuda_driver::Trouble;
use crate::native::{self, Compiler, gpu};
use crate::record::scenario::{Limits, Plan, Runtime, record_memory};
use crate::recording::FORMAT;
use crate::util::system::Machine;
use crate::util::terminal::{self, BAD, GOOD, printable};
use crate::util::units;

const SELF_TEST: &str = "iterations = 20\nsetup = 'kept = []'\nstep = 'kept.append(torch.ones(256, device=device))'";
const SELF_TEST_BYTES: i64 = 20 * 1024;

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    torch: TorchFlag,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn execute(self) -> CommandResult {
        let (machine, cache) = (Machine::describe()?, Cache::locate()?);
        let specs = self.torch.specs()?;
        let needed_bytes =
            specs.iter().filter(|spec| matches!(spec.find(&cache), Ok(None))).map(bytes_to_install).sum();
        let mut checks = vec![
            ("machine", Ok(describe(&machine))),
            ("gpu", gpus(&machine)),
            ("compiler", compiler(&cache)),
            ("cache", check_cache(&cache, needed_bytes)),
        ];
        checks.extend(specs.iter().map(|spec| ("libtorch", check_libtorch(spec, &cache, &machine))));

        let detail = |result: &Result<String>| result.as_ref().map_or_else(|error| format!("{error:#}"), String::clone);
        if self.json {
            let checks: Vec<_> = checks
                .iter()
                .map(|(name, result)| json!({"name": name, "ok": result.is_ok(), "detail": detail(result)}))
                .collect();
            print_json(&json!({"format": FORMAT, "checks": checks}))?;
        } else {
            for (name, result) in &checks {
                let (mark, style) = if result.is_ok() { ("ok", GOOD) } else { ("problem", BAD) };
                terminal::print(format!("{style}{mark:8}{style:#}{name:10}{}", printable(&detail(result))));
            }
        }
        Ok(if checks.iter().all(|(_, result)| result.is_ok()) { Exit::Clean } else { Exit::NoAnswer })
    }
}

fn describe(machine: &Machine) -> String {
    let [available, total] =
        [machine.available_memory_bytes, machine.memory_bytes].map(|bytes| units::bytes(bytes as f64));
    format!("{}, {} cores, {available} of {total} available", machine.cpu, machine.cores)
}

fn compiler(cache: &Cache) -> Result<String> {
    match Compiler::find(cache) {
        Err(_) if Compiler::would_fetch() => Ok("none; `watch` needs none, and the first scenario fetches one".into()),
        found => found.map(|compiler| compiler.description),
    }
}

fn gpus(machine: &Machine) -> Result<String> {
    let executable = own_executable()?;
    match (gpu::survey(&executable), Gpu::find(&executable, 0)) {
        (Ok(driver), Ok(first)) => {
            let names =
                driver.devices.iter().enumerate().map(|(index, device)| format!("cuda:{index} {}", device.name));
            let version = machine.gpu_driver.as_deref().unwrap_or("of unknown version, since NVML does not answer");
            Ok(format!("{}; driver {version}, for CUDA up to {}", Vec::from_iter(names).join(", "), first.driver_cuda))
        }
        (Err(Trouble::Failed(_)), Err(why)) => Err(why),
        _ => Ok("none found; `cuda` cases get a simulated device".into()),
    }
}

fn bytes_to_install(spec: &Spec) -> u64 {
    spec.release().map_or(Flavor::Cpu, |release| release.flavor).bytes_on_disk()
}

fn check_cache(cache: &Cache, needed_bytes: u64) -> Result<String> {
    let existing = cache.root.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"));
    tempfile::tempfile_in(existing)
        .with_context(|| format!("cannot write to {}; TORCHLEAK_HOME moves the cache", existing.display()))?;
    let (existing, disks) = (existing.canonicalize()?, Disks::new_with_refreshed_list()?);
    let holding = disks.iter().filter(|disk| existing.starts_with(disk.mount_point()));
    let disk = holding.max_by_key(|disk| disk.mount_point().as_os_str().len());
    let Some(free) = disk.map(|disk| disk.available_space()) else { return Ok(cache.root.display().to_string()) };
    let description = format!("{}, {} free", cache.root.display(), units::bytes(free as f64));
    let needed = units::bytes(needed_bytes as f64);
    ensure!(free >= needed_bytes, "{description}, but libtorch takes about {needed}; TORCHLEAK_HOME moves the cache");
    Ok(description)
}

/// Where all is in place, measures a known leak.
fn check_libtorch(spec: &Spec, cache: &Cache, machine: &Machine) -> Result<String> {
    let Some(torch) = spec.find(cache)? else {
        return Ok(format!("{spec} is not fetched yet; the first run does that"));
    };
    let found = format!("{} at {}", torch.version, torch.prefix.display());
    if native::cached(cache, &torch).is_none() {
        return Ok(format!("{found}; the first run builds its bridge"));
    }
    let (runtime, case) =
        (Runtime::prepare(spec, Default::default(), own_executable()?, None)?, Plan::of_text("self-test", SELF_TEST)?);
    let (recording, _) = record_memory(&runtime, &case, Limits::default_for(machine));
    if let Some(stop) = recording.stop() {
        bail!("{found} does not run: {}", stop.diagnostic.one_line(&case.scenario.source));
    }
    let counted = recording.memory.samples.last().map_or(0, |sample| sample.live.tensor + sample.live.device_tensor);
    ensure!(counted == SELF_TEST_BYTES, "{found} runs, but {counted} of {SELF_TEST_BYTES} bytes were counted");
    Ok(format!("{found}; it runs on {}, and a known leak is counted to the byte", recording.facts.device))
}
