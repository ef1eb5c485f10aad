//! `torchleak check`.

use std::path::PathBuf;

use clap::Args;

use super::CommandResult;
use super::flags::TorchFlag;
use crate::model::Exit;
use crate::record::scenario::{Choices, Invalid, Plan};
use crate::scenario::select::select;
use crate::scenario::{Engine, Overrides};
use crate::util::terminal::{self, DOUBTFUL, GOOD, printable};

#[derive(Args)]
pub struct Check {
    /// Scenario files, folders of them, or built-in names [default: the five reported cases]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    torch: TorchFlag,
    /// The engine to check them for. For python, only keys and syntax can be checked [default: libtorch]
    #[arg(long, value_enum)]
    engine: Option<Engine>,
}

impl Check {
    pub fn execute(self) -> CommandResult {
        let selected = select(&self.scenarios).map_err(Invalid::Flags)?;
        let overrides = Overrides { engine: self.engine, ..Overrides::default() };
        let plan = Plan::new(&selected, &Choices { overrides, ..Choices::default() }, &self.torch.specs()?)?;
        for cases in plan.cases.chunk_by(|a, b| a.scenario.source.name == b.scenario.source.name) {
            let source = &cases[0].scenario.source;
            let variants = if cases.len() == 1 { "1 variant".into() } else { format!("{} variants", cases.len()) };
            terminal::print(match cases.iter().find_map(|case| case.refusal.as_ref()) {
                Some(refusal) => format!("{DOUBTFUL}skip{DOUBTFUL:#}  {}", printable(&refusal.one_line(source))),
                None => format!("{GOOD}ok{GOOD:#}    {} ({variants})", printable(&source.path)),
            });
        }
        Ok(Exit::Clean)
    }
}
