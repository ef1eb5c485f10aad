//! Subscripts and lengths.

use std::rc::Rc;

use super::{Args, Vm};
use crate::engine::fault::{Fault, FaultKind, Result, fail};
use crate::engine::value::{Key, Range, Value};

/// Converts an index, which counts from the end if it is negative, to a position.
pub fn position(index: i64, length: usize) -> Result<usize> {
    let from_start = if index < 0 { index.saturating_add_unsigned(length as u64) } else { index };
    match usize::try_from(from_start) {
        Ok(position) if position < length => Ok(position),
        _ => fail!(Index, "index {index} is out of range for {length} items"),
    }
}

fn sliced<T: Clone>(items: &[T], bounds: &[Value; 3]) -> Result<Vec<T>> {
    Ok(Range::of_slice(bounds, items.len())?.positions().map(|at| items[at].clone()).collect())
}

impl Vm {
    pub fn length(&mut self, value: &Value) -> Result<usize> {
        Ok(match value {
            Value::List(list) => list.borrow().len(),
            Value::Tuple(tuple) => tuple.items.len(),
            Value::Dict(dict) | Value::Set(dict) => dict.borrow().len(),
            Value::Str(text) => text.chars().count(),
            Value::Range(range) => range.len(),
            Value::Tensor(tensor) => match tensor.sizes()?.first() {
                Some(length) => *length as usize,
                None => fail!(Type, "a 0-d tensor has no length"),
            },
            _ => self.call_named(value, "__len__", Args::default())?.int()?.max(0) as usize,
        })
    }

    pub fn item(&mut self, object: &Value, index: &Value) -> Result<Value> {
        let pick = |items: &[Value]| Ok(items[position(index.int()?, items.len())?].clone());
        match (object, index) {
            (Value::Tensor(tensor), _) => self.tensor_item(tensor, index),
            (Value::List(list), Value::Slice(bounds)) => sliced(&list.borrow(), bounds).map(Value::list),
            (Value::List(list), _) => pick(&list.borrow()),
            (Value::Tuple(tuple), Value::Slice(bounds)) => Ok(tuple.derive(sliced(&tuple.items, bounds)?)),
            (Value::Tuple(tuple), _) => pick(&tuple.items),
            (Value::Dict(dict), _) => dict.get(&Key::new(index.clone())?).ok_or_else(|| self.missing_key(index)),
            (Value::Range(range), Value::Slice(bounds)) => {
                let part = Range::of_slice(bounds, range.len())?;
                let (start, stop) = (range.nth(part.start as usize), range.nth(part.stop as usize));
                let Some(step) = range.step.checked_mul(part.step) else {
                    fail!(Overflow, "this range's step is too large")
                };
                Ok(Value::Range(Rc::new(Range { start, stop, step })))
            }
            (Value::Range(range), _) => Ok(Value::Int(range.nth(position(index.int()?, range.len())?))),
            (Value::Str(text), _) => {
                let characters: Vec<char> = text.chars().collect();
                let picked = match index {
                    Value::Slice(bounds) => sliced(&characters, bounds)?,
                    _ => vec![characters[position(index.int()?, characters.len())?]],
                };
                Ok(Value::text(&String::from_iter(picked)))
            }
            _ => self
                .try_call_named(object, "__getitem__", || [index.clone()].into())
                .unwrap_or_else(|| fail!(Type, "this {} cannot be indexed", object.type_name())),
        }
    }

    pub fn missing_key(&mut self, key: &Value) -> Fault {
        FaultKind::Key.because(format!("there is no key {}", self.repr(key).unwrap_or_default()))
    }

    pub fn set_item(&mut self, object: &Value, index: Value, value: Value) -> Result<()> {
        match (object, &index) {
            (Value::Tensor(tensor), _) => self.set_tensor_item(tensor, &index, value)?,
            (Value::List(list), Value::Slice(bounds)) => {
                let new = self.collect(value)?;
                let range = Range::of_slice(bounds, list.borrow().len())?;
                if range.step == 1 {
                    let start = range.start as usize;
                    let added = new.len().saturating_sub(range.len());
                    list.edit(added, |items| drop(items.splice(start..start + range.len(), new)));
                } else if range.len() == new.len() {
                    range.positions().zip(new).for_each(|(at, item)| list.borrow_mut()[at] = item);
                } else {
                    fail!(Value, "cannot assign {} items to a slice of {} items", new.len(), range.len());
                }
            }
            (Value::List(list), _) => {
                let at = position(index.int()?, list.borrow().len())?;
                list.stored.touch_with(&value);
                list.borrow_mut()[at] = value;
            }
            (Value::Dict(dict), _) => dict.set(Key::new(index)?, value),
            _ => drop(self.call_named(object, "__setitem__", [index, value].into())?),
        }
        Ok(())
    }

    pub fn delete_item(&mut self, object: &Value, index: Value) -> Result<()> {
        match (object, &index) {
            (Value::List(list), Value::Slice(bounds)) => {
                let mut is_kept = vec![true; list.borrow().len()];
                Range::of_slice(bounds, is_kept.len())?.positions().for_each(|at| is_kept[at] = false);
                let mut is_kept = is_kept.into_iter();
                list.edit(0, |items| items.retain(|_| is_kept.next() == Some(true)));
            }
            (Value::List(list), _) => {
                let at = position(index.int()?, list.borrow().len())?;
                list.edit(0, |items| items.remove(at));
            }
            (Value::Dict(dict), _) => {
                drop(dict.remove(&Key::new(index.clone())?).ok_or_else(|| self.missing_key(&index))?)
            }
            _ => drop(self.call_named(object, "__delitem__", [index].into())?),
        }
        Ok(())
    }
}
