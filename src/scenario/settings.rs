//! Command-line flags that override parts of a variant, such as `--set PARAM=VALUE`.

use std::str::FromStr;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use strum::Display;
use toml::Value;

use super::Variant;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// `None` selects the default engine. A planned case never has `Auto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    #[serde(rename = "set", skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<Setting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_exit: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum, Display)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// Runs a subset of Python directly on libtorch, and needs no Python installation
    #[default]
    Libtorch,
    /// Runs any Python code in real PyTorch, so the scenario can do anything that a script can
    Python,
    /// Gives each scenario the engine that it needs. Like `python`, it lets a scenario do anything
    Auto,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    value: String,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Setting, Self::Err> {
        let (name, value) = text.split_once('=').ok_or("expected PARAM=VALUE")?;
        Ok(Setting { name: name.trim().into(), value: value.trim().into() })
    }
}

impl Setting {
    /// Returns whether the variant has this param.
    pub fn apply(&self, variant: &mut Variant) -> Result<bool> {
        let Some(param) = variant.params.iter_mut().find(|param| param.name == self.name) else {
            return Ok(false);
        };
        let parsed = match self.value.as_str() {
            "True" => Ok(Value::Boolean(true)),
            "False" => Ok(Value::Boolean(false)),
            text => text.parse::<Value>(),
        };
        param.value = match (&param.value, parsed) {
            (Value::String(_), Ok(quoted @ Value::String(_))) => quoted,
            (Value::String(_), _) => Value::String(self.value.clone()),
            // Keeps an integer param an integer when it is written as `1e6`.
            (Value::Integer(_), Ok(Value::Float(number))) if number.fract() == 0.0 => Value::Integer(number as i64),
            (Value::Integer(_) | Value::Float(_), Ok(number @ (Value::Integer(_) | Value::Float(_)))) => number,
            (old, Ok(new)) if old.same_type(&new) => new,
            (old, _) => {
                bail!("--set {}={}: the value must have the same type as its default, {old}", self.name, self.value)
            }
        };
        Ok(true)
    }
}
