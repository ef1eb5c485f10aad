//! The ways in which a call's data is varied: its dtype, its sizes, its layout, its values and its mode.

use super::recipes::spelled;
use super::trial::{Mode, is_floating};

pub const DTYPES: [&str; 9] =
    ["float32", "float64", "float16", "bfloat16", "int64", "int32", "uint8", "bool", "complex64"];
/// More elements than a vector register holds, and no multiple of that.
pub const SMALL: [u64; 2] = [6, 6];

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Contiguous,
    Transposed,
    /// Every second element of a larger tensor.
    Sliced,
    ChannelsLast,
    /// The last data argument has one column.
    Broadcast,
    /// With the format, and the one data argument that has it, unless all do.
    Sparse(&'static str, Option<usize>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// Where most functions are defined: from 0 to 1, or from 1 to 100 for integers.
    Usual,
    FewDistinct,
    /// Of both signs, up to this size.
    Signed(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Variation {
    pub dtype: &'static str,
    pub sizes: [u64; 2],
    pub layout: Layout,
    pub values: Values,
    pub mode: Mode,
    /// So many of the data arguments require grad, from the first on.
    pub leaves: usize,
    /// Of a list of tensors.
    pub length: usize,
}

impl Variation {
    pub const PLAIN: Variation = Variation {
        dtype: "float32",
        sizes: SMALL,
        layout: Layout::Contiguous,
        values: Values::Usual,
        mode: Mode::Forward,
        leaves: 0,
        length: 3,
    };

    /// Those to try on an operator until one runs, since some take only integers, or only sparse tensors.
    pub fn to_begin_with() -> impl Iterator<Item = Variation> {
        let of_dtype =
            ["float32", "int64", "complex64", "bool", "float64"].map(|dtype| Variation { dtype, ..Variation::PLAIN });
        let sparse = |(format, only)| Variation { layout: Layout::Sparse(format, only), ..Variation::PLAIN };
        let layouts =
            [("coo", None), ("csr", None), ("csc", None), ("coo", Some(0)), ("coo", Some(1)), ("csr", Some(0))];
        of_dtype.into_iter().chain(layouts.map(sparse))
    }

    pub fn is_tiny(&self) -> bool {
        self.sizes[0] * self.sizes[1] <= SMALL[0] * SMALL[1]
    }

    pub fn oddities(&self) -> u8 {
        let plain = Variation::PLAIN;
        let differences = [
            self.layout != plain.layout,
            self.values != plain.values,
            self.mode != plain.mode,
            self.length != plain.length,
            self.sizes[0] * self.sizes[1] <= 1,
        ];
        differences.into_iter().map(u8::from).sum()
    }

    pub fn layout_name(&self) -> String {
        match self.layout {
            Layout::Sparse(format, _) => format!("sparse_{format}"),
            _ => "strided".into(),
        }
    }

    pub fn describe(&self) -> String {
        let layout = match self.layout {
            Layout::Transposed => ", transposed",
            Layout::Sliced => ", every second element",
            Layout::ChannelsLast => ", channels last",
            Layout::Broadcast => ", broadcast",
            Layout::Contiguous | Layout::Sparse(..) => "",
        };
        let values = match self.values {
            Values::Usual => String::new(),
            Values::FewDistinct => ", 3 distinct values".into(),
            Values::Signed(size) => format!(", values up to ±{size}"),
        };
        let length =
            if self.length > Variation::PLAIN.length { format!(", {} tensors", self.length) } else { "".into() };
        format!("{}×{}{layout}{values}{length}", self.sizes[0], self.sizes[1])
    }

    /// The code of the data argument at this place among `count`.
    ///
    /// It uses only arithmetic that is rounded exactly, so every build starts from the same values.
    pub fn data(&self, recipe: &str, place: usize, count: usize) -> String {
        let random = spelled(recipe);
        let random = if random.ends_with("device)") && !random.contains(") ") { random } else { format!("({random})") };
        let is_sparse = matches!(self.layout, Layout::Sparse(_, only) if only.is_none_or(|only| only == place));
        let real = match self.values {
            _ if is_sparse && is_floating(self.dtype) => format!("torch.threshold({random}, 0.8, 0)"),
            _ if is_sparse || self.dtype == "bool" => format!("({random} > 0.5)"),
            Values::FewDistinct => format!("({random} * 3 + 1).floor()"),
            Values::Signed(size) => format!("({random} * {} - {size})", 2 * size),
            Values::Usual if is_floating(self.dtype) => random,
            Values::Usual => format!("({random} * 100 + 1)"),
        };
        let dense = match self.dtype {
            "float32" | "bool" => real,
            "complex64" => format!("torch.complex({real}, {real})"),
            dtype => format!("{real}.to(torch.{dtype})"),
        };
        let layout = match self.layout {
            Layout::Transposed if place == 0 => ".mT.contiguous().mT",
            Layout::Sliced if place == 0 => ".repeat_interleave(2, -1)[..., ::2]",
            Layout::ChannelsLast if place == 0 => ".contiguous(memory_format=torch.channels_last)",
            Layout::Broadcast if place + 1 == count => "[..., :1].contiguous()",
            Layout::Sparse("coo", _) if is_sparse => ".to_sparse()",
            Layout::Sparse("bsr", _) if is_sparse => ".to_sparse_csr().to_sparse_bsr((2, 2))",
            Layout::Sparse(format, _) if is_sparse => &format!(".to_sparse_{format}()"),
            _ => "",
        };
        dense + layout
    }
}
