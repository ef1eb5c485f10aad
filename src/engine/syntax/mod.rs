//! Lowers Python text to the interpreter's tree, and rejects syntax outside the supported subset.

mod expressions;
pub mod ir;
mod relay;
mod scope;
mod statements;
pub mod usage;

use ruff_python_ast as ast;
use ruff_text_size::{Ranged, TextRange};

use self::ir::{Block, Place};
use self::scope::Scope;
use self::usage::Usage;
use super::value::Module;
use crate::scenario::Code;
use crate::scenario::limits::{MAX_NESTING, too_deep};
use crate::util::diagnostic::Diagnostic;

type Lowered<T> = Result<T, Diagnostic>;

struct Lowering<'a> {
    module: &'static Module,
    /// `None` for the prelude.
    code: Option<&'a Code>,
    scopes: Vec<Scope>,
    loops: usize,
    nesting: usize,
    usage: &'a mut Usage,
}

/// Adds the names that the code uses to `usage`.
pub fn lower_scenario(code: &Code, module: &'static Module, usage: &mut Usage) -> Lowered<Block> {
    Lowering::new(module, Some(code), usage).block(&code.parse()?)
}

pub fn lower_prelude(text: &str, module: &'static Module, usage: &mut Usage) -> Lowered<Block> {
    let parsed = ruff_python_parser::parse_module(text).map_err(|error| Diagnostic::new(error.to_string(), None))?;
    Lowering::new(module, None, usage).block(parsed.suite())
}

impl<'a> Lowering<'a> {
    fn new(module: &'static Module, code: Option<&'a Code>, usage: &'a mut Usage) -> Self {
        Lowering { module, code, scopes: Vec::new(), loops: 0, nesting: 0, usage }
    }

    fn place(&self, node: impl Ranged) -> Place {
        self.code.map_or_else(Place::default, |code| {
            let span = code.span_in_file(node.range().into());
            Place { line: code.line_in_file(node.start().into()), start: span.start as u32, end: span.end as u32 }
        })
    }

    fn error(&self, message: impl Into<String>, node: impl Ranged) -> Diagnostic {
        Diagnostic::new(message, self.place(node).span())
    }

    fn refuse<T>(&self, what: &str, node: impl Ranged) -> Lowered<T> {
        // Marks only the first character, so that the error does not quote every line of a compound statement.
        let head = TextRange::at(node.start(), node.range().len().min(1.into()));
        Err(Diagnostic::outside_subset(what, self.place(head).span()))
    }

    /// Limits nesting again, because each `elif` and each item of a `with` adds a level that `Code::parse` did not
    /// count.
    fn nested<T>(&mut self, node: impl Ranged, lower: impl FnOnce(&mut Self) -> Lowered<T>) -> Lowered<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.error(too_deep(), node));
        }
        self.nesting += 1;
        let lowered = lower(self);
        self.nesting -= 1;
        lowered
    }

    fn all<'n, N: 'n, T>(
        &mut self,
        nodes: impl IntoIterator<Item = &'n N>,
        mut lower: impl FnMut(&mut Self, &'n N) -> Lowered<T>,
    ) -> Lowered<Vec<T>> {
        nodes.into_iter().map(|node| lower(self, node)).collect()
    }
}

/// The name that an `import` binds: `import a.b` binds `a`.
fn bound_by(alias: &ast::Alias) -> &str {
    alias.asname.as_ref().unwrap_or(&alias.name).split('.').next().unwrap_or_default()
}
