//! What a scenario's code names, read without running it: its variables, its modules and its files.

use indexmap::IndexSet;
use ruff_python_ast::AnyNodeRef;
use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, TraversalSignal};

use super::{Code, Variant};

const MAX_PATH_BYTES: usize = 4096;

#[derive(Default)]
struct Names {
    /// How many functions, classes and comprehensions enclose this node.
    depth: usize,
    assigned: IndexSet<String>,
    strings: IndexSet<String>,
    modules: IndexSet<String>,
}

fn has_own_scope(node: AnyNodeRef) -> bool {
    use AnyNodeRef::{
        ExprDictComp, ExprGenerator, ExprLambda, ExprListComp, ExprSetComp, StmtClassDef, StmtFunctionDef,
    };
    matches!(
        node,
        StmtFunctionDef(_)
            | StmtClassDef(_)
            | ExprLambda(_)
            | ExprListComp(_)
            | ExprSetComp(_)
            | ExprDictComp(_)
            | ExprGenerator(_)
    )
}

impl<'a> SourceOrderVisitor<'a> for Names {
    fn enter_node(&mut self, node: AnyNodeRef<'a>) -> TraversalSignal {
        self.depth += usize::from(has_own_scope(node));
        let top = |module: &str| module.split('.').next().unwrap_or_default().to_owned();
        match node {
            AnyNodeRef::ExprName(name) if name.ctx.is_store() && self.depth == 0 => {
                self.assigned.insert(name.id.to_string());
            }
            AnyNodeRef::StmtGlobal(global) => self.assigned.extend(global.names.iter().map(|name| name.to_string())),
            AnyNodeRef::StringLiteral(text) => _ = self.strings.insert(text.as_str().into()),
            AnyNodeRef::StmtImport(import) => self.modules.extend(import.names.iter().map(|alias| top(&alias.name))),
            AnyNodeRef::StmtImportFrom(import) => self.modules.extend(import.module.iter().map(|name| top(name))),
            _ => {}
        }
        TraversalSignal::Traverse
    }

    fn leave_node(&mut self, node: AnyNodeRef<'a>) {
        self.depth -= usize::from(has_own_scope(node));
    }
}

impl Code {
    /// Code that does not parse names nothing. Planning a case refuses it.
    fn names(&self) -> Names {
        let mut names = Names::default();
        names.visit_body(&self.parse().unwrap_or_default());
        names
    }

    /// The global variables that it assigns.
    pub fn assigned(&self) -> IndexSet<String> {
        self.names().assigned
    }
}

impl Variant {
    /// The text in its code, params and command that could be a path.
    pub fn possible_paths(&self) -> IndexSet<String> {
        let mut texts: IndexSet<_> = [&self.setup, &self.step].iter().flat_map(|code| code.names().strings).collect();
        texts.extend(self.params.iter().filter_map(|param| Some(param.value.as_str()?.to_owned())));
        for word in self.command() {
            texts.extend(word.split_once('=').map(|(_, value)| value.to_owned()));
            texts.insert(word);
        }
        texts.retain(|text| !text.trim_matches(['.', '/']).is_empty() && text.len() < MAX_PATH_BYTES);
        texts
    }

    /// The top-level modules that its code imports, or that its command runs with `-m`.
    pub fn modules(&self) -> IndexSet<String> {
        let command = self.command();
        let run = command.windows(2).filter(|pair| pair[0] == "-m").map(|pair| pair[1].replace('.', "/"));
        [&self.setup, &self.step].iter().flat_map(|code| code.names().modules).chain(run).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::scenario::parse;
    use crate::util::Source;

    #[test]
    fn globals_modules_and_paths_are_found_and_locals_are_not() {
        let step = "import a.b\nfrom c.d import e\nx, (y, _) = f('data/w.pt', '.')\nz = [k for k in x]\n\
                    def g():\n  global h\n  local = 1";
        let variant = parse(&Source::new("case".as_ref(), &format!("step = {}", toml::Value::from(step))))
            .unwrap()
            .variants
            .remove(0);
        assert_eq!(Vec::from_iter(variant.step.assigned()), ["x", "y", "_", "z", "h"]);
        assert_eq!(Vec::from_iter(variant.modules()), ["a", "c"]);
        assert_eq!(Vec::from_iter(variant.possible_paths()), ["data/w.pt"]);
    }
}
