//! Devices, `.to(...)`, and the simulated GPU.
//!
//! Without a GPU, a `cuda` case keeps its tensors in host memory. A tensor remembers that it is
//! "on the device", so a transfer copies exactly when a real one would, and what transfers and
//! factories allocate there is counted as `device_tensor`.

use std::fmt;

use super::{DType, Tensor, Torch, call};
use crate::engine::fault::{FaultKind, Result, fail};
use crate::engine::value::Value;
use crate::engine::vm::{Args, Vm};
use crate::model::Placement;
use crate::native::counter::Counter;
use crate::native::cuda::{self, AllocatorStats};
use crate::native::probe::TorchError;
use crate::native::wire::{Device, Inputs};

/// Each name, with its number in `c10::DeviceType`.
const DEVICE_TYPES: [(&str, i8); 3] = [("cpu", 0), ("cuda", 1), ("meta", 9)];

impl Device {
    pub const CPU: Device = Device { kind: 0, index: -1 };
    pub const CUDA: Device = Device { kind: 1, index: -1 };
    pub const FIRST_GPU: Device = Device { kind: 1, index: 0 };

    pub fn parse(text: &str) -> Result<Device> {
        let (name, index) = text.split_once(':').map_or((text, Some(-1)), |(name, index)| (name, index.parse().ok()));
        match (DEVICE_TYPES.iter().find(|(known, _)| *known == name), index) {
            (Some((_, kind)), Some(index)) => Ok(Device { kind: *kind, index }),
            _ => fail!(Value, "unknown device '{text}'; use 'cpu', 'cuda' or the predefined `device`"),
        }
    }

    fn of(value: &Value) -> Result<Device> {
        match value {
            Value::Device(device) => Ok(*device),
            Value::Str(text) => Device::parse(text),
            Value::Int(index) => Device::parse(&format!("cuda:{index}")),
            _ => value.mismatch("a device or a dtype"),
        }
    }

    pub fn type_name(self) -> &'static str {
        DEVICE_TYPES.iter().find(|(_, kind)| *kind == self.kind).map_or("unknown", |(name, _)| name)
    }

    pub fn repr(self) -> String {
        match self.index {
            ..0 => format!("device(type='{}')", self.type_name()),
            index => format!("device(type='{}', index={index})", self.type_name()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.index {
            ..0 => write!(f, "{}", self.type_name()),
            index => write!(f, "{}:{index}", self.type_name()),
        }
    }
}

pub fn construct_device(args: Args) -> Result<Value> {
    let [kind, index] = args.bind(["type", "index"], 1)?;
    let device = Device::of(&kind)?;
    Ok(Value::Device(if index.is_none() { device } else { Device::parse(&format!("{device}:{}", index.int()?))? }))
}

impl Torch {
    /// The scenario's predefined `device`.
    pub fn device(&self) -> Device {
        match self.placement {
            Placement::Cpu => Device::CPU,
            Placement::Simulated => Device::FIRST_GPU,
            Placement::Cuda(index) => Device { index, ..Device::CUDA },
        }
    }

    #[inline]
    pub(super) fn any_is_simulated(&self, values: &[Value]) -> bool {
        let is_simulated = |value: &Value| matches!(value, Value::Tensor(tensor) if tensor.is_simulated.get());
        let holds_simulated = |value: &Value| value.with_items(|items| items.iter().any(is_simulated)) == Some(true);
        self.placement == Placement::Simulated
            && values.iter().any(|value| is_simulated(value) || holds_simulated(value))
    }

    /// Returns the device to pass to libtorch, and whether it simulates the GPU.
    pub(super) fn resolve(&self, device: &Value) -> Result<(Device, bool)> {
        let device = Device::of(device)?;
        match self.placement {
            _ if device.kind != Device::CUDA.kind => Ok((device, false)),
            Placement::Simulated | Placement::Cuda(_) if device.index >= 0 && device.index != self.device().index => {
                fail!(Runtime, "this case can only use {}, not {device}; use the predefined `device`", self.device())
            }
            Placement::Simulated => Ok((Device::CPU, true)),
            Placement::Cuda(_) => Ok((self.device(), false)),
            Placement::Cpu => Err(FaultKind::Runtime.because("this case runs on the CPU, and cannot use CUDA").help(
                "use the predefined `device`, or set `device = \"cuda\"` in the scenario; a missing GPU is simulated"
                    .to_owned(),
            )),
        }
    }

    /// Runs `action` only on a real GPU. The simulated one has no asynchronous work and no cache.
    pub(super) fn on_real_gpu(&self, action: fn() -> std::result::Result<(), TorchError>) -> Result<Value> {
        self.placement.is_gpu().then(action).transpose()?;
        Ok(Value::None)
    }

    pub(super) fn allocator_stats(&mut self) -> Result<AllocatorStats> {
        if self.placement.is_gpu() {
            return Ok(cuda::allocator_stats()?);
        }
        let (bytes, peak) = (self.simulated_bytes(), self.simulated_peak_bytes);
        Ok(AllocatorStats {
            allocated: bytes,
            peak_allocated: peak,
            reserved: bytes,
            peak_reserved: peak,
            ..Default::default()
        })
    }

    fn simulated_bytes(&mut self) -> i64 {
        let bytes = Counter::attached().map_or(0, |counter| counter.read().device_tensor);
        self.simulated_peak_bytes = self.simulated_peak_bytes.max(bytes);
        bytes
    }
}

impl Vm {
    /// Replaces a `device=` argument by the real device. If there was one, returns whether it named the simulated GPU.
    pub(super) fn take_simulated_device(&mut self, args: &mut Args) -> Result<Option<bool>> {
        let device = args.keywords.iter_mut().find(|(key, value)| &**key == "device" && !value.is_none());
        let Some((_, value)) = device else { return Ok(None) };
        let (device, is_simulated) = self.torch.resolve(value)?;
        *value = Value::Device(device);
        Ok(Some(is_simulated))
    }

    pub(super) fn allocating<T>(
        &mut self,
        on_simulated_device: bool,
        run: impl FnOnce(&mut Vm) -> Result<T>,
    ) -> Result<T> {
        if !on_simulated_device {
            return run(self);
        }
        call("allocate_on_simulated_device", Inputs::new().bool(true))?;
        let result = run(self);
        call("allocate_on_simulated_device", Inputs::new().bool(false))?;
        self.torch.simulated_bytes();
        result
    }

    /// `to(dtype)`, `to(device, dtype)` and `to(other)`, each with `non_blocking` and `copy`.
    pub(super) fn convert(&mut self, mut args: Args) -> Result<Value> {
        let memory_format = args.take_keyword("memory_format").unwrap_or_default();
        match args.positional.get(1).cloned() {
            Some(Value::Tensor(other)) => {
                args.positional[1] = other.device()?;
                args.positional.insert(2, Value::DType(other.dtype()?));
            }
            Some(dtype) if DType::of(&dtype).is_some() => args.positional.insert(1, Value::None),
            _ => {}
        }
        let [this, device, dtype, non_blocking, copy] =
            args.bind(["self", "device", "dtype", "non_blocking", "copy"], 1)?;
        let tensor: &Tensor = this.tensor()?;
        let moves = !device.is_none() && self.torch.resolve(&device)?.1 != tensor.is_simulated.get();
        let stays_simulated = tensor.is_simulated.get() && !moves;
        let keywords = [
            ("dtype", dtype),
            ("device", if stays_simulated { Value::None } else { device }),
            ("non_blocking", Value::Bool(self.truth(&non_blocking)?)),
            ("copy", Value::Bool(moves || self.truth(&copy)?)),
            ("memory_format", memory_format),
        ];
        let keywords =
            keywords.into_iter().filter(|(_, value)| !value.is_none()).map(|(key, value)| (key.into(), value));
        self.aten("to", Args { keywords: keywords.collect(), ..Args::from([this.clone()]) })
    }
}
