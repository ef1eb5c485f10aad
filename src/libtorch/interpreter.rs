//! Asks a Python interpreter where its `torch` is.
//! Only the interpreter knows its user site, `.pth` files and import hooks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::cache::file_name;

/// Finds the package without importing it, which takes seconds, and never in the current folder.
/// Each answer follows a NUL, which sets it apart from whatever a start-up hook prints.
const FIND_TORCH: &str = "
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util, os
spec = importlib.util.find_spec('torch')
for folder in [sys.prefix, *(spec and spec.origin and spec.submodule_search_locations or [])]:
    os.write(1, b'\\0' + os.fsencode(os.path.realpath(folder)))
os.write(1, b'\\0')
";

const TRAINING: &str = "
import torch
weight = torch.ones(2, requires_grad=True)
optimizer = torch.optim.Adam([weight])
weight.sum().backward()
optimizer.step()
";

/// Checks that the installation works. Python also compiles torch's modules here, not during the first measurement.
pub fn try_training(python: &Path) -> Result<()> {
    let _progress = crate::util::terminal::spinner("Checking that its Python can train a model".into());
    run(python, &["-I", "-c", TRAINING], "train with torch").map(drop)
}

fn run(python: &Path, arguments: &[&str], purpose: &str) -> Result<Vec<u8>> {
    let shown = python.display();
    let output = Command::new(python).args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {shown}"))?;
    let message = String::from_utf8_lossy(&output.stderr);
    let message = message.lines().last().unwrap_or_default();
    ensure!(output.status.success(), "{shown} failed to {purpose} ({}): {message}", output.status);
    Ok(output.stdout)
}

pub struct Interpreter {
    pub prefix: PathBuf,
    /// An editable install may have several: its sources, and what was built from them.
    pub torch_folders: Vec<PathBuf>,
}

impl Interpreter {
    pub fn ask(python: &Path) -> Result<Interpreter> {
        let shown = python.display();
        ensure!(
            file_name(python).starts_with("python"),
            "there is no libtorch at {shown}: it is neither a folder nor a Python interpreter"
        );
        let answer = run(python, &["-c", FIND_TORCH], "look for `torch`")?;
        let mut parts = answer.split(|byte| *byte == 0).collect::<Vec<_>>().into_iter().skip(1);
        parts.next_back();
        let mut folders = parts.map(|part| PathBuf::from(OsStr::from_bytes(part)));
        let prefix = folders.next().with_context(|| format!("{shown} does not answer as Python does"))?;
        Ok(Interpreter { prefix, torch_folders: folders.collect() })
    }
}
