//! Compiles the bridge against one libtorch, once, into the cache.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use sha2::{Digest, Sha256};

use super::tether::Tether;
use super::{Bridge, seal};
use crate::libtorch::{Cache, Libtorch};
use crate::terminal;

type Files = &'static [(&'static str, &'static str)];
const OUR_SOURCES: Files = include!(concat!(env!("OUT_DIR"), "/native.rs"));
const TCH_SOURCES: Files = include!(concat!(env!("OUT_DIR"), "/tch_core.rs"));

const COUNTER_FLAGS: &[&str] = &["-O2", "-fno-builtin", "-x", "c", "counter.c", "-Wl,--as-needed", "-ldl"];
const WITH_CUDA: &str = "-DTL_WITH_CUDA";
const PROBE_FLAGS: &[&str] = &["-O2", "probe.cpp", "-ldl"];
const TCH_CORE_FLAGS: &[&str] = &["-O0", "-w", "-Islim", "torch_api.cpp", "-Wl,-z,lazy"];

/// The compiler's last words are shown; template errors run to thousands of lines.
const ERROR_LINES_SHOWN: usize = 12;

pub struct Compiler {
    words: Vec<OsString>,
    /// The first line of `--version`.
    pub description: String,
}

impl Compiler {
    /// `$CXX` if set, else the first usual name that runs.
    pub fn find() -> Result<Compiler> {
        let chosen = env::var("CXX").ok().filter(|name| !name.trim().is_empty());
        let names = chosen.as_deref().map_or(vec!["c++", "g++", "clang++"], |name| vec![name]);
        let found = names.iter().find_map(|name| {
            let words: Vec<OsString> = match Path::new(name).is_file() {
                true => vec![name.into()],
                false => name.split_whitespace().map(Into::into).collect(),
            };
            let output = Command::new(&words[0]).args(&words[1..]).arg("--version").output().ok()?;
            let description = String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned();
            output.status.success().then_some(Compiler { words, description })
        });
        found.with_context(|| {
            format!(
                "no C++ compiler was found (tried {}); install g++ or clang++, or name one in CXX",
                names.join(", ")
            )
        })
    }

    fn link(&self, folder: &Path, output: &str, flags: &[&str], torch: &[OsString]) -> Result<()> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(folder);
        command.args(["-shared", "-fPIC", "-pipe", "-o", output]).args(flags).args(torch);
        if !self.description.contains("clang") {
            // Spares GCC collecting its own garbage while it parses libtorch's headers.
            command.arg("--param=ggc-min-heapsize=1500000");
        }
        let tether = Tether::new().context("cannot start /bin/sh")?;
        // A killed compiler leaves its temporary files, and the next build clears this folder.
        tether.tie(command.env("TMPDIR", folder));
        let result = command.output().context("cannot start the C++ compiler")?;
        if !result.status.success() {
            let log = String::from_utf8_lossy(&result.stderr);
            let from_error = log.lines().position(|line| line.contains("error")).unwrap_or(0);
            let shown: Vec<_> = log.lines().skip(from_error).take(ERROR_LINES_SHOWN).collect();
            bail!("{} failed on {output} ({}):\n{}", self.description, result.status, shown.join("\n"));
        }
        Ok(())
    }
}

fn libtorch_flags(torch: &Libtorch) -> Vec<OsString> {
    let standard = if torch.version.is_at_least(2, 1) { "-std=c++20" } else { "-std=c++17" };
    let abi = format!("-D_GLIBCXX_USE_CXX11_ABI={}", u8::from(torch.uses_cxx11_abi()));
    let mut flags: Vec<OsString> = vec![standard.into(), abi.into()];
    // Hidden inlines keep our copies of libtorch's inline functions from replacing its own.
    flags.extend(["-DGLOG_USE_GLOG_EXPORT", "-DNDEBUG", "-fvisibility-inlines-hidden"].map(Into::into));
    for folder in torch.include_folders() {
        flags.extend(["-isystem".into(), folder.into()]);
    }
    for (link, _) in library_links(torch) {
        flags.extend([format!("-L{link}"), format!("-Wl,-rpath,$ORIGIN/{link}")].map(Into::into));
    }
    // The old kind of rpath wins over LD_LIBRARY_PATH, where users often have another libtorch.
    // Without --no-as-needed the linker drops libtorch.so, and CUDA with it.
    let libraries = ["-Wl,--disable-new-dtags,--no-as-needed", "-ltorch", "-ltorch_cpu", "-lc10"];
    flags.extend(libraries.map(Into::into));
    if torch.has_cuda() {
        flags.extend([WITH_CUDA, "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE", "-Icuda_types", "-lc10_cuda"].map(Into::into));
    }
    flags
}

/// An rpath splits on colons, so the bridge reaches libtorch's folders through links beside it.
fn library_links(torch: &Libtorch) -> Vec<(String, PathBuf)> {
    torch.library_folders().into_iter().enumerate().map(|(index, folder)| (format!("lib{index}"), folder)).collect()
}

/// Names the bridge by all that it depends on, so that a stale one is never loaded.
fn name(torch: &Libtorch) -> String {
    let mut hash = Sha256::new();
    for (_, text) in OUR_SOURCES.iter().chain(TCH_SOURCES) {
        hash.update(text);
    }
    let flags = (COUNTER_FLAGS, PROBE_FLAGS, TCH_CORE_FLAGS, libtorch_flags(torch));
    hash.update(format!("{flags:?}{:?}", torch.fingerprint()));
    let digest = crate::units::hex(&hash.finalize()[..8]);
    format!("{}-{digest}", torch.version)
}

pub fn cached(cache: &Cache, torch: &Libtorch) -> Option<Bridge> {
    let folder = cache.bridges().join(name(torch));
    seal::is_intact(&folder).then_some(Bridge { folder })
}

pub fn build(cache: &Cache, torch: &Libtorch) -> Result<Bridge> {
    torch.refuse_if_cut()?;
    if let Some(bridge) = cached(cache, torch) {
        return Ok(bridge);
    }
    let folder = cache.bridges().join(name(torch));
    if folder.exists() && !seal::is_intact(&folder) {
        terminal::warn(&format!("the bridge to libtorch {} is damaged, and has to be built again", torch.version));
    }
    let _lock = Cache::lock(&folder)?;
    if let Some(bridge) = cached(cache, torch) {
        return Ok(bridge);
    }
    let compiler = Compiler::find()?;
    let _progress = terminal::task(format!("Building the bridge to libtorch {} (once)", torch.version));

    let cannot_write = || Cache::cannot_write(&folder);
    let scratch = Cache::fresh_folder(&Cache::sibling(&folder, "partial"))?;
    for (name, text) in OUR_SOURCES.iter().chain(TCH_SOURCES) {
        let path = scratch.join(name);
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, text)).with_context(cannot_write)?;
    }
    for (link, folder) in library_links(torch) {
        std::os::unix::fs::symlink(folder, scratch.join(link)).with_context(cannot_write)?;
    }
    let flags = libtorch_flags(torch);
    thread::scope(|scope| {
        let core = scope.spawn(|| compiler.link(&scratch, Bridge::TCH_CORE, TCH_CORE_FLAGS, &flags));
        compiler.link(
            &scratch,
            Bridge::COUNTER,
            COUNTER_FLAGS,
            &Vec::from_iter(torch.has_cuda().then(|| WITH_CUDA.into())),
        )?;
        compiler.link(&scratch, Bridge::PROBE, PROBE_FLAGS, &flags)?;
        core.join().expect("running the compiler does not panic")
    })
    .map_err(|error| {
        let blames_libtorch = error.to_string().contains(&*torch.prefix.to_string_lossy());
        let hint = if blames_libtorch { torch.hint_at_damage() } else { String::new() };
        anyhow!("cannot build the bridge to libtorch {}: {error:#}{hint}", torch.version)
    })?;

    Cache::remove_folder(&folder)?;
    seal::write(&scratch).and_then(|()| fs::rename(&scratch, &folder)).with_context(cannot_write)?;
    Ok(Bridge { folder })
}
