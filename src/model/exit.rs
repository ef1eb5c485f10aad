//! The exit code of a command.

use std::process::ExitCode;

/// In rising order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Clean,
    /// `git bisect run` skips the commit.
    Untestable,
    NoAnswer,
    Finding,
    BadInput,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(match exit {
            Exit::Clean => 0,
            Exit::Finding => 1,
            Exit::BadInput => 2,
            Exit::NoAnswer => 3,
            Exit::Untestable => 125,
        })
    }
}
