//! An agent whose replay buffer has lost its bound. It is watched without its debug information.

use std::collections::VecDeque;

use tch::nn::{self, Module, OptimizerConfig};
use tch::{Device, Kind, Tensor};
use tch_corpus::{FLOAT, arguments};

#[inline(never)]
fn observe(step: i64) -> Tensor {
    Tensor::randn([8, 128], FLOAT) + step % 3
}

fn main() {
    let (leaks, steps) = arguments();
    let variables = nn::VarStore::new(Device::Cpu);
    let policy = nn::linear(variables.root(), 128, 128, Default::default());
    let (mut optimizer, mut buffer) = (nn::Adam::default().build(&variables, 1e-3).unwrap(), VecDeque::new());
    for step in 0..steps {
        buffer.push_back(observe(step));
        if !leaks && buffer.len() > 2 {
            buffer.pop_front();
        }
        optimizer.backward_step(&policy.forward(&buffer[buffer.len() / 2]).square().mean(Kind::Float));
    }
}
