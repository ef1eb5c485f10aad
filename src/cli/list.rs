//! `torchleak list`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{CommandResult, print_json};
use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::recording::FORMAT;
use crate::scenario::select::{built_in, select};
use crate::scenario::{self, Scenario};
use crate::util::Source;
use crate::util::terminal::{self, BOLD, printable};

#[derive(Args)]
pub struct List {
    /// Scenario files, folders of them, or built-in names [default: all that are built in]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn execute(self) -> CommandResult {
        let selected =
            if self.scenarios.is_empty() { built_in() } else { select(&self.scenarios).map_err(Invalid::Flags)? };
        let parse = |source: &Source| {
            scenario::parse(source).map_err(|error| Invalid::Scenarios(vec![(source.clone(), error)]))
        };
        let scenarios = selected.iter().map(|selected| parse(&selected.source)).collect::<Result<Vec<_>, _>>()?;
        if self.json {
            let entry = |s: &Scenario| json!({"name": s.source.name, "title": s.title, "path": s.source.path, "variants": variant_names(s)});
            print_json(&json!({"format": FORMAT, "scenarios": scenarios.iter().map(entry).collect::<Vec<_>>()}))?;
        } else {
            scenarios.iter().map(describe).for_each(terminal::print);
        }
        Ok(Exit::Clean)
    }
}

fn variant_names(scenario: &Scenario) -> Vec<&str> {
    scenario.variants.iter().map(|variant| variant.name.as_str()).collect()
}

fn describe(scenario: &Scenario) -> String {
    let title = scenario.title.as_ref().map(|title| format!(": {}", printable(title)));
    let mut text = format!("{BOLD}{}{BOLD:#}{}", printable(&scenario.source.name), title.unwrap_or_default());
    if variant_names(scenario) != ["default"] {
        text += &format!("\n  variants: {}", printable(&variant_names(scenario).join(", ")));
    }
    let params = scenario.variants[0].params.iter().map(|param| param.name.as_str()).collect::<Vec<_>>();
    if !params.is_empty() {
        text += &format!("\n  params: {}", params.join(", "));
    }
    text
}
