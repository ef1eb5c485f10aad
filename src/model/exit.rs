//! The exit code of a command.

use std::process::ExitCode;

/// In rising order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(into = "u8", try_from = "u8")]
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
        u8::from(exit).into()
    }
}

impl TryFrom<u8> for Exit {
    type Error = &'static str;

    fn try_from(code: u8) -> Result<Exit, Self::Error> {
        let all = [Exit::Clean, Exit::Finding, Exit::BadInput, Exit::NoAnswer];
        all.into_iter().find(|exit| u8::from(*exit) == code).ok_or("expected an exit code from 0 to 3")
    }
}

impl From<Exit> for u8 {
    fn from(exit: Exit) -> u8 {
        match exit {
            Exit::Clean => 0,
            Exit::Finding => 1,
            Exit::BadInput => 2,
            Exit::NoAnswer => 3,
            Exit::Untestable => 125,
        }
    }
}
