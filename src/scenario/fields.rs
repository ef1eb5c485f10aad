//! Typed reading of TOML values, with errors that point at the value.

use std::ops::{Range, RangeInclusive};

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeValue, ValueDeserializer};

use crate::util::diagnostic::{Diagnostic, suggest_or_list};

pub type Parsed<T> = Result<T, Diagnostic>;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    key_span: (usize, usize),
    value: &'a Spanned<DeValue<'a>>,
}

/// The fields of a table, in the file's order.
pub struct Table<'a>(pub Vec<Field<'a>>);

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
