//! Python's scoping rules: which frame or module a name lives in.

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast};

use super::ir::{Home, Locals, Variable};
use super::{Lowering, bound_by};
use crate::engine::value::Str;

/// The hidden variable through which methods reach their class.
pub const CLASS_CELL: &str = "__class__";

#[derive(Clone, Copy, PartialEq)]
pub enum ScopeKind {
    Function,
    Class,
    Generator,
}

pub struct Scope {
    pub kind: ScopeKind,
    /// The variables that this scope defines, in slot order. Captured variables take the slots after them.
    pub own: Vec<Str>,
    captured: Vec<(Str, usize)>,
    declared_global: Vec<Str>,
}

impl Scope {
    /// `parameters` take the first slots; whatever else `body` assigns follows.
    pub fn new(kind: ScopeKind, parameters: Vec<Str>, find: impl FnOnce(&mut Bindings)) -> Scope {
        let mut found = Bindings { own: parameters, ..Bindings::default() };
        find(&mut found);
        found.own.retain(|name| !found.global.contains(name) && !found.nonlocal.contains(name));
        Scope { kind, own: found.own, captured: Vec::new(), declared_global: found.global }
    }

    pub fn locals(&self) -> Locals {
        let slots = self.captured.iter().zip(self.own.len()..).map(|((_, outer), inner)| (*outer, inner));
        Locals {
            count: self.own.len() + self.captured.len(),
            captures: slots.collect(),
            captured_names: self.captured.iter().map(|(name, _)| name.clone()).collect(),
        }
    }
}

impl Lowering<'_> {
    pub(super) fn variable(&mut self, name: &str) -> Variable {
        self.resolve(name, true)
    }

    /// Without `sees_own`, resolves the name as if the innermost scope did not define it.
    pub(super) fn resolve(&mut self, name: &str, sees_own: bool) -> Variable {
        let name = Str::interned(name);
        let home = match slot_in(&mut self.scopes, &name, sees_own) {
            Some(slot) => Home::Local(slot),
            None => Home::Global(self.module.slot(&name)),
        };
        Variable { name, home }
    }
}

/// The name's slot in the last scope, capturing it through every scope between there and its owner.
fn slot_in(scopes: &mut [Scope], name: &Str, sees_own: bool) -> Option<usize> {
    let (scope, outer) = scopes.split_last_mut()?;
    if scope.declared_global.contains(name) {
        return None;
    }
    if let Some(slot) = scope.own.iter().position(|own| own == name).filter(|_| sees_own) {
        return Some(slot);
    }
    if let Some(index) = scope.captured.iter().position(|(captured, _)| captured == name) {
        return Some(scope.own.len() + index);
    }
    // A class's variables are not visible from the functions inside it.
    let outer_is_visible = outer.last()?.kind != ScopeKind::Class || &**name == CLASS_CELL;
    scope.captured.push((name.clone(), slot_in(outer, name, outer_is_visible)?));
    Some(scope.own.len() + scope.captured.len() - 1)
}

/// Collects the names that a piece of code binds, without entering the scopes nested in it.
#[derive(Default)]
pub struct Bindings {
    own: Vec<Str>,
    global: Vec<Str>,
    nonlocal: Vec<Str>,
}

impl Bindings {
    fn bind(&mut self, name: &str) {
        if !self.own.iter().any(|own| &**own == name) {
            self.own.push(Str::interned(name));
        }
    }
}

impl<'a> Visitor<'a> for Bindings {
    fn visit_stmt(&mut self, statement: &'a ast::Stmt) {
        let names = |names: &[ast::Identifier]| names.iter().map(|name| name.as_str().into()).collect::<Vec<Str>>();
        match statement {
            ast::Stmt::FunctionDef(function) => self.bind(&function.name),
            ast::Stmt::ClassDef(class) => self.bind(&class.name),
            ast::Stmt::Global(global) => self.global.extend(names(&global.names)),
            ast::Stmt::Nonlocal(nonlocal) => self.nonlocal.extend(names(&nonlocal.names)),
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_alias(&mut self, alias: &'a ast::Alias) {
        self.bind(bound_by(alias));
    }

    fn visit_expr(&mut self, expression: &'a ast::Expr) {
        match expression {
            ast::Expr::Name(name) if !name.ctx.is_load() => self.bind(&name.id),
            ast::Expr::Lambda(_) => {}
            _ => visitor::walk_expr(self, expression),
        }
    }

    /// A comprehension's loop variables are local to it, but a `:=` inside it binds in the enclosing scope.
    fn visit_comprehension(&mut self, clause: &'a ast::Comprehension) {
        clause.ifs.iter().for_each(|condition| self.visit_expr(condition));
    }
}
