//! Values on their way to and from the probe. `c/wire_types.h` mirrors this.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::NonNull;

use smallvec::SmallVec;

use super::probe::{Handle, Object};

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
enum Tag {
    Default,
    None,
    Bool,
    Int,
    Float,
    Complex,
    Text,
    Tensor,
    Device,
    Object,
    Bools,
    Ints,
    Floats,
    Scalars,
    Tensors,
    OptionalTensors,
    List,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Wire {
    tag: Tag,
    first: u64,
    second: u64,
    as_tensor: bool,
}

/// The item type of a list. libtorch checks it against the operator's schema.
#[derive(Clone, Copy)]
pub enum Items {
    Bools,
    Ints,
    Floats,
    Scalars,
    Tensors,
    OptionalTensors,
    Mixed,
}

/// A `c10::Device`: the number of its type, and its index or -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub kind: i8,
    pub index: i8,
}

/// The arguments of one call, borrowing the tensors and text that they point to.
#[derive(Default)]
pub struct Inputs<'a> {
    pub(super) wires: SmallVec<[Wire; 16]>,
    borrowed: PhantomData<&'a ()>,
}

impl<'a> Inputs<'a> {
    #[inline]
    pub fn new() -> Self {
        Inputs::default()
    }

    #[inline]
    fn push(&mut self, tag: Tag, first: u64, second: u64) -> &mut Self {
        self.wires.push(Wire { tag, first, second, as_tensor: false });
        self
    }

    /// Stands for the default in the operator's schema.
    #[inline]
    pub fn schema_default(&mut self) -> &mut Self {
        self.push(Tag::Default, 0, 0)
    }

    pub fn none(&mut self) -> &mut Self {
        self.push(Tag::None, 0, 0)
    }

    pub fn bool(&mut self, value: bool) -> &mut Self {
        self.push(Tag::Bool, value.into(), 0)
    }

    pub fn int(&mut self, value: i64) -> &mut Self {
        self.push(Tag::Int, value as u64, 0)
    }

    pub fn float(&mut self, value: f64) -> &mut Self {
        self.push(Tag::Float, value.to_bits(), 0)
    }

    pub fn complex(&mut self, real: f64, imaginary: f64) -> &mut Self {
        self.push(Tag::Complex, real.to_bits(), imaginary.to_bits())
    }

    pub fn text(&mut self, text: &'a str) -> &mut Self {
        self.push(Tag::Text, text.as_ptr() as u64, text.len() as u64)
    }

    #[inline]
    pub fn tensor(&mut self, tensor: &'a Handle) -> &mut Self {
        self.push(Tag::Tensor, std::ptr::from_ref(tensor) as u64, 0)
    }

    pub fn tch_tensor(&mut self, tensor: &'a tch::Tensor) -> &mut Self {
        self.push(Tag::Tensor, tensor.as_ptr() as u64, 0)
    }

    pub fn device(&mut self, device: Device) -> &mut Self {
        self.push(Tag::Device, device.kind as u64, device.index as u64)
    }

    pub fn object(&mut self, object: &'a Object) -> &mut Self {
        self.push(Tag::Object, object.0 as u64, 0)
    }

    /// Makes the number just given a tensor that promotes as a Python number does.
    pub fn number_as_tensor(&mut self) {
        self.wires.last_mut().into_iter().for_each(|wire| wire.as_tensor = true);
    }

    /// Makes the `length` values that follow a list.
    pub fn list(&mut self, items: Items, length: usize) -> &mut Self {
        let tag = match items {
            Items::Bools => Tag::Bools,
            Items::Ints => Tag::Ints,
            Items::Floats => Tag::Floats,
            Items::Scalars => Tag::Scalars,
            Items::Tensors => Tag::Tensors,
            Items::OptionalTensors => Tag::OptionalTensors,
            Items::Mixed => Tag::List,
        };
        self.push(tag, length as u64, 0)
    }
}

/// One value of a result. A list is its length, followed by its items.
#[derive(Default)]
#[repr(u64)]
pub enum Output {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Complex(f64, f64),
    Text(String),
    Tensor(Handle),
    Device(Device),
    Object(Object),
    List(usize),
}

pub type Outputs = SmallVec<[Output; 2]>;

/// The probe calls this once for each value that it writes, and hands over its handles.
pub(super) extern "C" fn receive(outputs: &mut Outputs, wire: &Wire) {
    let Wire { tag, first, second, .. } = *wire;
    outputs.push(match tag {
        Tag::Bool => Output::Bool(first != 0),
        Tag::Int => Output::Int(first as i64),
        Tag::Float => Output::Float(f64::from_bits(first)),
        Tag::Complex => Output::Complex(f64::from_bits(first), f64::from_bits(second)),
        Tag::Text => {
            // SAFETY: the probe keeps the string alive until this function returns.
            let bytes = unsafe { std::slice::from_raw_parts(first as *const u8, second as usize) };
            Output::Text(String::from_utf8_lossy(bytes).into_owned())
        }
        Tag::Tensor => NonNull::new(first as *mut c_void).map_or(Output::None, |tensor| Output::Tensor(Handle(tensor))),
        Tag::Device => Output::Device(Device { kind: first as i8, index: second as i8 }),
        Tag::Object => Output::Object(Object(first as *mut c_void)),
        Tag::List => Output::List(first as usize),
        _ => Output::None,
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::layouts::{assert_c_agrees, same_fields};

    #[test]
    fn cpp_has_the_same_layout() {
        use Tag::*;
        let values = [Default, None, Bool, Int, Float, Complex, Text, Tensor, Device, Object];
        let tags = values.into_iter().chain([Bools, Ints, Floats, Scalars, Tensors, OptionalTensors, List]);
        let fields = same_fields!("Wire", Wire: tag, first, second, as_tensor);
        assert_c_agrees("wire_types.h", tags.map(|tag| (format!("Wire::{tag:?}"), tag as i64)).chain(fields));
    }
}
