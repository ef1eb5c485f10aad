//! Dates and times of day, as seconds on one clock.

use anyhow::{Result, bail};
use clap::ValueEnum;
use jiff::civil::Date;
use serde::Serialize;

pub const DAY: f64 = 86_400.0;
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Days since 1970, in each `DateOrder` that makes it a date.
type Readings = [Option<i32>; 2];

#[derive(Default)]
pub struct Clock {
    order: Option<DateOrder>,
    /// Kept as text, so that the calendar is consulted once a day and not once a row.
    date: String,
    readings: Readings,
    /// From the first day to this one.
    days_seconds: f64,
    last_time: f64,
}

impl Clock {
    /// One of the `first` cells may show which of day and month comes first.
    pub fn new<'a>(order: Option<DateOrder>, mut first: impl Iterator<Item = &'a str>) -> Clock {
        let evident = || first.find_map(|cell| only_order(readings(split(cell)?.date)));
        Clock { order: order.or_else(evident), ..Clock::default() }
    }

    /// `None` if the cell is not a time.
    pub fn seconds(&mut self, cell: &str) -> Result<Option<f64>> {
        let Some(stamp) = split(cell) else { return Ok(None) };
        if stamp.date.is_empty() {
            if stamp.seconds < self.last_time - stamp.period / 2.0 {
                self.days_seconds += stamp.period;
            }
            self.last_time = stamp.seconds;
        } else if stamp.date != self.date && !self.turn_to(stamp.date)? {
            return Ok(None);
        }
        Ok(Some(self.days_seconds + stamp.seconds))
    }

    /// Only the distance between two dates matters, so their order may stay open until they differ.
    fn turn_to(&mut self, date: &str) -> Result<bool> {
        let new = readings(date);
        if new == [None; 2] {
            return Ok(false);
        }
        if !self.date.is_empty() {
            let distance = |order: DateOrder| Some(new[order as usize]? - self.readings[order as usize]?);
            let days = match (self.order, distance(DateOrder::DayFirst), distance(DateOrder::MonthFirst)) {
                (Some(order), ..) => distance(order),
                // In the other order a log that passes midnight would pause for a month.
                (_, Some(1), _) | (_, _, Some(1)) => Some(1),
                (_, Some(one), Some(other)) if one != other => None,
                (_, one, other) => one.or(other),
            };
            let Some(days) = days else {
                bail!(
                    "cannot tell whether the day or the month comes first in `{date}` and `{}`. Pass `--dates day-first` or `--dates month-first`",
                    self.date
                );
            };
            self.days_seconds += f64::from(days) * DAY;
        }
        (self.date, self.readings) = (date.into(), new);
        self.order = self.order.or(only_order(new));
        Ok(true)
    }
}

pub fn is_time(cell: &str) -> bool {
    split(cell).is_some_and(|stamp| stamp.date.is_empty() || readings(stamp.date) != [None; 2])
}

fn only_order(readings: Readings) -> Option<DateOrder> {
    match readings {
        [Some(_), None] => Some(DateOrder::DayFirst),
        [None, Some(_)] => Some(DateOrder::MonthFirst),
        _ => None,
    }
}

struct Timestamp<'a> {
    date: &'a str,
    /// Since that date's midnight, in UTC if it names a zone.
    seconds: f64,
    /// After this long, a time without a date wraps around.
    period: f64,
}

fn split(cell: &str) -> Option<Timestamp<'_>> {
    let bytes = cell.as_bytes();
    let Some(colon) = bytes.iter().position(|byte| *byte == b':') else {
        return (!cell.is_empty()).then_some(Timestamp { date: cell, seconds: 0.0, period: DAY });
    };
    let start = colon - bytes[..colon].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let mut rest = &bytes[start..];
    let first = digits(&mut rest)?.0;
    let second = after(b":", &mut rest)?.0;
    let third = after(b":", &mut rest).map(|(value, _)| value);
    let fraction = after(b".,", &mut rest).map(|(value, scale)| value / scale);
    if second >= 60.0 || third.is_some_and(|third| third > 60.0) {
        return None;
    }
    let date = cell[..start].trim_end_matches([' ', 'T', 't', ',', '_']);
    if let (None, Some(fraction)) = (third, fraction) {
        // Excel shows a time with milliseconds as minutes and seconds, and saves what it shows.
        let stamp = Timestamp { date, seconds: first * 60.0 + second + fraction, period: 3600.0 };
        return (date.is_empty() && rest.is_empty()).then_some(stamp);
    }
    let hours = match rest.trim_ascii() {
        [] => first,
        [b'a' | b'A', b'm' | b'M'] => first % 12.0,
        [b'p' | b'P', b'm' | b'M'] => first % 12.0 + 12.0,
        zone => first - zone_hours(zone)?,
    };
    let seconds = hours * 3600.0 + second * 60.0 + third.unwrap_or(0.0) + fraction.unwrap_or(0.0);
    Some(Timestamp { date, seconds, period: DAY })
}

/// A zone's name is ignored, on the assumption that the whole log is in one zone.
fn zone_hours(zone: &[u8]) -> Option<f64> {
    let name = zone.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    let mut rest = &zone[name..];
    let Some(&sign) = rest.first() else { return Some(0.0) };
    let (number, scale) = after(b"+-", &mut rest)?;
    let (hours, minutes) = match after(b":", &mut rest) {
        Some((minutes, _)) => (number, minutes),
        None if scale > 100.0 => ((number / 100.0).floor(), number % 100.0),
        None => (number, 0.0),
    };
    rest.is_empty().then(|| (hours + minutes / 60.0) * if sign == b'-' { -1.0 } else { 1.0 })
}

/// Consumes up to nine digits. Returns their value, and 10 to the power of how many there were.
fn digits(rest: &mut &[u8]) -> Option<(f64, f64)> {
    let (mut value, mut scale) = (0u32, 1u32);
    while let [digit @ b'0'..=b'9', tail @ ..] = rest
        && scale < 1_000_000_000
    {
        (value, scale, *rest) = (value * 10 + u32::from(digit - b'0'), scale * 10, tail);
    }
    (scale > 1).then(|| (value.into(), scale.into()))
}

fn after(marks: &[u8], rest: &mut &[u8]) -> Option<(f64, f64)> {
    let mut tail = rest.split_first().filter(|(mark, _)| marks.contains(mark))?.1;
    digits(&mut tail).inspect(|_| *rest = tail)
}

fn readings(date: &str) -> Readings {
    const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    let date = date.to_ascii_lowercase();
    let (mut numbers, mut named_month) = (Vec::new(), None);
    for part in date.split([' ', '/', '-', '.', ',']).filter(|part| !part.is_empty()) {
        match (part.parse::<i32>(), MONTHS.iter().position(|month| part.starts_with(month))) {
            (Ok(number), _) => numbers.push(number),
            (_, Some(month)) => named_month = Some(month as i32 + 1),
            _ if WEEKDAYS.iter().any(|day| part.starts_with(day)) => {}
            _ => return [None; 2],
        }
    }
    let days = |year: i32, month: i32, day: i32| {
        let year = if year < 100 { year + 2000 } else { year };
        let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some((date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24) as i32)
    };
    match (named_month, &numbers[..]) {
        (Some(month), &[year @ (100..), day] | &[day, year]) => [days(year, month, day); 2],
        (None, &[year @ (100..), month, day]) => [days(year, month, day); 2],
        (None, &[packed @ (19_700_101..)]) => [days(packed / 10_000, packed / 100 % 100, packed % 100); 2],
        (None, &[first, second, year]) => [days(year, second, first), days(year, first, second)],
        _ => [None; 2],
    }
}
