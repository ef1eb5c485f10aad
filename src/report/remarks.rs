//! What a case's row in the table cannot say.

use crate::judge::{CaseSummary, Missing};
use crate::model::{Status, Verdict};
use crate::util::units;

/// One paragraph each. With `is_brief`, a flat case that has nothing else to say gets none.
pub fn remarks(case: &CaseSummary, is_brief: bool) -> Vec<String> {
    let memory = &case.memory;
    let full_at = case.gpu.as_ref().and_then(|gpu| gpu.out_of_memory_at).filter(|_| case.iterations > 0);
    let mut remarks =
        Vec::from_iter(full_at.map(|at| format!("The GPU ran out of memory in iteration {}.", units::count(at))));
    remarks.extend(case.reason.clone());
    // The figures that follow are about the verdict's own layer.
    let (own, further) = memory.findings.iter().partition::<Vec<_>, _>(|finding| Some(finding.layer) == memory.layer());
    remarks.extend(own.iter().map(|finding| finding.text.clone()));
    let axis = case.axis;
    let iterations = axis.length(case.iterations);
    remarks.extend(match memory.verdict {
        Some(Verdict::Leak) => memory.trend().window.map(|(from, to)| leak_figures(case, from as u64, to as u64)),
        Some(Verdict::Flat) if let Some(step) = memory.decision.late_step => Some(format!(
            "No steady growth over {iterations}, but {} came late, by iteration {}, and stayed. \
             If that recurs, a longer run will show it.",
            units::bytes(step.bytes as f64),
            units::count(step.iteration)
        )),
        Some(Verdict::Flat) if !is_brief => memory
            .trend()
            .detection_limit
            .map(|limit| format!("No growth over {iterations}. A leak of {} would have shown.", axis.rate(limit))),
        Some(Verdict::Inconclusive) if full_at.is_some() => memory.trend().doubt.as_ref().map(|doubt| {
            format!(
                "That is too soon for a verdict. Make the tensors smaller, so that {} iterations fit.",
                doubt.iterations_needed()
            )
        }),
        Some(Verdict::Inconclusive) if case.program.is_some() => Some(match &memory.trend().doubt {
            Some(doubt) => {
                let needed = axis.length(doubt.iterations_needed());
                // By the clock, the start-up was left out.
                let needed = if doubt.iterations_needed() > case.iterations {
                    format!("A run of {needed}")
                } else {
                    "A longer run".into()
                };
                format!("No verdict after {iterations}: {}. {needed} should settle it.", doubt)
            }
            None => "No verdict: the program ended before it could be sampled.".into(),
        }),
        Some(Verdict::Inconclusive) if case.status == Status::Measured => memory
            .trend()
            .doubt
            .as_ref()
            .map(|doubt| format!("No verdict after {iterations}: {}. Try -n {}.", doubt, doubt.iterations_needed())),
        _ => None,
    });
    remarks.extend(further.iter().map(|finding| finding.text.clone()));
    remarks.extend(other_holders(case));
    let has_more_to_say = !is_brief || !remarks.is_empty();
    remarks
        .extend(case.gpu.as_ref().filter(|gpu| has_more_to_say || gpu.is_partly_blind()).and_then(|gpu| gpu.remark()));
    remarks.extend(memory.decision.after_exit.as_ref().and_then(after_exit));
    remarks.extend(case.program.iter().flat_map(|program| program.remarks(case)));
    remarks.extend(case.note.clone());
    remarks
}

fn leak_figures(case: &CaseSummary, from: u64, to: u64) -> String {
    let (memory, axis) = (&case.memory, case.axis);
    let interval = match memory.trend().interval {
        Some((low, high)) if axis.rate(low) != axis.rate(high) => {
            format!("{} to {}", units::bytes(axis.per_unit(low)), axis.rate(high))
        }
        _ => "steady".into(),
    };
    let mut text = match axis.is_time() {
        false => {
            format!("The rate is {interval} over iterations {} to {}", units::count(from), units::count(to))
        }
        true => format!("The rate is {interval} from {} to {}", axis.length(from), axis.length(to)),
    };
    if let Some(left) = &memory.until_out_of_memory {
        let (time, iterations) = (left.seconds.map(units::seconds), units::rough_count(left.iterations));
        let length = match time {
            Some(time) if axis.is_time() => format!("another {time}"),
            Some(time) => format!("{iterations} more iterations ({time})"),
            None => format!("{iterations} more iterations"),
        };
        text += &format!("; {} memory would last {length}", if left.on_gpu { "the GPU's" } else { "this machine's" });
    }
    text + if case.budget_spent { ". It still grew when the run's budget ended; -n runs longer." } else { "." }
}

/// Those that no finding names.
fn other_holders(case: &CaseSummary) -> Option<String> {
    let findings = &case.memory.findings;
    let is_named = |path: &str| findings.iter().any(|finding| finding.text.contains(&format!("`{path}`")));
    let others = case.memory.held_by.iter().filter(|holder| !findings.is_empty() && !is_named(&holder.path));
    let others: Vec<_> =
        others.map(|holder| format!("`{}` ({})", holder.path, units::bytes(holder.bytes as f64))).collect();
    (!others.is_empty()).then(|| format!("More is held by {}.", others.join(", ")))
}

/// A loss is among the findings.
fn after_exit(missing: &Missing) -> Option<String> {
    let floor = units::bytes(missing.noise_floor_bytes as f64);
    match missing.verdict {
        Verdict::Leak => None,
        Verdict::Flat => Some(format!(
            "Nothing stayed missing{} after {} fresh processes had exited (noise floor {floor}).",
            if missing.gpu_checked { ", on the host or the GPU," } else { "" },
            missing.processes
        )),
        _ => Some(format!(
            "The machine was too busy to tell whether memory stays missing after exit (noise floor {floor})."
        )),
    }
}
