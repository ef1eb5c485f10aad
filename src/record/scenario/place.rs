//! Where a case runs: its folder, the folders that it imports from, and its environment.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::scenario::Variant;
use crate::util::Source;

/// All paths are absolute.
#[derive(Clone, Default)]
pub struct Place {
    pub folder: PathBuf,
    /// For the python engine. As for a script, its own folder; and the current one, for `reduce` and a manifest.
    pub imports: Vec<PathBuf>,
    /// They come on top of our own.
    pub variables: IndexMap<String, OsString>,
    /// A path of its code's that leads somewhere only from the current folder, which is therefore `folder`.
    pub found_only_here: Option<String>,
}

impl Place {
    pub fn of(source: &Source, variant: &Variant) -> Place {
        let (here, file) = (env::current_dir().unwrap_or_default(), Path::new(&source.path));
        let own = file.is_file().then(|| here.join(file).parent()?.canonicalize().ok()).flatten();
        let own = own.unwrap_or(here.clone());
        let mut variables = IndexMap::from_iter(variant.env().into_iter().map(|(name, value)| (name, value.into())));
        let given = variables.get("PYTHONPATH").map(|list: &OsString| (list.clone(), &own));
        let list = given.or(env::var_os("PYTHONPATH").map(|list| (list, &here))).filter(|(list, _)| !list.is_empty());
        if let Some((list, from)) = list {
            let folders = env::split_paths(&list).map(|folder| from.join(folder));
            let absolute = env::join_paths(folders.map(|folder| folder.canonicalize().unwrap_or(folder)));
            variables.insert("PYTHONPATH".into(), absolute.unwrap_or(list));
        }

        // Scenarios that were written for paths relative to the current folder must keep working.
        let paths = if variant.is_command() || own == here { Default::default() } else { variant.possible_paths() };
        let only_in = |one: &Path, other: &Path| {
            paths.iter().find(|path| one.join(path).exists() && !other.join(path).exists()).cloned()
        };
        let found_only_here = only_in(&here, &own).filter(|_| only_in(&own, &here).is_none());
        let folder = if found_only_here.is_some() { here.clone() } else { own.clone() };
        Place { folder, imports: vec![own, here], variables, found_only_here }
    }
}
