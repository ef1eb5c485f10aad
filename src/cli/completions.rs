//! `torchleak completions`.

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

use super::{Cli, CommandResult};
use crate::model::Exit;
use crate::util::terminal;

#[derive(Args)]
pub struct Completions {
    /// The shell that will load them
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> CommandResult {
        // The generators would offer the hidden commands too.
        let (whole, name) = (Cli::command(), env!("CARGO_PKG_NAME"));
        let shown = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
        let mut command =
            Command::new(name).version(env!("CARGO_PKG_VERSION")).args(whole.get_arguments()).subcommands(shown);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        terminal::print(String::from_utf8_lossy(&script).trim());
        Ok(Exit::Clean)
    }
}
