//! `torchleak bisect`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;

use super::flags::{MeasureFlags, own_executable, percentage};
use super::{CommandResult, despite, show};
use crate::analysis::bisect::{Bisection, Bisector, Question, Row};
use crate::analysis::compare::Metric;
use crate::libtorch::{Cache, Spec};
use crate::record::scenario::Invalid;
use crate::recording::claim_folder;
use crate::report::show_probe;
use crate::util::files::{write_json, write_text};
use crate::util::system::Machine;
use crate::util::terminal;

const REPORT_FILE: &str = "bisect.md";

#[derive(Args)]
#[command(mut_arg("given", |torch| torch.hide(true)))]
pub struct Bisect {
    /// A scenario file or a built-in name. Each of its variants is searched, unless --variant names one
    #[arg(value_name = "SCENARIO")]
    scenario: PathBuf,
    /// A build that does not show the fault. It may be newer than the bad one, to find a fix
    #[arg(long, value_name = "SPEC")]
    good: Option<Spec>,
    /// A build that shows it
    #[arg(long, value_name = "SPEC")]
    bad: Option<Spec>,
    /// Search these builds, oldest first, in place of the releases. The first is good and the last bad, unless --good and --bad say otherwise
    #[arg(long, value_name = "SPEC", num_args = 1..)]
    builds: Vec<Spec>,
    /// What makes a build bad
    #[arg(long, value_enum, default_value = "leak")]
    metric: Metric,
    /// The difference in time or peak that counts
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = percentage)]
    threshold: f64,
    /// Measure every build from the one to the other, and report every boundary
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    flags: MeasureFlags,
}

impl Bisect {
    pub fn execute(self) -> CommandResult {
        let machine = Machine::describe()?;
        self.flags.refuse_what_cannot_run()?;
        if !self.flags.torch.given.is_empty() {
            let refusal = anyhow!("`bisect` takes --good and --bad, or a list of --builds, and no --torch");
            return Err(Invalid::Flags(refusal).into());
        }
        let given: Vec<_> = self.good.iter().chain(&self.bad).chain(&self.builds).cloned().collect();
        let cases = self.flags.plan_one(&self.scenario, "bisect", &given)?.cases;
        let Row { builds: row, runs_backwards } = self.row(&Cache::locate()?).map_err(Invalid::Flags)?;
        let question = Question {
            row,
            runs_backwards,
            cases,
            metric: self.metric,
            threshold: self.threshold,
            measures_all: self.all,
            device: self.flags.device,
            limits: self.flags.limits(&machine),
            machine,
            executable: own_executable()?,
        };

        let mut bisector = Bisector::new(&question, show_probe)?;
        bisector.run();
        let report = bisector.found.markdown(&question.cases, &question.machine, &command_line());
        // The folder is claimed last, so that an interrupted try leaves it free for the one that resumes.
        let saved = self.save(&mut bisector.found, &report);
        show(self.flags.json, &bisector.found, || &report)?;
        Ok(match saved {
            Ok(path) => {
                terminal::note(format!("Report: {}", terminal::printable(&path)));
                bisector.finish().exit()
            }
            Err(error) => despite(Err(error), bisector.found.exit()),
        })
    }

    fn row(&self, cache: &Cache) -> Result<Row> {
        match (&self.good, &self.bad) {
            _ if !self.builds.is_empty() => Row::of_list(&self.builds, self.good.as_ref(), self.bad.as_ref()),
            (Some(good), Some(bad)) => Row::of_releases(cache, good, bad),
            _ => Err(anyhow!("`bisect` needs --good and --bad, or a list of --builds")),
        }
    }

    fn save(&self, found: &mut Bisection, report: &str) -> Result<String> {
        let path = claim_folder(self.flags.out.as_deref(), REPORT_FILE)?.join(REPORT_FILE);
        write_text(&path, report)?;
        found.report = Some(path.display().to_string());
        write_json(&path.with_extension("json"), found)?;
        Ok(path.display().to_string())
    }
}

/// As it was typed, less the flags that only say where the output goes.
fn command_line() -> String {
    let mut words = vec!["torchleak".to_owned()];
    let mut arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = arguments.next() {
        if word == "--out" {
            arguments.next();
        } else if word != "--json" && !word.starts_with("--out=") {
            words.push(word);
        }
    }
    shlex::try_join(words.iter().map(String::as_str)).expect("an argument holds no NUL")
}
