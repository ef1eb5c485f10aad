//! Checks a scenario's names and keywords before it runs, without libtorch.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::catalogue::{Catalogue, does_io, python_names};
use super::fault::Fault;
use super::syntax::ir::{FunctionCode, Place};
use super::syntax::usage::{CallShape, Reference, Root, Usage};
use super::torch::{self, Torch, alias_target};
use super::value::{Function, Module, Name, Str, Value};
use super::vm::{Vm, is_module, prelude_attributes, unknown_keyword};
use super::{PREDEFINED, Program, builtins};
use crate::libtorch::PINNED_VERSION;
use crate::model::Placement;
use crate::scenario::Variant;
use crate::util::diagnostic::{Diagnostic, did_you_mean};

type Checked<T = ()> = Result<T, Diagnostic>;

pub struct Checker {
    /// Loads the prelude, so that names resolve exactly as they will in the run.
    vm: Vm,
    prelude_attributes: LazyCell<FxHashSet<Str>>,
}

impl Checker {
    pub fn new(catalogue: Catalogue) -> Checker {
        let vm = Vm::new(Torch::new(PINNED_VERSION, Placement::Cpu, catalogue));
        Checker { vm, prelude_attributes: LazyCell::new(prelude_attributes) }
    }

    pub fn check(&mut self, variant: &Variant) -> Checked {
        let mut usage = Usage::default();
        Program::lower(variant, &mut usage)?;
        for param in &variant.params {
            usage.own_attributes.insert(param.name.as_str().into());
        }
        let faults =
            usage.references.iter().filter_map(|reference| self.check_reference(reference, &usage, variant).err());
        // What looks like a slip may be right in the module that this engine lacks.
        let (outside, slips): (Vec<_>, Vec<_>) = faults.partition(|fault| fault.is_outside_subset);
        let mut faults = outside.into_iter().chain(slips);
        let Some(mut first) = faults.next() else { return check_params(variant, &usage) };
        // All at once, so that the user can choose between mending them and another engine.
        let mut others = IndexSet::<_>::from_iter(faults.filter_map(|fault| fault.outside_part().map(String::from)));
        if let Some(own) = first.outside_part() {
            others.shift_remove(own);
            if !others.is_empty() {
                first.message += &format!(", and so is {}", Vec::from_iter(others).join(", and "));
            }
        }
        Err(first)
    }

    fn check_reference(&mut self, reference: &Reference, usage: &Usage, variant: &Variant) -> Checked {
        let mut value = match &reference.root {
            Root::Module(name) => Some(self.module(name, reference.root_place)?),
            Root::Global(name) => self.global(name, reference.root_place, usage, variant)?,
            Root::Unknown => None,
        };
        for (name, place) in &reference.path {
            value = match value {
                Some(Value::Module(module)) => Some(self.module_attribute(module, name, *place)?),
                _ => self.check_attribute(name, *place, usage).map(|()| None)?,
            };
        }
        match (value, &reference.call) {
            (Some(callee), Some(call)) => self.check_call(&callee, call),
            _ => Ok(()),
        }
    }

    fn module(&mut self, name: &str, place: Place) -> Checked<Value> {
        if is_module(name) && !name.starts_with('_') {
            return self.vm.import(name).map(Value::Module).map_err(Fault::diagnostic);
        }
        Err(Diagnostic::outside_subset(&format!("the module `{name}`"), place.span()))
    }

    /// The variable's value, where that is known before the run.
    fn global(&mut self, name: &Str, place: Place, usage: &Usage, variant: &Variant) -> Checked<Option<Value>> {
        let assignments = usage.assignments.get(name).copied().unwrap_or(0);
        let imports = usage.imports.get(name).map_or(&[][..], Vec::as_slice);
        if let Some(path) =
            imports.first().filter(|path| imports.len() == assignments && imports.iter().all(|other| other == *path))
        {
            return Ok(self.vm.resolve_path(path).ok());
        }
        let params = || variant.params.iter().map(|param| param.name.as_str());
        if assignments > 0 || params().chain(["i", "device"]).any(|known| known == &**name) {
            return Ok(None);
        }
        if let Some((_, path)) = PREDEFINED.iter().find(|(predefined, _)| *predefined == &**name) {
            return self.vm.resolve_path(path).map(Some).map_err(Fault::diagnostic);
        }
        let mut is_star_imported =
            |module: &String| self.vm.import(module).map_or(true, |module| module.get(name).is_some());
        if builtins::find(name).is_some() || usage.star_imports.iter().any(&mut is_star_imported) {
            return Ok(None);
        }
        if is_python_name("builtins", name) {
            return Err(Diagnostic::outside_subset(&format!("`{name}`"), place.span()));
        }

        let known = usage.assignments.keys().map(|name| &**name).chain(params()).chain(["device"]);
        let known = known.chain(PREDEFINED.map(|(name, _)| name)).chain(builtins::all().map(|(name, _)| name));
        let help = match [format!("{name}"), format!("torch.{name}")].iter().find(|module| is_module(module)) {
            Some(module) if module.contains('.') => format!("add `from torch import {name}` to `setup`"),
            Some(_) => format!("add `import {name}` to `setup`"),
            None => did_you_mean(name, known.collect::<BTreeSet<_>>())
                .unwrap_or_else(|| "assign it in `setup`, or add it to [params]".into()),
        };
        Err(Diagnostic::new(format!("unknown variable `{name}`"), place.span()).help(help))
    }

    fn module_attribute(&mut self, module: &'static Module, name: &Str, place: Place) -> Checked<Value> {
        if let Some(value) = self.vm.find_attribute(&Value::Module(module), name).map_err(Fault::diagnostic)? {
            return Ok(value);
        }
        let (full, prefix) = (format!("{}.{name}", module.name), torch::operator_prefix(&module.name));
        if prefix.is_some() && does_io(name) {
            return Err(Diagnostic::outside_subset(&format!("`{full}`, which accesses files,"), place.span()));
        }
        if is_python_name(&module.name, name) {
            return Err(Diagnostic::outside_subset(&format!("`{full}`"), place.span()));
        }
        let mut known: BTreeSet<String> = module.names().iter().map(Str::to_string).collect();
        known.extend(python_names(&module.name).into_iter().flatten().map(String::from));
        known.extend(
            self.vm.torch.catalogue.operator_names().filter_map(|op| op.strip_prefix(prefix?)).map(String::from),
        );
        let help = did_you_mean(name, known).unwrap_or_else(|| "no supported version of PyTorch has it".into());
        let what = if prefix.is_some() { "operator" } else { "name" };
        Err(Diagnostic::new(format!("unknown {what} `{full}`"), place.span()).help(help))
    }

    /// The object's type is unknown before the run, so this only checks that some object has the attribute.
    fn check_attribute(&mut self, name: &Str, place: Place, usage: &Usage) -> Checked {
        if usage.has_dynamic_attributes || usage.own_attributes.contains(name) || name.starts_with("__") {
            return Ok(());
        }
        let native = || torch::attribute_names().chain(builtins::attribute_names());
        let is_native = self.vm.torch.find_operator(name).is_some() || native().any(|known| known == &**name);
        if is_native || self.prelude_attributes.contains(name) || is_python_name("results", name) {
            return Ok(());
        }
        if does_io(name) || is_python_name("attributes", name) {
            return Err(Diagnostic::outside_subset(&format!("`.{name}`"), place.span()));
        }
        let mut known: BTreeSet<String> =
            self.prelude_attributes.iter().chain(&usage.own_attributes).map(Str::to_string).collect();
        known.extend(native().map(String::from).chain(self.vm.torch.catalogue.operator_names().map(String::from)));
        let help = did_you_mean(name, known).unwrap_or_else(|| {
            "no tensor, layer or other object in this scenario has an attribute with this name".into()
        });
        Err(Diagnostic::new(format!("unknown operator or attribute `{name}`"), place.span()).help(help))
    }

    fn check_call(&self, callee: &Value, call: &CallShape) -> Checked {
        match callee {
            Value::Function(function) => check_function(&function.code.name, function, 0, call),
            Value::Class(class) => match class.find(&Name("__new__")).or_else(|| class.find(&Name("__init__"))) {
                Some(Value::Function(function)) => check_function(&class.name, &function, 1, call),
                _ => Ok(()),
            },
            Value::Operator(operator) => {
                let Some(mut signature) = self.vm.torch.catalogue.signature(operator.name()) else { return Ok(()) };
                signature.keywords.extend(signature.keywords.contains(&"dtype").then_some("requires_grad"));
                let keywords = call.keywords.iter().filter(|(keyword, _)| alias_target(keyword).is_none());
                check_keywords(operator.name(), keywords, &signature.keywords)?;
                let help = format!("its parameters are {}", signature.keywords.join(", "));
                check_count(operator.name(), call, signature.max_positional, help)
            }
            _ => Ok(()),
        }
    }
}

fn is_python_name(owner: &str, name: &str) -> bool {
    python_names(owner).is_some_and(|mut names| names.any(|known| known == name))
}

/// The caller does not pass the first `implicit` parameters, such as a constructor's `self`.
fn check_function(name: &str, function: &Function, implicit: usize, call: &CallShape) -> Checked {
    let code: &FunctionCode = &function.code;
    let parameters = code.parameters.get(implicit..).unwrap_or_default();
    if !code.takes_keywords {
        check_keywords(name, call.keywords.iter(), parameters)?;
    }
    if !code.takes_rest {
        check_count(name, call, code.positional.saturating_sub(implicit), code.usage())?;
    }
    let given_by_position = (call.positional + implicit).min(code.positional);
    let mut others = code.parameters.iter().zip(&function.defaults).skip(given_by_position);
    let is_given = |parameter: &Str| call.keywords.iter().any(|(keyword, _)| keyword == parameter);
    match others.find(|(parameter, default)| call.is_complete && default.is_none() && !is_given(parameter)) {
        Some((missing, _)) => {
            Err(Diagnostic::new(format!("`{name}` is missing its argument `{missing}`"), call.place.span())
                .help(code.usage()))
        }
        None => Ok(()),
    }
}

fn check_keywords<'a>(
    callee: &str,
    keywords: impl Iterator<Item = &'a (Str, Place)>,
    known: &[impl AsRef<str>],
) -> Checked {
    let mut unknown = keywords.filter(|(keyword, _)| !known.iter().any(|name| name.as_ref() == &**keyword));
    unknown.next().map_or(Ok(()), |(keyword, place)| {
        Err(unknown_keyword(&format!("`{callee}`"), keyword, known).at(place.span()).diagnostic())
    })
}

fn check_count(callee: &str, call: &CallShape, max: usize, help: String) -> Checked {
    if call.positional <= max {
        return Ok(());
    }
    let message = format!("`{callee}` takes at most {max} positional arguments, not {}", call.positional);
    Err(Diagnostic::new(message, call.place.span()).help(help))
}

/// A param that only a variant sets, and that no code reads, is taken to be a typo.
fn check_params(variant: &Variant, usage: &Usage) -> Checked {
    let mut introduced = variant.params.iter().filter(|param| param.introduced_at.is_some());
    let Some(unused) =
        introduced.find(|param| !usage.reads_global(&param.name) && !variant.has_placeholder(&param.name))
    else {
        return Ok(());
    };
    let declared = variant.params.iter().filter(|param| param.introduced_at.is_none()).map(|param| &param.name);
    let help = did_you_mean(&unused.name, declared).unwrap_or_else(|| {
        "it is not in the top-level [params] and the code never reads it; remove it, or use it".into()
    });
    Err(Diagnostic::new(format!("unknown param `{}`", unused.name), unused.introduced_at.clone()).help(help))
}
