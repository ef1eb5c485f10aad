//! `torchleak export`.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::CommandResult;
use super::flags::device;
use crate::libtorch::PINNED_VERSION;
use crate::model::{Exit, Placement, Verdict};
use crate::record::scenario::{Choices, Invalid, Plan};
use crate::report::export::{self, MAX_ITERATIONS};
use crate::scenario::select::select;
use crate::scenario::{self, Engine, Expectation, Overrides, Scenario, Setting, Variant};
use crate::util::terminal::{self, printable};
use crate::util::units;

#[derive(Args)]
pub struct Export {
    /// A scenario file or a built-in name
    #[arg(value_name = "SCENARIO")]
    scenario: PathBuf,
    /// The variant to export [default: the first that expects a leak, else the first]
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Change one of the scenario's params. May be repeated
    #[arg(long = "set", value_name = "PARAM=VALUE")]
    settings: Vec<Setting>,
    /// Have the script run exactly this many iterations
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    iterations: Option<u64>,
    /// Where the script runs, unless the scenario says "cpu": cpu or cuda[:N] [default: on the first GPU, if it finds one]
    #[arg(long, value_parser = device)]
    device: Option<Placement>,
}

impl Export {
    pub fn execute(self) -> CommandResult {
        if self.scenario.is_dir() {
            let folder = self.scenario.display();
            return Err(Invalid::Flags(anyhow!("{folder} is a folder; `export` takes one scenario")).into());
        }
        let selected = select(&[self.scenario]).map_err(Invalid::Flags)?;
        let invalid = |diagnostic| Invalid::Scenarios(vec![(selected[0].source.clone(), diagnostic)]);
        let scenario = scenario::parse(&selected[0].source).map_err(invalid)?;
        let name = self.variant.clone().unwrap_or_else(|| usual_variant(&scenario).name.clone());
        let overrides = Overrides {
            engine: Some(Engine::Python),
            settings: self.settings,
            iterations: self.iterations,
            after_exit: false,
        };
        let plan = Plan::for_builds(&selected, &Choices { variants: vec![name], overrides }, &[])?;
        let variant = &plan.cases[0].variant;
        if variant.is_command() {
            return Err(Invalid::Flags(anyhow!("that is a `command`, which already runs without torchleak")).into());
        }
        let script = export::script(&scenario, variant, self.device).map_err(invalid)?;

        if self.variant.is_none() && scenario.variants.len() > 1 {
            terminal::note(printable(&about_choice(&scenario)));
        }
        if variant.iterations.is_none() {
            let most = units::count(MAX_ITERATIONS);
            terminal::note(format!(
                "The scenario does not set `iterations`, so the script runs up to {most}. Pass -n to choose the number."
            ));
        }
        terminal::print(script.strip_suffix('\n').unwrap_or(&script));
        Ok(Exit::Clean)
    }
}

/// A script goes into a bug report, so it should show the leak.
fn usual_variant(scenario: &Scenario) -> &Variant {
    scenario.variants.iter().find(|variant| expects_leak(variant)).unwrap_or(&scenario.variants[0])
}

fn expects_leak(variant: &Variant) -> bool {
    let expected = |placement| Expectation::select(&variant.expectations, PINNED_VERSION, placement);
    [Placement::Cpu, Placement::Cuda(0)]
        .into_iter()
        .filter_map(expected)
        .any(|expectation| expectation.outcome.is_some_and(|outcome| outcome.verdict == Verdict::Leak))
}

fn about_choice(scenario: &Scenario) -> String {
    let chosen = usual_variant(scenario);
    let why = if expects_leak(chosen) { "the first variant that expects a leak" } else { "the first variant" };
    let others = scenario.variants.iter().map(|variant| variant.name.as_str()).filter(|name| *name != chosen.name);
    format!("This is `{}`, {why}; --variant picks another: {}.", chosen.name, Vec::from_iter(others).join(", "))
}
