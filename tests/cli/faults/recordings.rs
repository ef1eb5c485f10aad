//! A file of a recording that is cut, gone or too new is named, and no verdict is drawn from a part.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::LEAKS;
use crate::history::edit;
use crate::sandbox::{Output, Sandbox};

const LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/logs/plain.csv");

/// In `out`. On a simulated device a row ends in a number, which a cut would only make smaller.
fn recorded() -> Sandbox {
    let text = LEAKS.replace("256", "256, device=device").replace("100", "30");
    let sandbox = Sandbox::with(&format!("device = 'cuda'\n{text}"));
    sandbox.run(&["--device", "cpu"]).exits(1);
    sandbox
}

fn report(sandbox: &Sandbox, runs: &[&str]) -> Output {
    sandbox.torchleak(&[&["report", "--page", "--json"], runs].concat())
}

fn rates(output: &Output) -> Value {
    let rate =
        |case: &Value| json!([case["variant"], case["is_damaged"], case["verdict"], case["bytes_per_iteration"]]);
    output.json()["cases"].as_array().unwrap().iter().map(rate).collect()
}

/// Calls `check` with the file cut at its start, at line ends and within lines, and then with it gone.
fn with_each_cut(sandbox: &Sandbox, name: &str, check: impl Fn()) {
    let whole = fs::read(sandbox.path(name)).unwrap();
    let line_ends = || (1..whole.len() - 1).filter(|end| whole[end - 1] == b'\n');
    for length in
        [0, whole.len() / 2, whole.len() - 3].into_iter().chain(line_ends().next()).chain(line_ends().next_back())
    {
        sandbox.write(name, &whole[..length]);
        check();
    }
    fs::remove_file(sandbox.path(name)).unwrap();
    check();
    sandbox.write(name, whole);
}

#[test]
fn a_cut_file_costs_its_own_case_and_no_other() {
    let sandbox = recorded();
    for name in ["case.json", "memory.csv", "sites.csv", "kernels.csv", "statements.csv"] {
        let name = format!("out/case/a/{name}");
        with_each_cut(&sandbox, &name, || {
            let output = report(&sandbox, &["out"]).exits(2);
            assert_eq!(rates(&output), json!([["a", true, null, null], ["b", false, "leak", 1024.0]]), "{name}");
            assert!(output.case()["reason"].as_str().unwrap().contains(&name));
        });
    }

    let earlier = ["summary.json", "index.html"].map(|name| sandbox.read(format!("out/{name}")));
    sandbox.write("out/case/a/memory.csv", "");
    let summary = sandbox.torchleak(&["report", "out", "--json"]).exits(2).json();
    assert_eq!(["summary.json", "index.html"].map(|name| sandbox.read(format!("out/{name}"))), earlier);
    let merged = summary["run_dir"].as_str().unwrap();
    for file in ["index.html", "junit.xml", "summary.md"] {
        assert!(sandbox.read(format!("{merged}/{file}")).contains("out/case/a/memory.csv: it is cut short"), "{file}");
    }
    assert_eq!(report(&sandbox, &[merged]).exits(2).json()["cases"], summary["cases"]);
    sandbox.torchleak(&["report", "out", "--compact"]).exits(2).says(&["memory.csv", "cannot be a baseline"]);

    sandbox
        .torchleak(&["compare", "out", "out"])
        .exits(2)
        .says(&["These ran on a simulated device, not on CUDA: case/b."]);
    let compared = sandbox.torchleak(&["compare", "out", "out", "--json"]).exits(2).json();
    assert!(compared["changes"].as_array().unwrap().iter().map(|change| &change["variant"]).eq(["b"; 3]));
    let left_out = json!([{"scenario": "case", "variant": "a", "build": "2.14.1",
        "reason": "damaged: cannot read out/case/a/memory.csv: it is cut short"}]);
    assert_eq!((&compared["not_compared"], &compared["warnings"]), (&left_out, &json!([])));
}

#[test]
fn without_its_manifest_a_run_still_has_its_verdicts() {
    let sandbox = recorded();
    sandbox.torchleak(&["report", "out", "--compact", "--out", "small"]).exits(1);
    let check = |run: &str| {
        let output = report(&sandbox, &[run]).exits(2);
        assert_eq!(rates(&output), json!([["a", false, "leak", 1024.0], ["b", false, "leak", 1024.0]]));
        assert!(output.json()["gaps"][0]["text"].as_str().unwrap().contains(&format!("{run}/manifest.json")));
    };
    with_each_cut(&sandbox, "out/manifest.json", || check("out"));
    sandbox.write("small/manifest.json", "{");
    check("small");
    let compared = sandbox.torchleak(&["compare", "small", "out", "--json"]).exits(2).json();
    assert_eq!(compared["warnings"], json!(["cannot read small/manifest.json: it is cut short"]));
    assert_eq!(compared["changes"].as_array().unwrap().len(), 6);
}

#[test]
fn a_cut_archive_costs_its_own_run_and_no_other() {
    let sandbox = recorded();
    sandbox.torchleak(&["report", "out", "--compact", "--out", "small"]).exits(1);
    with_each_cut(&sandbox, "small/cases.tar.zst", || {
        assert_eq!(report(&sandbox, &["small"]).exits(2).says(&["small/cases.tar.zst"]).stdout, "");
        let both = report(&sandbox, &["small", "out"]).exits(2).says(&["small/cases.tar.zst"]);
        assert_eq!(rates(&both), json!([["a", false, "leak", 1024.0], ["b", false, "leak", 1024.0]]));
    });
}

#[test]
fn a_damaged_night_is_named_and_an_earlier_verdict_does_not_stand_in_for_it() {
    let sandbox = recorded();
    Output::of(Command::new("cp").args(["-r", "out", "later"]).current_dir(sandbox.path(""))).exits(0);
    edit(&sandbox, "later/manifest.json", |run| run["started"] = json!("2100-01-01T00:00:00Z"));
    for name in ["later/case/a/case.json", "out/case/b/sites.csv"] {
        sandbox.write(name, "");
    }
    let mut rates = rates(&report(&sandbox, &["out", "later"]).exits(2)).as_array().unwrap().clone();
    rates.sort_by_key(Value::to_string);
    assert_eq!(json!(rates), json!([["a", true, null, null], ["b", false, "leak", 1024.0], ["b", true, null, null]]));
}

#[test]
fn a_folder_of_results_of_every_kind_is_reported() {
    let sandbox = Sandbox::with(LEAKS);
    sandbox.torchleak(&["analyze", LOG, "--out", "all/log"]).exits(1);
    sandbox.torchleak(&["analyze", LOG, "--out", "all/log again"]).exits(1);
    sandbox.torchleak(&["report", "all"]).exits(1).says(&["all/log/index.html", "all/log again/index.html"]);

    sandbox.write("all/log/manifest.json", "{");
    sandbox.write("all/compare.json", "a copy of mine");
    sandbox.torchleak(&["run", "case.toml", "--variant", "a", "--out", "all/run"]).exits(1);
    sandbox.torchleak(&["watch", "--out", "all/watch", "--from-outside", "--", "true"]).exits(3);
    sandbox.torchleak(&["compare", "all/run", "all/run", "--out", "all/compared"]).exits(0);
    let output = report(&sandbox, &["all"]).exits(1).says(&["all/log is the analysis of a log, and is left out"]);
    let cases = output.json()["cases"].as_array().unwrap().clone();
    let mut engines: Vec<_> = cases.iter().map(|case| case["engine"].as_str().unwrap()).collect();
    engines.sort();
    assert_eq!(engines, ["libtorch", "watch"]);
}

#[test]
fn a_newer_format_asks_for_an_update_whatever_else_has_changed_in_it() {
    let sandbox = Sandbox::new();
    for manifest in [r#"{"format": 2, "torchleak": "9.0.0", "cases": {}}"#, r#"{"format": 2, "torchleak": {}}"#] {
        sandbox.write("new/manifest.json", manifest);
        for line in [&["report", "new"][..], &["compare", "new", "new"], &["run", "new"]] {
            sandbox.torchleak(line).exits(2).says(&["new/manifest.json is in format 2", "newer torchleak", "update"]);
        }
    }
    assert_eq!(sandbox.path("new").read_dir().unwrap().count(), 1);
    sandbox.write("compared/compare.json", r#"{"format": 2}"#);
    sandbox.write("compared/compare.md", "");
    sandbox.torchleak(&["report", "compared"]).exits(2).says(&["compare.json is in format 2", "update"]);
}
