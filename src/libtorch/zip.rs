//! One of PyTorch's libtorch zips, as a file or an address. It is unpacked into the cache.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Cache, Flavor, Installation, Libtorch, download, entries};
use crate::util::files::digest;

/// Of an address whose file is replaced every night. Yesterday's may still be in use.
const VERSIONS_KEPT: usize = 2;
const COMPLETE: &str = "complete";

/// As it was given, so it may hold a password.
#[derive(Clone, Debug, PartialEq)]
pub struct Zip(String);

impl fmt::Display for Zip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some((scheme, rest)) = self.0.split_once("://") else { return f.pad(&self.0) };
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, path) = (host.rsplit('@').next().unwrap_or(host), path.split(['?', '#']).next().unwrap_or(path));
        f.pad(&format!("{scheme}://{host}{path}"))
    }
}

impl Zip {
    pub(super) fn named(text: &str) -> Option<Zip> {
        let is_address = ["http://", "https://", "file://"].iter().any(|scheme| text.starts_with(scheme));
        (is_address || text.to_lowercase().ends_with(".zip") && !Path::new(text).is_dir()).then(|| Zip(text.into()))
    }

    fn is_remote(&self) -> bool {
        self.0.starts_with("http") && self.0.contains("://")
    }

    /// The folder that holds each version of it.
    pub fn folder(&self, cache: &Cache) -> PathBuf {
        let file = (!self.0.contains("://")).then(|| std::path::absolute(&self.0).ok()).flatten();
        cache.root.join("zips").join(digest(&file.map_or(self.to_string(), |file| file.display().to_string())))
    }

    /// Changes when the file is replaced. At an address, only one called "latest" ever is.
    fn version(&self) -> Result<String> {
        if self.is_remote() {
            return Ok(digest(&self.0.contains("latest").then(|| download::zip_version(&self.0)).transpose()?));
        }
        let file =
            fs::metadata(download::zip_file(&self.0)).with_context(|| format!("there is no libtorch at {self}"))?;
        Ok(digest(&(file.len(), file.modified()?)))
    }

    fn open(&self, folder: &Path) -> Result<Libtorch> {
        Ok(Libtorch { name: self.to_string(), ..Libtorch::at(folder)? })
    }

    pub(super) fn find(&self, cache: &Cache) -> Option<Libtorch> {
        let folder = self.folder(cache).join(self.version().ok()?);
        folder.join(COMPLETE).exists().then(|| self.open(&folder).ok())?
    }

    pub(super) fn fetch(&self, cache: &Cache) -> Result<Libtorch> {
        let (versions, context) = (self.folder(cache), || format!("cannot get {self}"));
        let folder = versions.join(self.version().with_context(context)?);
        let _lock = Cache::lock(&versions)?;
        if !folder.join(COMPLETE).exists() {
            let mut earlier = entries(&versions);
            earlier.sort_by_key(|folder| {
                std::cmp::Reverse(folder.join(COMPLETE).metadata().and_then(|file| file.modified()).ok())
            });
            earlier.iter().skip(VERSIONS_KEPT - 1).try_for_each(|folder| Cache::remove_folder(folder))?;
            Installation::make_room(cache, Flavor::Cpu.bytes_on_disk())?;
            let unpacked = download::unzip(&self.0, &Cache::fresh_folder(&folder)?).and_then(|()| {
                Libtorch::at(&folder)
                    .ok()
                    .context("it holds no libtorch for Linux, with lib/libtorch_cpu.so and include/torch")
            });
            unpacked.inspect_err(|_| _ = Cache::remove_folder(&folder)).with_context(context)?;
            Cache::write(&folder.join(COMPLETE), "")?;
        }
        self.open(&folder)
    }
}
