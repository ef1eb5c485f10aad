//! The limits on a scenario, which keep checking it quick on either engine. `docs/scenarios.md` states them.

use std::ops::Range;

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, TraversalSignal};
use ruff_python_ast::{AnyNodeRef, Suite};
use ruff_python_parser::Mode;
use ruff_python_parser::lexer::lex;
use ruff_text_size::Ranged;

/// The size of one `setup` or `step`.
pub const MAX_CODE_BYTES: usize = 128 << 10;
pub const MAX_VARIANTS: usize = 1000;
/// The number of params in one variant.
pub const MAX_PARAMS: usize = 1000;
/// The total size of all variants, each counted with everything that it inherits.
pub const MAX_EXPANDED_BYTES: usize = 4 << 20;
/// Matches Python's own parser, and bounds the recursion of all code that walks the tree.
pub const MAX_NESTING: usize = 200;
/// The length of a list or tuple that the libtorch engine creates in one operation. A longer one is almost certainly a
/// mistake, and would abort the worker without naming a line.
pub const MAX_ITEMS: usize = 1 << 28;

pub fn too_deep() -> String {
    format!("this is nested more than {MAX_NESTING} deep")
}

/// Finds the first bracket that is nested too deeply. This runs before parsing, because the parser is slow on such code
/// and its tree omits parentheses.
pub fn deep_bracket(text: &str) -> Option<Range<usize>> {
    if !has_deep_bracket(text) {
        return None;
    }
    // The lexer does not report offsets, so this bisects for the shortest prefix that is too deep.
    let brackets: Vec<_> = text.match_indices(['(', '[', '{']).map(|(at, _)| at).collect();
    let at = brackets.get(brackets.partition_point(|at| !has_deep_bracket(&text[..=*at])));
    Some(at.map_or(0..1, |&at| at..at + 1))
}

fn has_deep_bracket(text: &str) -> bool {
    let (mut lexer, mut depth) = (lex(text, Mode::Module), 0usize);
    while depth <= MAX_NESTING {
        match lexer.next_token() {
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => depth += 1,
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => depth = depth.saturating_sub(1),
            TokenKind::EndOfFile => return false,
            _ => {}
        }
    }
    true
}

/// Finds the first statement, expression or pattern that is nested too deeply, as in a long chain of operators.
pub fn deep_node(suite: &Suite) -> Option<Range<usize>> {
    let mut finder = DeepNodeFinder::default();
    finder.visit_body(suite);
    finder.found.map(|at| at..at + 1)
}

#[derive(Default)]
struct DeepNodeFinder {
    depth: usize,
    found: Option<usize>,
}

fn is_level(node: AnyNodeRef) -> bool {
    node.is_statement() || node.is_expression() || node.is_pattern()
}

impl<'a> SourceOrderVisitor<'a> for DeepNodeFinder {
    fn enter_node(&mut self, node: AnyNodeRef<'a>) -> TraversalSignal {
        self.depth += usize::from(is_level(node));
        if self.depth > MAX_NESTING {
            self.found.get_or_insert(node.start().into());
        }
        if self.found.is_some() { TraversalSignal::Skip } else { TraversalSignal::Traverse }
    }

    fn leave_node(&mut self, node: AnyNodeRef<'a>) {
        self.depth -= usize::from(is_level(node));
    }
}
