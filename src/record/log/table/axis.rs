//! The columns that say when a row was taken.

use anyhow::{Result, bail};

use super::cells::Cells;
use super::column::{Column, Role, find};
use super::layout::Layout;
use crate::model::Axis;
use crate::record::log::Options;
use crate::record::log::clock::{Clock, DAY, is_time};
use crate::record::log::collector::Collector;
use crate::record::log::number::{Decimal, any_quantity, evident_mark, leading};
use crate::record::log::track::Position;

/// A spreadsheet's numbers for the days from 2000 to 2100.
const SERIAL_DAYS: std::ops::Range<f64> = 36_526.0..73_050.0;

enum Reading {
    /// With the length of its unit in seconds.
    Number(Decimal, f64),
    Stamp(Clock),
}

struct AxisColumn {
    at: usize,
    reading: Reading,
}

impl AxisColumn {
    fn new(at: usize, column: &Column, layout: &Layout, options: &Options) -> AxisColumn {
        let cells = || layout.cells(at);
        if cells().filter(|cell| any_quantity(cell).is_none() && is_time(cell)).count() * 2 > layout.rows.len() {
            return AxisColumn { at, reading: Reading::Stamp(Clock::new(options.dates, cells())) };
        }
        let numbers: Vec<_> = cells().filter_map(|cell| Some(leading(cell, column.decimal)?.0.value)).collect();
        let (first, last) = (numbers.first().copied().unwrap_or(0.0), numbers.last().copied().unwrap_or(0.0));
        let is_serial = SERIAL_DAYS.contains(&first) && last - first < 0.05 * numbers.len() as f64;
        let has = |words: &[&str]| column.words.has(words);
        // The median is used, so that one garbled row does not decide the unit of all.
        let mut sorted = numbers.clone();
        sorted.sort_by(f64::total_cmp);
        let seconds = match sorted.get(sorted.len() / 2).copied().unwrap_or(0.0) {
            _ if column.role != Role::Time => 1.0,
            1e17.. => 1e-9,
            1e14.. => 1e-6,
            1e11.. => 1e-3,
            _ if has(&["ns"]) => 1e-9,
            _ if has(&["us", "µs"]) => 1e-6,
            _ if has(&["ms", "millis", "milliseconds"]) => 1e-3,
            _ if has(&["min", "mins", "minutes"]) => 60.0,
            _ if has(&["h", "hours"]) => 3600.0,
            _ if is_serial && !has(&["s", "seconds", "elapsed"]) => DAY,
            _ => 1.0,
        };
        AxisColumn { at, reading: Reading::Number(evident_mark(cells()).unwrap_or(column.decimal), seconds) }
    }

    fn read(&mut self, cell: &str) -> Result<Option<f64>> {
        match &mut self.reading {
            Reading::Stamp(clock) => clock.seconds(cell),
            Reading::Number(decimal, scale) => {
                let number = leading(cell, *decimal).filter(|(_, unit)| matches!(unit.trim_ascii(), "" | "s" | "."));
                Ok(number.map(|(number, _)| number.value * *scale))
            }
        }
    }
}

pub struct Axes {
    iteration: Option<AxisColumn>,
    time: Option<AxisColumn>,
    epoch: Option<AxisColumn>,
    /// Whether the first rows repeat their iteration or time, or have neither.
    pub repeats: bool,
}

/// How often a column rises and falls from one of the first rows to the next.
fn moves(mut scale: AxisColumn, layout: &Layout) -> (usize, usize) {
    let values = layout.cells(scale.at).filter_map(|cell| scale.read(cell).transpose());
    // An ambiguous date is still a date. It is reported when its row is read.
    let Ok(values) = values.collect::<Result<Vec<_>>>() else { return (layout.rows.len(), 0) };
    let count = |moved: fn(&[f64]) -> bool| values.windows(2).filter(|pair| moved(pair)).count();
    (count(|pair| pair[1] > pair[0]), count(|pair| pair[1] < pair[0]))
}

impl Axes {
    pub fn choose(columns: &mut [Column], layout: &Layout, options: &Options, into: &mut Collector) -> Result<Axes> {
        let counts_rows = options.x.as_ref().is_some_and(|typed| typed == "row");
        let chosen =
            options.x.as_ref().filter(|_| !counts_rows).map(|typed| find(columns, typed, "--x")).transpose()?;
        for (at, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.role == Role::Value) {
            let is_stamp = layout.cells(at).take(3).all(|cell| cell.contains(':') && is_time(cell));
            match () {
                _ if is_stamp => column.role = Role::Time,
                _ if chosen == Some(at) => column.role = Role::Iteration,
                _ => {}
            }
        }
        let scale = |at: usize| AxisColumn::new(at, &columns[at], layout, options);
        let of_role = |role: Role| (0..columns.len()).filter(|at| columns[*at].role == role).collect::<Vec<_>>();
        // `step_time` and `batch_size` sound like an axis, but do not keep rising.
        let best = |role: Role| {
            let moved = of_role(role).into_iter().rev().map(|at| (at, moves(scale(at), layout)));
            moved.filter(|(_, (rises, falls))| *rises > 2 * falls).max_by_key(|(_, (rises, falls))| rises - falls)
        };
        let (mut iteration, mut time, mut epoch) = (best(Role::Iteration), best(Role::Time), best(Role::Epoch));
        if let Some(at) = chosen {
            let only = Some((at, moves(scale(at), layout)));
            (iteration, time) = if columns[at].role == Role::Time { (None, only) } else { (only, time) };
        } else if counts_rows {
            (iteration, time) = (None, None);
        } else if iteration.is_none() && epoch.is_some_and(|(_, (rises, _))| rises * 2 >= layout.rows.len()) {
            iteration = epoch.take();
        } else if iteration.is_none() && time.is_none() {
            for at in [Role::Iteration, Role::Time].into_iter().flat_map(of_role) {
                let ((rises, falls), name) = (moves(scale(at), layout), &columns[at].name);
                if falls > 4 * rises + 1 {
                    bail!("`{name}` runs backwards. Sort the rows so that the oldest comes first");
                }
                let example = &layout.rows[0][at];
                into.note(format!("`{name}` (such as `{example}`) is not a rising count or time, so each row counts as one iteration. Pass --x to choose the column."));
            }
        }
        // The first rows of a long log may all be of one epoch.
        let epoch = epoch.map(|(at, _)| at).or(of_role(Role::Epoch).first().copied()).filter(|_| iteration.is_some());
        let repeats = iteration.or(time).is_none_or(|(_, (rises, _))| rises * 3 < layout.rows.len() * 2);
        let [iteration, time] = [iteration, time].map(|found| found.map(|(at, _)| scale(at)));
        Ok(Axes { iteration, time, epoch: epoch.map(scale), repeats })
    }

    pub fn axis(&self) -> Axis {
        match (&self.iteration, &self.time) {
            (Some(_), _) => Axis::Iterations,
            (None, Some(_)) => Axis::Seconds,
            (None, None) => Axis::Samples,
        }
    }

    pub fn uses(&self, column: usize) -> bool {
        [&self.iteration, &self.time].into_iter().flatten().any(|scale| scale.at == column)
    }

    /// `None` if the row has no readable iteration or time.
    pub fn place(&mut self, cells: &Cells, headers: u64) -> Result<Option<Position>> {
        let axis = self.axis();
        let read =
            |scale: &mut Option<AxisColumn>| scale.as_mut().map_or(Ok(None), |scale| scale.read(cells.get(scale.at)));
        let (iteration, epoch) = (read(&mut self.iteration)?, read(&mut self.epoch)?);
        let seconds = match read(&mut self.time) {
            // With an iteration column, an unreadable time is not an error.
            Err(_) if axis == Axis::Iterations => None,
            seconds => seconds?,
        };
        let is_placed = match axis {
            Axis::Iterations => iteration.is_some(),
            Axis::Seconds => seconds.is_some(),
            _ => true,
        };
        Ok(is_placed.then_some(Position { iteration, seconds, epoch, headers }))
    }
}
