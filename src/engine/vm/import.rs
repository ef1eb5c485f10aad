//! Modules: the prelude's, written in Python, and a few native ones. Each loads on first use.

use rustc_hash::FxHashSet;

use super::Vm;
use crate::engine::fault::{FaultKind, Result, fail};
use crate::engine::syntax::lower_prelude;
use crate::engine::syntax::usage::Usage;
use crate::engine::value::{Module, Str, Value};
use crate::engine::{builtins, torch};
use crate::native::counter::uncounted;

const PRELUDE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/prelude.rs"));
const NATIVE_MODULES: [&str; 4] = ["math", "gc", "_aten", "_native"];

/// `torch/nn/__init__.py` is `torch.nn`.
fn prelude_modules() -> impl Iterator<Item = (String, &'static str)> {
    let name = |path: &str| path.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".");
    PRELUDE.iter().map(move |(path, text)| (name(path), *text))
}

pub fn is_module(name: &str) -> bool {
    NATIVE_MODULES.contains(&name) || prelude_modules().any(|(known, _)| known == name)
}

/// Every name that could be an attribute of a prelude module or of its objects.
pub fn prelude_attributes() -> FxHashSet<Str> {
    let mut usage = Usage::default();
    for (name, text) in prelude_modules() {
        // A broken module is reported when it is imported.
        let _ = lower_prelude(text, Module::new(&name), &mut usage);
    }
    usage.own_attributes.into_iter().chain(usage.assignments.into_keys()).collect()
}

impl Vm {
    /// The value at a dotted path such as `torch.nn.Linear`.
    pub fn resolve_path(&mut self, path: &str) -> Result<Value> {
        let mut names = path.split('.');
        let module = Value::Module(self.import(names.next().unwrap_or_default())?);
        names.try_fold(module, |owner, name| self.attribute(&owner, &name.into()))
    }

    pub fn import(&mut self, name: &str) -> Result<&'static Module> {
        if let Some(module) = self.modules.get(name) {
            return Ok(module);
        }
        // Real Python imports these before the scenario starts, so their memory is not counted.
        uncounted(|| self.load_module(name))
    }

    fn load_module(&mut self, name: &str) -> Result<&'static Module> {
        if !is_module(name) {
            fail!(NotImplemented, "the libtorch engine has no module `{name}`");
        }
        if let Some((parent, _)) = name.rsplit_once('.') {
            self.import(parent)?;
            if let Some(imported_by_parent) = self.modules.get(name) {
                return Ok(imported_by_parent);
            }
        }
        let module = Module::new(name);
        self.modules.insert(name.into(), module);
        match name {
            "math" => builtins::fill_math(module),
            "gc" => builtins::fill_gc(module),
            "_native" => torch::fill_native(module, &self.torch),
            _ => {}
        }
        if let Some((_, text)) = prelude_modules().find(|(known, _)| known == name) {
            let broken = |message: String| {
                FaultKind::Runtime.because(format!("torchleak could not load its built-in module `{name}`: {message}"))
            };
            let block = lower_prelude(text, module, &mut Usage::default()).map_err(|error| broken(error.message))?;
            self.run_module(&block, module).map_err(|fault| broken(fault.diagnostic().message))?;
        }
        Ok(module)
    }

    /// Looks for a variable, then a submodule, and then an operator.
    pub(super) fn module_attribute(&mut self, module: &'static Module, name: &Str) -> Result<Option<Value>> {
        if let Some(value) = module.get(name) {
            return Ok(Some(value));
        }
        self.load_attribute(module, name)
    }

    #[cold]
    fn load_attribute(&mut self, module: &'static Module, name: &Str) -> Result<Option<Value>> {
        uncounted(|| {
            let submodule = format!("{}.{name}", module.name);
            let value = if is_module(&submodule) {
                Some(Value::Module(self.import(&submodule)?))
            } else {
                let operator = torch::operator_prefix(&module.name).map(|prefix| format!("{prefix}{name}"));
                operator.and_then(|operator| self.torch.find_operator(&operator)).map(Value::Operator)
            };
            value.iter().for_each(|value| module.set(name, value.clone()));
            Ok(value)
        })
    }

    pub(super) fn import_all(&mut self, source: &Value, into: &'static Module) -> Result<()> {
        let Value::Module(module) = source else { return source.mismatch("a module") };
        let names = match module.get(&"__all__".into()) {
            Some(listed) => self.collect(listed)?.iter().map(|name| name.str().cloned()).collect::<Result<_>>()?,
            None => module.names().into_iter().filter(|name| !name.starts_with('_')).collect::<Vec<_>>(),
        };
        for name in names {
            into.set(&name, self.attribute(source, &name)?);
        }
        Ok(())
    }
}
