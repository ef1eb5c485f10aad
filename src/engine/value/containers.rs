//! Lists, dicts, tuples and ranges.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use indexmap::{Equivalent, IndexMap};
use rustc_hash::FxBuildHasher;

use super::cycles::{Registration, WeakContainer};
use super::{Name, StoreMark, Str, Value};
use crate::engine::fault::{Result, fail};

/// A container that can be modified, and so can become part of a reference cycle.
pub struct Mutable<T> {
    contents: RefCell<T>,
    pub stored: StoreMark,
    _registration: Registration,
}

impl<T> Mutable<T> {
    fn register(contents: T, weak: fn(std::rc::Weak<Self>) -> WeakContainer) -> Rc<Self> {
        Rc::new_cyclic(|this| Mutable {
            contents: RefCell::new(contents),
            stored: StoreMark::default(),
            _registration: Registration::new(weak(this.clone())),
        })
    }
}

impl<T> Deref for Mutable<T> {
    type Target = RefCell<T>;

    fn deref(&self) -> &RefCell<T> {
        &self.contents
    }
}

pub type Map = IndexMap<Key, Value, FxBuildHasher>;
pub type List = Mutable<Vec<Value>>;
pub type Dict = Mutable<Map>;
pub type Cell = Mutable<Option<Value>>;

impl Cell {
    pub fn new(value: Option<Value>) -> Rc<Cell> {
        Mutable::register(value, WeakContainer::Cell)
    }
}

impl List {
    pub fn new(items: Vec<Value>) -> Rc<List> {
        Mutable::register(items, WeakContainer::List)
    }

    /// Changes a list that will gain `added` items. Its buffer grows and shrinks by an eighth, as
    /// CPython's does: `Vec`'s doubling would put large steps into the heap curve.
    pub fn edit<T>(&self, added: usize, change: impl FnOnce(&mut Vec<Value>) -> T) -> T {
        let with_room = |length: usize| length + length / 8 + 6;
        if added > 0 {
            self.stored.touch();
        }
        let mut items = self.borrow_mut();
        let length = items.len();
        if length + added > items.capacity() {
            items.reserve_exact(with_room(length + added) - length);
        }
        let result = change(&mut items);
        let length = items.len();
        if length < items.capacity() / 2 {
            items.shrink_to(if length == 0 { 0 } else { with_room(length) });
        }
        result
    }
}

impl Dict {
    pub fn new(entries: Map) -> Rc<Dict> {
        Mutable::register(entries, WeakContainer::Dict)
    }

    pub fn get(&self, key: &(impl Hash + Equivalent<Key>)) -> Option<Value> {
        self.borrow().get(key).cloned()
    }

    #[inline]
    pub fn get_named(&self, name: &Str) -> Option<Value> {
        name.look_up(&self.borrow()).map(Value::share)
    }

    pub fn set(&self, key: Key, value: Value) {
        self.stored.touch_with(&value);
        self.borrow_mut().insert(key, value);
    }

    pub fn extend(&self, entries: impl IntoIterator<Item = (Key, Value)>) {
        entries.into_iter().for_each(|(key, value)| self.set(key, value));
    }

    pub fn remove(&self, key: &Key) -> Option<Value> {
        self.borrow_mut().shift_remove(key)
    }

    pub fn keys(&self) -> Vec<Value> {
        self.borrow().keys().map(|key| key.0.clone()).collect()
    }
}

/// A value that can be a dict's key. Tensors and instances are compared by identity.
#[derive(Clone)]
pub struct Key(Value);

impl Key {
    pub fn new(value: Value) -> Result<Key> {
        fn check(value: &Value) -> Result<()> {
            match value {
                Value::List(_) | Value::Dict(_) | Value::Set(_) | Value::Slice(_) => {
                    fail!(
                        Type,
                        "a {} cannot be a dict key or a set member, because it is not hashable",
                        value.type_name()
                    )
                }
                Value::Tuple(tuple) => tuple.items.iter().try_for_each(check),
                _ => Ok(()),
            }
        }
        check(&value)?;
        Ok(Key(value))
    }

    pub fn name(name: &Str) -> Key {
        Key(Value::Str(name.clone()))
    }

    pub fn value(&self) -> &Value {
        &self.0
    }
}

fn hash_value(value: &Value, state: &mut impl Hasher) {
    match value {
        Value::Str(text) => text.hash(state),
        Value::Tuple(tuple) => tuple.items.iter().for_each(|item| hash_value(item, state)),
        // Equal numbers of different types are one key; adding 0.0 makes -0.0 positive.
        _ if value.is_number() => {
            let bits = value.as_complex().map(|number| (number.re + 0.0).to_bits());
            state.write_u64(FxBuildHasher.hash_one(bits.map(u64::swap_bytes)));
        }
        _ => value.identity().hash(state),
    }
}

fn same_key(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Tuple(a), Value::Tuple(b)) => {
            a.items.len() == b.items.len() && a.items.iter().zip(&b.items).all(|(a, b)| same_key(a, b))
        }
        (Value::Int(a), Value::Int(b)) => a == b,
        _ => a.is(b) || (a.is_number() && a.as_complex() == b.as_complex()),
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        hash_value(&self.0, state);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        same_key(&self.0, &other.0)
    }
}

impl Eq for Key {}

impl Equivalent<Key> for Str {
    #[inline]
    fn equivalent(&self, key: &Key) -> bool {
        matches!(&key.0, Value::Str(text) if text == self)
    }
}

impl Equivalent<Key> for Name<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        matches!(&key.0, Value::Str(text) if &**text == self.0)
    }
}

pub struct Tuple {
    pub items: Box<[Value]>,
    pub flavour: Flavour,
}

#[derive(Clone, Copy)]
pub enum Flavour {
    Plain,
    /// `torch.Size`.
    Size,
    /// An operator's results, which are also available as attributes with these names.
    Named(&'static [String]),
}

impl Tuple {
    pub fn with_flavour(items: impl IntoIterator<Item = Value>, flavour: Flavour) -> Value {
        Value::Tuple(Rc::new(Tuple { items: items.into_iter().collect(), flavour }))
    }

    /// A slice or concatenation of a `torch.Size` is a `torch.Size`; that of any other tuple is plain.
    pub fn derive(&self, items: impl IntoIterator<Item = Value>) -> Value {
        Tuple::with_flavour(items, if let Flavour::Size = self.flavour { Flavour::Size } else { Flavour::Plain })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub start: i64,
    pub stop: i64,
    /// Never 0.
    pub step: i64,
}

impl Range {
    pub fn len(&self) -> usize {
        let (span, step) = (i128::from(self.stop) - i128::from(self.start), i128::from(self.step));
        ((span + step - step.signum()) / step).max(0) as usize
    }

    pub fn nth(&self, index: usize) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(index as i64))
    }

    /// The positions that a slice picks from a sequence of this length.
    pub fn of_slice([start, stop, step]: &[Value; 3], length: usize) -> Result<Range> {
        let length = length.min(i64::MAX as usize) as i64;
        let step = if step.is_none() { 1 } else { step.int()? };
        if step == 0 {
            fail!(Value, "a slice's step cannot be zero");
        }
        let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
        let bound = |bound: &Value, default: i64| -> Result<i64> {
            if bound.is_none() {
                return Ok(default);
            }
            let index = bound.int()?;
            Ok((if index < 0 { index + length } else { index }).clamp(lowest, highest))
        };
        let (first, last) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
        Ok(Range { start: bound(start, first)?, stop: bound(stop, last)?, step })
    }

    pub fn positions(self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        (0..self.len()).map(move |index| self.nth(index) as usize)
    }
}
