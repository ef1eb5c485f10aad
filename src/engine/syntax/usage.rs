//! Records the names that a scenario uses while it is lowered, so that they can be checked before it runs.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ir::{Argument, Expr, ExprKind, Home, Place};
use crate::engine::value::Str;

#[derive(Default)]
pub struct Usage {
    /// In the order of the code.
    pub references: Vec<Reference>,
    /// How often each global is assigned, by any means.
    pub assignments: FxHashMap<Str, usize>,
    /// The globals that an `import` binds, with each dotted path that they were bound to.
    pub imports: FxHashMap<Str, Vec<String>>,
    pub star_imports: Vec<String>,
    /// Every name that could be an attribute of the scenario's own objects.
    pub own_attributes: FxHashSet<Str>,
    /// A class defines `__getattr__`, so any attribute name may be valid.
    pub has_dynamic_attributes: bool,
}

/// A dotted name such as `root.a.b`, with its call if it is called.
pub struct Reference {
    pub root: Root,
    pub root_place: Place,
    /// Spans from the root to the last attribute.
    place: Place,
    pub path: Vec<(Str, Place)>,
    pub call: Option<CallShape>,
}

pub enum Root {
    Global(Str),
    Module(String),
    /// A local variable, or the result of a computation.
    Unknown,
}

pub struct CallShape {
    /// The number of positional arguments, not counting those unpacked by `*`.
    pub positional: usize,
    pub keywords: Vec<(Str, Place)>,
    /// The call has no `*` or `**`, so all its arguments are known.
    pub is_complete: bool,
    pub place: Place,
}

impl Usage {
    /// Notes a name or attribute that was just lowered. `a.b.c` ends as one reference.
    pub fn note(&mut self, expression: &Expr) {
        let place = expression.place;
        let root = match &expression.kind {
            ExprKind::Variable(variable, _) if matches!(variable.home, Home::Global(_)) => {
                Root::Global(variable.name.clone())
            }
            ExprKind::Import(name) => Root::Module(name.clone()),
            ExprKind::Attribute(object, name) => {
                if !self.ends_with(object) {
                    self.begin_reference(Root::Unknown, object.place);
                }
                let name_place = Place { start: place.end.saturating_sub(name.len() as u32), ..place };
                if let Some(reference) = self.references.last_mut() {
                    reference.path.push((name.clone(), name_place));
                    reference.place = place;
                }
                return;
            }
            _ => return,
        };
        self.begin_reference(root, place);
    }

    fn begin_reference(&mut self, root: Root, place: Place) {
        self.references.push(Reference { root, root_place: place, place, path: Vec::new(), call: None });
    }

    pub fn reads_global(&self, name: &str) -> bool {
        self.references.iter().any(|reference| matches!(&reference.root, Root::Global(global) if &**global == name))
    }

    fn ends_with(&self, expression: &Expr) -> bool {
        let is_reference =
            matches!(expression.kind, ExprKind::Variable(..) | ExprKind::Attribute(..) | ExprKind::Import(_));
        is_reference && self.references.last().is_some_and(|last| last.place.span() == expression.place.span())
    }

    /// If the expression that was just lowered is a reference, returns its index.
    pub fn callee(&self, callee: &Expr) -> Option<usize> {
        self.ends_with(callee).then(|| self.references.len() - 1)
    }

    pub fn note_call(&mut self, callee: usize, arguments: &[Argument], keywords: Vec<(Str, Place)>, place: Place) {
        let is_plain = |argument: &&Argument| matches!(argument, Argument::Positional(element) if !element.is_starred);
        let positional = arguments.iter().filter(is_plain).count();
        let is_complete = positional + keywords.len() == arguments.len();
        self.references[callee].call = Some(CallShape { positional, keywords, is_complete, place });
    }
}
