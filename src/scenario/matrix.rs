//! `[matrix]`: a variant for each combination of some params' values.

use super::fields::{Field, Parsed};
use super::limits::MAX_VARIANTS;
use super::parse::set_param;
use super::placeholders::as_word;
use super::{Param, Variant};
use crate::util::diagnostic::Diagnostic;

/// Each param with its values, in the file's order.
#[derive(Default)]
pub struct Matrix(Vec<(String, Vec<toml::Value>)>);

impl Matrix {
    pub fn parse(field: Field) -> Parsed<Matrix> {
        let mut combinations = 1usize;
        let axis = |axis: Field| {
            // The same names are refused as in [params].
            set_param(&mut Variant::default(), axis)?;
            let values = axis.any()?.as_array().filter(|values| !values.is_empty()).cloned();
            let values = values.ok_or_else(|| axis.must_be("a list of values, such as [1, 32]"))?;
            combinations = combinations.saturating_mul(values.len());
            if combinations > MAX_VARIANTS {
                let excess = format!("the matrix has more than {MAX_VARIANTS} combinations, the limit for a scenario");
                return Err(Diagnostic::new(excess, axis.key_span()));
            }
            let words = Vec::from_iter(values.iter().map(as_word));
            match (1..words.len()).find(|at| words[..*at].contains(&words[*at])) {
                Some(at) => Err(Diagnostic::new(format!("`{}` lists {} twice", axis.key, words[at]), axis.span())),
                None => Ok((axis.key.to_owned(), values)),
            }
        };
        Ok(Matrix(field.table()?.0.into_iter().map(axis).collect::<Parsed<_>>()?))
    }

    /// The params in `own`, which the variant sets itself, keep its values. One that `is_named` lends its name.
    pub fn span(&self, variant: Variant, is_named: bool, own: &[&str]) -> impl Iterator<Item = Variant> {
        let mut combinations: Vec<Vec<(&String, &toml::Value)>> = vec![Vec::new()];
        for (name, values) in self.0.iter().filter(|(name, _)| !own.contains(&name.as_str())) {
            let extended =
                |earlier: &Vec<_>| Vec::from_iter(values.iter().map(|v| [&earlier[..], &[(name, v)]].concat()));
            combinations = combinations.iter().flat_map(extended).collect();
        }
        combinations.into_iter().map(move |combination| {
            let mut spanned = variant.clone();
            let mut names = Vec::from_iter((is_named || combination.is_empty()).then(|| variant.name.clone()));
            for (name, value) in combination {
                spanned.params.retain(|param| param.name != *name);
                spanned.params.push(Param { name: name.clone(), value: value.clone(), introduced_at: None });
                names.push(format!("{name}={}", as_word(value)));
            }
            Variant { name: names.join(","), ..spanned }
        })
    }
}
