//! Iterators. They are lazy, so that a loop holds no more at once than it would in Python.

use std::cell::RefCell;
use std::rc::Rc;

use super::frame::Frame;
use super::{Args, Vm};
use crate::engine::fault::{Result, fail};
use crate::engine::syntax::ir::GeneratorCode;
use crate::engine::value::{Module, Name, Range, Value};
use crate::scenario::limits::MAX_ITEMS;

pub enum Iter {
    /// An exhausted iterator, which has released what it held.
    Done,
    /// A list, tuple or range, and the next index. Changes to a list are seen during iteration.
    Sequence(Value, usize),
    /// A dict or set, the next position, and the length it must keep.
    Keys(Value, usize, usize),
    /// `object[n]` for each `n` of the range.
    Indexed(Value, Range),
    Enumerate(Value, i64),
    Zip(Vec<Value>),
    /// A function, and an iterator over tuples of its arguments.
    Map(Value, Value),
    Filter(Value, Value),
    Generator(Box<Generator>),
}

pub struct Generator {
    code: Rc<GeneratorCode>,
    module: &'static Module,
    /// Moved to the stack while the generator runs.
    locals: Vec<Value>,
    /// One iterator for each `for` clause that has been entered.
    open: Vec<Value>,
}

impl From<Iter> for Value {
    fn from(iterator: Iter) -> Value {
        Value::Iterator(Rc::new(RefCell::new(iterator)))
    }
}

impl Iter {
    pub(super) fn generator(
        code: Rc<GeneratorCode>,
        module: &'static Module,
        captured: &[Value],
        first: Value,
    ) -> Value {
        let mut locals = vec![Value::Unset; code.locals.count];
        code.locals.fill_captured(&mut locals, captured);
        Iter::Generator(Box::new(Generator { code, module, locals, open: vec![first] })).into()
    }

    pub fn for_each_held(&self, visit: &mut dyn FnMut(&Value)) {
        match self {
            Iter::Done => {}
            Iter::Sequence(value, _) | Iter::Keys(value, ..) | Iter::Indexed(value, _) | Iter::Enumerate(value, _) => {
                visit(value)
            }
            Iter::Zip(values) => values.iter().for_each(visit),
            Iter::Map(function, items) | Iter::Filter(function, items) => [function, items].into_iter().for_each(visit),
            Iter::Generator(generator) => generator.locals.iter().chain(&generator.open).for_each(visit),
        }
    }
}

impl Vm {
    /// Python's `iter`.
    pub fn iterate(&mut self, value: Value) -> Result<Value> {
        Ok(match &value {
            Value::Iterator(_) => value,
            Value::List(_) | Value::Tuple(_) | Value::Range(_) => Iter::Sequence(value, 0).into(),
            Value::Dict(dict) | Value::Set(dict) => {
                let length = dict.borrow().len();
                Iter::Keys(value, 0, length).into()
            }
            Value::Str(text) => {
                Iter::Sequence(Value::tuple(text.chars().map(|c| Value::text(&c.to_string()))), 0).into()
            }
            Value::Tensor(tensor) if tensor.handle.dim() == 0 => fail!(Type, "cannot iterate over a 0-d tensor"),
            Value::Tensor(_) => Iter::Sequence(self.aten("unbind", [value])?, 0).into(),
            Value::Instance(instance) if instance.class.find(&Name("__iter__")).is_some() => {
                match self.call_named(&value, "__iter__", Args::default())? {
                    iterator @ Value::Iterator(_) => iterator,
                    other => return other.mismatch("an iterator from `__iter__`"),
                }
            }
            Value::Instance(instance) if instance.class.find(&Name("__getitem__")).is_some() => {
                let stop = self.length(&value)? as i64;
                Iter::Indexed(value, Range { start: 0, stop, step: 1 }).into()
            }
            _ => fail!(Type, "this {} is not iterable", value.type_name()),
        })
    }

    pub fn next(&mut self, iterator: &Value) -> Result<Option<Value>> {
        let Value::Iterator(iterator) = iterator else { return iterator.mismatch("an iterator") };
        let Ok(mut iterator) = iterator.try_borrow_mut() else { fail!(Value, "this generator is already running") };
        let item = self.deeper(|vm| vm.advance(&mut iterator))?;
        if item.is_none() {
            *iterator = Iter::Done;
        }
        Ok(item)
    }

    /// Starts a `for` loop. A list or tuple is read directly, without allocating an iterator.
    #[inline]
    pub(super) fn iterate_in_place(&mut self, items: Value) -> Result<(Value, usize)> {
        Ok((if matches!(items, Value::List(_) | Value::Tuple(_)) { items } else { self.iterate(items)? }, 0))
    }

    #[inline]
    pub(super) fn next_in_place(&mut self, (items, position): &mut (Value, usize)) -> Result<Option<Value>> {
        *position += 1;
        items.with_items(|items| items.get(*position - 1).cloned()).map_or_else(|| self.next(items), Ok)
    }

    pub fn collect(&mut self, items: Value) -> Result<Vec<Value>> {
        if let Some(items) = items.with_items(<[Value]>::to_vec) {
            return Ok(items);
        }
        if matches!(&items, Value::Range(range) if range.len() > MAX_ITEMS) {
            fail!(Overflow, "a list of this range would exceed the limit of {MAX_ITEMS} items");
        }
        let iterator = self.iterate(items)?;
        let mut collected = std::iter::from_fn(|| self.next(&iterator).transpose()).collect::<Result<Vec<_>>>()?;
        collected.shrink_to_fit();
        Ok(collected)
    }

    /// Whether an item passes the test. The items after the first that does are not read.
    pub fn any_item(&mut self, items: Value, test: impl Fn(&mut Vm, &Value) -> Result<bool>) -> Result<bool> {
        let iterator = self.iterate(items)?;
        while let Some(item) = self.next(&iterator)? {
            if test(self, &item)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn advance(&mut self, iterator: &mut Iter) -> Result<Option<Value>> {
        let step = |position: &mut usize| std::mem::replace(position, *position + 1);
        Ok(match iterator {
            Iter::Done => None,
            Iter::Sequence(Value::Range(range), next) => {
                (*next < range.len()).then(|| Value::Int(range.nth(step(next))))
            }
            Iter::Sequence(items, next) => items.with_items(|items| items.get(step(next)).cloned()).flatten(),
            Iter::Keys(Value::Dict(dict) | Value::Set(dict), next, length) if dict.borrow().len() == *length => {
                dict.borrow().get_index(step(next)).map(|(key, _)| key.value().clone())
            }
            Iter::Keys(..) => fail!(Runtime, "a dict or set changed size during iteration"),
            Iter::Indexed(_, range) if range.len() == 0 => None,
            Iter::Indexed(object, range) => {
                let index = Value::Int(range.start);
                range.start += range.step;
                Some(self.item(object, &index)?)
            }
            Iter::Enumerate(items, count) => self.next(items)?.map(|item| {
                *count += 1;
                Value::tuple([Value::Int(*count - 1), item])
            }),
            Iter::Zip(iterators) if iterators.is_empty() => None,
            Iter::Zip(iterators) => {
                let items = iterators.iter().map(|iterator| self.next(iterator));
                items.collect::<Result<Option<Vec<_>>>>()?.map(Value::tuple)
            }
            Iter::Map(function, tuples) => {
                let Some(arguments) = self.next(tuples)? else { return Ok(None) };
                let positional = self.collect(arguments)?.into();
                Some(self.call(function, Args { positional, ..Args::default() })?)
            }
            Iter::Filter(function, items) => loop {
                let Some(item) = self.next(items)? else { break None };
                let test = if function.is_none() { item.clone() } else { self.call(function, [item.clone()].into())? };
                if self.truth(&test)? {
                    break Some(item);
                }
            },
            Iter::Generator(generator) => self.resume(generator)?,
        })
    }

    fn resume(&mut self, Generator { code, module, locals, open }: &mut Generator) -> Result<Option<Value>> {
        let frame = Frame { base: self.stack.len(), module };
        self.make_room(locals.len());
        self.stack.append(locals);
        let item = self.generate(code, open, frame);
        locals.extend(self.stack.drain(frame.base..));
        item
    }

    fn generate(&mut self, code: &GeneratorCode, open: &mut Vec<Value>, frame: Frame) -> Result<Option<Value>> {
        'items: while let Some(iterator) = open.last() {
            let Some(item) = self.next(iterator)? else {
                open.pop();
                continue;
            };
            let clause = &code.clauses[open.len() - 1];
            self.assign(&clause.target, item, frame)?;
            for condition in &clause.conditions {
                if !self.test(condition, frame)? {
                    continue 'items;
                }
            }
            match code.clauses.get(open.len()).and_then(|inner| inner.items.as_ref()) {
                Some(items) => open.push(self.eval(items, frame).and_then(|items| self.iterate(items))?),
                None => return self.eval(&code.element, frame).map(Some),
            }
        }
        Ok(None)
    }
}
