//! Lowers expressions.

use std::rc::Rc;

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{self as ast};

use super::ir::{
    Argument, Call, Clause, Collection, Element, Expr, ExprKind, GeneratorCode, Home, Place, Stmt, StmtKind,
};
use super::scope::{CLASS_CELL, Scope, ScopeKind};
use super::{Lowered, Lowering};
use crate::engine::builtins;
use crate::engine::value::{Complex64, Str, Value};

impl Lowering<'_> {
    pub(super) fn expression(&mut self, expression: &ast::Expr) -> Lowered<Expr> {
        let place = self.place(expression);
        let kind = self.nested(expression, |this| this.expression_kind(expression, place))?;
        Ok(self.noted(place, kind))
    }

    pub(super) fn noted(&mut self, place: Place, kind: ExprKind) -> Expr {
        let expression = Expr { place, kind };
        if self.code.is_some() {
            self.usage.note(&expression);
        }
        expression
    }

    fn boxed(&mut self, expression: &ast::Expr) -> Lowered<Box<Expr>> {
        self.expression(expression).map(Box::new)
    }

    fn pair(&mut self, first: &ast::Expr, second: &ast::Expr) -> Lowered<Box<[Expr; 2]>> {
        Ok(Box::new([self.expression(first)?, self.expression(second)?]))
    }

    fn expression_kind(&mut self, expression: &ast::Expr, place: Place) -> Lowered<ExprKind> {
        use ast::Expr as E;
        Ok(match expression {
            E::NoneLiteral(_) => ExprKind::Constant(Value::None),
            E::EllipsisLiteral(_) => ExprKind::Constant(Value::Ellipsis),
            E::BooleanLiteral(e) => ExprKind::Constant(Value::Bool(e.value)),
            E::NumberLiteral(e) => ExprKind::Constant(match &e.value {
                ast::Number::Int(number) => match number.as_i64() {
                    Some(number) => Value::Int(number),
                    None => return self.refuse("an integer of more than 64 bits", e),
                },
                ast::Number::Float(number) => Value::Float(*number),
                ast::Number::Complex { real, imag } => Value::complex(Complex64::new(*real, *imag)),
            }),
            E::StringLiteral(e) => {
                let text = Str::interned(e.value.to_str());
                self.usage.own_attributes.insert(text.clone());
                ExprKind::Constant(Value::Str(text))
            }
            E::FString(e) => ExprKind::Join(self.all(e.value.iter(), |this, part| match part {
                ast::FStringPart::Literal(literal) => Ok(text(&literal.value)),
                ast::FStringPart::FString(part) => this.interpolate(&part.elements),
            })?),
            E::Name(e) => self.name(&e.id, place),
            E::Named(e) => {
                let Some(name) = e.target.as_name_expr() else {
                    return Err(self.error("the left side of `:=` must be a variable name", e));
                };
                let value = self.boxed(&e.value)?;
                ExprKind::Named(self.assigned(&name.id), value)
            }
            E::Attribute(e) => {
                let kind = ExprKind::Attribute(self.boxed(&e.value)?, Str::interned(e.attr.as_str()));
                let is_native = e.value.as_name_expr().is_some_and(|name| matches!(&*name.id, "_aten" | "_native"));
                match is_native && self.code.is_none() {
                    true => ExprKind::Fixed(Default::default(), Box::new(Expr { place, kind })),
                    false => kind,
                }
            }
            E::Subscript(e) => ExprKind::Item(self.pair(&e.value, &e.slice)?),
            E::Slice(e) => ExprKind::Slice(Box::new([
                self.optional(e.lower.as_deref())?,
                self.optional(e.upper.as_deref())?,
                self.optional(e.step.as_deref())?,
            ])),
            E::Call(e) => self.call(e, place)?,
            E::BinOp(e) => ExprKind::Binary(e.op, self.pair(&e.left, &e.right)?),
            E::UnaryOp(e) => ExprKind::Unary(e.op, self.boxed(&e.operand)?),
            E::Compare(e) => {
                let (first, others) = (self.boxed(&e.left)?, self.all(&e.comparators, Self::expression)?);
                ExprKind::Compare(first, e.ops.iter().copied().zip(others).collect())
            }
            E::BoolOp(e) => {
                ExprKind::ShortCircuit { stops_at: e.op.is_or(), operands: self.all(&e.values, Self::expression)? }
            }
            E::If(e) => ExprKind::Conditional(Box::new([
                self.expression(&e.test)?,
                self.expression(&e.body)?,
                self.expression(&e.orelse)?,
            ])),
            E::List(e) => ExprKind::Collection(Collection::List, self.all(&e.elts, Self::element)?),
            E::Tuple(e) => ExprKind::Collection(Collection::Tuple, self.all(&e.elts, Self::element)?),
            E::Set(e) => ExprKind::Collection(Collection::Set, self.all(&e.elts, Self::element)?),
            E::Dict(e) => ExprKind::Dict(self.all(&e.items, |this, item| {
                Ok((item.key.as_ref().map(|key| this.expression(key)).transpose()?, this.expression(&item.value)?))
            })?),
            E::Generator(e) => self.comprehension(None, &e.generators, &[&e.elt])?,
            E::ListComp(e) => self.comprehension(Some(Collection::List), &e.generators, &[&e.elt])?,
            E::SetComp(e) => self.comprehension(Some(Collection::Set), &e.generators, &[&e.elt])?,
            E::DictComp(e) => match &e.key {
                Some(key) => self.comprehension(Some(Collection::Dict), &e.generators, &[key, &e.value])?,
                None => return self.refuse("`**` in a comprehension", e),
            },
            E::Lambda(e) => self.function(
                "<lambda>",
                e.parameters.as_deref(),
                |bindings| bindings.visit_expr(&e.body),
                |this| Ok(vec![Stmt { place, kind: StmtKind::Return(this.expression(&e.body)?) }]),
            )?,
            E::Starred(_) => {
                return Err(self.error("`*` can only unpack inside a call, list, tuple or set", expression));
            }
            E::Yield(_) | E::YieldFrom(_) => return self.refuse("`yield`", expression),
            E::Await(_) => return self.refuse("`await`", expression),
            E::BytesLiteral(_) => return self.refuse("a bytes literal", expression),
            E::TString(_) | E::IpyEscapeCommand(_) => return self.refuse("this expression", expression),
        })
    }

    fn name(&mut self, name: &str, place: Place) -> ExprKind {
        let builtin = || builtins::find(name).map(|value| Box::new(Expr { place, kind: ExprKind::Constant(value) }));
        let variable = self.variable(name);
        let in_class_body = self.scopes.last().is_some_and(|scope| scope.kind == ScopeKind::Class);
        let fallback = match variable.home {
            Home::Global(_) => builtin(),
            Home::Local(_) if in_class_body => {
                Some(Box::new(Expr { place, kind: ExprKind::Variable(self.resolve(name, false), builtin()) }))
            }
            Home::Local(_) => None,
        };
        ExprKind::Variable(variable, fallback)
    }

    fn element(&mut self, element: &ast::Expr) -> Lowered<Element> {
        let starred = element.as_starred_expr().map(|starred| &*starred.value);
        Ok(Element { value: self.expression(starred.unwrap_or(element))?, is_starred: starred.is_some() })
    }

    fn call(&mut self, call: &ast::ExprCall, place: Place) -> Lowered<ExprKind> {
        let callee = self.boxed(&call.func)?;
        let reference = self.usage.callee(&callee);
        let mut arguments =
            self.all(&call.arguments.args, |this, value| this.element(value).map(Argument::Positional))?;
        let mut keywords = Vec::new();
        for keyword in &call.arguments.keywords {
            let value = self.expression(&keyword.value)?;
            arguments.push(match &keyword.arg {
                Some(name) => {
                    let text = Str::interned(name.as_str());
                    self.usage.own_attributes.insert(text.clone());
                    keywords.push((text.clone(), self.place(name)));
                    Argument::Keyword(text, value)
                }
                None => Argument::Keywords(value),
            });
        }
        if let Some(reference) = reference {
            self.usage.note_call(reference, &arguments, keywords, place);
        }
        if arguments.is_empty() && call.func.as_name_expr().is_some_and(|name| name.id == "super") {
            arguments = self.implicit_super_arguments(call)?;
        }
        Ok(ExprKind::Call(Call::new(callee, arguments)))
    }

    /// `super()` is `super(__class__, self)`.
    fn implicit_super_arguments(&mut self, call: &ast::ExprCall) -> Lowered<Vec<Argument>> {
        let method = self.scopes.iter().rfind(|scope| scope.kind == ScopeKind::Function);
        let receiver = method.and_then(|method| method.own.first().cloned());
        let class = self.variable(CLASS_CELL);
        let (Some(receiver), Home::Local(_)) = (receiver, class.home) else {
            return Err(self.error("`super()` can only be used inside a method", call));
        };
        let argument = |variable| {
            let value = Expr { place: Place::default(), kind: ExprKind::Variable(variable, None) };
            Argument::Positional(Element { value, is_starred: false })
        };
        Ok(vec![argument(class), argument(self.variable(&receiver))])
    }

    /// A dict comprehension has two `results`, the key and the value, which become a pair.
    fn comprehension(
        &mut self,
        into: Option<Collection>,
        clauses: &[ast::Comprehension],
        results: &[&ast::Expr],
    ) -> Lowered<ExprKind> {
        if let Some(clause) = clauses.iter().find(|clause| clause.is_async) {
            return self.refuse("`async`", clause);
        }
        let first_items = self.boxed(&clauses[0].iter)?;
        let scope = Scope::new(ScopeKind::Generator, Vec::new(), |bindings| {
            clauses.iter().for_each(|clause| bindings.visit_expr(&clause.target));
        });
        let (scope, (clauses, element)) = self.in_scope(scope, |this| {
            let mut lowered = Vec::new();
            for clause in clauses {
                let items = (!lowered.is_empty()).then(|| this.expression(&clause.iter)).transpose()?;
                let target = this.target(&clause.target)?;
                lowered.push(Clause { target, items, conditions: this.all(&clause.ifs, Self::expression)? });
            }
            let element = match results {
                [result] => this.expression(result)?,
                _ => {
                    let pair = this.all(results, |this, result| this.element(result))?;
                    Expr { place: Place::default(), kind: ExprKind::Collection(Collection::Tuple, pair) }
                }
            };
            Ok((lowered, element))
        })?;
        let code = GeneratorCode { locals: scope.locals(), clauses, element };
        Ok(ExprKind::Comprehension(into, first_items, Rc::new(code)))
    }

    fn interpolate(&mut self, elements: &ast::InterpolatedStringElements) -> Lowered<Expr> {
        let mut parts = Vec::new();
        for element in elements {
            let field = match element {
                ast::InterpolatedStringElement::Literal(literal) => {
                    parts.push(text(&literal.value));
                    continue;
                }
                ast::InterpolatedStringElement::Interpolation(field) => field,
            };
            parts.extend(field.debug_text.iter().map(|echo| text(echo.as_str())));
            let is_bare_echo = field.debug_text.is_some() && field.conversion.is_none() && field.format_spec.is_none();
            let kind = ExprKind::Format {
                value: self.boxed(&field.expression)?,
                as_repr: field.conversion.is_repr() || is_bare_echo,
                spec: field
                    .format_spec
                    .as_ref()
                    .map(|spec| self.interpolate(&spec.elements).map(Box::new))
                    .transpose()?,
            };
            parts.push(Expr { place: self.place(field), kind });
        }
        Ok(Expr { place: Place::default(), kind: ExprKind::Join(parts) })
    }
}

fn text(text: &str) -> Expr {
    Expr { place: Place::default(), kind: ExprKind::Constant(Value::text(text)) }
}
