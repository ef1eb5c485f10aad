//! The methods of lists, tuples, dicts and sets.

use std::rc::Rc;

use super::builtins;
use crate::engine::fault::{FaultKind, Result, fail};
use crate::engine::syntax::ir::{BinaryOp, CmpOp, Collection};
use crate::engine::value::{Builtin, Dict, Key, List, Value};
use crate::engine::vm::{Args, Vm, position};

fn list(value: &Value) -> Result<&Rc<List>> {
    if let Value::List(list) = value { Ok(list) } else { value.mismatch("a list") }
}

fn dict(value: &Value) -> Result<&Rc<Dict>> {
    if let Value::Dict(dict) | Value::Set(dict) = value { Ok(dict) } else { value.mismatch("a dict or set") }
}

/// Drops the value that a method removed, after the container's borrow has ended, and returns `None`.
fn done<T>(_: T) -> Result<Value> {
    Ok(Value::None)
}

pub const SEQUENCE: &[Builtin] = builtins![
    count(vm, args) => {
        let [this, wanted] = args.exactly(["self", "value"])?;
        let mut count = 0;
        for item in vm.collect(this)? {
            count += i64::from(vm.equal(&item, &wanted)?);
        }
        Ok(Value::Int(count))
    },
    index(vm, args) => {
        let [this, wanted] = args.exactly(["self", "value"])?;
        Ok(Value::Int(index_of(vm, &this, &wanted)? as i64))
    },
];

pub const SIZE: &[Builtin] = builtins![
    numel(vm, args) => vm.collect(args.single()?)?.iter().try_fold(Value::Int(1), |n, size| vm.binary(BinaryOp::Mult, &n, size)),
];

pub const LIST: &[Builtin] = builtins![
    append(_, args) => {
        let [this, item] = args.exactly(["self", "item"])?;
        list(&this)?.edit(1, |items| items.push(item));
        Ok(Value::None)
    },
    clear(_, args) => done(list(&args.single()?)?.take()),
    copy(vm, args) => vm.collect(args.single()?).map(Value::list),
    extend(vm, args) => {
        let [this, added] = args.exactly(["self", "iterable"])?;
        let added = vm.collect(added)?;
        list(&this)?.edit(added.len(), |items| items.extend(added));
        Ok(Value::None)
    },
    insert(_, args) => {
        let [this, index, item] = args.exactly(["self", "index", "item"])?;
        let index = index.int()?;
        list(&this)?.edit(1, |items| {
            let length = items.len() as i64;
            items.insert((if index < 0 { index + length } else { index }).clamp(0, length) as usize, item);
        });
        Ok(Value::None)
    },
    pop(_, args) => {
        let [this, index] = args.bind(["self", "index"], 1)?;
        let index = if index.is_none() { -1 } else { index.int()? };
        list(&this)?.edit(0, |items| Ok(items.remove(position(index, items.len())?)))
    },
    remove(vm, args) => {
        let [this, wanted] = args.exactly(["self", "value"])?;
        let index = index_of(vm, &this, &wanted)?;
        done(vm.delete_item(&this, Value::Int(index as i64))?)
    },
    reverse(_, args) => list(&args.single()?).map(|this| this.borrow_mut().reverse()).and_then(done),
    sort(vm, args) => {
        let [this, key, reverse] = args.bind(["self", "key", "reverse"], 1)?;
        done(list(&this)?.replace(sorted(vm, this.clone(), &key, &reverse)?))
    },
];

pub const DICT_AND_SET: &[Builtin] = builtins![
    clear(_, args) => done(dict(&args.single()?)?.take()),
    copy(_, args) => {
        let this = args.single()?;
        let copy = Dict::new(dict(&this)?.borrow().clone());
        Ok(if let Value::Set(_) = this { Value::Set(copy) } else { Value::Dict(copy) })
    },
];

/// `keys`, `values` and `items` return lists, where Python returns views.
pub const DICT: &[Builtin] = builtins![
    get(_, args) => {
        let [this, key, default] = args.bind(["self", "key", "default"], 2)?;
        Ok(dict(&this)?.get(&Key::new(key)?).unwrap_or(default))
    },
    items(_, args) => {
        let pair = |(key, value): (&Key, &Value)| Value::tuple([key.value().clone(), value.clone()]);
        Ok(Value::list(dict(&args.single()?)?.borrow().iter().map(pair).collect()))
    },
    keys(_, args) => Ok(Value::list(dict(&args.single()?)?.keys())),
    pop(vm, args) => {
        let [this, key, default] = args.optional(["self", "key", "default"], 2)?;
        let key = Key::new(key.unwrap_or_default())?;
        dict(&this.unwrap_or_default())?.remove(&key).or(default).ok_or_else(|| vm.missing_key(key.value()))
    },
    popitem(_, args) => last_entry(args).map(|(key, value)| Value::tuple([key.value().clone(), value])),
    setdefault(_, args) => {
        let [this, key, default] = args.bind(["self", "key", "default"], 2)?;
        let (this, key) = (dict(&this)?, Key::new(key)?);
        Ok(this.get(&key).unwrap_or_else(|| {
            this.set(key, default.clone());
            default
        }))
    },
    update(vm, mut args) => {
        let keywords = std::mem::take(&mut args.keywords).into_iter().map(|(name, value)| (Key::name(&name), value));
        let [this, source] = args.bind(["self", "other"], 1)?;
        let entries = if source.is_none() { Default::default() } else { vm.entries(source)? };
        dict(&this)?.extend(entries.into_iter().chain(keywords));
        Ok(Value::None)
    },
    values(_, args) => Ok(Value::list(dict(&args.single()?)?.borrow().values().cloned().collect())),
];

pub const SET: &[Builtin] = builtins![
    add(_, args) => {
        let [this, item] = args.exactly(["self", "item"])?;
        dict(&this)?.set(Key::new(item)?, Value::None);
        Ok(Value::None)
    },
    difference(vm, args) => with_set(vm, args).and_then(|(a, b)| vm.binary(BinaryOp::Sub, &a, &b)),
    discard(_, args) => {
        let [this, item] = args.exactly(["self", "item"])?;
        done(dict(&this)?.remove(&Key::new(item)?))
    },
    intersection(vm, args) => with_set(vm, args).and_then(|(a, b)| vm.binary(BinaryOp::BitAnd, &a, &b)),
    issubset(vm, args) => with_set(vm, args).and_then(|(a, b)| vm.compare(CmpOp::LtE, &a, &b)),
    issuperset(vm, args) => with_set(vm, args).and_then(|(a, b)| vm.compare(CmpOp::GtE, &a, &b)),
    pop(_, args) => last_entry(args).map(|(key, _)| key.value().clone()),
    remove(vm, args) => {
        let [this, item] = args.exactly(["self", "item"])?;
        dict(&this)?.remove(&Key::new(item.clone())?).ok_or_else(|| vm.missing_key(&item))
    },
    union(vm, args) => with_set(vm, args).and_then(|(a, b)| vm.binary(BinaryOp::BitOr, &a, &b)),
    update(vm, args) => {
        let (this, other) = with_set(vm, args)?;
        dict(&this)?.extend(dict(&other)?.take());
        Ok(Value::None)
    },
];

fn last_entry(args: Args) -> Result<(Key, Value)> {
    let entry = dict(&args.single()?)?.borrow_mut().pop();
    entry.ok_or_else(|| FaultKind::Key.because("cannot pop from an empty dict or set"))
}

/// Returns `self`, and a new set of the argument's items.
fn with_set(vm: &mut Vm, args: Args) -> Result<(Value, Value)> {
    let [this, other] = args.exactly(["self", "other"])?;
    let items = vm.collect(other)?;
    Ok((this, vm.collection(Collection::Set, items)?))
}

fn index_of(vm: &mut Vm, sequence: &Value, wanted: &Value) -> Result<usize> {
    for (index, item) in vm.collect(sequence.clone())?.iter().enumerate() {
        if vm.equal(item, wanted)? {
            return Ok(index);
        }
    }
    fail!(Value, "{} is not in the sequence", vm.repr(wanted)?)
}

pub fn sorted(vm: &mut Vm, items: Value, key: &Value, reverse: &Value) -> Result<Vec<Value>> {
    let mut ranked = Vec::new();
    for item in vm.collect(items)? {
        ranked.push((if key.is_none() { item.clone() } else { vm.call(key, [item.clone()].into())? }, item));
    }
    let precedes = if vm.truth(reverse)? { CmpOp::Gt } else { CmpOp::Lt };
    Ok(merge_sort(vm, ranked, precedes)?.into_iter().map(|(_, item)| item).collect())
}

/// A stable sort. Rust's own cannot take a comparison that fails, and panics unless the order is total, which NaN
/// breaks.
fn merge_sort(vm: &mut Vm, mut ranked: Vec<(Value, Value)>, precedes: CmpOp) -> Result<Vec<(Value, Value)>> {
    if ranked.len() < 2 {
        return Ok(ranked);
    }
    let mut merged = Vec::with_capacity(ranked.len());
    let mut later = merge_sort(vm, ranked.split_off(ranked.len() / 2), precedes)?.into_iter().peekable();
    let mut earlier = merge_sort(vm, ranked, precedes)?.into_iter().peekable();
    while let (Some(a), Some(b)) = (earlier.peek(), later.peek()) {
        merged.extend(if vm.holds(precedes, &b.0, &a.0)? { later.next() } else { earlier.next() });
    }
    merged.extend(earlier.chain(later));
    Ok(merged)
}
