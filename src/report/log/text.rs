//! The sentences of an analysis.

use std::path::Path;

use super::{Account, SeriesAccount};
use crate::judge::Judged;
use crate::model::{Axis, Point, Verdict};
use crate::record::log::{Log, Skipped, Unjudged};
use crate::report::chart::Trace;
use crate::report::words::{counted, joined};
use crate::util::units;

const MAX_NAMES_LISTED: usize = 8;

impl SeriesAccount {
    fn new(judged: &Judged) -> SeriesAccount {
        let Judged { series, trend, .. } = judged;
        let axis = series.axis;
        let rate = |rate: f64| series.amount(rate) + axis.suffix();
        let both_ends = series
            .samples
            .iter()
            .flat_map(|sample| [sample.value, sample.highest].map(|bytes| Point { at: sample.at, bytes }));
        SeriesAccount {
            name: series.name(),
            verdict: trend.verdict,
            layer: series.layer,
            outcome: match (trend.verdict, trend.rate) {
                (Verdict::Leak, Some(growth)) => format!("leak, {}", rate(growth)),
                (verdict, _) => verdict.to_string(),
            },
            figures: [
                trend.rate.map(rate),
                trend.detection_limit.filter(|_| trend.verdict != Verdict::Leak).map(rate),
                Some(series.amount(series.peak())),
                Some(units::count(series.readings())),
            ],
            remarks: remark(judged).into_iter().chain(series.notes.clone()).collect(),
            assurance: trend.detection_limit.filter(|_| trend.verdict == Verdict::Flat).map(|limit| {
                format!(
                    "No growth. A leak of {} per {} or more would have been detected.",
                    series.amount(limit),
                    series.axis.unit()
                )
            }),
            axis,
            has_unit: series.has_unit,
            trace: Trace::new(&both_ends.collect::<Vec<_>>(), Some(trend), axis),
        }
    }
}

/// Explains the verdict.
fn remark(Judged { series, trend, doubt }: &Judged) -> Option<String> {
    let axis = series.axis;
    if let Some(doubt) = doubt {
        return Some(format!("No verdict: {doubt}."));
    }
    if let Some(plateau) = trend.plateau {
        let (size, end) = (series.amount(plateau.bytes), axis.place(plateau.begins_at));
        return Some(format!("It grew by {size} until {end}, and then stopped growing."));
    }
    let ((low, high), (from, to)) = trend.interval.zip(trend.window).filter(|_| trend.verdict == Verdict::Leak)?;
    let (low, high) = (series.amount(low), series.amount(high));
    let interval = if low == high { low } else { format!("{low} to {high}") };
    let hourly = trend
        .rate
        .filter(|_| axis == Axis::Seconds)
        .map(|rate| format!(", or {} an hour", series.amount(rate * 3600.0)));
    let (step, from, to) = (axis.unit(), axis.place(from), axis.place(to));
    Some(format!("It grows by {interval} per {step}{}, from {from} to {to}.", hourly.unwrap_or_default()))
}

fn skipped_rows(skipped: &[Skipped]) -> Option<String> {
    let place = |skipped: &Skipped| {
        format!("{} ({}line {})", skipped.reason, if skipped.rows > 1 { "first on " } else { "" }, skipped.first_line)
    };
    let rows = counted(units::count(skipped.iter().map(|skipped| skipped.rows).sum()), "row");
    let each = skipped.iter().map(|skipped| format!("{} {}", units::count(skipped.rows), place(skipped)));
    match skipped {
        [] => None,
        [only] => Some(format!("Skipped {rows} {}.", place(only))),
        _ => Some(format!("Skipped {rows}: {}.", joined(each, ", "))),
    }
}

fn not_judged(others: &[Unjudged]) -> Option<String> {
    let listed = others.iter().take(MAX_NAMES_LISTED);
    let mut names: Vec<_> = listed.map(|other| format!("`{}` ({})", other.column, other.reason)).collect();
    let more = others.len() - names.len();
    names.extend((more > 0).then(|| format!("{more} more")));
    (!names.is_empty()).then(|| format!("Not judged: {}. To judge one of these, pass --column NAME.", names.join(", ")))
}

/// The warnings that go to stderr with `--json`.
pub fn caveats(log: &Log) -> impl Iterator<Item = String> {
    let unit = "Some values have no unit, so their results are not in bytes. Pass --unit to give one.";
    skipped_rows(&log.skipped).into_iter().chain(log.series.iter().any(|series| !series.has_unit).then(|| unit.into()))
}

impl Account {
    pub(super) fn new(path: &Path, log: &Log, judged: &[Judged]) -> Account {
        let by_row = judged.iter().any(|judged| judged.series.axis == Axis::Samples);
        let by_row = by_row.then(|| "Each sample counts as one iteration.".to_owned());
        let about = [by_row, skipped_rows(&log.skipped), not_judged(&log.unjudged)].into_iter().flatten();
        Account {
            log: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            read_as: log.format.description().into(),
            about: about.chain(log.notes.clone()).collect(),
            series: judged.iter().map(SeriesAccount::new).collect(),
        }
    }
}
