//! The names that exist in any supported PyTorch version, available without loading one. They distinguish a typo, which
//! is an error, from a feature that only this libtorch or this engine lacks.
//! `scripts/catalogue.py` writes both lists.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

type Table = FxHashMap<&'static str, &'static str>;

/// For each operator, its maximum number of positional arguments, followed by its keywords.
static OPERATORS: LazyLock<Table> = LazyLock::new(|| table(include_str!("catalogue/operators.txt")));
/// Each module or class, with its public names.
static PYTHON_NAMES: LazyLock<Table> = LazyLock::new(|| table(include_str!("catalogue/python_names.txt")));

fn table(text: &'static str) -> Table {
    text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' ')).collect()
}

/// Whether the operator uses files, processes or the network, which scenarios may not do.
pub fn does_io(operator: &str) -> bool {
    ["from_file", "save", "load", "open", "close", "_print"].contains(&operator)
}

pub fn python_names(owner: &str) -> Option<impl Iterator<Item = &'static str> + use<>> {
    PYTHON_NAMES.get(owner).map(|names| names.split(' '))
}

pub struct Signature {
    pub max_positional: usize,
    pub keywords: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub struct Catalogue {
    /// Operators that are not in the list but exist in a build in use, such as a nightly.
    unlisted: Vec<String>,
}

impl Catalogue {
    /// `declarations` is a build's `RegistrationDeclarations.h`.
    pub fn include(&mut self, declarations: &str) {
        let names = declarations.split("\"aten::").skip(1).filter_map(|rest| rest.split(['(', '.']).next());
        self.unlisted.extend(names.filter(|name| !OPERATORS.contains_key(name)).map(String::from));
    }

    pub fn has_operator(&self, name: &str) -> bool {
        OPERATORS.contains_key(name) || self.unlisted.iter().any(|unlisted| unlisted == name)
    }

    pub fn operator_names(&self) -> impl Iterator<Item = &str> {
        OPERATORS.keys().copied().chain(self.unlisted.iter().map(String::as_str))
    }

    /// The union of what the overloads of all listed versions accept.
    pub fn signature(&self, name: &str) -> Option<Signature> {
        let mut words = OPERATORS.get(name)?.split(' ');
        Some(Signature { max_positional: words.next()?.parse().unwrap_or(usize::MAX), keywords: words.collect() })
    }
}
