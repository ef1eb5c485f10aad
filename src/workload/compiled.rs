//! A command that is a native program: how it is built against a target's libtorch, and finds that when it runs.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::checkout::Checkout;
use super::command::is_python;
use super::repository::GIT_VARIABLES;
use super::tool;
use crate::libtorch::Libtorch;
use crate::native::symbols::name_of;
use crate::record::scenario::Case;
use crate::util::terminal::{self, printable};

pub fn is_elf(path: &Path) -> bool {
    let mut start = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"\x7fELF"
}

/// It builds by itself, and so must run in a copy.
pub fn is_cargo(case: &Case) -> bool {
    case.variant.command().first().is_some_and(|program| name_of(program.as_ref()) == "cargo")
}

/// Such a command needs no Python. A shell, and any other program of the system's, may start one.
pub fn is_native(case: &Case) -> bool {
    let Some(program) = case.variant.command().into_iter().next() else { return false };
    let path = case.place.folder.join(&program);
    let is_own =
        program.contains('/') && !["/bin", "/usr"].iter().any(|system| Path::new(&program).starts_with(system));
    is_cargo(case) || is_own && !is_python(&name_of(&path)) && (is_elf(&path) || !path.exists())
}

fn prepend(command: &mut Command, name: &str, folders: impl IntoIterator<Item = impl Into<OsString>>) {
    let given = command.get_envs().find(|(own, _)| *own == name).and_then(|(_, value)| value.map(OsString::from));
    let old = given.or(std::env::var_os(name)).filter(|old| !old.is_empty());
    command.env(name, Vec::from_iter(folders.into_iter().map(Into::into).chain(old)).join(":".as_ref()));
}

/// For CMake and for tch, also where `cargo run` or `cargo bench` is the command.
pub fn offer_to_build(command: &mut Command, torch: &Libtorch) {
    command.env("LIBTORCH", torch.root()).env("LIBTORCH_CXX11_ABI", u8::from(torch.uses_cxx11_abi()).to_string());
    command.env("LIBTORCH_BYPASS_VERSION_CHECK", "1");
    // The last two would send every target's build to one folder of the user's.
    [
        "LIBTORCH_USE_PYTORCH",
        "LIBTORCH_INCLUDE",
        "LIBTORCH_LIB",
        "Torch_DIR",
        "CARGO_TARGET_DIR",
        "CARGO_BUILD_TARGET_DIR",
    ]
    .iter()
    .for_each(|name| _ = command.env_remove(name));
    // A conda build needs the C++ runtime that lies beside it, and the linker would take the compiler's own.
    let own = format!("-L{}", torch.prefix.join("lib").display());
    if let (Ok(own), true) = (shlex::try_quote(&own), torch.prefix.join("lib/libstdc++.so").exists()) {
        command.env("LDFLAGS", format!("{own} {}", std::env::var("LDFLAGS").unwrap_or_default()));
    }
    prepend(command, "CMAKE_PREFIX_PATH", [torch.root(), &torch.prefix]);
}

pub fn offer_to_load(command: &mut Command, torch: &Libtorch) {
    prepend(command, "LD_LIBRARY_PATH", torch.library_folders());
}

/// `prepare` adds what a Python environment needs.
pub fn build(
    line: &str,
    checkout: &Checkout,
    torch: &Libtorch,
    prepare: impl FnOnce(&mut Command) -> Result<()>,
) -> Result<()> {
    let name = format!("{} on libtorch {}", checkout.name(), torch.name);
    let _progress = terminal::task(printable(&format!("Building {name}: {line}")));
    let mut shell = Command::new("/bin/sh");
    offer_to_build(shell.args(["-c", line]).current_dir(&checkout.root).env("PWD", &checkout.root), torch);
    GIT_VARIABLES.iter().for_each(|name| _ = shell.env_remove(name));
    prepare(&mut shell)?;
    tool::run(&mut shell, &format!("the build of {name}"))
}
