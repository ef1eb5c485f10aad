//! Matches Python arguments to one overload's parameters, by PyTorch's rules.
//!
//! A match depends only on the arguments' kinds and keywords, so it is made once and reused.

use smallvec::SmallVec;

use super::DType;
use super::schema::{Base, Parameter, Schema};
use crate::engine::value::{Str, Value};

/// Other names that PyTorch accepts for a parameter, most of them NumPy's.
const ALIASES: [(&str, &str); 8] = [
    ("input", "self"),
    ("x", "self"),
    ("a", "self"),
    ("x1", "self"),
    ("A", "self"),
    ("x2", "other"),
    ("axis", "dim"),
    ("keepdims", "keepdim"),
];

pub fn alias_target(keyword: &str) -> Option<&'static str> {
    ALIASES.iter().find(|(alias, _)| *alias == keyword).map(|(_, name)| *name)
}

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
    value.with_items(of_items).unwrap_or_else(|| kind_of_item(value))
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

/// The pattern of a call: the kinds of its positional arguments, followed by those of its keyword arguments.
pub struct Shape {
    pub kinds: SmallVec<[Kind; 8]>,
    pub keywords: SmallVec<[Str; 2]>,
    /// The call is `tensor.name(...)`, and that tensor is the first argument.
    pub is_method: bool,
}

impl Shape {
    pub fn has_sequences(&self) -> bool {
        self.kinds.iter().any(|kind| kind & SEQUENCE != 0)
    }

    pub fn has_only_tensors(&self) -> bool {
        self.keywords.is_empty() && self.kinds.iter().all(|kind| *kind == TENSOR)
    }

    #[inline(never)]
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
    /// An argument that is a tensor, for a parameter that is one.
    Tensor(usize),
    /// The arguments in this range form one list, as in `view(2, 3)`.
    Spread(usize, usize),
    /// An item of `out=(values, indices)`.
    OutItem(usize, usize),
}

/// The cost of converting an argument for a parameter: 0 for an exact match, and `None` if it is impossible.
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
        let at = named(keyword).or_else(|| named(alias_target(keyword)?))?;
        if std::mem::replace(&mut sources[at], Source::Argument(argument)) != Source::Default {
            return None;
        }
    }

    let mut total = 0;
    for (parameter, source) in parameters.iter().zip(&mut sources) {
        total += match *source {
            Source::Default => parameter.default.as_ref().map(|_| 0)?,
            // `randint(..., dtype=None)` means its default of int64, not "no dtype".
            Source::Argument(at)
                if shape.kinds[at] == NONE && parameter.base == Base::DType && parameter.default.is_some() =>
            {
                *source = Source::Default;
                0
            }
            Source::Argument(at) | Source::Tensor(at) => {
                if shape.kinds[at] == TENSOR && parameter.base == Base::Tensor {
                    *source = Source::Tensor(at);
                }
                cost(parameter, shape.kinds[at], takes_numbers_as_tensors)?
            }
            Source::Spread(from, to) => {
                1 + cost(parameter, shape.kinds[from..to].iter().fold(SEQUENCE, |a, b| a | b), false)?
            }
            Source::OutItem(..) => 0,
        };
    }
    Some((sources, total))
}
