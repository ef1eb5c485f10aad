//! Evaluates without `no_grad`, with mimalloc as its global allocator.

use tch::nn::{self, Module};
use tch::{Device, Tensor};
use tch_corpus::{FLOAT, arguments};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn load_batch() -> Tensor {
    Tensor::randn([64, 256], FLOAT)
}

fn main() {
    let (leaks, steps) = arguments();
    let variables = nn::VarStore::new(Device::Cpu);
    let model = nn::linear(variables.root(), 256, 16, Default::default());
    let mut scores = Vec::new();
    for _ in 0..steps {
        let _guard = (!leaks).then(tch::no_grad_guard);
        scores.truncate(if leaks { usize::MAX } else { 0 });
        scores.push(model.forward(&load_batch()));
    }
}
