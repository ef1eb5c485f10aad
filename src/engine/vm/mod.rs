//! The interpreter: a walk over the lowered tree.

mod args;
mod arithmetic;
mod attribute;
mod call;
mod class;
mod compare;
mod eval;
mod exec;
mod frame;
mod import;
mod item;
mod iterate;
mod parameters;

use rand_mt::Mt;
use rustc_hash::FxHashMap;

pub use args::{Args, Stacked, split_keywords, unknown_keyword};
pub use attribute::Member;
pub use class::is_subclass;
pub use import::{is_module, prelude_attributes};
pub use item::position;
pub use iterate::Iter;

use super::torch::Torch;
use super::tracer::Tracer;
use super::value::{Module, Value};

pub struct Vm {
    /// The locals of the running functions, and the arguments of the calls being made.
    pub stack: Vec<Value>,
    pub torch: Torch,
    pub tracer: Tracer,
    /// The state of Python's `random`.
    pub random: Box<Mt>,
    /// Whether `print` writes anything. A scenario runs in several passes, and only one shows its output.
    pub shows_output: bool,
    modules: FxHashMap<String, &'static Module>,
    call_depth: usize,
}

impl Vm {
    pub fn new(torch: Torch) -> Vm {
        Vm {
            stack: Vec::new(),
            torch,
            tracer: Tracer::default(),
            random: Box::default(),
            shows_output: false,
            modules: FxHashMap::default(),
            call_depth: 0,
        }
    }

    /// Seeds as CPython's `random.seed` does, so that the same numbers follow.
    pub fn seed_random(&mut self, seed: i64) {
        let (low, high) = (seed.unsigned_abs() as u32, (seed.unsigned_abs() >> 32) as u32);
        self.random.reseed_with_key([low, high].into_iter().take(if high == 0 { 1 } else { 2 }));
    }
}
