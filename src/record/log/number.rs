//! Numbers as programs print them and spreadsheets save them.

use clap::ValueEnum;
use serde::Serialize;

use super::is_any;
use super::unit::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quantity {
    pub value: f64,
    /// What its last digit is worth.
    pub resolution: f64,
    pub unit: Option<Unit>,
}

/// No real size is larger, and below this the judge's sums of squares stay finite.
const LARGEST: f64 = 1e30;

/// The number that `text` starts with, without a unit, and the rest.
pub fn leading(text: &str, decimal: Decimal) -> Option<(Quantity, &str)> {
    let bytes = text.as_bytes();
    let (mark, group_mark) = if decimal == Decimal::Point { (b'.', b',') } else { (b',', b'.') };
    let digits_at = |at: usize| bytes.iter().skip(at).take_while(|byte| byte.is_ascii_digit()).count();
    let mut mantissa = 0.0;
    let mut take = |at: usize| {
        let count = digits_at(at);
        bytes[at..at + count].iter().for_each(|digit| mantissa = mantissa * 10.0 + f64::from(digit - b'0'));
        count
    };

    let sign = usize::from(matches!(bytes.first()?, b'-' | b'+'));
    let whole = take(sign);
    let mut at = sign + whole;
    let may_be_grouped = (1..=3).contains(&whole) && bytes[sign] != b'0';
    while may_be_grouped && bytes.get(at).is_some_and(|b| [group_mark, b'\''].contains(b)) && digits_at(at + 1) == 3 {
        at += 1 + take(at + 1);
    }
    let decimals = if bytes.get(at) == Some(&mark) { take(at + 1) } else { 0 };
    if whole + decimals == 0 {
        return None;
    }
    at += decimals + usize::from(decimals > 0);
    let mut exponent = -(decimals as i32);
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        let digits = at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'-' | b'+')));
        let end = digits + digits_at(digits);
        if let Ok(power) = text[at + 1..end].parse::<i16>() {
            (exponent, at) = (exponent + i32::from(power), end);
        }
    }
    let scale = 10f64.powi(exponent.abs());
    let (size, resolution) = if exponent < 0 { (mantissa / scale, 1.0 / scale) } else { (mantissa * scale, scale) };
    let value = if bytes[0] == b'-' { -size } else { size };
    (size < LARGEST).then(|| (Quantity { value, resolution, unit: None }, &text[at..]))
}

/// A whole cell: a number, and perhaps a unit.
pub fn quantity(cell: &str, decimal: Decimal) -> Option<Quantity> {
    let (number, rest) = leading(cell, decimal)?;
    let unit = if rest.is_empty() { None } else { Some(Unit::parse(rest.trim_ascii_start())?) };
    Some(Quantity { unit, ..number })
}

pub fn any_quantity(cell: &str) -> Option<Quantity> {
    quantity(cell, Decimal::Point).or_else(|| quantity(cell, Decimal::Comma))
}

/// The decimal mark with which more of these cells can be read.
pub fn evident_mark<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Decimal> {
    let reads = |cell, decimal| i64::from(quantity(cell, decimal).is_some());
    match cells.map(|cell| reads(cell, Decimal::Point) - reads(cell, Decimal::Comma)).sum::<i64>() {
        0 => None,
        1.. => Some(Decimal::Point),
        _ => Some(Decimal::Comma),
    }
}

pub fn is_ambiguous(cell: &str) -> bool {
    quantity(cell, Decimal::Point).zip(quantity(cell, Decimal::Comma)).is_some_and(|(point, comma)| point != comma)
}

/// Whether the cell is a placeholder for a missing value.
pub fn is_missing(cell: &str) -> bool {
    let is_bracketed = cell.starts_with('[') && cell.ends_with(']');
    is_bracketed || is_any(cell, &["", "-", "n/a", "na", "nan", "null", "none", "#n/a"])
}
