//! The units that logs give sizes in.

use serde::Serialize;

use super::is_any;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// 1,024 bytes to this power.
    Binary(u8),
    /// 1,000 bytes to this power. Many programs write MB for MiB, which `--binary` corrects.
    Decimal(u8),
    Percent,
}

impl Unit {
    pub const MIB: Unit = Unit::Binary(2);

    /// In any letter case. A lone `K`, `M` or `G` is binary, as in `top` and `free`.
    pub fn parse(text: &str) -> Option<Unit> {
        let first = text.as_bytes().first()?.to_ascii_lowercase();
        let Some(prefix) = b"kmgt".iter().position(|prefix| *prefix == first) else {
            let percent = is_any(text, &["%", "percent", "pct"]).then_some(Unit::Percent);
            return is_any(text, &["b", "byte", "bytes"]).then_some(Unit::Binary(0)).or(percent);
        };
        let (power, rest) = (prefix as u8 + 1, &text[1..]);
        if is_any(rest, &["ib", "i", ""]) {
            return Some(Unit::Binary(power));
        }
        let in_full = ["ilobytes", "egabytes", "igabytes", "erabytes"][prefix];
        is_any(rest, &["b", "bytes", in_full]).then_some(Unit::Decimal(power))
    }

    pub fn bytes(self) -> Option<f64> {
        match self {
            Unit::Binary(power) => Some((1u64 << (10 * power)) as f64),
            Unit::Decimal(power) => Some(1000u64.pow(power.into()) as f64),
            Unit::Percent => None,
        }
    }

    pub fn as_binary(self) -> Unit {
        if let Unit::Decimal(power) = self { Unit::Binary(power) } else { self }
    }
}

pub fn from_flag(text: &str) -> Result<Unit, &'static str> {
    Unit::parse(text).filter(|unit| *unit != Unit::Percent).ok_or("expected B, KiB, MiB, GiB, kB, MB or GB")
}
