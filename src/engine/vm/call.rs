//! Calls anything callable.

use super::exec::Flow;
use super::{Args, Stacked, Vm, split_keywords};
use crate::engine::builtins;
use crate::engine::fault::{Result, fail};
use crate::engine::value::{Function, Instance, Name, Value};

/// Python's default.
const RECURSION_LIMIT: usize = 1000;

impl Vm {
    pub fn call(&mut self, callee: &Value, args: Args) -> Result<Value> {
        self.call_as(callee, args, false)
    }

    pub(super) fn call_as(&mut self, callee: &Value, args: Args, is_method: bool) -> Result<Value> {
        if let Value::Builtin(builtin) = callee {
            return (builtin.call)(self, args);
        }
        self.make_room(args.positional.len() + args.keywords.len());
        self.on_stack(|vm, base| {
            vm.stack.extend(args.positional);
            let keywords = split_keywords(args.keywords, &mut vm.stack);
            vm.call_stacked(callee, Stacked { base, keywords: &keywords }, is_method)
        })
    }

    /// If `is_method` is set, the first argument is the object whose method is called.
    #[inline]
    pub(super) fn call_stacked(&mut self, callee: &Value, given: Stacked, is_method: bool) -> Result<Value> {
        match callee {
            Value::Operator(operator) => self.call_operator(operator, given, is_method),
            Value::Function(function) => self.call_function(function, given),
            Value::Instance(instance) => self.call_instance(callee, instance, given),
            _ => self.call_other(callee, given),
        }
    }

    #[inline(never)]
    fn call_function(&mut self, function: &Function, given: Stacked) -> Result<Value> {
        let (frame, caller) = (self.enter(function, given)?, self.tracer.line());
        let flow = self.deeper(|vm| vm.block(&function.code.body, frame))?;
        self.tracer.move_to(caller);
        Ok(if let Flow::Return(value) = flow { value } else { Value::None })
    }

    #[inline(never)]
    fn call_instance(&mut self, object: &Value, instance: &Instance, given: Stacked) -> Result<Value> {
        let Some(method) = instance.class.find(&Name("__call__")) else { return self.call_other(object, given) };
        if let Value::Function(function) = &method
            && let Some(name) = &function.code.relays_to
        {
            let (target, receiver) = self.member(object, name)?.into_callee(object.clone());
            // Copies the arguments, because in Python `*args` keeps them alive until the call returns.
            return self.on_stack(|vm, base| {
                let is_method = receiver.map(|receiver| vm.stack.push(receiver)).is_some();
                vm.make_room(base - given.base);
                vm.stack.extend_from_within(given.base..base);
                vm.deeper(|vm| vm.call_stacked(&target, Stacked { base, ..given }, is_method))
            });
        }
        self.stack.insert(given.base, object.clone());
        self.deeper(|vm| vm.call_stacked(&method, given, true))
    }

    #[inline(never)]
    fn call_other(&mut self, callee: &Value, given: Stacked) -> Result<Value> {
        let args = self.take_args(given);
        match callee {
            Value::Builtin(builtin) => (builtin.call)(self, args),
            Value::Method(method) => self.call_as(&method.0, args.after(method.1.clone()), true),
            Value::Class(class) => self.instantiate(class, args),
            Value::Type(kind) => builtins::construct(self, *kind, args),
            _ => fail!(Type, "this {} cannot be called", callee.type_name()),
        }
    }

    #[inline]
    pub fn take_args(&mut self, given: Stacked) -> Args {
        let (mut args, named) = (Args::default(), self.stack.len() - given.keywords.len());
        args.positional.reserve_exact(named - given.base);
        let mut values = self.stack.drain(given.base..);
        values.by_ref().take(named - given.base).for_each(|value| args.positional.push(value));
        given.keywords.iter().zip(values).for_each(|(keyword, value)| args.keywords.push((keyword.clone(), value)));
        args
    }

    /// Calls a method of an instance's class, if `object` is an instance and has it.
    pub fn try_call_named(&mut self, object: &Value, name: &str, args: impl FnOnce() -> Args) -> Option<Result<Value>> {
        let Value::Instance(instance) = object else { return None };
        let method = instance.class.find(&Name(name))?;
        Some(self.deeper(|vm| vm.call_as(&method, args().after(object.clone()), true)))
    }

    pub fn call_named(&mut self, object: &Value, name: &str, args: Args) -> Result<Value> {
        self.try_call_named(object, name, || args)
            .unwrap_or_else(|| fail!(Type, "this {} has no method `{name}`", object.type_name()))
    }

    /// Runs `run` one level deeper, and fails if the scenario has recursed too far.
    #[inline]
    pub fn deeper<T>(&mut self, run: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        // A special method counts here and again as a function, hence twice Python's limit.
        if self.call_depth >= 2 * RECURSION_LIMIT {
            fail!(Runtime, "maximum recursion depth exceeded");
        }
        self.call_depth += 1;
        let result = run(self);
        self.call_depth -= 1;
        result
    }
}
