//! A tensor as a scenario sees it, and the attributes that are not operators.

use std::cell::Cell;
use std::rc::Rc;

use super::{DType, Layout, Opaque, Operator, Results, call};
use crate::engine::builtins::builtins;
use crate::engine::fault::{Result, fail};
use crate::engine::value::{Builtin, Class, StoreMark, Str, Value};
use crate::engine::vm::{Args, Member, Vm, position};
use crate::native::counter::uncounted;
use crate::native::probe::{self, Handle};
use crate::native::wire::{Device, Inputs, Output};

pub struct Tensor {
    pub handle: Handle,
    /// A subclass, such as `nn.Parameter`.
    pub class: Option<Rc<Class>>,
    /// It is on the simulated device.
    pub(super) is_simulated: Cell<bool>,
    /// When it was last changed in place, or put into an attribute, a dict or a list's slot.
    pub stored: StoreMark,
}

type Property = fn(&Tensor) -> Result<Value>;

/// An attribute that every tensor has.
#[derive(Clone, Copy)]
pub enum Attribute {
    Property(Property),
    Method(&'static Builtin),
    Operator(&'static Operator),
}

impl Tensor {
    /// If the result is one of the call's `arguments`, returns that same object, as Python does.
    #[inline(always)]
    pub(super) fn result(handle: Handle, arguments: &[Value], is_simulated: bool) -> Rc<Tensor> {
        for argument in arguments {
            if let Value::Tensor(tensor) = argument
                && tensor.handle.identity() == handle.identity()
            {
                return tensor.clone();
            }
        }
        Rc::new(Tensor { handle, class: None, is_simulated: is_simulated.into(), stored: StoreMark::default() })
    }

    /// Calls one of the probe's functions on this tensor alone.
    pub fn ask(&self, function: &'static str) -> Result<Value> {
        Ok(Results::first(probe::call(function, Inputs::new().tensor(&self.handle))?, self.is_simulated.get()))
    }

    pub fn item(&self) -> Result<Value> {
        self.ask("aten::item")
    }

    pub fn dtype(&self) -> Result<DType> {
        Ok(DType(self.ask("dtype")?.int()? as i8))
    }

    pub fn layout(&self) -> Result<Layout> {
        Ok(Layout(self.ask("layout")?.int()? as i8))
    }

    pub fn device(&self) -> Result<Value> {
        if self.is_simulated.get() { Ok(Value::Device(Device::FIRST_GPU)) } else { self.ask("device") }
    }

    /// Avoids tch's `size`, which panics on tensors without sizes, such as nested ones.
    pub fn sizes(&self) -> Result<Vec<i64>> {
        let outputs = probe::call("sizes", Inputs::new().tensor(&self.handle))?;
        Ok(outputs
            .into_iter()
            .filter_map(|output| if let Output::Int(size) = output { Some(size) } else { None })
            .collect())
    }

    pub fn set_requires_grad(&self, flag: bool) -> Result<()> {
        if !flag && self.handle.requires_grad() && !matches!(self.ask("is_leaf")?, Value::Bool(true)) {
            fail!(Runtime, "you can only change requires_grad flags of leaf variables; use `detach()`");
        }
        call("set_requires_grad", Inputs::new().tensor(&self.handle).bool(flag)).map(drop)
    }

    pub fn grad_fn(&self) -> Result<Value> {
        let mut outputs = probe::call("grad_fn", Inputs::new().tensor(&self.handle))?.into_iter().skip(1);
        Ok(match (outputs.next(), outputs.next()) {
            (Some(Output::Text(name)), Some(Output::Object(node))) => {
                Opaque::value(name.rsplit("::").next().unwrap_or(&name), node)
            }
            _ => Value::None,
        })
    }

    fn grad(&self) -> Result<Value> {
        Ok(self
            .handle
            .grad()
            .map_or(Value::None, |grad| Value::Tensor(Tensor::result(grad, &[], self.is_simulated.get()))))
    }

    fn set_grad(&self, grad: &Value) -> Result<()> {
        if grad.is_none() {
            self.handle.clear_grad();
            return Ok(());
        }
        let grad = grad.tensor()?;
        if grad.handle.identity() == self.handle.identity()
            || grad.sizes()? != self.sizes()?
            || grad.dtype()? != self.dtype()?
        {
            fail!(Runtime, "`grad` must be set to a different tensor of the same size and dtype");
        }
        call("set_grad", Inputs::new().tensor(&self.handle).tensor(&grad.handle)).map(drop)
    }
}

fn on_tensor(args: Args, read: impl FnOnce(&Tensor) -> Result<Value>) -> Result<Value> {
    read(args.exactly(["self"])?[0].tensor()?)
}

/// All of a tensor's sizes or strides, or the one at `dim`.
fn per_dimension(args: Args, all: fn(&Tensor) -> Result<Value>) -> Result<Value> {
    let [this, dim] = args.bind(["self", "dim"], 1)?;
    let all = all(this.tensor()?)?;
    match &all {
        Value::Tuple(tuple) if !dim.is_none() => Ok(tuple.items[position(dim.int()?, tuple.items.len())?].clone()),
        _ => Ok(all),
    }
}

pub const PROPERTIES: &[(&str, Property)] = &[
    ("_base", |tensor| tensor.ask("base")),
    ("_version", |tensor| tensor.ask("version")),
    ("data", |tensor| tensor.ask("data")),
    ("device", Tensor::device),
    ("dtype", |tensor| tensor.dtype().map(Value::DType)),
    ("grad", Tensor::grad),
    ("grad_fn", Tensor::grad_fn),
    ("is_cuda", |tensor| {
        Ok(Value::Bool(tensor.is_simulated.get() || tensor.handle.with_tch(tch::Tensor::device).is_cuda()))
    }),
    ("is_leaf", |tensor| tensor.ask("is_leaf")),
    ("is_mkldnn", |tensor| Ok(Value::Bool(tensor.handle.with_tch(tch::Tensor::is_mkldnn)))),
    ("layout", |tensor| tensor.layout().map(Value::Layout)),
    ("ndim", |tensor| Ok(Value::Int(tensor.handle.dim() as i64))),
    ("requires_grad", |tensor| Ok(Value::Bool(tensor.handle.requires_grad()))),
    ("shape", |tensor| tensor.sizes().map(Value::size)),
];

pub const METHODS: &[Builtin] = builtins![
    data_ptr(_, args) => on_tensor(args, |tensor| tensor.ask("data_ptr")),
    dim(_, args) => on_tensor(args, |tensor| Ok(Value::Int(tensor.handle.dim() as i64))),
    element_size(_, args) => on_tensor(args, |tensor| Ok(Value::Int(tensor.dtype()?.item_bytes()))),
    is_contiguous(_, args) => {
        let [this, format] = args.bind(["self", "memory_format"], 1)?;
        let format = if let Value::MemoryFormat(format) = format { format.0 } else { 0 };
        call("is_contiguous", Inputs::new().tensor(&this.tensor()?.handle).int(format.into()))
    },
    item(_, args) => on_tensor(args, Tensor::item),
    numel(_, args) => on_tensor(args, |tensor| Ok(Value::Int(tensor.sizes()?.iter().product()))),
    requires_grad_(vm, args) => {
        let [this, flag] = args.bind(["self", "requires_grad"], 1)?;
        this.tensor()?.set_requires_grad(flag.is_none() || vm.truth(&flag)?)?;
        Ok(this)
    },
    size(_, args) => per_dimension(args, |tensor| tensor.sizes().map(Value::size)),
    storage_offset(_, args) => on_tensor(args, |tensor| tensor.ask("storage_offset")),
    stride(_, args) => per_dimension(args, |tensor| tensor.ask("strides")),
    to(vm, args) => vm.convert(args),
    tolist(vm, args) => vm.list_of(args.exactly(["self"])?[0].tensor()?),
];

impl Vm {
    /// The prelude's `torch.Tensor`.
    pub fn tensor_class(&mut self) -> Result<Rc<Class>> {
        if self.torch.tensor_class.is_none()
            && let Some(Value::Class(class)) = self.import("torch._tensor")?.get(&"Tensor".into())
        {
            self.torch.tensor_class = Some(class);
        }
        self.torch.tensor_class.clone().map_or_else(|| fail!(Runtime, "the prelude defines no `Tensor`"), Ok)
    }

    /// Looks in the tensor's class first, then among the attributes written in Rust, and then among the operators.
    pub fn tensor_member(&mut self, object: &Value, tensor: &Tensor, name: &Str) -> Result<Option<Member>> {
        let class = tensor.class.as_ref().or(self.torch.tensor_class.as_ref());
        if let Some((found, class)) = class.and_then(|class| Some((class.find(name)?, class.clone()))) {
            return self.through_class(found, &class, object).map(Some);
        }
        Ok(match self.tensor_attribute(name) {
            Some(Attribute::Property(property)) => Some(Member::Plain(property(tensor)?)),
            Some(Attribute::Method(method)) => Some(Member::Method(Value::Builtin(method))),
            Some(Attribute::Operator(operator)) => Some(Member::Method(Value::Operator(operator))),
            None => None,
        })
    }

    /// `torch.Tensor.add`, which takes the tensor as its first argument.
    pub fn unbound_tensor_method(&mut self, class: &Rc<Class>, name: &Str) -> Result<Option<Value>> {
        if !class.descends_from(&self.tensor_class()?) {
            return Ok(None);
        }
        Ok(match self.tensor_attribute(name) {
            Some(Attribute::Method(method)) => Some(Value::Builtin(method)),
            Some(Attribute::Operator(operator)) => Some(Value::Operator(operator)),
            _ => None,
        })
    }

    #[inline]
    fn tensor_attribute(&mut self, name: &Str) -> Option<Attribute> {
        name.look_up(&self.torch.tensor_members).copied().or_else(|| self.new_tensor_attribute(name))
    }

    #[cold]
    fn new_tensor_attribute(&mut self, name: &Str) -> Option<Attribute> {
        let property =
            PROPERTIES.iter().find(|(known, _)| *known == &**name).map(|(_, read)| Attribute::Property(*read));
        let native = property.or_else(|| METHODS.iter().find(|method| method.name == &**name).map(Attribute::Method));
        let attribute = native.or_else(|| self.torch.find_operator(name).map(Attribute::Operator))?;
        uncounted(|| self.torch.tensor_members.insert(Str::interned(name), attribute));
        Some(attribute)
    }

    pub fn set_tensor_attribute(&mut self, tensor: &Tensor, name: &str, value: &Value) -> Result<()> {
        match name {
            "grad" => tensor.set_grad(value),
            "requires_grad" => tensor.set_requires_grad(self.truth(value)?),
            "data" => {
                let data = value.tensor()?;
                tensor.is_simulated.set(data.is_simulated.get());
                call("set_data", Inputs::new().tensor(&tensor.handle).tensor(&data.handle)).map(drop)
            }
            _ => fail!(
                NotImplemented,
                "cannot set `{name}` on a tensor; the libtorch engine supports only `grad`, `data` and `requires_grad`"
            ),
        }
    }
}
