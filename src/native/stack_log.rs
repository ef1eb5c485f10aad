//! The driver's side of the log of native stacks. `c/native_stacks.h` writes it, and has the same layout.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::process::{memory_file, path_through_proc};
use crate::model::{Address, Site};

const BYTES: u64 = 32 << 20;
/// Of the log's own head, and of each entry's.
const HEAD_BYTES: u32 = 16;
/// The measured program could overwrite an entry, so its size is not trusted beyond this.
const MAX_ENTRY_BYTES: u32 = 1 << 14;

pub struct StackLog(File);

struct Entry {
    is_stack: bool,
    figure: i64,
    data: Vec<u8>,
}

impl StackLog {
    pub const VARIABLE: &str = "TORCHLEAK_STACK_LOG";

    /// A scenario's worker takes stacks only of the heap of `traced_site`.
    pub fn create(traced_site: Option<Site>) -> io::Result<StackLog> {
        let file = memory_file()?;
        file.set_len(BYTES)?;
        file.write_all_at(
            [HEAD_BYTES.into(), traced_site.map_or(0, i64::from)].map(i64::to_ne_bytes).as_flattened(),
            0,
        )?;
        Ok(StackLog(file))
    }

    pub fn path(&self) -> PathBuf {
        path_through_proc(&self.0)
    }

    pub fn is_full(&self) -> bool {
        let mut used = [0; 8];
        self.0.read_exact_at(&mut used, 0).is_ok() && u64::from_ne_bytes(used) >= BYTES
    }

    fn entry(&self, at: u32) -> Option<Entry> {
        let mut head = [[0; 8]; 2];
        self.0.read_exact_at(head.as_flattened_mut(), Some(at).filter(|at| *at >= HEAD_BYTES)?.into()).ok()?;
        let [bytes, depth] = pair(&head[0]);
        let mut data = vec![0; bytes.min(MAX_ENTRY_BYTES).checked_sub(HEAD_BYTES)? as usize];
        self.0.read_exact_at(&mut data, u64::from(at) + u64::from(HEAD_BYTES)).ok()?;
        Some(Entry { is_stack: depth > 0, figure: i64::from_ne_bytes(head[1]), data })
    }

    /// Innermost first, without the counter's own frames.
    pub fn stack(&self, at: u32) -> Vec<Address> {
        let data = self.entry(at).filter(|entry| entry.is_stack).map(|entry| entry.data).unwrap_or_default();
        let addresses = data.as_chunks().0.iter().map(pair).map(|[object, offset]| Address { object, offset });
        addresses.filter(|address| address.object != 0).collect()
    }

    /// An executable or a library, and the nanosecond at which it had last been changed.
    pub fn object(&self, at: u32) -> Option<(PathBuf, i64)> {
        let entry = self.entry(at).filter(|entry| !entry.is_stack)?;
        Some((OsStr::from_bytes(CStr::from_bytes_until_nul(&entry.data).ok()?.to_bytes()).into(), entry.figure))
    }

    /// Each stack of the traced site, with its bytes in use.
    pub fn traced(&self) -> impl Iterator<Item = (u32, i64)> {
        let next = |(at, entry): &(u32, Entry)| {
            let next = at + HEAD_BYTES + entry.data.len() as u32;
            Some((next, self.entry(next)?))
        };
        let entries = std::iter::successors(self.entry(HEAD_BYTES).map(|first| (HEAD_BYTES, first)), next);
        entries.filter(|(_, entry)| entry.is_stack).map(|(at, entry)| (at, entry.figure))
    }
}

fn pair(bytes: &[u8; 8]) -> [u32; 2] {
    [0, 1].map(|half| u32::from_ne_bytes(bytes.as_chunks().0[half]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn c_has_the_same_layout() {
        let facts = [
            ("STACK_LOG_BYTES", BYTES as i64),
            ("sizeof(struct stack_log)", HEAD_BYTES.into()),
            ("offsetof(struct stack_log, traced_site)", 8),
            ("sizeof(struct log_entry)", HEAD_BYTES.into()),
            ("offsetof(struct log_entry, depth)", 4),
            ("offsetof(struct log_entry, figure)", 8),
            ("offsetof(struct address, offset)", 4),
        ];
        crate::native::layouts::assert_c_agrees("counter.c", facts);
    }
}
