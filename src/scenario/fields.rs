//! Typed reading of TOML values, with errors that point at the value.

use std::ops::{Range, RangeInclusive};

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::util::diagnostic::{Diagnostic, suggest_or_list};
use crate::util::units;

pub type Parsed<T> = Result<T, Diagnostic>;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    key_span: (usize, usize),
    value: &'a Spanned<DeValue<'a>>,
}

/// The fields of a table, in the file's order.
pub struct Table<'a>(pub Vec<Field<'a>>);

/// A whole file, for `Field::root`.
pub fn document(text: &str) -> Parsed<Spanned<DeValue<'_>>> {
    let table = DeTable::parse(text).map_err(|error| broken_toml(&error, text))?;
    Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
}

fn broken_toml(error: &toml::de::Error, text: &str) -> Diagnostic {
    let at = error.span().and_then(|span| text.get(span.start..)).unwrap_or_default();
    let line = text[..text.len() - at.len()].rsplit('\n').next().unwrap_or_default().to_owned()
        + at.lines().next().unwrap_or_default();
    let help = if error.message().contains("recurs") {
        "lists, tables and dotted keys can be nested at most 80 deep"
    } else if line.starts_with("```") {
        "remove the Markdown fences around it"
    } else if at.starts_with(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else if line.contains('\u{a0}') {
        "this line has a non-breaking space; replace it with an ordinary space"
    } else if at.starts_with("True") || at.starts_with("False") {
        "TOML spells these `true` and `false`"
    } else if error.message().contains("duplicate") {
        "this key appears twice; remove or rename one of them"
    } else {
        "write each line as `key = value`, with text in \"quotes\" and code between two ''' marks"
    };
    Diagnostic::new(format!("broken TOML: {}", error.message()), error.span()).help(help.to_owned())
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.0.iter().find(|field| field.key == key).copied()
    }

    pub fn read<T>(&self, key: &str, read: impl FnOnce(Field<'a>) -> Parsed<T>) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn only(self, keys: &[&str]) -> Parsed<Table<'a>> {
        match self.0.iter().find(|field| !keys.contains(&field.key)) {
            None => Ok(self),
            Some(field) => Err(field.unknown().help(suggest_or_list(field.key, keys))),
        }
    }
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Spanned<DeValue<'a>>) -> Field<'a> {
        Field { key: "", key_span: (0, 0), value }
    }

    pub fn key_span(&self) -> Range<usize> {
        self.key_span.0..self.key_span.1
    }

    pub fn span(&self) -> Range<usize> {
        self.value.span()
    }

    pub fn unknown(&self) -> Diagnostic {
        Diagnostic::new(format!("unknown key `{}`", self.key), self.key_span())
    }

    pub fn must_be(&self, what: &str) -> Diagnostic {
        Diagnostic::new(format!("`{}` must be {what}", self.key), self.span())
    }

    pub fn text(self) -> Parsed<&'a str> {
        self.value.get_ref().as_str().ok_or_else(|| self.must_be("a string, in quotes"))
    }

    pub fn string(self) -> Parsed<String> {
        self.text().map(String::from)
    }

    /// Text that can go to another program, as an argument or in its environment.
    pub fn word(self) -> Parsed<String> {
        self.string().and_then(|text| if text.contains('\0') { Err(self.must_be("free of NUL")) } else { Ok(text) })
    }

    pub fn words(self, example: &str) -> Parsed<Vec<String>> {
        let refusal = || self.must_be(&format!("a list of strings, such as {example}"));
        self.value.get_ref().as_array().ok_or_else(refusal)?;
        self.one_or_many().into_iter().map(|item| item.word().map_err(|_| refusal())).collect()
    }

    pub fn number(self) -> Parsed<f64> {
        let value = self.any()?;
        let number = value.as_float().or(value.as_integer().map(|number| number as f64));
        number.filter(|number| number.is_finite() && *number >= 0.0).ok_or_else(|| self.must_be("a number, 0 or more"))
    }

    pub fn bytes(self) -> Parsed<f64> {
        let of_text = || Some(units::parse_size(self.text().ok()?.trim()).ok()? as f64);
        of_text().or(self.number().ok()).ok_or_else(|| self.must_be("a size, such as \"512B\" or \"2GiB\""))
    }

    /// It needs its unit, since milliseconds are as likely meant as seconds.
    pub fn seconds(self) -> Parsed<f64> {
        let text = self.text().ok().map(str::trim).filter(|text| text.ends_with(char::is_alphabetic));
        let duration = text.and_then(|text| units::parse_duration(text).ok());
        Ok(duration.ok_or_else(|| self.must_be("a time with its unit, such as \"5ms\""))?.as_secs_f64())
    }

    pub fn any(self) -> Parsed<toml::Value> {
        toml::Value::deserialize(ValueDeserializer::from(self.value.clone()))
            .map_err(|error| Diagnostic::new(error.message(), self.span()))
    }

    /// Also takes a whole number written as `1e4`.
    pub fn integer(self, range: RangeInclusive<i64>) -> Parsed<i64> {
        let number = match self.any()? {
            toml::Value::Integer(number) => Some(number),
            toml::Value::Float(number) if number.fract() == 0.0 => Some(number as i64),
            toml::Value::String(_) => return Err(self.must_be("a number, without quotes")),
            _ => None,
        };
        number.filter(|number| range.contains(number)).ok_or_else(|| match *range.end() {
            i64::MAX => self.must_be(&format!("a whole number, at least {}", range.start())),
            end => self.must_be(&format!("a whole number from {} to {end}", range.start())),
        })
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Parsed<T> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            Diagnostic::new(format!("unknown {} `{text}`", self.key), self.span()).help(suggest_or_list(text, &names))
        })
    }

    pub fn table(self) -> Parsed<Table<'a>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.must_be("a table"))?;
        let fields = table.iter().map(|(key, value)| Field {
            key: key.get_ref(),
            key_span: (key.span().start, key.span().end),
            value,
        });
        Ok(Table(fields.collect()))
    }

    /// The items of an array, or else this value alone.
    pub fn one_or_many(self) -> Vec<Field<'a>> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| Field { value, ..self }).collect(),
            None => vec![self],
        }
    }
}
