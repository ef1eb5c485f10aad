//! The limits on a scenario, which keep checking it quick on either engine. `docs/scenarios.md` states them.

use std::ops::Range;

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, TraversalSignal};
use ruff_python_ast::{AnyNodeRef, Suite};
use ruff_python_parser::Mode;
use ruff_python_parser::lexer::lex;
use ruff_text_size::Ranged;

/// Of one `setup` or `step`.
pub const MAX_CODE_BYTES: usize = 128 << 10;
pub const MAX_VARIANTS: usize = 1000;
/// Of one variant.
pub const MAX_PARAMS: usize = 1000;
/// Of all variants, each with what it inherits.
pub const MAX_BYTES_IN_FULL: usize = 4 << 20;
/// Python's own parser stops at 200. It bounds the recursion of everything that walks the tree.
pub const DEEPEST_NESTING: usize = 200;
/// Of a list or tuple that the libtorch engine makes at one go. More is a slip, which would abort the worker without a line.
pub const MAX_ITEMS: usize = 1 << 28;

pub fn too_deep() -> String {
    format!("this is nested more than {DEEPEST_NESTING} deep")
}

/// The first bracket that lies too deep. The parser is slow on these, and its tree has no parentheses.
pub fn deep_bracket(text: &str) -> Option<Range<usize>> {
    if !has_deep_bracket(text) {
        return None;
    }
    // The lexer tells no places, so this looks for the shortest text that has one.
    let brackets: Vec<_> = text.match_indices(['(', '[', '{']).map(|(at, _)| at).collect();
    let at = brackets.get(brackets.partition_point(|at| !has_deep_bracket(&text[..=*at])));
    Some(at.map_or(0..1, |&at| at..at + 1))
}

fn has_deep_bracket(text: &str) -> bool {
    let (mut lexer, mut depth) = (lex(text, Mode::Module), 0usize);
    while depth <= DEEPEST_NESTING {
        match lexer.next_token() {
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => depth += 1,
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => depth = depth.saturating_sub(1),
            TokenKind::EndOfFile => return false,
            _ => {}
        }
    }
    true
}

/// The start of the first statement, expression or pattern that lies too deep, as in a long chain of operators.
pub fn deep_node(suite: &Suite) -> Option<Range<usize>> {
    let mut gauge = Gauge::default();
    gauge.visit_body(suite);
    gauge.found.map(|at| at..at + 1)
}

#[derive(Default)]
struct Gauge {
    depth: usize,
    found: Option<usize>,
}

fn is_level(node: AnyNodeRef) -> bool {
    node.is_statement() || node.is_expression() || node.is_pattern()
}

impl<'a> SourceOrderVisitor<'a> for Gauge {
    fn enter_node(&mut self, node: AnyNodeRef<'a>) -> TraversalSignal {
        self.depth += usize::from(is_level(node));
        if self.depth > DEEPEST_NESTING {
            self.found.get_or_insert(node.start().into());
        }
        if self.found.is_some() { TraversalSignal::Skip } else { TraversalSignal::Traverse }
    }

    fn leave_node(&mut self, node: AnyNodeRef<'a>) {
        self.depth -= usize::from(is_level(node));
    }
}
