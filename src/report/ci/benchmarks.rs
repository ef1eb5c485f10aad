//! The figures that github-action-benchmark (as `customSmallerIsBetter`) and Bencher track over time.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::named;
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::model::{Layer, Status, Verdict};

/// github-action-benchmark alerts on new / previous, which needs a previous value above zero.
const MIN_BYTES: f64 = 1.0;

struct Measure {
    /// `latency` is one of Bencher's own measures, in nanoseconds.
    slug: &'static str,
    label: &'static str,
    unit: &'static str,
    value: f64,
    interval: Option<(f64, f64)>,
}

/// What was not measured is left out.
fn measures(case: &CaseSummary) -> Vec<Measure> {
    let memory = &case.memory;
    let (rate, interval) = match memory.verdict {
        Some(Verdict::Leak) => (memory.trend().rate, memory.trend().interval),
        Some(Verdict::Flat | Verdict::Plateau) => (Some(0.0), None),
        _ => (None, None),
    };
    let nanoseconds = case.seconds_per_iteration.map(|seconds| seconds * 1e9);
    // If a time limit ended the run, its peak depends on the machine's speed.
    let peak = memory.peak_bytes.get(&Layer::StepPeak).filter(|_| !case.budget_spent).map(|bytes| *bytes as f64);
    let measure =
        |slug, label, unit, value: Option<f64>, interval| Some(Measure { slug, label, unit, value: value?, interval });
    let all = [
        measure("latency", "time", "ns/iter", nanoseconds, None),
        measure("leak-rate", "leak", "bytes/iter", rate, interval),
        measure("peak-memory", "peak", "bytes", peak, None),
    ];
    all.into_iter().filter(|_| case.status == Status::Measured && !case.axis.is_time()).flatten().collect()
}

pub fn github(summary: &Summary) -> Vec<Value> {
    let mut entries = Vec::new();
    for (name, case) in named(summary) {
        for Measure { label, unit, value, interval, .. } in measures(case) {
            let mut entry = json!({"name": format!("{name} {label}"), "unit": unit, "value": value.max(MIN_BYTES)});
            if let Some((low, high)) = interval {
                entry["range"] = json!(format!("± {:.1}", (high - low) / 2.0));
            }
            entry["extra"] = json!(case.memory.verdict.map(Verdict::name).unwrap_or_default());
            entries.push(entry);
        }
    }
    entries
}

/// Version 1 of the Bencher Metric Format, in which a benchmark has a result for each set of parameters.
pub fn bencher_v1(summary: &Summary) -> Map<String, Value> {
    let mut benchmarks = IndexMap::<_, IndexMap<_, _>>::new();
    for case in &summary.cases {
        let metrics = |Measure { slug, value, interval, .. }: Measure| {
            let mut metrics = json!({"value": value});
            if let Some((low, high)) = interval {
                (metrics["lower_value"], metrics["upper_value"]) = (low.into(), high.into());
            }
            if let Some(times) = case.times.filter(|_| slug == "latency") {
                let parts = [
                    ("median", times.median_seconds),
                    ("p99", times.p99_seconds),
                    ("first_call", times.first_call_seconds),
                ];
                parts.into_iter().for_each(|(name, seconds)| metrics[name] = (seconds * 1e9).into());
            }
            (slug.to_owned(), metrics)
        };
        let measures: Map<_, _> = measures(case).into_iter().map(metrics).collect();
        if !measures.is_empty() {
            let result = json!({"parameters": {"torch": case.build, "device": case.device}, "measures": measures});
            benchmarks.entry(case.title()).or_default().insert((&case.build, case.device.to_string()), result);
        }
    }
    benchmarks.into_iter().map(|(name, results)| (name, results.into_values().collect())).collect()
}

pub fn bencher(summary: &Summary) -> Map<String, Value> {
    let metric = |Measure { slug, value, interval, .. }: Measure| {
        let metric = match interval {
            Some((low, high)) => json!({"value": value, "lower_value": low, "upper_value": high}),
            None => json!({"value": value}),
        };
        (slug.to_owned(), metric)
    };
    let benchmark = |(name, case): (String, &CaseSummary)| {
        let metrics: Map<_, _> = measures(case).into_iter().map(metric).collect();
        (!metrics.is_empty()).then_some((name, Value::Object(metrics)))
    };
    named(summary).into_iter().filter_map(benchmark).collect()
}
