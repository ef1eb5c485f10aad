//! How one shape of arguments is passed to the overload that it matched.

use smallvec::SmallVec;

use super::binding::{Shape, Source};
use super::encoding::encode;
use super::schema::{Base, Parameter, Schema};
use super::{DType, Results, Tensor};
use crate::bridge::probe::Callable;
use crate::bridge::wire::{Inputs, Outputs};
use crate::engine::fault::Result;
use crate::engine::tracer::{GraphRole, Tracer};
use crate::engine::value::{Flavour, Tuple, Value};

pub struct Overload {
    pub schema: Schema,
    pub callable: Callable,
    pub result_names: Vec<String>,
}

/// It has its own copy of what each call needs, since the kernels in between empty the caches.
pub struct Plan {
    pub shape: Shape,
    /// The operator's plan before this one.
    pub earlier: Option<&'static Plan>,
    pub has_sequences: bool,
    pub names_device: bool,
    is_in_place: bool,
    name: &'static str,
    callable: Callable,
    sources: SmallVec<[Source; 6]>,
    overload: &'static Overload,
}

impl Plan {
    pub fn new(
        name: &'static str,
        overload: &'static Overload,
        shape: Shape,
        sources: Vec<Source>,
        earlier: Option<&'static Plan>,
    ) -> &'static Plan {
        Box::leak(Box::new(Plan {
            has_sequences: shape.has_sequences(),
            names_device: shape.keywords.iter().any(|keyword| &**keyword == "device"),
            is_in_place: name.ends_with('_'),
            callable: overload.callable,
            shape,
            earlier,
            name,
            sources: sources.into_iter().collect(),
            overload,
        }))
    }

    /// No argument may be a list.
    #[inline(always)]
    pub fn run(&self, arguments: &[Value], is_simulated: bool, tracer: &mut Tracer) -> Result<Value> {
        let (mut inputs, mut outputs) = (Inputs::new(), Outputs::new());
        encode(&self.overload.schema, &self.sources, arguments, &mut inputs)?;
        let tensor = tracer.in_operator(self.name, || {
            let handle = self.callable.call(&inputs, &mut outputs);
            handle.map(|handle| handle.map(|handle| Tensor::result(handle, arguments, is_simulated)))
        })?;
        let Some(tensor) = tensor else {
            return Ok(self.other_result(Results { outputs: outputs.iter_mut(), arguments, is_simulated }, tracer));
        };
        if self.is_in_place {
            tensor.stored.touch();
        }
        tracer.note_graph(|| tensor.handle.requires_grad().then_some(GraphRole::Records));
        Ok(Value::Tensor(tensor))
    }

    /// Any but one tensor.
    #[inline(never)]
    fn other_result(&self, mut results: Results, tracer: &mut Tracer) -> Value {
        let Overload { schema, result_names, .. } = self.overload;
        let result = tracer.in_operator(self.name, || match &schema.results[..] {
            [] => Value::None,
            [only] => typed(results.next(), only),
            all => Tuple::with_flavour(
                all.iter().map(|result| typed(results.next(), result)),
                Flavour::Named(result_names),
            ),
        });
        tracer.note_graph(|| records_graph(&result).then_some(GraphRole::Records));
        result
    }
}

fn records_graph(result: &Value) -> bool {
    let requires_grad = |value: &Value| matches!(value, Value::Tensor(tensor) if tensor.handle.requires_grad());
    result.with_items(|items| items.iter().any(requires_grad)) == Some(true)
}

/// The dispatcher gives a dtype as its number, and every list the same way.
fn typed(value: Value, result: &Parameter) -> Value {
    match (&value, result.base) {
        (Value::Int(number), Base::DType) => Value::DType(DType(*number as i8)),
        (Value::Tuple(tuple), Base::Int) => Value::list(tuple.items.to_vec()),
        _ => value,
    }
}
