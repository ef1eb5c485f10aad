//! Writes text and params as Python source code.

use ruff_python_ast::Expr;
use toml::Value;
use unicode_normalization::is_nfkc;

use crate::scenario::Param;

/// Assigns each param, one per line.
pub fn assignments(params: &[Param]) -> String {
    let can_call_float = params.iter().all(|param| param.name != "float");
    let line = |param: &Param| {
        let target =
            if is_name(&param.name) { param.name.clone() } else { format!("globals()[{}]", string(&param.name)) };
        format!("{target} = {}\n", value(&param.value, can_call_float))
    };
    // Assignments through `globals()` go first, because an ordinary param may itself be called `globals`.
    let (ordinary, others): (Vec<_>, Vec<_>) = params.iter().partition(|param| is_name(&param.name));
    others.into_iter().chain(ordinary).map(line).collect()
}

/// Whether the name can be written as a Python variable. Python normalises `ﬁ` to `fi`, which would be another param.
fn is_name(name: &str) -> bool {
    let parsed = ruff_python_parser::parse_expression(name);
    parsed.is_ok_and(|parsed| matches!(parsed.expr(), Expr::Name(_))) && is_nfkc(name) && name != "__debug__"
}

/// A TOML date becomes a string, as it does on the libtorch engine.
fn value(value: &Value, can_call_float: bool) -> String {
    let inner = |item| self::value(item, can_call_float);
    match value {
        Value::Boolean(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) if number.is_finite() => format!("{number:?}"),
        Value::Float(number) if can_call_float => format!("float(\"{}\")", number.to_string().to_lowercase()),
        Value::Float(number) => number.to_string().replace("inf", "1e999").replace("NaN", "1e999 * 0"),
        Value::String(text) => string(text),
        Value::Datetime(moment) => string(&moment.to_string()),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(inner)).join(", ")),
        Value::Table(table) => {
            let entries = table.iter().map(|(key, item)| format!("{}: {}", string(key), inner(item)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
    }
}

pub fn string(text: &str) -> String {
    format!("\"{}\"", escaped(text).replace('"', "\\\""))
}

pub fn bytes(bytes: &[u8]) -> String {
    format!("b\"{}\"", bytes.escape_ascii())
}

/// Placed at the top of a file, the docstring also stops Python from reading a `coding:` in the text as its encoding.
pub fn docstring(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| escaped(line).replace("\"\"", "\"\\\"")).collect();
    format!("\"\"\"{}\n\"\"\"\n", lines.join("\n"))
}

/// Escapes backslashes and control characters, but not quotes.
pub fn escaped(text: &str) -> String {
    let spell = |character: char| match character {
        '\\' | '\n' | '\t' | '\r' => character.escape_default().to_string(),
        _ if character.is_control() => format!("\\x{:02x}", u32::from(character)),
        _ => character.to_string(),
    };
    text.chars().map(spell).collect()
}
