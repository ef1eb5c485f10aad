//! Says whether processes leave memory missing, from the change across each of several.

use serde::Serialize;

use crate::model::{AfterExit, Trend, UnownedMemory, Verdict};
use crate::util::statistics::median;

pub const FIRST_PROCESSES: usize = 5;
/// Run only if the first ones seem to leave memory missing, each beside a pause.
pub const CONFIRMING_PROCESSES: usize = 5;

/// On an idle machine the readings deviate by about a tenth of this.
const LOWEST_FLOOR_BYTES: i64 = 1 << 20;
/// Three standard deviations, as a multiple of the median absolute deviation.
const FLOOR_DEVIATIONS: f64 = 3.0 * 1.4826;
/// Above this floor, "nothing missing" would not rule out a loss of the size that users notice.
const HIGHEST_USEFUL_FLOOR_BYTES: i64 = 32 << 20;

#[derive(Clone, Debug, Serialize)]
pub struct Missing {
    pub verdict: Verdict,
    /// Which of the kernel's figures this is about.
    pub kind: &'static str,
    /// The median.
    pub bytes_per_process: i64,
    pub noise_floor_bytes: i64,
    pub processes: usize,
    pub gpu_checked: bool,
}

impl Missing {
    /// Spread over the iterations of one process.
    pub fn trend(&self, iterations: u64) -> Trend {
        let [rate, detection_limit] =
            [self.bytes_per_process, self.noise_floor_bytes].map(|bytes| Some(bytes as f64 / iterations as f64));
        Trend { verdict: self.verdict, rate, detection_limit, ..Trend::default() }
    }
}

/// The worst verdict among the kinds of memory; the first kind where they tie.
pub fn missing(changes: &AfterExit) -> Missing {
    let severity = |missing: &Missing| {
        [Verdict::Leak, Verdict::Inconclusive, Verdict::Flat].iter().position(|v| *v == missing.verdict)
    };
    let kinds = (0..UnownedMemory::NAMES.len()).map(|part| missing_of_kind(changes, part));
    kinds.min_by_key(severity).expect("there are kinds")
}

fn missing_of_kind(changes: &AfterExit, part: usize) -> Missing {
    let of = |changes: &[UnownedMemory]| Vec::from_iter(changes.iter().map(|change| change.parts()[part]));
    let (processes, pauses) = (of(&changes.processes), of(&changes.pauses));
    let typical = median(processes.iter().map(|change| *change as f64)) as i64;
    let deviation = median(processes.iter().map(|change| (change - typical).abs() as f64));
    let background = median(pauses.iter().map(|change| *change as f64)) as i64;
    let floor = ((FLOOR_DEVIATIONS * deviation) as i64).max(LOWEST_FLOOR_BYTES).max(2 * background);
    // Noise is as often negative as positive, so ten gains with at most one exception are no chance.
    let exceptions = processes.iter().filter(|change| **change <= floor / 2).count();
    let is_confirmed = !pauses.is_empty() && exceptions <= 1;
    let verdict = match typical > floor {
        true if is_confirmed => Verdict::Leak,
        false if floor <= HIGHEST_USEFUL_FLOOR_BYTES => Verdict::Flat,
        _ => Verdict::Inconclusive,
    };
    Missing {
        verdict,
        kind: UnownedMemory::NAMES[part],
        bytes_per_process: typical,
        noise_floor_bytes: floor,
        processes: processes.len(),
        gpu_checked: changes.has_card,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(processes_mib: &[i64], pauses_mib: &[i64]) -> Verdict {
        let changes = |mib: &[i64]| {
            mib.iter().map(|mib| UnownedMemory { unaccounted: mib << 20, ..UnownedMemory::default() }).collect()
        };
        missing(&AfterExit { processes: changes(processes_mib), pauses: changes(pauses_mib), has_card: false }).verdict
    }

    #[test]
    fn a_steady_loss_is_a_leak_only_once_pauses_have_cleared_the_neighbours() {
        assert_eq!(verdict(&[80; 5], &[]), Verdict::Inconclusive);
        assert_eq!(verdict(&[80; 10], &[0; 5]), Verdict::Leak);
        assert_eq!(verdict(&[8; 10], &[8; 5]), Verdict::Flat);
    }

    #[test]
    fn a_one_time_loss_is_flat_and_wild_noise_is_inconclusive() {
        assert_eq!(verdict(&[400, 0, 0, 0, 0], &[]), Verdict::Flat);
        assert_eq!(verdict(&[90, -70, 30, -120, 60], &[]), Verdict::Inconclusive);
    }
}
