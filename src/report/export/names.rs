//! Which names a scenario may use or rebind. A false positive only adds a line to the script.

use std::collections::HashSet;

use unicode_normalization::UnicodeNormalization;

use super::snippet::Snippet;
use crate::scenario::Param;

/// With these, code reaches variables that it does not name.
const REFLECTION: [&str; 5] = ["eval", "exec", "globals", "locals", "vars"];

pub struct Names {
    variables: HashSet<String>,
    /// The names that appear other than in a call, so may be assigned to.
    bindable: HashSet<String>,
    reflects: bool,
    has_star_import: bool,
}

impl Names {
    pub fn of(snippets: &[&Snippet], params: &[Param]) -> Names {
        // Python compares names in this normal form.
        let variables: HashSet<String> =
            snippets.iter().flat_map(|snippet| snippet.variables()).map(|name| name.nfkc().collect()).collect();
        let mut bindable: HashSet<_> = params.iter().map(|param| param.name.clone()).collect();
        for snippet in snippets {
            let (text, mut previous) = (String::from_iter(snippet.text.nfkc()), "");
            for piece in text.split_inclusive(|c: char| !is_in_name(c)) {
                let word = piece.trim_end_matches(|c: char| !is_in_name(c));
                if !piece.ends_with('(') || ["def", "class"].contains(&previous) {
                    bindable.insert(word.into());
                }
                previous = if word.is_empty() { previous } else { word };
            }
        }
        let reflects = REFLECTION.iter().any(|name| variables.contains(*name));
        Names {
            variables,
            bindable,
            reflects,
            has_star_import: snippets.iter().any(|snippet| snippet.has_star_import()),
        }
    }

    pub fn may_use(&self, name: &str) -> bool {
        self.reflects || self.variables.contains(name)
    }

    pub fn may_rebind(&self, name: &str) -> bool {
        self.reflects || self.has_star_import || self.bindable.contains(name)
    }

    /// `name`, with enough underscores to differ from the scenario's names.
    pub fn unused(&self, name: &str) -> String {
        let mut name = name.to_owned();
        while self.variables.contains(&name) || self.bindable.contains(&name) {
            name.push('_');
        }
        name
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
