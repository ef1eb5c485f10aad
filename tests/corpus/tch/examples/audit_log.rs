//! Leaks no tensor, but a line of text for each request.

use std::sync::Mutex;

use tch::{Kind, Tensor};
use tch_corpus::{FLOAT, arguments};

static LOG: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

fn record(score: f64, keeps: bool) {
    let mut line = vec![b' '; 2000];
    line[..8].copy_from_slice(&score.to_ne_bytes());
    let mut log = LOG.lock().unwrap();
    log.truncate(if keeps { usize::MAX } else { 0 });
    log.push(line);
}

fn main() {
    let (leaks, steps) = arguments();
    let weight = Tensor::randn([256, 256], FLOAT);
    for _ in 0..steps {
        record(Tensor::randn([32, 256], FLOAT).mm(&weight).mean(Kind::Float).double_value(&[]), leaks);
    }
}
