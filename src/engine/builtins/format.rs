//! Python's three kinds of string formatting: f-strings, `str.format` and `%`.

use super::repr::{float_repr, with_python_exponent};
use crate::engine::fault::{FaultKind, Result, fail};
use crate::engine::value::Value;
use crate::engine::vm::{Args, Vm};

/// The largest width or precision. Rust's own formatting panics at about twice this.
const MAX_WIDTH: usize = 1 << 15;

/// `[[fill]align][sign][0][width][,][.precision][type]`
#[derive(Default)]
struct Spec {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    width: usize,
    separator: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

impl Spec {
    fn parse(text: &str) -> Option<Spec> {
        let is_align = |c: &char| "<>^=".contains(*c);
        let mut spec = Spec::default();
        let mut rest = text.chars().peekable();
        if text.chars().nth(1).is_some_and(|c| is_align(&c)) {
            spec.fill = rest.next();
        }
        spec.align = rest.next_if(is_align);
        spec.sign = rest.next_if(|c| "+- ".contains(*c)).filter(|sign| *sign != '-');
        if rest.next_if_eq(&'0').is_some() {
            (spec.fill, spec.align) = (spec.fill.or(Some('0')), spec.align.or(Some('=')));
        }
        let number = |rest: &mut std::iter::Peekable<std::str::Chars>| {
            std::iter::from_fn(|| rest.next_if(char::is_ascii_digit))
                .collect::<String>()
                .parse::<usize>()
                .ok()
                .filter(|number| *number <= MAX_WIDTH)
        };
        spec.width = if rest.peek().is_some_and(char::is_ascii_digit) { number(&mut rest)? } else { 0 };
        spec.separator = rest.next_if(|c| ",_".contains(*c));
        if rest.next_if_eq(&'.').is_some() {
            spec.precision = Some(number(&mut rest)?);
        }
        spec.kind = rest.next();
        rest.next().is_none().then_some(spec)
    }

    /// The number without its sign.
    fn digits(&self, value: &Value) -> Option<String> {
        let (whole, size) = (value.as_int().map(i64::unsigned_abs), value.as_float()?.abs());
        let precision = self.precision.unwrap_or(6);
        let text = match (self.kind.map(|kind| kind.to_ascii_lowercase()), whole) {
            (None | Some('d'), Some(whole)) => whole.to_string(),
            (Some('x'), Some(whole)) => format!("{whole:x}"),
            (Some('b'), Some(whole)) => format!("{whole:b}"),
            _ if !size.is_finite() => float_repr(size),
            (Some('f'), _) => format!("{size:.precision$}"),
            (Some('%'), _) => format!("{:.precision$}%", size * 100.0),
            (Some('e'), _) => with_python_exponent(&format!("{size:.precision$e}")),
            (None, _) if self.precision.is_none() => float_repr(size),
            (None | Some('g'), _) => general(size, precision.max(1)),
            _ => return None,
        };
        let mut text = if self.kind.is_some_and(char::is_uppercase) { text.to_uppercase() } else { text };
        if let Some(separator) = self.separator {
            let whole_digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
            (1..whole_digits).rev().skip(2).step_by(3).for_each(|at| text.insert(at, separator));
        }
        Some(text)
    }

    fn pad(&self, sign: &str, body: &str, default_align: char) -> String {
        let missing = self.width.saturating_sub(sign.len() + body.chars().count());
        let fill = |count: usize| self.fill.unwrap_or(' ').to_string().repeat(count);
        match self.align.unwrap_or(default_align) {
            '<' => format!("{sign}{body}{}", fill(missing)),
            '^' => format!("{}{sign}{body}{}", fill(missing / 2), fill(missing.div_ceil(2))),
            '=' => format!("{sign}{}{body}", fill(missing)),
            _ => format!("{}{sign}{body}", fill(missing)),
        }
    }
}

/// The `g` format, which shows `digits` significant digits and uses an exponent only for very large or small numbers.
fn general(size: f64, digits: usize) -> String {
    let scientific = format!("{size:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    if (-4..digits as i32).contains(&exponent) {
        trimmed(&format!("{size:.*}", (digits as i32 - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trimmed(mantissa))
    }
}

impl Vm {
    pub fn format(&mut self, value: &Value, spec_text: &str) -> Result<String> {
        if let Value::Tensor(tensor) = value
            && tensor.handle.dim() == 0
        {
            return self.format(&tensor.item()?, spec_text);
        }
        if spec_text.is_empty() {
            return self.display(value);
        }
        let refused =
            || FaultKind::Value.because(format!("'{spec_text}' is not a valid format for {}", value.type_name()));
        let spec = Spec::parse(spec_text).ok_or_else(refused)?;
        if let (Value::Str(text), None | Some('s')) = (value, spec.kind) {
            return Ok(spec.pad("", &text.chars().take(spec.precision.unwrap_or(usize::MAX)).collect::<String>(), '<'));
        }
        let digits = spec.digits(value).ok_or_else(refused)?;
        let is_negative = value.as_float().is_some_and(|number| number.is_sign_negative() && !number.is_nan());
        let sign = if is_negative { Some('-') } else { spec.sign };
        Ok(spec.pad(&String::from_iter(sign), &digits, '>'))
    }

    pub(super) fn brace_format(&mut self, template: &str, args: Args) -> Result<String> {
        let (mut text, mut rest, mut automatic) = (String::new(), template, 0..);
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            text.push_str(&rest[..at]);
            if let Some(after) = after.strip_prefix(brace) {
                text.push_str(brace);
                rest = after;
                continue;
            }
            let Some((field, after)) = after.split_once('}').filter(|_| brace == "{") else {
                fail!(Value, "the format string '{template}' has an unmatched brace");
            };
            let (field, spec) = field.split_once(':').unwrap_or((field, ""));
            let (name, conversion) = field.split_once('!').unwrap_or((field, ""));
            let value = match if name.is_empty() { automatic.next() } else { name.parse().ok() } {
                Some(index) => args.positional.get(index),
                None => args.keywords.iter().find(|(key, _)| &**key == name).map(|(_, value)| value),
            };
            let Some(value) = value else { fail!(Index, "no argument was given for '{{{field}}}' in '{template}'") };
            let value = if conversion == "r" { Value::text(&self.repr(value)?) } else { value.clone() };
            text.push_str(&self.format(&value, spec)?);
            rest = after;
        }
        Ok(text + rest)
    }

    pub fn percent_format(&mut self, template: &str, values: &Value) -> Result<String> {
        let mut values =
            if let Value::Tuple(tuple) = values { &tuple.items } else { std::slice::from_ref(values) }.iter();
        let (mut text, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('%') {
            text.push_str(before);
            let Some(at) = after.find(|c: char| c.is_ascii_alphabetic() || c == '%') else {
                fail!(Value, "the format string '{template}' has an incomplete '%' format");
            };
            let (flags, kind) = (&after[..at], &after[at..=at]);
            rest = &after[at + 1..];
            if kind == "%" {
                text.push('%');
                continue;
            }
            let Some(value) = values.next() else {
                fail!(Type, "not enough arguments for the format string '{template}'")
            };
            let (value, kind) = match kind {
                "s" => (Value::text(&self.display(value)?), "s"),
                "r" => (Value::text(&self.repr(value)?), "s"),
                "d" | "i" | "x" => {
                    (value.int().map(Value::Int).or_else(|_| super::types::to_int(value.float()?))?, kind)
                }
                _ => (Value::Float(value.float()?), kind),
            };
            let align = if flags.starts_with('-') {
                "<"
            } else if kind == "s" {
                ">"
            } else {
                ""
            };
            text.push_str(
                &self.format(&value, &format!("{align}{}{}", flags.trim_start_matches('-'), kind.replace('i', "d")))?,
            );
        }
        if values.next().is_some() {
            fail!(Type, "too many arguments for the format string '{template}'");
        }
        Ok(text + rest)
    }
}
