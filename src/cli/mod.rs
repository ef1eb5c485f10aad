//! The command line: one file for each command.

mod analyze;
mod bisect;
mod check;
mod compare;
mod completions;
mod doctor;
mod export;
mod flags;
mod list;
mod new;
mod nightly;
mod reduce;
mod report;
mod run;
mod schema;
mod sweep;
mod torch;
mod watch;

use std::fmt::Display;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::util::diagnostic::Diagnostic;
use crate::util::{Source, interrupt, system, terminal};
use crate::worker;

/// Dropping the syntax tree of a scenario nested to the size limit recurses this deep.
const STACK_BYTES: usize = 256 << 20;

#[derive(Parser)]
#[command(version, about, after_help = "Exit codes: 0 nothing found, 1 a finding, 2 bad input, 3 no answer.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run scenarios or a command, and say whether they leak
    Run(run::Run),
    /// Run any program, unchanged, and say whether it leaks
    Watch(watch::Watch),
    /// Say whether a memory log from another tool shows a leak
    Analyze(analyze::Analyze),
    /// Compare two recorded runs, or two builds or revisions measured now
    Compare(compare::Compare),
    /// Find the builds, commits or releases between which a leak, a slowdown or a higher peak came or went
    Bisect(bisect::Bisect),
    /// Try every operator, or those of a program, and say what got worse between two builds
    Sweep(sweep::Sweep),
    /// Run a matrix of builds, compare it with the last good night, and bisect what fails
    Nightly(nightly::Nightly),
    /// Merge runs or shards, and write their plots, JUnit XML, Markdown and benchmark formats
    Report(report::Report),
    /// Cut a leaking scenario down to the fewest statements that still leak
    Reduce(reduce::Reduce),
    /// Print a scenario as a standalone Python script, for a bug report
    Export(export::Export),
    /// List scenarios and their variants
    List(list::List),
    /// Check scenarios for mistakes, without running them
    Check(check::Check),
    /// Write a scenario to start from
    New(new::New),
    /// Say whether this machine is ready to run scenarios
    Doctor(doctor::Doctor),
    /// Manage the libtorch builds in the cache
    #[command(subcommand)]
    Torch(torch::Torch),
    /// Print the completions for a shell
    Completions(completions::Completions),
    /// Print the JSON Schema of scenario files, for an editor
    Schema,
    #[command(hide = true)]
    Worker,
    #[command(hide = true)]
    Gpus,
}

/// Why a command could not do its work.
enum Failure {
    BadInput(Invalid),
    NoAnswer(anyhow::Error),
}

impl Failure {
    /// For a report, without colours.
    fn in_words(self) -> (String, Exit) {
        let fault = |(source, fault): &(Source, Diagnostic)| {
            fault.one_line(source) + &fault.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default()
        };
        match self {
            Failure::BadInput(Invalid::Scenarios(all)) => {
                (Vec::from_iter(all.iter().map(fault)).join("\n"), Exit::BadInput)
            }
            Failure::BadInput(Invalid::Flags(error)) => (format!("{error:#}"), Exit::BadInput),
            Failure::NoAnswer(error) => (format!("{error:#}"), Exit::NoAnswer),
        }
    }

    fn show(self) -> Exit {
        let (text, exit) = match self {
            Failure::BadInput(invalid) => (invalid.to_string(), Exit::BadInput),
            Failure::NoAnswer(error) => (terminal::error(&error) + &system::hint_at_address_space(), Exit::NoAnswer),
        };
        terminal::note(text);
        exit
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Failure {
        Failure::BadInput(invalid)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Failure {
        Failure::NoAnswer(error)
    }
}

type CommandResult = Result<Exit, Failure>;

fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    terminal::print(serde_json::to_string_pretty(value)?);
    Ok(())
}

fn show<T: Display>(as_json: bool, value: &impl serde::Serialize, as_text: impl FnOnce() -> T) -> anyhow::Result<()> {
    terminal::print(if as_json { serde_json::to_string_pretty(value)? } else { as_text().to_string() });
    Ok(())
}

/// For a command that has shown its answer, whether or not it could be `saved`.
fn despite(saved: anyhow::Result<()>, exit: Exit) -> Exit {
    let Err(error) = saved else { return exit };
    terminal::note(terminal::error(&error.context("the results are not all saved")));
    exit.max(Exit::NoAnswer)
}

/// Runs the `torchleak` command with this process's arguments.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let outcome = system::with_stack(STACK_BYTES, || match command {
        Command::Run(command) => command.execute(),
        Command::Watch(command) => command.execute(),
        Command::Analyze(command) => command.execute(),
        Command::Compare(command) => command.execute(),
        Command::Bisect(command) => command.execute(),
        Command::Sweep(command) => command.execute(),
        Command::Nightly(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Reduce(command) => command.execute(),
        Command::Export(command) => command.execute(),
        Command::List(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::New(command) => command.execute(),
        Command::Doctor(command) => command.execute(),
        Command::Torch(command) => command.execute(),
        Command::Completions(command) => command.execute(),
        Command::Schema => schema::execute(),
        Command::Gpus => {
            terminal::print(serde_json::json!(crate::native::cuda_driver::ask()));
            Ok(Exit::Clean)
        }
        Command::Worker => Ok(worker::main().map(|()| Exit::Clean)?),
    });
    let exit = outcome.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(Failure::show);
    interrupt::obey();
    let Some(why) = terminal::lost_output() else { return exit.into() };
    terminal::note(terminal::error(&anyhow::anyhow!("cannot write to stdout: {why}")));
    exit.max(Exit::NoAnswer).into()
}
