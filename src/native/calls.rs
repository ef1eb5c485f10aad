//! The operators that a program has called, as `c/injected/calls.h` lists them.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::libtorch::entries;
use crate::util::files::read_text;

/// In the environment of a timed program, it names the folder for the lists.
pub const FOLDER_OF_CALLS: &str = "TORCHLEAK_CALLS";

/// All calls of one overload with the same sizes and dtypes. Its arguments are those of the first.
#[derive(Deserialize)]
pub struct Call {
    pub schema: String,
    pub arguments: Vec<Passed>,
    pub seconds: f64,
    pub backward_seconds: f64,
}

#[derive(Deserialize)]
pub enum Passed {
    /// What the schema has as its default.
    Default,
    None,
    Bool(bool),
    Int(i64),
    /// As text, since JSON has no infinity.
    Float(String),
    Complex([String; 2]),
    Text(String),
    Device {
        is_gpu: bool,
    },
    Tensor(PassedTensor),
    List(Vec<Passed>),
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PassedTensor {
    /// These two are libtorch's numbers.
    pub dtype: i64,
    pub layout: i64,
    pub sizes: Vec<i64>,
    /// Empty if it is contiguous.
    pub strides: Vec<i64>,
    pub is_on_gpu: bool,
    pub needs_grad: bool,
    /// Of integers on the CPU.
    pub range: Option<[i64; 2]>,
    pub is_sorted: bool,
    /// The share of a sparse tensor that is stored.
    pub density: f64,
}

impl Passed {
    pub fn tensors(&self) -> Vec<&PassedTensor> {
        match self {
            Passed::Tensor(tensor) => vec![tensor],
            Passed::List(items) => items.iter().flat_map(Passed::tensors).collect(),
            _ => Vec::new(),
        }
    }
}

impl Call {
    pub fn is_on_gpu(&self) -> bool {
        self.arguments.iter().flat_map(Passed::tensors).any(|tensor| tensor.is_on_gpu)
    }

    /// Those of all processes.
    pub fn read_all(folder: &Path) -> Result<Vec<Call>> {
        let mut calls = Vec::new();
        for list in entries(folder).iter().filter(|file| file.extension().is_some_and(|kind| kind == "jsonl")) {
            for call in serde_json::Deserializer::from_str(&read_text(list)?).into_iter() {
                calls.push(call.context("the list of the program's calls is garbled")?);
            }
        }
        Ok(calls)
    }
}
