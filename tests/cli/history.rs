//! `report` on many nights.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, scenario};

pub fn edit(sandbox: &Sandbox, file: &str, change: impl FnOnce(&mut Value)) {
    let mut document = serde_json::from_str(&sandbox.read(file)).unwrap();
    change(&mut document);
    sandbox.write(file, document.to_string());
}

/// A copy of the run in `from`, as if made on that day of March in so many seconds per iteration.
fn night(sandbox: &Sandbox, from: &str, day: usize, seconds: f64, calibration: f64) -> String {
    let folder = format!("nights/{day}");
    fs::create_dir_all(sandbox.path("nights")).unwrap();
    let copied =
        std::process::Command::new("cp").arg("-r").args([from, &folder].map(|name| sandbox.path(name))).status();
    assert!(copied.unwrap().success());
    edit(sandbox, &format!("{folder}/manifest.json"), |run| {
        run["started"] = json!(format!("2026-03-{day:02}T02:00:00Z"))
    });
    let batches = json!([{"seconds_per_iteration": seconds, "yardstick_seconds": calibration}]);
    edit(sandbox, &format!("{folder}/case/default/case.json"), |case| case["batches"] = batches);
    folder
}

/// In `nights/`: a busy night on the 3rd, twice the time from the 7th on, and a leak from the 11th.
pub fn nights() -> Sandbox {
    let sandbox = Sandbox::new();
    for (out, step, code) in [("clean", "x = torch.ones(2500)", 0), ("leaking", "kept.append(torch.ones(2500))", 1)] {
        sandbox.write("case.toml", scenario(30, "kept = []", step));
        sandbox.torchleak(&["run", "case.toml", "--out", out]).exits(code);
    }
    for (day, milliseconds) in (1..).zip([1.0, 1.02, 2.6, 0.98, 1.0, 1.0, 2.0, 2.04, 1.96, 2.0, 2.0, 2.02]) {
        night(&sandbox, if day < 11 { "clean" } else { "leaking" }, day, milliseconds / 1000.0, 1.0);
    }
    sandbox
}

fn points(summary: &Value) -> Value {
    let points = summary["history"][0]["change_points"].as_array().unwrap().iter();
    points.map(|point| json!([point["metric"], point["started"].as_str().unwrap()[8..10], point["outcome"]])).collect()
}

#[test]
fn change_points_fall_on_their_nights_and_the_latest_night_gives_the_verdict() {
    let sandbox = nights();
    let summary = sandbox.torchleak(&["report", "nights", "--out", "all", "--json"]).exits(1).json();
    let expected = json!([["time", "07", "regression"], ["leak", "11", "regression"], ["peak", "11", "regression"]]);
    assert_eq!(points(&summary), expected);
    assert_eq!((summary["cases"].as_array().unwrap().len(), &summary["cases"][0]["verdict"]), (1, &json!("leak")));
    let time = "Between 2026-03-06 02:00 and 2026-03-07 02:00 UTC, the time rose from 1.00 ms to 2.00 ms (2.00×).";
    assert!(["index.html", "summary.md"].iter().all(|file| sandbox.read(format!("all/{file}")).contains(time)));

    // The merged run keeps the nights apart, and its sources add nothing to it.
    let again = sandbox.torchleak(&["report", "all", "nights", "--page", "--out", "again"]).exits(1);
    again.says(&["recorded 12 times", time, "a leak of 9.77 KiB/iter began", "the scenario's text"]);

    night(&sandbox, "clean", 13, 0.002, 1.0);
    sandbox.torchleak(&["report", "nights", "--page"]).exits(0).says(&["a leak of 9.77 KiB/iter ended"]);
}

#[test]
fn a_slower_machine_is_no_regression_and_shards_of_other_nights_are_no_retries() {
    let sandbox = Sandbox::with(&scenario(30, "", "pass"));
    sandbox.run(&["--shard", "1/2"]).exits(0);
    for day in 1..=8 {
        let slowdown = if day < 5 { 1.0 } else { 1.8 };
        night(&sandbox, "out", day, 0.001 * slowdown, slowdown);
    }
    let summary = sandbox.torchleak(&["report", "nights", "--page", "--json"]).exits(3).json();
    assert_eq!(points(&summary), json!([["time", "05", "inconclusive"]]));
}

#[test]
fn a_run_with_other_flags_is_another_case_and_keeps_its_verdict() {
    let sandbox = Sandbox::with(
        &(scenario(30, "kept = []", "if keeps: kept.append(torch.ones(256))") + "params = { keeps = true }"),
    );
    sandbox.run(&[]).exits(1);
    sandbox.torchleak(&["run", "case.toml", "--set", "keeps=false", "--out", "later"]).exits(0);
    let summary = sandbox.torchleak(&["report", "out", "later", "--page", "--json"]).exits(1).json();
    assert_eq!((summary["cases"].as_array().unwrap().len(), &summary["history"]), (2, &json!([])));
}

fn rename_build(sandbox: &Sandbox, folder: &str, name: &str, full_version: Option<&str>) {
    edit(sandbox, &format!("{folder}/manifest.json"), |run| {
        (run["torch"][0]["name"], run["torch"][0]["full_version"]) = (json!(name), json!(full_version));
        run["shares"][0]["matrix"] = json!(name);
    });
    edit(sandbox, &format!("{folder}/case/default/case.json"), |case| case["build"] = json!(name));
}

#[test]
fn a_build_that_changes_each_night_has_one_history_whose_change_points_name_both_builds() {
    let sandbox = nights();
    let report = |name: &str, full_version: Option<&str>| {
        for day in 1..=12 {
            let dated = |text: &str| text.replace("DD", &format!("{day:02}"));
            rename_build(&sandbox, &format!("nights/{day}"), &dated(name), full_version.map(dated).as_deref());
        }
        sandbox.torchleak(&["report", "nights", "--page", "--json"]).exits(1).json()
    };
    for (name, full_version, label) in [
        ("2.14.1.dev202603DD+cpu", None, "2.14.1.dev202603DD+cpu"),
        ("/builds/2026-03-DD", None, "/builds/2026-03-DD (2.14.1)"),
        ("/src/pytorch", Some("2.14.1a0+gitabcdeDD"), "/src/pytorch (2.14.1a0+gitabcdeDD)"),
    ] {
        let summary = report(name, full_version);
        let expected =
            json!([["time", "07", "regression"], ["leak", "11", "regression"], ["peak", "11", "regression"]]);
        assert_eq!((points(&summary), summary["cases"].as_array().unwrap().len()), (expected, 1), "{name}");
        let (leak, [base, new]) =
            (&summary["history"][0]["change_points"][1], ["10", "11"].map(|day| label.replace("DD", day)));
        assert_eq!(json!([leak["base_build"], leak["new_build"]]), json!([base, new]));
        let page = sandbox.read(format!("{}/index.html", summary["run_dir"].as_str().unwrap()));
        assert!(page.contains(&format!("The build went from {base} to {new}.")), "{name}");
    }
    assert_eq!(report("2.1DD.0", None)["history"], json!([]));
}

#[test]
fn builds_that_the_shards_of_one_matrix_measured_stay_side_by_side() {
    let sandbox = Sandbox::with(&scenario(30, "", "pass"));
    sandbox.nightlies("pp");
    for (day, shard) in [(1, "1/2"), (2, "2/2")] {
        let out = format!("shard-{day}");
        sandbox
            .torchleak(&["run", "case.toml", "--torch", "n/0", "--torch", "n/1", "--shard", shard, "--out", &out])
            .exits(0);
        edit(&sandbox, &format!("{out}/manifest.json"), |run| {
            run["started"] = json!(format!("2026-03-01T0{day}:00:00Z"))
        });
    }
    let summary = sandbox.torchleak(&["report", "shard-1", "shard-2", "--page", "--json"]).exits(0).json();
    assert_eq!((summary["cases"].as_array().unwrap().len(), &summary["history"]), (2, &json!([])));
}
