//! Lowers statements. `def`, `class` and `import` become assignments.

use std::rc::Rc;

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{self as ast};

use super::ir::{
    Argument, Block, Call, ClassCode, Element, Expr, ExprKind, FunctionCode, Home, Place, Stmt, StmtKind, Target,
    Variable,
};
use super::scope::{Bindings, CLASS_CELL, Scope, ScopeKind};
use super::{Lowered, Lowering, bound_by, relay};
use crate::engine::value::{Str, Value};

/// Names from these modules appear only in annotations, which are never evaluated.
const ANNOTATION_MODULES: [&str; 3] = ["__future__", "typing", "collections.abc"];
/// Python calls these implicitly, so ignoring one would change what the scenario does.
const UNSUPPORTED_METHODS: [&str; 7] =
    ["__del__", "__setattr__", "__delattr__", "__getattribute__", "__next__", "__hash__", "__init_subclass__"];

impl Lowering<'_> {
    pub(super) fn block(&mut self, statements: &[ast::Stmt]) -> Lowered<Block> {
        let mut block = Vec::new();
        for statement in statements {
            let place = self.place(statement);
            let kinds = self.nested(statement, |this| this.statement(statement, place))?;
            block.extend(kinds.into_iter().map(|kind| Stmt { place, kind }));
        }
        Ok(block)
    }

    fn statement(&mut self, statement: &ast::Stmt, place: Place) -> Lowered<Vec<StmtKind>> {
        use ast::Stmt as S;
        let in_function = self.scopes.last().is_some_and(|scope| scope.kind == ScopeKind::Function);
        Ok(vec![match statement {
            S::Pass(_) | S::Global(_) | S::Nonlocal(_) => return Ok(Vec::new()),
            S::Expr(docstring) if docstring.value.is_string_literal_expr() => return Ok(Vec::new()),
            S::Expr(s) => StmtKind::Expr(self.expression(&s.value)?),
            S::Assign(s) => {
                let value = self.expression(&s.value)?;
                StmtKind::Assign(self.all(&s.targets, Self::target)?, value)
            }
            S::AnnAssign(s) => {
                let Some(value) = &s.value else { return Ok(Vec::new()) };
                let value = self.expression(value)?;
                StmtKind::Assign(vec![self.target(&s.target)?], value)
            }
            S::AugAssign(s) => StmtKind::Augment(self.existing_target(&s.target)?, s.op, self.expression(&s.value)?),
            S::Delete(s) => StmtKind::Delete(self.all(&s.targets, Self::existing_target)?),
            S::If(s) if s.test.as_name_expr().is_some_and(|name| name.id == "TYPE_CHECKING") => return Ok(Vec::new()),
            S::If(s) => self.branches(&s.test, &s.body, &s.elif_else_clauses)?,
            S::For(s) if !s.is_async => StmtKind::For {
                items: self.expression(&s.iter)?,
                target: self.target(&s.target)?,
                body: self.loop_body(&s.body)?,
                otherwise: self.block(&s.orelse)?,
            },
            S::While(s) => StmtKind::While {
                test: self.expression(&s.test)?,
                body: self.loop_body(&s.body)?,
                otherwise: self.block(&s.orelse)?,
            },
            S::Break(_) | S::Continue(_) if self.loops == 0 => {
                let help = "to skip the rest of a step, put it under an `if`".to_owned();
                return Err(self.error("`break` or `continue` outside a loop", statement).help(help));
            }
            S::Break(_) => StmtKind::Break,
            S::Continue(_) => StmtKind::Continue,
            S::With(s) if !s.is_async => self.with(&s.items, &s.body, place)?,
            S::Return(_) if !in_function => return Err(self.error("`return` outside a function", statement)),
            S::Return(s) => StmtKind::Return(self.optional(s.value.as_deref())?),
            S::Raise(s) => StmtKind::Raise(self.optional(s.exc.as_deref())?),
            S::Assert(s) => {
                StmtKind::Assert(self.expression(&s.test)?, s.msg.as_deref().map(|m| self.expression(m)).transpose()?)
            }
            S::FunctionDef(s) if !s.is_async => {
                let find = |bindings: &mut Bindings| bindings.visit_body(&s.body);
                let function = self.function(&s.name, Some(&s.parameters), find, |this| this.block(&s.body))?;
                self.define(&s.name, function, &s.decorator_list)?
            }
            S::ClassDef(s) => {
                let class = self.class(s)?;
                self.define(&s.name, class, &s.decorator_list)?
            }
            S::Import(s) => return Ok(s.names.iter().filter_map(|alias| self.import(alias)).collect()),
            S::ImportFrom(s) => return self.import_from(s),
            S::Try(_) => return self.refuse("`try`", statement),
            S::Match(_) => return self.refuse("`match`", statement),
            S::For(_) | S::With(_) | S::FunctionDef(_) => return self.refuse("`async`", statement),
            S::TypeAlias(_) | S::IpyEscapeCommand(_) => return self.refuse("this statement", statement),
        }])
    }

    fn branches(&mut self, test: &ast::Expr, body: &[ast::Stmt], rest: &[ast::ElifElseClause]) -> Lowered<StmtKind> {
        let (test, then) = (self.expression(test)?, self.block(body)?);
        let otherwise = match rest.split_first() {
            None => Vec::new(),
            Some((clause, rest)) => match &clause.test {
                None => self.block(&clause.body)?,
                Some(test) => {
                    let kind = self.nested(clause, |this| this.branches(test, &clause.body, rest))?;
                    vec![Stmt { place: self.place(clause), kind }]
                }
            },
        };
        Ok(StmtKind::If { test, then, otherwise })
    }

    fn loop_body(&mut self, body: &[ast::Stmt]) -> Lowered<Block> {
        self.loops += 1;
        let body = self.block(body);
        self.loops -= 1;
        body
    }

    fn with(&mut self, items: &[ast::WithItem], body: &[ast::Stmt], place: Place) -> Lowered<StmtKind> {
        let (item, rest) = items.split_first().expect("`with` has at least one item");
        let context = self.expression(&item.context_expr)?;
        let target = item.optional_vars.as_deref().map(|target| self.target(target)).transpose()?;
        let body = match rest {
            [] => self.block(body)?,
            _ => vec![Stmt { place, kind: self.nested(item, |this| this.with(rest, body, place))? }],
        };
        Ok(StmtKind::With { context, target, body })
    }

    pub(super) fn assigned(&mut self, name: &str) -> Variable {
        let variable = self.variable(name);
        if matches!(variable.home, Home::Global(_)) {
            *self.usage.assignments.entry(variable.name.clone()).or_default() += 1;
        } else if self.scopes.last().is_some_and(|scope| scope.kind == ScopeKind::Class) {
            self.usage.own_attributes.insert(variable.name.clone());
            self.usage.has_dynamic_attributes |= name == "__getattr__";
        }
        variable
    }

    pub(super) fn target(&mut self, target: &ast::Expr) -> Lowered<Target> {
        let items = match target {
            ast::Expr::Name(name) => return Ok(Target::Variable(self.assigned(&name.id))),
            ast::Expr::Attribute(attribute) => {
                let name = Str::interned(attribute.attr.as_str());
                self.usage.own_attributes.insert(name.clone());
                return Ok(Target::Attribute(self.expression(&attribute.value)?, name));
            }
            ast::Expr::Subscript(item) => {
                return Ok(Target::Item(self.expression(&item.value)?, self.expression(&item.slice)?));
            }
            ast::Expr::Starred(starred) => return self.target(&starred.value),
            ast::Expr::Tuple(tuple) => &tuple.elts,
            ast::Expr::List(list) => &list.elts,
            _ => return Err(self.error("cannot assign to this expression", target)),
        };
        let targets = self.nested(target, |this| this.all(items, Self::target))?;
        Ok(Target::Unpack { targets, starred: items.iter().position(ast::Expr::is_starred_expr) })
    }

    /// Lowers the target of `+=` or `del`. These do not define a variable, so it must be assigned elsewhere.
    fn existing_target(&mut self, target: &ast::Expr) -> Lowered<Target> {
        let ast::Expr::Name(name) = target else { return self.target(target) };
        self.expression(target)?;
        Ok(Target::Variable(self.variable(&name.id)))
    }

    fn define(&mut self, name: &ast::Identifier, kind: ExprKind, decorators: &[ast::Decorator]) -> Lowered<StmtKind> {
        let mut value = Expr { place: self.place(name), kind };
        for decorator in decorators.iter().rev() {
            let callee = Box::new(self.expression(&decorator.expression)?);
            let arguments = vec![Argument::Positional(Element { value, is_starred: false })];
            value = Expr { place: callee.place, kind: ExprKind::Call(Call::new(callee, arguments)) };
        }
        Ok(StmtKind::Assign(vec![Target::Variable(self.assigned(name))], value))
    }

    pub(super) fn in_scope<T>(
        &mut self,
        scope: Scope,
        lower: impl FnOnce(&mut Self) -> Lowered<T>,
    ) -> Lowered<(Scope, T)> {
        self.scopes.push(scope);
        let outer_loops = std::mem::take(&mut self.loops);
        let lowered = lower(self)?;
        self.loops = outer_loops;
        Ok((self.scopes.pop().expect("it was pushed above"), lowered))
    }

    pub(super) fn function(
        &mut self,
        name: &str,
        parameters: Option<&ast::Parameters>,
        find_bindings: impl FnOnce(&mut Bindings),
        lower_body: impl FnOnce(&mut Self) -> Lowered<Block>,
    ) -> Lowered<ExprKind> {
        let none = ast::Parameters::default();
        let all = parameters.unwrap_or(&none);
        let named = || all.posonlyargs.iter().chain(&all.args).chain(&all.kwonlyargs);
        let defaults =
            self.all(named(), |this, p| p.default.as_deref().map(|value| this.expression(value)).transpose())?;
        let parameters: Vec<Str> = named().map(|p| Str::interned(p.parameter.name.as_str())).collect();
        let variadic = all.vararg.iter().chain(&all.kwarg).map(|p| Str::interned(p.name.as_str()));
        let slots: Vec<Str> = parameters.iter().cloned().chain(variadic).collect();

        let scope = Scope::new(ScopeKind::Function, slots.clone(), find_bindings);
        let is_repeated = |(index, name): (usize, &Str)| slots[..index].contains(name);
        if !scope.own.starts_with(&slots) || slots.iter().enumerate().any(is_repeated) {
            return Err(self.error("a parameter appears twice, or is also declared `global` or `nonlocal`", all));
        }
        let (scope, body) = self.in_scope(scope, lower_body)?;
        let is_relay = self.code.is_none() && parameters.len() == 1 && slots.len() == 3;
        let code = FunctionCode {
            relays_to: relay::target(&body).filter(|_| is_relay),
            name: name.into(),
            parameters,
            positional: all.posonlyargs.len() + all.args.len(),
            positional_only: all.posonlyargs.len(),
            takes_rest: all.vararg.is_some(),
            takes_keywords: all.kwarg.is_some(),
            locals: scope.locals(),
            body,
        };
        Ok(ExprKind::Function(Rc::new(code), defaults))
    }

    fn class(&mut self, class: &ast::StmtClassDef) -> Lowered<ExprKind> {
        if let Some(keyword) = class.keywords().first() {
            return self.refuse("a metaclass or class keyword", keyword);
        }
        for function in class.body.iter().filter_map(ast::Stmt::as_function_def_stmt) {
            if UNSUPPORTED_METHODS.contains(&function.name.as_str()) {
                return self.refuse(&format!("`{}`", function.name), &function.name);
            }
        }
        let bases = self.all(class.bases(), Self::expression)?;
        let scope = Scope::new(ScopeKind::Class, vec![CLASS_CELL.into()], |bindings| bindings.visit_body(&class.body));
        let (scope, body) = self.in_scope(scope, |this| this.block(&class.body))?;
        let (name, locals) = (class.name.as_str().into(), scope.locals());
        Ok(ExprKind::Class(Box::new(ClassCode { name, bases, attributes: scope.own, locals, body })))
    }

    fn import(&mut self, alias: &ast::Alias) -> Option<StmtKind> {
        if ANNOTATION_MODULES.contains(&alias.name.as_str()) {
            return None;
        }
        // The whole path is checked, though without `as` only its first part is bound.
        let whole = self.noted(self.place(&alias.name), ExprKind::Import(alias.name.to_string()));
        let path = if alias.asname.is_some() { alias.name.as_str() } else { bound_by(alias) };
        Some(self.bind_import(alias, path, Expr { kind: ExprKind::Import(path.into()), ..whole }))
    }

    fn import_from(&mut self, statement: &ast::StmtImportFrom) -> Lowered<Vec<StmtKind>> {
        let Some(module) = statement.module.as_ref().filter(|_| statement.level == 0) else {
            return self.refuse("a relative import", statement);
        };
        if ANNOTATION_MODULES.contains(&module.as_str()) {
            return Ok(Vec::new());
        }
        self.all(&statement.names, |this, alias| {
            let import = this.noted(this.place(module), ExprKind::Import(module.to_string()));
            if alias.name.as_str() == "*" {
                this.usage.star_imports.push(module.to_string());
                return Ok(StmtKind::ImportAll(import));
            }
            let value = this.noted(
                this.place(&alias.name),
                ExprKind::Attribute(Box::new(import), Str::interned(alias.name.as_str())),
            );
            Ok(this.bind_import(alias, &format!("{module}.{}", alias.name), value))
        })
    }

    fn bind_import(&mut self, alias: &ast::Alias, path: &str, value: Expr) -> StmtKind {
        let variable = self.assigned(bound_by(alias));
        if matches!(variable.home, Home::Global(_)) {
            self.usage.imports.entry(variable.name.clone()).or_default().push(path.into());
        }
        StmtKind::Assign(vec![Target::Variable(variable)], value)
    }

    pub(super) fn optional(&mut self, expression: Option<&ast::Expr>) -> Lowered<Expr> {
        let none = || Ok(Expr { place: Place::default(), kind: ExprKind::Constant(Value::None) });
        expression.map_or_else(none, |expression| self.expression(expression))
    }
}
