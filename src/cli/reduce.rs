//! `torchleak reduce`.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;
use serde_json::json;

use super::flags::{MeasureFlags, Workload};
use super::{CommandResult, Failure, despite, print_json};
use crate::analysis::reduce::{Reducer, Reduction, Trial};
use crate::judge::CaseSummary;
use crate::model::{Exit, Verdict};
use crate::record::scenario::Invalid;
use crate::recording::{FORMAT, claim_folder, safe_name};
use crate::util::files::write_text;
use crate::util::system::Machine;
use crate::util::terminal::{self, BOLD, printable};
use crate::util::{interrupt, units};
use crate::workload::Testbed;

const HEADINGS: &str = "line  outcome  without it                     statement";

#[derive(Args)]
pub struct Reduce {
    /// A scenario file or a built-in name. Without --variant, its first variant that leaks is reduced
    #[arg(value_name = "SCENARIO")]
    scenario: PathBuf,
    #[command(flatten)]
    flags: MeasureFlags,
}

impl Reduce {
    pub fn execute(self) -> CommandResult {
        let (machine, specs) = (Machine::describe()?, self.flags.torch.specs()?);
        self.flags.refuse_what_cannot_run()?;
        let workload = Workload { scenarios: vec![self.scenario.clone()], command: Vec::new() };
        let cases = self.flags.plan_one(&workload, "reduce", &specs)?;
        if cases.iter().any(|case| case.variant.is_command()) {
            return Err(Invalid::Flags(anyhow!(
                "`reduce` takes statements out of `setup` and `step`, and a command has neither"
            ))
            .into());
        }
        let Ok([target]) = <[_; 1]>::try_from(self.flags.targets(&cases)?) else {
            return Err(Invalid::Flags(anyhow!("`reduce` takes one --torch, and at most one --rev")).into());
        };
        let mut testbed = Testbed::new(target, &self.flags.rig()?);
        let all = cases.iter().map(|case| testbed.prepare(case)).collect::<anyhow::Result<Vec<_>>>()?;

        interrupt::defer().context("cannot handle signals")?;
        let mut refusals = Vec::new();
        for ready in &all {
            let (case, reducer) =
                (&ready.case, Reducer { ready, machine: &machine, limits: self.flags.limits(&machine) });
            let name = printable(&case.name());
            let progress = terminal::spinner(format!("Measuring {name}"));
            let baseline = reducer.measure(case, reducer.limits);
            let mut trials = Vec::new();
            let heed_signal = |trials: &[Trial]| {
                if let Some(signal) = interrupt::received() {
                    progress.finish_and_clear();
                    show_unfinished(signal, trials);
                    interrupt::obey();
                }
            };
            heed_signal(&trials);
            let reduction = reducer.reduce(case, &baseline, |trial| {
                // The trial that a signal cut short says nothing.
                heed_signal(&trials);
                trials.push(trial.clone());
                progress.set_message(format!("Reducing {name}: line {}", trial.line));
            });
            if reduction.is_none() {
                heed_signal(&trials);
            }
            drop(progress);
            match reduction {
                Some(reduction) => return self.finish(&baseline.0, reduction),
                None if baseline.0.exit() == Some(Exit::BadInput) => {
                    return Err(Invalid::Flags(anyhow!(why_not(&baseline.0))).into());
                }
                None => refusals.push(format!("  {name}: {}", why_not(&baseline.0))),
            }
        }
        Err(Failure::NoAnswer(anyhow!("there is no leak to reduce\n{}", refusals.join("\n"))))
    }

    fn finish(&self, baseline: &CaseSummary, reduction: Reduction) -> CommandResult {
        let name = format!("{}-reduced.toml", safe_name(&baseline.scenario));
        let saved = claim_folder(self.flags.out.as_deref(), &name).and_then(|folder| {
            let path = folder.join(&name);
            write_text(&path, &reduction.text).map(|()| path.display().to_string())
        });
        let (path, saved) = (saved.as_ref().ok().cloned(), saved.map(drop));
        if self.flags.json {
            print_json(&json!({
                "format": FORMAT,
                "scenario": baseline.scenario,
                "variant": baseline.variant,
                "torch": baseline.torch,
                "device": baseline.device,
                "reduced": path,
                "statements_before": reduction.statements_before,
                "statements_after": reduction.statements_after,
                "removals": reduction.removals,
            }))?;
            return Ok(despite(saved, Exit::Clean));
        }
        let rate = units::bytes(baseline.memory.trend().rate.unwrap_or(0.0));
        let case = printable(&format!("{}/{}", baseline.scenario, baseline.variant));
        terminal::print(format!("{case} leaks {rate} per iteration (device: {}).\n", baseline.device));
        terminal::print(format!("{BOLD}{HEADINGS}{BOLD:#}"));
        let mut removals = reduction.removals;
        // That a block's head is needed goes without saying where the block is.
        removals.retain(|trial| trial.removed || !trial.keeps_body);
        removals.sort_by_key(|trial| !trial.removed);
        removals.iter().map(row).for_each(terminal::print);
        let text: Vec<_> = reduction.text.lines().map(|line| printable(&line.replace('\t', "    "))).collect();
        terminal::print(format!(
            "\n{} of {} statements remain{}:\n\n{}",
            reduction.statements_after,
            reduction.statements_before,
            path.map(|path| format!(", in {}", printable(&path))).unwrap_or_default(),
            text.join("\n")
        ));
        Ok(despite(saved, Exit::Clean))
    }
}

/// What the trials have found, so that the user can take those lines out and start from there.
fn show_unfinished(signal: &str, trials: &[Trial]) {
    let rows: indexmap::IndexSet<_> = trials.iter().filter(|trial| trial.removed).map(row).collect();
    if rows.is_empty() {
        return terminal::note(format!("Interrupted by {signal}, before any statement was removed."));
    }
    terminal::note(format!("Interrupted by {signal}. So far, the leak stayed without these statements:\n"));
    terminal::note(format!("{BOLD}{HEADINGS}{BOLD:#}"));
    rows.iter().for_each(terminal::note);
}

fn why_not(case: &CaseSummary) -> String {
    match (&case.reason, case.memory.verdict) {
        (Some(reason), _) => reason.clone(),
        (None, Some(Verdict::Leak)) => "it leaks, but not in the same way twice".into(),
        (None, verdict) => verdict.map_or("no verdict", Verdict::name).into(),
    }
}

fn row(trial: &Trial) -> String {
    let effect = match (trial.verdict, trial.layer) {
        (None, _) => "does not run".into(),
        (Some(Verdict::Leak), Some(layer)) if trial.removed => {
            format!("{} in {layer}", units::bytes(trial.bytes_per_iteration.unwrap_or(0.0)))
        }
        (Some(Verdict::Leak), _) => "a different leak".into(),
        (Some(verdict), _) => verdict.to_string(),
    };
    let outcome = if trial.removed { "removed" } else { "needed" };
    let part = if trial.keeps_body { "  (its body stays)" } else { "" };
    format!("{:>4}  {outcome:7}  {effect:29}  {}{part}", trial.line, printable(&trial.code))
}
