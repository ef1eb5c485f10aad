//! Calls any ATen operator by name, through libtorch's dispatcher.

use std::cell::{OnceCell, RefCell};

use smallvec::SmallVec;

use super::binding::{self, ALIASES, Shape, Source};
use super::schema::{Base, Parameter, Schema};
use super::{DType, Results, Torch, call};
use crate::bridge::counter::uncounted;
use crate::bridge::probe::{self, Callable};
use crate::bridge::wire::{Inputs, Outputs};
use crate::engine::catalogue::reaches_outside;
use crate::engine::fault::{Fault, FaultKind, Result, fail};
use crate::engine::tracer::GraphRole;
use crate::engine::value::{Flavour, Str, Tuple, Value};
use crate::engine::vm::{Args, Vm, unknown_keyword};

/// For these, PyTorch passes a Python number as a 0-d tensor, which changes what autograd saves.
const TAKE_NUMBERS_AS_TENSORS: [&str; 10] =
    ["add", "sub", "subtract", "mul", "multiply", "div", "divide", "true_divide", "floor_divide", "copy"];
/// PyTorch still takes `x.add_(0.1, y)` for `x.add_(y, alpha=0.1)`, and old reports are full of it.
const LEADING_FACTORS: [(&str, &str); 4] =
    [("add", "alpha"), ("sub", "alpha"), ("addcmul", "value"), ("addcdiv", "value")];
const SIGNATURES_SHOWN: usize = 6;

/// All the overloads of one name. It lives as long as its process.
pub struct Operator {
    /// Such as `aten::add`.
    pub full_name: String,
    is_in_place: bool,
    overloads: OnceCell<Vec<Overload>>,
    plans: RefCell<Vec<(Shape, &'static Plan)>>,
}

struct Overload {
    schema: Schema,
    callable: Callable,
    result_names: Vec<String>,
}

struct Plan {
    overload: &'static Overload,
    sources: Vec<Source>,
}

impl Torch {
    /// An operator that this libtorch or another supported one has.
    pub fn find_operator(&mut self, name: &str) -> Option<&'static Operator> {
        if let Some(operator) = self.operators.get(name) {
            return Some(operator);
        }
        uncounted(|| {
            let operator = Operator {
                full_name: format!("aten::{name}"),
                is_in_place: name.ends_with('_'),
                overloads: OnceCell::new(),
                plans: RefCell::default(),
            };
            if reaches_outside(name) || !(self.catalogue.has_operator(name) || operator.is_available()) {
                return None;
            }
            let operator: &'static Operator = Box::leak(Box::new(operator));
            self.operators.insert(operator.name(), operator);
            Some(operator)
        })
    }
}

impl Operator {
    pub fn name(&self) -> &str {
        &self.full_name["aten::".len()..]
    }

    pub fn is_available(&self) -> bool {
        probe::is_loaded() && !self.overloads().is_empty()
    }

    fn overloads(&self) -> &[Overload] {
        let overload = |text: &Value| {
            let schema = Schema::parse(text.str().ok()?)?;
            let result_names = schema.results.iter().map(|result| result.name.clone()).collect();
            Some(Overload { callable: Callable::find(&schema.name).ok()?, schema, result_names })
        };
        self.overloads.get_or_init(|| {
            uncounted(|| {
                let schemas = call("schemas", Inputs::new().text(&self.full_name)).unwrap_or_default();
                let mut overloads: Vec<_> =
                    schemas.with_items(|texts| texts.iter().filter_map(overload).collect()).unwrap_or_default();
                // Among equal matches the first wins, and the dispatcher's own order is arbitrary.
                overloads.sort_by_key(|overload| (overload.schema.parameters.len(), overload.schema.name.clone()));
                overloads
            })
        })
    }

    /// The last of `arguments` belong to `keywords`.
    #[inline]
    fn plan(
        &'static self,
        arguments: &[Value],
        keywords: &[Str],
        is_method: bool,
        torch: &Torch,
    ) -> Result<&'static Plan> {
        if let Some((_, plan)) =
            self.plans.borrow().iter().find(|(shape, _)| shape.fits(arguments, keywords, is_method))
        {
            return Ok(plan);
        }
        let kinds = arguments.iter().map(binding::kind_of).collect();
        let shape = Shape { kinds, keywords: keywords.into(), is_method };
        self.new_plan(shape).map_err(|shape| self.no_match(&shape, arguments, torch))
    }

    #[cold]
    fn new_plan(&'static self, shape: Shape) -> std::result::Result<&'static Plan, Shape> {
        uncounted(|| {
            let takes_numbers = TAKE_NUMBERS_AS_TENSORS.contains(&self.name().trim_end_matches('_'));
            let matches = self
                .overloads()
                .iter()
                .filter_map(|overload| Some((overload, binding::bind(&overload.schema, &shape, takes_numbers)?)));
            let Some((overload, (sources, _))) = matches.min_by_key(|(_, (_, cost))| *cost) else { return Err(shape) };
            let plan: &'static Plan = Box::leak(Box::new(Plan { overload, sources }));
            // A copy, since the call's own may be counted memory.
            let keywords = shape.keywords.iter().map(|keyword| Str::interned(keyword)).collect();
            self.plans.borrow_mut().push((Shape { kinds: shape.kinds[..].into(), keywords, ..shape }, plan));
            Ok(plan)
        })
    }

    #[cold]
    fn no_match(&self, shape: &Shape, arguments: &[Value], torch: &Torch) -> Fault {
        let name = self.name();
        if self.overloads().is_empty() {
            return FaultKind::MissingOperator.because(format!("libtorch {} has no operator `{name}`", torch.version));
        }
        let parameters = self.overloads().iter().flat_map(|overload| &overload.schema.parameters);
        let mut known: Vec<&str> = parameters.map(|p| if p.is_out() { "out" } else { &p.name }).collect();
        known.sort_unstable();
        known.dedup();
        let is_known = |keyword: &str| known.contains(&keyword) || ALIASES.iter().any(|(alias, _)| *alias == keyword);
        if let Some(keyword) = shape.keywords.iter().find(|keyword| !is_known(keyword)) {
            if torch.catalogue.signature(name).is_some_and(|anywhere| anywhere.keywords.contains(&&**keyword)) {
                let version = torch.version;
                return FaultKind::MissingOperator
                    .because(format!("`{name}` has no `{keyword}` in libtorch {version}"));
            }
            return unknown_keyword(&format!("`{name}`"), keyword, &known);
        }

        let labels = std::iter::repeat_n(String::new(), arguments.len() - shape.keywords.len());
        let labels = labels.chain(shape.keywords.iter().map(|keyword| format!("{keyword}=")));
        let given: Vec<_> = labels.zip(arguments).map(|(label, value)| label + &describe(value)).collect();
        let schemas = self.overloads().iter().map(|overload| &overload.schema);
        let plain = schemas.filter(|schema| !schema.parameters.iter().any(Parameter::is_out));
        let forms: String =
            plain.take(SIGNATURES_SHOWN).map(|schema| format!("\n{name}({})", schema.signature)).collect();
        FaultKind::Type
            .because(format!("`{name}` does not take ({})", given.join(", ")))
            .help(format!("it takes:{forms}"))
    }
}

fn describe(value: &Value) -> String {
    let item_types = |items: &[Value]| items.iter().map(Value::type_name).collect::<std::collections::BTreeSet<_>>();
    match value.with_items(item_types) {
        Some(types) => format!("[{}]", Vec::from_iter(types).join(" | ")),
        None => value.type_name(),
    }
}

impl Vm {
    pub fn aten(&mut self, name: &str, args: impl Into<Args>) -> Result<Value> {
        let Some(operator) = self.torch.find_operator(name) else { fail!(Attribute, "there is no operator `{name}`") };
        self.call_operator(operator, &mut args.into(), false)
    }

    pub fn call_operator(&mut self, operator: &'static Operator, args: &mut Args, is_method: bool) -> Result<Value> {
        if let [Value::Tensor(_), factor, Value::Tensor(_), ..] = &args.positional[..]
            && factor.is_number()
            && let Some((_, keyword)) =
                LEADING_FACTORS.iter().find(|(name, _)| *name == operator.name().trim_end_matches('_'))
        {
            args.keywords.push(((*keyword).into(), args.positional.remove(1)));
        }
        if args.keywords.is_empty() {
            freeze_lists(&mut args.positional);
            return self.call_by_position(operator, &args.positional, is_method);
        }
        let requires_grad = args.take_keyword("requires_grad");
        let is_simulated = self.take_simulated_device(args)?;
        let mut keywords = SmallVec::<[Str; 2]>::new();
        for (keyword, value) in std::mem::take(&mut args.keywords) {
            keywords.push(keyword);
            args.positional.push(value);
        }
        freeze_lists(&mut args.positional);
        let plan = operator.plan(&args.positional, &keywords, is_method, &self.torch)?;
        // They may be counted memory, which must not add to the operator's peak.
        drop(keywords);
        let result = self.allocating(is_simulated == Some(true), |vm| {
            let result = vm.dispatch(operator, plan, &args.positional, is_simulated);
            // Before the device's bytes are read.
            args.positional.clear();
            result
        })?;
        if let Some(flag) = requires_grad
            && self.truth(&flag)?
        {
            result.tensor()?.set_requires_grad(true)?;
        }
        Ok(result)
    }

    /// No argument may be a list.
    #[inline]
    pub(super) fn call_by_position(
        &mut self,
        operator: &'static Operator,
        arguments: &[Value],
        is_method: bool,
    ) -> Result<Value> {
        let plan = operator.plan(arguments, &[], is_method, &self.torch)?;
        self.dispatch(operator, plan, arguments, None)
    }

    /// Without `is_simulated`, results are on the simulated device if an argument is.
    fn dispatch(
        &mut self,
        operator: &'static Operator,
        plan: &'static Plan,
        arguments: &[Value],
        is_simulated: Option<bool>,
    ) -> Result<Value> {
        let Overload { schema, callable, result_names } = plan.overload;

        let mut inputs = Inputs::new();
        binding::encode(schema, &plan.sources, arguments, &mut inputs)?;
        let is_simulated = is_simulated.unwrap_or_else(|| self.torch.any_is_simulated(arguments));
        let result: Result<Value> = self.tracer.in_operator(&operator.full_name, || {
            let mut outputs = Outputs::new();
            callable.call(&inputs, &mut outputs)?;
            let mut results = Results { outputs: outputs.iter_mut(), arguments, is_simulated };
            Ok(match &schema.results[..] {
                [] => Value::None,
                [only] => typed(results.next(), only),
                all => Tuple::with_flavour(
                    all.iter().map(|result| typed(results.next(), result)),
                    Flavour::Named(result_names),
                ),
            })
        });
        if let Ok(Value::Tensor(changed)) = &result
            && operator.is_in_place
        {
            changed.stored.touch();
        }
        self.tracer.note_graph(|| records_graph(result.as_ref().ok()?).then_some(GraphRole::Records));
        result
    }
}

/// A tuple cannot change while libtorch borrows its items.
#[inline]
fn freeze_lists(arguments: &mut [Value]) {
    for argument in arguments {
        if let Value::List(list) = argument {
            let frozen = Value::tuple(list.borrow().iter().cloned());
            *argument = frozen;
        }
    }
}

fn records_graph(result: &Value) -> bool {
    let requires_grad = |value: &Value| matches!(value, Value::Tensor(tensor) if tensor.handle.requires_grad());
    result.with_items(|items| items.iter().any(requires_grad)).unwrap_or_else(|| requires_grad(result))
}

/// The dispatcher gives a dtype as its number, and every list the same way.
#[inline]
fn typed(value: Value, result: &Parameter) -> Value {
    match (&value, result.base) {
        (Value::Int(number), Base::DType) => Value::DType(DType(*number as i8)),
        (Value::Tuple(tuple), Base::Int) => Value::list(tuple.items.to_vec()),
        _ => value,
    }
}
