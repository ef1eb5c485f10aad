//! Functions, instances and modules.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Class, Dict, Flavour, StoreMark, Str, Value};
use crate::engine::fault::{FaultKind, Result};
use crate::engine::syntax::ir::FunctionCode;
use crate::engine::vm::{Args, Vm};

pub struct Function {
    pub code: Rc<FunctionCode>,
    /// One for each named parameter.
    pub defaults: Box<[Option<Value>]>,
    /// The cells of the enclosing variables that it uses.
    pub captured: Box<[Value]>,
    pub module: &'static Module,
}

/// A function written in Rust. As a method, it gets its receiver as the first argument.
pub struct Builtin {
    pub name: &'static str,
    pub call: fn(&mut Vm, Args) -> Result<Value>,
}

pub struct Instance {
    pub class: Rc<Class>,
    pub attributes: Rc<Dict>,
}

pub enum Descriptor {
    Property { getter: Value, setter: Option<Value> },
    Static(Value),
    OfClass(Value),
}

/// Global variables, which code refers to by slot. A module lives as long as its process.
pub struct Module {
    pub name: String,
    variables: RefCell<IndexMap<Str, (Option<Value>, StoreMark), FxBuildHasher>>,
}

impl Module {
    pub fn new(name: &str) -> &'static Module {
        Box::leak(Box::new(Module { name: name.into(), variables: RefCell::default() }))
    }

    pub fn slot(&self, name: &Str) -> usize {
        let mut variables = self.variables.borrow_mut();
        variables.get_index_of(name).unwrap_or_else(|| variables.insert_full(Str::interned(name), Default::default()).0)
    }

    #[inline]
    pub fn load(&self, slot: usize) -> Option<Value> {
        self.variables.borrow()[slot].0.as_ref().map(Value::share)
    }

    #[inline]
    pub fn replace(&self, slot: usize, value: Option<Value>) -> Option<Value> {
        let (variable, stored) = &mut self.variables.borrow_mut()[slot];
        stored.touch();
        std::mem::replace(variable, value)
    }

    /// The line of a step that last assigned this variable.
    pub fn assigned_at(&self, name: &Str) -> Option<u32> {
        self.variables.borrow().get(name)?.1.line()
    }

    #[inline]
    pub fn get(&self, name: &Str) -> Option<Value> {
        name.look_up(&self.variables.borrow())?.0.clone()
    }

    pub fn set(&self, name: &Str, value: Value) {
        self.replace(self.slot(name), Some(value));
    }

    pub fn clear(&self) {
        self.names().iter().for_each(|name| drop(self.replace(self.slot(name), None)));
    }

    /// The names that have a value now.
    pub fn names(&self) -> Vec<Str> {
        let variables = self.variables.borrow();
        variables.iter().filter(|(_, (value, _))| value.is_some()).map(|(name, _)| name.clone()).collect()
    }
}

/// The types that are not classes written in Python.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "the variants have Python's names")]
pub enum Type {
    Object,
    Type,
    None,
    Bool,
    Int,
    Float,
    Complex,
    Str,
    Tuple,
    List,
    Dict,
    Set,
    Range,
    Slice,
    Ellipsis,
    Iterator,
    Function,
    Module,
    Exception(FaultKind),
    Tensor,
    Size,
    DType,
    Layout,
    MemoryFormat,
    Device,
}

impl Type {
    pub fn of(value: &Value) -> Type {
        match value {
            Value::None | Value::Unset => Type::None,
            Value::Ellipsis => Type::Ellipsis,
            Value::Bool(_) => Type::Bool,
            Value::Int(_) => Type::Int,
            Value::Float(_) => Type::Float,
            Value::Complex(_) => Type::Complex,
            Value::Str(_) => Type::Str,
            Value::Tuple(tuple) if matches!(tuple.flavour, Flavour::Size) => Type::Size,
            Value::Tuple(_) => Type::Tuple,
            Value::List(_) => Type::List,
            Value::Dict(_) => Type::Dict,
            Value::Set(_) => Type::Set,
            Value::Range(_) => Type::Range,
            Value::Slice(_) => Type::Slice,
            Value::Iterator(_) => Type::Iterator,
            Value::Function(_) | Value::Builtin(_) | Value::Method(_) | Value::Operator(_) => Type::Function,
            Value::Type(_) | Value::Class(_) => Type::Type,
            Value::Exception(exception) => Type::Exception(exception.0),
            Value::Module(_) => Type::Module,
            Value::Tensor(_) => Type::Tensor,
            Value::DType(_) => Type::DType,
            Value::Layout(_) => Type::Layout,
            Value::MemoryFormat(_) => Type::MemoryFormat,
            Value::Device(_) => Type::Device,
            Value::Instance(_) | Value::Descriptor(_) | Value::Super(_) | Value::Cell(_) | Value::Opaque(_) => {
                Type::Object
            }
        }
    }

    pub fn descends_from(self, other: Type) -> bool {
        self == other
            || matches!((self, other), (_, Type::Object) | (Type::Bool, Type::Int) | (Type::Size, Type::Tuple))
    }

    pub fn name(self) -> &'static str {
        match self {
            Type::Object => "object",
            Type::Type => "type",
            Type::None => "NoneType",
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Float => "float",
            Type::Complex => "complex",
            Type::Str => "str",
            Type::Tuple => "tuple",
            Type::List => "list",
            Type::Dict => "dict",
            Type::Set => "set",
            Type::Range => "range",
            Type::Slice => "slice",
            Type::Ellipsis => "ellipsis",
            Type::Iterator => "iterator",
            Type::Function => "function",
            Type::Module => "module",
            Type::Exception(kind) => kind.python_name(),
            Type::Tensor => "Tensor",
            Type::Size => "Size",
            Type::DType => "dtype",
            Type::Layout => "layout",
            Type::MemoryFormat => "memory_format",
            Type::Device => "device",
        }
    }
}
