//! What a case depended on, besides its scenario and its build.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inputs {
    /// Of the user's repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// Each Python package that it could import, with its version.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<String, String>,
    /// Each file outside those packages that it imported or loaded, with its SHA-256.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// For a libtorch at a path, which can be replaced: a digest of its main library's size and date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub commit: String,
    pub subject: String,
    /// A tracked file had changes that were not committed.
    pub is_dirty: bool,
}

impl Revision {
    pub fn short(&self) -> String {
        format!("{}{}", self.commit.get(..7).unwrap_or(&self.commit), if self.is_dirty { "+" } else { "" })
    }
}

impl Inputs {
    /// Follows the version of a package that was installed from a folder, and comes before a digest of its files.
    pub const LOCAL: &str = " from a folder, ";

    /// The commit, if that was exactly what ran.
    pub fn clean_commit(&self) -> Option<&str> {
        self.revision.as_ref().filter(|revision| !revision.is_dirty).map(|revision| revision.commit.as_str())
    }

    fn local_packages(&self) -> impl Iterator<Item = (&String, &String)> {
        self.packages.iter().filter(|(_, version)| version.contains(Inputs::LOCAL))
    }

    /// Whether those that are published had the same versions.
    pub fn has_packages_of(&self, other: &Inputs) -> bool {
        let [own, other] =
            [self, other].map(|inputs| inputs.packages.iter().filter(|(_, version)| !version.contains(Inputs::LOCAL)));
        own.eq(other)
    }

    /// Whether the user's own code and data were the same.
    pub fn has_code_of(&self, other: &Inputs) -> bool {
        self.files == other.files && self.local_packages().eq(other.local_packages())
    }
}
