//! Looks at what a case computes, between the steps of a timing pass.

use indexmap::IndexMap;

use super::process::{Worker, unexpected};
use crate::model::{Output, Outputs, RESULT, Role, Stop, Values};
use crate::native::messages::{Reply, Request, Seen};
use crate::recording::thinning::is_due;
use crate::scenario::Variant;

/// A case of up to so many steps is looked at after each. A longer one is at first, and then ever less often.
const MAX_STEPS_IN_FULL: u64 = 512;
const LOOKS_PER_DOUBLING: u64 = 32;
/// A named output's values are kept in so many blocks after the first step and the last, and in so many between them.
const BLOCKS_AT_ENDS: u64 = 4096;
const BLOCKS_BETWEEN: u64 = 4;

pub struct Inspector {
    variables: IndexMap<String, Role>,
    found: IndexMap<String, Output>,
    outputs: Outputs,
}

impl Inspector {
    pub fn new(variant: &Variant) -> Inspector {
        let mut variables = IndexMap::new();
        variables.extend(variant.setup.assigned().into_iter().map(|name| (name, Role::State)));
        variables.extend(variant.step.assigned().into_iter().chain([RESULT.into()]).map(|name| (name, Role::Assigned)));
        variables.extend(variant.outputs.iter().map(|name| (name.clone(), Role::Named)));
        let outputs = Outputs { found: Vec::new(), named: variant.outputs.clone(), tolerance: variant.tolerance };
        Inspector { variables, found: IndexMap::new(), outputs }
    }

    /// Whether to look after this one of `count` readings.
    pub fn is_due(reading: u64, count: u64) -> bool {
        count <= MAX_STEPS_IN_FULL || reading + 1 == count || is_due(reading, LOOKS_PER_DOUBLING)
    }

    pub fn look(&mut self, worker: &mut Worker, iteration: u64, is_last: bool) -> Result<(), Stop> {
        let blocks = if is_last || self.found.is_empty() { BLOCKS_AT_ENDS } else { BLOCKS_BETWEEN };
        // Such as a dataset, which may be large. A NaN that gets into it in place stays there.
        let wanted = Vec::from_iter(self.variables.iter().filter(|(_, role)| is_last || **role != Role::State));
        let variables = wanted.iter().map(|(name, role)| ((*name).clone(), blocks * u64::from(**role == Role::Named)));
        let Reply::Described(all) = worker.ask(&Request::Describe { variables: variables.collect() })? else {
            return Err(unexpected());
        };
        for (&(_, &role), seen) in
            wanted.iter().zip(all).flat_map(|(variable, all)| all.into_iter().map(move |seen| (variable, seen)))
        {
            let Seen { name, dtype, shape, has_nan, has_infinity, block, numbers } = seen;
            let sizes = Some(shape.iter().copied().map(Some).collect());
            let output =
                self.found.entry(name.clone()).or_insert(Output { name, role, shape: sizes, ..Output::default() });
            output.dtypes.insert(dtype);
            let steady =
                |known: Vec<Option<i64>>| known.iter().zip(&shape).map(|(a, b)| a.filter(|a| a == b)).collect();
            output.shape = output.shape.take().filter(|known| known.len() == shape.len()).map(steady);
            output.nan_at = output.nan_at.or(has_nan.then_some(iteration));
            output.infinity_at = output.infinity_at.or(has_infinity.then_some(iteration));
            output.values.extend((role == Role::Named).then_some(Values { iteration, shape, block, numbers }));
        }
        Ok(())
    }

    pub fn finish(self) -> Outputs {
        Outputs { found: self.found.into_values().collect(), ..self.outputs }
    }
}
