//! A user with an empty home and cache, whose conda and pip know only a server of the test's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::fakes::{CondaPackage, Form, Wheel, offer_packages, offer_wheels};
use super::server::Server;
use crate::sandbox::{Output, Sandbox};

/// The fake builds have nothing to compile against. It waits while the file `hold` exists.
const COMPILER: &str = r#"#!/bin/sh
[ "$1" = --version ] && echo fake && exit
touch "$HOME/compiling"
while [ -e "$HOME/hold" ]; do sleep 0.02; done
while [ "$1" != -o ]; do shift; done
echo library > "$2"
"#;

pub const PACKAGES: &[CondaPackage] = &[
    ("libtorch", "2.6.0", "cpu_mkl_h0_0", &["mkl"]),
    ("libtorch", "2.6.0", "cpu_generic_h0_0", &[]),
    ("libtorch", "2.10.0", "cpu_mkl_h0_0", &["mkl"]),
    ("libtorch", "2.10.0", "cuda129_mkl_h0_0", &["mkl", "__cuda >=12"]),
    ("mkl", "2025.1", "h0_0", &[]),
];

pub struct User {
    pub home: Sandbox,
    pub server: Server,
}

impl User {
    /// The server offers `PACKAGES`, and the wheels of 2.9.0 and 2.16.0.
    pub fn new() -> User {
        let user = User::of(Sandbox::new(), Server::start());
        offer_packages(&user.server, "/conda-forge", PACKAGES);
        offer_wheels(&user.server, Form::Json, &[Wheel::torch("2.9.0", &[]), Wheel::torch("2.16.0", &[])]);
        user
    }

    pub fn of(home: Sandbox, server: Server) -> User {
        // Written by another process: a file that this one has open for writing may be held by a
        // fork in another test's thread, and cannot be run meanwhile.
        home.write("c++.txt", COMPILER);
        assert!(Command::new("cp").args([home.path("c++.txt"), home.path("c++")]).status().unwrap().success());
        fs::set_permissions(home.path("c++"), fs::Permissions::from_mode(0o755)).unwrap();
        home.write(".condarc", format!("channel_alias: {}\n", server.url));
        home.write(".config/pip/pip.conf", format!("[global]\nindex-url = {}/simple\n", server.url));
        User { home, server }
    }

    /// `line` follows `torchleak torch`.
    pub fn command(&self, line: &str) -> Command {
        self.any_command(&format!("torch {line}"))
    }

    /// `line` follows `torchleak`.
    pub fn any_command(&self, line: &str) -> Command {
        let mut command = self.home.command(&[]);
        command.args(line.split_whitespace()).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.home.path(""));
        command
            .env("TORCHLEAK_HOME", self.home.path("cache"))
            .env("CXX", self.home.path("c++"))
            .env("PIP_RETRIES", "1");
        command
    }

    pub fn torch(&self, line: &str) -> Output {
        self.torch_with(line, &[])
    }

    pub fn torch_with(&self, line: &str, variables: &[(&str, &str)]) -> Output {
        Output::of(self.command(line).envs(variables.iter().copied()))
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn builds(&self, flags: &str) -> Vec<Value> {
        self.torch(&format!("list --json {flags}")).exits(0).json()["builds"].as_array().unwrap().clone()
    }

    pub fn names(&self, flags: &str) -> Vec<String> {
        self.builds(flags).iter().map(|build| build["name"].as_str().unwrap().into()).collect()
    }

    /// The names and versions that an installation recorded.
    pub fn packages(&self, folder: &str) -> Vec<String> {
        let list = self.home.read(format!("cache/libtorch/{folder}/packages.txt"));
        list.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
    }

    /// Below a folder of the cache, but for lock files.
    pub fn cached_files(&self, folder: &str) -> Vec<String> {
        let entries = walkdir::WalkDir::new(self.home.path("cache").join(folder)).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.path().display().to_string());
        files.filter(|file| !file.ends_with(".lock")).collect()
    }

    #[track_caller]
    pub fn assert_kept_secret(&self, secret: &str, output: &Output) {
        assert!(!output.stdout.contains(secret) && !output.stderr.contains(secret), "{}", output.stderr);
        for file in self.cached_files("") {
            assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(secret), "{file}");
        }
    }
}
