//! Detects a damaged build in the cache, and tells the user how to repair it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};

use super::Libtorch;
use super::cache::{entries, file_name};

/// How a 64-bit, little-endian ELF file starts.
const ELF_START: &[u8] = b"\x7fELF\x02\x01";
const ELF_HEADER_BYTES: usize = 64;

impl Libtorch {
    /// A truncated library loads, but crashes the process that reads its missing end, perhaps in the middle of a case.
    pub fn refuse_if_cut(&self) -> Result<()> {
        let Some(remedy) = self.remedy() else { return Ok(()) };
        let mut files = self.library_folders().into_iter().flat_map(|folder| entries(&folder));
        match files.find(|file| file_name(file).contains(".so") && !file.is_symlink() && is_truncated(file)) {
            Some(file) => bail!("libtorch {} is damaged: {} is cut short; {remedy}", self.name, file.display()),
            None => Ok(()),
        }
    }

    /// A hint to append to an error that a damaged cache could cause. It is empty for a build that we did not install.
    pub fn hint_at_damage(&self) -> String {
        self.remedy().map(|remedy| format!("; if the cache is damaged, {remedy}")).unwrap_or_default()
    }

    fn remedy(&self) -> Option<String> {
        let remedy = format!("run `torchleak torch remove {}`, and the next run will download it again", self.name);
        (!self.packages.is_empty()).then_some(remedy)
    }
}

/// An ELF file's header gives the place of its section table, which linkers put last.
fn is_truncated(library: &Path) -> bool {
    let mut header = Vec::new();
    let read = |file: File| (&file).take(ELF_HEADER_BYTES as u64).read_to_end(&mut header).and(file.metadata());
    let Ok(metadata) = File::open(library).and_then(read) else { return false };
    if header.len() < ELF_HEADER_BYTES {
        return header.iter().zip(ELF_START).all(|(found, expected)| found == expected);
    }
    let number = |at: usize, bytes: usize| header[at..at + bytes].iter().rfold(0, |n, byte| n << 8 | u64::from(*byte));
    let (table_start, entry_bytes, entries) = (number(0x28, 8), number(0x3a, 2), number(0x3c, 2));
    header.starts_with(ELF_START) && metadata.len() < table_start.saturating_add(entry_bytes * entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_truncated_wherever_it_ends_early_and_a_linker_script_is_not() {
        let (file, whole) = (tempfile::NamedTempFile::new().unwrap(), std::fs::read("/bin/sh").unwrap());
        let is_truncated = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| is_truncated(file.path())).unwrap();
        assert!([0, 3, 63, 64, whole.len() / 2, whole.len() - 1].iter().all(|length| is_truncated(&whole[..*length])));
        assert!(!is_truncated(&whole) && !is_truncated(b"INPUT(libc.so.6)"));
    }
}
