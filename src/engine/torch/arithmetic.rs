//! Python's operators on tensors, as the ATen calls that PyTorch makes for them.

use crate::engine::fault::Result;
use crate::engine::syntax::ir::BinaryOp;
use crate::engine::value::Value;
use crate::engine::vm::{Stacked, Vm};

pub const OPERATORS: usize = 13;

/// The operator, and its in-place form.
fn names(op: BinaryOp) -> (&'static str, Option<&'static str>) {
    match op {
        BinaryOp::Add => ("add", Some("add_")),
        BinaryOp::Sub => ("sub", Some("sub_")),
        BinaryOp::Mult => ("mul", Some("mul_")),
        BinaryOp::Div => ("div", Some("div_")),
        BinaryOp::FloorDiv => ("floor_divide", Some("floor_divide_")),
        BinaryOp::Mod => ("remainder", Some("remainder_")),
        BinaryOp::Pow => ("pow", Some("pow_")),
        BinaryOp::MatMult => ("matmul", None),
        BinaryOp::LShift => ("bitwise_left_shift", Some("bitwise_left_shift_")),
        BinaryOp::RShift => ("bitwise_right_shift", Some("bitwise_right_shift_")),
        BinaryOp::BitAnd => ("bitwise_and", Some("bitwise_and_")),
        BinaryOp::BitOr => ("bitwise_or", Some("bitwise_or_")),
        BinaryOp::BitXor => ("bitwise_xor", Some("bitwise_xor_")),
    }
}

impl Vm {
    /// Returns `None` if an operand is neither a tensor nor a number, so that its own special method can be tried.
    pub fn tensor_binary(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Option<Value>> {
        if !left.is_number_or_tensor() || !right.is_number_or_tensor() {
            return Ok(None);
        }
        let (left, right) = (left.clone(), right.clone());
        let result = match op {
            BinaryOp::Add | BinaryOp::Mult if left.is_number() => self.apply_arithmetic(op, [right, left]),
            BinaryOp::Sub if left.is_number() => self.aten("rsub", [right, left]),
            BinaryOp::Div if left.is_number() => {
                self.aten("reciprocal", [right]).and_then(|inverse| self.aten("mul", [inverse, left]))
            }
            _ => self.apply_arithmetic(op, [left, right]),
        };
        result.map(Some)
    }

    /// The first operand must be a tensor, unless the operator also accepts a number there.
    #[inline(always)]
    pub fn apply_arithmetic(&mut self, op: BinaryOp, [left, right]: [Value; 2]) -> Result<Value> {
        let Some(operator) = self.torch.arithmetic[op as usize] else {
            self.torch.arithmetic[op as usize] = self.torch.find_operator(names(op).0);
            return self.aten(names(op).0, [left, right]);
        };
        self.on_stack(|vm, base| {
            vm.stack.push(left);
            vm.stack.push(right);
            vm.call_operator(operator, Stacked { base, keywords: &[] }, false)
        })
    }

    pub fn tensor_in_place(&mut self, op: BinaryOp, tensor: &Value, operand: &Value) -> Result<Option<Value>> {
        let name = names(op).1.filter(|_| operand.is_number_or_tensor());
        name.map(|name| self.aten(name, [tensor.clone(), operand.clone()])).transpose()
    }
}
