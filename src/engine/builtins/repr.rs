//! Values as text: Python's `repr` and `str`.

use crate::engine::fault::Result;
use crate::engine::value::{Flavour, Value};
use crate::engine::vm::{Args, Vm};
use crate::scenario::literal::escaped;

/// The shortest text that parses back to the same number, with an exponent where Python uses one.
pub fn float_repr(number: f64) -> String {
    if number.is_nan() {
        "nan".into()
    } else if number == 0.0 || number.is_infinite() || (1e-4..1e16).contains(&number.abs()) {
        format!("{number:?}")
    } else {
        with_python_exponent(&format!("{number:e}"))
    }
}

/// `1e-7` becomes `1e-07`.
pub fn with_python_exponent(rust: &str) -> String {
    let parts = rust.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    parts.map_or_else(|| rust.into(), |(digits, exponent)| format!("{digits}e{exponent:+03}"))
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    format!("{quote}{}{quote}", escaped(text).replace(quote, &format!("\\{quote}")))
}

impl Vm {
    pub fn display(&mut self, value: &Value) -> Result<String> {
        match value {
            Value::Str(text) => Ok(text.to_string()),
            Value::Device(device) => Ok(device.to_string()),
            Value::Exception(exception) => Ok(exception.1.clone()),
            _ => match self.try_call_named(value, "__str__", Args::default) {
                Some(text) => Ok(text?.str()?.to_string()),
                None => self.repr(value),
            },
        }
    }

    fn joined(&mut self, items: &Value) -> Result<String> {
        let parts = self.collect(items.clone())?.into_iter().map(|item| self.deeper(|vm| vm.repr(&item)));
        Ok(parts.collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub fn repr(&mut self, value: &Value) -> Result<String> {
        if let Some(text) = self.try_call_named(value, "__repr__", Args::default) {
            return Ok(text?.str()?.to_string());
        }
        Ok(match value {
            Value::None => "None".into(),
            Value::Ellipsis => "Ellipsis".into(),
            Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
            Value::Int(number) => number.to_string(),
            Value::Float(number) => float_repr(*number),
            Value::Complex(number) => {
                let part = |part: f64| float_repr(part).trim_end_matches(".0").to_owned();
                let sign = if number.im.is_sign_negative() && !number.im.is_nan() { "" } else { "+" };
                match number.re.to_bits() {
                    0 => format!("{}j", part(number.im)),
                    _ => format!("({}{sign}{}j)", part(number.re), part(number.im)),
                }
            }
            Value::Str(text) => quoted(text),
            Value::List(_) => format!("[{}]", self.joined(value)?),
            Value::Tuple(tuple) if let Flavour::Size = tuple.flavour => {
                format!("torch.Size([{}])", self.joined(value)?)
            }
            Value::Tuple(tuple) => {
                format!("({}{})", self.joined(value)?, if tuple.items.len() == 1 { "," } else { "" })
            }
            Value::Set(set) if set.borrow().is_empty() => "set()".into(),
            Value::Set(_) => format!("{{{}}}", self.joined(value)?),
            Value::Dict(dict) => {
                let entries = dict.borrow().clone();
                let entries = entries.iter().map(|(key, value)| {
                    self.deeper(|vm| Ok(format!("{}: {}", vm.repr(key.value())?, vm.repr(value)?)))
                });
                format!("{{{}}}", entries.collect::<Result<Vec<_>>>()?.join(", "))
            }
            Value::Range(range) if range.step == 1 => format!("range({}, {})", range.start, range.stop),
            Value::Range(range) => format!("range({}, {}, {})", range.start, range.stop, range.step),
            Value::Slice(bounds) => format!("slice({})", self.joined(&Value::tuple(bounds.iter().cloned()))?),
            Value::Type(kind) => format!("<class '{}'>", kind.name()),
            Value::Class(class) => format!("<class '{}'>", class.name),
            Value::Function(function) => format!("<function {}>", function.code.name),
            Value::Module(module) => format!("<module '{}'>", module.name),
            Value::Tensor(tensor) => self.tensor_repr(tensor)?,
            Value::DType(dtype) => format!("torch.{}", dtype.name()),
            Value::Layout(layout) => format!("torch.{}", layout.name()),
            Value::MemoryFormat(format) => format!("torch.{}", format.name()),
            Value::Device(device) => device.repr(),
            _ => format!("<{} object>", value.type_name()),
        })
    }
}
