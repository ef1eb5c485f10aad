//! Reads a downloaded wheel, and unpacks it as pip would into site-packages.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use zip::ZipArchive;

const BUFFER_BYTES: usize = 1 << 16;

pub struct Archive {
    file_name: String,
    zip: ZipArchive<BufReader<File>>,
}

impl Archive {
    pub fn open(file_name: &str, file: File) -> Result<Archive> {
        let zip = ZipArchive::new(BufReader::with_capacity(BUFFER_BYTES, file));
        Ok(Archive { zip: zip.with_context(|| format!("{file_name} is not a wheel"))?, file_name: file_name.into() })
    }

    pub fn metadata(&mut self) -> Result<String> {
        let is_metadata = |name: &str| name.ends_with(".dist-info/METADATA") && name.matches('/').count() == 1;
        let index = self.zip.file_names().position(|name| name.is_ok_and(|name| is_metadata(&name)));
        let index = index.with_context(|| format!("{} is not a wheel: it has no METADATA", self.file_name))?;
        let text = io::read_to_string(self.zip.by_index(index)?);
        text.with_context(|| format!("cannot read the METADATA of {}", self.file_name))
    }

    pub fn unpack(mut self, site_packages: &Path) -> Result<()> {
        let unpacked = (0..self.zip.len()).try_for_each(|index| self.unpack_entry(index, site_packages));
        unpacked.with_context(|| format!("cannot unpack {}", self.file_name))
    }

    /// Creates no symbolic links, so that no entry can redirect a later one out of the folder.
    fn unpack_entry(&mut self, index: usize, site_packages: &Path) -> Result<()> {
        let mut entry = self.zip.by_index(index)?;
        let name = entry.enclosed_name().context("it has a file outside its own folder")?;
        let Some(path) = installed_name(&name).filter(|_| !entry.is_dir()) else { return Ok(()) };
        let path = site_packages.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        let is_executable = entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
        let mode = if is_executable { 0o777 } else { 0o666 };
        let file = File::options().write(true).create(true).truncate(true).mode(mode).open(&path)?;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
        io::copy(&mut entry, &mut writer)?;
        Ok(writer.flush()?)
    }
}

/// `None` for files that belong outside site-packages, such as scripts. Also `None` for top-level files,
/// because one of them could overwrite our list of packages.
fn installed_name(name: &Path) -> Option<PathBuf> {
    let top = name.iter().next()?;
    let installed = match top.to_string_lossy().ends_with(".data") {
        true => ["purelib", "platlib"].iter().find_map(|kind| name.strip_prefix(Path::new(top).join(kind)).ok())?,
        false => name,
    };
    let is_in_a_package = installed.iter().count() > 1 && installed.iter().all(|part| part != "..");
    is_in_a_package.then(|| installed.to_owned())
}
