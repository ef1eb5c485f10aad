//! Storage for variables. All locals share one stack, so a call's arguments become its first locals without being
//! moved.

use super::Vm;
use crate::engine::syntax::ir::{Expr, ExprKind, Home, Locals, Variable};
use crate::engine::value::{Cell, Module, Value};
use crate::native::counter::uncounted;

/// The number of slots kept free above a frame for the arguments of its calls.
const SPARE_SLOTS: usize = 1024;

/// A local turns into a cell, in place, when a closure first captures it.
#[derive(Clone, Copy)]
pub struct Frame {
    /// The stack index of its first local.
    pub base: usize,
    pub module: &'static Module,
}

impl Locals {
    pub(super) fn fill_captured(&self, slots: &mut [Value], captured: &[Value]) {
        for ((_, inner), cell) in self.captures.iter().zip(captured) {
            slots[*inner] = cell.clone();
        }
    }
}

impl Vm {
    /// Passes the current height of the stack to `run`, and afterwards drops everything above that height.
    #[inline(always)]
    pub fn on_stack<T>(&mut self, run: impl FnOnce(&mut Vm, usize) -> T) -> T {
        let base = self.stack.len();
        let result = run(self, base);
        self.drop_from(base);
        result
    }

    #[inline(never)]
    fn drop_from(&mut self, base: usize) {
        self.stack.truncate(base);
    }

    /// The stack never shrinks, so its growth must not count as the scenario's.
    #[inline]
    pub(super) fn make_room(&mut self, slots: usize) {
        #[cold]
        fn grow(stack: &mut Vec<Value>, slots: usize) {
            uncounted(|| stack.reserve(slots));
        }
        if self.stack.capacity() - self.stack.len() < slots + SPARE_SLOTS {
            grow(&mut self.stack, slots + 2 * SPARE_SLOTS);
        }
    }

    /// Opens a frame. The values from `frame.base` to the top of the stack become its first locals.
    #[inline]
    pub(super) fn open(&mut self, frame: Frame, locals: &Locals, captured: &[Value]) {
        self.make_room(locals.count);
        while self.stack.len() < frame.base + locals.count {
            self.stack.push(Value::Unset);
        }
        if !captured.is_empty() {
            locals.fill_captured(&mut self.stack[frame.base..], captured);
        }
    }

    /// The cells that a frame nested in this one shares with it.
    pub(super) fn capture(&mut self, frame: Frame, inner: &Locals) -> Box<[Value]> {
        let share = |&(outer, _): &(usize, usize)| {
            let slot = &mut self.stack[frame.base + outer];
            if !matches!(slot, Value::Cell(_)) {
                *slot = Value::Cell(Cell::new(if_set(std::mem::take(slot))));
            }
            slot.clone()
        };
        inner.captures.iter().map(share).collect()
    }

    #[inline(always)]
    pub(super) fn load(&self, frame: Frame, home: Home) -> Option<Value> {
        match home {
            Home::Global(slot) => frame.module.load(slot),
            Home::Local(slot) => match &self.stack[frame.base + slot] {
                Value::Unset => None,
                Value::Cell(cell) => cell.borrow().clone(),
                value => Some(value.share()),
            },
        }
    }

    /// A local's value without a copy, if that is what `expression` is and no closure shares it.
    #[inline(always)]
    pub(super) fn peek(&self, expression: &Expr, frame: Frame) -> Option<&Value> {
        let ExprKind::Variable(Variable { home: Home::Local(slot), .. }, _) = expression.kind else { return None };
        Some(&self.stack[frame.base + slot]).filter(|value| !matches!(value, Value::Unset | Value::Cell(_)))
    }

    #[inline(always)]
    pub(super) fn replace(&mut self, frame: Frame, home: Home, value: Option<Value>) -> Option<Value> {
        match home {
            Home::Global(slot) => frame.module.replace(slot, value),
            Home::Local(slot) => match &mut self.stack[frame.base + slot] {
                Value::Cell(cell) => cell.replace(value),
                slot => if_set(std::mem::replace(slot, value.unwrap_or(Value::Unset))),
            },
        }
    }
}

#[inline]
fn if_set(value: Value) -> Option<Value> {
    if matches!(value, Value::Unset) { None } else { Some(value) }
}
