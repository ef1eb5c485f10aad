//! Parses a scenario's TOML into its variants.

use super::fields::{Field, Parsed, Table, document};
use super::limits::{MAX_CODE_BYTES, MAX_EXPANDED_BYTES, MAX_PARAMS, MAX_VARIANTS};
use super::matrix::Matrix;
use super::placeholders::{as_word, escape};
use super::{Code, DeviceChoice, Expectation, Param, Scenario, Source, Variant};
use crate::model::Tolerance;
use crate::util::diagnostic::{Diagnostic, did_you_mean};

const KEYS_OF_ANY: [&str; 9] =
    ["about", "note", "params", "iterations", "device", "expect", "command", "requires", "env"];
/// These mean nothing beside a `command`.
const KEYS_OF_CODE: [&str; 7] = ["setup", "step", "seed", "threads", "after_exit", "outputs", "tolerance"];
const TOP_ONLY_KEYS: [&str; 4] = ["title", "source", "variants", "matrix"];
const PREDEFINED_NAMES: [&str; 5] = ["torch", "nn", "F", "device", "i"];
const DEVICES: [(&str, DeviceChoice); 3] =
    [("any", DeviceChoice::Any), ("cpu", DeviceChoice::Cpu), ("cuda", DeviceChoice::Cuda)];
const MAX_THREADS: i64 = 1024;

pub fn parse(source: &Source) -> Parsed<Scenario> {
    let (document, variant_keys) = (document(&source.text)?, [&KEYS_OF_ANY[..], &KEYS_OF_CODE].concat());
    let top = Field::root(&document).table()?.only(&[&variant_keys[..], &TOP_ONLY_KEYS].concat())?;
    top.read("source", Field::text)?;

    let mut base = Variant { name: "default".into(), threads: 1, ..Variant::default() };
    let newlines: Vec<_> = source.text.match_indices('\n').map(|(offset, _)| offset).collect();
    let code = |field: Field| match field.text()? {
        text if text.len() > MAX_CODE_BYTES => {
            let message = format!("`{}` is longer than {} KiB, the limit for code", field.key, MAX_CODE_BYTES >> 10);
            Err(Diagnostic::new(message, field.key_span()))
        }
        text => Ok(Code::new(text, &source.text, &newlines, field.span())),
    };
    apply(&mut base, &top, &code)?;
    base.params.iter_mut().for_each(|param| param.introduced_at = None);

    let matrix = top.read("matrix", Matrix::parse)?.unwrap_or_default();
    let (mut variants, mut bytes) = (Vec::<Variant>::new(), 0);
    let mut add = |variant: Variant, field: Option<Field>, own: &[&str]| {
        if !variant.keys.contains_key("step") && !variant.is_command() {
            return Err(missing_step(&top, field));
        }
        check_outputs(&variant)?;
        for variant in matrix.span(variant, field.is_some(), own) {
            variant.check_placeholders()?;
            bytes += expanded_bytes(&variant);
            let place = field.or(top.get("matrix"));
            if variants.iter().any(|earlier| earlier.name == variant.name) {
                let message = format!("with the matrix, two variants are called `{}`", variant.name);
                return Err(Diagnostic::new(message, place.map(|field| field.key_span())));
            }
            variants.push(variant);
            place.map_or(Ok(()), |field| check_limits(variants.len(), bytes, field))?;
        }
        Ok(())
    };
    let named = top.read("variants", Field::table)?.map_or(Vec::new(), |table| table.0);
    for &field in &named {
        let (table, mut variant) = (field.table()?.only(&variant_keys)?, base.clone());
        variant.name = field.key.into();
        apply(&mut variant, &table, &code)?;
        let own = table.read("params", Field::table)?.map_or(Vec::new(), |params| params.0);
        add(variant, Some(field), &Vec::from_iter(own.iter().map(|param| param.key)))?;
    }
    if named.is_empty() {
        add(base, None, &[])?;
    }
    let title = top.read("title", Field::string)?.filter(|title| !title.trim().is_empty());
    Ok(Scenario { source: source.clone(), title, variants })
}

/// A command line as the scenario that runs it in the current folder.
pub fn of_command(name: &str, words: &[String]) -> Source {
    let words = toml::Value::from(Vec::from_iter(words.iter().map(|word| escape(word))));
    Source { name: name.into(), path: name.into(), text: format!("command = {words}\n") }
}

/// The approximate size of the variant if it were written out in a file of its own.
fn expanded_bytes(variant: &Variant) -> usize {
    let Variant { note, setup, step, params, expectations, command, requires, env, outputs, .. } = variant;
    let lists = command.iter().chain(requires).chain(outputs).chain(env.keys()).chain(env.values());
    let words: usize = lists.map(|word| word.len() + "'', ".len()).sum();
    let params: usize = params.iter().map(|param| param.name.len() + param.value.to_string().len()).sum();
    let expectations = expectations.len() * "{ verdict = 'flat' }".len();
    note.as_ref().map_or(0, String::len) + setup.text.len() + step.text.len() + params + expectations + words
}

fn check_limits(variants: usize, bytes: usize, last: Field) -> Parsed<()> {
    let excess = if variants > MAX_VARIANTS {
        format!("there are more than {MAX_VARIANTS} variants")
    } else if bytes > MAX_EXPANDED_BYTES {
        format!("with all that they inherit, the variants are larger than {} MiB", MAX_EXPANDED_BYTES >> 20)
    } else {
        return Ok(());
    };
    let help = "split the variants between several files, and run the folder that holds them".to_owned();
    Err(Diagnostic::new(format!("{excess}, the limit for a scenario"), last.key_span()).help(help))
}

fn apply(variant: &mut Variant, table: &Table, code: &dyn Fn(Field) -> Parsed<Code>) -> Parsed<()> {
    // A variant's `command` replaces the code that it inherits, and its `step` replaces a command.
    let of_code = table.0.iter().find(|field| KEYS_OF_CODE.contains(&field.key));
    if table.get("command").is_some() {
        (variant.setup, variant.step, variant.outputs, variant.after_exit) = Default::default();
        variant.keys.shift_remove("step");
    } else if table.get("step").is_some() {
        variant.command.clear();
    }
    if let Some(field) = of_code.filter(|_| table.get("command").is_some() || variant.is_command()) {
        let help = "a `command` runs as it is. Pass it what it needs as an argument, or in `env`".to_owned();
        return Err(Diagnostic::new(format!("`{}` does not go with `command`", field.key), field.key_span()).help(help));
    }
    for &field in &table.0 {
        variant.keys.insert(field.key.into(), field.key_span());
        match field.key {
            "command" => variant.command = command(field)?,
            "requires" => variant.requires = field.words("[\"transformers==5.27.1\"]")?,
            "env" => field.table()?.0.into_iter().try_for_each(|variable| set_variable(variant, variable))?,
            "outputs" => variant.outputs = field.words("[\"loss\"]")?,
            "tolerance" => {
                let table = field.table()?.only(&["rtol", "atol"])?;
                let (rtol, atol) = (table.read("rtol", Field::number)?, table.read("atol", Field::number)?);
                let inherited = variant.tolerance;
                variant.tolerance =
                    Tolerance { rtol: rtol.unwrap_or(inherited.rtol), atol: atol.unwrap_or(inherited.atol) };
            }
            "about" => drop(field.text()?),
            "note" => variant.note = Some(field.string()?),
            "setup" => variant.setup = code(field)?,
            "step" => variant.step = code(field)?,
            "params" => field.table()?.0.into_iter().try_for_each(|param| set_param(variant, param))?,
            "iterations" => variant.iterations = Some(field.integer(1..=i64::MAX)? as u64),
            "seed" => variant.seed = field.integer(0..=i64::MAX)?,
            "threads" => variant.threads = field.integer(1..=MAX_THREADS)? as i32,
            "device" => variant.device = field.choice(&DEVICES)?,
            "after_exit" => {
                variant.after_exit = field.any()?.as_bool().ok_or_else(|| field.must_be("true or false"))?
            }
            "expect" => variant.expectations = Expectation::parse_all(field)?,
            _ => {}
        }
    }
    Ok(())
}

fn command(field: Field) -> Parsed<Vec<String>> {
    let words = field.words("[\"python\", \"train.py\"]")?;
    if words.first().is_some_and(|program| !program.is_empty()) {
        Ok(words)
    } else {
        Err(field.must_be("a program and its arguments"))
    }
}

fn set_variable(variant: &mut Variant, field: Field) -> Parsed<()> {
    if field.key.is_empty() || field.key.contains(['=', '\0']) || field.key.starts_with("TORCHLEAK_") {
        return Err(Diagnostic::new(format!("`{}` cannot be set in `env`", field.key), field.key_span()));
    }
    let value = field.any()?;
    let value = if value.is_integer() || value.is_float() { as_word(&value) } else { field.word()? };
    variant.env.insert(field.key.into(), value);
    Ok(())
}

/// A misspelt output would go unchecked.
fn check_outputs(variant: &Variant) -> Parsed<()> {
    if variant.outputs.is_empty() {
        return Ok(());
    }
    let codes = [&variant.setup, &variant.step];
    codes.iter().try_for_each(|code| code.parse().map(drop))?;
    let assigned = Vec::from_iter(codes.iter().flat_map(|code| code.assigned()));
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let is_known = |output: &&String| {
        output.split('.').all(is_name) && assigned.iter().any(|name| output.split('.').next() == Some(name))
    };
    let Some(unknown) = variant.outputs.iter().find(|output| !is_known(output)) else { return Ok(()) };
    let help = did_you_mean(unknown, &assigned)
        .unwrap_or_else(|| "name a variable that the code assigns, or an attribute of one".into());
    Err(Diagnostic::new(format!("unknown output `{unknown}`"), variant.keys.get("outputs").cloned()).help(help))
}

pub(super) fn set_param(variant: &mut Variant, field: Field) -> Parsed<()> {
    let name = field.key;
    let refuse = |why: &str, help: String| {
        Err(Diagnostic::new(format!("`{name}` cannot be a param: {why}"), field.key_span()).help(help))
    };
    if ["step", "setup", "expect", "device"].contains(&name) && is_misplaced(field) {
        return refuse("it is one of the scenario's own keys", MISPLACED_KEY.into());
    }
    if PREDEFINED_NAMES.contains(&name) {
        return refuse("that name is predefined", "give it another name".into());
    }
    if name.is_empty() || name.starts_with(char::is_numeric) || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return refuse(
            "it is not a valid Python name",
            "use only letters, digits and `_`, and do not start with a digit".into(),
        );
    }
    let value = field.any()?;
    match variant.params.iter_mut().find(|param| param.name == name) {
        Some(param) => param.value = value,
        None => variant.params.push(Param { name: name.into(), value, introduced_at: Some(field.key_span()) }),
    }
    if variant.params.len() > MAX_PARAMS {
        return refuse(&format!("{MAX_PARAMS} params are the limit"), "group some of them in a list or a table".into());
    }
    Ok(())
}

const MISPLACED_KEY: &str = "in TOML a key belongs to the last [table] above it; move this one above [params]";

/// A param may be called `step` if it holds a number. Code or a table there is a misplaced key of the scenario.
fn is_misplaced(field: Field) -> bool {
    field.any().is_ok_and(|value| value.is_str() || value.is_table() || value.is_array())
}

fn missing_step(top: &Table, variant: Option<Field>) -> Diagnostic {
    let diagnostic = match variant {
        Some(field) => Diagnostic::new(format!("variant `{}` has no `step`", field.key), field.key_span()),
        None => Diagnostic::new("the scenario has no `step`", top.0.first().map(Field::key_span)),
    };
    diagnostic.help("add the code of one iteration, above any [table]: step = '''...''', or a `command`".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::text::decode;

    #[test]
    fn a_scenario_reads_the_same_however_it_was_saved_or_typed() {
        let clean = "title = ''\ndevice = 'cuda'\nstep = '''\nx = 'é'\ny = 1'''\n";
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let typed = ["CUDA", "Cuda "].map(|device| clean.replace("cuda", device).into_bytes());
        for bytes in [clean.into(), clean.replace('\n', "\r").into(), windows.into(), utf16].into_iter().chain(typed) {
            let scenario = parse(&Source::new("case".as_ref(), &decode(&bytes).unwrap())).unwrap();
            let Variant { device, step, .. } = &scenario.variants[0];
            assert_eq!((&scenario.title, *device, &*step.text), (&None, DeviceChoice::Cuda, "x = 'é'\ny = 1"));
            assert_eq!(step.line_in_file(step.text.find('y').unwrap()), 5);
        }
    }
}
