//! A case's figures beside its budgets.

use super::CaseSummary;
use crate::model::{Layer, Metric, Status, Verdict};

#[derive(Clone, Debug)]
pub struct Budget {
    pub metric: Metric,
    pub limit: f64,
    /// `None` if the run cannot tell.
    pub measured: Option<f64>,
    /// The reason for which going over it is accepted.
    pub accepted: Option<String>,
}

impl Budget {
    pub fn is_met(&self) -> Option<bool> {
        // An exact rate comes out of a fit.
        const ROUNDING: f64 = 1.0 + 1e-6;
        Some(self.measured? <= self.limit * ROUNDING)
    }

    pub fn key(&self) -> &'static str {
        match self.metric {
            Metric::Peak => "max_peak",
            Metric::Time => "max_time",
            _ => "max_growth",
        }
    }
}

impl CaseSummary {
    pub(super) fn budget(&self, (metric, limit): (Metric, f64)) -> Budget {
        let trend = self.memory.trend();
        let measured = match (metric, self.memory.verdict) {
            (Metric::Peak, _) => {
                let before = self.program.as_ref().map_or(0, |program| program.bytes_before);
                self.peak_bytes().map(|bytes| (bytes - before).max(0) as f64)
            }
            (Metric::Time, _) => self.seconds_per_iteration,
            (_, Some(Verdict::Leak)) => Some(self.axis.per_unit(self.whole_leak_rate())),
            (_, Some(Verdict::Flat | Verdict::Plateau)) => Some(0.0),
            // Whether or not that is a leak, it is too slow to matter.
            _ => trend.interval.map(|(_, high)| self.axis.per_unit(high.max(0.0))).filter(|high| *high <= limit),
        };
        // A run that broke off may have had its worst still to come.
        let measured = measured.filter(|figure| self.status == Status::Measured || *figure > limit);
        Budget { metric, limit, measured, accepted: None }
    }

    /// The most bytes in use at once. Where those could not be counted, the most that were resident.
    pub fn peak_bytes(&self) -> Option<i64> {
        let (sampled, exact) = (&self.memory.peak_bytes, self.memory.peaks.iter().map(|found| found.peak.bytes));
        let in_use = exact.filter(|_| self.program.is_some()).max().max(sampled.get(&Layer::StepPeak).copied());
        in_use.or(sampled.get(&Layer::Heap).or(sampled.get(&Layer::Resident)).copied())
    }

    /// Of all live layers that leak, or of the verdict's layer if that is more.
    pub fn whole_leak_rate(&self) -> f64 {
        let live = self.memory.decision.trends.iter().filter(|(layer, _)| layer.is_live()).map(|(_, trend)| trend);
        let leaking = live.filter(|trend| trend.verdict == Verdict::Leak).filter_map(|trend| trend.rate);
        leaking.sum::<f64>().max(self.memory.trend().rate.unwrap_or(0.0))
    }
}
