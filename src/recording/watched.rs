//! What is known about a program that `watch` followed, besides its curves.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::model::{Axis, CopiedPages, Language, Site};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    /// Of a scenario's `command`, as it would be typed. For `watch`, the manifest has it in place of a scenario.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(rename = "pace")]
    pub axis: Axis,
    /// `None` for Python, and where nothing was loaded into it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub language: Option<Language>,
    /// Where each turn of a pattern of operators begins, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loop_start: Option<String>,
    /// It maps memory for itself, and so has more in use than `heap` counts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_own_allocator: bool,
    /// It is a test that repeated one step, and nothing else, until the verdict was settled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_test: bool,
    /// What was in use before that test began, which its budget for the peak leaves out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub bytes_before: i64,
    /// The tick or iteration from which samples were dropped, since the program or its helpers were exiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub teardown_from: Option<u64>,
    /// The iteration at which a new optimizer or model last took over, as in the next trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_trial_at: Option<u64>,
    /// Of the helpers that copied much.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copied_pages: Vec<CopiedPages>,
    pub state: ProgramState,
    /// The most that ran at once.
    pub processes: usize,
    /// Why a layer is missing, and what else limits the answer.
    pub notes: Vec<String>,
    /// The code on the line of each growing site.
    #[serde(deserialize_with = "by_number")]
    pub quotes: BTreeMap<Site, String>,
}

fn is_zero(bytes: &i64) -> bool {
    *bytes == 0
}

/// Within a flattened struct, serde does not turn JSON's keys back into numbers.
fn by_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Site, String>, D::Error> {
    let entry = |(site, code): (String, String)| Ok((site.parse().map_err(serde::de::Error::custom)?, code));
    BTreeMap::deserialize(deserializer)?.into_iter().map(entry).collect()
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

impl ProgramState {
    /// What the program did, if that was to fail.
    pub fn failure(self) -> Option<String> {
        match self {
            ProgramState::Exited(code @ 1..) => Some(format!("exited with status {code}")),
            ProgramState::Killed(libc::SIGKILL) => {
                Some("was killed (SIGKILL), by a user or by the kernel for want of memory".into())
            }
            ProgramState::Killed(signal) => {
                let name = signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), Into::into);
                Some(format!("was ended by {name}"))
            }
            _ => None,
        }
    }
}
