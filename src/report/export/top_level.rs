//! The statements of a module that would mean something else inside a loop, or after other code.

use std::ops::Range;

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::Ranged;

#[derive(Default)]
pub struct TopLevel {
    /// `global`, which does nothing here but may not follow a use of its name, and `from __future__`.
    pub declarations: Vec<Range<usize>>,
    pub future_features: Vec<String>,
    /// What the parser accepts but Python rejects. Inside the script's loop, a stray `break` would become valid.
    pub mistakes: Vec<(Range<usize>, &'static str)>,
    is_in_loop: bool,
}

impl TopLevel {
    pub fn of(module: &[Stmt]) -> TopLevel {
        let mut found = TopLevel::default();
        found.visit_body(module);
        found
    }

    fn visit_loop(&mut self, head: &Expr, body: &[Stmt], otherwise: &[Stmt]) {
        self.visit_expr(head);
        let was_in_loop = std::mem::replace(&mut self.is_in_loop, true);
        self.visit_body(body);
        self.is_in_loop = was_in_loop;
        self.visit_body(otherwise);
    }
}

impl<'a> Visitor<'a> for TopLevel {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        let range = statement.range().into();
        match statement {
            Stmt::FunctionDef(_) | Stmt::ClassDef(_) => {}
            Stmt::For(each) => self.visit_loop(&each.iter, &each.body, &each.orelse),
            Stmt::While(repeat) => self.visit_loop(&repeat.test, &repeat.body, &repeat.orelse),
            Stmt::Break(_) | Stmt::Continue(_) if !self.is_in_loop => {
                self.mistakes.push((range, "this is outside a loop"))
            }
            Stmt::Return(_) | Stmt::Nonlocal(_) => self.mistakes.push((range, "this is outside a function")),
            Stmt::Global(_) => self.declarations.push(range),
            Stmt::ImportFrom(import) if import.level == 0 && import.module.as_deref() == Some("__future__") => {
                let spell = |alias: &ruff_python_ast::Alias| match &alias.asname {
                    Some(other) => format!("{} as {other}", alias.name),
                    None => alias.name.to_string(),
                };
                self.future_features.extend(import.names.iter().map(spell));
                self.declarations.push(range);
            }
            _ => walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        match expression {
            Expr::Lambda(_) | Expr::Generator(_) => {}
            Expr::Yield(_) | Expr::YieldFrom(_) | Expr::Await(_) => {
                self.mistakes.push((expression.range().into(), "this is outside a function"));
            }
            _ => walk_expr(self, expression),
        }
    }
}
