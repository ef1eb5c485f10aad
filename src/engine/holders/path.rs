//! Paths from a variable into what it holds, such as `loader[*].x`.

use std::fmt;

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use crate::engine::value::{Dict, Key, Module, Name, Str, Value};
use crate::model::Bound;

/// Up to this many keys or items are told apart; more are data, and are taken together.
const MAX_DISTINCT: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Step {
    /// A hidden one is an inner part of a prelude class, such as a deque's list.
    Attribute {
        name: Str,
        is_hidden: bool,
    },
    Key(Str),
    Index(usize),
    /// Every item of a list or set, or every entry of a dict.
    Items,
    Captured(Str),
    Default(Str),
    Receiver,
    /// Every tensor at any depth inside. It is spelled `[*]` after a collection.
    Tensors {
        of_collection: bool,
    },
    Grad,
    GradFn,
}

#[derive(Clone)]
pub struct Path {
    pub variable: Str,
    pub steps: Vec<Step>,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.variable)?;
        self.steps.iter().try_for_each(|step| match step {
            Step::Attribute { is_hidden: true, .. } => Ok(()),
            Step::Attribute { name, .. } if name.starts_with(|c: char| c.is_ascii_digit()) => write!(f, "[{name}]"),
            Step::Attribute { name, .. } => write!(f, ".{name}"),
            Step::Key(key) => write!(f, "['{key}']"),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Items | Step::Tensors { of_collection: true } => f.write_str("[*]"),
            Step::Tensors { .. } => f.write_str(".*"),
            Step::Captured(name) => write!(f, ".<closure {name}>"),
            Step::Default(name) => write!(f, ".<default {name}>"),
            Step::Receiver => f.write_str(".__self__"),
            Step::Grad => f.write_str(".grad"),
            Step::GradFn => f.write_str(".grad_fn"),
        })
    }
}

impl Path {
    pub fn then(&self, step: Step) -> Path {
        Path { variable: self.variable.clone(), steps: self.steps.iter().cloned().chain([step]).collect() }
    }

    /// The values at the variable, then after each step. One met before is left out, so that a
    /// reference back to an owner leads nowhere.
    pub fn levels(&self, globals: &Module) -> Vec<Vec<Value>> {
        let mut seen = FxHashSet::default();
        let mut unseen = |values: Vec<Value>| -> Vec<Value> {
            values.into_iter().filter(|value| value.identity().is_some_and(|address| seen.insert(address))).collect()
        };
        let mut levels = vec![unseen(globals.get(&self.variable).into_iter().collect())];
        for wanted in &self.steps {
            let mut next = Vec::new();
            match (wanted, &levels[levels.len() - 1]) {
                (Step::Tensors { .. }, owners) => next = tensors_inside(owners),
                (_, owners) => owners.iter().for_each(|owner| {
                    for_each_step(owner, &mut |step, child| next.extend((step == *wanted).then_some(child)))
                }),
            }
            levels.push(unseen(next));
        }
        levels
    }

    pub fn values(&self, globals: &Module) -> Vec<Value> {
        self.levels(globals).pop().unwrap_or_default()
    }

    /// The graphs behind all the tensors at or inside this path.
    pub fn history(&self, globals: &Module) -> Path {
        match self.values(globals).first() {
            None | Some(Value::Tensor(_)) => self.then(Step::GradFn),
            Some(owner) => {
                self.then(Step::Tensors { of_collection: !matches!(owner, Value::Instance(_)) }).then(Step::GradFn)
            }
        }
    }

    /// Of the first `deque` on the way, if it has a `maxlen` that it has not reached.
    pub fn bound(&self, globals: &Module) -> Option<Bound> {
        let of_deque = |level: &Vec<Value>| {
            let [Value::Instance(deque)] = &level[..] else { return None };
            let field = |name| deque.attributes.get(&Name(name)).filter(|_| !deque.class.is_scenarios_own);
            let (length, capacity) =
                (field("_items")?.with_items(<[Value]>::len)? as u64, field("maxlen")?.as_int()? as u64);
            (0 < length && length < capacity).then_some(Bound { length, capacity, is_confirmed: false })
        };
        self.levels(globals).iter().find_map(of_deque)
    }

    /// The paths one step longer.
    pub fn extensions(&self, globals: &Module) -> Vec<Path> {
        let mut steps = IndexSet::new();
        for value in self.values(globals) {
            for_each_step(&value, &mut |step, child| steps.extend(child.identity().map(|_| step)));
        }
        // A chain such as `node.previous.previous` says all there is to say in its first link.
        let repeats = |step: &Step| *step != Step::Items && self.steps.last() == Some(step);
        steps.into_iter().filter(|step| !repeats(step)).map(|step| self.then(step)).collect()
    }

    /// The line of a step that stored the growth here: into the first collection on the way that
    /// steps add to, else into the variable, else into the last attribute or key.
    pub fn stored_at(&self, globals: &Module) -> Option<u32> {
        let levels = self.levels(globals);
        let holds_many =
            |at: usize| self.steps.get(at).is_none_or(|step| matches!(step, Step::Items | Step::Tensors { .. }));
        let of_collection = |value: &Value| match value {
            Value::List(list) => list.stored.line(),
            Value::Dict(dict) | Value::Set(dict) => dict.stored.line(),
            _ => None,
        };
        let of_tensor = |value: &Value| value.tensor().ok()?.stored.line();
        let of_owner = |value: &Value| match value {
            Value::Instance(instance) => instance.attributes.stored.line(),
            other => of_collection(other),
        };
        let last = |level: &Vec<Value>, line_of: &dyn Fn(&Value) -> Option<u32>| level.iter().rev().find_map(line_of);
        let mut collections = levels.iter().enumerate().filter(|(at, _)| holds_many(*at));
        collections
            .find_map(|(_, level)| last(level, &of_collection))
            .or_else(|| globals.assigned_at(&self.variable))
            .or_else(|| levels.iter().find_map(|level| last(level, &of_tensor)))
            .or_else(|| levels.iter().rev().find_map(|level| last(level, &of_owner)))
    }
}

fn tensors_inside(owners: &[Value]) -> Vec<Value> {
    let (mut pending, mut seen, mut tensors) = (owners.to_vec(), FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            _ if !value.identity().is_some_and(|address| seen.insert(address)) => {}
            Value::Tensor(_) => tensors.push(value),
            _ => for_each_step(&value, &mut |_, child| pending.push(child)),
        }
    }
    tensors
}

fn for_each_attribute(attributes: &Dict, hides_private: bool, visit: &mut dyn FnMut(Step, Value)) {
    for (key, value) in attributes.borrow().iter() {
        if let Value::Str(name) = key.value() {
            visit(
                Step::Attribute {
                    name: name.clone(),
                    is_hidden: hides_private && name.starts_with('_') && !name.contains("hook"),
                },
                value.clone(),
            );
        }
    }
}

fn for_each_step(value: &Value, visit: &mut dyn FnMut(Step, Value)) {
    match value {
        Value::List(list) => list.borrow().iter().for_each(|item| visit(Step::Items, item.clone())),
        Value::Tuple(tuple) => {
            let step = |index| if tuple.items.len() <= MAX_DISTINCT { Step::Index(index) } else { Step::Items };
            tuple.items.iter().enumerate().for_each(|(index, item)| visit(step(index), item.clone()));
        }
        Value::Dict(dict) | Value::Set(dict) => {
            let entries = dict.borrow();
            let is_record = entries.len() <= MAX_DISTINCT && entries.keys().all(|key: &Key| key.value().str().is_ok());
            for (key, value) in entries.iter() {
                match key.value() {
                    Value::Str(name) if is_record => visit(Step::Key(name.clone()), value.clone()),
                    key => [key, value].into_iter().for_each(|part| visit(Step::Items, part.clone())),
                }
            }
        }
        Value::Instance(instance) => {
            let is_prelude_collection =
                !instance.class.is_scenarios_own && instance.class.find(&Name("__len__")).is_some();
            for_each_attribute(&instance.attributes, is_prelude_collection, visit);
        }
        Value::Class(class) if class.is_scenarios_own => for_each_attribute(&class.attributes, false, visit),
        Value::Function(function) => {
            for (name, cell) in function.code.locals.captured_names.iter().zip(&function.captured) {
                if let Value::Cell(cell) = cell {
                    cell.borrow().iter().for_each(|value| visit(Step::Captured(name.clone()), value.clone()));
                }
            }
            for (name, default) in function.code.parameters.iter().zip(&function.defaults) {
                default.iter().for_each(|value| visit(Step::Default(name.clone()), value.clone()));
            }
        }
        Value::Method(method) => visit(Step::Receiver, method.1.clone()),
        Value::Tensor(tensor) => match tensor.grad_fn() {
            Ok(Value::None) => tensor.ask("grad").into_iter().for_each(|grad| visit(Step::Grad, grad)),
            node => node.into_iter().for_each(|node| visit(Step::GradFn, node)),
        },
        _ => {}
    }
}
