//! Python's builtin functions, the methods of its types, and `math` and `gc`.

mod collections;
mod format;
mod functions;
mod math;
mod repr;
mod text;
mod types;

pub use math::fill_math;
pub use types::construct;

use super::fault::EXCEPTIONS;
use super::torch;
use super::value::{Builtin, Descriptor, Module, Str, Type, Value, cycles};
use super::vm::Member;

/// `builtins![name(vm, args) => body, ...]` is a table of functions written in Rust.
macro_rules! builtins {
    ($($name:ident($vm:pat, $args:pat) => $body:expr),* $(,)?) => {
        &[$($crate::engine::value::Builtin { name: stringify!($name), call: |$vm, $args| $body }),*]
    };
}
pub(super) use builtins;

const NAMED_TYPES: [Type; 13] = [
    Type::Object,
    Type::Type,
    Type::Bool,
    Type::Int,
    Type::Float,
    Type::Complex,
    Type::Str,
    Type::Tuple,
    Type::List,
    Type::Dict,
    Type::Set,
    Type::Range,
    Type::Slice,
];

const FIELDS: [&str; 8] = ["real", "imag", "start", "stop", "step", "setter", "__name__", "__class__"];

/// The builtins, which a name refers to when no variable has that name.
pub fn all() -> impl Iterator<Item = (&'static str, Value)> {
    let functions = functions::FUNCTIONS.iter().map(|function| (function.name, Value::Builtin(function)));
    let types = NAMED_TYPES.into_iter().map(|kind| (kind.name(), Value::Type(kind)));
    let exceptions = EXCEPTIONS.into_iter().map(|(name, kind)| (name, Value::Type(Type::Exception(kind))));
    functions.chain(types).chain(exceptions).chain([("Ellipsis", Value::Ellipsis)])
}

pub fn find(name: &str) -> Option<Value> {
    all().find(|(known, _)| *known == name).map(|(_, value)| value)
}

pub fn methods_of(kind: Type) -> impl Iterator<Item = &'static Builtin> {
    let tables: [&[Builtin]; 2] = match kind {
        Type::List => [collections::LIST, collections::SEQUENCE],
        Type::Tuple => [collections::SEQUENCE, &[]],
        Type::Size => [collections::SEQUENCE, collections::SIZE],
        Type::Dict => [collections::DICT, collections::DICT_AND_SET],
        Type::Set => [collections::SET, collections::DICT_AND_SET],
        Type::Str => [text::METHODS, &[]],
        Type::Bool | Type::Int | Type::Float | Type::Complex => [types::NUMBER_METHODS, &[]],
        _ => [&[], &[]],
    };
    tables.into_iter().flatten()
}

/// Every attribute that some builtin value has.
pub fn attribute_names() -> impl Iterator<Item = &'static str> {
    let methods = NAMED_TYPES.into_iter().chain([Type::Size]).flat_map(methods_of).chain(types::STATIC_METHODS);
    methods.map(|method| method.name).chain(FIELDS).chain(["__dict__"])
}

pub fn member(object: &Value, name: &str) -> Option<Member> {
    let named = |builtin: &&Builtin| builtin.name == name;
    if let Some(method) = methods_of(Type::of(object)).find(named) {
        return Some(Member::Method(Value::Builtin(method)));
    }
    Some(Member::Plain(match (object, name) {
        (Value::Class(class), "__name__") => Value::Str(class.name.clone()),
        (Value::Function(function), "__name__") => Value::Str(function.code.name.clone()),
        (Value::Type(kind), "__name__") => Value::text(kind.name()),
        (Value::Type(kind), _) => Value::Builtin(methods_of(*kind).chain(types::STATIC_METHODS).find(named)?),
        (Value::Complex(number), "real") => Value::Float(number.re),
        (Value::Complex(number), "imag") => Value::Float(number.im),
        (Value::Int(_) | Value::Float(_), "real") => object.clone(),
        (Value::Int(_), "imag") => Value::Int(0),
        (Value::Float(_), "imag") => Value::Float(0.0),
        (Value::Slice(bounds), _) => bounds[["start", "stop", "step"].iter().position(|field| *field == name)?].clone(),
        (Value::Range(range), "start") => Value::Int(range.start),
        (Value::Range(range), "stop") => Value::Int(range.stop),
        (Value::Range(range), "step") => Value::Int(range.step),
        (Value::Descriptor(descriptor), "setter") if let Descriptor::Property { getter, .. } = &**descriptor => {
            Value::method(find("property")?, getter.clone())
        }
        _ => return torch::member(object, name),
    }))
}

pub fn define(module: &Module, functions: &'static [Builtin]) {
    for function in functions {
        module.set(&Str::interned(function.name), Value::Builtin(function));
    }
}

pub fn fill_gc(module: &Module) {
    const FUNCTIONS: &[Builtin] = builtins![
        collect(_, args) => args.bind(["generation"], 0).map(|_| Value::Int(cycles::collect() as i64)),
    ];
    define(module, FUNCTIONS);
}
