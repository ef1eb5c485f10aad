//! libtorch's enums, with the numbers that represent them in operator calls.

use super::Base;
use crate::engine::value::{Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DType(pub i8);

/// Name, number and bytes per item.
pub const DTYPES: [(&str, i8, i64); 25] = [
    ("uint8", 0, 1),
    ("int8", 1, 1),
    ("int16", 2, 2),
    ("int32", 3, 4),
    ("int64", 4, 8),
    ("float16", 5, 2),
    ("float32", 6, 4),
    ("float64", 7, 8),
    ("complex32", 8, 4),
    ("complex64", 9, 8),
    ("complex128", 10, 16),
    ("bool", 11, 1),
    ("qint8", 12, 1),
    ("quint8", 13, 1),
    ("qint32", 14, 4),
    ("bfloat16", 15, 2),
    ("quint4x2", 16, 1),
    ("quint2x4", 17, 1),
    ("float8_e5m2", 23, 1),
    ("float8_e4m3fn", 24, 1),
    ("float8_e5m2fnuz", 25, 1),
    ("float8_e4m3fnuz", 26, 1),
    ("uint16", 27, 2),
    ("uint32", 28, 4),
    ("uint64", 29, 8),
];

impl DType {
    pub const INT64: DType = DType(4);
    pub const FLOAT32: DType = DType(6);
    pub const FLOAT64: DType = DType(7);
    pub const COMPLEX64: DType = DType(9);
    pub const COMPLEX128: DType = DType(10);
    pub const BOOL: DType = DType(11);

    /// PyTorch also takes Python's number types as dtypes.
    pub fn of(value: &Value) -> Option<DType> {
        match value {
            Value::DType(dtype) => Some(*dtype),
            Value::Type(Type::Bool) => Some(DType::BOOL),
            Value::Type(Type::Int) => Some(DType::INT64),
            Value::Type(Type::Float) => Some(DType::FLOAT64),
            Value::Type(Type::Complex) => Some(DType::COMPLEX128),
            _ => None,
        }
    }

    fn entry(self) -> (&'static str, i8, i64) {
        DTYPES.into_iter().find(|entry| entry.1 == self.0).unwrap_or(("unnamed_dtype", self.0, 1))
    }

    pub fn name(self) -> &'static str {
        self.entry().0
    }

    pub fn item_bytes(self) -> i64 {
        self.entry().2
    }

    pub fn is_floating_point(self) -> bool {
        self.name().contains("float")
    }

    pub fn is_complex(self) -> bool {
        self.name().starts_with("complex")
    }
}

/// The name in `torch` of a dtype, a layout or a memory format, if it has one.
pub fn spell_enum(base: Base, number: i64) -> Option<&'static str> {
    let number = i8::try_from(number).ok()?;
    let name = match base {
        Base::DType => DType(number).name(),
        Base::Layout => Layout(number).name(),
        _ => MemoryFormat(number).name(),
    };
    Some(name).filter(|name| !name.starts_with("unnamed"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Layout(pub i8);

pub const LAYOUTS: [&str; 8] =
    ["strided", "sparse_coo", "sparse_csr", "_mkldnn", "sparse_csc", "sparse_bsr", "sparse_bsc", "jagged"];

impl Layout {
    pub const STRIDED: Layout = Layout(0);

    pub fn name(self) -> &'static str {
        LAYOUTS.get(self.0 as usize).unwrap_or(&"unnamed_layout")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MemoryFormat(pub i8);

pub const MEMORY_FORMATS: [&str; 4] = ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"];

impl MemoryFormat {
    pub fn name(self) -> &'static str {
        MEMORY_FORMATS.get(self.0 as usize).unwrap_or(&"unnamed_format")
    }
}
