//! Turns a call's arguments into the probe's inputs.

use super::binding::Source;
use super::schema::{Base, Parameter, Schema};
use super::{DType, Tensor};
use crate::engine::fault::{Result, fail};
use crate::engine::value::Value;
use crate::native::wire::{Device, Inputs, Items};

/// The caller must first turn lists into tuples, which cannot change while `inputs` borrows their items.
#[inline(always)]
pub fn encode<'a>(schema: &Schema, sources: &[Source], arguments: &'a [Value], inputs: &mut Inputs<'a>) -> Result<()> {
    for (index, source) in sources.iter().enumerate() {
        match *source {
            Source::Tensor(at) if let Value::Tensor(tensor) = &arguments[at] => drop(inputs.tensor(&tensor.handle)),
            Source::Default => drop(inputs.schema_default()),
            _ => encode_other(&schema.parameters[index], source, arguments, inputs)?,
        }
    }
    Ok(())
}

#[inline(never)]
fn encode_other<'a>(
    parameter: &Parameter,
    source: &Source,
    arguments: &'a [Value],
    inputs: &mut Inputs<'a>,
) -> Result<()> {
    match *source {
        Source::Default => unreachable!("`encode` has dealt with it"),
        Source::Spread(from, to) => encode_list(parameter, arguments[from..to].iter(), inputs),
        Source::Argument(at) | Source::Tensor(at) => match (&arguments[at], parameter.list) {
            (Value::Tuple(tuple), Some(_)) => encode_list(parameter, tuple.items.iter(), inputs),
            (value, Some(length)) if !value.is_none() => {
                encode_list(parameter, std::iter::repeat_n(value, length), inputs)
            }
            (value, _) => encode_item(parameter.base, value, inputs),
        },
        Source::OutItem(at, item) => match &arguments[at] {
            Value::Tuple(tuple) if item < tuple.items.len() => encode_item(parameter.base, &tuple.items[item], inputs),
            _ => fail!(Type, "`out` has fewer tensors than the operator returns"),
        },
    }
}

#[inline(never)]
fn encode_list<'a>(
    parameter: &Parameter,
    mut items: impl ExactSizeIterator<Item = &'a Value>,
    inputs: &mut Inputs<'a>,
) -> Result<()> {
    let kind = match parameter.base {
        Base::Tensor if parameter.has_optional_items => Items::OptionalTensors,
        Base::Tensor => Items::Tensors,
        Base::Int => Items::Ints,
        Base::Float => Items::Floats,
        Base::Bool => Items::Bools,
        Base::Scalar => Items::Scalars,
        _ => Items::Mixed,
    };
    inputs.list(kind, items.len());
    items.try_for_each(|item| encode_item(parameter.base, item, inputs))
}

pub fn encode_item<'a>(base: Base, value: &'a Value, inputs: &mut Inputs<'a>) -> Result<()> {
    match (base, value) {
        (Base::Tensor, Value::Tensor(tensor)) => inputs.tensor(&tensor.handle),
        (_, Value::None) => inputs.none(),
        (_, Value::Int(_) | Value::Float(_)) => return encode_number(base, value, inputs),
        (_, Value::Tensor(tensor)) => return encode_number(base, &number_in(tensor, base)?, inputs),
        (Base::Device, Value::Str(text)) => inputs.device(Device::parse(text)?),
        (_, Value::Str(text)) => inputs.text(text),
        (_, Value::Device(device)) => inputs.device(*device),
        (_, Value::Layout(layout)) => inputs.int(layout.0.into()),
        (_, Value::MemoryFormat(format)) => inputs.int(format.0.into()),
        (_, Value::Opaque(opaque)) => inputs.object(&opaque.object),
        _ if let Some(dtype) = DType::of(value) => inputs.int(dtype.0.into()),
        _ => return encode_number(base, value, inputs),
    };
    Ok(())
}

/// Converting a tensor to a number would silently drop its gradient, so PyTorch rejects one that requires grad.
fn number_in(tensor: &Tensor, base: Base) -> Result<Value> {
    if tensor.handle.requires_grad() || (base != Base::Int && tensor.handle.dim() > 0) {
        fail!(Type, "expected a number; a tensor works here only if it is 0-d and does not require grad");
    }
    tensor.item()
}

fn encode_number(base: Base, value: &Value, inputs: &mut Inputs) -> Result<()> {
    match (base, value) {
        (Base::Int, _) => inputs.int(value.int()?),
        (Base::Float, _) | (_, Value::Float(_)) => inputs.float(value.float()?),
        (_, Value::Bool(flag)) => inputs.bool(*flag),
        (_, Value::Int(number)) => inputs.int(*number),
        (_, Value::Complex(number)) => inputs.complex(number.re, number.im),
        _ => return value.mismatch("a number"),
    };
    if base == Base::Tensor {
        inputs.number_as_tensor();
    }
    Ok(())
}
