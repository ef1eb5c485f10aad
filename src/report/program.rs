//! What a report says about a watched program.

use crate::judge::{CaseSummary, ProgramSummary};
use crate::model::{Axis, Exit, Language, Layer, Metric, Verdict};
use crate::recording::ProgramState;

/// Low enough to mention a growing list of floats, which gains 32 B per item.
const MIN_RATE_MENTIONED: f64 = 16.0;

/// One line, for a program that is still running and printing lines of its own.
pub fn leak_so_far(case: &CaseSummary) -> String {
    let process = Some(&case.variant).filter(|variant| *variant != "default");
    format!(
        "torchleak: a leak{} after {}. {}",
        process.map(|name| format!(" in {name}")).unwrap_or_default(),
        case.axis.length(case.iterations),
        case.memory.findings.first().map_or("", |finding| &finding.text)
    )
}

/// The first line of a failed test's message, which is all that a test runner's summary shows.
pub fn headline(case: &CaseSummary) -> String {
    let over = case.budgets.iter().find(|budget| budget.is_met() == Some(false));
    match over.map(|budget| budget.metric) {
        _ if case.exit() != Some(Exit::Finding) => "torchleak could not tell whether this leaks".into(),
        Some(Metric::Peak) => "the peak is over max_peak".into(),
        _ => {
            let place = case.memory.allocated_at.first().and_then(|site| site.place());
            let place = place.map(|place| format!(" from {place}")).unwrap_or_default();
            let holder = case.memory.held_by.first().map(|holder| format!(" into `{}`", holder.name));
            format!(
                "{} leak{place}{}",
                case.axis.rate(case.memory.trend().rate.unwrap_or(0.0)),
                holder.unwrap_or_default()
            )
        }
    }
}

impl ProgramSummary {
    pub(super) fn remarks(&self, case: &CaseSummary) -> Vec<String> {
        let rate = case.memory.below_threshold.iter().map(|site| site.growth.bytes_per_iteration).sum();
        // The heap can matter beside a tensor leak: a kept scalar has 4 B of storage, but 100 times that on the heap.
        let of_verdict = case.memory.trend().rate.filter(|_| case.memory.layer().is_some_and(Layer::is_live));
        let is_notable = rate >= MIN_RATE_MENTIONED && of_verdict.is_none_or(|own| rate > own && own > 0.0);
        let small_growth = case.memory.below_threshold.first().filter(|_| is_notable).map(|largest| {
            let share = if case.memory.below_threshold.len() > 1 { ", partly" } else { "" };
            let line = largest
                .place()
                .map(|place| format!("{share} {} {place}", if largest.function.is_some() { "in" } else { "on" }));
            let line = line.unwrap_or_default();
            if of_verdict.is_some() {
                return format!("The heap grows faster than that, by {}{line}.", case.axis.rate(rate));
            }
            let holder = case.memory.held_by.first().map(|holder| format!(", and `{}` holds that memory", holder.name));
            format!(
                "The heap does grow by {}{line}{}. So far that is too little to count as a leak.",
                case.axis.rate(rate),
                holder.unwrap_or_default()
            )
        });
        let marker = Language::marker(self.language);
        let axis = match case.axis {
            Axis::Clock if self.language.is_some() => {
                format!("No loop was detected, so growth is given per second. Call {marker} to mark each iteration.")
            }
            Axis::Clock => format!(
                "No training loop was detected, so growth is given per second. In Python, call {marker} to mark each iteration."
            ),
            Axis::Operators => format!(
                "Its operators repeat, and each turn through {} counts as one iteration. Call {marker} to mark another place.",
                self.loop_start.as_deref().unwrap_or("them")
            ),
            Axis::Backward => "Each backward pass counts as one iteration.".into(),
            Axis::Module => "Each call of the outermost `nn.Module` counts as one iteration.".into(),
            Axis::Optimizer => "Each optimizer step counts as one iteration.".into(),
            _ if self.is_test && case.memory.verdict == Some(Verdict::Inconclusive) => {
                "Each repeat of the test's step is one iteration. For more, raise its `budget`, or TORCHLEAK_BUDGET."
                    .into()
            }
            _ if self.is_test => "Each repeat of the test's step is one iteration.".into(),
            _ => format!("Each call of {marker} ends one iteration."),
        };
        let state = match self.state {
            ProgramState::Running => " The program was still running.",
            ProgramState::Exited(0) => " The program exited with status 0.",
            _ => "",
        };
        small_growth.into_iter().chain(self.notes.iter().cloned()).chain([format!("{axis}{state}")]).collect()
    }
}
