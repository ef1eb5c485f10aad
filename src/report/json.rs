//! `summary.json`, which `--json` also prints. Its fields are released, and only ever gain more.
//!
//! A figure that could not be measured is `null` or left out of its map, never 0. The names and the
//! units of some fields follow the case's axis: `bytes_per_iteration` or `bytes_per_second`.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::analysis::Summary;
use crate::judge::{Allocation, CaseSummary, Judged};
use crate::model::{AtPeak, Axis, Layer, LeftOut, Plateau, Status, Step, Trend, Verdict};
use crate::recording::{FORMAT, ProgramState};

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Summary { run_dir, cases, gaps, history, .. } = self;
        let cases = Vec::from_iter(cases.iter().map(of_case));
        json!({"format": FORMAT, "run_dir": run_dir, "cases": cases, "gaps": gaps, "history": history})
            .serialize(serializer)
    }
}

/// One object with the fields of all.
pub fn merged<const N: usize>(objects: [Value; N]) -> Value {
    objects.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}

fn of_case(case: &CaseSummary) -> Value {
    let (memory, decision, axis) = (&case.memory, &case.memory.decision, case.axis);
    let place = |at: f64| if axis.is_time() { json!(at * axis.step()) } else { json!(at as u64) };
    let count = |iterations: u64| (!axis.is_time()).then_some(iterations);
    let allocation = |Allocation { file, line, function, op, stack, release, growth }: &Allocation| {
        json!({
            "file": file, "line": line, "function": function, "op": op, "stack": stack, "freed": release, "layer": growth.layer,
            format!("bytes_per_{}", axis.unit()): axis.per_unit(growth.bytes_per_iteration), "bytes": growth.bytes,
        })
    };
    let holders = memory.held_by.iter().map(|holder| {
        json!({
            "name": holder.name, "path": holder.path, "line": holder.line, "layer": holder.layer, "bytes": holder.bytes,
            "stored_in": holder.stored_in,
            format!("bytes_per_{}", axis.unit()): holder.bytes_per_iteration.map(|rate| axis.per_unit(rate)),
        })
    });
    let peak = |is_on_device: bool| {
        let found = memory.peaks.iter().find(|found| found.peak.is_on_device == is_on_device)?;
        let at_peak = |AtPeak { file, line, operator, function, layer, bytes, .. }: &AtPeak| {
            let file = if case.program.is_some() { file } else { &case.file_name };
            let [op, function] = [operator, function].map(|name| Some(name).filter(|name| !name.is_empty()));
            json!({"file": file, "line": Some(line).filter(|line| **line != 0), "function": function, "op": op, "layer": layer, "bytes": bytes})
        };
        let lines = Value::from_iter(found.lines.iter().map(at_peak));
        Some(json!({"bytes": found.peak.bytes, axis.unit(): place(found.peak.iteration as f64), "allocated_at": lines}))
    };
    let identity = json!({
        "scenario": case.scenario, "variant": case.variant, "torch": case.torch, "build": case.build,
        "engine": case.engine, "device": case.device, "status": case.status, "cause": case.cause,
        "reason": case.reason, "is_damaged": case.is_damaged, "iterations": count(case.iterations),
        "budget_spent": case.budget_spent, "verdict": memory.verdict, "layer": decision.layer,
    });
    // A run counts the iterations that were done when it became level.
    let plateau = decision.trend.plateau.map(|plateau| Plateau { begins_at: plateau.begins_at + 1.0, ..plateau });
    let doubt = decision.trend.doubt.map(|doubt| doubt.to_string());
    let mut figures = figures(&Trend { plateau, ..decision.trend.clone() }, doubt, ("bytes", axis), place);
    if let Some(plateau) = figures["plateau"].as_object_mut() {
        plateau.insert(
            "projected_bytes".into(),
            json!(decision.layer.and_then(|layer| decision.projected_bytes.get(&layer))),
        );
    }
    let step = |step: &Step| json!({axis.unit(): place(step.iteration as f64), "bytes": step.bytes});
    let details = json!({
        "growth": Value::from_iter(memory.growth.iter().map(|(layer, rate)| (layer.name(), axis.per_unit(*rate)))),
        "peak_bytes": memory.peak_bytes, "peak": peak(false), "device_peak": peak(true),
        "late_step": decision.late_step.as_ref().map(step), "steps": Value::from_iter(memory.steps.iter().map(step)),
        "left_out": left_out(&decision.left_out, place),
        "until_out_of_memory": memory.until_out_of_memory.as_ref().map(|left| json!({
            "iterations": count(left.iterations), "seconds": left.seconds,
            "available_bytes": left.available_bytes, "on_gpu": left.on_gpu,
        })),
        "allocated_at": Value::from_iter(memory.allocated_at.iter().map(allocation)),
        "held_by": Value::from_iter(holders), "unreachable_bytes": memory.unreachable_bytes,
        "after_exit": decision.after_exit, "findings": memory.findings, "gpu": case.gpu,
        "seconds_per_iteration": case.seconds_per_iteration, "expected": case.expected,
        "expectation_met": case.expectation_met(), "note": case.note, "caveats": case.caveats,
        "folder": case.folder, "times": case.times,
        "budgets": Value::from_iter(case.budgets.iter().map(|budget| json!({
            "name": budget.key(), "limit": budget.limit, "measured": budget.measured, "met": budget.is_met(),
            "accepted": budget.accepted,
        }))),
        "accepted": Value::from_iter(case.excused.entries.iter().map(|(entry, admits)| json!({
            "finding": entry.title(), "reason": entry.reason, "is_within_limit": admits,
        }))),
    });
    let program = case.program.as_ref().map(|program| {
        json!({"program": {
            "command": program.command, "pace": axis, "is_running": program.state == ProgramState::Running,
            "exit_code": if let ProgramState::Exited(code) = program.state { Some(code) } else { None },
            "signal": if let ProgramState::Killed(signal) = program.state { Some(signal) } else { None },
            "processes": program.processes, "language": program.language,
            "slight_growth": Value::from_iter(memory.below_threshold.iter().map(allocation)), "notes": program.notes,
        }})
    });
    merged([identity, figures, details, program.unwrap_or_default()])
}

/// One series of a log, with the fields of a run's case wherever a log can fill them.
pub fn of_series(scenario: &str, Judged { series, trend, doubt }: &Judged, folder: &str) -> Value {
    let (first, last) = series.ends();
    let seconds = last.seconds.zip(first.seconds).map(|(last, first)| last - first);
    let iterations = match series.axis {
        Axis::Samples => Some(series.readings()),
        axis => (!axis.is_time()).then(|| (series.span() as u64).saturating_add(1)),
    };
    let by_layer = |figure: Value| match series.has_unit && !figure.is_null() {
        true => json!({series.layer.map_or("memory", Layer::name): figure}),
        false => json!({}),
    };
    let identity = json!({
        "scenario": scenario, "variant": series.name(), "column": series.column,
        "owner": (!series.owner.is_empty()).then_some(&series.owner), "run": series.run, "status": Status::Measured,
        "axis": series.axis, "samples": series.readings(), "iterations": iterations, "seconds": seconds,
        "seconds_per_iteration": seconds.filter(|_| iterations > Some(1)).map(|seconds| seconds / series.span()),
        "verdict": trend.verdict, "layer": series.layer.filter(|_| trend.verdict != Verdict::Flat),
        "measures": series.layer, format!("bytes_per_{}", series.axis.unit()): null,
    });
    let figures =
        figures(trend, doubt.clone(), (if series.has_unit { "bytes" } else { "units" }, series.axis), Value::from);
    let details = json!({
        "growth": by_layer(json!(trend.rate)), "peak_bytes": by_layer(json!(series.peak().round() as i64)),
        "left_out": left_out(&series.left_out, Value::from),
        "torch": null, "engine": null, "device": null, "reason": null, "unreachable_bytes": null,
        "allocated_at": [], "held_by": [], "notes": series.notes, "folder": folder,
    });
    merged([identity, figures, details])
}

/// `amount` is what sizes are counted in, and `place` spells a place on the axis.
fn figures(trend: &Trend, doubt: Option<String>, (amount, axis): (&str, Axis), place: impl Fn(f64) -> Value) -> Value {
    let (unit, per_unit) = (axis.unit(), |rate: f64| axis.per_unit(rate));
    let rate = format!("{amount}_per_{unit}");
    let needed = trend.doubt.map(|doubt| match axis {
        Axis::Clock => place(doubt.iterations_needed() as f64),
        _ => doubt.iterations_needed().into(),
    });
    json!({
        &rate: trend.rate.map(per_unit),
        format!("interval_{rate}"): trend.interval.map(|(low, high)| [low, high].map(per_unit)),
        format!("detection_limit_{rate}"): trend.detection_limit.map(per_unit),
        "window": trend.window.map(|(from, to)| [from, to].map(&place)),
        "plateau": trend.plateau.map(|plateau| json!({
            unit: place(plateau.begins_at), amount: plateau.bytes, format!("{rate}_while_filling"): per_unit(plateau.fill_rate),
        })),
        "doubt": doubt.map(|reason| json!({"reason": reason, format!("{unit}s_needed"): needed})),
    })
}

fn left_out(parts: &[LeftOut], place: impl Fn(f64) -> Value) -> Value {
    let entry = |part: &LeftOut| match *part {
        LeftOut::Teardown { from } => json!({"reason": "teardown", "from": place(from)}),
        LeftOut::Garbage(layer, site) | LeftOut::MostlyGarbage(layer, site, _) => {
            json!({"reason": "garbage", "layer": layer, "site": site})
        }
        LeftOut::Cache(site) => json!({"reason": "cache", "layer": Layer::Heap, "site": site}),
        LeftOut::Buffer(layer, site) => json!({"reason": "bounded_buffer", "layer": layer, "site": site}),
        LeftOut::Fluctuation(layer) => json!({"reason": "fluctuation", "layer": layer}),
        LeftOut::OuterLayer(layer) => json!({"reason": "outer_layer", "layer": layer}),
    };
    parts.iter().map(entry).collect()
}
