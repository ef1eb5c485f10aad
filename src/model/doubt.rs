//! The reasons for an inconclusive verdict.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a curve is inconclusive. `needed` is the length of a run that is likely to settle it.
/// No curve shows `CacheFilling`: that takes a replay of the same inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "reason")]
pub enum Doubt {
    TooShort { needed: u64 },
    TooNoisy { needed: u64 },
    TooSlight { needed: u64 },
    FewSteps { needed: u64 },
    JustStarted { needed: u64 },
    JustStopped { needed: u64 },
    Slowing { needed: u64 },
    ReleasedBefore { needed: u64 },
    MayBeSettling { needed: u64 },
    CacheFilling { needed: u64 },
}

impl Doubt {
    /// The length of a run, in iterations, that is likely to settle it.
    pub fn iterations_needed(self) -> u64 {
        self.parts().1
    }

    fn parts(self) -> (&'static str, u64) {
        match self {
            Self::TooShort { needed } => ("the run is too short", needed),
            Self::TooNoisy { needed } => ("memory may be growing, but it varies too much to tell", needed),
            Self::TooSlight { needed } => ("memory grows, but by too little to be sure", needed),
            Self::FewSteps { needed } => {
                ("memory rose in a few steps, too few to tell whether more will follow", needed)
            }
            Self::JustStarted { needed } => ("memory began to grow just before the end", needed),
            Self::JustStopped { needed } => ("growth slowed just before the end, so it may be about to stop", needed),
            Self::Slowing { needed } => ("memory grows ever more slowly, as a cache does", needed),
            Self::ReleasedBefore { needed } => {
                ("memory grows, but a similar rise was freed earlier in the run", needed)
            }
            Self::CacheFilling { needed } => {
                ("the only growth is a library's cache of input shapes, and it has not filled yet", needed)
            }
            Self::MayBeSettling { needed } => {
                ("the memory in use is level, so the allocator may only be building up its reserve", needed)
            }
        }
    }
}

/// The reason alone, as a clause.
impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.parts().0)
    }
}
