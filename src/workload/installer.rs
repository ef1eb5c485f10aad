//! Has uv install packages, or pip where there is no uv.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::environment::{Environment, HELPER};
use super::{requirements, tool};
use crate::libtorch;
use crate::util::files::digest;

const MAX_NAMED: usize = 4;

/// The variables that can change what gets installed.
pub fn settings() -> Vec<(String, String)> {
    let all = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
    let mut own = Vec::from_iter(all.filter(|(name, _)| name.starts_with("PIP_") || name.starts_with("UV_")));
    own.sort();
    own
}

/// An option or an address may hold a password.
pub fn summary(lines: &[String]) -> String {
    let plain = lines.iter().filter(|line| !line.starts_with('-') && !line.contains("://"));
    let plain = Vec::from_iter(plain.map(|line| line.rsplit('/').next().unwrap_or(line)));
    match plain.len() {
        1..=MAX_NAMED => plain.join(", "),
        _ => "the requirements".into(),
    }
}

/// `folder` is the environment's.
pub fn install(environment: &Environment, folder: &Path, lines: &[String]) -> Result<()> {
    // A requirements file cannot hold a path with a space in it.
    let (local, others): (Vec<_>, Vec<_>) = lines.iter().partition(|line| requirements::local_path(line).is_some());
    let quoted = |line: &&String| match line.split_once(" /").filter(|_| line.starts_with('-')) {
        Some((flag, path)) => format!("{flag} file:///{}", path.replace('%', "%25").replace(' ', "%20")),
        None => line.to_string(),
    };
    let list = folder.join("requirements.txt");
    fs::write(&list, Vec::from_iter(others.iter().map(quoted)).join("\n"))?;

    let has_uv = Command::new("uv").arg("--version").output().is_ok_and(|output| output.status.success());
    let mut command = if has_uv { Command::new("uv") } else { environment.helper() };
    command.args(["pip", "install"]).current_dir(folder);
    if has_uv {
        environment.activate(&mut command);
        let settings = libtorch::settings_for_uv()?;
        command.args(settings.iter().any(|(name, _)| *name == "UV_NO_INDEX").then_some("--no-index"));
        command.arg("--python").arg(&environment.python).envs(settings);
        // It would take a folder's last build for as long as pyproject.toml stays the same.
        command.args((!local.is_empty()).then_some("--refresh"));
    } else {
        command.args([
            "--no-input",
            "--disable-pip-version-check",
            "--no-warn-script-location",
            "--no-compile",
            "--no-user",
        ]);
    }
    command.args(["-r", "requirements.txt", "-c", "constraints.txt"]).args(local);
    // setuptools would pack whatever an earlier build has left in build/, such as a module that is gone since.
    let (config, build) =
        (folder.join("setuptools.cfg"), format!(".torchleak-build-{}", digest(&folder.to_string_lossy())));
    fs::write(&config, format!("[build]\nbuild_base = {build}\n"))?;
    command.env("DIST_EXTRA_CONFIG", config);
    let installed = tool::run(&mut command, if has_uv { "uv" } else { "pip" });
    for package in lines.iter().filter_map(|line| requirements::local_path(line)) {
        let _ = fs::remove_dir_all(package.join(&build));
    }
    // It may hold a password.
    let _ = fs::remove_file(list);
    installed.with_context(|| format!("cannot install {}", summary(lines)))
}

/// A build command gets a `pip` even where the build's Python has none, and uv gets pip's indexes.
pub fn equip(shell: &mut Command, folder: &Path) -> Result<()> {
    let (python, pip) = (folder.join("bin/python"), folder.join("bin/pip"));
    let call = shlex::try_join([&python.to_string_lossy(), "-c", HELPER[0], HELPER[1], "pip"])?;
    fs::write(&pip, format!("#!/bin/sh\nexec {call} \"$@\"\n"))?;
    fs::set_permissions(&pip, fs::Permissions::from_mode(0o755))?;
    shell.envs(libtorch::settings_for_uv()?).env("PIP_DISABLE_PIP_VERSION_CHECK", "1");
    Ok(())
}
