//! The builtin functions.

use std::io::Write;
use std::rc::Rc;

use super::builtins;
use super::collections::sorted;
use super::types::{to_int, to_whole};
use crate::engine::fault::{FaultKind, Result, fail};
use crate::engine::syntax::ir::{BinaryOp, CmpOp};
use crate::engine::value::{Builtin, Descriptor, Name, Range, Value};
use crate::engine::vm::{Args, Iter, Vm, is_subclass};

pub const FUNCTIONS: &[Builtin] = builtins![
    abs(vm, args) => match args.single()? {
        Value::Float(number) => Ok(Value::Float(number.abs())),
        Value::Complex(number) => Ok(Value::Float(number.norm())),
        tensor @ Value::Tensor(_) => vm.aten("abs", [tensor]),
        object @ Value::Instance(_) => vm.call_named(&object, "__abs__", Args::default()),
        other => vm.binary(BinaryOp::Mult, &other, &Value::Int(other.int()?.signum())),
    },
    all(vm, args) => vm.any_item(args.single()?, |vm, item| Ok(!vm.truth(item)?)).map(|found| Value::Bool(!found)),
    any(vm, args) => vm.any_item(args.single()?, Vm::truth).map(Value::Bool),
    callable(_, args) => Ok(Value::Bool(match args.single()? {
        Value::Instance(instance) => instance.class.find(&Name("__call__")).is_some(),
        other => matches!(
            other,
            Value::Function(_) | Value::Builtin(_) | Value::Method(_) | Value::Operator(_) | Value::Class(_) | Value::Type(_)
        ),
    })),
    classmethod(_, args) => Ok(Value::Descriptor(Rc::new(Descriptor::OfClass(args.single()?)))),
    delattr(vm, args) => {
        let [object, name] = args.exactly(["object", "name"])?;
        vm.delete_attribute(&object, name.str()?).map(|()| Value::None)
    },
    divmod(vm, args) => {
        let [a, b] = args.exactly(["a", "b"])?;
        Ok(Value::tuple([vm.binary(BinaryOp::FloorDiv, &a, &b)?, vm.binary(BinaryOp::Mod, &a, &b)?]))
    },
    enumerate(vm, args) => {
        let [items, start] = args.bind(["iterable", "start"], 1)?;
        Ok(Iter::Enumerate(vm.iterate(items)?, if start.is_none() { 0 } else { start.int()? }).into())
    },
    filter(vm, args) => {
        let [function, items] = args.exactly(["function", "iterable"])?;
        Ok(Iter::Filter(function, vm.iterate(items)?).into())
    },
    format(vm, args) => {
        let [value, spec] = args.bind(["value", "spec"], 1)?;
        Ok(Value::text(&vm.format(&value, if spec.is_none() { "" } else { spec.str()? })?))
    },
    getattr(vm, args) => {
        let [object, name, default] = args.optional(["object", "name", "default"], 2)?;
        let (object, name) = (object.unwrap_or_default(), name.unwrap_or_default());
        match default {
            Some(default) => Ok(vm.find_attribute(&object, name.str()?)?.unwrap_or(default)),
            None => vm.attribute(&object, name.str()?),
        }
    },
    hasattr(vm, args) => {
        let [object, name] = args.exactly(["object", "name"])?;
        Ok(Value::Bool(match vm.find_attribute(&object, name.str()?)? {
            Some(Value::Operator(operator)) => operator.is_available(),
            found => found.is_some(),
        }))
    },
    id(_, args) => Ok(Value::Int(args.single()?.identity().unwrap_or_default() as i64)),
    isinstance(vm, args) => {
        let [value, class] = args.exactly(["object", "class"])?;
        is_subclass(&vm.class_of(&value)?, &class).map(Value::Bool)
    },
    issubclass(_, args) => {
        let [class, of] = args.exactly(["class", "base"])?;
        is_subclass(&class, &of).map(Value::Bool)
    },
    iter(vm, args) => vm.iterate(args.single()?),
    len(vm, args) => Ok(Value::Int(vm.length(&args.single()?)? as i64)),
    map(vm, args) => {
        let mut arguments = args.rest()?.into_iter();
        let Some(function) = arguments.next() else { fail!(Type, "`map` needs a function") };
        Ok(Iter::Map(function, zip(vm, arguments)?).into())
    },
    max(vm, args) => min_or_max(vm, args, CmpOp::Gt),
    min(vm, args) => min_or_max(vm, args, CmpOp::Lt),
    next(vm, args) => {
        let [iterator, default] = args.optional(["iterator", "default"], 1)?;
        let item = vm.next(&iterator.unwrap_or_default())?.or(default);
        item.ok_or_else(|| FaultKind::StopIteration.because("the iterator is exhausted"))
    },
    pow(vm, args) => {
        let [base, exponent] = args.exactly(["base", "exp"])?;
        vm.binary(BinaryOp::Pow, &base, &exponent)
    },
    print(vm, args) => print(vm, args),
    property(_, args) => {
        let [getter, setter] = args.optional(["fget", "fset"], 1)?;
        Ok(Value::Descriptor(Rc::new(Descriptor::Property { getter: getter.unwrap_or_default(), setter })))
    },
    repr(vm, args) => Ok(Value::text(&vm.repr(&args.single()?)?)),
    reversed(vm, args) => {
        let items = match args.single()? {
            Value::Dict(dict) => Value::list(dict.keys()),
            other => other,
        };
        let start = vm.length(&items)? as i64 - 1;
        Ok(Iter::Indexed(items, Range { start, stop: -1, step: -1 }).into())
    },
    round(_, args) => round(args),
    setattr(vm, args) => {
        let [object, name, value] = args.exactly(["object", "name", "value"])?;
        vm.set_attribute(&object, name.str()?, value).map(|()| Value::None)
    },
    sorted(vm, args) => {
        let [items, key, reverse] = args.bind(["iterable", "key", "reverse"], 1)?;
        sorted(vm, items, &key, &reverse).map(Value::list)
    },
    staticmethod(_, args) => Ok(Value::Descriptor(Rc::new(Descriptor::Static(args.single()?)))),
    sum(vm, args) => {
        let [items, start] = args.bind(["iterable", "start"], 1)?;
        let iterator = vm.iterate(items)?;
        let mut total = if start.is_none() { Value::Int(0) } else { start };
        while let Some(item) = vm.next(&iterator)? {
            total = vm.binary(BinaryOp::Add, &total, &item)?;
        }
        Ok(total)
    },
    super(_, args) => match args.exactly(["class", "object"])? {
        [Value::Class(class), receiver] => Ok(Value::Super(Rc::new((class, receiver)))),
        [other, _] => other.mismatch("a class"),
    },
    vars(_, args) => match args.single()? {
        Value::Instance(instance) => Ok(Value::Dict(instance.attributes.clone())),
        other => other.mismatch("an instance of a class"),
    },
    zip(vm, args) => zip(vm, args.rest()?),
];

fn zip(vm: &mut Vm, sources: impl IntoIterator<Item = Value>) -> Result<Value> {
    Ok(Iter::Zip(sources.into_iter().map(|source| vm.iterate(source)).collect::<Result<_>>()?).into())
}

fn min_or_max(vm: &mut Vm, mut args: Args, is_better: CmpOp) -> Result<Value> {
    let (key, default) = (args.take_keyword("key").unwrap_or_default(), args.take_keyword("default"));
    let mut candidates = args.rest()?;
    let items = if candidates.len() == 1 { candidates.remove(0) } else { Value::tuple(candidates) };
    let iterator = vm.iterate(items)?;
    let mut best: Option<(Value, Value)> = None;
    while let Some(item) = vm.next(&iterator)? {
        let rank = if key.is_none() { item.clone() } else { vm.call(&key, [item.clone()].into())? };
        if best.as_ref().map_or(Ok(true), |(best_rank, _)| vm.holds(is_better, &rank, best_rank))? {
            best = Some((rank, item));
        }
    }
    best.map(|(_, item)| item)
        .or(default)
        .ok_or_else(|| FaultKind::Value.because("`min` or `max` was given an empty sequence and no `default`"))
}

/// Output goes to stderr, since stdout may be a JSON document.
fn print(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let mut option = |name: &str, default: &str| match args.take_keyword(name).unwrap_or_default() {
        Value::None => Ok(default.to_owned()),
        text => text.str().map(ToString::to_string),
    };
    let (separator, end) = (option("sep", " ")?, option("end", "\n")?);
    args.take_keyword("flush");
    let parts = args.rest()?.iter().map(|value| vm.display(value)).collect::<Result<Vec<_>>>()?;
    if vm.shows_output {
        // If stderr is closed, the output is lost but the measurement goes on.
        let _ = std::io::stderr().write_all((parts.join(&separator) + &end).as_bytes());
    }
    Ok(Value::None)
}

fn round(args: Args) -> Result<Value> {
    let [number, digits] = args.bind(["number", "ndigits"], 1)?;
    if digits.is_none() {
        return to_whole(&number, f64::round_ties_even);
    }
    let (value, digits) = (number.float()?, digits.int()?.clamp(-308, 308));
    let rounded = match usize::try_from(digits) {
        // Formatting as decimal text rounds the exact binary value, as Python does.
        Ok(digits) => format!("{value:.digits$}").parse().unwrap_or(value),
        Err(_) => (value / 10f64.powi(-digits as i32)).round_ties_even() * 10f64.powi(-digits as i32),
    };
    match number.as_int() {
        Some(whole) if digits >= 0 => Ok(Value::Int(whole)),
        Some(_) => to_int(rounded),
        None => Ok(Value::Float(rounded)),
    }
}
