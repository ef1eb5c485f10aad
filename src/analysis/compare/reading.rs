//! The figures of one case on one build that a comparison needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::judge::CaseSummary;
use crate::model::{Batch, Layer, Placement, Status, Trend, Verdict};
use crate::recording::Recording;
use crate::util::Source;
use crate::util::system::Machine;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub scenario: String,
    pub variant: String,
    pub build: String,
    #[serde(default)]
    pub device: Placement,
    pub status: Status,
    pub reason: Option<String>,
    #[serde(skip)]
    pub is_damaged: bool,
    pub iterations: u64,
    pub verdict: Option<Verdict>,
    pub layer: Option<Layer>,
    pub trend: Trend,
    /// The finding behind the verdict, or the doubt about it.
    pub explanation: Option<String>,
    /// Each iteration that set a new peak, with that peak.
    pub record_peaks: Vec<(u64, i64)>,
    /// Fastest first.
    pub batches: Vec<Batch>,
    /// Self time per iteration.
    pub kernel_seconds: BTreeMap<String, f64>,
}

impl Reading {
    pub fn new(recording: &Recording, source: &Source, machine: &Machine) -> Reading {
        Reading::of(&CaseSummary::new(recording, source, machine, ""), recording)
    }

    pub fn of(case: &CaseSummary, recording: &Recording) -> Reading {
        let mut record_peaks: Vec<(u64, i64)> = Vec::new();
        for sample in &recording.memory.samples {
            if record_peaks.last().is_none_or(|(_, peak)| sample.step_peak > *peak) {
                record_peaks.push((sample.iteration, sample.step_peak));
            }
        }
        let mut kernel_seconds = BTreeMap::new();
        let profiled = recording.facts.profiled_iterations.unwrap_or(1) as f64;
        for kernel in &recording.kernels {
            *kernel_seconds.entry(kernel.kernel.clone()).or_default() += kernel.own_seconds() / profiled;
        }
        let (memory, trend) = (&case.memory, case.memory.trend());
        Reading {
            scenario: case.scenario.clone(),
            variant: case.variant.clone(),
            build: case.build.clone(),
            device: case.device,
            status: case.status,
            reason: case.reason.clone(),
            is_damaged: case.is_damaged,
            iterations: case.iterations,
            verdict: memory.verdict,
            layer: memory.layer(),
            // The leaks that are compared are nearly always of memory in use.
            trend: Trend { detection_limit: memory.decision.limit_in_use.or(trend.detection_limit), ..trend.clone() },
            explanation: (trend.doubt.map(|doubt| doubt.to_string()))
                .or(memory.findings.first().map(|first| first.text.clone())),
            record_peaks,
            batches: recording.facts.batches.clone(),
            kernel_seconds,
        }
    }

    /// Bytes per iteration, and 0 where it does not leak. A run that broke off can show a leak, but not its absence.
    pub fn leak_rate(&self) -> Option<f64> {
        match self.verdict? {
            Verdict::Leak => self.trend.rate,
            Verdict::Flat | Verdict::Plateau if self.status == Status::Measured => Some(0.0),
            _ => None,
        }
    }

    pub fn peak_within(&self, iterations: u64) -> Option<i64> {
        let within = self.record_peaks.iter().take_while(|(iteration, _)| *iteration < iterations);
        within.last().map(|(_, peak)| *peak)
    }

    pub fn failure(&self) -> Option<String> {
        self.reason.as_ref().map(|reason| format!("it failed on {}: {reason}", self.build))
    }
}
