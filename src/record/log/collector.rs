//! Gathers what a reader finds: the readings of each series, and all that was left out.

use anyhow::{Result, bail};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::Options;
use super::detect::Format;
use super::lines::Line;
use super::meaning::{FREE, Meaning, NO_SIZE, PERCENTAGE, is_called};
use super::number::Quantity;
use super::runs::split_runs;
use super::track::{Position, Track};
use super::unit::Unit;
use crate::model::Axis;
use crate::recording::{LogSample, Series};
use crate::util::units;

/// Each run of a program counts as a series. The limit bounds memory use.
const MAX_SERIES: usize = 512;
/// A size that appears less often is part of a banner or an error message, or of a process that came and went.
const MIN_READINGS: u64 = 3;
/// A later time is garbled. Measuring from it would round all other times to the same value.
const LATEST_SECOND: f64 = 1e13;
const NOT_ASKED_FOR: &str = "not asked for";
pub const CUT: &str = "cut short";

pub struct Log {
    pub format: Format,
    pub series: Vec<Series>,
    pub skipped: Vec<Skipped>,
    pub unjudged: Vec<Unjudged>,
    /// What was assumed.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Skipped {
    pub reason: &'static str,
    pub rows: u64,
    pub first_line: u64,
    #[serde(skip)]
    last_line: u64,
}

#[derive(Serialize)]
pub struct Unjudged {
    pub column: String,
    pub reason: &'static str,
}

struct PendingSeries {
    /// Its samples are in `track` until the log ends.
    series: Series,
    meaning: Meaning,
    track: Track,
    readings: u64,
    unreadable: u64,
    /// The last reading, scaled to bytes, with the unit that its cell stated.
    last: Quantity,
}

#[derive(Default)]
pub struct Collector {
    options: Options,
    sources: Vec<PendingSeries>,
    runs: usize,
    skipped: Vec<Skipped>,
    unjudged: IndexMap<String, &'static str>,
    notes: IndexSet<String>,
    has_decimal_units: bool,
}

impl Collector {
    pub fn new(options: &Options) -> Collector {
        Collector { options: options.clone(), ..Collector::default() }
    }

    pub fn is_full(&self) -> bool {
        self.sources.len().max(self.runs) >= MAX_SERIES
    }

    pub fn is_asked_for(&self, column: &str) -> bool {
        self.options.columns.iter().any(|typed| is_called(column, typed))
    }

    /// Whether to judge this column. If not, it is remembered with the reason.
    pub fn wants(&mut self, column: &str, meaning: &Meaning) -> bool {
        let objection = match self.options.columns[..] {
            [] => meaning.objection,
            _ => (!self.is_asked_for(column)).then_some(NOT_ASKED_FOR),
        };
        objection.inspect(|reason| self.pass_over(column, reason)).is_none()
    }

    pub fn pass_over(&mut self, column: &str, reason: &'static str) {
        if self.unjudged.len() < MAX_SERIES && self.unjudged.get(column) != Some(&reason) {
            self.unjudged.insert(column.into(), reason);
        }
    }

    /// Starts a series, and returns the id to pass to `add`.
    pub fn open(&mut self, column: &str, owner: &str, meaning: &Meaning, axis: Axis) -> Result<usize> {
        if self.is_full() {
            bail!("it holds more than {MAX_SERIES} series; choose some with --column, or filter its rows");
        }
        let series = Series {
            column: column.into(),
            owner: owner.into(),
            run: None,
            layer: meaning.layer,
            is_exact: meaning.is_exact,
            is_percentage: meaning.objection == Some(PERCENTAGE),
            names_memory: meaning.names_memory,
            axis,
            samples: Vec::new(),
            has_unit: false,
            resolution: f64::MAX,
            flaw: None,
            left_out: Vec::new(),
            notes: Vec::new(),
        };
        let (meaning, track, last) = (meaning.clone(), Track::default(), Quantity::default());
        self.sources.push(PendingSeries { series, meaning, track, readings: 0, unreadable: 0, last });
        Ok(self.sources.len() - 1)
    }

    pub fn add(&mut self, id: usize, quantity: Quantity, place: Position, line: Line) -> Result<()> {
        if place.seconds.is_some_and(|seconds| seconds.abs() > LATEST_SECOND) {
            if place.iteration.is_some() {
                return self.add(id, quantity, Position { seconds: None, ..place }, line);
            }
            self.skip("with a time that cannot be read", line);
            return Ok(());
        }
        let source = &mut self.sources[id];
        let series = &mut source.series;
        let is_binary = self.options.binary || source.meaning.is_binary;
        let stated = quantity.unit.or(source.meaning.unit).map(|unit| if is_binary { unit.as_binary() } else { unit });
        self.has_decimal_units |= matches!(stated, Some(Unit::Decimal(_)));
        let size = stated.or(self.options.unit).and_then(Unit::bytes);
        let (value, resolution) = (quantity.value * size.unwrap_or(1.0), quantity.resolution * size.unwrap_or(1.0));
        let at = place.iteration.or(place.seconds).unwrap_or(source.readings as f64);

        // A truncated number is always smaller than the whole one.
        let last = source.last;
        let lost_digits = value < last.value / 2.0 || value < last.value && resolution > last.resolution;
        let lost_unit = last.unit.is_some_and(|unit| quantity.unit != Some(unit));
        if line.may_be_cut && source.track.last.is_some_and(|last| at < last.at || lost_unit || lost_digits) {
            self.skip(CUT, line);
            return Ok(());
        }
        if source.readings > 0 && series.has_unit != size.is_some() {
            self.skip_value(id, line);
            return Ok(());
        }
        // `free -h` and top print fewer decimals of a larger number, as in `9.8Gi` and `10Gi`.
        let magnitude = |bytes: f64| (bytes / size.unwrap_or(1.0)).log10().floor();
        let is_rounded_more = resolution > series.resolution
            && value > last.value
            && quantity.unit.is_some()
            && (quantity.unit != last.unit || magnitude(value) > magnitude(last.value));
        series.resolution = if is_rounded_more { resolution } else { series.resolution.min(resolution) };
        series.has_unit = size.is_some();
        source.last = Quantity { value, resolution, ..quantity };
        source.readings += 1;
        let sample = LogSample { at, seconds: place.seconds, value, highest: value, readings: 1 };
        self.runs += usize::from(source.track.push(sample, series.axis, place));
        if self.runs > MAX_SERIES {
            bail!(
                "by line {}, its iteration or time has restarted {MAX_SERIES} times. Sort the rows, pass --by with \
                 the column that tells the series apart, or pass `--x row` to count rows",
                line.number
            );
        }
        Ok(())
    }

    pub fn skip(&mut self, reason: &'static str, line: Line) {
        let reason = if line.may_be_cut { CUT } else { reason };
        match self.skipped.iter_mut().find(|skipped| skipped.reason == reason) {
            Some(skipped) => {
                skipped.rows += u64::from(skipped.last_line != line.number);
                skipped.last_line = line.number;
            }
            None => self.skipped.push(Skipped { reason, rows: 1, first_line: line.number, last_line: line.number }),
        }
    }

    pub fn skip_value(&mut self, id: usize, line: Line) {
        self.sources[id].unreadable += 1;
        self.skip("with a value that cannot be read", line);
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.insert(text.into());
    }

    /// Keeps them if there are no others.
    fn drop_rare_series(&mut self) {
        let is_kept = |source: &PendingSeries| source.readings + source.unreadable >= MIN_READINGS;
        if self.sources.iter().any(is_kept) {
            for rare in self.sources.extract_if(.., |source| !is_kept(source)).collect::<Vec<_>>() {
                self.pass_over(&rare.series.name(), "too few values");
            }
        }
    }

    pub fn finish(mut self, format: Format) -> Result<Log> {
        self.drop_rare_series();
        let origin = self.sources.iter().filter_map(|source| source.track.runs.first()?.samples[0].seconds);
        let origin = origin.reduce(f64::min).unwrap_or(0.0);
        let mut series = Vec::new();
        for source in std::mem::take(&mut self.sources) {
            if source.readings == 0 {
                self.pass_over(&source.series.name(), "no value that can be read");
            }
            let mut whole = source.series;
            if source.unreadable * 4 > source.readings {
                let (bad, all) = (units::count(source.unreadable), units::count(source.unreadable + source.readings));
                whole.flaw = Some(format!("{bad} of its {all} values cannot be read. Check --decimal and --unit"));
            }
            let is_free = source.meaning.objection == Some(FREE);
            series.extend(split_runs(whole, source.track, is_free, origin, &self.options));
        }
        if self.has_decimal_units {
            self.note("kB, MB and GB were read as powers of 1,000. If the log divides by 1,024, pass --binary.");
        }
        if matches!(format, Format::Prints | Format::Screens) && !series.is_empty() && self.options.columns.is_empty() {
            // Every loss and counter has a label too.
            self.unjudged.retain(|_, reason| *reason != NO_SIZE);
        }
        let unjudged = self.unjudged.into_iter().map(|(column, reason)| Unjudged { column, reason }).collect();
        let mut log = Log { format, series, skipped: self.skipped, unjudged, notes: Vec::from_iter(self.notes) };
        super::detect::ensure_usable(&log, &self.options)?;
        log.unjudged.retain(|other| other.reason != NOT_ASKED_FOR);
        Ok(log)
    }
}
