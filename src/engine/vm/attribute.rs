//! Reads, sets and deletes attributes.

use std::rc::Rc;

use super::{Args, Vm};
use crate::engine::builtins;
use crate::engine::fault::{Fault, FaultKind, Result, fail};
use crate::engine::value::{Class, Descriptor, Dict, Flavour, Key, Str, Type, Value};
use crate::util::diagnostic::did_you_mean;

pub enum Member {
    Plain(Value),
    /// Takes the object it was found on as its first argument.
    Method(Value),
}

impl Member {
    #[inline(always)]
    pub(super) fn into_callee(self, object: Value) -> (Value, Option<Value>) {
        match (self, object) {
            (Member::Plain(value), _) => (value, None),
            (Member::Method(method), Value::Super(parts)) => (method, Some(parts.1.clone())),
            (Member::Method(method), object) => (method, Some(object)),
        }
    }

    #[inline]
    fn into_value(self, object: &Value) -> Value {
        match self {
            Member::Plain(value) => value,
            method => {
                let (method, receiver) = method.into_callee(object.clone());
                Value::method(method, receiver.unwrap_or_default())
            }
        }
    }
}

impl Vm {
    pub fn attribute(&mut self, object: &Value, name: &Str) -> Result<Value> {
        Ok(self.member(object, name)?.into_value(object))
    }

    pub fn find_attribute(&mut self, object: &Value, name: &Str) -> Result<Option<Value>> {
        match self.find_member(object, name) {
            Err(fault) if matches!(fault.kind(), FaultKind::Attribute | FaultKind::MissingOperator) => Ok(None),
            member => Ok(member?.map(|member| member.into_value(object))),
        }
    }

    #[inline]
    pub(super) fn member(&mut self, object: &Value, name: &Str) -> Result<Member> {
        self.find_member(object, name)?.ok_or_else(|| self.no_attribute(object, name))
    }

    fn find_member(&mut self, object: &Value, name: &Str) -> Result<Option<Member>> {
        let found = match object {
            Value::Tensor(tensor) => self.tensor_member(object, tensor, name)?,
            Value::Module(module) => self.module_attribute(module, name)?.map(Member::Plain),
            Value::Instance(instance) => match instance.attributes.get_named(name) {
                Some(value) => Some(Member::Plain(value)),
                None => match instance.class.find(name) {
                    Some(found) => Some(self.through_class(found, &instance.class, object)?),
                    None if &**name == "__dict__" => Some(Member::Plain(Value::Dict(instance.attributes.clone()))),
                    None if name.starts_with("__") => None,
                    None => self
                        .try_call_named(object, "__getattr__", || [Value::Str(name.clone())].into())
                        .transpose()?
                        .map(Member::Plain),
                },
            },
            Value::Class(class) => match class.find(name) {
                Some(found) => Some(Member::Plain(unbound(found, class))),
                None if name.starts_with("__") => None,
                None => self.unbound_tensor_method(class, name)?.map(Member::Plain),
            },
            Value::Super(parts) => self.inherited(&parts.0, &parts.1, name)?,
            Value::Tuple(tuple) if let Flavour::Named(names) = tuple.flavour => {
                names.iter().position(|field| field == &**name).map(|index| Member::Plain(tuple.items[index].clone()))
            }
            _ => None,
        };
        match found {
            Some(member) => Ok(Some(member)),
            None if &**name == "__class__" => self.class_of(object).map(|class| Some(Member::Plain(class))),
            None => Ok(builtins::member(object, name)),
        }
    }

    /// Binds a class attribute that was accessed through an instance.
    pub fn through_class(&mut self, found: Value, class: &Rc<Class>, object: &Value) -> Result<Member> {
        Ok(match &found {
            Value::Function(_) => Member::Method(found),
            Value::Descriptor(descriptor) if let Descriptor::Property { getter, .. } = &**descriptor => {
                Member::Plain(self.call(getter, [object.clone()].into())?)
            }
            _ => Member::Plain(unbound(found, class)),
        })
    }

    #[inline(never)]
    fn inherited(&mut self, after: &Rc<Class>, receiver: &Value, name: &Str) -> Result<Option<Member>> {
        let own = if let Value::Class(_) = receiver { receiver.clone() } else { self.class_of(receiver)? };
        let Value::Class(own) = own else { return Ok(None) };
        let mut later = own.lineage().skip_while(|class| !Rc::ptr_eq(class, after)).skip(1);
        Ok(match later.find_map(|class| class.attributes.get(name)) {
            Some(found) if &**name == "__new__" => Some(Member::Plain(found)),
            Some(found) => Some(self.through_class(found, &own, receiver)?),
            None => builtins::member(&Value::Type(Type::Object), name),
        })
    }

    #[cold]
    fn no_attribute(&self, object: &Value, name: &str) -> Fault {
        let names_in = |dict: &Dict| dict.keys().into_iter().filter_map(|key| Some(key.str().ok()?.to_string()));
        let (owner, known): (String, Vec<String>) = match object {
            Value::Module(module) => {
                (format!("`{}`", module.name), module.names().iter().map(Str::to_string).collect())
            }
            Value::Instance(instance) => {
                let inherited = instance.class.lineage().flat_map(|class| names_in(&class.attributes));
                (format!("this {}", instance.class.name), names_in(&instance.attributes).chain(inherited).collect())
            }
            Value::None => ("None".into(), Vec::new()),
            _ => (
                format!("this {}", object.type_name()),
                builtins::methods_of(Type::of(object)).map(|m| m.name.into()).collect(),
            ),
        };
        FaultKind::Attribute.because(format!("{owner} has no attribute `{name}`")).help(did_you_mean(name, known))
    }

    pub fn set_attribute(&mut self, object: &Value, name: &Str, value: Value) -> Result<()> {
        match object {
            Value::Instance(instance) => {
                if let Some(Value::Descriptor(descriptor)) = instance.class.find(name)
                    && let Descriptor::Property { setter, .. } = &*descriptor
                {
                    let Some(setter) = setter else { fail!(Attribute, "`{name}` is read-only") };
                    return self.call(setter, Args::from([object.clone(), value])).map(drop);
                }
                instance.attributes.set(Key::name(name), value);
            }
            Value::Class(class) => class.set(name, value),
            Value::Module(module) => module.set(name, value),
            Value::Tensor(tensor) => self.set_tensor_attribute(tensor, name, &value)?,
            _ => fail!(Attribute, "cannot set the attribute `{name}` on this {}", object.type_name()),
        }
        Ok(())
    }

    pub fn delete_attribute(&mut self, object: &Value, name: &Str) -> Result<()> {
        let removed = match object {
            Value::Instance(instance) => instance.attributes.remove(&Key::name(name)),
            Value::Class(class) => class.remove(name),
            Value::Tensor(_) if &**name == "grad" => return self.set_attribute(object, name, Value::None),
            _ => None,
        };
        removed.map(drop).ok_or_else(|| self.no_attribute(object, name))
    }
}

/// Binds a class attribute that was accessed through the class itself.
fn unbound(found: Value, class: &Rc<Class>) -> Value {
    let Value::Descriptor(descriptor) = &found else { return found };
    match &**descriptor {
        Descriptor::Static(function) => function.clone(),
        Descriptor::OfClass(function) => Value::method(function.clone(), Value::Class(class.clone())),
        Descriptor::Property { .. } => found,
    }
}
