//! Says whether memory leaks, and why. Pure functions of a recording, in three steps:
//!
//! 1. [`select`] picks the samples that count, and records what it left out.
//! 2. [`estimate`] describes one curve: its shape, rate, interval and detection limit.
//! 3. [`decide`] weighs the estimates under the source's [`Policy`]. Nothing changes its answer afterwards.
//!
//! `explain` then finds the lines and the cause, `summary` gathers all that is known of a case, and
//! `exit` turns that into an exit code, with the user's `budgets` and the findings that they `accept`. `docs/verdicts.md` has the rule in prose.

mod accept;
mod budgets;
pub mod caches;
mod decide;
pub mod estimate;
mod exit;
mod explain;
mod gpu;
mod holders;
pub mod length;
mod peaks;
mod policy;
#[cfg(test)]
mod properties;
pub mod select;
mod summary;
pub mod times;

pub use accept::Excused;
pub use budgets::Budget;
pub use decide::{Decision, decide};
pub use estimate::after_exit::Missing;
pub use explain::{Finding, Kind};
pub use gpu::GpuSummary;
pub use peaks::PeakSummary;
pub use policy::Policy;
pub use summary::{Allocation, CaseSummary, ProgramSummary};

use self::select::Selection;
use crate::model::{Growth, Step, Trend};
use crate::recording::{Recording, Series};

/// The verdict on a recording, and the sites behind it.
pub struct Assessment {
    pub decision: Decision,
    /// The verdict's own layer first, and the fastest site first within a layer.
    pub growth: Vec<Growth>,
    /// The heap's sites that grow steadily, but below the policy's threshold. Fastest first.
    pub below_threshold: Vec<Growth>,
    /// Where `growth` comes in a few steps, as after each trial or epoch.
    pub steps: Vec<Step>,
}

pub fn assess(recording: &Recording) -> Assessment {
    let policy = Policy::of(recording);
    let selection = Selection::of_recording(recording, policy);
    let decision = decide(&selection, policy);
    let growth = explain::sites::growing(&selection, &decision);
    Assessment {
        steps: explain::sites::steps(&selection, &growth),
        growth,
        below_threshold: policy
            .heap_threshold
            .map_or(Vec::new(), |_| explain::sites::in_flat_heap(&selection, &decision)),
        decision,
    }
}

/// The verdict on one series of a log.
pub struct Judged {
    pub series: Series,
    /// In the series' own values, per step of its axis.
    pub trend: Trend,
    /// Why it is inconclusive, and what would settle it.
    pub doubt: Option<String>,
}

pub fn assess_log(all: &[Series]) -> Vec<Judged> {
    let judge = |series: &Series| {
        let (selection, scale) = Selection::of_series(series, all);
        let Decision { trend, objection, .. } = decide(&selection, &Policy::LOG);
        let of_curve = trend.doubt.map(|doubt| {
            format!("{doubt}. A log of {} should settle it", series.axis.length(doubt.iterations_needed()))
        });
        let mut series = series.clone();
        series.notes.extend(selection.note_on_units());
        Judged { series, trend: trend.scaled(1.0 / scale), doubt: objection.or(of_curve) }
    };
    all.iter().map(judge).collect()
}
