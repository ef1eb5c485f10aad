//! The gate on the user's own code: revisions, commands, packages, budgets and accepted findings.

use std::process::Command;

use serde_json::{Value, json};

use crate::nightly::Nights;
use crate::sandbox::{Output, Sandbox, scenario};
use crate::stand_in::IS_LATER;

const CLEAN: &str = "import torch\nkept = []\ndef step():\n    return torch.ones(256)\n";
const LEAKING: &str = "import torch\nkept = []\ndef step():\n    kept.append(torch.ones(256))\n";

impl Sandbox {
    fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@host.test", "-c", "commit.gpgsign=false"]);
        Output::of(git.args(line.split(' ')).current_dir(self.path(""))).exits(0).stdout.trim().into()
    }

    /// Returns the commit's hash.
    fn commit(&self, file: &str, text: &str) -> String {
        if !self.path(".git").exists() {
            self.git("init -b main");
            self.write(".gitignore", "results\n__pycache__\n");
        }
        self.write(file, text);
        self.git("add -A");
        self.git("commit -m change");
        self.git("rev-parse HEAD")
    }

    fn line(&self, line: &str) -> Output {
        self.torchleak(&Vec::from_iter(line.split(' ')))
    }
}

/// Each metric that regressed, with its reason if that is accepted.
fn regressions(output: &Output) -> Vec<String> {
    let changes = output.json()["changes"].as_array().unwrap().clone();
    let name = |change: &Value| {
        ["metric", "output", "accepted"].iter().filter_map(|key| change[key].as_str()).collect::<Vec<_>>().join(" ")
    };
    changes.iter().filter(|change| change["outcome"] == "regression").map(name).collect()
}

#[test]
fn a_history_is_bisected_into_a_merge_and_the_checkout_is_left_alone() {
    let (sandbox, text) = (Sandbox::new(), |step| scenario(40, "kept = []", step));
    let first = sandbox.commit("case.toml", &text("torch.ones(256)"));
    sandbox.git("checkout -b side");
    let good = sandbox.commit("notes", "1");
    let bad = sandbox.commit("case.toml", &text("kept.append(torch.ones(256))"));
    sandbox.commit("notes", "2");
    sandbox.git("checkout main");
    sandbox.commit("more", "1");
    sandbox.git("merge --no-ff -m merge side");
    sandbox.write("more", "not committed");
    let state = || ["status --porcelain", "worktree list", "reflog", "for-each-ref"].map(|line| sandbox.git(line));
    let before = state();

    let found = sandbox.line(&format!("bisect case.toml --git --good {first} --json --out results/b")).exits(0).json();
    assert_eq!(json!([found["boundaries"][0]["good"], found["boundaries"][0]["bad"]]), json!([good, bad]));
    assert!(sandbox.path("results/b/bisect.png").exists() && sandbox.read("results/b/index.html").contains("<svg"));
    sandbox.line("compare case.toml --rev nowhere --rev main").exits(2).says(&["there is no revision `nowhere`"]);
    assert_eq!(state(), before);
}

#[test]
fn another_dtype_shape_or_value_is_a_regression_and_each_is_accepted_on_its_own() {
    let step = format!(
        "a = x.double() if later else x\nb = x[later:]\nc = x + 0.01 * later\nd = x + 1e-6 * later\nlater = int({IS_LATER})"
    );
    let setup = format!("x, later = torch.ones(64), int({IS_LATER})");
    let sandbox = Sandbox::with(&format!("outputs = ['c', 'd']\n{}", scenario(30, &setup, &step)));
    sandbox.nightlies("pl");
    sandbox.line("run case.toml --torch n/0 --out base").exits(0);
    sandbox.line("run case.toml --torch n/1 --out new").exits(0);
    sandbox.write(
        "torchleak-accepted.toml",
        "[[accepted]]\ncase = 'case'\nmetric = 'output'\noutput = 'a'\nreason = 'meant'",
    );
    let mut found = regressions(&sandbox.line("compare base new --json --threshold 900%").exits(1));
    found.sort();
    assert_eq!(found, ["output a meant", "output b", "output c"]);
}

#[test]
fn a_budget_fails_a_run_and_an_accepted_leak_hides_no_other() {
    let run = |expect: &str, step: &str| {
        Sandbox::with(&format!("expect = {{ {expect} }}\n{}", scenario(60, "kept = []", step))).run(&[])
    };
    run("max_peak = '1MiB'", "torch.ones(1 << 20)").exits(1);
    run("max_time = '1ns'", "torch.ones(8)").exits(1);
    run("max_peak = '8MiB', max_time = '10s'", "torch.ones(1 << 20)").exits(0);
    run("max_growth = '4KiB'", "kept.append(torch.ones(256))").exits(0);
    run("max_growth = '512B'", "kept.append(torch.ones(256))").exits(1);

    let exit = |step: &str, more: &str| {
        let sandbox =
            Sandbox::with(&scenario(60, "kept, other = [], []", &format!("kept.append(torch.ones(25600))\n{step}")));
        sandbox
            .write("torchleak-accepted.toml", format!("[[accepted]]\nheld_by = 'kept'\nreason = 'For a plot'\n{more}"));
        sandbox.run(&[]).code
    };
    assert_eq!(
        [
            exit("", ""),
            exit("other.append(torch.ones(4))", ""),
            exit("", "up_to = '2KiB'"),
            exit("", "until = 2020-01-01")
        ],
        [0, 1, 1, 1]
    );
}

#[test]
#[ignore = "needs PyTorch"]
fn a_command_is_compared_across_revisions_with_a_build() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "train.py",
        "import sys, built\nfor _ in range(100):\n    built.step()\n    sys.audit('torchleak.step')\n",
    );
    sandbox.commit("source.py", CLEAN);
    let bad = sandbox.commit("source.py", LEAKING);
    let flags =
        ["--rev", "HEAD~1", "--rev", "HEAD", "--build", "cp source.py built.py", "--json", "--out", "results/r"];
    let output = sandbox.torchleak(&[&["run"], &flags[..], &["--", "python", "train.py"]].concat()).exits(1);
    let cases = output.json()["cases"].clone();
    assert_eq!(json!([cases[0]["verdict"], cases[1]["bytes_per_iteration"]]), json!(["flat", 1024.0]));
    assert!(cases[1]["seconds_per_iteration"].as_f64().unwrap() > 0.0 && !sandbox.path("built.py").exists());
    let recorded = &serde_json::from_str::<Value>(&sandbox.read("results/r/manifest.json")).unwrap()["cases"][1];
    assert_eq!(json!([recorded["revision"]["commit"], recorded["packages"]["torch"]]), json!([bad, "2.14.1"]));
    assert_eq!(Vec::from_iter(recorded["files"].as_object().unwrap().keys()), ["built.py", "train.py"]);
}

#[test]
#[ignore = "needs PyTorch"]
fn a_night_runs_the_users_module_and_bisects_their_commits() {
    let mut nights = Nights::new(Sandbox::new());
    nights
        .sandbox
        .write("bench/case.toml", scenario(60, "import model\nx = torch.ones(99999)", "model.step(), x.sin()"));
    nights.matrix(&["2.14.1"], "scenarios = ['bench']\nengine = 'auto'");
    nights.sandbox.commit("bench/model.py", CLEAN);
    nights.night(0, "");
    let bad = nights.sandbox.commit("bench/model.py", LEAKING);
    nights.sandbox.commit("notes", "");
    let night = nights.night(1, "").says(&["files that it loads: bench/model.py", "side by side"]);
    assert_eq!(night.each("boundary"), json!([format!("appeared in {} (change)", &bad[..7])]));
}

#[cfg(feature = "install")]
#[test]
#[ignore = "needs PyTorch"]
fn another_packages_releases_are_bisected_and_its_torch_is_not_installed() {
    use crate::builds::fakes::{Form, Wheel, offer_wheels};

    let wheel = |(version, code): (&str, &str)| {
        let tag = (format!("model-{version}.dist-info/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n".into());
        let files =
            vec![("model.py".into(), code.into()), tag, (format!("model-{version}.dist-info/RECORD"), String::new())];
        Wheel { tags: "py3-none-any".into(), files, ..Wheel::native("model", version, &["torch>=2"]) }
    };
    let (server, sandbox) =
        (crate::builds::server::Server::start(), Sandbox::with(&scenario(60, "import model", "model.step()")));
    offer_wheels(&server, Form::Html, &[("1.0", CLEAN), ("1.2", CLEAN), ("1.10", LEAKING)].map(wheel));
    offer_wheels(&server, Form::Html, &[Wheel { tags: "py3-none-any".into(), ..Wheel::torch("9.0.0", &[]) }]);
    sandbox.line("torch install --python").exits(0);
    let mut command = sandbox.command(&[
        "bisect",
        "case.toml",
        "--package=model",
        "--good=1.0",
        "--bad=1.10",
        "--engine=auto",
        "--json",
    ]);
    command.env("PIP_CONFIG_FILE", "/dev/null").env_remove("PIP_FIND_LINKS").env_remove("PIP_EXTRA_INDEX_URL");
    let index = format!("{}/simple", server.url);
    let found = Output::of(command.env("PIP_INDEX_URL", &index).env("UV_DEFAULT_INDEX", &index)).exits(0).json();
    assert_eq!(json!([found["boundaries"][0]["good"], found["boundaries"][0]["bad"]]), json!(["1.2", "1.10"]));
    assert!(server.downloads().iter().all(|request| request.target.starts_with("/files/model-")));
}

#[test]
#[ignore = "needs PyTorch"]
fn a_folder_is_installed_without_what_an_earlier_build_left() {
    let sandbox = Sandbox::with(&scenario(30, "import model.gone", "pass"));
    sandbox.write("library/pyproject.toml", "[project]\nname = 'model'\nversion = '1'");
    for file in ["src/model/__init__.py", "build/lib/model/gone.py"] {
        sandbox.write(&format!("library/{file}"), "");
    }
    sandbox.line("run case.toml --engine auto --with ./library").exits(3).says(&["No module named 'model.gone'"]);
    assert_eq!(std::fs::read_dir(sandbox.path("library")).unwrap().count(), 3);
}
