//! Several builds in one run, shards, `report`, and repeating a run from its manifest.

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox, scenario};
use crate::stand_in::IS_LATER;

const HOSTILE: &str = "<b>&|*\u{1}]]>";

fn two_variants() -> String {
    let step = format!("if keeps and {IS_LATER}:\n    kept.append(torch.ones(256))");
    let variants =
        "params = { keeps = false }\n[variants.clean]\n[variants.\"<b>&|*\\u0001]]>\"]\nparams = { keeps = true }";
    scenario(30, "kept = []", &step) + variants
}

fn outcomes(output: &Output) -> Value {
    let cases = output.json()["cases"].as_array().unwrap().clone();
    cases.iter().map(|case| json!([case["build"], case["torch"], case["variant"], case["verdict"]])).collect()
}

fn run_shard(sandbox: &Sandbox, shard: &str) -> Output {
    let out = format!("shards/{}", &shard[..1]);
    sandbox.torchleak(&[
        "run",
        "case.toml",
        "--torch",
        "n/0",
        "--torch",
        "n/1",
        "--shard",
        shard,
        "--out",
        &out,
        "--json",
    ])
}

fn whole() -> Value {
    json!([
        ["n/0", "2.14.1", "clean", "flat"],
        ["n/0", "2.14.1", HOSTILE, "flat"],
        ["n/1", "2.14.9", "clean", "flat"],
        ["n/1", "2.14.9", HOSTILE, "leak"]
    ])
}

#[test]
fn shards_merge_into_the_whole_matrix_and_a_missing_one_is_noticed() {
    let sandbox = Sandbox::with(&two_variants());
    sandbox.nightlies("pl");
    run_shard(&sandbox, "1/3").exits(0);
    let partial = sandbox.torchleak(&["report", "shards", "--out", "partial"]);
    partial.exits(3).says(&["shard 2/3 is missing", "shard 3/3 is missing"]);
    assert!(sandbox.read("partial/junit.xml").contains("errors=\"2\""));

    run_shard(&sandbox, "3/3").exits(1);
    sandbox.torchleak(&["report", "shards", "--out", "two"]).exits(1);
    sandbox.torchleak(&["compare", "two", "two"]).exits(3).says(&["shard 2/3 is missing"]);
    run_shard(&sandbox, "2/3").exits(0);
    sandbox.torchleak(&["report", "shards/1", "--out", "retry"]);
    let merged = sandbox.torchleak(&["report", "shards/3", "retry", "shards", "--out", "all", "--json"]).exits(1);
    assert_eq!((outcomes(&merged), &merged.json()["gaps"]), (whole(), &json!([])));
    assert!(sandbox.path("all/case/memory.svg").exists());

    let junit = sandbox.read("all/junit.xml");
    assert!(
        ["tests=\"4\"", "failures=\"1\"", "errors=\"0\""].iter().all(|count| junit
            .lines()
            .nth(1)
            .unwrap()
            .contains(count))
            && junit.contains("expected no leak, found leak in tensor")
    );
    let mut reader = quick_xml::Reader::from_str(&junit);
    while reader.read_event().unwrap() != quick_xml::events::Event::Eof {}
    assert!(
        [junit, sandbox.read("all/summary.md")].iter().all(|text| !text.contains("<b>") && !text.contains('\u{1}'))
    );

    let name = format!("case/{HOSTILE} [n/1, cpu]");
    let bencher: Value = serde_json::from_str(&sandbox.read("all/bencher.json")).unwrap();
    assert_eq!(bencher[&name]["leak-rate"]["value"], 1024.0);
    let github: Vec<Value> = serde_json::from_str(&sandbox.read("all/github-action-benchmark.json")).unwrap();
    assert_eq!(github.len(), 12);
    assert!(github.iter().all(|entry| entry["value"].as_f64().unwrap() > 0.0 && entry["unit"].is_string()));
}

#[test]
fn a_shard_with_no_cases_is_fine_and_one_cut_short_is_not() {
    let sandbox = Sandbox::with(&scenario(30, "", "pass"));
    assert_eq!(sandbox.run(&["--shard", "2/2"]).exits(0).json()["cases"], json!([]));
    let manifest = sandbox.read("out/manifest.json").replace("\"cases_planned\": 0", "\"cases_planned\": 5");
    sandbox.write("out/manifest.json", manifest);
    sandbox.torchleak(&["report", "out"]).exits(3).says(&["shard 2/2 is unfinished"]);
    sandbox.run(&["--shard", "0/2"]).exits(2).says(&["K from 1"]);
}

#[test]
fn a_compact_recording_gives_the_same_summary_without_any_libtorch() {
    let sandbox = Sandbox::with(&two_variants());
    sandbox.nightlies("pl");
    let original = sandbox.run(&["--torch", "n/0", "--torch", "n/1"]).exits(1);
    sandbox.torchleak(&["report", "out", "--compact", "--out", "small"]).exits(1);
    assert_eq!(std::fs::read_dir(sandbox.path("small")).unwrap().count(), 3);
    std::fs::remove_dir_all(sandbox.path("n")).unwrap();
    let again = sandbox.torchleak(&["report", "small", "--json"]).exits(1);
    assert_eq!(again.json()["cases"], original.json()["cases"]);
    let compared = sandbox.torchleak(&["compare", "small", "out", "--json"]).exits(0);
    assert_eq!(compared.json()["changes"].as_array().unwrap().len(), 12);
}

#[test]
fn report_redraws_a_run_in_place_and_refuses_one_that_points_outside() {
    let sandbox = Sandbox::with(&scenario(30, "", "pass"));
    sandbox.run(&[]).exits(0);
    std::fs::remove_file(sandbox.path("out/case/memory.png")).unwrap();
    sandbox.torchleak(&["report", "out"]).exits(0);
    assert!(sandbox.path("out/case/memory.png").exists());
    sandbox
        .write("out/manifest.json", sandbox.read("out/manifest.json").replace("case/default", "../out/case/default"));
    sandbox.torchleak(&["report", "out"]).exits(2).says(&["points outside"]);
}

#[test]
fn a_manifest_repeats_its_run_without_the_scenario_file() {
    let text = "params = { size = 1 }\nsetup = 'kept = []'\nstep = 'kept.append(torch.ones(size))'\n[variants.a]\n[variants.b]";
    let sandbox = Sandbox::with(text);
    let flags = ["run", "case.toml", "--variant", "b", "--set", "size=512", "-n", "33", "--out", "out", "--json"];
    let first = Output::of(sandbox.command(&flags).env("MALLOC_ARENA_MAX", "3")).exits(1);
    std::fs::remove_file(sandbox.path("case.toml")).unwrap();
    sandbox.write("attached.json", format!("\u{feff}{}", sandbox.read("out/manifest.json").replace('\n', "\r\n")));

    for (target, out) in [("attached.json", "again"), ("out", "once more")] {
        let again = sandbox.torchleak(&["run", target, "--out", out, "--json"]).exits(1);
        assert_eq!(outcomes(&again), outcomes(&first));
        assert_eq!(json!([again.case()["iterations"], again.case()["bytes_per_iteration"]]), json!([33, 2048.0]));
        let [old, new]: [Value; 2] =
            ["out", out].map(|run| serde_json::from_str(&sandbox.read(format!("{run}/manifest.json"))).unwrap());
        assert_eq!((&new["torch"], &new["environment"]["MALLOC_ARENA_MAX"]), (&old["torch"], &json!("3")));
    }
    let elsewhere =
        sandbox.torchleak(&["run", "attached.json", "--torch", &sandbox.nightlies("l")[0], "--json"]).exits(1);
    assert_eq!(outcomes(&elsewhere), json!([["n/0", "2.14.9", "b", "leak"]]));
    sandbox
        .torchleak(&["run", elsewhere.json()["run_dir"].as_str().unwrap()])
        .exits(2)
        .says(&["name a build with --torch"]);
}

#[test]
fn the_committed_baseline_still_opens() {
    let baseline = concat!(env!("CARGO_MANIFEST_DIR"), "/results/baseline");
    let output = Sandbox::new().torchleak(&["compare", baseline, baseline, "--variant", "cpu", "--json"]).exits(0);
    let changes = output.json()["changes"].as_array().unwrap().clone();
    assert_eq!(changes.iter().filter(|change| change["metric"] == "leak" && change["new"] == 400_000.0).count(), 10);
}

#[test]
fn builds_that_share_a_row_are_named_from_oldest_to_newest_in_whatever_order_they_ran() {
    let (sandbox, baseline) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/results/baseline"));
    let read = |name: &str| std::fs::read(format!("{baseline}/{name}")).unwrap();
    let mut manifest: serde_json::Value = serde_json::from_slice(&read("manifest.json")).unwrap();
    let cases = manifest["cases"].as_array_mut().unwrap();
    cases.retain(|case| case["variant"] == "not-kept");
    cases.rotate_left(3);
    sandbox.write("run/manifest.json", manifest.to_string());
    sandbox.write("run/cases.tar.zst", read("cases.tar.zst"));
    sandbox.torchleak(&["report", "run", "--page", "--out", "page"]).exits(0).says(&["1.13.1 to pip:2.16.0 (10)"]);
}
