//! Recognises `return self.NAME(*args, **kwargs)`, which the interpreter runs without making a tuple and a dict.
//! Without this, `nn.Module.__call__` adds 1.7% to the instructions of a small MLP's training step.

use super::ir::{Argument, Arguments, Call, Element, Expr, ExprKind, Home, Stmt, StmtKind, Variable};
use crate::engine::value::Str;

/// `body` is that of a function whose parameters are `self, *args, **kwargs`.
pub fn target(body: &[Stmt]) -> Option<Str> {
    let is_local = |expression: &Expr, wanted: usize| matches!(expression.kind, ExprKind::Variable(Variable { home: Home::Local(slot), .. }, _) if slot == wanted);
    if let [Stmt { kind: StmtKind::Return(Expr { kind: ExprKind::Call(call), .. }), .. }] = body
        && let Call { callee, arguments: Arguments::Unpacked(arguments) } = call
        && let ExprKind::Attribute(object, name) = &callee.kind
        && let [Argument::Positional(Element { value: rest, is_starred: true }), Argument::Keywords(keywords)] =
            &arguments[..]
    {
        return (is_local(object, 0) && is_local(rest, 1) && is_local(keywords, 2)).then(|| name.clone());
    }
    None
}
