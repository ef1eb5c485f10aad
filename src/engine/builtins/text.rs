//! The methods of strings.

use super::builtins;
use crate::engine::fault::{Result, fail};
use crate::engine::value::{Builtin, Value};
use crate::engine::vm::Args;

pub const METHODS: &[Builtin] = builtins![
    count(_, args) => with_text(args, |this, part| Value::Int(this.matches(part).count() as i64)),
    endswith(_, args) => matches_any(args, |this, end| this.ends_with(end)),
    find(_, args) => with_text(args, |this, part| Value::Int(this.find(part).map_or(-1, |at| this[..at].chars().count() as i64))),
    format(vm, mut args) => {
        let template = if args.positional.is_empty() { Value::None } else { args.positional.remove(0) };
        Ok(Value::text(&vm.brace_format(template.str()?, args)?))
    },
    isdigit(_, args) => args.single()?.str().map(|this| Value::Bool(!this.is_empty() && this.chars().all(|c| c.is_ascii_digit()))),
    join(vm, args) => {
        let [this, parts] = args.exactly(["self", "iterable"])?;
        let parts = vm.collect(parts)?;
        let parts = parts.iter().map(|part| part.str().map(|part| &**part)).collect::<Result<Vec<_>>>()?;
        Ok(Value::text(&parts.join(this.str()?)))
    },
    lower(_, args) => Ok(Value::text(&args.single()?.str()?.to_lowercase())),
    lstrip(_, args) => strip(args, |this, is_stripped| this.trim_start_matches(is_stripped)),
    removeprefix(_, args) => with_text(args, |this, start| Value::text(this.strip_prefix(start).unwrap_or(this))),
    removesuffix(_, args) => with_text(args, |this, end| Value::text(this.strip_suffix(end).unwrap_or(this))),
    replace(_, args) => {
        let [this, old, new] = args.exactly(["self", "old", "new"])?;
        Ok(Value::text(&this.str()?.replace(&**old.str()?, new.str()?)))
    },
    rsplit(_, args) => split(args, true),
    rstrip(_, args) => strip(args, |this, is_stripped| this.trim_end_matches(is_stripped)),
    split(_, args) => split(args, false),
    startswith(_, args) => matches_any(args, |this, start| this.starts_with(start)),
    strip(_, args) => strip(args, |this, is_stripped| this.trim_start_matches(is_stripped).trim_end_matches(is_stripped)),
    upper(_, args) => Ok(Value::text(&args.single()?.str()?.to_uppercase())),
];

fn with_text(args: Args, method: fn(&str, &str) -> Value) -> Result<Value> {
    let [this, other] = args.exactly(["self", "text"])?;
    Ok(method(this.str()?, other.str()?))
}

fn matches_any(args: Args, matches: fn(&str, &str) -> bool) -> Result<Value> {
    let [this, patterns] = args.exactly(["self", "text"])?;
    let patterns = patterns.with_items(<[Value]>::to_vec).unwrap_or_else(|| vec![patterns]);
    patterns.iter().try_fold(false, |found, pattern| Ok(found || matches(this.str()?, pattern.str()?))).map(Value::Bool)
}

fn strip(args: Args, trim: for<'a> fn(&'a str, &dyn Fn(char) -> bool) -> &'a str) -> Result<Value> {
    let [this, characters] = args.bind(["self", "chars"], 1)?;
    let characters = if characters.is_none() { None } else { Some(characters.str()?) };
    Ok(Value::text(trim(this.str()?, &|c| characters.map_or(c.is_whitespace(), |set| set.contains(c)))))
}

fn split(args: Args, from_end: bool) -> Result<Value> {
    let [this, separator, max_splits] = args.bind(["self", "sep", "maxsplit"], 1)?;
    let this = this.str()?;
    let max_parts = usize::try_from(max_splits.as_int().unwrap_or(-1)).map_or(usize::MAX, |splits| splits + 1);
    let parts: Vec<&str> = match &separator {
        Value::None if max_parts == usize::MAX => this.split_whitespace().collect(),
        Value::None => {
            fail!(NotImplemented, "the libtorch engine supports `maxsplit` only with a separator; pass `sep` too")
        }
        _ if from_end => Vec::from_iter(this.rsplitn(max_parts, &**separator.str()?)).into_iter().rev().collect(),
        _ => this.splitn(max_parts, &**separator.str()?).collect(),
    };
    Ok(Value::list(parts.into_iter().map(Value::text).collect()))
}
