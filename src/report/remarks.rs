//! The sentences that explain a case's verdict.

use crate::judge::{CaseSummary, Missing};
use crate::model::{Growth, Holder, Layer, Status, Verdict};
use crate::scenario::Acceptance;
use crate::util::units;

const MAX_SITES_NAMED: usize = 4;

/// One paragraph each. With `is_brief`, a flat case gets none unless something is unusual.
pub fn remarks(case: &CaseSummary, is_brief: bool) -> Vec<String> {
    let memory = &case.memory;
    let full_at = case.gpu.as_ref().and_then(|gpu| gpu.out_of_memory_at).filter(|_| case.iterations > 0);
    let mut remarks =
        Vec::from_iter(full_at.map(|at| format!("The GPU ran out of memory in iteration {}.", units::count(at))));
    remarks.extend(case.reason.clone());
    // The verdict's own layer comes first, because the figures that follow are about it.
    let (own, further) = memory.findings.iter().partition::<Vec<_>, _>(|finding| Some(finding.layer) == memory.layer());
    // Fragmentation only follows a live leak, but it is what would end the program.
    let is_worse = |layer: Layer| layer == Layer::Resident && memory.decision.also_growing.contains(&layer);
    let is_on_host = memory.layer().is_some_and(|layer| !layer.is_on_device());
    let (worse, further) = further.into_iter().partition::<Vec<_>, _>(|finding| is_on_host && is_worse(finding.layer));
    remarks.extend(worse.iter().chain(&own).map(|finding| finding.text.clone()));
    remarks.extend(steps(case));
    remarks.extend(match memory.verdict {
        Some(Verdict::Leak) => memory.trend().window.map(|(from, to)| leak_figures(case, from as u64, to as u64)),
        Some(Verdict::Flat) => why_flat(case, is_brief),
        Some(Verdict::Inconclusive) => why_inconclusive(case, full_at.is_some()),
        _ => None,
    });
    remarks.extend(further.iter().map(|finding| finding.text.clone()));
    remarks.extend(other_holders(case));
    remarks.extend(acceptance(case).into_iter().chain(case.budget_remarks()));
    remarks.extend(times(case).filter(|_| !is_brief));
    remarks.extend(memory.peaks.iter().filter(|peak| peak.stands_out).map(|peak| peak.remark(case)));
    let has_more_to_say = !is_brief || !remarks.is_empty();
    remarks.extend(
        case.gpu.iter().filter(|gpu| has_more_to_say || gpu.lacks_driver_reading()).flat_map(|gpu| gpu.remark()),
    );
    remarks.extend(memory.decision.after_exit.as_ref().and_then(after_exit));
    remarks.extend(case.caveats.iter().cloned());
    remarks.extend(case.program.iter().flat_map(|program| program.remarks(case)));
    remarks.extend(case.note.clone());
    remarks
}

fn acceptance(case: &CaseSummary) -> Vec<String> {
    let entry = |(entry, admits): &(Acceptance, bool)| match admits {
        true => format!("The project accepts {}: {}", entry.title(), entry.reason),
        false => format!("The project accepts {}, but it is above that entry's `up_to`.", entry.title()),
    };
    let site = |(growth, file, line): &(Growth, String, Option<u32>)| {
        let place = line.map(|line| format!(" from line {line} of {file}")).unwrap_or_default();
        format!("{} in {}{place}", case.axis.rate(growth.bytes_per_iteration), growth.layer)
    };
    let rest =
        Vec::from_iter(case.excused.rest.iter().filter(|_| case.excused.rate > 0.0).take(MAX_SITES_NAMED).map(site));
    case.excused
        .entries
        .iter()
        .map(entry)
        .chain((!rest.is_empty()).then(|| format!("This is not accepted: {}.", rest.join("; "))))
        .collect()
}

fn times(case: &CaseSummary) -> Option<String> {
    let times = case.times?;
    let [median, p99, first, whole] =
        [times.median_seconds, times.p99_seconds, times.first_call_seconds, times.whole_run_seconds]
            .map(units::seconds);
    match times.iterations {
        1 => case.program.as_ref().map(|_| format!("It ran for {whole}, besides `import torch`.")),
        _ => Some(format!("A typical step takes {median}, and the p99 is {p99}. The first call takes {first}.")),
    }
}

fn why_flat(case: &CaseSummary, is_brief: bool) -> Option<String> {
    let length = case.axis.length(case.iterations);
    if let Some(step) = case.memory.decision.late_step {
        let (size, place) = (units::bytes(step.bytes as f64), case.axis.place(step.iteration as f64));
        return Some(format!(
            "No steady growth over {length}. Late in the run, by {place}, memory rose {size} and stayed there. \
             A longer run would show whether that repeats."
        ));
    }
    let limit = case.axis.rate(case.memory.trend().detection_limit.filter(|_| !is_brief)?);
    let in_use = case.memory.decision.limit_in_use.map(|limit| case.axis.rate(limit)).filter(|in_use| *in_use != limit);
    Some(match in_use {
        None => format!("No growth over {length}. A leak of {limit} or more would have been detected."),
        Some(in_use) => format!(
            "No growth over {length}. A leak of {in_use} or more would have been detected in the memory in use. \
             The other layers, such as RSS, rose by at most {limit}."
        ),
    })
}

fn steps(case: &CaseSummary) -> Option<String> {
    const MAX_LISTED: usize = 4;
    let steps = case.memory.steps.iter().take(MAX_LISTED);
    let mut each = Vec::from_iter(
        steps.map(|step| format!("{} by {}", units::bytes(step.bytes as f64), case.axis.place(step.iteration as f64))),
    );
    each.extend((case.memory.steps.len() > MAX_LISTED).then(|| "and so on".into()));
    (!each.is_empty())
        .then(|| format!("It comes in steps, as after each trial or epoch, and each one stayed: {}.", each.join(", ")))
}

fn why_inconclusive(case: &CaseSummary, is_gpu_full: bool) -> Option<String> {
    let is_program = case.program.is_some();
    let Some(doubt) = case.memory.trend().doubt else {
        return (is_program && !is_gpu_full)
            .then(|| "No verdict: the program ended before its memory could be sampled.".into());
    };
    let needed = doubt.iterations_needed();
    let advice = match () {
        _ if is_gpu_full => {
            return Some(format!(
                "That is too early for a verdict. Make the tensors smaller, so that {needed} iterations fit."
            ));
        }
        _ if is_program && needed > case.iterations => {
            format!("Run the program for {} or more", case.axis.length(needed))
        }
        // On a time axis `needed` leaves out the start-up, so it can be less than the run's length.
        _ if is_program => "Run the program for longer".into(),
        _ if case.status == Status::Measured => format!("Try -n {needed} for a longer run"),
        _ => return None,
    };
    Some(format!("No verdict after {}: {doubt}. {advice}.", case.axis.length(case.iterations)))
}

fn leak_figures(case: &CaseSummary, from: u64, to: u64) -> String {
    let (memory, axis) = (&case.memory, case.axis);
    let interval = match memory.trend().interval {
        Some((low, high)) if axis.rate(low) != axis.rate(high) => {
            format!("between {} and {}", units::bytes(axis.per_unit(low)), axis.rate(high))
        }
        _ => "steady".into(),
    };
    let mut text = match axis.is_time() {
        false => format!("The rate is {interval} over iterations {} to {}.", units::count(from), units::count(to)),
        true => format!("The rate is {interval}, measured from {} to {}.", axis.length(from), axis.length(to)),
    };
    if let Some(left) = &memory.until_out_of_memory {
        let (time, iterations) = (left.seconds.map(units::seconds), units::rough_count(left.iterations));
        let length = match time {
            Some(time) if axis.is_time() => time,
            Some(time) => format!("{iterations} more iterations ({time})"),
            None => format!("{iterations} more iterations"),
        };
        let memory = if left.on_gpu { "the GPU" } else { "this machine" };
        text += &format!(" At this rate, {memory} would run out of memory in {length}.");
    }
    if case.budget_spent {
        text += " It was still growing when the run reached its time or memory limit. Pass -n to run longer.";
    }
    text
}

/// The variables that hold memory and that no finding names.
fn other_holders(case: &CaseSummary) -> Option<String> {
    let findings = &case.memory.findings;
    let is_named = |path: &str| {
        // One that has no name is spelled out in a sentence.
        let words = Holder::description(path);
        let names = |text: &str| words.is_some_and(|words| text.replace('`', "").contains(words));
        findings.iter().any(|finding| finding.text.contains(&format!("`{path}`")) || names(&finding.text))
    };
    let others = case.memory.held_by.iter().filter(|holder| !findings.is_empty() && !is_named(&holder.path));
    let others: Vec<_> =
        others.map(|holder| format!("`{}` ({})", holder.path, units::bytes(holder.bytes as f64))).collect();
    (!others.is_empty()).then(|| format!("These also hold memory: {}.", others.join(", ")))
}

/// A leak after exit needs no remark, because it is one of the findings.
fn after_exit(missing: &Missing) -> Option<String> {
    let floor = units::bytes(missing.noise_floor_bytes as f64);
    match missing.verdict {
        Verdict::Leak => None,
        Verdict::Flat => Some(format!(
            "All memory was returned{} after {} fresh processes exited. A loss below {floor} cannot be told from noise.",
            if missing.gpu_checked { ", on the host and the GPU," } else { "" },
            missing.processes
        )),
        _ => Some(format!(
            "The machine was too busy to tell whether all memory is returned after exit (noise level: {floor}). \
             Try again when it is idle."
        )),
    }
}
