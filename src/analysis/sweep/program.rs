//! Turns the calls that a program made into trials.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;

use super::form::has_several_results;
use super::trial::{Argument, Label, Mode, Tensor, Trial, Value, is_floating, spell_shapes};
use crate::engine::{Base, Parameter, Schema, spell_enum};
use crate::native::calls::{Call, Passed, PassedTensor};
use crate::scenario::literal;

/// The calls are replayed from the dearest down, until they have this share of the time or are this many. So is the
/// dearest call of each other overload, dtype and layout.
const SHARE_TO_REPLAY: f64 = 0.99;
const MAX_CALLS: usize = 400;
const MAX_TINY_ELEMENTS: i64 = 1024;

/// The calls of one operator.
pub struct Called {
    pub name: String,
    /// Each with its share of the program's time in operators.
    pub trials: Vec<(Trial, f64)>,
    /// Why a call could not be made into a trial.
    pub why_not: Option<String>,
}

pub fn by_operator(mut calls: Vec<Call>) -> Vec<Called> {
    let seconds = |call: &Call| call.seconds + call.backward_seconds;
    let (total, has_gpu) = (calls.iter().map(seconds).sum::<f64>(), calls.iter().any(Call::is_on_gpu));
    calls.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
    let (mut all, mut covered) = (IndexMap::<String, Called>::new(), 0.0);
    let mut cheapest = HashMap::<_, usize>::new();
    for (rank, call) in calls.iter().enumerate() {
        let (name, share) = (call.schema.split(['.', '(']).next().unwrap_or_default(), seconds(call) / total);
        let is_dear = rank < MAX_CALLS && covered < SHARE_TO_REPLAY;
        covered += share;
        let new = || Called { name: name.into(), trials: Vec::new(), why_not: None };
        let called = all.entry(name.into()).or_insert_with(new);
        let tensors = call.arguments.iter().flat_map(Passed::tensors);
        let kind = (
            &call.schema,
            BTreeSet::from_iter(tensors.map(|one| (one.dtype, one.layout, one.is_on_gpu, one.needs_grad))),
        );
        match cheapest.get(&kind).filter(|_| !is_dear) {
            // A program with ever new shapes has thousands of cheap calls. The cheapest that is replayed stands for them.
            Some(&at) => called.trials[at].1 += share,
            None => match trial(call, has_gpu) {
                Ok(trial) => {
                    cheapest.insert(kind, called.trials.len());
                    called.trials.push((trial, share));
                }
                Err(why) => called.why_not = Some(why),
            },
        }
    }
    all.into_values().collect()
}

/// In a program that has a GPU, what was on the CPU stays there.
fn device(is_on_gpu: bool, has_gpu: bool) -> &'static str {
    if has_gpu && !is_on_gpu { "'cpu'" } else { "device" }
}

fn trial(call: &Call, has_gpu: bool) -> Result<Trial, String> {
    let schema = Schema::parse(&call.schema).filter(|schema| schema.name.starts_with("aten::"));
    let schema = schema.ok_or("it is not one of ATen's operators")?;
    let (mut arguments, mut has_gap) = (Vec::new(), false);
    for (parameter, passed) in schema.parameters.iter().zip(&call.arguments) {
        // A default may be new in the program's own PyTorch, and `out=` runs the same kernel.
        if matches!(passed, Passed::Default) || parameter.is_out() {
            has_gap = true;
            continue;
        }
        let value = value(parameter, passed, has_gpu);
        let value = value.ok_or_else(|| format!("its `{}` cannot be made again", parameter.name))?;
        let keyword = (has_gap || parameter.is_keyword_only).then(|| parameter.name.clone());
        arguments.push(Argument { keyword, value, is_written: parameter.is_written });
    }
    let tensors = Vec::from_iter(call.arguments.iter().flat_map(Passed::tensors));
    let main = tensors.iter().max_by_key(|one| (is_floating(&spell_dtype(one)), one.sizes.iter().product::<i64>()));
    let mode = match () {
        _ if call.backward_seconds > 0.0 => Mode::Backward,
        _ if tensors.iter().any(|tensor| tensor.needs_grad) => Mode::Recording,
        _ if arguments.first().is_some_and(|first| first.is_written) => Mode::InPlace,
        _ => Mode::Forward,
    };
    let label = Label {
        op: schema.name.split('.').next().unwrap_or_default().into(),
        dtype: main.map_or("float32".into(), |main| spell_dtype(main)),
        layout: tensors.iter().filter_map(|one| spell_layout(one)).next().unwrap_or("strided".into()),
        mode,
        inputs: spell_shapes(tensors.iter().map(|one| &one.sizes[..])),
    };
    let is_tiny = tensors.iter().all(|one| one.sizes.iter().product::<i64>() <= MAX_TINY_ELEMENTS);
    Ok(Trial { label, arguments, has_several_results: has_several_results(&schema), is_tiny, ..Trial::default() })
}

fn spell_dtype(tensor: &PassedTensor) -> String {
    spell_enum(Base::DType, tensor.dtype).unwrap_or_default().into()
}

fn spell_layout(tensor: &PassedTensor) -> Option<String> {
    spell_enum(Base::Layout, tensor.layout).filter(|name| *name != "strided").map(Into::into)
}

fn value(parameter: &Parameter, passed: &Passed, has_gpu: bool) -> Option<Value> {
    match passed {
        Passed::Tensor(tensor) => Some(Value::Tensor(made_again(tensor, has_gpu)?)),
        Passed::List(items) if parameter.base == Base::Tensor => {
            let item =
                |item: &Passed| item.tensors().first().map_or(Some(None), |one| made_again(one, has_gpu).map(Some));
            Some(Value::Tensors(items.iter().map(item).collect::<Option<_>>()?))
        }
        _ => Some(Value::Literal(spelled(parameter, passed, has_gpu)?)),
    }
}

fn spelled(parameter: &Parameter, passed: &Passed, has_gpu: bool) -> Option<String> {
    Some(match passed {
        Passed::None => "None".into(),
        Passed::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Passed::Int(number) if matches!(parameter.base, Base::DType | Base::Layout | Base::MemoryFormat) => {
            format!("torch.{}", spell_enum(parameter.base, *number)?)
        }
        Passed::Int(number) => number.to_string(),
        Passed::Float(text) => text.parse::<f64>().ok().map(|number| match number.is_finite() {
            true => format!("{number:?}"),
            false => format!("float('{number}')"),
        })?,
        Passed::Complex(parts) => {
            format!("complex({:?}, {:?})", parts[0].parse::<f64>().ok()?, parts[1].parse::<f64>().ok()?)
        }
        // It stands inside a scenario's own quotes.
        Passed::Text(text) => Some(literal::string(text)).filter(|code| !code.contains("'''"))?,
        Passed::Device { is_gpu } => device(*is_gpu, has_gpu).into(),
        Passed::List(items) => {
            let items = items.iter().map(|item| spelled(parameter, item, has_gpu)).collect::<Option<Vec<_>>>()?;
            format!("[{}]", items.join(", "))
        }
        // Without its generator, a random operator uses the usual one.
        Passed::Other if parameter.is_optional => "None".into(),
        Passed::Default | Passed::Other | Passed::Tensor(_) => return None,
    })
}

/// With random values. Integers keep their range, since they are mostly indices.
fn made_again(tensor: &PassedTensor, has_gpu: bool) -> Option<Tensor> {
    let (dtype, device) = (spell_enum(Base::DType, tensor.dtype)?, device(tensor.is_on_gpu, has_gpu));
    let (sizes, strides) = (&tensor.sizes, &tensor.strides);
    let span = 1 + sizes.iter().zip(strides).map(|(size, stride)| (size - 1).max(0) * stride).sum::<i64>();
    let shape = if strides.is_empty() { format!("{sizes:?}") } else { format!("[{span}]") };
    let random = format!("torch.rand({shape}, device={device})");
    let [low, high] = tensor.range.unwrap_or_default();
    let mut code = match dtype {
        _ if tensor.layout != 0 => format!("({random} * ({random} < {:?})).to(torch.{dtype})", tensor.density),
        "float32" => random,
        "bool" => format!("({random} > 0.5)"),
        _ if dtype.contains("complex") => format!("torch.complex({random}, {random}).to(torch.{dtype})"),
        _ if is_floating(dtype) => format!("{random}.to(torch.{dtype})"),
        _ if dtype.starts_with('q') => return None,
        _ if tensor.is_sorted && strides.is_empty() => {
            format!(
                "torch.linspace({low}, {high}, {}, dtype=torch.float64, device={device}).to(torch.{dtype})",
                sizes[0]
            )
        }
        _ => format!("torch.randint({low}, {}, {shape}, device={device}).to(torch.{dtype})", high.saturating_add(1)),
    };
    code += &match spell_layout(tensor).as_deref() {
        Some("sparse_coo") => ".to_sparse()".into(),
        Some(layout @ ("sparse_csr" | "sparse_csc")) => format!(".to_{layout}()"),
        None if tensor.layout == 0 && strides.is_empty() => String::new(),
        None if tensor.layout == 0 => format!(".as_strided({sizes:?}, {strides:?})"),
        _ => return None,
    };
    Some(Tensor { code, dtype: is_floating(dtype).then(|| dtype.into()), needs_grad: tensor.needs_grad })
}
