//! What is known about a program that `watch` followed, besides its curves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bridge::counter::Site;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    pub pace: Pace,
    pub state: ProgramState,
    /// The most that ran at once.
    pub processes: usize,
    /// Why a layer is missing, and what else limits the answer.
    pub notes: Vec<String>,
    /// The code on the line of each growing site.
    #[serde(deserialize_with = "by_site")]
    pub quotes: BTreeMap<Site, String>,
}

/// JSON's keys are strings, and within a flattened struct serde does not read them as numbers.
fn by_site<'de, D: serde::Deserializer<'de>>(map: D) -> Result<BTreeMap<Site, String>, D::Error> {
    let parsed = |(site, text): (String, String)| Ok((site.parse().map_err(serde::de::Error::custom)?, text));
    BTreeMap::deserialize(map)?.into_iter().map(parsed).collect()
}

/// What an iteration is, from the last resort to the first choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    /// One `SECONDS_PER_TICK`.
    Clock,
    Module,
    Optimizer,
    Marker,
}

impl Pace {
    pub const SECONDS_PER_TICK: f64 = 0.01;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProgramState {
    Running,
    Exited(i32),
    /// By this signal.
    Killed(i32),
    /// It was not our child, so its status is not ours to learn.
    Ended,
}
