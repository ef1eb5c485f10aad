//! One call of an operator, with its inputs and its mode, and the scenario code that makes it.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use strum::Display;

/// It updates a tensor by each other operator's result.
pub const UPDATER: &str = "sub_";
/// `i` is the iteration, and `m`, `n` and `y` are taken.
const VARIABLES: &str = "abcdefgh";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    #[default]
    Forward,
    InPlace,
    /// Autograd records, and there is no backward pass, which would free what the graph has saved.
    Recording,
    Backward,
    /// The same tensor is passed twice.
    Aliased,
    /// A tensor is updated in place by a function of itself.
    SelfUpdate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tensor {
    pub code: String,
    /// Absent for what is not data, such as indices.
    pub dtype: Option<String>,
    pub needs_grad: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Literal(String),
    Tensor(Tensor),
    Tensors(Vec<Option<Tensor>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Argument {
    pub keyword: Option<String>,
    pub value: Value,
    pub is_written: bool,
}

/// How a trial is named in a report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Label {
    /// Such as `aten::add`.
    pub op: String,
    pub dtype: String,
    pub layout: String,
    pub mode: Mode,
    /// Their sizes, and whatever else is unusual about them.
    pub inputs: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    pub label: Label,
    pub arguments: Vec<Argument>,
    /// `m` and `n`.
    pub sizes: Option<[u64; 2]>,
    pub has_several_results: bool,
    /// Its time is mostly that of making the call.
    pub is_tiny: bool,
    /// In how many ways it differs from the plainest call of its operator.
    pub oddities: u8,
}

impl Label {
    pub fn name(&self) -> &str {
        self.op.trim_start_matches("aten::")
    }
}

/// What the in-place, the list and the backward form of an operator have in common.
pub fn stem(op: &str) -> &str {
    let name = op.trim_start_matches("aten::");
    name.strip_prefix("_foreach_").unwrap_or(name).trim_end_matches("_backward").trim_matches('_')
}

/// The first two that differ.
pub fn spell_shapes<'a>(shapes: impl Iterator<Item = &'a [i64]>) -> String {
    let spell = |shape: &[i64]| match shape {
        [] => "scalar".into(),
        sizes => Vec::from_iter(sizes.iter().map(i64::to_string)).join("×"),
    };
    Vec::from_iter(IndexSet::<_>::from_iter(shapes).into_iter().take(2).map(spell)).join(" and ")
}

pub fn is_floating(dtype: &str) -> bool {
    dtype.contains("float") || dtype.contains("complex")
}

impl Tensor {
    fn code(&self, is_widened: bool) -> String {
        let widening = match self.dtype.as_deref().filter(|dtype| is_widened && is_floating(dtype)) {
            Some(dtype) if dtype.contains("complex") => ".to(torch.complex128)",
            Some(_) => ".to(torch.float64)",
            None => "",
        };
        format!("{}{widening}{}", self.code, if self.needs_grad { ".requires_grad_()" } else { "" })
    }
}

impl Value {
    pub fn first_tensor(&self) -> Option<&Tensor> {
        match self {
            Value::Literal(_) => None,
            Value::Tensor(tensor) => Some(tensor),
            Value::Tensors(all) => all.iter().flatten().next(),
        }
    }

    pub fn is_data(&self) -> bool {
        self.first_tensor().is_some_and(|tensor| tensor.dtype.is_some())
    }

    fn code(&self, is_widened: bool) -> String {
        let item = |item: &Option<Tensor>| item.as_ref().map_or("None".into(), |tensor| tensor.code(is_widened));
        match self {
            Value::Literal(code) => code.clone(),
            Value::Tensor(tensor) => tensor.code(is_widened),
            Value::Tensors(all) if all.len() > 1 && all.iter().all(|one| *one == all[0]) => {
                format!("[{} for _ in range({})]", item(&all[0]), all.len())
            }
            Value::Tensors(all) => format!("[{}]", Vec::from_iter(all.iter().map(item)).join(", ")),
        }
    }

    /// A method call on the tensor that `name` holds, or on each in the list.
    fn each(&self, name: &str, call: &str) -> String {
        match self {
            Value::Tensors(_) => format!("[t.{call} for t in {name}]"),
            _ => format!("{name}.{call}"),
        }
    }

    fn leaves(&self, name: &str) -> Option<String> {
        match self {
            Value::Tensor(tensor) if tensor.needs_grad => Some(name.into()),
            Value::Tensors(all) if all.iter().flatten().any(|tensor| tensor.needs_grad) => {
                Some(format!("*[t for t in {name} if t.requires_grad]"))
            }
            _ => None,
        }
    }
}

impl Trial {
    pub fn is_in_place(&self) -> bool {
        self.arguments.first().is_some_and(|first| first.is_written)
    }

    /// That of its inputs, and those that it is told to compute in.
    pub fn dtypes(&self) -> impl Iterator<Item = &str> {
        let named = self.arguments.iter().filter_map(|argument| match &argument.value {
            Value::Literal(code) => code.strip_prefix("torch."),
            _ => None,
        });
        named.chain([&*self.label.dtype])
    }

    /// The arguments that are given the first data argument, or a function of it, in place of their own tensor.
    pub fn stand_ins(&self) -> Vec<usize> {
        let mut data = self.arguments.iter().enumerate().filter(|(_, argument)| argument.value.is_data());
        let Some((_, first)) = data.next() else { return Vec::new() };
        let alike = data.filter(|(_, other)| other.value == first.value).map(|(at, _)| at);
        match self.label.mode {
            Mode::Aliased => alike.collect(),
            Mode::SelfUpdate if self.is_in_place() => alike.take(1).collect(),
            _ => Vec::new(),
        }
    }

    /// Each argument's variable, if it has one.
    fn variables(&self) -> Vec<Option<String>> {
        let (stand_ins, mut count) = (self.stand_ins(), 0);
        let name = |(at, argument): (usize, &Argument)| {
            let has_own = !matches!(argument.value, Value::Literal(_)) && !stand_ins.contains(&at);
            count += usize::from(has_own);
            has_own.then(|| VARIABLES.get(count - 1..count).map_or(format!("x{count}"), Into::into))
        };
        self.arguments.iter().enumerate().map(name).collect()
    }

    /// A list of one tensor from each argument that has any.
    pub fn first_inputs(&self) -> String {
        let first = |(name, argument): (Option<String>, &Argument)| match argument.value {
            Value::Tensors(_) => Some(format!("*{}[:1]", name?)),
            _ => name,
        };
        format!("[{}]", Vec::from_iter(self.variables().into_iter().zip(&self.arguments).filter_map(first)).join(", "))
    }

    /// With `is_widened`, the same values are held in double precision.
    pub fn setup(&self, is_widened: bool) -> String {
        let sizes = self.sizes.map(|[m, n]| format!("m, n = {m}, {n}\n"));
        let assign = |(name, argument): (Option<String>, &Argument)| {
            Some(format!("{} = {}\n", name?, argument.value.code(is_widened)))
        };
        sizes.into_iter().chain(self.variables().into_iter().zip(&self.arguments).filter_map(assign)).collect()
    }

    /// Its last line is the result, after `target`. Without that, a line that would only name the result is left out.
    pub fn step(&self, target: Option<&str>) -> String {
        let (variables, mode, stand_ins) = (self.variables(), self.label.mode, self.stand_ins());
        let first =
            if self.is_in_place() { Some(0) } else { self.arguments.iter().position(|one| one.value.is_data()) };
        // Each step begins from the same values, and a leaf cannot be changed in place.
        let copied = first.filter(|_| self.is_in_place() || mode == Mode::SelfUpdate);
        let name = |at: usize| if Some(at) == copied { Some("y") } else { variables[at].as_deref() };
        let spell = |(at, Argument { keyword, value, .. }): (usize, &Argument)| {
            let code = match first.and_then(name).filter(|_| stand_ins.contains(&at)) {
                Some(first) if mode == Mode::SelfUpdate => value.each(first, "mean(-1, keepdim=True)"),
                first => first.or(name(at)).map_or_else(|| value.code(false), Into::into),
            };
            keyword.as_ref().map_or(code.clone(), |keyword| format!("{keyword}={code}"))
        };
        let arguments = Vec::from_iter(self.arguments.iter().enumerate().map(spell)).join(", ");
        let call = format!("torch.ops.aten.{}({arguments})", self.label.name());
        let part = if self.has_several_results { "[0]" } else { "" };

        let copy =
            |at: usize| Some(format!("y = {}", self.arguments[at].value.each(variables[at].as_ref()?, "clone()")));
        let mut lines = Vec::from_iter(copied.and_then(copy));
        match mode {
            _ if self.is_in_place() => lines.push(call.clone()),
            Mode::SelfUpdate => lines.push(format!("y.{UPDATER}({call}{part}.sum())")),
            Mode::Backward => lines.push(format!("y = {call}")),
            _ => return format!("{}{call}\n", target.unwrap_or_default()),
        }
        if mode == Mode::Backward {
            let leaves =
                variables.iter().zip(&self.arguments).filter_map(|(name, one)| one.value.leaves(name.as_ref()?));
            let (leaves, target) = (Vec::from_iter(leaves).join(", "), target.unwrap_or_default());
            lines
                .push(format!("{target}torch.autograd.grad(y{part}, [{leaves}], y{part}.detach(), allow_unused=True)"));
        } else {
            lines.extend(target.map(|target| format!("{target}y")));
        }
        lines.join("\n") + "\n"
    }
}
