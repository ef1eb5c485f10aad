//! What a report says about the highest point of a run.

use crate::judge::{CaseSummary, PeakSummary};
use crate::model::{AtPeak, SiteName};
use crate::util::units;

const LINES_NAMED: usize = 3;
/// A line with less than this share of the peak is not named.
const MIN_SHARE: i64 = 20;

impl AtPeak {
    pub(super) fn place(&self) -> String {
        let AtPeak { file, line, function, operator, .. } = self.clone();
        SiteName { file, line, function, operator }.in_words()
    }
}

impl PeakSummary {
    /// Such as "840 MiB on the host, in iteration 120".
    pub(super) fn height(&self, case: &CaseSummary) -> String {
        let when = match self.peak.iteration {
            at if case.axis.is_time() => format!("at {}", case.axis.place(at as f64)),
            0 => "before the end of the first iteration".into(),
            at if at >= case.iterations => "after the last whole iteration".into(),
            at => format!("in {}", case.axis.place(at as f64)),
        };
        let place = if self.peak.is_on_device { "device" } else { "host" };
        format!("{} on the {place}, {when}", units::bytes(self.peak.bytes as f64))
    }

    pub(super) fn remark(&self, case: &CaseSummary) -> String {
        let usual =
            self.usual_bytes.map(|usual| format!(", where {} is usual", units::bytes(usual))).unwrap_or_default();
        let large = self
            .lines
            .iter()
            .filter(|line| (line.line != 0 || !line.function.is_empty()) && line.bytes * MIN_SHARE >= self.peak.bytes);
        let describe = |line: &AtPeak| {
            let code = line.code.as_ref().map(|code| format!(" (`{}`)", code.replace('`', "'"))).unwrap_or_default();
            format!("{} from {}{code}", units::bytes(line.bytes as f64), line.place())
        };
        let lines = Vec::from_iter(large.take(LINES_NAMED).map(describe));
        let held = if lines.is_empty() { String::new() } else { format!(" That was {}.", lines.join(", and ")) };
        format!("The memory in use peaked at {}{usual}.{held}", self.height(case))
    }
}
