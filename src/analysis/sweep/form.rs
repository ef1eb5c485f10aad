//! A way to call one overload: a value for each parameter, chosen from its schema and the recipes.

use super::recipes::{RECIPES, by_type, is_data, spelled};
use super::trial::{Argument, Label, Mode, Tensor, Trial, Value};
use super::variation::{Layout, Variation};
use crate::engine::{Base, Parameter, Schema};

/// For each rank of the tensors.
const MAX_GUESSES: usize = 12;
/// These choose where a result lives, or what a later call may do with it, and not how it is computed.
const IDLE_SWITCHES: [&str; 5] = ["pin_memory", "non_blocking", "keepdim", "implicit", "check_errors"];

/// A recipe's value, or `None` to leave the default.
type Choice = Option<&'static str>;

#[derive(Clone)]
pub struct Form<'a> {
    pub schema: &'a Schema,
    choices: Vec<Choice>,
}

fn name(schema: &Schema) -> &str {
    schema.name.split('.').next().unwrap_or_default()
}

/// The likeliest first. `tensor` is for a tensor that no recipe names.
fn options(schema: &Schema, parameter: &Parameter, tensor: &'static str) -> Vec<Choice> {
    let some = |values: &[&'static str]| Vec::from_iter(values.iter().copied().map(Some));
    if let Some(own) = RECIPES.own(name(schema).trim_start_matches("aten::"), parameter) {
        return some(&own);
    }
    let named = RECIPES.by_name(parameter);
    let others = match parameter.default.as_deref() {
        _ if parameter.base == Base::Device => return vec![Some("device")],
        _ if IDLE_SWITCHES.contains(&&*parameter.name) && parameter.default.is_some() => return vec![None],
        Some("False") => some(&["True"]),
        Some("True") => some(&["False"]),
        Some(default) => named.into_iter().filter(|value| *value != default).map(Some).collect(),
        None if !named.is_empty() => some(&named),
        None if parameter.base == Base::Tensor => vec![Some(tensor)],
        None => some(by_type(parameter)),
    };
    match (&parameter.default, parameter.is_optional) {
        (Some(_), _) => [vec![None], others].concat(),
        (None, true) if parameter.base == Base::Tensor && !is_named(parameter) => vec![Some("None")],
        (None, true) => [others, vec![Some("None")]].concat(),
        (None, false) => others,
    }
}

fn is_named(parameter: &Parameter) -> bool {
    !RECIPES.by_name(parameter).is_empty()
}

impl<'a> Form<'a> {
    /// Those to try until one runs. An error names a parameter for which there is no value.
    pub fn guesses(schema: &'a Schema) -> Result<Vec<Form<'a>>, &'a Parameter> {
        let mut guesses: Vec<Form> = Vec::new();
        for tensor in &RECIPES.tensors {
            let mut all = vec![(0, Vec::new())];
            for parameter in &schema.parameters {
                let mut options = options(schema, parameter, tensor);
                if options.is_empty() {
                    return Err(parameter);
                }
                // What has a default is varied later, once something runs.
                options.truncate(if options[0].is_none() { 1 } else { options.len() });
                let extend = |(cost, choices): &(usize, Vec<Choice>)| {
                    Vec::from_iter(
                        (0..).zip(&options).map(|(rank, one)| (cost + rank, [&choices[..], &[*one]].concat())),
                    )
                };
                all = all.iter().flat_map(extend).collect();
                all.sort_by_key(|(cost, _)| *cost);
                all.truncate(MAX_GUESSES);
            }
            all.retain(|(_, choices)| guesses.iter().all(|known| known.choices != *choices));
            guesses.extend(all.into_iter().map(|(_, choices)| Form { schema, choices }));
        }
        // Some need one of their optional arguments.
        let with_optional = guesses[0].neighbours().into_iter().filter(|(parameter, _)| parameter.default.is_some());
        guesses.extend(with_optional.map(|(_, form)| form));
        Ok(guesses)
    }

    /// Those that differ from this one in a parameter, each with that parameter.
    pub fn neighbours(&self) -> Vec<(&'a Parameter, Form<'a>)> {
        let mut all = Vec::new();
        for (at, parameter) in self.schema.parameters.iter().enumerate() {
            let own = self.choices[at].unwrap_or(&RECIPES.tensors[0]);
            for option in options(self.schema, parameter, own).into_iter().filter(|one| *one != self.choices[at]) {
                let mut form = self.clone();
                form.choices[at] = option;
                all.push((parameter, form));
            }
        }
        // Some values run only together, as a depthwise convolution's weight and groups do.
        let (mut last, mut changed) = (self.clone(), Vec::new());
        for (parameter, choice) in self.schema.parameters.iter().zip(&mut last.choices) {
            let own =
                RECIPES.own(name(self.schema).trim_start_matches("aten::"), parameter).and_then(|mut own| own.pop());
            if own.is_some() && std::mem::replace(choice, own) != own {
                changed.push(parameter);
            }
        }
        all.extend(changed.first().filter(|_| changed.len() > 1).map(|parameter| (*parameter, last)));
        all
    }

    /// The same call with tensors of each other rank, where no recipe has chosen one.
    pub fn with_other_ranks(&self) -> Vec<Form<'a>> {
        let Some(own) = self.choices.iter().flatten().find(|choice| RECIPES.tensors.iter().any(|one| one == *choice))
        else {
            return Vec::new();
        };
        let with = |tensor: &'static String| {
            let choices = self.choices.iter().map(|choice| choice.map(|one| if one == *own { tensor } else { one }));
            Form { schema: self.schema, choices: choices.collect() }
        };
        RECIPES.tensors.iter().filter(|tensor| tensor != own).map(with).collect()
    }

    pub fn data_count(&self) -> usize {
        self.choices.iter().flatten().filter(|choice| is_data(choice)).count()
    }

    /// `None` if the variation means nothing for this call.
    pub fn trial(&self, variation: &Variation) -> Option<Trial> {
        let (count, parameters) = (self.data_count(), &self.schema.parameters);
        let is_list = |(parameter, choice): (&Parameter, &Choice)| {
            parameter.list.is_some() && choice.is_some_and(|value| is_data(value) && !value.contains(" of "))
        };
        let is_factory = count == 0 && parameters.iter().any(|one| one.name == "dtype" && one.default.is_some());
        let plain = Variation { sizes: variation.sizes, ..Variation::PLAIN };
        let means_nothing = match variation.layout {
            _ if count == 0 => {
                *variation != Variation { dtype: if is_factory { variation.dtype } else { plain.dtype }, ..plain }
            }
            _ if variation.length != plain.length => !parameters.iter().zip(&self.choices).any(is_list),
            Layout::Broadcast => count < 2,
            Layout::Sparse(_, Some(place)) => count < 2 || place >= count,
            _ => false,
        };
        if means_nothing {
            return None;
        }

        let (mut arguments, mut place, mut has_gap) = (Vec::new(), 0, false);
        for (parameter, choice) in parameters.iter().zip(&self.choices) {
            let dtype = (is_factory && parameter.name == "dtype" && variation.dtype != plain.dtype)
                .then(|| format!("torch.{}", variation.dtype));
            let Some(choice) = dtype.as_deref().or(*choice) else {
                has_gap = true;
                continue;
            };
            let value = value(parameter, choice, variation, [place, count]);
            place += usize::from(is_data(choice));
            let keyword = (has_gap || parameter.is_keyword_only).then(|| parameter.name.clone());
            arguments.push(Argument { keyword, value, is_written: parameter.is_written });
        }
        let is_in_place = arguments.first().is_some_and(|first| first.is_written);
        let mode = if is_in_place && variation.mode == Mode::Forward { Mode::InPlace } else { variation.mode };
        let (op, dtype) = (name(self.schema).into(), variation.dtype.into());
        let trial = Trial {
            label: Label { op, dtype, layout: variation.layout_name(), mode, inputs: variation.describe() },
            arguments,
            sizes: Some(variation.sizes),
            has_several_results: has_several_results(self.schema),
            is_tiny: variation.is_tiny(),
            oddities: variation.oddities(),
        };
        let needs_twin = mode == Mode::Aliased || mode == Mode::SelfUpdate && is_in_place;
        (!needs_twin || !trial.stand_ins().is_empty()).then_some(trial)
    }
}

/// Or else it changes a list in place.
pub fn has_several_results(schema: &Schema) -> bool {
    match (schema.parameters.first().filter(|first| first.is_written), &schema.results[..]) {
        (Some(only), _) | (None, [only]) => only.list.is_some(),
        (None, results) => !results.is_empty(),
    }
}

fn value(parameter: &Parameter, choice: &str, variation: &Variation, [place, count]: [usize; 2]) -> Value {
    if parameter.base != Base::Tensor || choice == "None" {
        return Value::Literal(match parameter.list.filter(|_| choice != "None" && !choice.starts_with('[')) {
            Some(length) => format!("[{}]", vec![choice; length.max(1)].join(", ")),
            None => choice.into(),
        });
    }
    let (length, recipe) = choice.split_once(" of ").unwrap_or(("", choice));
    let tensor = match is_data(recipe) {
        true => Tensor {
            code: variation.data(recipe, place, count),
            dtype: Some(variation.dtype.into()),
            needs_grad: place < variation.leaves,
        },
        false => Tensor { code: spelled(recipe), dtype: None, needs_grad: false },
    };
    match parameter.list {
        Some(_) => Value::Tensors(vec![Some(tensor); length.parse().unwrap_or(variation.length)]),
        None => Value::Tensor(tensor),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX: &str = "aten::max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)";
    const MUL: &str = "aten::mul_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)";
    const LISTS: &str = "aten::_foreach_add_.List(Tensor(a!)[] self, Tensor[] other, *, Scalar alpha=1) -> ()";

    fn step(schema: &str, mode: Mode) -> Option<String> {
        let schema = Schema::parse(schema).unwrap();
        let variation = Variation { mode, leaves: 9, ..Variation::PLAIN };
        Some(Form::guesses(&schema).unwrap()[0].trial(&variation)?.step(None).replace("torch.ops.aten.", ""))
    }

    #[test]
    fn each_mode_has_its_code() {
        let grad = "torch.autograd.grad(y[0], [a], y[0].detach(), allow_unused=True)";
        assert_eq!(step(MAX, Mode::Backward).unwrap(), format!("y = max(a, -1)\n{grad}\n"));
        assert_eq!(step(MAX, Mode::SelfUpdate).unwrap(), "y = a.clone()\ny.sub_(max(y, -1)[0].sum())\n");
        assert_eq!(step(MAX, Mode::Aliased), None);
        assert_eq!(step(MUL, Mode::Aliased).unwrap(), "y = a.clone()\nmul_(y, y)\n");
        assert_eq!(step(MUL, Mode::SelfUpdate).unwrap(), "y = a.clone()\nmul_(y, y.mean(-1, keepdim=True))\n");
        assert_eq!(step(LISTS, Mode::Forward).unwrap(), "y = [t.clone() for t in a]\n_foreach_add_(y, b)\n");
    }

    #[test]
    fn an_operator_that_no_recipe_knows_gets_its_values_from_its_schema() {
        let text = "aten::novel(Tensor self, int[2] reach, float gain=1., int? dim=None, bool fast=False) -> Tensor";
        let schema = Schema::parse(text).unwrap();
        let first = &Form::guesses(&schema).unwrap()[0];
        let call = |form: &Form| form.trial(&Variation::PLAIN).unwrap().step(None);
        let calls = String::from_iter(first.neighbours().iter().map(|(_, form)| call(form)));
        assert_eq!(call(first), "torch.ops.aten.novel(a, [1, 1])\n");
        assert!(
            ["(a, [2, 2])", "[1, 1], dim=0)", "[1, 1], fast=True)"].iter().all(|end| calls.contains(end)),
            "{calls}"
        );
        let schema = Schema::parse("aten::novel(Tensor self, str how) -> Tensor").unwrap();
        assert_eq!(Form::guesses(&schema).err().unwrap().name, "how");
    }
}
