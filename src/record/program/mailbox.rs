//! What the agents in a program's processes write to us, and our answers. `agent/driver.py` is the other side.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::clock::Stage;
use super::holder_searches::HolderSearch;
use super::natives::Fate;
use super::requests::Request;
use crate::libtorch::{Cache, Libtorch};
use crate::native::process::{discard_start, memory_file, path_through_proc};
use crate::native::{Compiler, cuda_driver, python_probe};

#[derive(Deserialize)]
pub enum Message {
    /// One of the user's: the hash that sites know it by, and its path.
    File(i64, String),
    /// A notebook's: its hash and path as for a file, the name that the user knows it by, and its source.
    Cell(i64, String, String, String),
    Note(String),
    /// Its version.
    Torch(String),
    /// In seconds.
    ImportedTorchIn(f64),
    /// For the torch in this folder, and whether that is only for its GPU.
    WantsProbe(String, bool),
    HasLoaded(Stage),
    /// The index, name and size of the one in use.
    Gpu(i8, String, u64),
    HolderSearch(Box<HolderSearch>),
    /// A new optimizer or model took over on this axis, at this iteration.
    Trial(usize, u64),
    /// What follows is the interpreter's teardown.
    Exiting,
    /// From a native program: where the log of stacks has its libc10.
    Libtorch(u32),
    Fate(u32, Fate),
    /// A native process was not killed.
    Exits,
    /// Under `--on-request`.
    Begin(Request),
    /// That request's key, and the error that ended its code, if any.
    End(String, Option<String>),
}

/// Two files in memory, to which lines of JSON are appended. Unlike a pipe, they never block a writer.
pub struct Mailbox {
    inbox: File,
    bytes_read: u64,
    unfinished: Vec<u8>,
    replies: Arc<Mutex<File>>,
    asked_for: HashSet<String>,
}

impl Mailbox {
    pub fn new() -> io::Result<Mailbox> {
        let (inbox, replies) = (memory_file()?, Arc::new(Mutex::new(memory_file()?)));
        Ok(Mailbox { inbox, bytes_read: 0, unfinished: Vec::new(), replies, asked_for: HashSet::new() })
    }

    pub fn variables(&self) -> [(&'static str, PathBuf); 2] {
        let replies = self.replies.lock().expect("writing a line does not panic");
        [("TORCHLEAK_MAILBOX", path_through_proc(&self.inbox)), ("TORCHLEAK_REPLIES", path_through_proc(&replies))]
    }

    /// Each message with its sender.
    pub fn read(&mut self) -> Vec<(u32, Message)> {
        let Ok(length @ 1..) = self.inbox.read_to_end(&mut self.unfinished) else { return Vec::new() };
        self.bytes_read += length as u64;
        discard_start(&self.inbox, self.bytes_read);
        let whole = memchr::memrchr(b'\n', &self.unfinished).map_or(0, |newline| newline + 1);
        let lines: Vec<_> = self.unfinished.drain(..whole).collect();
        lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    /// On another thread, since it may have to be compiled while other processes go on.
    pub fn send_probe_for(&mut self, folder: String, is_for_gpu: bool) {
        if !self.asked_for.insert(folder.clone()) {
            return;
        }
        let replies = self.replies.clone();
        std::thread::spawn(move || {
            let build = || {
                ensure!(!is_for_gpu || cuda_driver::is_installed(), "torchleak found no NVIDIA driver");
                let path = python_probe(&Cache::locate()?, &Libtorch::at(Path::new(&folder))?, Compiler::find)?;
                path.into_os_string().into_string().map_err(|_| anyhow!("the cache's path is not valid Unicode"))
            };
            write_reply(&replies, &folder, build());
        });
    }

    pub fn reply(&self, key: &str, outcome: Result<impl Serialize>) {
        write_reply(&self.replies, key, outcome);
    }
}

fn write_reply(replies: &Mutex<File>, key: &str, outcome: Result<impl Serialize>) {
    let line = serde_json::json!([key, outcome.map_err(|error| format!("{error:#}"))]).to_string() + "\n";
    let _ = replies.lock().expect("writing a line does not panic").write_all(line.as_bytes());
}
