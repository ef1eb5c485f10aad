//! The C++ compiler for what must fit one libtorch: the machine's own, or else one from conda-forge.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::process_group::ProcessGroup;
use crate::libtorch::{Cache, toolchain};

const USUAL_NAMES: [&str; 3] = ["c++", "g++", "clang++"];
/// Template errors run to thousands of lines, so only the first are shown.
const ERROR_LINES_SHOWN: usize = 12;

pub struct Compiler {
    words: Vec<OsString>,
    /// The first line of `--version`.
    pub description: String,
}

impl Compiler {
    /// `$CXX` if set. Else the first usual name that knows C++20, or the one that was fetched.
    pub fn find(cache: &Cache) -> Result<Compiler> {
        if let Some(name) = Compiler::chosen() {
            let words = if Path::new(&name).is_file() { vec![&*name] } else { name.split_whitespace().collect() };
            return Compiler::run_as(words)
                .with_context(|| format!("no C++ compiler runs as `{name}`, which CXX names"));
        }
        let mut own = USUAL_NAMES.iter().filter_map(|name| Compiler::run_as([name]));
        let found = own.find(Compiler::knows_cpp20).or_else(|| Compiler::run_as([toolchain::find(cache)?]));
        found.with_context(|| format!("no C++ compiler for C++20 was found (tried {})", USUAL_NAMES.join(", ")))
    }

    pub fn find_or_fetch(cache: &Cache) -> Result<Compiler> {
        Compiler::find(cache).or_else(|missing| {
            if !Compiler::would_fetch() {
                return Err(missing);
            }
            let fetched = toolchain::fetch(cache).and_then(|()| Compiler::find(cache));
            fetched.with_context(|| format!("{missing}. Install g++ or clang++, since none could be fetched"))
        })
    }

    /// Where `find` fails.
    pub fn would_fetch() -> bool {
        cfg!(feature = "install") && Compiler::chosen().is_none()
    }

    fn chosen() -> Option<String> {
        env::var("CXX").ok().filter(|name| !name.trim().is_empty())
    }

    fn run_as(words: impl IntoIterator<Item = impl Into<OsString>>) -> Option<Compiler> {
        let compiler = Compiler { words: words.into_iter().map(Into::into).collect(), description: String::new() };
        let output = compiler.command().arg("--version").output().ok()?;
        let description = String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned();
        output.status.success().then_some(Compiler { description, ..compiler })
    }

    fn knows_cpp20(&self) -> bool {
        let output = self.command().args(["-std=c++20", "-E", "-x", "c++", "/dev/null"]).output();
        output.is_ok_and(|output| output.status.success())
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }

    pub(super) fn link(&self, folder: &Path, output: &str, flags: &[OsString]) -> Result<()> {
        let mut command = self.command();
        command.current_dir(folder).args(["-shared", "-fPIC", "-pipe", "-o", output]).args(flags);
        if self.description.contains("clang") {
            // tch has a type named `module`, which clang would take for C++20's keyword.
            command.args(["-Xclang", "-fno-cxx-modules"]);
        } else {
            // Spares GCC collecting its own garbage while it parses libtorch's headers.
            command.arg("--param=ggc-min-heapsize=1500000");
        }
        let group = ProcessGroup::new().context("cannot start /bin/sh")?;
        // A killed compiler leaves its temporary files, and the next build clears this folder.
        group.add(command.env("TMPDIR", folder));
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
