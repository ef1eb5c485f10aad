//! A criterion benchmark that `watch`, `compare` and a nightly job can take as a command.

use criterion::{Criterion, criterion_group, criterion_main};
use tch::nn::{self, Module};
use tch::{Device, Kind, Tensor};

fn forward(criterion: &mut Criterion) {
    let variables = nn::VarStore::new(Device::Cpu);
    let model = nn::linear(variables.root(), 256, 256, Default::default());
    let batch = Tensor::randn([32, 256], (Kind::Float, Device::Cpu));
    criterion.bench_function("forward", |bencher| {
        bencher.iter(|| {
            tch::no_grad(|| drop(model.forward(&batch)));
            torchleak_client::step();
        })
    });
}

criterion_group!(benches, forward);
criterion_main!(benches);
