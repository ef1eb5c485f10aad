//! Matches a call's arguments to the parameters of a function written in Python.

use super::args::unknown_keyword;
use super::frame::Frame;
use super::{Args, Stacked, Vm};
use crate::engine::fault::{FaultKind, Result};
use crate::engine::syntax::ir::FunctionCode;
use crate::engine::value::{Dict, Function, Key, Map, Value};

impl Vm {
    /// Turns the arguments into the function's frame.
    #[inline]
    pub(super) fn enter(&mut self, function: &Function, given: Stacked) -> Result<Frame> {
        let (code, frame) = (&*function.code, Frame { base: given.base, module: function.module });
        let count = self.stack.len() - given.base;
        if given.keywords.is_empty() && count <= code.positional && !code.takes_rest && !code.takes_keywords {
            self.open(frame, &code.locals, &function.captured);
        } else {
            self.rearrange(function, given, frame)?;
        }
        if count < code.parameters.len() || count > code.positional || !given.keywords.is_empty() {
            fill_defaults(function, &mut self.stack[frame.base..])?;
        }
        Ok(frame)
    }

    #[inline(never)]
    fn rearrange(&mut self, function: &Function, given: Stacked, frame: Frame) -> Result<()> {
        let args = self.take_args(given);
        self.open(frame, &function.code.locals, &function.captured);
        bind(&function.code, args, &mut self.stack[frame.base..])
    }
}

fn bind(code: &FunctionCode, args: Args, slots: &mut [Value]) -> Result<()> {
    let count = args.positional.len();
    if count > code.positional && !code.takes_rest {
        return code.refuse(format!("takes at most {} positional arguments, not {count}", code.positional));
    }
    let mut positional = args.positional.into_iter();
    slots[..code.positional].iter_mut().zip(&mut positional).for_each(|(slot, value)| *slot = value);
    if code.takes_rest {
        slots[code.parameters.len()] = Value::tuple(positional);
    }

    let mut others = Map::default();
    for (name, value) in args.keywords {
        let index = code.parameters.iter().position(|parameter| *parameter == name);
        let is_repeated = match index.filter(|at| *at >= code.positional_only) {
            Some(index) => !matches!(std::mem::replace(&mut slots[index], value), Value::Unset),
            None if code.takes_keywords => others.insert(Key::name(&name), value).is_some(),
            None => return Err(unknown_keyword(&format!("`{}`", code.name), &name, &code.parameters)),
        };
        if is_repeated {
            return code.refuse(format!("is given `{name}` twice"));
        }
    }
    if code.takes_keywords {
        slots[code.parameters.len() + usize::from(code.takes_rest)] = Value::Dict(Dict::new(others));
    }
    Ok(())
}

#[inline(never)]
fn fill_defaults(function: &Function, slots: &mut [Value]) -> Result<()> {
    for (index, (slot, default)) in slots.iter_mut().zip(&function.defaults).enumerate() {
        match (&slot, default) {
            (Value::Unset, Some(default)) => *slot = default.clone(),
            (Value::Unset, None) => {
                return function.code.refuse(format!("is missing its argument `{}`", function.code.parameters[index]));
            }
            _ => {}
        }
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
