use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a curve is inconclusive. `needed` is the length of a run that is likely to settle it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "reason")]
pub enum Doubt {
    TooShort {
        needed: u64,
    },
    TooNoisy {
        needed: u64,
    },
    TooSlight {
        needed: u64,
    },
    FewSteps {
        needed: u64,
    },
    JustStarted {
        needed: u64,
    },
    JustStopped {
        needed: u64,
    },
    Slowing {
        needed: u64,
    },
    ReleasedBefore {
        needed: u64,
    },
    MayBeSettling {
        needed: u64,
    },
    /// Only a cache grows. No curve shows that; it takes a replay of the same inputs.
    CacheFilling {
        needed: u64,
    },
}

impl Doubt {
    /// The length of a run, in iterations, that is likely to settle it.
    pub fn iterations_needed(self) -> u64 {
        self.parts().1
    }

    fn parts(self) -> (&'static str, u64) {
        match self {
            Self::TooShort { needed } => ("the run is too short", needed),
            Self::TooNoisy { needed } => ("it may be growing, but varies too much to tell", needed),
            Self::TooSlight { needed } => ("it grows, but by too little to trust", needed),
            Self::FewSteps { needed } => ("it rose in too few steps to show a pattern", needed),
            Self::JustStarted { needed } => ("it began to grow just before the end", needed),
            Self::JustStopped { needed } => ("its growth eased just before the end", needed),
            Self::Slowing { needed } => ("it grows ever more slowly, as a cache does", needed),
            Self::ReleasedBefore { needed } => ("it grows, but was released once before", needed),
            Self::CacheFilling { needed } => {
                ("all that grows is a library's cache, keyed by input shape, which has not filled yet", needed)
            }
            Self::MayBeSettling { needed } => ("the allocator may still be settling", needed),
        }
    }
}

/// The reason alone, as a clause.
impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.parts().0)
    }
}
