//! Runs a command once, in the user's own environment, to learn which operators it calls.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use super::command::explain;
use crate::libtorch::Cache;
use crate::model::Stop;
use crate::native::Injected;
use crate::native::calls::{Call, FOLDER_OF_CALLS};
use crate::record::program::{Program, WatchLimits, Watcher};
use crate::util::{interrupt, terminal};

/// The outer error is ours, and the inner one says that the command cannot be started.
pub fn list_calls(words: &[String], limits: WatchLimits) -> Result<Result<Vec<Call>>> {
    let (injected, log, folder) = (Injected::build(&Cache::locate()?)?, tempfile::tempfile()?, tempfile::tempdir()?);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    // Otherwise a call on a GPU would return before its work is done.
    command.envs([Watcher::ONLY_TIME, ("CUDA_LAUNCH_BLOCKING", "1")]).env(FOLDER_OF_CALLS, folder.path());
    let mut watcher = Watcher::new(words[0].clone(), Vec::new())?;
    let _spinner = terminal::task("Running the program once, to list its operators");
    let run = || {
        anyhow::Ok(watcher.environment()).and_then(|variables| {
            let mut program = Program::start(command, Some((&injected, variables)))?;
            Ok(watcher.time(&mut program, limits))
        })
    };
    let ended = match interrupt::after(run).context("cannot handle signals")? {
        Ok(ended) => ended,
        Err(error) => return Ok(Err(error)),
    };
    Stop::if_interrupted().and(ended).map_err(|stop| anyhow!(explain(stop, &log, true).diagnostic.message))?;
    let calls = Call::read_all(folder.path())?;
    ensure!(
        !calls.is_empty(),
        "no operator of PyTorch's was seen; `sweep` can follow only a Python program that imports torch"
    );
    Ok(Ok(calls))
}
