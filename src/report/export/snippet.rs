//! Rewrites a `setup` or `step`, which runs as a module of its own, to mean the same inside a larger script.

use std::ops::Range;

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{Expr, ModModule};
use ruff_python_parser::{Parsed, parse_expression, parse_module};
use ruff_text_size::Ranged;

use super::top_level::TopLevel;
use crate::scenario::{Code, literal};
use crate::util::diagnostic::Diagnostic;
use crate::util::terminal::printable;

pub struct Snippet {
    /// The code, without top-level `global` and `__future__` statements, or control characters but tab and newline.
    pub text: String,
    /// The `__future__` imports, which must come first in the script.
    pub future_features: Vec<String>,
    parsed: Parsed<ModModule>,
}

impl Snippet {
    pub fn new(code: &Code) -> Result<Snippet, Diagnostic> {
        let top_level = TopLevel::of(&code.parse()?);
        if let Some((range, mistake)) = top_level.mistakes.into_iter().next() {
            return Err(Diagnostic::new(format!("syntax error: {mistake}"), code.span_in_file(range)));
        }
        let parse = |text: &str| {
            parse_module(text).map_err(|error| {
                Diagnostic::new(format!("this code cannot be exported: {}", error.error), code.span_in_file(0..1))
            })
        };
        let text = replaced(&code.text, top_level.declarations.into_iter().map(|range| removal(&code.text, range)));
        // Python reads every line ending as `\n`, even in a string.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let text = without_controls(&text, &parse(&text)?);
        Ok(Snippet { parsed: parse(&text)?, text, future_features: top_level.future_features })
    }

    /// The names that are not attributes.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let tokens = self.parsed.tokens();
        let is_after_dot = std::iter::once(false).chain(tokens.iter().map(|token| token.kind() == TokenKind::Dot));
        let names = tokens
            .iter()
            .zip(is_after_dot)
            .filter(|(token, is_after_dot)| token.kind() == TokenKind::Name && !is_after_dot);
        names.map(|(token, _)| &self.text[token.range()])
    }

    pub fn has_star_import(&self) -> bool {
        self.parsed
            .tokens()
            .windows(2)
            .any(|pair| [pair[0].kind(), pair[1].kind()] == [TokenKind::Import, TokenKind::Star])
    }

    /// The code as a loop body. Code with tabs is indented by a tab, since spaces before a tab may add no width.
    pub fn indented(&self) -> String {
        let has_tabs = self.lines().any(|(line, is_code)| is_code && indentation(line).contains('\t'));
        let body = self.indented_by(if has_tabs { "\t" } else { "    " });
        if self.parsed.suite().is_empty() { body + "    pass\n" } else { body }
    }

    pub fn indented_by(&self, prefix: &str) -> String {
        let mut body = String::new();
        for (line, is_code) in self.lines() {
            match line {
                _ if !is_code => body += line,
                // A lone backslash joins nothing, but once indented it would set the indentation of the next line.
                "\\\n" => {}
                _ if line.trim().is_empty() => body += "\n",
                _ => body += &format!("{prefix}{line}"),
            }
        }
        match body.trim_start_matches('\n').trim_end_matches([' ', '\t', '\n']) {
            "" => String::new(),
            continued if continued.ends_with('\\') => format!("{continued}\n\n"),
            body => format!("{body}\n"),
        }
    }

    /// Each line, and whether it starts outside a string.
    fn lines(&self) -> impl Iterator<Item = (&str, bool)> {
        let (mut strings, mut open) = (Vec::<Range<usize>>::new(), Vec::new());
        for token in self.parsed.tokens() {
            match token.kind() {
                TokenKind::FStringStart | TokenKind::TStringStart => open.push(token.start()),
                TokenKind::String | TokenKind::FStringEnd | TokenKind::TStringEnd => {
                    let start = if token.kind() == TokenKind::String { Some(token.start()) } else { open.pop() };
                    strings.extend(start.filter(|_| open.is_empty()).map(|start| start.into()..token.end().into()));
                }
                _ => {}
            }
        }
        let mut next = 0;
        self.text.split_inclusive('\n').map(move |line| {
            let start = next;
            next += line.len();
            let string = strings.get(strings.partition_point(|string| string.end <= start));
            (line, string.is_none_or(|string| string.start >= start))
        })
    }
}

type Replacement = (Range<usize>, String);

/// `replacements` are in order.
fn replaced(text: &str, replacements: impl IntoIterator<Item = Replacement>) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for (range, new) in replacements {
        result.extend([&text[done..range.start], &new]);
        done = range.end;
    }
    result + &text[done..]
}

/// A statement is replaced by `pass`, unless it is unindented and has its lines to itself.
fn removal(text: &str, statement: Range<usize>) -> Replacement {
    let (before, after) = (&text[..statement.start], &text[statement.end..]);
    let starts_line = before.is_empty() || (before.ends_with('\n') && !before.trim_end().ends_with('\\'));
    match starts_line && after.starts_with('\n') {
        true => (statement.start..statement.end + 1, String::new()),
        false => (statement, "pass".into()),
    }
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn is_unprintable(character: char) -> bool {
    character.is_control() && !matches!(character, '\t' | '\n')
}

/// Escapes control characters: the script is shown on a terminal and pasted into a browser, and Python rejects NUL.
fn without_controls(text: &str, parsed: &Parsed<ModModule>) -> String {
    let (mut replacements, mut done) = (Vec::new(), 0);
    for token in parsed.tokens().iter().filter(|token| !matches!(token.kind(), TokenKind::Indent | TokenKind::Dedent)) {
        let (range, spelled) = (Range::<usize>::from(token.range()), &text[token.range()]);
        if done < range.start {
            replacements.push((
                done..range.start,
                without_form_feeds(&text[done..range.start], done == 0 || text[..done].ends_with('\n')),
            ));
        }
        done = done.max(range.end);
        if !spelled.contains(is_unprintable) {
            continue;
        }
        let each = |spell: fn(char) -> String| {
            spelled.chars().map(|c| if is_unprintable(c) { spell(c) } else { c.into() }).collect()
        };
        replacements.push(match (token.kind(), parse_expression(spelled).map(Parsed::into_expr)) {
            (TokenKind::Comment, _) => (range, printable(spelled)),
            (TokenKind::String, Ok(Expr::StringLiteral(string))) => (range, literal::string(string.value.to_str())),
            (TokenKind::String, Ok(Expr::BytesLiteral(bytes))) => {
                (range, literal::bytes(&Vec::from_iter(bytes.value.bytes())))
            }
            // The text of an f-string, which has no escapes if it is raw.
            _ => (range, each(|c| format!("{{{}:c}}", u32::from(c)))),
        });
    }
    replacements.push((done..text.len(), text[done..].replace('\x0c', " ")));
    replaced(text, replacements)
}

/// Indentation counts from the last form feed; elsewhere a form feed is a space.
fn without_form_feeds(space: &str, starts_line: bool) -> String {
    let line = |(number, line): (usize, &str)| match starts_line || number > 0 {
        true => line.rsplit('\x0c').next().unwrap_or_default().to_owned(),
        false => line.replace('\x0c', " "),
    };
    space.split_inclusive('\n').enumerate().map(line).collect()
}
