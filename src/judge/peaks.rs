//! Which lines held the memory at the highest point, since many an out-of-memory error is no leak.

use indexmap::IndexMap;

use crate::model::{AtPeak, Cause, Peak, Sample, Verdict};
use crate::recording::{ProgramState, Recording};
use crate::util::statistics::median;

/// A peak stands out if it is this many times that of the iterations around it, and this much higher.
const MIN_RATIO: f64 = 2.0;
const MIN_EXCESS_BYTES: f64 = 32.0 * 1024.0 * 1024.0;
/// On each side.
const NEIGHBOURS: usize = 10;

pub struct PeakSummary {
    pub peak: Peak,
    /// One for each line, largest first. Its operator and its layer are those that held most.
    pub lines: Vec<AtPeak>,
    /// The peak of the iterations around it.
    pub usual_bytes: Option<f64>,
    pub stands_out: bool,
}

impl PeakSummary {
    pub(super) fn new(peak: &Peak, recording: &Recording, verdict: Verdict) -> PeakSummary {
        let mut lines = IndexMap::<_, AtPeak>::new();
        for site in &peak.sites {
            lines
                .entry((&site.file, site.line, &site.function))
                .and_modify(|line| line.bytes += site.bytes)
                .or_insert_with(|| site.clone());
        }
        lines.sort_by(|_, a, _, b| b.bytes.cmp(&a.bytes));

        let samples = &recording.memory.samples;
        let at = samples.partition_point(|sample| sample.iteration < peak.iteration);
        let around = &samples[at.saturating_sub(NEIGHBOURS)..samples.len().min(at + NEIGHBOURS + 1)];
        // An iteration's peak covers the host and the device together.
        let usual = around.iter().map(|Sample { live, step_peak, .. }| {
            let elsewhere = if peak.is_on_device { live.total() - live.device_tensor } else { live.device_tensor };
            (live.total().max(*step_peak) - elsewhere) as f64
        });
        let usual_bytes = (around.len() > 2).then(|| median(usual));
        let is_high =
            usual_bytes.is_some_and(|usual| peak.bytes as f64 >= (MIN_RATIO * usual).max(usual + MIN_EXCESS_BYTES));
        let is_killed = recording
            .facts
            .watched
            .as_ref()
            .is_some_and(|watched| watched.state == ProgramState::Killed(libc::SIGKILL));
        let ran_out = match recording.stop().map(|stop| stop.cause) {
            Some(Cause::MaxMemory) => !peak.is_on_device,
            Some(Cause::DeviceOutOfMemory) => peak.is_on_device,
            // A program's own out-of-memory error is only an exit status.
            Some(Cause::ProgramFailed) => peak.is_on_device != is_killed,
            _ => false,
        };
        let stands_out = is_high || ran_out && verdict != Verdict::Leak && peak.bytes as f64 >= MIN_EXCESS_BYTES;
        PeakSummary {
            peak: peak.clone(),
            lines: lines.into_values().collect(),
            usual_bytes: usual_bytes.filter(|_| is_high),
            stands_out,
        }
    }
}
