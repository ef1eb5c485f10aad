//! A night: a matrix of builds, held against the last good night and against each case's anchor.
//!
//! A [`Plan`] fixes the jobs. Their shards are ordinary runs. To conclude a job, each of tonight's cases gets a
//! `Trial` against each night that it answers to. The [`Lab`] confirms what recordings cannot settle, and the
//! [`Evidence`] turns that into [`Problem`]s, which the [`Archive`] hands on to the next night.

mod anchor;
mod archive;
mod evidence;
mod job;
mod lab;
mod night;
mod own;
mod plan;
mod problem;
mod regression;
mod swept;
#[cfg(test)]
mod tests;
mod trial;

use indexmap::IndexMap;

pub use archive::{Archive, BASELINE};
pub use evidence::Evidence;
pub use job::{BisectOver, Job};
pub use lab::Lab;
pub use night::Night;
pub use plan::{Plan, choose};
pub use problem::{Problem, carry_over, to_bisect};
pub use swept::problems_of_sweep;

use super::compare::Comparison;
use super::sweep::Sweep;
use crate::model::Exit;
use crate::recording::Run;

/// What came of one job.
#[derive(Default)]
pub struct Conclusion {
    pub job: Job,
    /// Its shards, merged.
    pub run: Option<Run>,
    /// In place of that.
    pub sweep: Option<Sweep>,
    /// What it was compared with, in words.
    pub base: Option<String>,
    /// Why results are missing. These cannot be accepted.
    pub gaps: IndexMap<String, Exit>,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    pub not_compared: Vec<String>,
    /// The figures that decided, by what they are against.
    pub comparisons: Vec<(String, Comparison)>,
    /// Each with its title and the name of its folder.
    pub side_by_side: Vec<(String, String)>,
    pub has_history_page: bool,
    pub is_recorded: bool,
}

impl Conclusion {
    pub fn unaccepted(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| !problem.is_accepted)
    }

    pub fn exit(&self) -> Exit {
        self.gaps.values().copied().chain(self.unaccepted().map(|problem| problem.exit)).max().unwrap_or(Exit::Clean)
    }
}
