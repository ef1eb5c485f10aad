//! Any workload on any target. A workload is a scenario on either engine, or a command. A target is what that runs
//! on: a libtorch, with the user's packages and a revision of their repository.
//!
//! A [`Testbed`] fetches and builds a [`Target`], and makes each case [`Ready`] to be recorded or timed on it.

mod agenda;
mod calls;
mod checkout;
mod command;
mod compiled;
mod environment;
mod inputs;
mod installer;
mod matrix;
mod ready;
mod repository;
pub mod requirements;
mod scratch;
mod snapshot;
mod target;
mod testbed;
mod tool;

pub use agenda::{Agenda, Unsaved};
pub use calls::list_calls;
pub use compiled::is_native;
pub use matrix::{Matrix, plan_again};
pub use ready::{Ready, record_pair, time_pair};
pub use repository::{Commit, Repository};
pub use target::{Packages, Target};
pub use testbed::{Rig, Testbed};
