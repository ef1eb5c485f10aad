//! Calls anything callable.

use std::rc::Rc;

use smallvec::SmallVec;

use super::args::unknown_keyword;
use super::exec::Flow;
use super::frame::Frame;
use super::{Args, Vm};
use crate::engine::builtins;
use crate::engine::fault::{FaultKind, Result, fail};
use crate::engine::syntax::ir::FunctionCode;
use crate::engine::value::{Dict, Function, Key, Map, Name, Value};

/// Python's default.
const RECURSION_LIMIT: usize = 1000;

impl Vm {
    pub fn call(&mut self, callee: &Value, mut args: Args) -> Result<Value> {
        match callee {
            Value::Operator(operator) => self.call_operator(operator, &mut args, false),
            Value::Function(function) => self.call_function(function, &mut args),
            Value::Builtin(builtin) => (builtin.call)(self, args),
            Value::Method(method) => self.call_method(&method.0, method.1.clone(), args),
            Value::Class(class) => self.instantiate(class, args),
            Value::Type(kind) => builtins::construct(self, *kind, args),
            _ => self
                .try_call_named(callee, "__call__", || args)
                .unwrap_or_else(|| fail!(Type, "a {} cannot be called", callee.type_name())),
        }
    }

    #[inline]
    pub fn call_method(&mut self, callee: &Value, receiver: Value, args: Args) -> Result<Value> {
        match callee {
            Value::Operator(operator) => self.call_operator(operator, &mut args.after(receiver), true),
            _ => self.call(callee, args.after(receiver)),
        }
    }

    /// Calls a method of an instance's class, if `object` is an instance and has it.
    pub fn try_call_named(&mut self, object: &Value, name: &str, args: impl FnOnce() -> Args) -> Option<Result<Value>> {
        let Value::Instance(instance) = object else { return None };
        let method = instance.class.find(&Name(name))?;
        Some(self.deeper(|vm| vm.call_method(&method, object.clone(), args())))
    }

    pub fn call_named(&mut self, object: &Value, name: &str, args: Args) -> Result<Value> {
        self.try_call_named(object, name, || args)
            .unwrap_or_else(|| fail!(Type, "a {} has no `{name}`", object.type_name()))
    }

    /// Bounds a recursion that a scenario can drive.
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

    pub(super) fn call_function(&mut self, function: &Rc<Function>, args: &mut Args) -> Result<Value> {
        let mut frame = Frame::new(function.module, &function.code.locals, &function.captured);
        bind(function, args, &mut frame.slots)?;
        let caller = self.tracer.line();
        let flow = self.deeper(|vm| vm.block(&function.code.body, &mut frame))?;
        self.tracer.move_to(caller);
        Ok(if let Flow::Return(value) = flow { value } else { Value::None })
    }
}

/// Takes all that `args` holds.
fn bind(function: &Function, args: &mut Args, slots: &mut [Option<Value>]) -> Result<()> {
    let code = &function.code;
    let named = code.parameters.len();

    if args.positional.len() > code.positional && !code.takes_rest {
        return code.refuse(format!(
            "takes at most {} positional arguments, not {}",
            code.positional,
            args.positional.len()
        ));
    }
    let mut positional = args.positional.iter_mut().map(std::mem::take);
    for (slot, value) in slots[..code.positional].iter_mut().zip(&mut positional) {
        *slot = Some(value);
    }
    if code.takes_rest {
        slots[named] = Some(Value::tuple(positional));
    }
    args.positional = SmallVec::new();

    if !args.keywords.is_empty() || code.takes_keywords {
        bind_keywords(code, args, slots)?;
    }

    for (index, slot) in slots[..named].iter_mut().enumerate().filter(|(_, slot)| slot.is_none()) {
        match &function.defaults[index] {
            Some(default) => *slot = Some(default.clone()),
            None => return code.refuse(format!("is missing its argument `{}`", code.parameters[index])),
        }
    }
    Ok(())
}

fn bind_keywords(code: &FunctionCode, args: &mut Args, slots: &mut [Option<Value>]) -> Result<()> {
    let mut others = Map::default();
    for (name, value) in std::mem::take(&mut args.keywords) {
        let earlier = match code
            .parameters
            .iter()
            .position(|parameter| *parameter == name)
            .filter(|at| *at >= code.positional_only)
        {
            Some(index) => slots[index].replace(value),
            None if code.takes_keywords => others.insert(Key::name(&name), value),
            None => return Err(unknown_keyword(&format!("`{}`", code.name), &name, &code.parameters)),
        };
        if earlier.is_some() {
            return code.refuse(format!("is given `{name}` twice"));
        }
    }
    if code.takes_keywords {
        slots[code.parameters.len() + usize::from(code.takes_rest)] = Some(Value::Dict(Dict::new(others)));
    }
    Ok(())
}

impl FunctionCode {
    #[cold]
    fn refuse(&self, what: String) -> Result<()> {
        Err(FaultKind::Type.because(format!("`{}` {what}", self.name)).help(self.usage()))
    }

    pub fn usage(&self) -> String {
        let mut names: Vec<&str> = self.parameters.iter().map(|name| &**name).collect();
        if self.takes_rest || self.positional < names.len() {
            names.insert(self.positional, if self.takes_rest { "*args" } else { "*" });
        }
        names.extend(self.takes_keywords.then_some("**kwargs"));
        format!("its parameters are ({})", names.join(", "))
    }
}
