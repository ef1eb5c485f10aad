//! Three workers answer requests from a channel, and share a cache.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};

use tch::Tensor;
use tch_corpus::{FLOAT, arguments};

fn embed(weight: &Tensor) -> Tensor {
    Tensor::randn([16, 256], FLOAT).matmul(weight).tanh()
}

fn main() {
    let (leaks, steps) = arguments();
    let (cache, (requests, queue)) = (Arc::new(Mutex::new(HashMap::new())), mpsc::sync_channel::<i64>(4));
    let queue = Arc::new(Mutex::new(queue));
    let worker = |_| {
        let (cache, queue, weight) = (cache.clone(), queue.clone(), Tensor::randn([256, 256], FLOAT));
        std::thread::spawn(move || {
            tch::set_num_threads(1);
            while let Ok(request) = { queue.lock().unwrap().recv() } {
                let answer = embed(&weight);
                cache.lock().unwrap().insert(if leaks { request } else { request % 2 }, answer);
            }
        })
    };
    let workers = Vec::from_iter((0..3).map(worker));
    (0..steps).for_each(|request| requests.send(request).unwrap());
    drop(requests);
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}
