//! `{name}` in a scenario's `command`, `requires` and `env`, which stands for a param.
//!
//! Other braces are text, as in JSON or in the shell's `${HOME}`. `{{name}}` is the text `{name}`.

use std::ops::Range;

use indexmap::IndexMap;

use super::{Param, Variant};
use crate::util::diagnostic::{Diagnostic, did_you_mean};

/// Each `{name}`, with its braces.
fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices('{').filter_map(|(start, _)| {
        let rest = &text[start + 1..];
        let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_')?;
        let is_name = length > 0 && !rest.starts_with(char::is_numeric) && rest[length..].starts_with('}');
        is_name.then_some(start..start + length + 2)
    })
}

/// The text that `fill` turns back into this one.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = text.to_owned();
    for place in Vec::from_iter(find(text)).into_iter().rev() {
        escaped.insert(place.end, '}');
        escaped.insert(place.start, '{');
    }
    escaped
}

/// Also returns the first name that is no param.
fn fill<'a>(text: &'a str, params: &[Param]) -> (String, Option<&'a str>) {
    let (mut filled, mut unknown) = (text.to_owned(), None);
    for Range { start, end } in Vec::from_iter(find(text)).into_iter().rev() {
        let (before, name, after) = (&text[..start], &text[start + 1..end - 1], &text[end..]);
        if before.ends_with('{') && after.starts_with('}') {
            filled.replace_range(start..end, name);
        } else if let Some(Param { value, .. }) = params.iter().find(|param| param.name == name) {
            filled.replace_range(start..end, &as_word(value));
        } else if !before.ends_with('$') {
            unknown = Some(name);
        }
    }
    (filled, unknown)
}

pub(super) fn as_word(value: &toml::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

impl Variant {
    pub fn is_command(&self) -> bool {
        !self.command.is_empty()
    }

    pub fn command(&self) -> Vec<String> {
        self.command.iter().map(|word| fill(word, &self.params).0).collect()
    }

    /// Gives the words, with params filled in, to `edit`.
    pub fn edit_command(&mut self, edit: impl Fn(String) -> String) {
        self.command = self.command().into_iter().map(|word| escape(&edit(word))).collect();
    }

    pub fn requires(&self) -> Vec<String> {
        self.requires.iter().map(|word| fill(word, &self.params).0).collect()
    }

    pub fn env(&self) -> IndexMap<String, String> {
        self.env.iter().map(|(name, value)| (name.clone(), fill(value, &self.params).0)).collect()
    }

    fn templates(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let (command, requires) = (self.command.iter(), self.requires.iter());
        let words = command.map(|word| ("command", word)).chain(requires.map(|word| ("requires", word)));
        words.chain(self.env.values().map(|value| ("env", value)))
    }

    pub fn has_placeholder(&self, name: &str) -> bool {
        self.templates().any(|(_, text)| text.contains(&format!("{{{name}}}")))
    }

    pub(super) fn check_placeholders(&self) -> Result<(), Diagnostic> {
        let mut unknown = self.templates().filter_map(|(key, text)| Some((key, fill(text, &self.params).1?)));
        let Some((key, name)) = unknown.next() else { return Ok(()) };
        let help = did_you_mean(name, self.params.iter().map(|param| &param.name))
            .unwrap_or_else(|| format!("add it to [params], or write `{{{{{name}}}}}` to keep the braces"));
        Err(Diagnostic::new(format!("unknown param `{name}` in `{key}`"), self.keys.get(key).cloned()).help(help))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_braces_is_a_param_and_any_text_can_be_escaped() {
        let params = [Param { name: "n".into(), value: 32.into(), introduced_at: None }];
        assert_eq!(fill("-b={n}{n} ${HOME} {1} {\"a\": {}} {{n}}", &params).0, "-b=3232 ${HOME} {1} {\"a\": {}} {n}");
        assert_eq!([fill("{m}", &params).1, fill("${m} {{m}}", &params).1], [Some("m"), None]);
        for text in ["print(f'{n} {{n}} {x}{y}')", "{{a}", "é{é}}", "${n}"] {
            assert_eq!(fill(&escape(text), &params), (text.into(), None));
        }
    }
}
