//! `torchleak bisect`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::flags::{MeasureFlags, Workload, percentage, repository_of};
use super::{CommandResult, Failure, despite, show};
use crate::analysis::bisect::{Bisection, Bisector, Question, Row};
use crate::analysis::compare::Metric;
use crate::libtorch::{Cache, Spec};
use crate::record::scenario::{Case, Invalid};
use crate::report::show_probe;
use crate::scenario::Accepted;
use crate::util::system::Machine;
use crate::util::terminal;
use crate::workload::{Target, requirements};

#[derive(Args)]
#[command(mut_arg("given", |torch| torch.help("With --git or --package: the one libtorch to use")))]
pub struct Bisect {
    /// A scenario file or a built-in name. Each of its variants is searched, unless --variant names one
    #[arg(value_name = "SCENARIO", required_unless_present = "command")]
    scenario: Option<PathBuf>,
    /// A command in place of a scenario, such as `python train.py`. `python` is each build's own
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<OsString>,
    /// A build, a revision or a version that does not show the fault. It may be newer than the bad one, to find a fix
    #[arg(long, value_name = "SPEC")]
    good: Option<String>,
    /// One that shows it [default with --git: HEAD]
    #[arg(long, value_name = "SPEC")]
    bad: Option<String>,
    /// Search the commits of your git repository, each in a copy of its own
    #[arg(long, requires = "good", conflicts_with_all = ["builds", "package", "revisions"])]
    git: bool,
    /// Search the releases of this Python package
    #[arg(long, value_name = "NAME", requires_all = ["good", "bad"], conflicts_with = "builds")]
    package: Option<String>,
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
        let (found, report, saved) =
            self.search(self.flags.accepted.read()?, &command_line(), self.flags.out.as_deref())?;
        show(self.flags.json, &found, || &report)?;
        if let (Ok(()), Some(path)) = (&saved, &found.report) {
            terminal::note(format!("Report: {}", terminal::printable(path)));
        }
        Ok(despite(saved, found.exit()))
    }

    /// Also returns the report, and whether all was saved. The report says that `command` repeats the search.
    pub fn search(
        &self,
        accepted: Accepted,
        command: &str,
        out: Option<&Path>,
    ) -> Result<(Bisection, String, Result<()>), Failure> {
        let machine = Machine::describe()?;
        self.flags.refuse_what_cannot_run()?;
        let workload = Workload::new(self.scenario.as_slice(), &self.command)?;
        let (cases, Row { builds: row, runs_backwards, notes }) = match self.git || self.package.is_some() {
            true => self.on_one_build(&workload)?,
            false => self.over_builds(&workload)?,
        };
        let question = Question {
            row,
            runs_backwards,
            cases,
            metric: self.metric,
            threshold: self.threshold,
            measures_all: self.all,
            limits: self.flags.limits(&machine),
            rig: self.flags.rig()?,
            accepted,
            machine,
        };

        let mut bisector = Bisector::new(&question, show_probe)?;
        bisector.found.notes = notes;
        bisector.run();
        // The folder is claimed last, so that an interrupted try leaves it free for the one that resumes.
        let (report, saved) = bisector.found.save(&question, command, out);
        Ok((if saved.is_ok() { bisector.finish() } else { bisector.found }, report, saved))
    }

    fn over_builds(&self, workload: &Workload) -> Result<(Vec<Case>, Row), Failure> {
        if !self.flags.torch.given.is_empty() {
            let refusal = anyhow!(
                "`bisect` takes --good and --bad, or a list of --builds; --torch goes only with --git or --package"
            );
            return Err(Invalid::Flags(refusal).into());
        }
        let hint = |why| {
            Invalid::Flags(anyhow!("{why}. For a revision add --git, and for another package's version --package NAME"))
        };
        let spec = |end: &Option<String>| {
            end.as_deref().map(|end| Ok::<_, Failure>(end.parse::<Spec>().map_err(hint)?.resolved()?)).transpose()
        };
        let (good, bad) = (spec(&self.good)?, spec(&self.bad)?);
        let builds = self.builds.iter().map(Spec::resolved).collect::<Result<Vec<_>>>()?;
        let given: Vec<_> = good.iter().chain(&bad).chain(&builds).cloned().collect();
        let (cases, cache) = (self.flags.plan_one(workload, "bisect", &given)?, Cache::locate()?);
        let row = || {
            let (packages, commits) = (self.flags.target.packages(&cases)?, self.flags.target.commits(&cases)?);
            ensure!(commits.len() < 2, "`bisect` takes at most one --rev; --git searches the revisions");
            let row = match (&good, &bad) {
                _ if !builds.is_empty() => Row::of_list(&builds, good.as_ref(), bad.as_ref()),
                (Some(good), Some(bad)) => Row::of_releases(&cache, good, bad),
                _ => Err(anyhow!("`bisect` needs --good and --bad, or a list of --builds")),
            };
            Ok(row?.with(&packages, commits.first().map(|(_, commit)| commit)))
        };
        let row = row().map_err(Invalid::Flags)?;
        Ok((cases, row))
    }

    fn on_one_build(&self, workload: &Workload) -> Result<(Vec<Case>, Row), Failure> {
        let cases = self.flags.plan_one(workload, "bisect", &self.flags.torch.specs()?)?;
        let Ok([base]) = <[_; 1]>::try_from(self.flags.targets(&cases)?) else {
            return Err(Invalid::Flags(anyhow!(
                "with --git or --package, `bisect` takes one --torch, and at most one --rev"
            ))
            .into());
        };
        let row = self.commits_or_releases(&base, &cases).map_err(Invalid::Flags)?;
        Ok((cases, row))
    }

    fn commits_or_releases(&self, base: &Target, cases: &[Case]) -> Result<Row> {
        let [good, bad] = [&self.good, &self.bad].map(|end| end.as_deref().unwrap_or("HEAD"));
        let Some(package) = &self.package else {
            let repository = repository_of(cases)?;
            return Row::of_commits(base, &repository.resolve(good)?, &repository.resolve(bad)?);
        };
        let name = requirements::name_of(package).ok_or_else(|| anyhow!("`{package}` is not the name of a package"))?;
        ensure!(
            !requirements::is_of_torch(&name),
            "{name} comes with the build; bisect torch without --package, as with --good pip:2.9.0"
        );
        ensure!(cases.iter().any(Case::needs_python), "--package is for Python code or a command; add --engine python");
        Row::of_package(base, package, &name, [good, bad])
    }
}

/// As it was typed, less the flags that only say where the output goes.
fn command_line() -> String {
    let mut words = vec!["torchleak".to_owned()];
    let mut arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = arguments.next() {
        if word == "--" {
            words.extend([word].into_iter().chain(&mut arguments));
        } else if word == "--out" {
            arguments.next();
        } else if word != "--json" && !word.starts_with("--out=") {
            words.push(word);
        }
    }
    shlex::try_join(words.iter().map(String::as_str)).expect("an argument holds no NUL")
}
