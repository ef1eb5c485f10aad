//! `tensor[index]`, handed to the same libtorch code that PyTorch's indexing uses.

use smallvec::SmallVec;

use super::data::is_sequence;
use super::encoding::encode_item;
use super::schema::Base;
use super::{DType, Results, Tensor};
use crate::engine::fault::{Result, fail};
use crate::engine::value::Value;
use crate::engine::vm::Vm;
use crate::model::GraphRole;
use crate::native::probe;
use crate::native::wire::{Inputs, Items};

/// As in old NumPy versions, a list shorter than this that holds slices or sequences is treated as a tuple.
const LIST_AS_TUPLE_LIMIT: usize = 32;

impl Vm {
    pub fn tensor_item(&mut self, tensor: &Tensor, index: &Value) -> Result<Value> {
        let indices = self.indices(index)?;
        let mut inputs = Inputs::new();
        encode(tensor, &indices, &mut inputs)?;
        self.tracer.in_operator("aten::index", || {
            Ok(Results::first(probe::call("get_item", &inputs)?, tensor.is_simulated.get()))
        })
    }

    pub fn set_tensor_item(&mut self, tensor: &Tensor, index: &Value, value: Value) -> Result<()> {
        let indices = self.indices(index)?;
        let base = match &value {
            Value::Tensor(_) => Base::Tensor,
            _ if value.is_number() => Base::Scalar,
            _ => fail!(Type, "a tensor's items can be set to a number or a tensor, not to {}", value.type_name()),
        };
        let mut inputs = Inputs::new();
        encode(tensor, &indices, &mut inputs)?;
        encode_item(base, &value, &mut inputs)?;
        self.tracer.in_operator("aten::index_put_", || probe::call("set_item", &inputs))?;
        tensor.stored.touch();
        self.tracer.note_graph(|| tensor.handle.requires_grad().then_some(GraphRole::Records));
        Ok(())
    }

    /// Returns one entry for each indexed dimension, with sequences converted to tensors.
    fn indices(&mut self, index: &Value) -> Result<SmallVec<[Value; 4]>> {
        let is_tuple_like = |items: &[Value]| items.len() < LIST_AS_TUPLE_LIMIT && !items.iter().all(Value::is_number);
        let mut indices: SmallVec<[Value; 4]> = match index {
            Value::Tuple(tuple) => tuple.items.iter().cloned().collect(),
            Value::List(list) if is_tuple_like(&list.borrow()) => list.borrow().iter().cloned().collect(),
            _ => [index.clone()].into_iter().collect(),
        };
        for index in &mut indices {
            if is_sequence(index) {
                let is_mask = self.infer_dtype(index)? == DType::BOOL;
                *index = self.tensor_from(index, Some(if is_mask { DType::BOOL } else { DType::INT64 }))?;
            }
        }
        Ok(indices)
    }
}

fn encode<'a>(tensor: &'a Tensor, indices: &'a [Value], inputs: &mut Inputs<'a>) -> Result<()> {
    inputs.tensor(&tensor.handle).list(Items::Mixed, indices.len());
    for index in indices {
        match index {
            Value::None => inputs.none(),
            Value::Ellipsis => inputs.text("..."),
            Value::Bool(flag) => inputs.bool(*flag),
            Value::Int(position) => inputs.int(*position),
            Value::Tensor(positions) => inputs.tensor(&positions.handle),
            Value::Slice(bounds) => {
                let bound = |at: usize, default: i64| if bounds[at].is_none() { Ok(default) } else { bounds[at].int() };
                inputs.list(Items::Ints, 3).int(bound(0, 0)?).int(bound(1, i64::MAX)?).int(bound(2, 1)?)
            }
            _ => fail!(Type, "{} is not a valid type for a tensor index", index.type_name()),
        };
    }
    Ok(())
}
