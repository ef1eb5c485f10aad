//! What a report says about a watched program.

use crate::judge::{CaseSummary, ProgramSummary};
use crate::model::{Axis, Layer};
use crate::recording::ProgramState;

/// A list of floats gains 32 B an item.
const MIN_RATE_MENTIONED: f64 = 16.0;

impl ProgramSummary {
    pub(super) fn remarks(&self, case: &CaseSummary) -> Vec<String> {
        let rate = case.memory.below_threshold.iter().map(|site| site.growth.bytes_per_iteration).sum();
        // A kept scalar has 4 B of storage, and a hundred times that on the heap.
        let of_verdict = case.memory.trend().rate.filter(|_| case.memory.layer().is_some_and(Layer::is_live));
        let is_worth_a_word = rate >= MIN_RATE_MENTIONED && of_verdict.is_none_or(|own| rate > own && own > 0.0);
        let slight = case.memory.below_threshold.first().filter(|_| is_worth_a_word).map(|largest| {
            let share = if case.memory.below_threshold.len() > 1 { ", in part" } else { "" };
            let line =
                largest.line.map(|line| format!("{share} on line {line} of {}", largest.file)).unwrap_or_default();
            if of_verdict.is_some() {
                return format!("The heap gains more than that: {}{line}.", case.axis.rate(rate));
            }
            let holder = case.memory.held_by.first().map(|holder| format!(", kept by `{}`", holder.name));
            format!(
                "The heap does gain {}{line}{}. That is too little to count as a leak so far.",
                case.axis.rate(rate),
                holder.unwrap_or_default()
            )
        });
        let pace = match case.axis {
            Axis::Clock => "No iterations were seen, so this goes by the clock.",
            Axis::Module => "An iteration is a call of the outermost module.",
            Axis::Optimizer => "An iteration is an optimizer step.",
            _ => "An iteration ends at the marker.",
        };
        let state = match self.state {
            ProgramState::Running => " The program was still running.",
            ProgramState::Exited(0) => " The program exited with status 0.",
            _ => "",
        };
        slight.into_iter().chain(self.notes.iter().cloned()).chain([format!("{pace}{state}")]).collect()
    }
}
