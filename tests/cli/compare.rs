//! `compare`, of recordings and of builds. How often its timings err is measured by a script, not here.

use serde_json::{Value, json};

use crate::page::{assert_in_order, text};
use crate::sandbox::{Output, Sandbox, scenario};
use crate::stand_in::IS_LATER;

const CASE: &str = "iterations = 40
params = { keeps = 0, size = 256, sines = 0 }
setup = 'kept, x = [], torch.rand(9999)'
step = '''
kept.extend([torch.ones(256) for _ in range(keeps)])
torch.empty(size)
for _ in range(sines):
    x.sin()
'''";

fn recorded(base: &str, new: &str) -> Sandbox {
    let sandbox = Sandbox::with(CASE);
    for (folder, setting) in [("base", base), ("new", new)] {
        sandbox.torchleak(&["run", "case.toml", "--set", setting, "--out", folder]);
    }
    sandbox
}

fn change(output: &Output, metric: &str) -> Value {
    output.json()["changes"].as_array().unwrap().iter().find(|change| change["metric"] == metric).unwrap().clone()
}

fn figures(output: &Output, metric: &str) -> Value {
    ["base", "new", "ratio", "outcome"].iter().map(|field| change(output, metric)[field].clone()).collect()
}

#[test]
fn a_new_leak_is_a_regression_and_its_fix_an_improvement() {
    let sandbox = recorded("keeps=0", "keeps=1");
    let output = sandbox.torchleak(&["compare", "base", "new", "--json"]).exits(1).says(&["keeps=0", "keeps=1"]);
    assert_eq!(figures(&output, "leak"), json!([0.0, 1024.0, null, "regression"]));
    let back = sandbox.torchleak(&["compare", "new/summary.json", "base", "--json"]);
    assert_eq!(figures(&back, "leak"), json!([1024.0, 0.0, 0.0, "improvement"]));
    sandbox.torchleak(&["compare", "base", "new", "--out", "out"]).exits(1).says(&["leak, 1,024 B/iter", "`kept[*]`"]);
    assert!(sandbox.read("out/compare.md").contains("**regression**"));

    let page = sandbox.read("out/index.html");
    let words = "It now leaks 1,024 B per iteration; in the base, memory is flat.";
    assert_in_order(&text(&page), &["base → new", "case has begun to leak", words, "kept[*]", "Curves", "base flat"]);
    for gone in ["base", "new"] {
        std::fs::remove_dir_all(sandbox.path(gone)).unwrap();
    }
    sandbox.write("out/index.html", "");
    assert_eq!(sandbox.torchleak(&["report", "out", "--json"]).exits(1).json(), output.json());
    assert_eq!(sandbox.read("out/index.html"), page);
}

#[test]
fn a_higher_peak_and_a_slower_kernel_are_named() {
    let output = recorded("size=1e6", "size=2e6").torchleak(&["compare", "base", "new", "--json"]).exits(1);
    assert_eq!(change(&output, "peak")["outcome"], "regression");
    assert!((change(&output, "peak")["ratio"].as_f64().unwrap() - 2.0).abs() < 0.05);
    assert_eq!(change(&output, "leak")["outcome"], "unchanged");

    let output = recorded("sines=0", "sines=300").torchleak(&["compare", "base", "new", "--json"]).exits(1);
    let time = change(&output, "time");
    assert_eq!(json!([time["outcome"], time["kernels"][0]["kernel"]]), json!(["regression", "aten::sin"]));
}

#[test]
fn a_recording_equals_itself_and_another_machine_is_warned_of() {
    let sandbox = recorded("sines=0", "sines=300");
    let same = sandbox.torchleak(&["compare", "base", "base", "--json"]).exits(0);
    assert!(same.json()["changes"].as_array().unwrap().iter().all(|change| change["outcome"] == "unchanged"));
    assert_eq!(same.json()["warnings"], json!([]));

    let mut manifest: Value = serde_json::from_str(&sandbox.read("new/manifest.json")).unwrap();
    manifest["machine"]["cpu"] = "Abacus".into();
    sandbox.write("new/manifest.json", manifest.to_string());
    let output = sandbox.torchleak(&["compare", "base", "new", "--json"]).says(&["the machines differ", "Abacus"]);
    assert_eq!(change(&output, "time")["outcome"], "inconclusive");
}

#[test]
fn a_case_that_now_fails_has_regressed_and_one_that_always_did_has_no_answer() {
    let sandbox = recorded("size=1", "size=-1");
    let output = sandbox.torchleak(&["compare", "base", "new", "--json"]).exits(1).says(&["it failed on", "negative"]);
    assert_eq!(figures(&output, "runs"), json!([1.0, 0.0, null, "regression"]));
    sandbox.torchleak(&["compare", "new", "new"]).exits(3);
}

#[test]
fn two_builds_are_measured_now_and_work_on_some_steps_counts() {
    let step = format!(
        "x + x\nif {IS_LATER} and i % 8 == 7:\n    kept.append(x[:256].clone())\n    [x.sin() for _ in range(200)]"
    );
    let sandbox = Sandbox::with(&scenario(80, "kept, x = [], torch.rand(9999)", &step));
    let builds = sandbox.nightlies("pl");
    let arguments = ["compare", "case.toml", "--torch", &builds[0], "--torch", &builds[1], "--json", "--out", "out"];
    let output = sandbox.torchleak(&arguments).exits(1);
    assert_eq!(figures(&output, "leak"), json!([0.0, 128.0, null, "regression"]));
    let time = change(&output, "time");
    assert_eq!(json!([time["outcome"], time["kernels"][0]["kernel"]]), json!(["regression", "aten::sin"]));
    assert!(time["pairs"].as_u64().unwrap() >= 6 && time["interval"][0].as_f64() <= time["ratio"].as_f64());
    assert_eq!(serde_json::from_str::<Value>(&sandbox.read("out/compare.json")).unwrap(), output.json());
    assert!(sandbox.path("out/case/memory.png").exists());

    let page = sandbox.read("out/index.html");
    let parts =
        ["case has begun to leak on n/1", "It now leaks 128 B", "The time per iteration rose", "aten::sin", "Source"];
    assert_in_order(&text(&page), &parts);
    let again = sandbox.torchleak(&["report", "out", "--page", "--json"]).exits(1).json();
    assert_eq!((&again["changes"], again["cases"].as_array().unwrap().len()), (&output.json()["changes"], 2));
    assert_eq!(sandbox.read("out/index.html"), page);
    sandbox.write("out/compare.json", "{");
    sandbox.torchleak(&["report", "out", "--page"]).exits(2).says(&["out/compare.json: it is cut short", "128 B"]);
}

#[test]
fn a_table_that_was_cut_short_is_not_compared() {
    let sandbox = recorded("keeps=1", "keeps=1");
    let table = sandbox.read("base/case/default/memory.csv");
    sandbox.write("base/case/default/memory.csv", table.split_inclusive('\n').take(11).collect::<String>());
    sandbox.torchleak(&["compare", "base", "new"]).exits(2).says(&["memory.csv has 10 rows, but 40 were recorded"]);
}

#[test]
fn wrong_operands_are_explained() {
    let sandbox = Sandbox::with(CASE);
    sandbox.write("folder/notes.txt", "");
    sandbox.torchleak(&["compare", "case.toml"]).exits(2).says(&["--torch BASE --torch NEW"]);
    sandbox.torchleak(&["compare", "case.toml", "--torch", "2.14.1"]).exits(2).says(&["--torch BASE --torch NEW"]);
    sandbox.torchleak(&["compare", "folder", "gone"]).exits(2).says(&["folder is not a run folder"]);
    sandbox.torchleak(&["compare", "a", "b", "--threshold", "1.05"]).exits(2).says(&["percentage"]);
}
