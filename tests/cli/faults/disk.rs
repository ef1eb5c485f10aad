//! A folder that is full or read-only, for one command.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::sandbox::Output;

static PRELOADED: LazyLock<PathBuf> = LazyLock::new(|| compile_library("disk"));

/// From the C file of this name in this folder.
pub fn compile_library(name: &str) -> PathBuf {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.so"));
    // Under nextest each test is a process of its own.
    let own = library.with_added_extension(std::process::id().to_string());
    let compiler = env::var("CXX").unwrap_or("c++".into());
    let (mut words, source) = (compiler.split_whitespace(), format!("tests/cli/faults/{name}.c"));
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["-shared", "-fPIC", "-Wall", "-x", "c", &source, "-o"]).arg(&own);
    Output::of(command.current_dir(env!("CARGO_MANIFEST_DIR"))).exits(0);
    fs::rename(own, &library).unwrap();
    library
}

pub fn with_read_only(folder: &Path, command: &mut Command) -> Output {
    Output::of(command.env("LD_PRELOAD", &*PRELOADED).env("DISK", folder))
}

pub fn with_room_for(bytes: usize, folder: &Path, command: &mut Command) -> Output {
    fs::create_dir_all(folder).unwrap();
    with_read_only(&folder.canonicalize().unwrap(), command.env("DISK_BYTES", bytes.to_string()))
}
