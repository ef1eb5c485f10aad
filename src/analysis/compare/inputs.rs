//! What differs in the user's own code, data and packages.

use std::collections::{BTreeMap, BTreeSet};

use crate::recording::Inputs;

const MAX_NAMED: usize = 8;

/// "a, b and 3 more".
pub fn listed(names: &[String]) -> String {
    let (named, more) = names.split_at(names.len().min(MAX_NAMED));
    named.join(", ") + &if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) }
}

fn differing(sides: [&BTreeMap<String, String>; 2]) -> impl Iterator<Item = (&String, [Option<&String>; 2])> {
    let names: BTreeSet<_> = sides.iter().flat_map(|side| side.keys()).collect();
    names.into_iter().map(move |name| (name, sides.map(|side| side.get(name)))).filter(|(_, [base, new])| base != new)
}

/// In clauses. None for a base from before inputs were recorded.
pub fn changes(base: &Inputs, new: &Inputs) -> Vec<String> {
    if *base == Inputs::default() {
        return Vec::new();
    }
    let revision = base.revision.as_ref().zip(new.revision.as_ref()).filter(|(base, new)| base.commit != new.commit);
    let file = |(name, sides): (&String, [Option<_>; 2])| match sides {
        [None, _] => format!("{name} (new)"),
        [_, None] => format!("{name} (no longer)"),
        _ => name.clone(),
    };
    let package = |(name, sides): (&String, [Option<&String>; 2])| {
        let [base, new] = sides.map(|side| side.map_or("none", |version| version.split(' ').next().unwrap_or(version)));
        if base == new { format!("{name} (its files)") } else { format!("{name} {base} → {new}") }
    };
    let files = Vec::from_iter(differing([&base.files, &new.files]).map(file));
    let packages = Vec::from_iter(differing([&base.packages, &new.packages]).map(package));
    let all = [
        revision.map(|(base, new)| format!("the revision, {} → {}", base.short(), new.short())),
        (!files.is_empty()).then(|| format!("files that it loads: {}", listed(&files))),
        (!packages.is_empty()).then(|| format!("Python packages: {}", listed(&packages))),
    ];
    all.into_iter().flatten().collect()
}
