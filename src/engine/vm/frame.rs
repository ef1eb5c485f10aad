//! Where variables live while code runs.

use smallvec::SmallVec;

use crate::engine::syntax::ir::{Home, Locals};
use crate::engine::value::{Cell, Module, Value};

const INLINE_SLOTS: usize = 8;

/// A local turns into a cell, in place, when a closure first captures it.
pub struct Frame {
    pub slots: SmallVec<[Option<Value>; INLINE_SLOTS]>,
    pub module: &'static Module,
}

impl Frame {
    #[inline]
    pub fn new(module: &'static Module, locals: &Locals, captured: &[Value]) -> Frame {
        let mut slots = match locals.count {
            count @ ..=INLINE_SLOTS => SmallVec::from_buf_and_len([const { None }; INLINE_SLOTS], count),
            count => std::iter::repeat_with(|| None).take(count).collect(),
        };
        for ((_, inner), cell) in locals.captures.iter().zip(captured) {
            slots[*inner] = Some(cell.clone());
        }
        Frame { slots, module }
    }

    /// The cells that a frame nested in this one shares with it.
    pub fn capture(&mut self, inner: &Locals) -> Box<[Value]> {
        let share = |&(outer, _): &(usize, usize)| {
            let cell = match self.slots[outer].take() {
                Some(cell @ Value::Cell(_)) => cell,
                value => Value::Cell(Cell::new(value)),
            };
            self.slots[outer].insert(cell).clone()
        };
        inner.captures.iter().map(share).collect()
    }

    #[inline(always)]
    pub fn load(&self, home: Home) -> Option<Value> {
        match home {
            Home::Global(slot) => self.module.load(slot),
            Home::Local(slot) => match &self.slots[slot] {
                Some(Value::Cell(cell)) => cell.borrow().clone(),
                value => value.clone(),
            },
        }
    }

    #[inline]
    pub fn replace(&mut self, home: Home, value: Option<Value>) -> Option<Value> {
        match home {
            Home::Global(slot) => self.module.replace(slot, value),
            Home::Local(slot) => match &mut self.slots[slot] {
                Some(Value::Cell(cell)) => cell.replace(value),
                slot => std::mem::replace(slot, value),
            },
        }
    }
}
