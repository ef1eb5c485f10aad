//! Remembers which line of a step last stored into a variable or container, for `held_by`.

use std::cell::Cell;

use super::Value;

thread_local! {
    /// This is 0 except during the steps of the memory pass.
    static CURRENT_LINE: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct StoreMark(Cell<u32>);

impl StoreMark {
    pub fn set_line(line: u32) {
        CURRENT_LINE.set(line);
    }

    #[inline]
    pub fn touch(&self) {
        self.0.set(CURRENT_LINE.get());
    }

    /// Also marks a stored tensor, because the next store to any key overwrites the container's mark.
    pub fn touch_with(&self, stored: &Value) {
        self.touch();
        if let Value::Tensor(tensor) = stored {
            tensor.stored.touch();
        }
    }

    pub fn line(&self) -> Option<u32> {
        Some(self.0.get()).filter(|line| *line != 0)
    }
}
