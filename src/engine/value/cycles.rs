//! Frees objects that only hold each other, as Python's cycle collector does.
//!
//! Reference counting alone would never free them, so a harmless `child.parent = self` would be reported as a leak.
//! Every cycle passes through a list, dict or cell, so those are registered. A collection visits everything reachable
//! from them and counts the references that it finds. An object with a higher reference count than that is held from
//! outside. Whatever such objects cannot reach is garbage.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Cell, Descriptor, Dict, List, Value};
use crate::native::counter::uncounted;

/// CPython collects when containers have grown by this many, or by a quarter once there are more.
const PYTHON_THRESHOLD: usize = 700;
/// Limits the cost of eager collections to this many visited references for each new container.
const WORK_PER_CONTAINER: usize = 20_000;

pub enum WeakContainer {
    List(Weak<List>),
    Dict(Weak<Dict>),
    Cell(Weak<Cell>),
}

#[derive(Default)]
struct Registry {
    slots: Vec<Option<WeakContainer>>,
    free: Vec<usize>,
    /// The fewest containers alive since the last collection.
    floor: usize,
    /// An eager collection starts this far above the floor. The value doubles after each one that frees nothing.
    eager_threshold: usize,
    references_last_seen: usize,
}

impl Registry {
    fn alive(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    fn python_threshold(&self) -> usize {
        PYTHON_THRESHOLD.max(self.floor / 4).max(self.references_last_seen / 16)
    }
}

thread_local! {
    static REGISTRY: RefCell<Registry> = RefCell::default();
}

pub struct Registration(usize);

impl Registration {
    pub fn new(container: WeakContainer) -> Registration {
        REGISTRY.with_borrow_mut(|registry| {
            let slot = registry.free.pop().unwrap_or_else(|| {
                uncounted(|| {
                    registry.slots.push(None);
                    registry.free.reserve(registry.slots.len());
                });
                registry.slots.len() - 1
            });
            registry.slots[slot] = Some(container);
            Registration(slot)
        })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // At a thread's end the registry may have gone first.
        let _ = REGISTRY.try_with(|registry| {
            let mut registry = registry.borrow_mut();
            registry.slots[self.0] = None;
            registry.free.push(self.0);
            registry.floor = registry.floor.min(registry.alive());
        });
    }
}

/// Collects at about the same points as CPython.
pub fn collect_when_due() {
    if REGISTRY.with_borrow(|registry| registry.alive() - registry.floor >= registry.python_threshold()) {
        collect();
    }
}

/// Collects whenever that is cheap, because uncollected garbage would look like growth in a short run.
pub fn collect_eagerly() {
    if REGISTRY.with_borrow(|registry| registry.alive() - registry.floor > registry.eager_threshold) {
        collect();
    }
}

/// Returns the number of objects freed.
pub fn collect() -> usize {
    let (garbage, references) = uncounted(find_garbage);
    garbage.iter().for_each(empty);
    let freed = garbage.len();
    drop(garbage);
    REGISTRY.with_borrow_mut(|registry| {
        registry.floor = registry.alive();
        registry.references_last_seen = references;
        let backoff = if freed > 0 { 0 } else { 2 * registry.eager_threshold + 1 };
        registry.eager_threshold = backoff.max(references / WORK_PER_CONTAINER).min(registry.python_threshold());
    });
    freed
}

/// Drops the contents of a list, dict or cell.
pub fn empty(container: &Value) {
    match container {
        Value::List(list) => drop(list.take()),
        Value::Dict(dict) | Value::Set(dict) => drop(dict.take()),
        Value::Cell(cell) => drop(cell.take()),
        _ => {}
    }
}

/// Returns the unreachable objects, and the number of references visited.
fn find_garbage() -> (Vec<Value>, usize) {
    // Maps an address to its object and the number of references to it from other objects in this map.
    let mut objects: IndexMap<usize, (Value, usize), FxBuildHasher> = IndexMap::default();
    REGISTRY.with_borrow(|registry| {
        let containers = registry.slots.iter().flatten().filter_map(|container| match container {
            WeakContainer::List(list) => list.upgrade().map(Value::List),
            WeakContainer::Dict(dict) => dict.upgrade().map(Value::Dict),
            WeakContainer::Cell(cell) => cell.upgrade().map(Value::Cell),
        });
        objects.extend(containers.filter_map(|value| Some((address_and_count(&value)?.0, (value, 0)))));
    });
    let (mut next, mut references) = (0, 0);
    while let Some((_, (value, _))) = objects.get_index(next) {
        for_each_child(&value.clone(), &mut |child| {
            references += 1;
            if let Some((address, _)) = address_and_count(child) {
                objects.entry(address).or_insert_with(|| (child.clone(), 0)).1 += 1;
            }
        });
        next += 1;
    }

    // The 1 accounts for the reference that `objects` itself holds.
    let is_held_outside =
        |(value, inside): &(Value, usize)| address_and_count(value).is_some_and(|(_, all)| all > inside + 1);
    let mut is_reachable: Vec<bool> = objects.values().map(is_held_outside).collect();
    let mut pending: Vec<usize> = (0..objects.len()).filter(|&index| is_reachable[index]).collect();
    while let Some(index) = pending.pop() {
        for_each_child(&objects[index].0, &mut |child| {
            let index = address_and_count(child).and_then(|(address, _)| objects.get_index_of(&address));
            if let Some(index) = index.filter(|&index| !is_reachable[index]) {
                is_reachable[index] = true;
                pending.push(index);
            }
        });
    }
    let garbage = objects.into_values().zip(is_reachable).filter(|(_, is_reachable)| !is_reachable);
    (garbage.map(|((value, _), _)| value).collect(), references)
}

/// For a value that can hold others: its address and its reference count.
pub fn address_and_count(value: &Value) -> Option<(usize, usize)> {
    fn of<T>(shared: &Rc<T>) -> Option<(usize, usize)> {
        Some((Rc::as_ptr(shared).addr(), Rc::strong_count(shared)))
    }
    match value {
        Value::Tuple(shared) => of(shared),
        Value::List(shared) => of(shared),
        Value::Dict(shared) | Value::Set(shared) => of(shared),
        Value::Slice(shared) => of(shared),
        Value::Iterator(shared) => of(shared),
        Value::Function(shared) => of(shared),
        Value::Method(shared) => of(shared),
        Value::Class(shared) => of(shared),
        Value::Instance(shared) => of(shared),
        Value::Descriptor(shared) => of(shared),
        Value::Super(shared) => of(shared),
        Value::Cell(shared) => of(shared),
        _ => None,
    }
}

/// Skips a container that is currently borrowed. That is safe, since its children then appear to be held from outside.
fn for_each_child(value: &Value, visit: &mut dyn FnMut(&Value)) {
    match value {
        Value::Tuple(tuple) => tuple.items.iter().for_each(visit),
        Value::List(list) => list.try_borrow().iter().flat_map(|items| items.iter()).for_each(visit),
        Value::Dict(dict) | Value::Set(dict) => {
            for (key, value) in dict.try_borrow().iter().flat_map(|entries| entries.iter()) {
                visit(key.value());
                visit(value);
            }
        }
        Value::Slice(bounds) => bounds.iter().for_each(visit),
        Value::Cell(cell) => cell.try_borrow().iter().flat_map(|value| value.iter()).for_each(visit),
        Value::Iterator(iterator) => iterator.try_borrow().iter().for_each(|iterator| iterator.for_each_held(visit)),
        Value::Function(function) => function.defaults.iter().flatten().chain(&function.captured).for_each(visit),
        Value::Method(method) => [&method.0, &method.1].into_iter().for_each(visit),
        Value::Class(class) => {
            class.ancestors.iter().for_each(|ancestor| visit(&Value::Class(ancestor.clone())));
            visit(&Value::Dict(class.attributes.clone()));
        }
        Value::Instance(instance) => {
            visit(&Value::Class(instance.class.clone()));
            visit(&Value::Dict(instance.attributes.clone()));
        }
        Value::Descriptor(descriptor) => match &**descriptor {
            Descriptor::Property { getter, setter } => setter.iter().chain([getter]).for_each(visit),
            Descriptor::Static(function) | Descriptor::OfClass(function) => visit(function),
        },
        Value::Super(parts) => [&Value::Class(parts.0.clone()), &parts.1].into_iter().for_each(visit),
        _ => {}
    }
}
