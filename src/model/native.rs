//! What is known of native code: C, C++ and Rust.

use serde::{Deserialize, Serialize};

use super::{Frame, Layer, Site};

/// That of a native program, as its symbols show it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Cpp,
    Rust,
    /// It has no symbols.
    Unknown,
}

impl Language {
    /// How a program marks the end of an iteration. `None` stands for Python.
    pub fn marker(language: Option<Language>) -> &'static str {
        match language {
            None => "`torchleak.step()` or `sys.audit(\"torchleak.step\")`",
            Some(Language::Cpp) => "`torchleak_step()`",
            Some(Language::Rust) => "`torchleak_client::step()`",
            Some(Language::Unknown) => "`torchleak_step()` or `torchleak_client::step()`",
        }
    }
}

/// A place in an executable or a library, which is known by where it is in the log of stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub object: u32,
    pub offset: u32,
}

/// What a search knows of a holder, before the driver has named it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Variable {
    /// Its own if it is static, and else that of the call which its function is at.
    #[serde(flatten)]
    pub address: Address,
    /// From the first to the last of many words that each hold a little, as in an array.
    pub span: u32,
    pub is_local: bool,
    pub is_thread_local: bool,
    /// The stack that allocated its container's storage, or 0.
    pub storage: u32,
}

/// A site that grows in native code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NativeSite {
    pub site: Site,
    pub layer: Layer,
    pub language: Language,
    /// `None` where that is not known, as when the program was killed.
    pub release: Option<Release>,
}

/// What became of the growth in the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub when: Freed,
    /// The user's own frame in `stack`, if it has one.
    pub by: Option<Frame>,
    /// Innermost first.
    pub stack: Vec<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Freed {
    BeforeExit,
    /// By a destructor or a handler that `exit` runs.
    AtExit,
    Never,
}
