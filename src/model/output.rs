//! What a case computes, as far as a comparison needs to know it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The name under which the value of a step's last expression is kept.
pub const RESULT: &str = "__result__";
/// The name of what a command prints.
pub const PRINTED: &str = "__printed__";

/// One tensor or number, over a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// A variable, or a path into one, such as `out['logits']`.
    pub name: String,
    pub role: Role,
    pub dtypes: BTreeSet<String>,
    /// Each size is `None` if it changes between iterations, and so is the whole if their number does.
    pub shape: Option<Vec<Option<i64>>>,
    /// The first iteration after which it held one.
    pub nan_at: Option<u64>,
    pub infinity_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Values>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Only `setup` assigns it. A step may still change it in place.
    State,
    /// The step assigns it.
    #[default]
    Assigned,
    /// It is one of the scenario's `outputs`.
    Named,
}

/// A named output after one iteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Values {
    pub iteration: u64,
    pub shape: Vec<i64>,
    /// If this is above 1, `numbers` has the least, the greatest and the mean of each block of so many elements.
    pub block: u64,
    pub numbers: Vec<f64>,
}

/// As in `torch.allclose`, with the base as the reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
}

impl Default for Tolerance {
    fn default() -> Tolerance {
        Tolerance { rtol: 1e-4, atol: 1e-6 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outputs {
    pub found: Vec<Output>,
    /// The scenario's `outputs`, including those that were never set or could not be read.
    pub named: Vec<String>,
    pub tolerance: Tolerance,
}
