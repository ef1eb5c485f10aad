//! Reduces a leaking scenario to the fewest statements that still show the same leak.
//!
//! "Still leaks" is not enough: removing a `.detach()` or a `.clear()` plants a new leak, behind
//! which the real one could be removed too. So the first finding must stay of the same kind, with
//! the same holder.

mod edit;
mod search;

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use self::edit::{Edit, Listing};
use self::search::{Program, minimise};
use crate::judge::{CaseSummary, Kind};
use crate::model::{Layer, Status, Verdict};
use crate::record::scenario::{Case, Choices, Limits, Plan};
use crate::scenario::select::Selected;
use crate::scenario::{DeviceChoice, Overrides};
use crate::util::Source;
use crate::util::system::Machine;
use crate::workload::Ready;

/// A long run is cut to about this for the trials, if it shows the same leak that way.
const SECONDS_PER_TRIAL: f64 = 0.3;
const MIN_TRIAL_ITERATIONS: u64 = 200;
/// Removing a statement can make a loop endless, so a trial gets this many times the first run's time.
const PATIENCE: u32 = 10;
const MIN_PATIENCE: Duration = Duration::from_secs(5);

pub struct Reducer<'a> {
    /// The case that is reduced, whose packages, folder and variables each trial keeps.
    pub ready: &'a Ready,
    pub machine: &'a Machine,
    pub limits: Limits,
}

pub struct Reduction {
    pub statements_before: usize,
    pub statements_after: usize,
    pub removals: Vec<Trial>,
    /// The new scenario file, without its last line break.
    pub text: String,
}

/// What one removal did.
#[derive(Clone, Serialize)]
pub struct Trial {
    pub line: u32,
    pub code: String,
    /// Only the head of a block was removed.
    pub keeps_body: bool,
    /// The same leak remained, so the statement stays out.
    pub removed: bool,
    /// `None` if what is left does not run.
    pub verdict: Option<Verdict>,
    pub layer: Option<Layer>,
    pub bytes_per_iteration: Option<f64>,
}

/// What makes two leaks the same.
#[derive(PartialEq)]
struct Signature(Kind, Vec<String>);

impl Signature {
    fn of(case: &CaseSummary) -> Option<Signature> {
        let memory = &case.memory;
        let first = memory
            .findings
            .first()
            .filter(|_| case.status == Status::Measured && memory.verdict == Some(Verdict::Leak))?;
        let is_held = matches!(first.kind, Kind::Held | Kind::RetainedHistory | Kind::ViewPinsBase);
        let mut holders: Vec<_> =
            memory.held_by.iter().filter(|holder| is_held && holder.layer == first.layer).collect();
        let most = holders.first().map(|holder| holder.bytes);
        holders.retain(|holder| Some(holder.bytes) == most);
        Some(Signature(first.kind, holders.into_iter().map(|holder| holder.name.clone()).collect()))
    }

    /// An alias of the holder may go.
    fn is_shown_by(&self, case: &CaseSummary) -> bool {
        Signature::of(case).is_some_and(|other| other.0 == self.0 && other.1.iter().all(|name| self.1.contains(name)))
    }
}

impl Reducer<'_> {
    /// The memory pass alone, and the time that it took.
    pub fn measure(&self, case: &Case, limits: Limits) -> (CaseSummary, Duration) {
        let started = Instant::now();
        let mut ready = self.ready.clone();
        ready.case = Case { shows_output: false, place: ready.case.place, ..case.clone() };
        let (recording, _) = ready.record_memory(limits);
        (CaseSummary::new(&recording, &case.scenario.source, self.machine, ""), started.elapsed())
    }

    /// `None` unless `baseline`, which `measure` gave for this case, is a leak.
    pub fn reduce(
        &self,
        case: &Case,
        (baseline, time): &(CaseSummary, Duration),
        mut report: impl FnMut(&Trial),
    ) -> Option<Reduction> {
        let signature = Signature::of(baseline)?;
        let original: Program = [&case.variant.setup, &case.variant.step].map(Listing::new);
        let limits = Limits { timeout: self.limits.timeout.min(MIN_PATIENCE.max(*time * PATIENCE)), ..self.limits };
        let run = |program: &Program, iterations: u64| {
            self.run_text(case, &(scenario_text(case, program, iterations, None) + "\n"), limits)
        };
        let shows_leak =
            |program: &Program, iterations| run(program, iterations).is_some_and(|trial| signature.is_shown_by(&trial));

        let full = baseline.iterations;
        let short = ((full as f64 * SECONDS_PER_TRIAL / time.as_secs_f64()) as u64).max(MIN_TRIAL_ITERATIONS);
        let mut lengths = vec![full];
        if short < full / 2 && shows_leak(&original, short) {
            lengths.insert(0, short);
        }
        // In a short run a filling cache passes for a leak, so its result is checked at full length.
        lengths.into_iter().find_map(|iterations| {
            let mut removals: Vec<Trial> = Vec::new();
            let reduced = minimise(original.clone(), |program, edit| {
                let summary = run(program, iterations).filter(|summary| summary.status == Status::Measured);
                let trial = Trial::new(edit, summary.as_ref(), &signature);
                report(&trial);
                // The last word on each statement is the one that counts.
                removals.retain(|old| {
                    old.removed || (old.line, &old.code, old.keeps_body) != (trial.line, &trial.code, trial.keeps_body)
                });
                removals.push(trial.clone());
                trial.removed
            });
            let last = run(&reduced, full).filter(|last| signature.is_shown_by(last))?;
            let statements = |program: &Program| program.iter().map(Listing::statements).sum();
            let text = scenario_text(case, &reduced, full, last.memory.layer());
            Some(Reduction {
                statements_before: statements(&original),
                statements_after: statements(&reduced),
                removals,
                text,
            })
        })
    }

    /// `None` if the text is refused before it runs.
    fn run_text(&self, case: &Case, text: &str, limits: Limits) -> Option<CaseSummary> {
        let selected =
            Selected { source: Source::new(Path::new(&case.scenario.source.path), text), is_from_folder: false };
        let overrides = Overrides { engine: case.overrides.engine, ..Overrides::default() };
        let choices = Choices { overrides, ..Choices::default() };
        let plan = Plan::for_builds(&[selected], &choices, std::slice::from_ref(&self.ready.runtime.torch)).ok()?;
        Some(self.measure(plan.cases.first()?, limits).0)
    }
}

impl Trial {
    fn new(edit: &Edit, summary: Option<&CaseSummary>, signature: &Signature) -> Trial {
        let memory = summary.map(|summary| &summary.memory);
        Trial {
            line: edit.line,
            code: edit.code.clone(),
            keeps_body: edit.keeps_body,
            removed: summary.is_some_and(|summary| signature.is_shown_by(summary)),
            verdict: memory.and_then(|memory| memory.verdict),
            layer: memory.and_then(|memory| memory.layer()),
            bytes_per_iteration: memory.and_then(|memory| memory.trend().rate),
        }
    }
}

/// The variant as a scenario of its own, with this code and the params that it still names.
fn scenario_text(case: &Case, program: &Program, iterations: u64, leaking: Option<Layer>) -> String {
    let variant = &case.variant;
    let quoted = |text: String| toml::Value::String(text).to_string();
    let mut lines = vec![
        format!("title = {}", quoted(format!("Reduced from {}", case.name()))),
        format!("iterations = {iterations}"),
    ];
    lines.extend((variant.seed != 0).then(|| format!("seed = {}", variant.seed)));
    lines.extend((variant.threads != 1).then(|| format!("threads = {}", variant.threads)));
    lines.extend(match variant.device {
        DeviceChoice::Any => None,
        DeviceChoice::Cpu => Some("device = \"cpu\"".into()),
        DeviceChoice::Cuda => Some("device = \"cuda\"".into()),
    });
    lines.extend(
        Some(variant.requires())
            .filter(|list| !list.is_empty())
            .map(|list| format!("requires = {}", toml::Value::from(list))),
    );
    let variables = toml::Table::from_iter(variant.env().into_iter().map(|(name, value)| (name, value.into())));
    lines.extend((!variables.is_empty()).then(|| format!("env = {}", toml::Value::from(variables))));
    lines.extend(leaking.map(|layer| format!("# It leaks in `{layer}`.")));

    let [setup, step] = program.each_ref().map(Listing::tidy_text);
    for (key, code) in
        [("setup", &setup), ("step", &step)].into_iter().filter(|(key, code)| *key == "step" || !code.is_empty())
    {
        let is_plain = !code.contains("'''") && code.chars().all(|c| !c.is_control() || c == '\n' || c == '\t');
        lines.push(format!("\n{key} = {}", if is_plain { format!("'''\n{code}'''") } else { quoted(code.clone()) }));
    }
    let words: Vec<_> =
        [&setup, &step].into_iter().flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let params = variant.params.iter().filter(|param| words.contains(&param.name.as_str()));
    let params: toml::Table = params.map(|param| (param.name.clone(), param.value.clone())).collect();
    if !params.is_empty() {
        lines.push(format!(
            "\n{}",
            toml::Table::from_iter([("params".to_owned(), params.into())]).to_string().trim_end()
        ));
    }
    lines.join("\n")
}
