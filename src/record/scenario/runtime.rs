//! A libtorch, its GPU if it has one, and all else that a worker needs to start on it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexMap;

use super::launch::Backend;
use super::process::{Worker, unexpected};
use super::{Case, Limits, Plan};
use crate::libtorch::{Cache, Libtorch, Spec};
use crate::model::{Gpu, Placement, Stop};
use crate::native::messages::{Pass, Reply, Request};
use crate::native::{self, gpu};
use crate::recording::Build;
use crate::scenario::Engine;
use crate::util::system::Machine;
use crate::util::terminal;

#[derive(Clone)]
pub struct Runtime {
    pub torch: Libtorch,
    pub gpu: Option<Gpu>,
    pub(super) backend: Backend,
    pub(super) executable: PathBuf,
    /// In place of the tuning variables that we were started with.
    pub tuning: Option<IndexMap<String, String>>,
    /// What reports call it, if that is after a revision or a package.
    pub label: Option<String>,
}

impl Runtime {
    /// Fetches the libtorch and builds its bridge, unless that was done before. `device` is `--device`:
    /// without it, the first GPU is taken if this build can use it.
    pub fn prepare(spec: &Spec, engine: Engine, executable: PathBuf, device: Option<Placement>) -> Result<Runtime> {
        let cache = Cache::locate()?;
        let cpu_only = || {
            anyhow!(
                "libtorch {spec} is a CPU-only build; for a GPU, name one such as --torch pip:2.16.0 or --torch 2.10.0+cu129"
            )
        };
        // Better to learn these now than after the download.
        let wanted = match device {
            Some(Placement::Cuda(index)) => Some(Gpu::find(&executable, index)?),
            _ => None,
        };
        if wanted.is_some() && spec.release().is_some_and(|release| release.flavor.is_cpu_only()) {
            return Err(cpu_only());
        }
        if spec.find(&cache)?.is_none() {
            native::Compiler::find_or_fetch(&cache)?;
        }
        let torch = match engine {
            Engine::Libtorch => spec.fetch(&cache)?,
            Engine::Python | Engine::Auto => spec.fetch_with_python(&cache)?,
        };
        if wanted.is_some() && !torch.has_cuda() {
            return Err(cpu_only());
        }
        let backend = Backend::build(&cache, &torch, engine)?;
        let runtime = Runtime { backend, torch, gpu: None, executable, tuning: None, label: None };
        if let Some(gpu) = wanted {
            return runtime.on(gpu).with_context(|| format!("libtorch {spec} cannot use the GPU"));
        }
        let offered = (device.is_none() && runtime.torch.has_cuda()).then(|| Gpu::find(&runtime.executable, 0).ok());
        Ok(match offered.flatten().map(|gpu| runtime.on(gpu)) {
            Some(Ok(on_gpu)) => on_gpu,
            Some(Err(error)) => {
                terminal::warn(&format!("libtorch {spec} cannot use the GPU, so it runs without: {error:#}"));
                runtime
            }
            None => runtime,
        })
    }

    /// Tries a kernel on it, in a worker.
    fn on(&self, gpu: Gpu) -> Result<Runtime> {
        let trial = Runtime { gpu: Some(gpu.clone()), ..self.clone() };
        let (case, limits) = (Plan::of_text("trial", "step = 'pass'")?, Limits::default_for(&Machine::describe()?));
        let words = |stop: Stop| anyhow!("{}", stop.diagnostic.message.lines().next().unwrap_or_default());
        let mut worker = Worker::start(&trial, &case, limits, Pass::Timing).map_err(words)?;
        let Reply::GpuVersions([cuda, cudnn]) = worker.ask(&Request::GpuVersions).map_err(words)? else {
            return Err(words(unexpected()));
        };
        if let Err(stop) = worker.ask(&Request::Time { count: 1, size: 1, lifetime: 1 }) {
            // A driver of the same major version mostly runs a newer CUDA, so only a failure proves it too old.
            let is_behind = |unit: i64| {
                gpu::survey(&self.executable).as_ref().is_ok_and(|driver| driver.cuda_version / unit < cuda / unit)
            };
            let blames_driver = ["driver", "PTX"].iter().any(|word| stop.diagnostic.message.contains(word));
            if is_behind(1000) || (is_behind(10) && blames_driver) {
                bail!(
                    "the NVIDIA driver is too old: it runs CUDA up to {}, and this build has CUDA {}; \
                     update the driver, or pick an older CUDA from `torchleak torch list --available`",
                    gpu.driver_cuda,
                    gpu::cuda_version(cuda)
                );
            }
            return Err(words(stop));
        }
        let gpu = Gpu { cuda: Some(gpu::cuda_version(cuda)), cudnn: gpu::cudnn_version(cudnn), ..gpu };
        Ok(Runtime { gpu: Some(gpu), ..trial })
    }

    pub fn placement(&self, case: &Case) -> Placement {
        case.variant.device.place(self.gpu.as_ref().map(|gpu| gpu.index))
    }

    pub fn name(&self) -> &str {
        self.label.as_ref().unwrap_or(&self.torch.name)
    }

    /// `config` is libtorch's account of itself, if it loaded.
    pub fn build(&self, config: Option<&str>) -> Build {
        let spec = self.label.is_some().then(|| self.torch.name.clone());
        Build { name: self.name().into(), spec, gpu: self.gpu.clone(), ..Build::new(&self.torch, config) }
    }
}
