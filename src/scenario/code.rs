//! The Python code of a `setup` or `step`, with a map from each byte to its location in the scenario file.

use std::ops::Range;

use ruff_python_ast::Suite;

use super::limits::{deep_bracket, deep_node, too_deep};
use crate::model::RESULT;
use crate::util::diagnostic::Diagnostic;

#[derive(Clone, Debug, Default)]
pub struct Code {
    /// The code, with its common indentation removed.
    pub text: String,
    /// For each byte of `text`, and for its end: the offset in the file, and the line.
    origins: Vec<(u32, u32)>,
}

impl Code {
    /// `value` is the decoded form of the TOML string at `span` of `file`, whose lines end at `newlines`.
    pub(super) fn new(value: &str, file: &str, newlines: &[usize], span: Range<usize>) -> Code {
        let offsets = offsets_in_file(value, &file[span.clone()]).map(|offset| span.start + offset);
        let mut is_kept = after_dedent(value);
        let origin = |offset: usize| (offset as u32, newlines.partition_point(|&n| n < offset) as u32 + 1);

        let mut code = Code::default();
        for (character, offset) in value.chars().zip(offsets) {
            if is_kept.next() == Some(true) {
                code.text.push(character);
                code.origins.resize(code.text.len(), origin(offset));
            }
        }
        let end = code.origins.last().map_or(origin(span.start), |&(offset, line)| (offset + 1, line));
        code.origins.push(end);
        code
    }

    /// An error in it has no line.
    pub fn without_file(text: &str) -> Code {
        Code { text: text.into(), origins: vec![(0, 0); text.len() + 1] }
    }

    pub fn parse(&self) -> Result<Suite, Diagnostic> {
        let refuse = |at| Err(Diagnostic::new(too_deep(), self.span_in_file(at)));
        deep_bracket(&self.text).map_or(Ok(()), refuse)?;
        let parsed = ruff_python_parser::parse_module(&self.text).map_err(|error| {
            let at = self.text.get(usize::from(error.location.start())..).unwrap_or_default();
            let help = match at.chars().next() {
                Some('“' | '”' | '‘' | '’') => "replace the curly quotes with straight ones",
                Some('\u{a0}') => "this is a non-breaking space; replace it with an ordinary space",
                _ => "`setup` and `step` contain Python code; check the brackets, colons and indentation before this point",
            };
            let span = self.span_in_file(error.location.into());
            Diagnostic::new(format!("syntax error: {}", error.error), span).help(help.to_owned())
        })?;
        deep_node(parsed.suite()).map_or(Ok(()), refuse)?;
        Ok(parsed.into_suite())
    }

    /// The same code, but if it ends in an expression, that value is kept as `RESULT`.
    pub fn keeping_result(&self) -> Code {
        let mut code = self.clone();
        if let Some(last) = self.parse().ok().and_then(|suite| suite.into_iter().next_back()?.expr_stmt()) {
            let (at, target) = (usize::from(last.range.start()), format!("{RESULT} = "));
            code.text.insert_str(at, &target);
            code.origins.splice(at..at, vec![self.origin(at); target.len()]);
        }
        code
    }

    /// The bytes of the file that these bytes of `text` came from.
    pub fn span_in_file(&self, range: Range<usize>) -> Range<usize> {
        // An error at the very end belongs to the last line of code, not to the closing quotes.
        let last = self.text.trim_end().len().saturating_sub(1);
        let offset = |index: usize| self.origin(index.min(last)).0 as usize;
        offset(range.start)..offset(range.end.saturating_sub(1).max(range.start)) + 1
    }

    pub fn line_in_file(&self, index: usize) -> u32 {
        self.origin(index).1
    }

    fn origin(&self, index: usize) -> (u32, u32) {
        self.origins.get(index).or(self.origins.last()).copied().unwrap_or_default()
    }
}

/// For each character of the decoded `value`, its offset in `raw`, which is the string as written in the file.
fn offsets_in_file<'a>(value: &'a str, raw: &'a str) -> impl Iterator<Item = usize> + 'a {
    let has_escapes = raw.starts_with('"');
    let is_multiline = raw.starts_with("'''") || raw.starts_with("\"\"\"");
    let mut next = if is_multiline { 3 + usize::from(raw[3..].starts_with('\n')) } else { 1 };
    value.chars().map(move |character| {
        let escape = |at: usize| raw.get(at..)?.strip_prefix('\\').filter(|_| has_escapes);
        while let Some(rest) = escape(next).filter(|rest| rest.starts_with(char::is_whitespace)) {
            next = raw.len() - rest.trim_start_matches([' ', '\t', '\n']).len();
        }
        let length = match escape(next).and_then(|rest| rest.chars().next()) {
            None => character.len_utf8(),
            Some('x') => 4,
            Some('u') => 6,
            Some('U') => 10,
            Some(_) => 2,
        };
        next += length;
        next - length
    })
}

/// For each character, whether it stays once the common indentation is removed.
fn after_dedent(text: &str) -> impl Iterator<Item = bool> {
    let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with('#');
    let common = text.lines().filter(is_code).map(indentation).min().unwrap_or(0);
    text.split_inclusive('\n').flat_map(move |line| {
        let removed = common.min(indentation(line));
        (0..line.chars().count()).map(move |column| column >= removed)
    })
}

#[cfg(test)]
mod tests {
    use crate::scenario::parse;
    use crate::util::Source;

    /// What the file has at the place that `needle` in the step is traced to, and on which line.
    fn trace(file: &str, needle: &str) -> (String, u32) {
        let code = parse(&Source::new("case".as_ref(), file)).unwrap().variants.remove(0).step;
        let start = code.text.find(needle).unwrap();
        (file[code.span_in_file(start..start + needle.len())].into(), code.line_in_file(start))
    }

    #[test]
    fn every_kind_of_toml_string_leads_back_to_its_place() {
        assert_eq!(trace("\nstep = '''\na = 'é'\nbad()\n'''", "bad"), ("bad".into(), 4));
        assert_eq!(trace("step = '''a\n\nbad'''", "bad"), ("bad".into(), 3));
        assert_eq!(trace("step = \"a = \\\"\\u00e9\\\"\\nbad()\"", "bad"), ("bad".into(), 1));
        assert_eq!(trace("step = \"\"\"\na = \\\n   bad\"\"\"", "a = bad"), ("a = \\\n   bad".into(), 2));
    }

    #[test]
    fn shared_indentation_is_removed() {
        assert_eq!(trace("step = '''\n  if a:\n    b\n  '''", "if a:\n  b"), ("if a:\n    b".into(), 2));
    }
}
