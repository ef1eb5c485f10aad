//! Calls any ATen operator by name, through libtorch's dispatcher.

use std::cell::{Cell, OnceCell};

use super::binding::{self, Shape, alias_target};
use super::plan::{Overload, Plan};
use super::schema::{Parameter, Schema};
use super::{Torch, call};
use crate::engine::catalogue::does_io;
use crate::engine::fault::{Fault, FaultKind, Result, fail};
use crate::engine::value::{Str, Value};
use crate::engine::vm::{Args, Stacked, Vm, split_keywords, unknown_keyword};
use crate::native::counter::uncounted;
use crate::native::probe::{self, Callable};
use crate::native::wire::Inputs;

/// For these, PyTorch passes a Python number as a 0-d tensor, which changes what autograd saves.
const TAKE_NUMBERS_AS_TENSORS: [&str; 10] =
    ["add", "sub", "subtract", "mul", "multiply", "div", "divide", "true_divide", "floor_divide", "copy"];
/// PyTorch still accepts `x.add_(0.1, y)` for `x.add_(y, alpha=0.1)`, and many old bug reports use that form.
const LEADING_FACTORS: [(&str, &str); 4] =
    [("add", "alpha"), ("sub", "alpha"), ("addcmul", "value"), ("addcdiv", "value")];
const MAX_SIGNATURES_SHOWN: usize = 6;

/// All the overloads of one name. It lives as long as its process.
pub struct Operator {
    /// Such as `aten::add`.
    pub full_name: String,
    overloads: OnceCell<Vec<Overload>>,
    latest_plan: Cell<Option<&'static Plan>>,
}

impl Torch {
    /// Finds an operator that exists in this libtorch or in another supported version.
    pub fn find_operator(&mut self, name: &str) -> Option<&'static Operator> {
        if let Some(operator) = self.operators.get(name) {
            return Some(operator);
        }
        uncounted(|| {
            let operator = Operator {
                full_name: format!("aten::{name}"),
                overloads: OnceCell::new(),
                latest_plan: Cell::default(),
            };
            if does_io(name) || !(self.catalogue.has_operator(name) || operator.is_available()) {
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
                // The first of several equally good matches wins, so the dispatcher's arbitrary order must not decide.
                overloads.sort_by_key(|overload| (overload.schema.parameters.len(), overload.schema.name.clone()));
                overloads
            })
        })
    }

    #[inline(always)]
    fn known_plan(&self, arguments: &[Value], keywords: &[Str], is_method: bool) -> Option<&'static Plan> {
        let mut plan = self.latest_plan.get()?;
        while !plan.fits(arguments, keywords, is_method) {
            plan = plan.earlier?;
        }
        Some(plan)
    }

    #[cold]
    fn new_plan(
        &'static self,
        arguments: &[Value],
        keywords: &[Str],
        is_method: bool,
        torch: &Torch,
    ) -> Result<&'static Plan> {
        uncounted(|| {
            // The plan is never freed, so it must not hold on to the call's own keywords, which may be counted memory.
            let keywords = keywords.iter().map(|keyword| Str::interned(keyword)).collect();
            let shape = Shape { kinds: arguments.iter().map(binding::kind_of).collect(), keywords, is_method };
            let takes_numbers = TAKE_NUMBERS_AS_TENSORS.contains(&self.name().trim_end_matches('_'));
            let matches = self
                .overloads()
                .iter()
                .filter_map(|overload| Some((overload, binding::bind(&overload.schema, &shape, takes_numbers)?)));
            let best = matches.min_by_key(|(_, (_, cost))| *cost);
            let (overload, (sources, _)) = best.ok_or_else(|| self.no_match(&shape, arguments, torch))?;
            let plan = Plan::new(&self.full_name, overload, shape, sources, self.latest_plan.get());
            self.latest_plan.set(Some(plan));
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
        let is_known = |keyword: &str| known.contains(&keyword) || alias_target(keyword).is_some();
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
            plain.take(MAX_SIGNATURES_SHOWN).map(|schema| format!("\n{name}({})", schema.signature)).collect();
        FaultKind::Type
            .because(format!("`{name}` does not take ({})", given.join(", ")))
            .help(format!("it accepts these arguments:{forms}"))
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
        self.call_general(operator, args.into(), false)
    }

    #[inline(never)]
    pub fn call_operator(&mut self, operator: &'static Operator, given: Stacked, is_method: bool) -> Result<Value> {
        let arguments = &mut self.stack[given.base..];
        // A call whose arguments must be rewritten either has no plan of its own, or names a device.
        match operator.known_plan(arguments, given.keywords, is_method) {
            Some(plan) if !plan.names_device => {
                if plan.has_sequences {
                    freeze_lists(arguments);
                }
                plan.run(arguments, self.torch.any_is_simulated(arguments), &mut self.tracer)
            }
            _ => {
                let args = self.take_args(given);
                self.call_general(operator, args, is_method)
            }
        }
    }

    /// Handles any call: rewrites the arguments that only Python's bindings know, then finds or makes a plan.
    #[inline(never)]
    fn call_general(&mut self, operator: &'static Operator, mut args: Args, is_method: bool) -> Result<Value> {
        if let [Value::Tensor(_), factor, Value::Tensor(_), ..] = &args.positional[..]
            && factor.is_number()
            && let Some((_, keyword)) =
                LEADING_FACTORS.iter().find(|(name, _)| *name == operator.name().trim_end_matches('_'))
        {
            args.keywords.push(((*keyword).into(), args.positional.remove(1)));
        }
        let requires_grad = args.take_keyword("requires_grad");
        let is_simulated = self.take_simulated_device(&mut args)?;
        let mut arguments = args.positional;
        let keywords = split_keywords(args.keywords, &mut arguments);
        freeze_lists(&mut arguments);
        let plan = match operator.known_plan(&arguments, &keywords, is_method) {
            Some(plan) => plan,
            None => operator.new_plan(&arguments, &keywords, is_method, &self.torch)?,
        };
        // The names may be counted memory, which must not add to the operator's peak.
        drop(keywords);
        // The closure owns the arguments, so they are freed before the device's memory is read.
        let result = self.allocating(is_simulated == Some(true), move |vm| {
            let is_simulated = is_simulated.unwrap_or_else(|| vm.torch.any_is_simulated(&arguments));
            plan.run(&arguments, is_simulated, &mut vm.tracer)
        })?;
        if let Some(flag) = requires_grad
            && self.truth(&flag)?
        {
            result.tensor()?.set_requires_grad(true)?;
        }
        Ok(result)
    }
}

/// Turns lists into tuples, which cannot change while libtorch borrows their items.
#[inline(never)]
fn freeze_lists(arguments: &mut [Value]) {
    for argument in arguments {
        if let Value::List(list) = argument {
            let frozen = Value::tuple(list.borrow().iter().cloned());
            *argument = frozen;
        }
    }
}
