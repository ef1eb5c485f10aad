//! Defines classes and makes their instances.

use std::rc::Rc;

use super::frame::Frame;
use super::{Args, Vm};
use crate::engine::SCENARIO_MODULE;
use crate::engine::fault::{Result, fail};
use crate::engine::syntax::ir::{ClassCode, Home};
use crate::engine::value::{Class, Dict, Instance, Key, Map, Name, Type, Value};

impl Vm {
    pub(super) fn define_class(&mut self, code: &ClassCode, outer: Frame) -> Result<Value> {
        let mut bases = Vec::new();
        for base in &code.bases {
            match self.eval(base, outer)? {
                Value::Class(class) => bases.push(class),
                Value::Type(Type::Object) => {}
                other => fail!(
                    NotImplemented,
                    "the libtorch engine cannot subclass {}; use `--engine python`",
                    self.repr(&other)?
                ),
            }
        }
        let captured = self.capture(outer, &code.locals);
        self.on_stack(|vm, base| {
            let frame = Frame { base, ..outer };
            vm.open(frame, &code.locals, &captured);
            vm.block(&code.body, frame)?;
            let attributes = code.attributes.iter().enumerate();
            let attributes =
                attributes.filter_map(|(slot, name)| Some((Key::name(name), vm.load(frame, Home::Local(slot))?)));
            let (attributes, is_own) = (Dict::new(attributes.collect()), outer.module.name == SCENARIO_MODULE);
            let class = Value::Class(Class::new(code.name.clone(), linearise(&bases)?, attributes, is_own));
            vm.replace(frame, Home::Local(0), Some(class.clone()));
            Ok(class)
        })
    }

    pub(super) fn instantiate(&mut self, class: &Rc<Class>, args: Args) -> Result<Value> {
        let object = match class.find(&Name("__new__")) {
            Some(new) => {
                let copy = Args { positional: args.positional.clone(), keywords: args.keywords.clone() };
                let object = self.call(&new, copy.after(Value::Class(class.clone())))?;
                if !matches!(&object, Value::Instance(instance) if instance.class.descends_from(class)) {
                    return Ok(object);
                }
                object
            }
            None => Instance::blank(class),
        };
        let has_arguments = !args.positional.is_empty() || !args.keywords.is_empty();
        match self.try_call_named(&object, "__init__", || args) {
            Some(result) => drop(result?),
            None if has_arguments && class.find(&Name("__new__")).is_none() => {
                fail!(Type, "`{}` takes no arguments", class.name)
            }
            None => {}
        }
        Ok(object)
    }

    /// Python's `type`.
    pub fn class_of(&mut self, value: &Value) -> Result<Value> {
        Ok(match value {
            Value::Instance(instance) => Value::Class(instance.class.clone()),
            Value::Tensor(tensor) => Value::Class(match &tensor.class {
                Some(class) => class.clone(),
                None => self.tensor_class()?,
            }),
            other => Value::Type(Type::of(other)),
        })
    }
}

/// Python's `issubclass`.
pub fn is_subclass(class: &Value, of: &Value) -> Result<bool> {
    match (class, of) {
        (_, Value::Tuple(any)) => any.items.iter().try_fold(false, |found, of| Ok(found || is_subclass(class, of)?)),
        (Value::Class(class), Value::Class(of)) => Ok(class.descends_from(of)),
        (Value::Type(kind), Value::Type(of)) => Ok(kind.descends_from(*of)),
        (_, Value::Type(of)) => Ok(*of == Type::Object),
        (_, Value::Class(_)) => Ok(false),
        _ => of.mismatch("a type or a tuple of types"),
    }
}

impl Instance {
    pub fn blank(class: &Rc<Class>) -> Value {
        Value::Instance(Rc::new(Instance { class: class.clone(), attributes: Dict::new(Map::default()) }))
    }
}

/// Python's method resolution order (C3): a class comes before its bases, and bases keep their order.
fn linearise(bases: &[Rc<Class>]) -> Result<Vec<Rc<Class>>> {
    let mut lines: Vec<Vec<Rc<Class>>> = bases.iter().map(|base| base.lineage().cloned().collect()).collect();
    lines.push(bases.to_vec());
    let mut order = Vec::new();
    loop {
        lines.retain(|line| !line.is_empty());
        let comes_later =
            |class: &Rc<Class>| lines.iter().any(|line| line[1..].iter().any(|other| Rc::ptr_eq(class, other)));
        let Some(next) = lines.iter().map(|line| &line[0]).find(|class| !comes_later(class)).cloned() else { break };
        lines.iter_mut().for_each(|line| line.retain(|class| !Rc::ptr_eq(class, &next)));
        order.push(next);
    }
    if !lines.is_empty() {
        fail!(Type, "cannot create a consistent method resolution order (MRO) for these base classes");
    }
    Ok(order)
}
