//! Compiles native libraries, once, into the cache.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow};
use sha2::{Digest, Sha256};

use super::{Bridge, Compiler, checksums};
use crate::libtorch::{Cache, Libtorch};
use crate::util::terminal;

pub(super) type Files = &'static [(&'static str, &'static str)];
pub(super) const OUR_SOURCES: Files = include!(concat!(env!("OUT_DIR"), "/native.rs"));
pub(super) const INJECTED_SOURCES: Files = include!(concat!(env!("OUT_DIR"), "/injected.rs"));
const TCH_SOURCES: Files = include!(concat!(env!("OUT_DIR"), "/tch_core.rs"));

const WITH_CUDA: &str = "-DTL_WITH_CUDA";
const PROBE_FLAGS: &[&str] = &["-O2", "probe.cpp", "-ldl"];
const TCH_CORE_FLAGS: &[&str] = &["-O0", "-w", "-Islim", "torch_api.cpp", "-Wl,-z,lazy"];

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

/// Libraries to compile side by side into one folder of the cache.
pub(super) struct Recipe<'a> {
    pub what: String,
    pub sources: &'a [Files],
    /// Libraries that were built with this binary.
    pub ready: &'a [(&'static str, &'static [u8])],
    /// Each one's file name and flags.
    pub libraries: Vec<(&'static str, Vec<OsString>)>,
    pub torch: Option<&'a Libtorch>,
}

/// `Compiler::find`, or `Compiler::find_or_fetch`.
pub type GetCompiler = fn(&Cache) -> Result<Compiler>;

impl Recipe<'_> {
    fn counter_flags(torch: &Libtorch) -> Vec<OsString> {
        let own = if torch.has_cuda() { format!("{WITH_CUDA} counter.c") } else { "counter.c".into() };
        env!("COUNTER_FLAGS").replace("{}", &own).split(' ').map(Into::into).collect()
    }

    pub fn flags_against(torch: &Libtorch, own: &[&str]) -> Vec<OsString> {
        own.iter().map(Into::into).chain(libtorch_flags(torch)).collect()
    }

    /// Named by all that it depends on, so that a stale one is never loaded.
    fn folder(&self, cache: &Cache) -> PathBuf {
        let mut hash = Sha256::new();
        self.files().for_each(|(_, bytes)| hash.update(bytes));
        hash.update(format!("{:?}{:?}", self.libraries, self.torch.map(Libtorch::fingerprint)));
        let digest = crate::util::units::hex(&hash.finalize()[..8]);
        cache.bridges().join(format!("{}-{digest}", self.torch.map_or("any".into(), |torch| torch.version.to_string())))
    }

    fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let sources = self.sources.iter().copied().flatten().map(|(name, text)| (*name, text.as_bytes()));
        sources.chain(self.ready.iter().copied())
    }

    pub fn build(&self, cache: &Cache, get_compiler: GetCompiler) -> Result<PathBuf> {
        self.torch.map_or(Ok(()), Libtorch::refuse_if_cut)?;
        let (folder, what) = (self.folder(cache), &self.what);
        if checksums::is_intact(&folder) {
            return Ok(folder);
        }
        if folder.exists() && !checksums::is_intact(&folder) {
            terminal::warn(&format!("{what} is damaged, so it will be built again"));
        }
        let _lock = Cache::lock(&folder)?;
        if checksums::is_intact(&folder) {
            return Ok(folder);
        }
        let compiler = (!self.libraries.is_empty()).then(|| get_compiler(cache)).transpose()?;
        let _progress = compiler.is_some().then(|| terminal::task(format!("Building {what} (once)")));

        let cannot_write = || Cache::cannot_write(&folder);
        let scratch = Cache::fresh_folder(&Cache::sibling(&folder, "partial"))?;
        for (name, bytes) in self.files() {
            let path = scratch.join(name);
            let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, bytes));
            written.with_context(cannot_write)?;
        }
        for (link, folder) in self.torch.into_iter().flat_map(library_links) {
            std::os::unix::fs::symlink(folder, scratch.join(link)).with_context(cannot_write)?;
        }
        thread::scope(|scope| {
            let link = |(name, flags): &(&str, Vec<OsString>)| {
                compiler.iter().try_for_each(|compiler| compiler.link(&scratch, name, flags))
            };
            let running: Vec<_> = self.libraries.iter().map(|library| scope.spawn(move || link(library))).collect();
            running.into_iter().try_for_each(|linking| linking.join().expect("running the compiler does not panic"))
        })
        .map_err(|error| {
            let blamed = self.torch.filter(|torch| error.to_string().contains(&*torch.prefix.to_string_lossy()));
            anyhow!("cannot build {what}: {error:#}{}", blamed.map(Libtorch::hint_at_damage).unwrap_or_default())
        })?;

        Cache::remove_folder(&folder)?;
        checksums::write(&scratch).and_then(|()| fs::rename(&scratch, &folder)).with_context(cannot_write)?;
        Ok(folder)
    }
}

fn bridge_to(torch: &Libtorch) -> Recipe<'_> {
    Recipe {
        what: format!("the bridge to libtorch {}", torch.version),
        sources: &[OUR_SOURCES, TCH_SOURCES],
        ready: &[],
        libraries: vec![
            (Bridge::COUNTER, Recipe::counter_flags(torch)),
            (Bridge::PROBE, Recipe::flags_against(torch, PROBE_FLAGS)),
            (Bridge::TCH_CORE, Recipe::flags_against(torch, TCH_CORE_FLAGS)),
        ],
        torch: Some(torch),
    }
}

pub fn cached(cache: &Cache, torch: &Libtorch) -> Option<Bridge> {
    Some(bridge_to(torch).folder(cache)).filter(|folder| checksums::is_intact(folder)).map(|folder| Bridge { folder })
}

pub fn build(cache: &Cache, torch: &Libtorch) -> Result<Bridge> {
    Ok(Bridge { folder: bridge_to(torch).build(cache, Compiler::find_or_fetch)? })
}
