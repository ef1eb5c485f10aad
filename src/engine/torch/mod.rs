//! Exposes tensors and ATen operators to scenarios, as PyTorch's Python bindings do.

mod arithmetic;
mod binding;
mod data;
mod device;
mod encoding;
mod enums;
mod indexing;
mod native;
mod operator;
mod plan;
mod printing;
mod schema;
mod tensor;

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use binding::alias_target;
pub use device::construct_device;
pub use enums::{DType, Layout, MemoryFormat, spell_enum};
pub use native::fill_native;
pub use operator::Operator;
pub use schema::{Base, Parameter, Schema};
pub use tensor::Tensor;

use super::builtins::builtins;
use super::catalogue::Catalogue;
use super::fault::Result;
use super::value::{Builtin, Class, Complex64, Str, Value};
use super::vm::Member;
use crate::model::{Placement, Version};
use crate::native::probe::{self, Object};
use crate::native::wire::{Inputs, Output, Outputs};

/// The libtorch that a scenario runs on. The driver also makes one, without loading libtorch, to check names.
pub struct Torch {
    pub version: Version,
    pub placement: Placement,
    pub catalogue: Catalogue,
    operators: FxHashMap<&'static str, &'static Operator>,
    /// The operators for `+`, `*` and so on, indexed by `BinaryOp`.
    arithmetic: [Option<&'static Operator>; arithmetic::OPERATORS],
    tensor_class: Option<Rc<Class>>,
    tensor_members: IndexMap<Str, tensor::Attribute, FxBuildHasher>,
    simulated_peak_bytes: i64,
}

impl Torch {
    pub fn new(version: Version, placement: Placement, catalogue: Catalogue) -> Torch {
        Torch {
            version,
            placement,
            catalogue,
            operators: FxHashMap::default(),
            arithmetic: Default::default(),
            tensor_class: None,
            tensor_members: IndexMap::default(),
            simulated_peak_bytes: 0,
        }
    }
}

/// The prefix that turns a name in this module into an operator's name.
pub fn operator_prefix(module: &str) -> Option<&'static str> {
    Some(match module {
        "torch" | "torch.ops.aten" | "_aten" => "",
        "torch.linalg" => "linalg_",
        "torch.fft" => "fft_",
        "torch.special" => "special_",
        "torch.sparse" => "_sparse_",
        _ => return None,
    })
}

/// A generator, graph node or storage.
pub struct Opaque {
    pub type_name: String,
    object: Object,
}

impl Opaque {
    fn value(type_name: &str, object: Object) -> Value {
        Value::Opaque(Rc::new(Opaque { type_name: type_name.into(), object }))
    }
}

const OPAQUE_METHODS: &[Builtin] = builtins![
    manual_seed(_, args) => {
        let [this, seed] = args.exactly(["self", "seed"])?;
        let Value::Opaque(generator) = &this else { return this.mismatch("a generator") };
        probe::call("seed_generator", Inputs::new().object(&generator.object).int(seed.int()?))?;
        Ok(this)
    },
    name(_, args) => Ok(Value::text(&args.single()?.type_name())),
];

const FIELDS: [&str; 5] = ["type", "index", "is_floating_point", "is_complex", "itemsize"];

/// The attributes of devices, dtypes and opaque objects.
pub fn member(object: &Value, name: &str) -> Option<Member> {
    Some(Member::Plain(match (object, name) {
        (Value::Device(device), "type") => Value::text(device.type_name()),
        (Value::Device(device), "index") if device.index < 0 => Value::None,
        (Value::Device(device), "index") => Value::Int(device.index.into()),
        (Value::DType(dtype), "is_floating_point") => Value::Bool(dtype.is_floating_point()),
        (Value::DType(dtype), "is_complex") => Value::Bool(dtype.is_complex()),
        (Value::DType(dtype), "itemsize") => Value::Int(dtype.item_bytes()),
        (Value::Opaque(_), _) => {
            return Some(Member::Method(Value::Builtin(OPAQUE_METHODS.iter().find(|m| m.name == name)?)));
        }
        _ => return None,
    }))
}

/// The names of all attributes that this module implements, except operators.
pub fn attribute_names() -> impl Iterator<Item = &'static str> {
    let methods = tensor::METHODS.iter().chain(OPAQUE_METHODS).map(|builtin| builtin.name);
    tensor::PROPERTIES.iter().map(|(name, _)| *name).chain(methods).chain(FIELDS)
}

/// Turns the probe's results into values.
struct Results<'a> {
    outputs: std::slice::IterMut<'a, Output>,
    arguments: &'a [Value],
    is_simulated: bool,
}

impl Results<'_> {
    fn first(mut outputs: Outputs, is_simulated: bool) -> Value {
        Results { outputs: outputs.iter_mut(), arguments: &[], is_simulated }.next()
    }

    fn next(&mut self) -> Value {
        match self.outputs.next().map(std::mem::take).unwrap_or_default() {
            Output::None => Value::None,
            Output::Bool(flag) => Value::Bool(flag),
            Output::Int(number) => Value::Int(number),
            Output::Float(number) => Value::Float(number),
            Output::Complex(real, imaginary) => Value::complex(Complex64::new(real, imaginary)),
            Output::Text(text) => Value::text(&text),
            Output::Device(device) => Value::Device(device),
            Output::Object(object) => Opaque::value("object", object),
            Output::List(length) => Value::tuple((0..length).map(|_| self.next())),
            Output::Tensor(handle) => Value::Tensor(Tensor::result(handle, self.arguments, self.is_simulated)),
        }
    }
}

/// Calls one of the probe's named functions.
pub fn call(name: &'static str, inputs: &Inputs) -> Result<Value> {
    Ok(Results::first(probe::call(name, inputs)?, false))
}
