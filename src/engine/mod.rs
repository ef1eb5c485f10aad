//! The libtorch engine: runs a subset of Python on libtorch, with no Python installed.
//!
//! `syntax` turns the text into a tree, and `vm` runs that tree on the types in `value`. `builtins` and `torch` provide
//! the functions written in Rust, and `prelude/` provides the parts of PyTorch that are written in Python.

mod builtins;
mod catalogue;
mod check;
mod fault;
#[cfg(test)]
mod fuzz;
pub mod holders;
mod syntax;
mod torch;
pub mod tracer;
mod value;
mod vm;

pub use catalogue::{Catalogue, does_io};
pub use check::Checker;
pub use fault::{Fault, FaultKind};
pub use torch::{Base, Parameter, Schema, spell_enum};

use self::syntax::ir::Block;
use self::syntax::usage::Usage;
use self::torch::Torch;
use self::tracer::Tracer;
use self::value::{Module, Value, cycles};
use self::vm::Vm;
use crate::model::{Placement, RESULT, Version};
use crate::native::counter::uncounted;
use crate::scenario::{Code, Variant};
use crate::util::diagnostic::Diagnostic;

/// The variables that a scenario starts with, besides `device`, `i` and its params.
const PREDEFINED: [(&str, &str); 7] = [
    ("torch", "torch"),
    ("nn", "torch.nn"),
    ("F", "torch.nn.functional"),
    ("Batch", "batch.Batch"),
    ("random", "random"),
    ("math", "math"),
    ("gc", "gc"),
];

const SCENARIO_MODULE: &str = "scenario";

struct Program {
    globals: &'static Module,
    setup: Block,
    step: Block,
    step_keeping_result: Block,
}

impl Program {
    fn lower(variant: &Variant, usage: &mut Usage) -> Result<Program, Diagnostic> {
        let globals = Module::new(SCENARIO_MODULE);
        let setup = syntax::lower_scenario(&variant.setup, globals, usage)?;
        let step = syntax::lower_scenario(&variant.step, globals, usage)?;
        let keeping = syntax::lower_scenario(&variant.step.keeping_result(), globals, &mut Usage::default())?;
        Ok(Program { globals, setup, step, step_keeping_result: keeping })
    }
}

fn as_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Str(text) => (**text).into(),
        _ => value.with_items(|items| items.iter().map(as_json).collect()).unwrap_or_default(),
    }
}

/// Each with its slot.
type Predefined = Vec<(usize, Value)>;

/// One variant, ready to run in a process that has libtorch loaded.
pub struct Session {
    vm: Vm,
    variant: Variant,
    program: Program,
    predefined: Predefined,
    iteration_slot: usize,
}

impl Session {
    pub fn new(
        variant: Variant,
        version: Version,
        placement: Placement,
        shows_output: bool,
    ) -> Result<Session, Diagnostic> {
        let mut vm = Vm::new(Torch::new(version, placement, Catalogue::default()));
        vm.shows_output = shows_output;
        let (program, predefined, iteration_slot) = Session::prepare(&mut vm, &variant)?;
        Ok(Session { vm, variant, program, predefined, iteration_slot })
    }

    /// Goes on with other code, and keeps what has been imported. Drop the variables first.
    pub fn replace_code(&mut self, setup: &str, step: &str) -> Result<(), Diagnostic> {
        (self.variant.setup, self.variant.step) = (Code::without_file(setup), Code::without_file(step));
        (self.program, self.predefined, self.iteration_slot) = Session::prepare(&mut self.vm, &self.variant)?;
        Ok(())
    }

    fn prepare(vm: &mut Vm, variant: &Variant) -> Result<(Program, Predefined, usize), Diagnostic> {
        let mut usage = Usage::default();
        let program = Program::lower(variant, &mut usage)?;
        let slot = |name: &str| program.globals.slot(&name.into());
        let mut predefined = vec![(slot("device"), Value::Device(vm.torch.device()))];
        for (name, path) in PREDEFINED {
            if usage.reads_global(name) {
                predefined.push((slot(name), vm.resolve_path(path).map_err(Fault::diagnostic)?));
            }
        }
        vm.tensor_class().map_err(Fault::diagnostic)?;
        let iteration_slot = slot("i");
        Ok((program, predefined, iteration_slot))
    }

    /// Frees what `step_and` has kept.
    pub fn drop_result(&self) {
        self.program.globals.set(&RESULT.into(), Value::None);
    }

    pub fn tracer(&mut self) -> &mut Tracer {
        &mut self.vm.tracer
    }

    pub fn drop_variables(&self) {
        self.program.globals.clear();
        cycles::collect();
    }

    /// Runs `setup`. Calling it again restarts the scenario.
    pub fn set_up(&mut self) -> Result<(), Fault> {
        let globals = self.program.globals;
        self.drop_variables();
        uncounted(|| {
            self.predefined.iter().for_each(|(slot, value)| drop(globals.replace(*slot, Some(value.clone()))));
            for param in &self.variant.params {
                globals.set(&param.name.as_str().into(), (&param.value).into());
            }
            globals.replace(self.iteration_slot, Some(Value::Int(0)));
            self.vm.reset_torch()?;
            tch::set_num_threads(self.variant.threads);
            tch::manual_seed(self.variant.seed);
            self.vm.seed_random(self.variant.seed);
            Ok::<_, Fault>(())
        })?;
        self.vm.run_module(&self.program.setup, globals)?;
        cycles::collect();
        self.vm.tracer.begin_steps();
        Ok(())
    }

    #[inline]
    pub fn step(&mut self, iteration: u64) -> Result<(), Fault> {
        self.step_and(iteration, false)
    }

    #[inline]
    pub fn step_and(&mut self, iteration: u64, keeps_result: bool) -> Result<(), Fault> {
        let Program { globals, step, step_keeping_result, .. } = &self.program;
        globals.replace(self.iteration_slot, Some(Value::Int(iteration as i64)));
        self.vm.run_module(if keeps_result { step_keeping_result } else { step }, globals)?;
        cycles::collect_when_due();
        Ok(())
    }

    /// The rows of `_outputs.py` for a variable, or for an attribute of one. `None` if it is not set, or cannot be read.
    pub fn describe(&mut self, path: &str, blocks: u64) -> Option<serde_json::Value> {
        let mut names = path.split('.');
        let variable = self.program.globals.get(&names.next()?.into())?;
        let value = names.try_fold(variable, |owner, name| self.vm.attribute(&owner, &name.into())).ok()?;
        let describe = self.vm.resolve_path("_outputs.describe").ok()?;
        let rows = self.vm.call(&describe, [Value::text(path), value, Value::Int(blocks as i64)].into());
        Some(as_json(&rows.ok()?))
    }

    /// Collects garbage before a memory sample, so that uncollected cycles do not count as growth.
    #[inline]
    pub fn settle(&mut self) {
        cycles::collect_eagerly();
    }
}
