//! A plan records how to pass one pattern of arguments to the overload that it matched.

use smallvec::SmallVec;

use super::binding::{Shape, Source};
use super::encoding::encode;
use super::schema::{Base, Parameter, Schema};
use super::{DType, Results, Tensor};
use crate::engine::fault::Result;
use crate::engine::tracer::Tracer;
use crate::engine::value::{Flavour, Str, Tuple, Value};
use crate::model::GraphRole;
use crate::native::probe::{Callable, TorchError};
use crate::native::wire::{Inputs, Outputs};

pub struct Overload {
    pub schema: Schema,
    pub callable: Callable,
    pub result_names: Vec<String>,
}

/// Holds a copy of all that a call needs, because the kernels evict other data from the CPU's caches.
pub struct Plan {
    shape: Shape,
    /// Set for the most common pattern, which is faster to match: the number of tensors, and whether it is a method
    /// call.
    only_tensors: Option<(usize, bool)>,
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
            only_tensors: shape.has_only_tensors().then_some((shape.kinds.len(), shape.is_method)),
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

    /// The last of `arguments` belong to `keywords`.
    #[inline(always)]
    pub fn fits(&self, arguments: &[Value], keywords: &[Str], is_method: bool) -> bool {
        match self.only_tensors {
            Some(call) => {
                call == (arguments.len(), is_method)
                    && keywords.is_empty()
                    && arguments.iter().all(|argument| matches!(argument, Value::Tensor(_)))
            }
            None => self.shape.fits(arguments, keywords, is_method),
        }
    }

    /// No argument may be a list.
    #[inline(always)]
    pub fn run(&self, arguments: &[Value], is_simulated: bool, tracer: &mut Tracer) -> Result<Value> {
        let (mut inputs, mut outputs) = (Inputs::new(), Outputs::new());
        encode(&self.overload.schema, &self.sources, arguments, &mut inputs)?;
        tracer.begin_operator(self.name);
        let tensor = match self.callable.call(&inputs, &mut outputs) {
            Ok(Some(handle)) => Tensor::result(handle, arguments, is_simulated),
            other => return self.other_result(other.map(|_| outputs), arguments, is_simulated, tracer),
        };
        tracer.end_operator();
        if self.is_in_place {
            tensor.stored.touch();
        }
        tracer.note_graph(|| tensor.handle.requires_grad().then_some(GraphRole::Records));
        Ok(Value::Tensor(tensor))
    }

    /// Handles an error, or any result other than a single tensor.
    #[inline(never)]
    fn other_result(
        &self,
        outputs: std::result::Result<Outputs, TorchError>,
        arguments: &[Value],
        is_simulated: bool,
        tracer: &mut Tracer,
    ) -> Result<Value> {
        let Overload { schema, result_names, .. } = self.overload;
        let mut outputs = outputs.inspect_err(|_| tracer.end_operator())?;
        let mut results = Results { outputs: outputs.iter_mut(), arguments, is_simulated };
        let result = match &schema.results[..] {
            [] => Value::None,
            [only] => typed(results.next(), only),
            all => Tuple::with_flavour(
                all.iter().map(|result| typed(results.next(), result)),
                Flavour::Named(result_names),
            ),
        };
        tracer.end_operator();
        tracer.note_graph(|| records_graph(&result).then_some(GraphRole::Records));
        Ok(result)
    }
}

fn records_graph(result: &Value) -> bool {
    let requires_grad = |value: &Value| matches!(value, Value::Tensor(tensor) if tensor.handle.requires_grad());
    result.with_items(|items| items.iter().any(requires_grad)) == Some(true)
}

/// Restores the Python type, since the dispatcher returns a dtype as a number and every list as a tuple.
fn typed(value: Value, result: &Parameter) -> Value {
    match (&value, result.base) {
        (Value::Int(number), Base::DType) => Value::DType(DType(*number as i8)),
        (Value::Tuple(tuple), Base::Int) => Value::list(tuple.items.to_vec()),
        _ => value,
    }
}
