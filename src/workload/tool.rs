//! Runs another program to its end: git, an installer, or the user's build command.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::native::process_group::ProcessGroup;

const LINES_QUOTED: usize = 15;
const MAX_BYTES_QUOTED: u64 = 4096;

/// Returns its stdout. An error quotes the end of its stderr.
pub fn output(command: &mut Command, what: &str) -> Result<Vec<u8>> {
    let mut stdout = tempfile::tempfile()?;
    run_into(command, what, Some(stdout.try_clone()?))?;
    let mut bytes = Vec::new();
    stdout.rewind().and_then(|()| stdout.read_to_end(&mut bytes))?;
    Ok(bytes)
}

/// An error quotes the end of all that it printed.
pub fn run(command: &mut Command, what: &str) -> Result<()> {
    run_into(command, what, None)
}

/// Into files, since a daemon that it starts would keep a pipe open.
fn run_into(command: &mut Command, what: &str, stdout: Option<File>) -> Result<()> {
    let (log, group) = (tempfile::tempfile()?, ProcessGroup::new().context("cannot start /bin/sh")?);
    command.stdin(Stdio::null()).stdout(stdout.map_or_else(|| log.try_clone(), Ok)?).stderr(log.try_clone()?);
    group.add(command);
    let status = command.status().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{what} failed ({status}):\n{}", last_lines(&log).join("\n"));
    Ok(())
}

pub fn last_lines(mut log: &File) -> Vec<String> {
    let (length, mut bytes) = (log.metadata().map_or(0, |file| file.len()), Vec::new());
    let _ =
        log.seek(SeekFrom::Start(length.saturating_sub(MAX_BYTES_QUOTED))).and_then(|_| log.read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let lines = Vec::from_iter(text.split(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty()));
    lines[lines.len().saturating_sub(LINES_QUOTED)..].iter().map(|line| line.to_string()).collect()
}
