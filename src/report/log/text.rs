//! An analysis as people read it.

use std::path::Path;

use super::{Account, Analysis, SeriesAccount};
use crate::judge::Judged;
use crate::model::{Axis, Point, Verdict};
use crate::record::log::{Log, Skipped, Unjudged};
use crate::report::chart::Trace;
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
                format!("No growth. A leak of {} per {} would have shown.", series.amount(limit), series.axis.unit())
            }),
            axis,
            has_unit: series.has_unit,
            trace: Trace::new(&both_ends.collect::<Vec<_>>(), Some(trend), axis),
        }
    }
}

/// What the row cannot say.
fn remark(Judged { series, trend, doubt }: &Judged) -> Option<String> {
    let axis = series.axis;
    if let Some(doubt) = doubt {
        return Some(format!("No verdict: {doubt}."));
    }
    if let Some(plateau) = trend.plateau {
        let (size, end) = (series.amount(plateau.bytes), axis.place(plateau.begins_at));
        return Some(format!("It grew by {size} until {end}, and then stayed level."));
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
    let each = skipped.iter().map(|skipped| {
        let first = if skipped.rows > 1 { "first on " } else { "" };
        format!("{} {} ({first}line {})", units::count(skipped.rows), skipped.reason, skipped.first_line)
    });
    if let [only] = skipped {
        let (noun, first) = if only.rows > 1 { ("rows", "first on ") } else { ("row", "") };
        return Some(format!(
            "Skipped {} {noun} {} ({first}line {}).",
            units::count(only.rows),
            only.reason,
            only.first_line
        ));
    }
    let rows: u64 = skipped.iter().map(|skipped| skipped.rows).sum();
    (rows > 0).then(|| format!("Skipped {} rows: {}.", units::count(rows), each.collect::<Vec<_>>().join(", ")))
}

fn not_judged(others: &[Unjudged]) -> Option<String> {
    let listed = others.iter().take(MAX_NAMES_LISTED);
    let mut names: Vec<_> = listed.map(|other| format!("`{}` ({})", other.column, other.reason)).collect();
    let more = others.len() - names.len();
    names.extend((more > 0).then(|| format!("{more} more")));
    (!names.is_empty()).then(|| format!("Not judged: {}. --column asks for one.", names.join(", ")))
}

impl Analysis {
    /// What must be said even beside JSON.
    pub fn caveats(&self) -> Vec<String> {
        let unitless = self.account.series.iter().any(|series| !series.has_unit);
        let unit = unitless.then(|| "Some values have no unit, so their figures are not in bytes. Pass --unit.".into());
        skipped_rows(&self.skipped).into_iter().chain(unit).collect()
    }

    pub fn render(&self) -> String {
        self.account.render(Path::new(&self.run_dir))
    }
}

impl Account {
    pub(super) fn new(path: &Path, log: &Log, judged: &[Judged]) -> Account {
        let counted = judged.iter().any(|judged| judged.series.axis == Axis::Samples);
        let counted = counted.then(|| "Each sample counts as one iteration.".to_owned());
        let about = [counted, skipped_rows(&log.skipped), not_judged(&log.unjudged)].into_iter().flatten();
        Account {
            log: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            read_as: log.format.description().into(),
            about: about.chain(log.notes.clone()).collect(),
            series: judged.iter().map(SeriesAccount::new).collect(),
        }
    }
}
