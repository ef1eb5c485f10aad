//! The module `_native`, which gives the prelude the parts of libtorch that are not operators.
//! Keep `prelude/_native.pyi` in step with it.

use std::rc::Rc;

use super::data::default_dtype;
use super::encoding::encode_item;
use super::enums::{DTYPES, LAYOUTS, MEMORY_FORMATS};
use super::schema::Base;
use super::{DType, Layout, MemoryFormat, Opaque, Results, Tensor, Torch, call};
use crate::engine::builtins::{builtins, define};
use crate::engine::fault::{Result, fail};
use crate::engine::value::{Builtin, Module, Type, Value};
use crate::engine::vm::{Args, Vm};
use crate::model::{GraphRole, Placement};
use crate::native::wire::{Inputs, Items, Output};
use crate::native::{cuda, probe};

pub fn fill_native(module: &Module, torch: &Torch) {
    define(module, FUNCTIONS);
    let set = |name: &str, value: Value| module.set(&name.into(), value);
    DTYPES.into_iter().for_each(|(name, number, _)| set(name, Value::DType(DType(number))));
    LAYOUTS.into_iter().zip(0..).for_each(|(name, number)| set(name, Value::Layout(Layout(number))));
    MEMORY_FORMATS.into_iter().zip(0..).for_each(|(name, number)| set(name, Value::MemoryFormat(MemoryFormat(number))));
    [Type::DType, Type::Device, Type::Size].into_iter().for_each(|kind| set(kind.name(), Value::Type(kind)));
    let (major, minor) = torch.version.major_minor();
    set("version", Value::text(&torch.version.to_string()));
    set("version_info", Value::tuple([Value::Int(major.into()), Value::Int(minor.into())]));
}

const FUNCTIONS: &[Builtin] = builtins![
    has_operator(vm, args) => {
        let operator = vm.torch.find_operator(args.single()?.str()?);
        Ok(Value::Bool(operator.is_some_and(|operator| operator.is_available())))
    },
    is_instance(_, args) => Ok(Value::Bool(matches!(args.single()?, Value::Instance(_)))),
    tensor(vm, args) => vm.new_tensor(args),
    subclass(vm, args) => subclass(vm, args),
    chain(vm, args) => chain(vm, args),

    backward(vm, args) => differentiate(vm, "backward", args),
    backward_from(vm, args) => {
        let [scalar, retain, create] = args.exactly(["scalar", "retain_graph", "create_graph"])?;
        let (retain, creates_graph) = (vm.truth(&retain)?, vm.truth(&create)?);
        let mut inputs = Inputs::new();
        inputs.tensor(&scalar.tensor()?.handle).bool(retain).bool(creates_graph);
        run_backward(vm, "backward_from", &inputs, false, creates_graph)
    },
    grad(vm, args) => differentiate(vm, "gradients", args),
    clear_grads(vm, args) => {
        for param in &vm.collect(args.single()?)? {
            param.tensor()?.handle.clear_grad();
        }
        Ok(Value::None)
    },
    is_grad_enabled(_, args) => getter("is_grad_enabled", args),
    set_grad_enabled(vm, args) => switch(vm, "set_grad_enabled", args),
    is_inference_mode_enabled(_, args) => getter("is_inference_mode_enabled", args),
    enter_inference_mode(vm, args) => switch(vm, "enter_inference_mode", args),
    exit_inference_mode(_, args) => getter("exit_inference_mode", args),
    enter_autocast(vm, args) => {
        let [device_type, dtype, enabled] = args.exactly(["device_type", "dtype", "enabled"])?;
        // The simulated device computes on the CPU, so its autocast is the CPU's.
        let is_for_cpu = &**device_type.str()? == "cpu" || vm.torch.placement == Placement::Simulated;
        let Some(dtype) = DType::of(&dtype) else { return dtype.mismatch("a dtype") };
        call("enter_autocast", Inputs::new().bool(is_for_cpu).bool(vm.truth(&enabled)?).int(dtype.0.into()))
    },
    exit_autocast(_, args) => getter("exit_autocast", args),

    manual_seed(_, args) => args.single()?.int().map(tch::manual_seed).map(|()| Value::None),
    generator(vm, args) => {
        let [device, seed] = args.exactly(["device", "seed"])?;
        match probe::call("new_generator", Inputs::new().device(vm.torch.resolve(&device)?.0).int(seed.int()?))?.pop() {
            Some(Output::Object(generator)) => Ok(Opaque::value("Generator", generator)),
            _ => fail!(Runtime, "libtorch did not return a generator"),
        }
    },
    get_num_threads(_, _) => Ok(Value::Int(tch::get_num_threads().into())),
    set_num_threads(_, args) => match i32::try_from(args.single()?.int()?) {
        Ok(count @ 1..) => {
            tch::set_num_threads(count);
            Ok(Value::None)
        }
        _ => fail!(Value, "the number of threads must be positive"),
    },
    get_default_dtype(_, args) => args.exactly([]).and_then(|[]| default_dtype()).map(Value::DType),
    set_default_dtype(_, args) => match args.single()? {
        Value::DType(dtype) if dtype.is_floating_point() => call("set_default_dtype", Inputs::new().int(dtype.0.into())),
        other => other.mismatch("a floating-point dtype"),
    },
    backend_enabled(_, args) => call("backend_switch", Inputs::new().text(args.single()?.str()?)),
    set_backend_enabled(vm, args) => {
        let [name, flag] = args.exactly(["name", "flag"])?;
        call("set_backend_switch", Inputs::new().text(name.str()?).bool(vm.truth(&flag)?))
    },

    cuda_device_count(vm, _) => Ok(Value::Int((vm.torch.placement != Placement::Cpu).into())),
    cuda_current_device(vm, _) => Ok(Value::Int(vm.torch.device().index.max(0).into())),
    cuda_synchronize(vm, _) => vm.torch.on_real_gpu(cuda::synchronize),
    cuda_empty_cache(vm, _) => vm.torch.on_real_gpu(cuda::empty_cache),
    cuda_memory_allocated(vm, _) => Ok(Value::Int(vm.torch.allocator_stats()?.allocated)),
    cuda_memory_reserved(vm, _) => Ok(Value::Int(vm.torch.allocator_stats()?.reserved)),
    cuda_max_memory_allocated(vm, _) => Ok(Value::Int(vm.torch.allocator_stats()?.peak_allocated)),
    cuda_max_memory_reserved(vm, _) => Ok(Value::Int(vm.torch.allocator_stats()?.peak_reserved)),
    cuda_reset_peak_memory_stats(vm, _) => {
        vm.torch.simulated_peak_bytes = 0;
        vm.torch.on_real_gpu(cuda::reset_peaks)
    },

    random_seed(vm, args) => args.single()?.int().map(|seed| vm.seed_random(seed)).map(|()| Value::None),
    // These follow CPython's algorithms, so that a seed gives the same numbers.
    random_float(vm, _) => {
        let (high, low) = (vm.random.next_u32() >> 5, vm.random.next_u32() >> 6);
        Ok(Value::Float((u64::from(high) << 26 | u64::from(low)) as f64 / (1u64 << 53) as f64))
    },
    random_bits(vm, args) => Ok(Value::Int(match args.single()?.int()? {
        0 => 0,
        bits @ 1..=32 => (vm.random.next_u32() >> (32 - bits)).into(),
        bits @ 33..=63 => i64::from(vm.random.next_u32()) | i64::from(vm.random.next_u32() >> (64 - bits)) << 32,
        _ => fail!(Overflow, "the libtorch engine can draw at most 63 random bits in one call"),
    })),
];

impl Vm {
    /// Resets the process-wide settings that a scenario may have changed.
    pub fn reset_torch(&mut self) -> Result<()> {
        call("set_grad_enabled", Inputs::new().bool(true))?;
        for (name, flag) in
            [("mkldnn", true), ("cudnn", true), ("cudnn_benchmark", false), ("cudnn_deterministic", false)]
        {
            call("set_backend_switch", Inputs::new().text(name).bool(flag))?;
        }
        call("set_default_dtype", Inputs::new().int(DType::FLOAT32.0.into())).map(drop)
    }
}

fn getter(function: &'static str, args: Args) -> Result<Value> {
    args.exactly([])?;
    call(function, &Inputs::new())
}

fn switch(vm: &mut Vm, function: &'static str, args: Args) -> Result<Value> {
    call(function, Inputs::new().bool(vm.truth(&args.single()?)?))
}

fn subclass(vm: &mut Vm, args: Args) -> Result<Value> {
    let [class, data, requires_grad] = args.exactly(["cls", "tensor", "requires_grad"])?;
    let Value::Class(class) = class else { return class.mismatch("a class") };
    let alias = data.tensor()?.ask("data")?;
    let Some(alias) = (if let Value::Tensor(alias) = alias { Rc::into_inner(alias) } else { None }) else {
        fail!(Runtime, "libtorch did not return an alias of this tensor");
    };
    alias.set_requires_grad(vm.truth(&requires_grad)?)?;
    Ok(Value::Tensor(Rc::new(Tensor { class: Some(class), ..alias })))
}

/// Calls each attribute of `owner` that is an instance of `cls`, in order, on the result of the previous call.
fn chain(vm: &mut Vm, args: Args) -> Result<Value> {
    let [owner, class, mut value] = args.exactly(["owner", "cls", "value"])?;
    let (Value::Instance(owner), Value::Class(class)) = (&owner, &class) else { return owner.mismatch("an object") };
    for position in 0.. {
        let link = match owner.attributes.borrow().get_index(position) {
            Some((_, link @ Value::Instance(instance))) if instance.class.descends_from(class) => link.clone(),
            Some(_) => continue,
            None => break,
        };
        value = vm.call(&link, [value].into())?;
    }
    Ok(value)
}

/// Reorders the arguments for the probe, which takes all the lists of tensors first and then the flags.
fn differentiate(vm: &mut Vm, function: &'static str, args: Args) -> Result<Value> {
    let (mut lists, mut flags) = (Vec::new(), Vec::new());
    for argument in args.rest()? {
        match argument.with_items(<[Value]>::to_vec) {
            Some(list) => lists.push(list),
            None => flags.push(vm.truth(&argument)?),
        }
    }
    let mut inputs = Inputs::new();
    for list in &lists {
        inputs.list(Items::OptionalTensors, list.len());
        for item in list {
            if !item.is_none() {
                item.tensor()?;
            }
            encode_item(Base::Tensor, item, &mut inputs)?;
        }
    }
    for &flag in &flags {
        inputs.bool(flag);
    }
    let is_simulated = lists.iter().any(|list| vm.torch.any_is_simulated(list));
    let creates_graph = matches!(flags[..], [_retain_graph, true, ..]);
    run_backward(vm, function, &inputs, is_simulated, creates_graph)
}

fn run_backward(
    vm: &mut Vm,
    function: &'static str,
    inputs: &Inputs,
    is_simulated: bool,
    creates_graph: bool,
) -> Result<Value> {
    let result = vm.tracer.in_operator("backward", || Ok(Results::first(probe::call(function, inputs)?, is_simulated)));
    vm.tracer.note_graph(|| creates_graph.then_some(GraphRole::CreatesGraph));
    result
}
