//! A case with all that it needs on one target. Whatever kind it is, it is recorded and timed through here.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use super::checkout::Checkout;
use super::environment::Environment;
use super::inputs::{self, Opened};
use crate::libtorch::Cache;
use crate::model::{Cause, Placement};
use crate::record::scenario::{self, Case, Failed, Limits, Pair, Runtime, Side};
use crate::recording::{Build, Ending, Inputs, Recording, RunFolder};

#[derive(Clone)]
pub struct Ready {
    pub runtime: Runtime,
    pub case: Case,
    /// All but its files.
    pub inputs: Inputs,
    /// It is on a revision, and no package of it comes from another folder or repository.
    pub is_all_of_revision: bool,
    /// Its files are named from the first of these that they are in.
    pub(super) roots: Vec<PathBuf>,
    pub(super) environment: Option<Rc<Environment>>,
    pub(super) checkout: Option<Rc<Checkout>>,
    pub(super) installs_own_code: bool,
    /// Its command is a native program.
    pub(super) is_native: bool,
}

/// A case whose files are being listed.
struct Tracing<'a> {
    ready: &'a Ready,
    case: Case,
    opened: Option<Opened>,
}

impl Ready {
    /// Every pass. Whatever goes wrong in one is part of the recording. A long case is saved into `folder` now and then.
    pub fn record(&self, limits: Limits, folder: Option<&mut RunFolder>) -> (Recording, Build) {
        if self.case.variant.is_command() {
            let (mut recording, build) = self.record_memory(limits);
            self.add_time(&mut recording, limits);
            return (recording, build);
        }
        let tracing = self.trace();
        let recorded = scenario::record(tracing.side(), limits, folder);
        tracing.finish(recorded)
    }

    pub fn record_memory(&self, limits: Limits) -> (Recording, Build) {
        let tracing = self.trace();
        let recorded = match self.case.variant.is_command() {
            true => self.watch(&tracing.case, limits),
            false => scenario::record_memory(&self.runtime, &tracing.case, limits),
        };
        tracing.finish(recorded)
    }

    /// The device that all can use: a GPU only if each can. Also whether any had to give up its GPU for that.
    pub fn settle_device<'a>(all: impl Iterator<Item = &'a mut Ready>) -> (Placement, bool) {
        let mut gpus = Vec::from_iter(all.map(|ready| &mut ready.runtime.gpu));
        match gpus.first().and_then(|gpu| gpu.as_ref()).filter(|_| gpus.iter().all(|gpu| gpu.is_some())) {
            Some(gpu) => (Placement::Cuda(gpu.index), false),
            None => (Placement::Cpu, gpus.iter_mut().filter_map(|gpu| gpu.take()).count() > 0),
        }
    }

    /// Another case that needs nothing more than this one.
    pub fn with_case(&self, case: Case) -> Ready {
        Ready { case, ..self.clone() }
    }

    pub fn is_on_revision(&self) -> bool {
        self.checkout.as_ref().is_some_and(|checkout| checkout.commit.is_some())
    }

    /// Whether a recording with these inputs ran any code or data of its revision.
    pub fn has_used_revision(&self, inputs: &Inputs) -> bool {
        let is_own = |name: &String| self.checkout.as_ref().is_some_and(|checkout| checkout.has(name));
        self.installs_own_code || inputs.files.keys().any(is_own)
    }

    fn side(&self) -> Side<'_> {
        Side { runtime: &self.runtime, case: &self.case }
    }

    fn trace(&self) -> Tracing<'_> {
        let (mut case, opened) = (self.case.clone(), self.case.needs_python().then(Opened::new).and_then(Result::ok));
        case.place.variables.extend(opened.as_ref().map(Opened::variable));
        Tracing { ready: self, case, opened }
    }

    /// The folders whose files are known by the version of a package, or are ours.
    fn library(&self) -> Vec<PathBuf> {
        let mut folders = self.runtime.torch.library_folders();
        folders.extend(Cache::locate().ok().and_then(|cache| cache.bridges().canonicalize().ok()));
        if let Some(environment) = &self.environment {
            folders.extend(environment.description.library.iter().cloned());
            let own = environment.python.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").exists());
            folders.extend(own.into_iter().flat_map(|own| ["pyvenv.cfg", "bin"].map(|name| own.join(name))));
        }
        folders
    }
}

impl Tracing<'_> {
    fn side(&self) -> Side<'_> {
        Side { runtime: &self.ready.runtime, case: &self.case }
    }

    fn finish(self, (mut recording, build): (Recording, Build)) -> (Recording, Build) {
        let Ready { case, checkout, roots, inputs, .. } = self.ready;
        let named = case.variant.possible_paths().into_iter().map(|path| case.place.folder.join(path));
        let mut files = self.opened.map(|opened| opened.files(named, &self.ready.library(), roots)).unwrap_or_default();
        // Python opens it for a traceback.
        files.retain(|file| !file.ends_with(case.scenario.source.file_name()) || case.variant.is_command());
        recording.facts.inputs = Inputs { files: inputs::hashes(&files, roots), ..inputs.clone() };

        let stray = checkout.as_ref().and_then(|checkout| {
            let is_stray = |file: &&PathBuf| file.starts_with(checkout.original()) && !file.starts_with(&checkout.root);
            files.iter().filter(|file| inputs::is_code(file)).find(is_stray)
        });
        if let Some(file) = stray {
            let why = format!(
                "it loaded {} from the working copy, and not from the revision; take that folder off its path, or \
                 install the revision with --build 'pip install .'",
                file.display()
            );
            recording.facts.ending = Ending::Stopped(Cause::NoLibtorch.because(why));
        }
        (recording, build)
    }
}

/// Like `record` on each side, but the two are timed in turns. There is no pair if either stopped.
pub fn record_pair(
    sides: [&Ready; 2],
    limits: Limits,
    folder: Option<&mut RunFolder>,
) -> ([(Recording, Build); 2], Option<Pair>) {
    let started = Instant::now();
    let (recorded, pair) = if sides.iter().any(|side| side.case.variant.is_command()) {
        let mut recorded = sides.map(|side| match side.case.variant.is_command() {
            true => side.record_memory(limits),
            false => side.record(limits, None),
        });
        sides.iter().zip(&mut recorded).for_each(|(side, (recording, _))| side.add_time(recording, limits));
        let times = recorded[0].0.facts.times.zip(recorded[1].0.facts.times);
        (recorded, times.map(|(base, new)| Pair { times: [base, new], ..Pair::default() }))
    } else {
        let [base, new] = sides.map(Ready::trace);
        let ([of_base, of_new], pair) = scenario::record_pair([base.side(), new.side()], limits, folder);
        ([base.finish(of_base), new.finish(of_new)], pair)
    };
    (recorded, pair.map(|pair| Pair { cost_seconds: started.elapsed().as_secs_f64(), ..pair }))
}

/// A scenario runs so many `iterations`, and a command runs to its end. `first` is the side that begins.
pub fn time_pair(sides: [&Ready; 2], limits: Limits, iterations: u64, first: usize) -> Result<Pair, Failed> {
    let (started, mut pair) = (Instant::now(), Pair::default());
    match sides.map(|side| side.case.variant.is_command()) {
        [false, false] => pair = scenario::time_pair(sides.map(Ready::side), limits, iterations, first)?,
        [true, true] => {
            for at in [first, 1 - first] {
                pair.times[at] = sides[at].time(limits).map_err(|stop| (at, stop))?;
            }
        }
        _ => {
            return Err((
                1,
                Cause::Internal.because("it is a command on only one side, so the two cannot be timed alike"),
            ));
        }
    }
    Ok(Pair { cost_seconds: started.elapsed().as_secs_f64(), ..pair })
}
