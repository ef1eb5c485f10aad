//! Leak tests for `cargo test`.

use tch::nn::{self, Module, OptimizerConfig};
use tch::{Device, Kind, Tensor};
use torchleak_client::assert_no_leak;

fn batch() -> Tensor {
    Tensor::randn([32, 64], (Kind::Float, Device::Cpu))
}

#[test]
fn training_does_not_leak() {
    let variables = nn::VarStore::new(Device::Cpu);
    let model = nn::linear(variables.root(), 64, 10, Default::default());
    let mut optimizer = nn::Adam::default().build(&variables, 1e-3).unwrap();
    assert_no_leak(|| optimizer.backward_step(&model.forward(&batch()).square().mean(Kind::Float)));
}

#[test]
#[should_panic(expected = "tch::no_grad")]
fn a_running_total_keeps_its_graph() {
    let variables = nn::VarStore::new(Device::Cpu);
    let model = nn::linear(variables.root(), 64, 10, Default::default());
    let mut total = Tensor::from(0f32);
    assert_no_leak(|| total += model.forward(&batch()).mean(Kind::Float));
}
