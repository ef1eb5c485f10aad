//! Ways to make a piece of Python shorter by one statement.

use std::ops::Range;

use ruff_python_ast::Stmt;
use ruff_text_size::Ranged;

use crate::scenario::Code;

/// Lines of Python, each with its number in the original scenario file.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing(Vec<(u32, String)>);

#[derive(Clone, Debug)]
pub struct Edit {
    pub line: u32,
    /// The first line of the statement.
    pub code: String,
    /// Only the head of an `if`, `for` or `with` goes; one of its blocks takes its place.
    pub keeps_body: bool,
    pub result: Listing,
}

fn blocks(statement: &Stmt) -> Vec<&[Stmt]> {
    match statement {
        Stmt::FunctionDef(s) => vec![&s.body],
        Stmt::ClassDef(s) => vec![&s.body],
        Stmt::With(s) => vec![&s.body],
        Stmt::For(s) => vec![&s.body, &s.orelse],
        Stmt::While(s) => vec![&s.body, &s.orelse],
        Stmt::If(s) => {
            std::iter::once(&s.body[..]).chain(s.elif_else_clauses.iter().map(|clause| &clause.body[..])).collect()
        }
        _ => Vec::new(),
    }
}

/// Each statement with whether it is alone in its block; later ones first, and outer before inner.
/// In that order users go before what they use, and a whole block before its parts.
fn walk<'a>(block: &'a [Stmt], is_nested: bool, found: &mut Vec<(&'a Stmt, bool)>) {
    for statement in block.iter().rev().filter(|statement| !(statement.is_pass_stmt() && block.len() == 1)) {
        found.push((statement, is_nested && block.len() == 1));
        blocks(statement).into_iter().rev().for_each(|inner| walk(inner, true, found));
    }
}

impl Listing {
    pub fn new(code: &Code) -> Listing {
        let mut offset = 0;
        let numbered = code.text.split_inclusive('\n').map(|line| {
            offset += line.len();
            (code.line_in_file(offset - line.len()), line.trim_end_matches('\n').to_owned())
        });
        Listing(numbered.collect())
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(_, line)| format!("{line}\n")).collect()
    }

    /// Without the blank lines and comments that removed statements leave behind.
    pub fn tidy_text(&self) -> String {
        let text = self.text();
        if text.contains("\"\"\"") || text.contains("'''") {
            return text;
        }
        text.split_inclusive('\n').filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#')).collect()
    }

    pub fn statements(&self) -> usize {
        self.edits().iter().filter(|edit| !edit.keeps_body && edit.code != "pass").count()
    }

    pub fn edits(&self) -> Vec<Edit> {
        let text = self.text();
        let Ok(parsed) = ruff_python_parser::parse_module(&text) else { return Vec::new() };
        let mut statements = Vec::new();
        walk(parsed.suite(), false, &mut statements);

        let mut edits = Vec::new();
        for (statement, is_alone) in statements {
            let range: Range<usize> = statement.range().into();
            let line = self.0[row_and_column(&text, range.start).0].0;
            let code = text[range.clone()].lines().next().unwrap_or_default().to_owned();
            let mut add = |keeps_body, result| edits.push(Edit { line, code: code.clone(), keeps_body, result });
            add(false, self.without(&text, range.clone(), is_alone));
            if matches!(statement, Stmt::If(_) | Stmt::For(_) | Stmt::With(_)) {
                blocks(statement)
                    .into_iter()
                    .filter_map(|body| self.unwrapped(&text, range.clone(), body))
                    .for_each(|result| add(true, result));
            }
        }
        edits
    }

    fn without(&self, text: &str, range: Range<usize>, needs_stand_in: bool) -> Listing {
        let ((first, start), (last, end)) = (row_and_column(text, range.start), row_and_column(text, range.end));
        let (before, after) = (&self.0[first].1[..start], self.0[last].1[end..].trim_start());
        let rest =
            after.strip_prefix(';').map(str::trim_start).filter(|rest| !rest.is_empty() && !rest.starts_with('#'));
        let remains = match rest {
            Some(rest) => Some(format!("{before}{rest}")),
            None if needs_stand_in => Some(format!("{before}pass")),
            None => Some(before.trim_end().trim_end_matches(';').to_owned()).filter(|before| !before.is_empty()),
        };
        self.spliced(first..last + 1, remains.map(|line| (self.0[first].0, line)))
    }

    fn unwrapped(&self, text: &str, range: Range<usize>, body: &[Stmt]) -> Option<Listing> {
        let ((first, indentation), (last, _)) = (row_and_column(text, range.start), row_and_column(text, range.end));
        let (body_first, body_start) = row_and_column(text, body.first()?.start().into());
        let (body_last, _) = row_and_column(text, body.last()?.end().into());
        let margin = &self.0[first].1[..indentation];
        let moved = self.0[body_first..=body_last].iter().enumerate().map(|(row, (number, line))| {
            let own = line.len() - line.trim_start().len();
            (*number, format!("{margin}{}", &line[if row == 0 { body_start } else { body_start.min(own) }..]))
        });
        Some(self.spliced(first..last + 1, moved))
    }

    fn spliced(&self, rows: Range<usize>, replacement: impl IntoIterator<Item = (u32, String)>) -> Listing {
        let mut lines = self.0.clone();
        lines.splice(rows, replacement);
        Listing(lines)
    }
}

fn row_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..offset];
    (before.matches('\n').count(), offset - before.rfind('\n').map_or(0, |newline| newline + 1))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn listing(text: &str) -> Listing {
        Listing((1..).zip(text.lines().map(String::from)).collect())
    }

    fn results(text: &str) -> Vec<String> {
        listing(text).edits().iter().map(|edit| edit.result.text()).collect()
    }

    #[test]
    fn a_block_can_go_whole_lose_its_head_or_lose_a_statement() {
        assert_eq!(results("if a:\n    b(1,\n      2)"), ["", "b(1,\n  2)\n", "if a:\n    pass\n"]);
    }

    #[test]
    fn statements_that_share_a_line_go_one_at_a_time() {
        assert_eq!(results("a; b  # why"), ["a\n", "b  # why\n"]);
        assert_eq!(results("if c: a"), ["", "a\n", "if c: pass\n"]);
    }

    #[test]
    fn line_numbers_stay_those_of_the_original_file() {
        let shorter = listing("a\nb\nc").edits()[1].result.clone();
        assert_eq!(shorter.edits().iter().map(|edit| edit.line).collect::<Vec<_>>(), [3, 1]);
    }
}
