//! A module uses only the layers below its own. `docs/architecture.md` says what each one holds.

use std::fs;
use std::path::Path;

/// Lowest first.
const LAYERS: [&[&str]; 10] = [
    &["util"],
    &["model"],
    &["scenario", "libtorch"],
    &["native", "recording"],
    &["engine", "judge"],
    &["worker", "record::scenario", "record::program", "record::log"],
    &["workload"],
    &["analysis"],
    &["report"],
    &["cli", "bench", "verdict"],
];

fn part_of(path: &str) -> Option<(usize, &'static str)> {
    let is_in = |part: &&&str| format!("{path}::").starts_with(&format!("{part}::"));
    LAYERS.iter().enumerate().find_map(|(layer, parts)| Some((layer, *parts.iter().find(is_in)?)))
}

/// The paths in `text` that `module` may not use, from the crate's root.
fn forbidden(module: &str, text: &str) -> Vec<String> {
    let (own_layer, own) = part_of(module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
    let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
    let mut inline_depth = 0;
    let mut found = Vec::new();
    for line in code {
        inline_depth += usize::from(line.starts_with("mod ") && line.ends_with('{'));
        inline_depth *= usize::from(line != "}");
        for path in line.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)) {
            let (ups, rest) = (path.matches("super::").count(), path.trim_start_matches("super::"));
            let parents = Vec::from_iter(module.split("::"));
            let absolute = match path.strip_prefix("crate::") {
                Some(absolute) => absolute.to_owned(),
                None if ups > inline_depth => {
                    [&parents[..parents.len() + inline_depth - ups], &[rest]].concat().join("::")
                }
                None => continue,
            };
            // `crate::{a, b}` names no part here, so it is refused rather than passed unread.
            let is_allowed = part_of(&absolute)
                .is_some_and(|(layer, part)| (part == own || layer < own_layer) && (own, part) != ("judge", "native"));
            found.extend((!is_allowed).then_some(absolute));
        }
    }
    found
}

#[test]
fn no_module_uses_its_own_layer_or_a_higher_one() {
    let (root, mut checked, mut faults) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), 0, Vec::new());
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        let Some(name) = path.strip_prefix(&root).unwrap().to_str().unwrap().strip_suffix(".rs") else { continue };
        if !["lib", "main", "record/mod"].contains(&name) {
            let module = name.trim_end_matches("/mod").replace('/', "::");
            let uses = forbidden(&module, &fs::read_to_string(&path).unwrap());
            faults.extend(uses.iter().map(|path| format!("src/{name}.rs uses `crate::{path}`")));
            checked += 1;
        }
    }
    assert!(checked > 100 && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn an_import_that_goes_upward_or_sideways_is_found_however_it_is_spelled() {
    assert_eq!(forbidden("judge::exit", "use crate::model::Exit;\nuse super::summary;\n// crate::report"), [""; 0]);
    assert_eq!(forbidden("judge::exit", "let x = crate::report::render(y);"), ["report::render"]);
    assert_eq!(forbidden("judge::exit", "use super::super::engine::Session;"), ["engine::Session"]);
    assert_eq!(forbidden("judge", "use crate::native::ring;"), ["native::ring"]);
    assert_eq!(forbidden("record::log", "use super::program::Watcher;"), ["record::program::Watcher"]);
    assert_eq!(forbidden("record::log", "mod tests {\n    use super::*;\n}\nuse crate::{cli, util};"), [""]);
}
