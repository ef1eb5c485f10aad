//! Python's values. They are reference-counted, so they are freed at the same points as in CPython.

mod class;
mod containers;
pub mod cycles;
mod objects;
mod store_mark;
mod text;

use std::cell::RefCell;
use std::rc::Rc;

pub use class::Class;
pub use containers::{Cell, Dict, Flavour, Key, List, Map, Range, Tuple};
pub use num_complex::Complex64;
pub use objects::{Builtin, Descriptor, Function, Instance, Module, Type};
pub use store_mark::StoreMark;
pub use text::{Name, Named, Str};

use super::fault::{FaultKind, Result, fail};
use super::torch::{DType, Layout, MemoryFormat, Opaque, Operator, Tensor};
use super::vm::Iter;
use crate::native::wire::Device;

/// With a 64-bit tag a value is copied as two whole words; a one-byte tag stalls the CPU. The variants without a
/// reference count come first, so that one comparison identifies them.
#[derive(Clone, Default)]
#[repr(u64)]
pub enum Value {
    #[default]
    None,
    /// A local variable that has no value. Scenarios never see it.
    Unset,
    Ellipsis,
    Bool(bool),
    Int(i64),
    Float(f64),
    Builtin(&'static Builtin),
    Type(Type),
    Module(&'static Module),
    Operator(&'static Operator),
    DType(DType),
    Layout(Layout),
    MemoryFormat(MemoryFormat),
    Device(Device),
    Complex(Rc<Complex64>),
    Str(Str),
    Tuple(Rc<Tuple>),
    List(Rc<List>),
    Dict(Rc<Dict>),
    /// Its values are all `None`.
    Set(Rc<Dict>),
    Range(Rc<Range>),
    Slice(Rc<[Value; 3]>),
    Iterator(Rc<RefCell<Iter>>),
    Function(Rc<Function>),
    /// A callable, and the receiver that becomes its first argument.
    Method(Rc<(Value, Value)>),
    Class(Rc<Class>),
    Instance(Rc<Instance>),
    Descriptor(Rc<Descriptor>),
    /// What `super()` gives: the class to search after, and the receiver.
    Super(Rc<(Rc<Class>, Value)>),
    Exception(Rc<(FaultKind, String)>),
    /// A local variable that a closure shares. Scenarios never see one.
    Cell(Rc<Cell>),
    Tensor(Rc<Tensor>),
    Opaque(Rc<Opaque>),
}

impl Value {
    /// The same as `clone`, but faster for tensors, because it avoids a jump table that the CPU often mispredicts.
    #[inline(always)]
    pub fn share(&self) -> Value {
        match self {
            Value::Tensor(tensor) => Value::Tensor(tensor.clone()),
            _ => self.clone(),
        }
    }

    pub fn text(text: &str) -> Value {
        Value::Str(text.into())
    }

    pub fn complex(number: Complex64) -> Value {
        Value::Complex(Rc::new(number))
    }

    pub fn list(items: Vec<Value>) -> Value {
        Value::List(List::new(items))
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
        Tuple::with_flavour(items, Flavour::Plain)
    }

    pub fn size(dimensions: impl IntoIterator<Item = i64>) -> Value {
        Tuple::with_flavour(dimensions.into_iter().map(Value::Int), Flavour::Size)
    }

    pub fn method(callable: Value, receiver: Value) -> Value {
        Value::Method(Rc::new((callable, receiver)))
    }

    #[inline]
    pub fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Complex(_))
    }

    pub fn is_number_or_tensor(&self) -> bool {
        self.is_number() || matches!(self, Value::Tensor(_))
    }

    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Value::Int(number) => Some(number),
            Value::Bool(flag) => Some(flag.into()),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Value::Float(number) => Some(number),
            _ => self.as_int().map(|number| number as f64),
        }
    }

    pub fn as_complex(&self) -> Option<Complex64> {
        match self {
            Value::Complex(number) => Some(**number),
            _ => self.as_float().map(Complex64::from),
        }
    }

    /// Calls `read` on the items of a list or tuple. It must not run scenario code.
    pub fn with_items<T>(&self, read: impl FnOnce(&[Value]) -> T) -> Option<T> {
        match self {
            Value::Tuple(tuple) => Some(read(&tuple.items)),
            Value::List(list) => Some(read(&list.borrow())),
            _ => None,
        }
    }

    /// Converts what Python accepts as an index: an int, or a tensor that holds one.
    pub fn int(&self) -> Result<i64> {
        match (self.as_int(), self) {
            (Some(number), _) => Ok(number),
            (None, Value::Tensor(tensor)) => tensor.item()?.int(),
            _ => self.mismatch("an int"),
        }
    }

    pub fn float(&self) -> Result<f64> {
        match (self.as_float(), self) {
            (Some(number), _) => Ok(number),
            (None, Value::Tensor(tensor)) => tensor.item()?.float(),
            _ => self.mismatch("a number"),
        }
    }

    pub fn str(&self) -> Result<&Str> {
        match self {
            Value::Str(text) => Ok(text),
            _ => self.mismatch("a string"),
        }
    }

    pub fn tensor(&self) -> Result<&Rc<Tensor>> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            _ => self.mismatch("a tensor"),
        }
    }

    pub fn mismatch<T>(&self, expected: &str) -> Result<T> {
        fail!(Type, "expected {expected}, not {}", self.type_name())
    }

    pub fn type_name(&self) -> String {
        match self {
            Value::Instance(instance) => instance.class.name.to_string(),
            Value::Opaque(opaque) => opaque.type_name.clone(),
            other => Type::of(other).name().into(),
        }
    }

    /// The address of an object that has one.
    pub fn identity(&self) -> Option<usize> {
        Some(match self {
            Value::Tensor(tensor) => tensor.handle.identity(),
            Value::Builtin(builtin) => std::ptr::from_ref(*builtin).addr(),
            Value::Module(module) => std::ptr::from_ref(*module).addr(),
            Value::Operator(operator) => std::ptr::from_ref(*operator).addr(),
            Value::Range(range) => Rc::as_ptr(range).addr(),
            Value::Opaque(opaque) => Rc::as_ptr(opaque).addr(),
            other => cycles::address_and_count(other)?.0,
        })
    }

    /// Python's `is`. Values without an address are the same when they are equal.
    #[inline]
    pub fn is(&self, other: &Value) -> bool {
        match (self, other) {
            (_, Value::None) => self.is_none(),
            (Value::Ellipsis, Value::Ellipsis) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
            (Value::Str(a), Value::Str(b)) => a == b,
            (Value::Type(a), Value::Type(b)) => a == b,
            (Value::DType(a), Value::DType(b)) => a == b,
            (Value::Layout(a), Value::Layout(b)) => a == b,
            (Value::MemoryFormat(a), Value::MemoryFormat(b)) => a == b,
            (Value::Device(a), Value::Device(b)) => a == b,
            _ => self.identity().is_some_and(|address| other.identity() == Some(address)),
        }
    }
}

impl From<&toml::Value> for Value {
    fn from(value: &toml::Value) -> Value {
        match value {
            toml::Value::Boolean(flag) => Value::Bool(*flag),
            toml::Value::Integer(number) => Value::Int(*number),
            toml::Value::Float(number) => Value::Float(*number),
            toml::Value::String(text) => Value::text(text),
            toml::Value::Datetime(moment) => Value::text(&moment.to_string()),
            toml::Value::Array(items) => Value::list(items.iter().map(Value::from).collect()),
            toml::Value::Table(table) => {
                let entries = table.iter().map(|(key, value)| (Key::name(&key.as_str().into()), value.into()));
                Value::Dict(Dict::new(entries.collect()))
            }
        }
    }
}
