//! The operators of the builds, from their own headers, and which of them a sweep takes.

use anyhow::{Context, Result, bail};
use glob::Pattern;
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

use super::recipes::RECIPES;
use super::trial::stem;
use crate::engine::{Parameter, Schema, does_io};
use crate::libtorch::Libtorch;
use crate::recording::Shard;
use crate::util::diagnostic::did_you_mean;
use crate::util::files::digest;

/// The kernels of one backend are no more meant to be called by name than those with an underscore.
const PRIVATE: [&str; 5] = ["_", "mkldnn_", "fbgemm_", "cudnn_", "miopen_"];

pub struct Operator {
    /// Such as `aten::add`.
    pub name: String,
    /// Each with the first of the builds that has it.
    pub overloads: Vec<(Schema, usize)>,
}

/// `--ops`. Without any, it takes all.
#[derive(Clone, Default)]
pub struct Globs(pub Vec<Pattern>);

#[derive(Deserialize)]
struct Declaration {
    schema: String,
}

pub fn of_builds(builds: &[&Libtorch]) -> Result<Vec<Operator>> {
    let mut all = IndexMap::<String, Vec<(Schema, usize)>>::new();
    for (side, build) in builds.iter().enumerate() {
        let header = build.operator_declarations();
        let header = header.with_context(|| format!("{} lacks the header that lists its operators", build.name))?;
        let declared = header.lines().filter_map(|line| serde_json::from_str(line.split_once("; // ")?.1).ok());
        for schema in declared.filter_map(|declared: Declaration| Schema::parse(&declared.schema)) {
            let overloads = all.entry(schema.name.split('.').next().unwrap_or_default().into()).or_default();
            if overloads.iter().all(|(known, _)| known.name != schema.name) {
                overloads.push((schema, side));
            }
        }
    }
    Ok(all.into_iter().map(|(name, overloads)| Operator { name, overloads }).collect())
}

impl Operator {
    /// `out=` runs the same kernel, and named tensors need other inputs.
    pub fn usable(&self) -> impl Iterator<Item = &(Schema, usize)> {
        let is_usable = |(schema, _): &&(Schema, usize)| {
            !schema.parameters.iter().any(Parameter::is_out) && !schema.signature.contains("Dimname")
        };
        self.overloads.iter().filter(is_usable)
    }

    /// Private operators do not check their inputs, so a guess may read any memory, and seem to show anything.
    pub fn why_left_out(&self, globs: &Globs) -> Option<&'static str> {
        let name = self.name.trim_start_matches("aten::");
        let is_asked_for = globs.0.iter().any(|glob| glob.as_str().trim_start_matches("aten::") == name);
        let is_private = PRIVATE.iter().any(|start| name.starts_with(start));
        match () {
            _ if does_io(name) => Some("it reads or writes files"),
            _ if self.usable().next().is_none() => Some("it takes only named tensors, or `out=`"),
            _ if is_asked_for => None,
            _ if name.contains("backward") => {
                Some("it is a backward kernel, which runs in its operator's backward mode")
            }
            _ if is_private && !RECIPES.names(name) => {
                Some("it is private, and runs only within the operators that call it")
            }
            _ => None,
        }
    }
}

impl Globs {
    pub fn take(&self, op: &str) -> bool {
        let matches = |glob: &Pattern| glob.matches(op) || glob.matches(op.trim_start_matches("aten::"));
        self.0.is_empty() || self.0.iter().any(matches)
    }

    /// A slip of the pen must not pass for a clean sweep.
    pub fn check(&self, names: &[&str], whose: &str) -> Result<()> {
        let is_idle = |glob: &&Pattern| !names.iter().any(|name| Globs(vec![(*glob).clone()]).take(name));
        let Some(glob) = self.0.iter().find(is_idle) else { return Ok(()) };
        let plain = |name: &str| name.trim_start_matches("aten::").to_owned();
        let help = did_you_mean(&plain(glob.as_str()), names.iter().map(|name| plain(name)));
        bail!("--ops {glob} matches no operator of {whose}{}", help.map(|help| format!("; {help}")).unwrap_or_default())
    }
}

/// The forms of one operator stay together, so that their findings can be grouped. Otherwise the order is shuffled,
/// since slow operators have similar names.
pub fn of_shard<T>(mut all: Vec<T>, name: fn(&T) -> &str, shard: Shard) -> Vec<T> {
    all.sort_by_cached_key(|one| (digest(&stem(name(one))), name(one).to_owned()));
    let stems = IndexSet::<String>::from_iter(all.iter().map(|one| stem(name(one)).into()));
    let range = shard.range(stems.len());
    all.retain(|one| stems.get_index_of(stem(name(one))).is_some_and(|at| range.contains(&at)));
    all
}
