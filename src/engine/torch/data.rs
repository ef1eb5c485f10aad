//! Converts Python data to tensors and back, for `torch.tensor` and `tolist`.

use std::rc::Rc;

use tch::Kind;

use super::{DType, Tensor, call};
use crate::engine::fault::{Result, fail};
use crate::engine::value::{Complex64, Value};
use crate::engine::vm::{Args, Vm};
use crate::native::wire::Inputs;

/// PyTorch's limit. It also stops the recursion on a list that contains itself.
const MAX_DIMENSIONS: usize = 128;

pub fn is_sequence(value: &Value) -> bool {
    matches!(value, Value::List(_) | Value::Tuple(_) | Value::Range(_))
}

pub fn default_dtype() -> Result<DType> {
    Ok(DType(call("default_dtype", &Inputs::new())?.int()? as i8))
}

impl Vm {
    /// `torch.tensor(data, dtype, device, requires_grad)`.
    pub(super) fn new_tensor(&mut self, args: Args) -> Result<Value> {
        let [data, dtype, device, requires_grad, _] =
            args.bind(["data", "dtype", "device", "requires_grad", "pin_memory"], 1)?;
        if !dtype.is_none() && DType::of(&dtype).is_none() {
            return dtype.mismatch("a dtype");
        }
        let is_tensor = matches!(data, Value::Tensor(_));
        let host = if is_tensor { self.aten("detach", [data])? } else { self.tensor_from(&data, DType::of(&dtype))? };
        let tensor = match is_tensor || !device.is_none() {
            true => self.convert([host, device, dtype, Value::None, Value::Bool(is_tensor)].into())?,
            false => host,
        };
        if self.truth(&requires_grad)? {
            tensor.tensor()?.set_requires_grad(true)?;
        }
        Ok(tensor)
    }

    pub(super) fn infer_dtype(&mut self, data: &Value) -> Result<DType> {
        let mut leaves = Vec::new();
        self.flatten(data, 0, &mut Vec::new(), &mut leaves)?;
        self.common_dtype(&leaves)
    }

    fn common_dtype(&mut self, leaves: &[Value]) -> Result<DType> {
        let default = default_dtype()?;
        let mut common: Option<DType> = None;
        for leaf in leaves {
            let dtype = match leaf {
                Value::Bool(_) => DType::BOOL,
                Value::Int(_) => DType::INT64,
                Value::Complex(_) if default == DType::FLOAT64 => DType::COMPLEX128,
                Value::Complex(_) => DType::COMPLEX64,
                Value::Tensor(tensor) => tensor.dtype()?,
                _ => default,
            };
            common = match common {
                Some(other) if other != dtype => {
                    DType::of(&self.aten("promote_types", [Value::DType(other), Value::DType(dtype)])?)
                }
                _ => Some(dtype),
            };
        }
        Ok(common.unwrap_or(default))
    }

    fn flatten(&mut self, data: &Value, depth: usize, sizes: &mut Vec<i64>, leaves: &mut Vec<Value>) -> Result<()> {
        if !is_sequence(data) {
            if !data.is_number_or_tensor() {
                return data.mismatch("numbers, or lists of them");
            }
            if depth != sizes.len() {
                fail!(Value, "expected a sequence at dimension {depth}, not a number");
            }
            leaves.push(data.clone());
            return Ok(());
        }
        let items = self.collect(data.clone())?;
        if depth == sizes.len() && leaves.is_empty() && depth < MAX_DIMENSIONS {
            sizes.push(items.len() as i64);
        }
        if sizes.get(depth) != Some(&(items.len() as i64)) {
            fail!(Value, "the sequences at dimension {depth} differ in length or depth");
        }
        items.iter().try_for_each(|item| self.flatten(item, depth + 1, sizes, leaves))
    }

    /// A host tensor of nested sequences of numbers.
    pub(super) fn tensor_from(&mut self, data: &Value, dtype: Option<DType>) -> Result<Value> {
        let (mut sizes, mut leaves) = (Vec::new(), Vec::new());
        self.flatten(data, 0, &mut sizes, &mut leaves)?;
        let dtype = dtype.map_or_else(|| self.common_dtype(&leaves), Ok)?;
        let (staged, kind) = match dtype {
            DType::FLOAT32 => (dtype, Kind::Float),
            DType::BOOL => (DType::FLOAT64, Kind::Double),
            _ => widest(dtype),
        };
        let mut bytes = Vec::with_capacity(leaves.len() * staged.item_bytes() as usize);
        for leaf in leaves {
            let number = if let Value::Tensor(tensor) = &leaf { tensor.item()? } else { leaf };
            match (kind, number.as_complex().unwrap_or_default()) {
                (Kind::ComplexDouble, parts) => bytes.extend([parts.re, parts.im].map(f64::to_ne_bytes).as_flattened()),
                (Kind::Float, _) => bytes.extend((number.float()? as f32).to_ne_bytes()),
                (Kind::Double, _) => bytes.extend(number.float()?.to_ne_bytes()),
                _ => bytes
                    .extend(number.as_int().map_or_else(|| number.float().map(|real| real as i64), Ok)?.to_ne_bytes()),
            }
        }
        let tensor = self.tracer.in_operator("aten::tensor", || {
            call("same_tensor", Inputs::new().tch_tensor(&tch::Tensor::f_from_data_size(&bytes, &sizes, kind)?))
        })?;
        if staged == dtype { Ok(tensor) } else { self.aten("to", [tensor, Value::DType(dtype)]) }
    }

    pub(super) fn list_of(&mut self, tensor: &Rc<Tensor>) -> Result<Value> {
        let (dtype, sizes) = (tensor.dtype()?, tensor.sizes()?);
        let (wide, kind) = widest(dtype);
        let mut plain = self.aten("detach", [Value::Tensor(tensor.clone())])?;
        plain = self.aten("to", [plain, Value::DType(wide)])?;
        // Conjugation and negation can be lazy flags, which a tensor's raw bytes do not reflect.
        for resolve in ["resolve_conj", "resolve_neg"] {
            plain = self.aten(resolve, [plain])?;
        }
        let count = sizes.iter().product::<i64>() as usize;
        let mut bytes = vec![0; count * wide.item_bytes() as usize];
        plain.tensor()?.handle.with_tch(|plain| plain.f_copy_data_u8(&mut bytes, count))?;

        let mut words = bytes.as_chunks::<8>().0.iter().copied();
        let mut word = || words.next().unwrap_or_default();
        Ok(nest(&sizes, &mut || match kind {
            Kind::ComplexDouble => {
                Value::complex(Complex64::new(f64::from_ne_bytes(word()), f64::from_ne_bytes(word())))
            }
            Kind::Double => Value::Float(f64::from_ne_bytes(word())),
            _ if dtype == DType::BOOL => Value::Bool(word() != [0; 8]),
            _ => Value::Int(i64::from_ne_bytes(word())),
        }))
    }
}

/// The 64-bit dtype of the same category, which matches Python's own numbers.
fn widest(dtype: DType) -> (DType, Kind) {
    if dtype.is_complex() {
        (DType::COMPLEX128, Kind::ComplexDouble)
    } else if dtype.is_floating_point() {
        (DType::FLOAT64, Kind::Double)
    } else {
        (DType::INT64, Kind::Int64)
    }
}

fn nest(sizes: &[i64], next: &mut dyn FnMut() -> Value) -> Value {
    match sizes.split_first() {
        Some((length, inner)) => Value::list((0..*length).map(|_| nest(inner, next)).collect()),
        None => next(),
    }
}
