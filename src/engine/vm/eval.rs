//! Evaluates expressions.

use std::rc::Rc;

use super::exec::unset;
use super::frame::Frame;
use super::{Args, Iter, Stacked, Vm};
use crate::engine::fault::{Result, fail};
use crate::engine::syntax::ir::{
    Argument, Arguments, BinaryOp, Call, CmpOp, Collection, Element, Expr, ExprKind, Place, Variable,
};
use crate::engine::value::{Dict, Function, Key, Map, Str, Value};

impl Vm {
    /// The most common kinds have their own small functions, which keeps their stack frames cheap. Hot callers inline
    /// this one, because the CPU mispredicts every return to a frame that was open while a kernel ran.
    /// `Fixed` and the uses of `peek` are there for speed too. `scripts/overhead.py --only passes` measures it.
    #[inline(always)]
    pub(super) fn eval_inline(&mut self, expression: &Expr, frame: Frame) -> Result<Value> {
        match &expression.kind {
            ExprKind::Variable(variable, _) => self.eval_variable(expression, variable, frame),
            ExprKind::Constant(value) => Ok(value.clone()),
            ExprKind::Call(call) => self.eval_call(call, expression.place, frame),
            ExprKind::Attribute(object, name) => self.eval_attribute(object, name, expression.place, frame),
            ExprKind::Binary(op, operands) => self.eval_binary(*op, operands, expression.place, frame),
            _ => self.eval_other(expression, frame).map_err(|fault| fault.at(expression.place.span())),
        }
    }

    #[inline(never)]
    pub(super) fn eval(&mut self, expression: &Expr, frame: Frame) -> Result<Value> {
        self.eval_inline(expression, frame)
    }

    /// Like `eval`, but reads a variable without a function call.
    #[inline(always)]
    pub(super) fn operand(&mut self, expression: &Expr, frame: Frame) -> Result<Value> {
        match &expression.kind {
            ExprKind::Variable(variable, _) if let Some(value) = self.load(frame, variable.home) => Ok(value),
            _ => self.eval(expression, frame),
        }
    }

    #[inline(never)]
    pub(super) fn test(&mut self, expression: &Expr, frame: Frame) -> Result<bool> {
        if let ExprKind::Compare(first, rest) = &expression.kind
            && let [(op @ (CmpOp::Is | CmpOp::IsNot), Expr { kind: ExprKind::Constant(Value::None), .. })] = &rest[..]
        {
            let is_none = self.peek(first, frame).map(Value::is_none);
            let is_none = is_none.map_or_else(|| self.eval(first, frame).map(|value| value.is_none()), Ok)?;
            return Ok(is_none == (*op == CmpOp::Is));
        }
        let value = self.operand(expression, frame)?;
        self.truth(&value).map_err(|fault| fault.at(expression.place.span()))
    }

    #[inline(never)]
    fn eval_variable(&mut self, expression: &Expr, variable: &Variable, frame: Frame) -> Result<Value> {
        match (self.load(frame, variable.home), &expression.kind) {
            (Some(value), _) => Ok(value),
            (None, ExprKind::Variable(_, Some(fallback))) => self.eval(fallback, frame),
            (None, _) => Err(unset(variable).at(expression.place.span())),
        }
    }

    #[inline(never)]
    fn eval_attribute(&mut self, object: &Expr, name: &Str, place: Place, frame: Frame) -> Result<Value> {
        if let Some(Value::Instance(instance)) = self.peek(object, frame)
            && let Some(value) = instance.attributes.get_named(name)
        {
            return Ok(value);
        }
        let object = self.operand(object, frame)?;
        self.attribute(&object, name).map_err(|fault| fault.at(place.span()))
    }

    #[inline(never)]
    fn eval_binary(&mut self, op: BinaryOp, [left, right]: &[Expr; 2], place: Place, frame: Frame) -> Result<Value> {
        let (left, right) = (self.operand(left, frame)?, self.operand(right, frame)?);
        self.tracer.move_to(place.line);
        let result = match (left, right) {
            (Value::Tensor(left), Value::Tensor(right)) => {
                self.apply_arithmetic(op, [Value::Tensor(left), Value::Tensor(right)])
            }
            (left, right) => self.binary(op, &left, &right),
        };
        result.map_err(|fault| fault.at(place.span()))
    }

    fn eval_short_circuit(&mut self, stops_at: bool, operands: &[Expr], frame: Frame) -> Result<Value> {
        let (last, others) = operands.split_last().expect("`and` and `or` have operands");
        for operand in others {
            let value = self.eval(operand, frame)?;
            if self.truth(&value)? == stops_at {
                return Ok(value);
            }
        }
        self.eval(last, frame)
    }

    #[inline(never)]
    fn eval_other(&mut self, expression: &Expr, frame: Frame) -> Result<Value> {
        let line = expression.place.line;
        match &expression.kind {
            ExprKind::Constant(_) | ExprKind::Variable(..) | ExprKind::Attribute(..) => self.eval(expression, frame),
            ExprKind::Call(..) | ExprKind::Binary(..) => self.eval(expression, frame),
            ExprKind::Fixed(known, _) if let Some(value) = known.get() => Ok(value.clone()),
            ExprKind::Fixed(known, value) => self.eval(value, frame).map(|value| known.get_or_init(|| value).clone()),
            ExprKind::Item(parts) => {
                let (object, index) = (self.operand(&parts[0], frame)?, self.operand(&parts[1], frame)?);
                self.tracer.move_to(line);
                self.item(&object, &index)
            }
            ExprKind::Conditional(parts) => {
                let branch = if self.test(&parts[0], frame)? { 1 } else { 2 };
                self.eval(&parts[branch], frame)
            }
            ExprKind::ShortCircuit { stops_at, operands } => self.eval_short_circuit(*stops_at, operands, frame),
            ExprKind::Compare(first, rest) => self.eval_comparisons(first, rest, frame),
            ExprKind::Named(variable, value) => {
                let value = self.eval(value, frame)?;
                self.replace(frame, variable.home, Some(value.clone()));
                Ok(value)
            }
            ExprKind::Slice(bounds) => {
                let [start, stop, step] = &**bounds;
                Ok(Value::Slice(Rc::new([self.eval(start, frame)?, self.eval(stop, frame)?, self.eval(step, frame)?])))
            }
            ExprKind::Unary(op, operand) => {
                let operand = self.eval(operand, frame)?;
                self.tracer.move_to(line);
                self.unary(*op, &operand)
            }
            ExprKind::Collection(kind, elements) => {
                let mut items = Vec::with_capacity(elements.len());
                for element in elements {
                    self.eval_element(element, &mut items, frame)?;
                }
                self.collection(*kind, items)
            }
            ExprKind::Dict(entries) => {
                let mut map = Map::default();
                for (key, value) in entries {
                    let key = key.as_ref().map(|key| self.eval(key, frame)).transpose()?;
                    let value = self.eval(value, frame)?;
                    match key {
                        Some(key) => drop(map.insert(Key::new(key)?, value)),
                        None => map.extend(self.entries(value)?),
                    }
                }
                Ok(Value::Dict(Dict::new(map)))
            }
            ExprKind::Comprehension(kind, first_items, code) => {
                let first = self.eval(first_items, frame).and_then(|items| self.iterate(items))?;
                let generator = Iter::generator(code.clone(), frame.module, &self.capture(frame, &code.locals), first);
                let Some(kind) = kind else { return Ok(generator) };
                let items = self.collect(generator)?;
                self.collection(*kind, items)
            }
            ExprKind::Join(parts) => {
                let mut text = String::new();
                for part in parts {
                    text.push_str(self.eval(part, frame)?.str()?);
                }
                Ok(Value::text(&text))
            }
            ExprKind::Format { value, as_repr, spec } => {
                let mut value = self.eval(value, frame)?;
                if *as_repr {
                    value = Value::text(&self.repr(&value)?);
                }
                let text = match spec {
                    Some(spec) => self.eval(spec, frame).and_then(|spec| self.format(&value, spec.str()?))?,
                    None => self.format(&value, "")?,
                };
                Ok(Value::text(&text))
            }
            ExprKind::Function(code, defaults) => {
                let defaults =
                    defaults.iter().map(|value| value.as_ref().map(|value| self.eval(value, frame)).transpose());
                let defaults = defaults.collect::<Result<_>>()?;
                let captured = self.capture(frame, &code.locals);
                Ok(Value::Function(Rc::new(Function { code: code.clone(), defaults, captured, module: frame.module })))
            }
            ExprKind::Class(code) => self.define_class(code, frame),
            ExprKind::Import(name) => self.import(name).map(Value::Module),
        }
    }

    fn eval_element(&mut self, element: &Element, into: &mut impl Extend<Value>, frame: Frame) -> Result<()> {
        let value = self.eval(&element.value, frame)?;
        if element.is_starred {
            into.extend(self.collect(value)?);
        } else {
            into.extend([value]);
        }
        Ok(())
    }

    #[inline(never)]
    fn eval_call(&mut self, call: &Call, place: Place, frame: Frame) -> Result<Value> {
        let line = place.line;
        let result = self.on_stack(|vm, base| {
            let function = vm.eval_callee(&call.callee, frame)?;
            let is_method = vm.stack.len() > base;
            let (values, keywords) = match &call.arguments {
                Arguments::Plain(values, keywords) => (values, keywords),
                Arguments::Unpacked(arguments) => return vm.call_unpacking(&function, arguments, base, line, frame),
            };
            for value in values {
                let value = vm.operand(value, frame)?;
                vm.stack.push(value);
            }
            vm.tracer.move_to(line);
            vm.call_stacked(&function, Stacked { base, keywords }, is_method)
        });
        result.map_err(|fault| fault.at(place.span()))
    }

    /// For a method, pushes its object on the stack instead of allocating a bound method.
    #[inline(always)]
    fn eval_callee(&mut self, callee: &Expr, frame: Frame) -> Result<Value> {
        let (object, name) = match &callee.kind {
            ExprKind::Attribute(object, name) => (self.operand(object, frame)?, name),
            ExprKind::Fixed(known, _) if let Some(value) = known.get() => return Ok(value.clone()),
            _ => return self.eval(callee, frame),
        };
        let member = self.member(&object, name).map_err(|fault| fault.at(callee.place.span()))?;
        let (function, receiver) = member.into_callee(object);
        if let Some(receiver) = receiver {
            self.stack.push(receiver);
        }
        Ok(function)
    }

    #[inline(never)]
    fn call_unpacking(
        &mut self,
        function: &Value,
        arguments: &[Argument],
        base: usize,
        line: u32,
        frame: Frame,
    ) -> Result<Value> {
        let mut args = self.take_args(Stacked { base, keywords: &[] });
        let is_method = !args.positional.is_empty();
        for argument in arguments {
            match argument {
                Argument::Positional(element) => self.eval_element(element, &mut args.positional, frame)?,
                Argument::Keyword(name, value) => args.keywords.push((name.clone(), self.eval(value, frame)?)),
                Argument::Keywords(mapping) => {
                    for (key, value) in self.eval(mapping, frame).and_then(|mapping| self.entries(mapping))? {
                        args.keywords.push((key.value().str()?.clone(), value));
                    }
                }
            }
        }
        self.tracer.move_to(line);
        self.call_as(function, args, is_method)
    }

    fn eval_comparisons(&mut self, first: &Expr, rest: &[(CmpOp, Expr)], frame: Frame) -> Result<Value> {
        let mut left = self.operand(first, frame)?;
        let mut result = Value::Bool(true);
        for (link, (op, right)) in rest.iter().enumerate() {
            if link > 0 && !self.truth(&result)? {
                break;
            }
            let right = self.eval(right, frame)?;
            result = self.compare(*op, &left, &right)?;
            left = right;
        }
        Ok(result)
    }

    pub fn collection(&mut self, kind: Collection, items: Vec<Value>) -> Result<Value> {
        Ok(match kind {
            Collection::List => Value::list(items),
            Collection::Tuple => Value::tuple(items),
            Collection::Set => {
                let entries = items.into_iter().map(|item| Ok((Key::new(item)?, Value::None)));
                Value::Set(Dict::new(entries.collect::<Result<_>>()?))
            }
            Collection::Dict => Value::Dict(Dict::new(self.pairs(items)?)),
        })
    }

    fn pairs(&mut self, items: Vec<Value>) -> Result<Map> {
        let entry = |pair| match <[Value; 2]>::try_from(self.collect(pair)?) {
            Ok([key, value]) => Ok((Key::new(key)?, value)),
            Err(items) => {
                fail!(Value, "each dict entry must be a (key, value) pair, but this one has {} items", items.len())
            }
        };
        items.into_iter().map(entry).collect()
    }

    /// The entries of `dict(source)`, where `source` is a mapping or an iterable of pairs.
    pub fn entries(&mut self, source: Value) -> Result<Map> {
        if let Value::Dict(dict) = &source {
            return Ok(dict.borrow().clone());
        }
        let Some(keys) = self.try_call_named(&source, "keys", Args::default) else {
            return self.collect(source).and_then(|items| self.pairs(items));
        };
        let keys = self.collect(keys?)?;
        keys.into_iter().map(|key| Ok((Key::new(key.clone())?, self.item(&source, &key)?))).collect()
    }
}
