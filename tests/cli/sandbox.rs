//! A scratch folder to run `torchleak` in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    /// With `case.toml` in it.
    pub fn with(scenario: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write("case.toml", scenario);
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_torchleak"));
        command.current_dir(self.0.path()).args(arguments).env_remove("LIBTORCH").env_remove("TORCHLEAK_TORCH");
        // Or a watched Python compiles part of torch again at each start.
        command.env_remove("PYTHONDONTWRITEBYTECODE");
        command
    }

    pub fn torchleak(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// Runs `case.toml` into `out/`, with `--json`.
    pub fn run(&self, flags: &[&str]) -> Output {
        self.torchleak(&[&["run", "case.toml", "--json", "--out", "out"], flags].concat())
    }

    /// The rows of a CSV file, as objects of strings.
    pub fn table(&self, name: &str) -> Vec<std::collections::HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }
}

impl Output {
    pub fn of(command: &mut Command) -> Output {
        command.output().unwrap().into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    pub fn case(&self) -> Value {
        self.json()["cases"][0].clone()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Output {
        for part in parts {
            assert!(
                self.stderr.contains(part) || self.stdout.contains(part),
                "no {part:?} in\n{}\n{}",
                self.stdout,
                self.stderr
            );
        }
        self
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Output {
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// A scenario of `iterations` steps. The code of `setup` starts on line 3.
pub fn scenario(iterations: u64, setup: &str, step: &str) -> String {
    format!("iterations = {iterations}\nsetup = '''\n{setup}\n'''\nstep = '''\n{step}\n'''\n")
}

/// The one case of this scenario, which must run to its end.
#[track_caller]
pub fn measure(text: &str) -> Value {
    let output = Sandbox::with(text).run(&[]);
    assert_eq!(output.case()["status"], "measured", "{}", output.stderr);
    output.case()
}

/// The number of the first line that holds `needle`.
pub fn line_of(text: &str, needle: &str) -> usize {
    text.lines().position(|line| line.contains(needle)).unwrap() + 1
}
