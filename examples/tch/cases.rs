//! Three of the five reported cases, on tch's typed operators and `nn`. Nothing in it is there for torchleak.
//!
//!     cases tensor-list|non-scalar-backward|cholesky-cpu [leak]

use tch::nn::{self, Module};
use tch::{Device, Kind, Tensor};

const FLOAT: (Kind, Device) = (Kind::Float, Device::Cpu);

fn tensor_list(keeps: bool) {
    let mut kept = Vec::new();
    for _ in 0..100 {
        let tensor = Tensor::ones([10, 100, 100], FLOAT);
        if keeps {
            kept.push(tensor);
        }
    }
    println!("kept {}", kept.len());
}

fn non_scalar_backward(creates_graph: bool) {
    for _ in 0..200 {
        let variables = nn::VarStore::new(Device::Cpu);
        let model = nn::seq()
            .add(nn::linear(variables.root() / "first", 50, 500, Default::default()))
            .add_fn(Tensor::relu)
            .add(nn::linear(variables.root() / "second", 500, 50, Default::default()));
        let output = model.forward(&Tensor::randn([1, 50], FLOAT));
        backward(output.sum(Kind::Float), creates_graph);
    }
}

fn cholesky(creates_graph: bool) {
    let weight = Tensor::eye(64, FLOAT).set_requires_grad(true);
    let mut total = 0.0;
    for _ in 0..300 {
        let root = Tensor::randn([64, 64], FLOAT).matmul(&weight);
        let matrix = root.matmul(&root.tr()) + Tensor::eye(64, FLOAT) * 64;
        let loss = matrix.linalg_cholesky(false).diagonal(0, 0, 1).log().sum(Kind::Float);
        total += loss.double_value(&[]);
        backward(loss, creates_graph);
    }
    println!("total {total}");
}

/// tch's own `backward` has no `create_graph`.
fn backward(mut loss: Tensor, creates_graph: bool) {
    if creates_graph {
        // SAFETY: the tensor lives through the call.
        unsafe { torch_sys::at_backward(loss.as_mut_ptr(), 1, 1) }
    } else {
        loss.backward()
    }
}

fn main() {
    tch::set_num_threads(1);
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let leaks = arguments.get(1).is_some_and(|word| word == "leak");
    match arguments.first().map(String::as_str) {
        Some("tensor-list") => tensor_list(leaks),
        Some("non-scalar-backward") => non_scalar_backward(leaks),
        Some("cholesky-cpu") => cholesky(leaks),
        _ => panic!("name a case: tensor-list, non-scalar-backward or cholesky-cpu"),
    }
}
