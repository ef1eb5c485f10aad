//! Sizes, times and counts as people read and write them.

use std::time::Duration;

const BYTE_UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

/// The unit in which `bytes` is below 1,024, and that unit's size.
pub fn byte_unit(bytes: f64) -> (&'static str, f64) {
    let power = (bytes.abs().max(1.0).log2() as usize / 10).min(BYTE_UNITS.len() - 1);
    (BYTE_UNITS[power], 1024f64.powi(power as i32))
}

/// Three digits of this much of a unit read "1.00", and of the next smaller unit "1000".
const ROUNDS_UP_TO_ONE: f64 = 0.9995;

pub fn time_unit(seconds: f64) -> (&'static str, f64) {
    let units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)];
    units.into_iter().find(|(_, size)| seconds >= ROUNDS_UP_TO_ONE * size).unwrap_or(("ns", 1e-9))
}

/// Below this a size is given to the byte, since the live layers are that exact.
const LARGEST_IN_BYTES: f64 = 10_000.0;

/// A rate below this is what is left of a fit to a level curve.
const SMALLEST_SHOWN: f64 = 0.01;

pub fn bytes(bytes: f64) -> String {
    if bytes.abs() < SMALLEST_SHOWN {
        "0 B".into()
    } else if bytes.abs() >= LARGEST_IN_BYTES {
        let (unit, size) = byte_unit(bytes);
        format!("{} {unit}", three_digits(bytes / size))
    } else if bytes.abs() >= 100.0 || bytes.fract() == 0.0 {
        let sign = if bytes < 0.0 { "-" } else { "" };
        format!("{sign}{} B", count(bytes.abs().round() as u64))
    } else {
        format!("{} B", three_digits(bytes))
    }
}

pub fn seconds(seconds: f64) -> String {
    let long_units = [("years", 31_557_600.0), ("days", 86_400.0), ("h", 3600.0), ("min", 60.0)];
    let long = long_units.into_iter().find(|(_, size)| seconds >= 2.0 * size);
    let (unit, size) = long.unwrap_or_else(|| time_unit(seconds));
    format!("{} {unit}", three_digits(seconds / size))
}

/// With thousands separators.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// To two digits, for an estimate.
pub fn rough_count(number: u64) -> String {
    let unit = 10u64.pow(number.max(10).ilog10() - 1);
    count(number / unit * unit)
}

/// A figure that has no unit.
pub fn number(number: f64) -> String {
    if number.abs() < 1e-6 { "0".into() } else { three_digits(number) }
}

/// Such as `1.07×` or `19.2×`.
pub fn ratio(ratio: f64) -> String {
    format!("{}×", three_digits(ratio))
}

/// A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let in_seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = in_seconds.or_else(|| humantime::parse_duration(text).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a time above zero, such as 90s or 2h")
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    parse_size::parse_size(text).map_err(|_| "expected a size, such as 500MB or 4GiB")
}

/// `5%` or `5` is the ratio 1.05.
pub fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').trim().parse::<f64>().ok().filter(|percent| percent.is_finite());
    // 0.05 or 1.05 would pass for a percentage, and raise alarms all night.
    let is_plain = |percent: &f64| *percent > 0.0 && (text.ends_with('%') || percent.fract() == 0.0);
    percent
        .filter(is_plain)
        .map(|percent| 1.0 + percent / 100.0)
        .ok_or("expected a percentage above zero, such as 5% or 2.5%")
}

/// The ratio 1.05 is `5%`.
pub fn percentage(ratio: f64) -> String {
    format!("{}%", ((ratio - 1.0) * 1e4).round() / 100.0)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn three_digits(number: f64) -> String {
    if number == 0.0 {
        return "0".into();
    }
    let decimals = (2.0 - (number.abs() / ROUNDS_UP_TO_ONE).log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{number:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_sizes_are_exact_and_large_ones_have_three_digits() {
        let shown = [0.0, -0.0, 0.25, 1024.0, -2048.0, 40_000.0, 56e6].map(bytes);
        assert_eq!(shown, ["0 B", "0 B", "0.250 B", "1,024 B", "-2,048 B", "39.1 KiB", "53.4 MiB"]);
    }

    #[test]
    fn times_take_the_unit_that_fits() {
        let shown = [8e-7, 0.000_999_7, 0.000_021, 1.5, 72_000.0].map(seconds);
        assert_eq!(shown, ["800 ns", "1.00 ms", "21.0 µs", "1.50 s", "20.0 h"]);
    }
}
