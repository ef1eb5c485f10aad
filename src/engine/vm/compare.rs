//! Truth, equality, order and membership.

use std::cmp::Ordering;

use super::{Args, Vm};
use crate::engine::fault::{Result, fail};
use crate::engine::syntax::ir::CmpOp;
use crate::engine::value::{Key, Value};

/// The comparison's name as an operator, and the name it has with its operands swapped.
fn names(op: CmpOp) -> (&'static str, &'static str) {
    match op {
        CmpOp::Lt => ("lt", "gt"),
        CmpOp::LtE => ("le", "ge"),
        CmpOp::Gt => ("gt", "lt"),
        CmpOp::GtE => ("ge", "le"),
        CmpOp::NotEq => ("ne", "ne"),
        _ => ("eq", "eq"),
    }
}

fn accepts(op: CmpOp, order: Option<Ordering>) -> bool {
    match op {
        CmpOp::Lt => order.is_some_and(Ordering::is_lt),
        CmpOp::LtE => order.is_some_and(Ordering::is_le),
        CmpOp::Gt => order.is_some_and(Ordering::is_gt),
        CmpOp::GtE => order.is_some_and(Ordering::is_ge),
        CmpOp::NotEq => order != Some(Ordering::Equal),
        _ => order == Some(Ordering::Equal),
    }
}

/// Compares exactly, since converting an integer above 2^53 to a float rounds it.
fn order_exactly(whole: i64, real: f64) -> Option<Ordering> {
    Some((whole as f64).partial_cmp(&real)?.then(i128::from(whole).cmp(&(real as i128))))
}

impl Vm {
    pub fn truth(&mut self, value: &Value) -> Result<bool> {
        Ok(match value {
            Value::None => false,
            Value::Bool(flag) => *flag,
            Value::Int(number) => *number != 0,
            Value::Float(_) | Value::Complex(_) => value.as_complex() != Some(0.0.into()),
            Value::Tensor(_) => matches!(self.aten("is_nonzero", [value.clone()])?, Value::Bool(true)),
            Value::Str(_) | Value::Tuple(_) | Value::List(_) | Value::Dict(_) | Value::Set(_) | Value::Range(_) => {
                self.length(value)? > 0
            }
            _ => {
                let answer =
                    ["__bool__", "__len__"].iter().find_map(|name| self.try_call_named(value, name, Args::default));
                answer.map_or(Ok(1), |answer| answer?.int())? != 0
            }
        })
    }

    pub fn compare(&mut self, op: CmpOp, left: &Value, right: &Value) -> Result<Value> {
        let (name, swapped) = names(op);
        Ok(Value::Bool(match (op, left, right) {
            (CmpOp::Is, ..) => left.is(right),
            (CmpOp::IsNot, ..) => !left.is(right),
            (CmpOp::In, ..) => self.contains(right, left)?,
            (CmpOp::NotIn, ..) => !self.contains(right, left)?,
            (_, Value::Int(a), Value::Int(b)) => accepts(op, Some(a.cmp(b))),
            (_, Value::Str(a), Value::Str(b)) => accepts(op, Some(str::cmp(a, b))),
            (_, Value::Tensor(_), other) if other.is_number_or_tensor() => {
                return self.aten(name, [left.clone(), right.clone()]);
            }
            (_, other, Value::Tensor(_)) if other.is_number_or_tensor() => {
                return self.aten(swapped, [right.clone(), left.clone()]);
            }
            (_, Value::Int(a), Value::Float(b)) => accepts(op, order_exactly(*a, *b)),
            (_, Value::Float(a), Value::Int(b)) => accepts(op, order_exactly(*b, *a).map(Ordering::reverse)),
            _ if let (Some(a), Some(b)) = (left.as_float(), right.as_float()) => accepts(op, a.partial_cmp(&b)),
            (_, Value::List(_), Value::List(_)) | (_, Value::Tuple(_), Value::Tuple(_)) => {
                return self.deeper(|vm| vm.compare_sequences(op, left, right));
            }
            _ => return self.compare_objects(op, left, right),
        }))
    }

    fn compare_sequences(&mut self, op: CmpOp, left: &Value, right: &Value) -> Result<Value> {
        let (left, right) = (self.collect(left.clone())?, self.collect(right.clone())?);
        let asks_equality = matches!(op, CmpOp::Eq | CmpOp::NotEq);
        if !asks_equality || left.len() == right.len() {
            for (a, b) in left.iter().zip(&right) {
                if !self.equal(a, b)? {
                    return if asks_equality { Ok(Value::Bool(op == CmpOp::NotEq)) } else { self.compare(op, a, b) };
                }
            }
        }
        Ok(Value::Bool(accepts(op, Some(left.len().cmp(&right.len())))))
    }

    fn compare_objects(&mut self, op: CmpOp, left: &Value, right: &Value) -> Result<Value> {
        let (name, swapped) = names(op);
        for (object, name, other) in [(left, name, right), (right, swapped, left)] {
            if matches!(object, Value::Instance(_))
                && let Some(result) = self.try_call_named(object, &format!("__{name}__"), || [other.clone()].into())
            {
                return result;
            }
        }
        Ok(Value::Bool(match (op, left, right) {
            (_, Value::Set(a), Value::Set(b)) => {
                let (a, b) = (a.borrow(), b.borrow());
                let shared = a.keys().filter(|key| b.contains_key(*key)).count();
                accepts(op, (shared == a.len().min(b.len())).then(|| a.len().cmp(&b.len())))
            }
            (CmpOp::NotEq, ..) => {
                let equal = self.compare_objects(CmpOp::Eq, left, right)?;
                !self.truth(&equal)?
            }
            (CmpOp::Eq, Value::Dict(a), Value::Dict(b)) => {
                let entries = a.borrow().clone();
                let mut is_equal = entries.len() == b.borrow().len();
                for (key, value) in &entries {
                    is_equal =
                        is_equal && b.get(key).map_or(Ok(false), |other| self.deeper(|vm| vm.equal(value, &other)))?;
                }
                is_equal
            }
            (CmpOp::Eq, Value::Range(a), Value::Range(b)) => a == b,
            (CmpOp::Eq, Value::Slice(a), Value::Slice(b)) => a.iter().zip(&**b).all(|(a, b)| a.is(b)),
            (CmpOp::Eq, ..) => left.is(right) || (left.is_number() && left.as_complex() == right.as_complex()),
            _ => {
                fail!(Type, "`{}` is not supported between {} and {}", op.as_str(), left.type_name(), right.type_name())
            }
        }))
    }

    /// Equality as containers use it: an object always equals itself, without a call to `__eq__`.
    pub fn equal(&mut self, left: &Value, right: &Value) -> Result<bool> {
        Ok(left.is(right) || self.holds(CmpOp::Eq, left, right)?)
    }

    pub fn holds(&mut self, op: CmpOp, left: &Value, right: &Value) -> Result<bool> {
        let result = self.compare(op, left, right)?;
        self.truth(&result)
    }

    fn contains(&mut self, container: &Value, item: &Value) -> Result<bool> {
        let answer = match container {
            Value::Dict(dict) | Value::Set(dict) => return Ok(dict.borrow().contains_key(&Key::new(item.clone())?)),
            Value::Str(text) => return Ok(text.contains(&**item.str()?)),
            Value::Tensor(_) => self.compare(CmpOp::Eq, item, container).and_then(|each| self.aten("any", [each]))?,
            _ if let Some(answer) = self.try_call_named(container, "__contains__", || [item.clone()].into()) => answer?,
            _ => return self.any_item(container.clone(), |vm, candidate| vm.equal(candidate, item)),
        };
        self.truth(&answer)
    }
}
