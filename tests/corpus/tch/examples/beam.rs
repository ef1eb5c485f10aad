//! Each request runs through six layers, and makes two nodes that point to each other.

use std::cell::RefCell;
use std::rc::Rc;

use tch::Tensor;
use tch_corpus::{FLOAT, arguments};

struct Node {
    _state: Tensor,
    other: RefCell<Option<Rc<Node>>>,
}

fn summarise(hidden: &Tensor) -> Tensor {
    hidden.sigmoid()
}

fn main() {
    let (leaks, steps) = arguments();
    let layers = Vec::from_iter((0..6).map(|_| Tensor::randn([128, 128], FLOAT)));
    for _ in 0..steps {
        let hidden = layers.iter().fold(Tensor::randn([8, 128], FLOAT), |hidden, layer| hidden.mm(layer).tanh());
        let parent = Rc::new(Node { _state: summarise(&hidden), other: RefCell::new(None) });
        let child = Rc::new(Node { _state: Tensor::new(), other: RefCell::new(Some(parent.clone())) });
        parent.other.replace(leaks.then_some(child));
    }
}
