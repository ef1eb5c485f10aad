//! `bisect` over a list of builds, and `git bisect run`.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox, scenario};
use crate::stand_in::{IS_LATER, LATER, PINNED};

fn leaks_on_later() -> String {
    scenario(40, "kept = []", &format!("if {IS_LATER}:\n    kept.append(torch.ones(256))"))
}

fn arguments<'a>(builds: &'a [String], flags: &[&'a str]) -> Vec<&'a str> {
    let builds = builds.iter().map(String::as_str);
    ["bisect", "case.toml", "--json", "--out", "out", "--builds"]
        .into_iter()
        .chain(builds)
        .chain(flags.to_vec())
        .collect()
}

fn bisect(text: &str, kinds: &str, flags: &[&str]) -> (Sandbox, Output) {
    let sandbox = Sandbox::with(text);
    let output = sandbox.torchleak(&arguments(&sandbox.nightlies(kinds), flags));
    (sandbox, output)
}

fn boundaries(output: &Output) -> Value {
    let all = output.json()["boundaries"].as_array().unwrap().clone();
    all.iter().map(|boundary| json!([boundary["good"], boundary["bad"], boundary["untested"]])).collect()
}

#[test]
fn a_leak_is_found_past_builds_that_do_not_run_and_the_report_says_so() {
    let (sandbox, output) = bisect(&leaks_on_later(), "pxppxxllxl", &[]);
    let output = output.exits(0);
    assert_eq!(boundaries(&output), json!([["n/3", "n/6", ["n/4", "n/5"]]]));
    let probes = output.json()["probes"].clone();
    assert_eq!(json!([probes[0]["build"], probes[1]["build"]]), json!(["n/0", "n/9"]));
    let report = sandbox.read("out/bisect.md");
    for part in
        ["a leak appeared between n/3 and n/6", "1,024 B/iter", "`kept[*]`", "n/4, n/5", "kept.append", "--builds n/0"]
    {
        assert!(report.contains(part), "no {part} in\n{report}");
    }
}

#[test]
fn a_newer_good_end_finds_a_fix() {
    let (sandbox, output) = bisect(&leaks_on_later(), "lllpp", &["--good", "n/4", "--bad", "n/0"]);
    assert_eq!(boundaries(&output.exits(0)), json!([["n/3", "n/2", []]]));
    assert!(sandbox.read("out/bisect.md").contains("a leak was fixed between n/2 and n/3"));
}

#[test]
fn ends_that_agree_are_swapped_or_do_not_run_give_no_answer() {
    for (kinds, why) in [
        ("plp", "do not differ"),
        ("lpl", "do not differ"),
        ("lp", "--good n/1 --bad n/0"),
        ("px", "no libtorch under"),
    ] {
        let output = bisect(&leaks_on_later(), kinds, &[]).1.exits(3).says(&[why]);
        assert_eq!(boundaries(&output), json!([]));
    }
}

#[test]
fn all_reports_every_boundary_though_the_ends_agree() {
    let output = bisect(&leaks_on_later(), "pplxp", &["--all"]).1.exits(0);
    assert_eq!(boundaries(&output), json!([["n/1", "n/2", []], ["n/4", "n/2", ["n/3"]]]));
    assert_eq!(output.json()["probes"].as_array().unwrap().len(), 5);
}

#[test]
fn a_faster_leak_and_a_higher_peak_are_boundaries() {
    let size = format!("size = 400_000 if {IS_LATER} else 100_000");
    let faster = scenario(30, &format!("kept = []\n{size}"), "kept.append(torch.ones(size))");
    assert_eq!(boundaries(&bisect(&faster, "ppll", &[]).1.exits(0)), json!([["n/1", "n/2", []]]));
    let higher = scenario(30, &size, "torch.ones(size)");
    assert_eq!(boundaries(&bisect(&higher, "plll", &["--metric", "peak"]).1.exits(0)), json!([["n/0", "n/1", []]]));
}

#[test]
fn a_slowdown_is_found_with_its_kernel() {
    let step = format!("x + x\nfor _ in range(30 if {IS_LATER} else 0):\n    x.sin()");
    let output = bisect(&scenario(30, "x = torch.rand(9999)", &step), "ppl", &["--metric", "time"]).1.exits(0);
    assert_eq!(boundaries(&output), json!([["n/1", "n/2", []]]));
    assert_eq!(output.json()["boundaries"][0]["change"]["kernels"][0]["kernel"], "aten::sin");
}

#[test]
fn a_probe_too_short_for_a_verdict_is_repeated_for_longer() {
    let output = bisect(&leaks_on_later(), "pl", &["-n", "4"]).1.exits(0).says(&["is not clear yet"]);
    assert_eq!(boundaries(&output), json!([["n/0", "n/1", []]]));
}

#[test]
fn a_longer_run_that_fails_is_tried_once() {
    // The build in the middle is too noisy to show its neighbours' leak, and is compared with each.
    let step = format!(
        "assert i < 200\nif {IS_LATER}: kept.append(torch.ones(1))\nelse: x = torch.ones(random.randint(1, 10**5))"
    );
    let output = bisect(&scenario(200, "kept = []", &step), "lpl", &["--all"]).1;
    assert_eq!(output.stderr.matches("n/1 is not clear yet").count(), 1, "{}", output.stderr);
}

#[test]
fn an_interrupted_bisect_resumes_and_a_finished_one_starts_over() {
    // The title keeps this test's journal apart from the others'.
    let sandbox = Sandbox::new();
    sandbox.write("case.toml", format!("title = {:?}\n{}", sandbox.path(""), leaks_on_later()));
    let builds = sandbox.nightlies("ppppppllllllllll");
    let mut child = sandbox.command(&arguments(&builds, &[])).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("n/15: bad")));
    child.kill().unwrap();
    child.wait().unwrap();

    let resumed = sandbox.torchleak(&arguments(&builds, &[])).exits(0).says(&["Resuming"]);
    assert_eq!(boundaries(&resumed), json!([["n/5", "n/6", []]]));
    assert_eq!(resumed.json()["report"], "out/bisect.md");
    assert!(!sandbox.torchleak(&arguments(&builds, &[])).exits(0).stderr.contains("Resuming"));
}

#[test]
fn git_bisect_finds_the_commit_and_skips_those_that_do_not_build() {
    let sandbox = Sandbox::with(&leaks_on_later());
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        command.current_dir(sandbox.path("")).env("GIT_CONFIG_GLOBAL", "/dev/null").env("LC_ALL", "C");
        Output::of(command.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]).args(arguments)).exits(0)
    };
    git(&["init"]);
    for (number, kind) in "ppxxxplll".chars().enumerate() {
        let build = match kind {
            'p' => &*PINNED,
            'l' => &*LATER,
            _ => std::path::Path::new("not-built"),
        };
        let _ = std::fs::remove_file(sandbox.path("torch"));
        symlink(build, sandbox.path("torch")).unwrap();
        git(&["add", "torch"]);
        git(&["commit", "--allow-empty", "-m", &format!("commit {number}")]);
    }
    git(&["bisect", "start", "HEAD", "HEAD~8"]);
    git(&["bisect", "run", env!("CARGO_BIN_EXE_torchleak"), "run", "case.toml", "--torch", "./torch", "--git-bisect"]);
    let log = git(&["bisect", "log"]).stdout;
    assert!(log.lines().any(|line| line.starts_with("# first bad commit") && line.ends_with("commit 6")), "{log}");
    assert!(log.contains("git bisect skip"), "{log}");
}

#[test]
fn git_bisect_skips_a_commit_on_which_the_case_gives_no_answer() {
    for step in ["torch.eye(2).cholesky()", "torch.ones(2) @ torch.ones(3)"] {
        Sandbox::with(&scenario(30, "", step)).run(&["--git-bisect"]).exits(125);
    }
}
