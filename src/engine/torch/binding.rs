//! Matches Python arguments to one overload's parameters, by PyTorch's rules.
//!
//! A match depends only on the arguments' kinds and keywords, so it is made once and reused.

use smallvec::SmallVec;

use super::schema::{Base, Parameter, Schema};
use super::{DType, Tensor};
use crate::bridge::wire::{Device, Inputs, Items};
use crate::engine::fault::{Result, fail};
use crate::engine::value::{Str, Value};

/// Other names that PyTorch accepts for a parameter, most of them NumPy's.
pub const ALIASES: [(&str, &str); 8] = [
    ("input", "self"),
    ("x", "self"),
    ("a", "self"),
    ("x1", "self"),
    ("A", "self"),
    ("x2", "other"),
    ("axis", "dim"),
    ("keepdims", "keepdim"),
];

/// One bit for the type of a value. A list or tuple has `SEQUENCE` and the bits of its items.
pub type Kind = u16;
const NONE: Kind = 1;
const BOOL: Kind = 1 << 1;
const INT: Kind = 1 << 2;
const FLOAT: Kind = 1 << 3;
const COMPLEX: Kind = 1 << 4;
const TEXT: Kind = 1 << 5;
const TENSOR: Kind = 1 << 6;
const DTYPE: Kind = 1 << 7;
const LAYOUT: Kind = 1 << 8;
const MEMORY_FORMAT: Kind = 1 << 9;
const DEVICE: Kind = 1 << 10;
const OBJECT: Kind = 1 << 11;
const OTHER: Kind = 1 << 12;
const SEQUENCE: Kind = 1 << 15;

#[inline]
pub fn kind_of(value: &Value) -> Kind {
    let of_items = |items: &[Value]| items.iter().fold(SEQUENCE, |kind, item| kind | kind_of_item(item));
    match value {
        Value::Tensor(_) => TENSOR,
        _ => value.with_items(of_items).unwrap_or_else(|| kind_of_item(value)),
    }
}

#[inline]
fn kind_of_item(value: &Value) -> Kind {
    match value {
        Value::Tensor(_) => TENSOR,
        Value::None => NONE,
        Value::Bool(_) => BOOL,
        Value::Int(_) => INT,
        Value::Float(_) => FLOAT,
        Value::Complex(_) => COMPLEX,
        Value::Str(_) => TEXT,
        Value::Layout(_) => LAYOUT,
        Value::MemoryFormat(_) => MEMORY_FORMAT,
        Value::Device(_) => DEVICE,
        Value::Opaque(_) => OBJECT,
        _ if DType::of(value).is_some() => DTYPE,
        _ => OTHER,
    }
}

/// A call's shape: the kinds of its positional arguments, then of its keyword arguments.
pub struct Shape {
    pub kinds: SmallVec<[Kind; 8]>,
    pub keywords: SmallVec<[Str; 2]>,
    /// The first argument is the tensor before the dot.
    pub is_method: bool,
}

impl Shape {
    #[inline]
    pub fn fits(&self, arguments: &[Value], keywords: &[Str], is_method: bool) -> bool {
        self.is_method == is_method
            && self.kinds.len() == arguments.len()
            && self.kinds.iter().zip(arguments).all(|(kind, argument)| *kind == kind_of(argument))
            && self.keywords[..] == *keywords
    }
}

/// Where a parameter's value comes from, by index among all the arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Default,
    Argument(usize),
    /// `view(2, 3)`: the arguments in this range together are one list.
    Spread(usize, usize),
    /// An item of `out=(values, indices)`.
    OutItem(usize, usize),
}

/// How far a kind is from what a parameter wants: 0 if it is just that, `None` if it will not do.
fn item_cost(base: Base, kind: Kind, takes_numbers_as_tensors: bool) -> Option<u32> {
    let is_number = kind & (BOOL | INT | FLOAT | COMPLEX) != 0;
    match (base, kind) {
        (Base::Tensor, _) if is_number && takes_numbers_as_tensors => Some(0),
        (Base::Scalar, _) if is_number => Some(1),
        (Base::Float, INT) => Some(2),
        (Base::Int | Base::Float, BOOL) => Some(3),
        (Base::Int | Base::Float | Base::Scalar, TENSOR) => Some(4),
        (Base::Tensor, TENSOR)
        | (Base::Int, INT)
        | (Base::Float, FLOAT)
        | (Base::Bool, BOOL)
        | (Base::Text, TEXT)
        | (Base::DType, DTYPE)
        | (Base::Layout, LAYOUT)
        | (Base::MemoryFormat, MEMORY_FORMAT)
        | (Base::Device, DEVICE | TEXT)
        | (Base::Object, OBJECT) => Some(0),
        _ => None,
    }
}

fn cost(parameter: &Parameter, kind: Kind, takes_numbers_as_tensors: bool) -> Option<u32> {
    let item = |kind: Kind| item_cost(parameter.base, kind, takes_numbers_as_tensors);
    match parameter.list {
        _ if kind == NONE => parameter.is_optional.then_some(0),
        None if kind & SEQUENCE != 0 => None,
        None => item(kind),
        Some(_) if kind & SEQUENCE != 0 => {
            let bits = (0..15).map(|bit| kind & (1 << bit)).filter(|bit| *bit != 0);
            bits.filter(|bit| !(*bit == NONE && parameter.has_optional_items))
                .try_fold(0, |worst, bit| Some(item(bit)?.max(worst)))
        }
        Some(length) => item(kind).filter(|_| length > 0 && parameter.base == Base::Int).map(|cost| cost + 2),
    }
}

/// The source of each parameter, and the cost of the conversions, if the call fits this overload.
pub fn bind(schema: &Schema, shape: &Shape, takes_numbers_as_tensors: bool) -> Option<(Vec<Source>, u32)> {
    let parameters = &schema.parameters;
    let named = |name: &str| parameters.iter().position(|parameter| parameter.name == name && !parameter.is_out());
    let mut sources = vec![Source::Default; parameters.len()];
    let mut open: Vec<usize> = (0..parameters.len()).filter(|&at| !parameters[at].is_keyword_only).collect();
    let mut given = 0..shape.kinds.len() - shape.keywords.len();

    if shape.is_method {
        let receiver = named("self").or(open.first().copied())?;
        sources[receiver] = Source::Argument(given.next()?);
        open.retain(|&at| at != receiver);
    }
    let takes_spread = matches!(open[..], [at] if parameters[at].base == Base::Int && parameters[at].list.is_some());
    if takes_spread && !given.is_empty() && shape.kinds[given.clone()].iter().all(|kind| kind & (SEQUENCE | NONE) == 0)
    {
        sources[open[0]] = Source::Spread(given.start, given.end);
    } else if given.len() <= open.len() {
        given.clone().zip(open).for_each(|(argument, at)| sources[at] = Source::Argument(argument));
    } else {
        return None;
    }

    for (argument, keyword) in (given.end..).zip(&shape.keywords) {
        if &**keyword == "out" && named("out").is_none() {
            let outs: Vec<usize> = (0..parameters.len()).filter(|&at| parameters[at].is_out()).collect();
            match (shape.kinds[argument], &outs[..]) {
                (NONE, _) => {}
                (_, [at]) => sources[*at] = Source::Argument(argument),
                (kind, [_, ..]) if kind == SEQUENCE | TENSOR => {
                    outs.iter().enumerate().for_each(|(item, &at)| sources[at] = Source::OutItem(argument, item));
                }
                _ => return None,
            }
            continue;
        }
        let by_alias = || ALIASES.iter().find(|(alias, _)| *alias == &**keyword).and_then(|(_, name)| named(name));
        let at = named(keyword).or_else(by_alias)?;
        if std::mem::replace(&mut sources[at], Source::Argument(argument)) != Source::Default {
            return None;
        }
    }

    let mut total = 0;
    for (parameter, source) in parameters.iter().zip(&mut sources) {
        total += match *source {
            Source::Default => parameter.has_default.then_some(0)?,
            // `randint(..., dtype=None)` means its default of int64, not "no dtype".
            Source::Argument(at)
                if shape.kinds[at] == NONE && parameter.base == Base::DType && parameter.has_default =>
            {
                *source = Source::Default;
                0
            }
            Source::Argument(at) => cost(parameter, shape.kinds[at], takes_numbers_as_tensors)?,
            Source::Spread(from, to) => {
                1 + cost(parameter, shape.kinds[from..to].iter().fold(SEQUENCE, |a, b| a | b), false)?
            }
            Source::OutItem(..) => 0,
        };
    }
    Some((sources, total))
}

/// Lists among `arguments` must have been made tuples, which cannot change under the borrow.
#[inline]
pub fn encode<'a>(schema: &Schema, sources: &[Source], arguments: &'a [Value], inputs: &mut Inputs<'a>) -> Result<()> {
    for (parameter, source) in schema.parameters.iter().zip(sources) {
        let base = parameter.base;
        match *source {
            Source::Default => drop(inputs.schema_default()),
            Source::Spread(from, to) => encode_list(parameter, arguments[from..to].iter(), inputs)?,
            Source::Argument(at) => match (&arguments[at], parameter.list) {
                (Value::Tensor(tensor), None) if base == Base::Tensor => drop(inputs.tensor(&tensor.handle)),
                (Value::Tuple(tuple), Some(_)) => encode_list(parameter, tuple.items.iter(), inputs)?,
                (value, Some(length)) if !value.is_none() => {
                    encode_list(parameter, std::iter::repeat_n(value, length), inputs)?
                }
                (value, _) => encode_item(base, value, inputs)?,
            },
            Source::OutItem(at, item) => match &arguments[at] {
                Value::Tuple(tuple) if item < tuple.items.len() => encode_item(base, &tuple.items[item], inputs)?,
                _ => fail!(Type, "`out` has too few tensors"),
            },
        }
    }
    Ok(())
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

/// Taking the number out of a tensor would silently cut its gradient, so PyTorch refuses that.
fn number_in(tensor: &Tensor, base: Base) -> Result<Value> {
    if tensor.handle.requires_grad() || (base != Base::Int && tensor.handle.dim() > 0) {
        fail!(Type, "a number is expected here, not a tensor that has dimensions or requires grad");
    }
    tensor.item()
}

fn encode_number(base: Base, value: &Value, inputs: &mut Inputs) -> Result<()> {
    if base == Base::Tensor {
        inputs.number_as_tensor();
    }
    match (base, value) {
        (Base::Int, _) => inputs.int(value.int()?),
        (Base::Float, _) | (_, Value::Float(_)) => inputs.float(value.float()?),
        (_, Value::Bool(flag)) => inputs.bool(*flag),
        (_, Value::Int(number)) => inputs.int(*number),
        (_, Value::Complex(number)) => inputs.complex(number.re, number.im),
        _ => return value.mismatch("a number"),
    };
    Ok(())
}
