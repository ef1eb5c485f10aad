//! Parses a scenario's TOML into its variants.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::fields::{Field, Parsed, Table};
use super::limits::{MAX_CODE_BYTES, MAX_EXPANDED_BYTES, MAX_PARAMS, MAX_VARIANTS};
use super::{Code, DeviceChoice, Expectation, Param, Scenario, Source, Variant};
use crate::util::diagnostic::Diagnostic;

const VARIANT_KEYS: [&str; 11] =
    ["about", "note", "setup", "step", "params", "iterations", "seed", "threads", "device", "after_exit", "expect"];
const TOP_ONLY_KEYS: [&str; 3] = ["title", "source", "variants"];
const PREDEFINED_NAMES: [&str; 5] = ["torch", "nn", "F", "device", "i"];
const DEVICES: [(&str, DeviceChoice); 3] =
    [("any", DeviceChoice::Any), ("cpu", DeviceChoice::Cpu), ("cuda", DeviceChoice::Cuda)];
const MAX_THREADS: i64 = 1024;

pub fn parse(source: &Source) -> Parsed<Scenario> {
    let document = DeTable::parse(&source.text).map_err(|error| broken_toml(&error, &source.text))?;
    let document = Spanned::new(document.span(), DeValue::Table(document.into_inner()));
    let top = Field::root(&document).table()?.only(&[&VARIANT_KEYS[..], &TOP_ONLY_KEYS].concat())?;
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

    let has_step = top.get("step").is_some();
    let (mut variants, mut bytes) = (Vec::new(), 0);
    for field in top.read("variants", Field::table)?.into_iter().flat_map(|table| table.0) {
        let table = field.table()?.only(&VARIANT_KEYS)?;
        if !has_step && table.get("step").is_none() {
            return Err(missing_step(&top, Some(field)));
        }
        let mut variant = Variant { name: field.key.into(), ..base.clone() };
        apply(&mut variant, &table, &code)?;
        bytes += expanded_bytes(&variant);
        variants.push(variant);
        check_limits(variants.len(), bytes, field)?;
    }
    if variants.is_empty() {
        if !has_step {
            return Err(missing_step(&top, None));
        }
        variants.push(base);
    }
    let title = top.read("title", Field::string)?.filter(|title| !title.trim().is_empty());
    Ok(Scenario { source: source.clone(), title, variants })
}

/// The approximate size of the variant if it were written out in a file of its own.
fn expanded_bytes(Variant { note, setup, step, params, expectations, .. }: &Variant) -> usize {
    let params: usize = params.iter().map(|param| param.name.len() + param.value.to_string().len()).sum();
    let expectations = expectations.len() * "{ verdict = 'flat' }".len();
    note.as_ref().map_or(0, String::len) + setup.text.len() + step.text.len() + params + expectations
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
    for &field in &table.0 {
        match field.key {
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

fn set_param(variant: &mut Variant, field: Field) -> Parsed<()> {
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
    diagnostic.help("add the code of one iteration, above any [table]: step = '''...'''".to_owned())
}

fn broken_toml(error: &toml::de::Error, text: &str) -> Diagnostic {
    let at = error.span().and_then(|span| text.get(span.start..)).unwrap_or_default();
    let line = text[..text.len() - at.len()].rsplit('\n').next().unwrap_or_default().to_owned()
        + at.lines().next().unwrap_or_default();
    let help = if error.message().contains("recurs") {
        "lists, tables and dotted keys can be nested at most 80 deep"
    } else if line.starts_with("```") {
        "remove the Markdown fences around the scenario"
    } else if at.starts_with(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else if line.contains('\u{a0}') {
        "this line has a non-breaking space; replace it with an ordinary space"
    } else if at.starts_with("True") || at.starts_with("False") {
        "TOML spells these `true` and `false`"
    } else if error.message().contains("duplicate") {
        "this key appears twice; remove or rename one of them"
    } else {
        "write each line as `key = value`, with text in \"quotes\" and code between two ''' marks"
    };
    Diagnostic::new(format!("broken TOML: {}", error.message()), error.span()).help(help.to_owned())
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
