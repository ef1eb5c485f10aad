//! Python's arithmetic operators, on everything but tensors.

use super::{Args, Vm};
use crate::engine::fault::{Fault, FaultKind, Result, fail};
use crate::engine::syntax::ir::{BinaryOp, UnaryOp};
use crate::engine::value::{Complex64, Dict, Map, Value};
use crate::scenario::limits::MAX_ITEMS;

impl Vm {
    pub fn binary(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Value> {
        let result = match (left, right) {
            (Value::Int(a), Value::Int(b)) => on_ints(op, *a, *b)?,
            (Value::Tensor(_), _) | (_, Value::Tensor(_))
                if let Some(result) = self.tensor_binary(op, left, right)? =>
            {
                Some(result)
            }
            _ if left.is_number() && right.is_number() => on_numbers(op, left, right)?,
            _ => self.on_objects(op, left, right)?,
        };
        result.ok_or_else(|| {
            let (left, right) = (left.type_name(), right.type_name());
            FaultKind::Type.because(format!("`{}` is not supported between {left} and {right}", op.as_str()))
        })
    }

    pub(super) fn in_place(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Value> {
        match (left, op) {
            (Value::Tensor(_), _) if let Some(result) = self.tensor_in_place(op, left, right)? => return Ok(result),
            (Value::List(list), BinaryOp::Add) => {
                let added = self.collect(right.clone())?;
                list.edit(added.len(), |items| items.extend(added));
                return Ok(left.clone());
            }
            _ if let Some(result) = self.try_call_named(left, op.in_place_dunder(), || [right.clone()].into()) => {
                return result;
            }
            _ => {}
        }
        match (left, self.binary(op, left, right)?) {
            (Value::List(old), Value::List(new)) => old.swap(&new),
            (Value::Set(old), Value::Set(new)) | (Value::Dict(old), Value::Dict(new)) => old.swap(&new),
            (_, result) => return Ok(result),
        }
        Ok(left.clone())
    }

    pub(super) fn unary(&mut self, op: UnaryOp, operand: &Value) -> Result<Value> {
        let (operator, dunder) = match op {
            UnaryOp::Not => return Ok(Value::Bool(!self.truth(operand)?)),
            UnaryOp::USub => ("neg", "__neg__"),
            UnaryOp::UAdd => ("positive", "__pos__"),
            UnaryOp::Invert => ("bitwise_not", "__invert__"),
        };
        match (op, operand) {
            (_, Value::Tensor(_)) => self.aten(operator, [operand.clone()]),
            (UnaryOp::Invert, _) if let Some(number) = operand.as_int() => Ok(Value::Int(!number)),
            (UnaryOp::USub, Value::Float(number)) => Ok(Value::Float(-number)),
            (UnaryOp::USub, Value::Complex(number)) => Ok(Value::complex(-**number)),
            (UnaryOp::USub, _) if operand.is_number() => self.binary(BinaryOp::Mult, operand, &Value::Int(-1)),
            (UnaryOp::UAdd, _) if operand.is_number() => self.binary(BinaryOp::Mult, operand, &Value::Int(1)),
            _ => self.call_named(operand, dunder, Args::default()),
        }
    }

    fn on_objects(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Option<Value>> {
        let is_sequence = |value: &Value| matches!(value, Value::List(_) | Value::Tuple(_) | Value::Str(_));
        let own = self.try_call_named(left, op.dunder(), || [right.clone()].into());
        if let Some(result) =
            own.or_else(|| self.try_call_named(right, op.reflected_dunder(), || [left.clone()].into()))
        {
            return result.map(Some);
        }
        Ok(Some(match (op, left, right) {
            (BinaryOp::Add, Value::Str(a), Value::Str(b)) => Value::text(&format!("{a}{b}")),
            (BinaryOp::Add, Value::List(a), Value::List(b)) => Value::list([&a.borrow()[..], &b.borrow()[..]].concat()),
            (BinaryOp::Add, Value::Tuple(a), Value::Tuple(b)) => a.derive(a.items.iter().chain(&b.items).cloned()),
            (BinaryOp::Mult, sequence, count) | (BinaryOp::Mult, count, sequence) if is_sequence(sequence) => {
                let count = count.int()?.max(0) as usize;
                let limit = MAX_ITEMS * if let Value::Str(_) = sequence { size_of::<Value>() } else { 1 };
                if self.length(sequence)?.max(1).saturating_mul(count) > limit {
                    fail!(Overflow, "repeating this sequence {count} times exceeds the limit of {limit} items");
                }
                let repeated =
                    |items: &[Value]| items.iter().cycle().take(items.len() * count).cloned().collect::<Vec<_>>();
                match sequence {
                    Value::Str(text) => Value::text(&text.repeat(count)),
                    Value::List(list) => Value::list(repeated(&list.borrow())),
                    _ => Value::tuple(sequence.with_items(repeated).unwrap_or_default()),
                }
            }
            (BinaryOp::Mod, Value::Str(template), _) => Value::text(&self.percent_format(template, right)?),
            (BinaryOp::BitOr, Value::Dict(a), Value::Dict(b)) => {
                Value::Dict(Dict::new(a.borrow().clone().into_iter().chain(b.borrow().clone()).collect()))
            }
            (_, Value::Set(a), Value::Set(b)) => return Ok(on_sets(op, &a.borrow(), &b.borrow())),
            _ => return Ok(None),
        }))
    }
}

fn on_sets(op: BinaryOp, a: &Map, b: &Map) -> Option<Value> {
    let keeps: fn(bool, bool) -> bool = match op {
        BinaryOp::BitOr => |_, _| true,
        BinaryOp::BitAnd => |in_a, in_b| in_a && in_b,
        BinaryOp::BitXor => |in_a, in_b| in_a != in_b,
        BinaryOp::Sub => |_, in_b| !in_b,
        _ => return None,
    };
    let kept = a.keys().chain(b.keys()).filter(|key| keeps(a.contains_key(*key), b.contains_key(*key)));
    Some(Value::Set(Dict::new(kept.map(|key| (key.clone(), Value::None)).collect())))
}

fn division_by_zero() -> Fault {
    FaultKind::ZeroDivision.because("division by zero")
}

fn on_numbers(op: BinaryOp, left: &Value, right: &Value) -> Result<Option<Value>> {
    if let (Some(a), Some(b)) = (left.as_int(), right.as_int()) {
        let are_bools = matches!((left, right), (Value::Bool(_), Value::Bool(_)));
        let stays_bool = are_bools && matches!(op, BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor);
        return Ok(
            on_ints(op, a, b)?.map(|result| if stays_bool { Value::Bool(result.as_int() == Some(1)) } else { result })
        );
    }
    match (left.as_float(), right.as_float()) {
        (Some(a), Some(b)) => on_floats(op, a, b),
        _ => on_complex(op, left.as_complex().unwrap_or_default(), right.as_complex().unwrap_or_default()),
    }
}

fn on_ints(op: BinaryOp, a: i64, b: i64) -> Result<Option<Value>> {
    // Python rounds a quotient down; Rust rounds it towards zero.
    let rounding_differs = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    let result = match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Sub => a.checked_sub(b),
        BinaryOp::Mult => a.checked_mul(b),
        BinaryOp::FloorDiv | BinaryOp::Mod if b == 0 => return Err(division_by_zero()),
        BinaryOp::FloorDiv => a.checked_div(b).map(|quotient| quotient - i64::from(rounding_differs())),
        BinaryOp::Mod => Some(a.wrapping_rem(b) + if rounding_differs() { b } else { 0 }),
        BinaryOp::Pow if b >= 0 => u32::try_from(b).ok().and_then(|exponent| a.checked_pow(exponent)),
        BinaryOp::Pow | BinaryOp::Div => return on_floats(op, a as f64, b as f64),
        BinaryOp::LShift | BinaryOp::RShift if b < 0 => fail!(Value, "negative shift count"),
        BinaryOp::LShift => i64::try_from(i128::from(a) << b.min(64)).ok(),
        BinaryOp::RShift => Some(a >> b.min(63)),
        BinaryOp::BitAnd => Some(a & b),
        BinaryOp::BitOr => Some(a | b),
        BinaryOp::BitXor => Some(a ^ b),
        BinaryOp::MatMult => return Ok(None),
    };
    match result {
        Some(number) => Ok(Some(Value::Int(number))),
        None => fail!(Overflow, "{a} {} {b} does not fit in the libtorch engine's 64-bit integers", op.as_str()),
    }
}

fn on_floats(op: BinaryOp, a: f64, b: f64) -> Result<Option<Value>> {
    let remainder = || match a % b {
        0.0 => 0f64.copysign(b),
        rest if (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    };
    Ok(Some(Value::Float(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mult => a * b,
        BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod if b == 0.0 => return Err(division_by_zero()),
        BinaryOp::Div => a / b,
        BinaryOp::FloorDiv => ((a - remainder()) / b).round(),
        BinaryOp::Mod => remainder(),
        BinaryOp::Pow if a == 0.0 && b < 0.0 => return Err(division_by_zero()),
        BinaryOp::Pow if a < 0.0 && b.is_finite() && b.fract() != 0.0 => return on_complex(op, a.into(), b.into()),
        BinaryOp::Pow => a.powf(b),
        _ => return Ok(None),
    })))
}

fn on_complex(op: BinaryOp, a: Complex64, b: Complex64) -> Result<Option<Value>> {
    Ok(Some(Value::complex(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mult => a * b,
        BinaryOp::Div if b == 0.0.into() => return Err(division_by_zero()),
        BinaryOp::Div => a / b,
        BinaryOp::Pow if b.im == 0.0 && b.re.fract() == 0.0 && b.re.abs() <= 100.0 => a.powi(b.re as i32),
        BinaryOp::Pow => a.powc(b),
        _ => return Ok(None),
    })))
}
