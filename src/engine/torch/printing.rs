//! Formats a tensor much as PyTorch does, but on one line and without aligning the values.

use std::rc::Rc;

use super::{DType, Layout, Tensor};
use crate::engine::fault::Result;
use crate::engine::value::Value;
use crate::engine::vm::Vm;

/// PyTorch abbreviates a tensor with more items than this. This engine prints only its size.
const MAX_ITEMS_SHOWN: i64 = 1000;

impl Vm {
    pub fn tensor_repr(&mut self, tensor: &Rc<Tensor>) -> Result<String> {
        let (sizes, dtype, layout) = (tensor.sizes()?, tensor.dtype()?, tensor.layout()?);
        let mut parts = vec![if sizes.iter().product::<i64>() <= MAX_ITEMS_SHOWN && layout == Layout::STRIDED {
            let values = self.list_of(tensor)?;
            self.values(&values, are_whole(&values))?
        } else {
            format!("..., size={}", self.repr(&Value::tuple(sizes.into_iter().map(Value::Int)))?)
        }];
        if let Value::Device(device) = tensor.device()?
            && device.type_name() != "cpu"
        {
            parts.push(format!("device='{device}'"));
        }
        if ![DType::FLOAT32, DType::INT64, DType::BOOL, DType::COMPLEX64].contains(&dtype) {
            parts.push(format!("dtype=torch.{}", dtype.name()));
        }
        if layout != Layout::STRIDED {
            parts.push(format!("layout=torch.{}", layout.name()));
        }
        match tensor.grad_fn()? {
            Value::None if tensor.handle.requires_grad() => parts.push("requires_grad=True".into()),
            Value::None => {}
            node => parts.push(format!("grad_fn=<{}>", node.type_name())),
        }
        Ok(format!("tensor({})", parts.join(", ")))
    }

    fn values(&mut self, values: &Value, are_whole: bool) -> Result<String> {
        match values {
            Value::List(list) => {
                let items = list.take().into_iter().map(|item| self.values(&item, are_whole));
                Ok(format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(", ")))
            }
            Value::Float(number) if !number.is_finite() => self.repr(values),
            Value::Float(number) if *number != 0.0 && !(1e-4..1e8).contains(&number.abs()) => {
                self.format(values, ".4e")
            }
            Value::Float(number) if are_whole => Ok(format!("{number}.")),
            Value::Float(number) => Ok(format!("{number:.4}")),
            Value::Complex(number) => Ok(format!("{:.4}{:+.4}j", number.re, number.im)),
            _ => self.repr(values),
        }
    }
}

fn are_whole(values: &Value) -> bool {
    let is_whole = || values.as_float().is_none_or(|number| !number.is_finite() || number.fract() == 0.0);
    values.with_items(|items| items.iter().all(are_whole)).unwrap_or_else(is_whole)
}
