//! Runs statements.

use super::frame::Frame;
use super::{Args, Vm};
use crate::engine::fault::{Fault, FaultKind, Result, fail};
use crate::engine::syntax::ir::{BinaryOp, Expr, Stmt, StmtKind, Target, Variable};
use crate::engine::value::{Module, Type, Value, cycles};

pub(super) enum Flow {
    Next,
    Break,
    Continue,
    Return(Value),
}

impl Vm {
    pub fn run_module(&mut self, block: &[Stmt], module: &'static Module) -> Result<()> {
        self.make_room(0);
        self.block(block, Frame { base: self.stack.len(), module }).map(drop)
    }

    pub(super) fn block(&mut self, block: &[Stmt], frame: Frame) -> Result<Flow> {
        for statement in block {
            let line = statement.place.line;
            self.tracer.begin_statement(line);
            let flow = self.statement(statement, frame);
            self.tracer.end_statement(line);
            match flow {
                Ok(Flow::Next) => {}
                Ok(flow) => return Ok(flow),
                Err(fault) => return Err(fault.at(statement.place.span())),
            }
        }
        Ok(Flow::Next)
    }

    /// Runs the most common statements. Keeping them apart from the rest keeps their code in the CPU's cache.
    #[inline(always)]
    fn statement(&mut self, statement: &Stmt, frame: Frame) -> Result<Flow> {
        match &statement.kind {
            StmtKind::Expr(expression) => drop(self.eval_inline(expression, frame)?),
            StmtKind::Assign(targets, expression) if let [Target::Variable(variable)] = &targets[..] => {
                let value = self.eval_inline(expression, frame)?;
                self.replace(frame, variable.home, Some(value));
            }
            StmtKind::If { test, then, otherwise } => {
                let branch = if self.test(test, frame)? { then } else { otherwise };
                return self.block(branch, frame);
            }
            StmtKind::Return(expression) => return self.eval_inline(expression, frame).map(Flow::Return),
            _ => return self.other_statement(statement, frame),
        }
        Ok(Flow::Next)
    }

    #[inline(never)]
    fn other_statement(&mut self, statement: &Stmt, frame: Frame) -> Result<Flow> {
        match &statement.kind {
            StmtKind::Expr(_) | StmtKind::If { .. } | StmtKind::Return(_) => unreachable!("`statement` runs these"),
            StmtKind::Assign(targets, expression) => {
                let value = self.eval(expression, frame)?;
                if let Some((last, others)) = targets.split_last() {
                    for target in others {
                        self.assign(target, value.clone(), frame)?;
                    }
                    self.assign(last, value, frame)?;
                }
            }
            StmtKind::Augment(target, op, operand) => self.augment(target, *op, operand, frame)?,
            StmtKind::Delete(targets) => targets.iter().try_for_each(|target| self.delete(target, frame))?,
            StmtKind::For { target, items, body, otherwise } => {
                let mut items = self.eval(items, frame).and_then(|items| self.iterate_in_place(items))?;
                return self.repeat(statement, body, otherwise, frame, move |vm| {
                    match vm.next_in_place(&mut items)? {
                        Some(item) => vm.assign(target, item, frame).map(|()| true),
                        None => Ok(false),
                    }
                });
            }
            StmtKind::While { test, body, otherwise } => {
                return self.repeat(statement, body, otherwise, frame, |vm| vm.test(test, frame));
            }
            StmtKind::With { context, target, body } => {
                let context = self.eval(context, frame)?;
                let entered = self.call_named(&context, "__enter__", Args::default())?;
                if let Some(target) = target {
                    self.assign(target, entered, frame)?;
                }
                let flow = self.block(body, frame)?;
                self.call_named(&context, "__exit__", [Value::None, Value::None, Value::None].into())?;
                return Ok(flow);
            }
            StmtKind::ImportAll(module) => {
                let module = self.eval(module, frame)?;
                self.import_all(&module, frame.module)?;
            }
            StmtKind::Raise(expression) => {
                return Err(match self.eval(expression, frame)? {
                    Value::Type(Type::Exception(kind)) => kind.because(kind.python_name()),
                    Value::Exception(exception) => exception.0.because(&exception.1),
                    other => return other.mismatch("an exception"),
                });
            }
            StmtKind::Assert(test, message) => {
                if !self.test(test, frame)? {
                    let Some(message) = message else { fail!(Assertion, "assertion failed") };
                    let message = self.eval(message, frame)?;
                    fail!(Assertion, "assertion failed: {}", self.display(&message)?);
                }
            }
            StmtKind::Break => return Ok(Flow::Break),
            StmtKind::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn repeat(
        &mut self,
        head: &Stmt,
        body: &[Stmt],
        otherwise: &[Stmt],
        frame: Frame,
        mut advance: impl FnMut(&mut Vm) -> Result<bool>,
    ) -> Result<Flow> {
        while advance(self)? {
            match self.block(body, frame)? {
                Flow::Break => return Ok(Flow::Next),
                flow @ Flow::Return(_) => return Ok(flow),
                Flow::Next | Flow::Continue => {}
            }
            self.tracer.move_to(head.place.line);
            cycles::collect_when_due();
        }
        drop(advance);
        self.block(otherwise, frame)
    }

    pub(super) fn assign(&mut self, target: &Target, value: Value, frame: Frame) -> Result<()> {
        match target {
            Target::Variable(variable) => drop(self.replace(frame, variable.home, Some(value))),
            Target::Attribute(object, name) => {
                let object = self.eval(object, frame)?;
                self.set_attribute(&object, name, value)?;
            }
            Target::Item(object, index) => {
                let (object, index) = (self.eval(object, frame)?, self.eval(index, frame)?);
                self.set_item(&object, index, value)?;
            }
            Target::Unpack { targets, starred } => {
                let mut items = self.collect(value)?;
                let wanted = targets.len() - usize::from(starred.is_some());
                if items.len() < wanted || (items.len() > wanted && starred.is_none()) {
                    fail!(Value, "cannot unpack {} values into {wanted} targets", items.len());
                }
                if let Some(at) = *starred {
                    let middle = items.drain(at..at + items.len() - wanted).collect();
                    items.insert(at, Value::list(middle));
                }
                for (target, item) in targets.iter().zip(items) {
                    self.assign(target, item, frame)?;
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn augment(&mut self, target: &Target, op: BinaryOp, operand: &Expr, frame: Frame) -> Result<()> {
        let combine = |vm: &mut Vm, old: Value| {
            let operand = vm.eval(operand, frame)?;
            vm.in_place(op, &old, &operand)
        };
        match target {
            Target::Variable(variable) => {
                let old = self.load(frame, variable.home).ok_or_else(|| unset(variable))?;
                let new = combine(self, old)?;
                self.assign(target, new, frame)
            }
            Target::Attribute(object, name) => {
                let object = self.eval(object, frame)?;
                let new = self.attribute(&object, name).and_then(|old| combine(self, old))?;
                self.set_attribute(&object, name, new)
            }
            Target::Item(object, index) => {
                let (object, index) = (self.eval(object, frame)?, self.eval(index, frame)?);
                let new = self.item(&object, &index).and_then(|old| combine(self, old))?;
                self.set_item(&object, index, new)
            }
            Target::Unpack { .. } => fail!(Type, "an augmented assignment such as `+=` can have only one target"),
        }
    }

    #[inline(never)]
    fn delete(&mut self, target: &Target, frame: Frame) -> Result<()> {
        match target {
            Target::Variable(variable) => {
                self.replace(frame, variable.home, None).map(drop).ok_or_else(|| unset(variable))
            }
            Target::Attribute(object, name) => {
                let object = self.eval(object, frame)?;
                self.delete_attribute(&object, name)
            }
            Target::Item(object, index) => {
                let (object, index) = (self.eval(object, frame)?, self.eval(index, frame)?);
                self.delete_item(&object, index)
            }
            Target::Unpack { targets, .. } => targets.iter().try_for_each(|target| self.delete(target, frame)),
        }
    }
}

pub(super) fn unset(variable: &Variable) -> Fault {
    let help = "assign it before this line; if it carries over between steps, give it a first value in `setup`";
    FaultKind::Name.because(format!("`{}` has no value here", variable.name)).help(help.to_owned())
}
