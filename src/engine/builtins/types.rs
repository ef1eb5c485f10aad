//! Calling a builtin type: `int(x)`, `list(x)`, `range(n)`.

use std::rc::Rc;

use super::builtins;
use crate::engine::fault::{FaultKind, Result, fail};
use crate::engine::syntax::ir::Collection;
use crate::engine::torch;
use crate::engine::value::{Builtin, Class, Complex64, Dict, Instance, Key, Map, Range, Type, Value};
use crate::engine::vm::{Args, Vm};

pub const NUMBER_METHODS: &[Builtin] = builtins![
    bit_length(_, args) => Ok(Value::Int((64 - args.single()?.int()?.unsigned_abs().leading_zeros()).into())),
    conjugate(_, args) => Ok(match args.single()? {
        Value::Complex(number) => Value::complex(number.conj()),
        real => real,
    }),
    is_integer(_, args) => Ok(Value::Bool(args.single()?.float()?.fract() == 0.0)),
];

/// Methods that are called on a type, as in `object.__new__`.
pub const STATIC_METHODS: &[Builtin] = builtins![
    __init__(_, _) => Ok(Value::None),
    __new__(_, args) => match args.single()? {
        Value::Class(class) => Ok(Instance::blank(&class)),
        other => other.mismatch("a class"),
    },
    fromkeys(vm, args) => {
        let [keys, value] = args.bind(["iterable", "value"], 1)?;
        let entries = vm.collect(keys)?.into_iter().map(|key| Ok((Key::new(key)?, value.clone())));
        Ok(Value::Dict(Dict::new(entries.collect::<Result<_>>()?)))
    },
];

pub fn to_int(number: f64) -> Result<Value> {
    if number.abs() < i64::MAX as f64 {
        return Ok(Value::Int(number as i64));
    }
    fail!(Overflow, "{number} does not fit in a 64-bit integer")
}

/// Rounds a number to an int. An int stays as it is, since a float may not hold it exactly.
pub fn to_whole(number: &Value, round: fn(f64) -> f64) -> Result<Value> {
    number.as_int().map_or_else(|| to_int(round(number.float()?)), |number| Ok(Value::Int(number)))
}

fn parse<T: std::str::FromStr>(text: &str, what: &str) -> Result<T> {
    text.trim().replace('_', "").parse().map_err(|_| FaultKind::Value.because(format!("'{text}' is not {what}")))
}

/// A one-element tensor converts as the number it holds.
fn number_in(value: Value) -> Result<Value> {
    if let Value::Tensor(tensor) = &value { tensor.item() } else { Ok(value) }
}

pub fn construct(vm: &mut Vm, kind: Type, mut args: Args) -> Result<Value> {
    match kind {
        Type::Dict => {
            let keywords = std::mem::take(&mut args.keywords);
            let [source] = args.optional(["iterable"], 0)?;
            let mut entries = source.map_or_else(|| Ok(Map::default()), |source| vm.entries(source))?;
            entries.extend(keywords.into_iter().map(|(name, value)| (Key::name(&name), value)));
            return Ok(Value::Dict(Dict::new(entries)));
        }
        Type::Range => {
            let [start, stop, step] = bounds(args)?;
            let or = |bound: Value, default: i64| if bound.is_none() { Ok(default) } else { bound.int() };
            let range = Range { start: or(start, 0)?, stop: stop.int()?, step: or(step, 1)? };
            if range.step == 0 {
                fail!(Value, "a range's step cannot be zero");
            }
            return Ok(Value::Range(Rc::new(range)));
        }
        Type::Slice => return Ok(Value::Slice(Rc::new(bounds(args)?))),
        Type::Complex => {
            let [real, imaginary] = args.optional(["real", "imag"], 0)?.map(|part| {
                let part = number_in(part.unwrap_or(Value::Int(0)))?;
                part.as_complex().map_or_else(|| part.mismatch("a number"), Ok)
            });
            let (real, imaginary) = (real?, imaginary?);
            return Ok(Value::complex(Complex64::new(real.re - imaginary.im, real.im + imaginary.re)));
        }
        Type::Device => return torch::construct_device(args),
        _ => {}
    }
    let [argument] = args.optional(["value"], 0)?;
    let mut items = || argument.clone().map_or(Ok(Vec::new()), |items| vm.collect(items));
    match kind {
        Type::List => Ok(Value::list(items()?)),
        Type::Tuple => Ok(Value::tuple(items()?)),
        Type::Set => items().and_then(|items| vm.collection(Collection::Set, items)),
        Type::Size => Ok(Value::size(items()?.iter().map(Value::int).collect::<Result<Vec<_>>>()?)),
        Type::Bool => vm.truth(&argument.unwrap_or_default()).map(Value::Bool),
        Type::Int => match number_in(argument.unwrap_or(Value::Int(0)))? {
            Value::Float(number) => to_int(number),
            Value::Str(text) => parse(&text, "an integer").map(Value::Int),
            other => other.int().map(Value::Int),
        },
        Type::Float => match argument.unwrap_or(Value::Int(0)) {
            Value::Str(text) => parse(&text, "a number").map(Value::Float),
            other => other.float().map(Value::Float),
        },
        Type::Str => Ok(Value::text(&argument.map_or(Ok(String::new()), |value| vm.display(&value))?)),
        Type::Type => vm.class_of(&argument.unwrap_or_default()),
        Type::Object => Ok(Instance::blank(&Class::new("object".into(), Vec::new(), Dict::new(Map::default()), false))),
        Type::Exception(kind) => {
            let message = argument.map_or(Ok(kind.python_name().into()), |message| vm.display(&message))?;
            Ok(Value::Exception(Rc::new((kind, message))))
        }
        _ => fail!(Type, "the type `{}` cannot be called", kind.name()),
    }
}

/// `(stop)`, `(start, stop)` or `(start, stop, step)`.
fn bounds(args: Args) -> Result<[Value; 3]> {
    Ok(match args.optional(["start", "stop", "step"], 1)? {
        [stop, None, None] => [None, stop, None],
        all => all,
    }
    .map(Option::unwrap_or_default))
}
