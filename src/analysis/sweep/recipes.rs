//! The values that `recipes.toml` offers for a parameter, and the results that it says are left open.

use std::sync::LazyLock;

use glob::Pattern;
use indexmap::IndexMap;
use serde::Deserialize;

use crate::engine::{Base, Parameter};

/// In a recipe these stand for torch's functions, on the scenario's device.
const FACTORIES: [&str; 6] = ["rand", "randint", "randperm", "arange", "eye", "ones"];

pub static RECIPES: LazyLock<Recipes> =
    LazyLock::new(|| toml::from_str(include_str!("recipes.toml")).expect("a test reads it"));

#[derive(Deserialize)]
#[serde(untagged)]
enum Choices {
    One(String),
    Several(Vec<String>),
}

/// Patterns with spaces between them.
#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
struct Names(Vec<Pattern>);

type Table = IndexMap<Names, Choices>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipes {
    pub tensors: Vec<String>,
    uninitialised: Names,
    parameters: Table,
    operators: IndexMap<Names, Table>,
    known: Vec<Known>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    ops: Names,
    reason: String,
    #[serde(default)]
    only_indices: bool,
    #[serde(default)]
    only_on_gpu: bool,
}

impl TryFrom<String> for Names {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Names, Self::Error> {
        text.split(' ').map(Pattern::new).collect::<Result<_, _>>().map(Names)
    }
}

impl Names {
    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }

    fn has_operator(&self, op: &str) -> bool {
        self.has(op) || op.strip_suffix('_').is_some_and(|plain| self.has(plain))
    }
}

fn fitting(table: &'static Table, parameter: &Parameter) -> Vec<&'static str> {
    let named = table.iter().filter(|(names, _)| names.has(&parameter.name));
    let all = named.flat_map(|(_, choices)| match choices {
        Choices::One(only) => std::slice::from_ref(only),
        Choices::Several(all) => all,
    });
    all.map(String::as_str).filter(|value| fits(value, parameter)).collect()
}

impl Recipes {
    pub fn names(&self, op: &str) -> bool {
        self.operators.keys().any(|names| names.has_operator(op))
    }

    /// Those of the first recipe for this operator that has any.
    pub fn own(&'static self, op: &str, parameter: &Parameter) -> Option<Vec<&'static str>> {
        let tables = self.operators.iter().filter(|(names, _)| names.has_operator(op));
        tables.map(|(_, table)| fitting(table, parameter)).find(|values| !values.is_empty())
    }

    pub fn by_name(&'static self, parameter: &Parameter) -> Vec<&'static str> {
        fitting(&self.parameters, parameter)
    }

    pub fn is_uninitialised(&self, op: &str) -> bool {
        self.uninitialised.has(op)
    }

    /// Why this operator may give other values in another release.
    pub fn leaves_open(&self, op: &str, is_of_indices: bool, is_on_gpu: bool) -> Option<&str> {
        let applies = |known: &&Known| {
            known.ops.has_operator(op) && (is_of_indices || !known.only_indices) && (is_on_gpu || !known.only_on_gpu)
        };
        self.known.iter().find(applies).map(|known| known.reason.as_str())
    }
}

/// For a parameter that nothing names. Tensors are not among these.
pub fn by_type(parameter: &Parameter) -> &'static [&'static str] {
    match parameter.base {
        Base::Int => &["1", "2", "0"],
        Base::Float => &["0.5"],
        Base::Scalar if parameter.list.is_some() => &["[2, 2, 2]"],
        Base::Scalar => &["2"],
        Base::Bool if parameter.list.is_none() => &["False", "True"],
        Base::DType => &["torch.float64"],
        Base::Device => &["device"],
        _ => &[],
    }
}

fn factory_at(value: &str) -> Option<(usize, &'static str)> {
    let calls = FACTORIES.iter().filter_map(|name| Some((value.find(&format!("{name}("))?, *name)));
    calls.min()
}

pub fn is_data(value: &str) -> bool {
    value.contains("rand(")
}

fn fits(value: &str, parameter: &Parameter) -> bool {
    let is_list = parameter.list.is_some();
    match (value, parameter.base) {
        ("None", _) => parameter.is_optional,
        ("True" | "False", base) => base == Base::Bool,
        (_, base) if factory_at(value).is_some() => base == Base::Tensor && (is_list || !value.contains(" of ")),
        (_, base) if value.starts_with('\'') => base == Base::Text,
        (_, base) if value.starts_with('[') => base == Base::Int && is_list,
        (_, base) if value.starts_with("torch.") => matches!(base, Base::DType | Base::MemoryFormat),
        (_, Base::Float | Base::Scalar) => !is_list,
        (_, base) => base == Base::Int && !value.contains('.'),
    }
}

/// A recipe's tensor as Python.
pub fn spelled(value: &str) -> String {
    let Some((start, name)) = factory_at(value) else { return value.into() };
    let (inside, mut depth) = (start + name.len() + 1, 1);
    let closes = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    };
    let end = inside + value[inside..].find(closes).expect("a test spells every recipe");
    format!("{}torch.{}, device=device){}", &value[..start], &value[start..end], spelled(&value[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Code;

    #[test]
    fn every_recipe_is_python() {
        let tables = RECIPES.operators.values().chain([&RECIPES.parameters]);
        let values = tables.flat_map(Table::values).flat_map(|choices| match choices {
            Choices::One(only) => vec![only],
            Choices::Several(all) => all.iter().collect(),
        });
        for value in values.chain(&RECIPES.tensors) {
            let code = spelled(value.rsplit(" of ").next().unwrap());
            assert!(Code::without_file(&code).parse().is_ok(), "{code}");
        }
    }

    #[test]
    fn each_factory_gets_the_device() {
        let expected = "torch.randint(min(m, n), (n,), device=device) + torch.eye(m, device=device).int()";
        assert_eq!(spelled("randint(min(m, n), (n,)) + eye(m).int()"), expected);
    }
}
