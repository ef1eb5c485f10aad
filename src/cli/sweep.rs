//! `torchleak sweep`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use glob::Pattern;

use super::bisect::Bisect;
use super::flags::{self, AcceptedFlag, TorchFlag, duration, own_executable, parsed, percentage, size};
use super::{CommandResult, Failure, despite, show};
use crate::analysis::sweep::{self, Finding, Globs, Question, Sweeper};
use crate::libtorch::Spec;
use crate::model::{Metric, Placement};
use crate::native::calls::Call;
use crate::record::program::WatchLimits;
use crate::record::scenario::{Invalid, Limits, Plan};
use crate::recording::{ChosenLimits, DEFAULT_PARENT, Shard, claim_folder};
use crate::report::SWEEP;
use crate::scenario::Accepted;
use crate::util::system::Machine;
use crate::util::{interrupt, terminal};
use crate::workload::{Ready, Rig, Target, Testbed, list_calls};

/// A program's calls may be large, and a GPU compiles some kernels when they are first called.
const TRIAL_SECONDS: f64 = 5.0;
const SLOW_TRIAL_SECONDS: f64 = 60.0;

#[derive(Args)]
#[command(mut_arg("given", |torch| torch.help("The base and then the new libtorch, or one alone to list its leaks [default: TORCHLEAK_TORCH, then LIBTORCH, then a pinned CPU build]")))]
pub struct Sweep {
    /// Sweep only the calls that this program makes, such as `python train.py`. It is run once, in your own environment
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<String>,
    #[command(flatten)]
    torch: TorchFlag,
    /// Only the operators that match, such as div or 'linalg_*'; repeatable
    #[arg(long, value_name = "GLOB")]
    ops: Vec<Pattern>,
    /// Sweep only part K of N. `report` merges the parts
    #[arg(long, value_name = "K/N", default_value = "1/1", hide_default_value = true)]
    shard: Shard,
    /// Where the operators run: cpu or cuda[:N] [default: the first GPU, if every build can use it]
    #[arg(long, value_parser = flags::device)]
    device: Option<Placement>,
    /// The change in time or peak that counts [default: 50%, or 20% with a command]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    threshold: Option<f64>,
    /// Bisect the N worst findings over the releases between the two builds [default: 3]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "3")]
    bisect: Option<usize>,
    /// End the command after this many iterations
    #[arg(short = 'n', long, value_name = "N", requires = "command", value_parser = clap::value_parser!(u64).range(1..))]
    iterations: Option<u64>,
    /// Stop confirming improvements once the sweep has taken this long [default: 7m, and only for those below 3×]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    budget: Option<Duration>,
    /// Give up a trial after this long [default: 5s, or 1m with a command or on a GPU]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// The memory that the workers may use, such as 4GiB [default: 3/4 of what is available]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_memory: Option<u64>,
    #[command(flatten)]
    accepted: AcceptedFlag,
    /// The folder for the results. If it holds anything, a new folder is made inside it [default: a new folder in results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the result as JSON, and nothing else, on stdout
    #[arg(long)]
    json: bool,
}

impl Sweep {
    pub fn execute(self) -> CommandResult {
        let (found, saved) = self.sweep(self.accepted.read()?, self.out.as_deref())?;
        found.warnings.iter().for_each(|warning| terminal::warn(warning));
        show(self.json, &found, || found.render())?;
        Ok(despite(saved, found.exit()))
    }

    /// Also returns whether all was saved.
    pub fn sweep(&self, accepted: Accepted, out: Option<&Path>) -> Result<(sweep::Sweep, Result<()>), Failure> {
        let specs = self.specs()?;
        // Now, so that no work is lost to a folder that cannot be written.
        let parent = out.unwrap_or(DEFAULT_PARENT.as_ref());
        let is_writable = std::fs::create_dir_all(parent).and_then(|()| tempfile::tempfile_in(parent));
        is_writable.with_context(|| format!("cannot write results to {}", parent.display())).map_err(Invalid::Flags)?;
        let question = self.question(self.builds(&specs)?, Machine::describe()?, accepted)?;
        let calls = self.calls(&question)?;
        let has_left_gpu = !question.device.is_gpu() && calls.iter().flatten().any(Call::is_on_gpu);
        let work = question.work(calls)?.map_err(Invalid::Flags)?;

        let mut sweeper = Sweeper::new(&question)?;
        let warning =
            "The program used a GPU, but its calls were replayed on the CPU. Name CUDA builds, and add --device cuda.";
        sweeper.found.warnings.extend(has_left_gpu.then(|| warning.into()));
        interrupt::after(|| {
            sweeper.run(work)?;
            // Nothing is written, so that the folder is still free for the sweep that goes on.
            if let Some(signal) = interrupt::received() {
                terminal::note(format!("Interrupted by {signal}. The same command goes on from here."));
            }
            anyhow::Ok(())
        })
        .context("cannot handle signals")??;
        let saved = claim_folder(out, SWEEP).and_then(|folder| {
            sweeper.found.save(&folder)?;
            for at in 0..self.bisect.unwrap_or(0).min(sweeper.found.findings.len()) {
                let boundary = bisect(&sweeper.found.findings[at], &specs, &question, &folder);
                sweeper.found.findings[at].boundary = Some(boundary);
                sweeper.found.save(&folder)?;
            }
            sweeper.finish();
            Ok(())
        });
        Ok((sweeper.found, saved))
    }

    fn specs(&self) -> Result<Vec<Spec>, Failure> {
        let specs = self.torch.specs()?;
        let refusal = match specs.len() {
            3.. => "`sweep` takes one --torch, or two: the base and the new build",
            1 if self.bisect.is_some() => "--bisect needs two builds: --torch BASE --torch NEW",
            _ => return Ok(specs.iter().map(Spec::resolved).collect::<Result<_>>()?),
        };
        Err(Invalid::Flags(anyhow!(refusal)).into())
    }

    fn builds(&self, specs: &[Spec]) -> Result<Vec<Ready>> {
        let (rig, case) = (
            Rig { executable: own_executable()?, device: self.device, tuning: None },
            Plan::of_text("sweep", "step = 'pass'")?,
        );
        let prepare = |torch: &Spec| {
            Testbed::new(Target { torch: torch.clone(), packages: Default::default(), commit: None, label: None }, &rig)
                .prepare(&case)
        };
        specs.iter().map(prepare).collect()
    }

    fn question(&self, mut builds: Vec<Ready>, machine: Machine, accepted: Accepted) -> Result<Question> {
        let (device, has_lost_gpu) = Ready::settle_device(builds.iter_mut());
        if has_lost_gpu {
            terminal::warn("only one of the builds can use the GPU, so both run on the CPU");
        }
        let has_command = !self.command.is_empty();
        let usual_timeout = if has_command || device.is_gpu() { SLOW_TRIAL_SECONDS } else { TRIAL_SECONDS };
        let timeout_seconds = Some(self.timeout.map_or(usual_timeout, |timeout| timeout.as_secs_f64()));
        Ok(Question {
            builds,
            device,
            globs: Globs(self.ops.clone()),
            shard: self.shard,
            command: has_command.then(|| shlex::try_join(self.command.iter().map(String::as_str))).transpose()?,
            threshold: self.threshold.unwrap_or(sweep::usual_threshold(has_command)),
            limits: Limits::new(
                ChosenLimits { timeout_seconds, budget_seconds: None, max_memory_bytes: self.max_memory },
                &machine,
            ),
            budget: self.budget,
            machine,
            accepted,
        })
    }

    fn calls(&self, question: &Question) -> Result<Option<Vec<Call>>, Failure> {
        if self.command.is_empty() {
            return Ok(None);
        }
        let max_memory_bytes = Some(question.limits.max_memory_bytes);
        let limits = WatchLimits { iterations: self.iterations, timeout: None, max_memory_bytes, soak: None };
        Ok(Some(list_calls(&self.command, limits)?.map_err(Invalid::Flags)?))
    }
}

/// What it found, in words.
fn bisect(finding: &Finding, specs: &[Spec], question: &Question, folder: &Path) -> String {
    terminal::note(terminal::printable(&format!("Bisecting {}", finding.name)));
    let mut flags =
        vec![("good", specs[0].to_string()), ("bad", specs[1].to_string()), ("metric", finding.metric.to_string())];
    flags.push(("device", question.device.to_string()));
    // Halfway, so that a smaller change beside it is not taken for it.
    let threshold = finding.ratio.filter(|_| matches!(finding.metric, Metric::Time | Metric::Peak));
    flags.extend(threshold.map(|ratio| ("threshold", format!("{:.0}%", 100.0 * (ratio.sqrt().min(2.0) - 1.0)))));
    let flags = Vec::from_iter(flags.into_iter().map(|(name, value)| [format!("--{name}"), value]));
    let command = format!("torchleak bisect {}.toml {}", finding.name, flags.concat().join(" "));
    let out = folder.join("bisects").join(&finding.name);
    let search = || {
        parsed::<Bisect>(&flags, &["--".into(), finding.scenario.clone()])?.search(
            Accepted::default(),
            &command,
            Some(&out),
        )
    };
    match search() {
        Ok((found, ..)) if found.boundaries.is_empty() => format!("no boundary was found. {}", found.notes.join(" ")),
        Ok((found, ..)) => Vec::from_iter(found.boundaries.iter().map(|boundary| boundary.headline() + ".")).join(" "),
        Err(failure) => format!("it failed: {}", failure.in_words().0),
    }
}
