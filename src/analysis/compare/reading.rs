//! The figures of one case on one build that a comparison needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::judge::{Budget, CaseSummary};
use crate::model::{Axis, Batch, Cause, Layer, Outputs, Placement, Status, StepTimes, Trend, Verdict, Version};
use crate::recording::{Inputs, Recording};
use crate::scenario::Accepted;
use crate::util::Source;
use crate::util::files::digest;
use crate::util::system::Machine;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub scenario: String,
    pub variant: String,
    pub build: String,
    /// Absent for a program that did not import it.
    pub torch: Option<Version>,
    pub device: Placement,
    pub status: Status,
    pub cause: Option<Cause>,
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
    pub times: Option<StepTimes>,
    pub outputs: Option<Outputs>,
    pub inputs: Inputs,
    /// Digests of its scenario's text, and of its params and seed.
    pub text: String,
    pub settings: String,
    /// `Axis::Clock` for a program without a loop.
    pub axis: Option<Axis>,
    pub command: Option<CommandPeak>,
    /// The rate of the part of its leak that is not accepted, and of the part that is, if an entry bears on it.
    pub split_leak: Option<[f64; 2]>,
    pub accepted_because: Option<String>,
    #[serde(skip)]
    pub budgets: Vec<Budget>,
}

/// A command's peak includes its start-up, and all that it has imported.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CommandPeak {
    pub bytes: i64,
    /// The heap after its first iteration.
    pub resting_bytes: i64,
    /// The peak of its later iterations, which loading a model may well exceed.
    #[serde(default)]
    pub loop_bytes: Option<i64>,
}

impl Reading {
    pub fn new(recording: &Recording, source: &Source, machine: &Machine, accepted: &Accepted) -> Reading {
        let mut case = CaseSummary::new(recording, source, machine, "");
        case.accept(recording, accepted);
        Reading::of(&case, recording, source)
    }

    pub fn of(case: &CaseSummary, recording: &Recording, source: &Source) -> Reading {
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
        let (memory, trend, facts, excused) = (&case.memory, case.memory.trend(), &recording.facts, &case.excused);
        let is_command = facts.watched.as_ref().is_some_and(|watched| watched.command.is_some());
        let first = recording.memory.samples.first().filter(|_| !case.axis.is_time());
        let resting_bytes = first.map_or(0, |sample| sample.live.heap);
        let loop_bytes =
            first.and_then(|_| recording.memory.samples.iter().skip(1).map(|sample| sample.step_peak).max());
        let rest = excused.rest.iter().map(|(site, ..)| site.bytes_per_iteration).reduce(|sum, rate| sum + rate);
        let rest = if excused.covers_leak { 0.0 } else { rest.or(trend.rate).unwrap_or(0.0) };
        let accepted_because =
            excused.entries.iter().find(|(_, admits)| *admits).map(|(entry, _)| entry.reason.clone());
        Reading {
            scenario: case.scenario.clone(),
            variant: case.variant.clone(),
            build: case.build.clone(),
            device: case.device,
            torch: case.torch,
            status: case.status,
            cause: case.cause,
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
            times: facts.times,
            outputs: facts.outputs.clone(),
            inputs: facts.inputs.clone(),
            text: digest(&(&source.text, &facts.variant)),
            settings: digest(&(&facts.params, facts.seed)),
            axis: case.axis.is_time().then_some(case.axis),
            command: case.peak_bytes().filter(|_| is_command).map(|bytes| CommandPeak {
                bytes,
                resting_bytes,
                loop_bytes,
            }),
            split_leak: accepted_because.is_some().then_some([rest, excused.rate]),
            accepted_because,
            budgets: case.budgets.clone(),
        }
    }

    /// Whether it could not run on its target, for a reason of its own or the target's.
    pub fn has_stopped(&self) -> bool {
        let is_about_it = |cause: Cause| !cause.is_ours() && !matches!(cause, Cause::OutsideSubset | Cause::NeedsGpu);
        self.status != Status::Measured && self.cause.is_some_and(is_about_it)
    }

    /// As if the part of its leak that is accepted were not there.
    pub fn unaccepted(&self) -> Reading {
        let Some([rest, _]) = self.split_leak.filter(|_| self.leak_rate().is_some()) else { return self.clone() };
        let trend = Trend { rate: Some(rest), ..Trend::default() };
        Reading { trend, explanation: None, split_leak: None, ..self.clone() }
    }

    /// A recording without `times` timed only the early steps, so beside one, only those count.
    pub(super) fn timed_like(&self, other: &Reading) -> Reading {
        let mut reading = self.clone();
        if let (Some(times), None) = (self.times, other.times) {
            reading
                .batches
                .iter_mut()
                .for_each(|batch| batch.seconds_per_iteration *= times.early_seconds / times.mean_seconds);
        }
        reading
    }

    /// Bytes per step of its axis, and 0 where it does not leak. A run that broke off can show a leak, but not its absence.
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
