//! What `index.html` says.

use serde_json::json;

use crate::history::edit;
use crate::sandbox::{Sandbox, scenario};
use crate::stand_in::IS_LATER;

const STEP: &str = "x = torch.ones(100)\nkept.append(torch.ones(256))";

/// What stands between the tags, with a space for each.
pub fn text(html: &str) -> String {
    let body = html.rsplit("</style>").next().unwrap().split("<script>").next().unwrap();
    let parts = body.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    parts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in\n{rest}")).1);
}

#[test]
fn a_run_has_its_finding_first_and_then_curves_source_and_kernels() {
    let sandbox = Sandbox::with(&scenario(40, "kept = []", STEP));
    sandbox.run(&[]).exits(1);
    let page = sandbox.read("out/index.html");
    let finding = "Tensor memory grows by 1,024 B per iteration, from aten::ones on line 7";
    let parts = [
        "case leaks",
        finding,
        "live tensor storage",
        "warm-up",
        "iteration",
        "7 kept.append(",
        "Kernels",
        "aten::fill_",
    ];
    assert_in_order(&text(&page), &parts);
    let row = |code: &str| text(page.split("<tr>").find(|row| row.contains(code)).unwrap());
    let (steady, leaking) = (row("x = torch.ones(100)"), row("kept.append(torch"));
    assert!(!steady.contains("/iter") && steady.contains(" B ") && steady.ends_with('s'), "{steady}");
    assert_in_order(&leaking, &["kept[*] keeps", "+1,", "B/iter"]);
    assert!(page.contains("<path class=\"fit\""));
    assert_in_order(&text(&sandbox.read("out/case/memory.svg")), &["fitted line", "live tensor storage", "warm-up"]);

    sandbox.torchleak(&["report", "out", "--page", "--out", "alone"]).exits(1);
    assert_eq!(
        (sandbox.read("alone/index.html"), std::fs::read_dir(sandbox.path("alone")).unwrap().count()),
        (page, 1)
    );
}

#[test]
fn a_program_measured_per_second_has_seconds_and_its_own_lines() {
    let sandbox = Sandbox::with(&scenario(400, "kept = []", "kept.append(torch.ones(256))"));
    sandbox.run(&[]).exits(1);
    let sites = "out/case/default/sites.csv";
    let site = sandbox.table(sites).into_iter().find(|row| row["operator"] == "aten::ones").unwrap()["site"].clone();
    sandbox.write(sites, sandbox.read(sites).replace(",\n", ",src/train.py\n"));
    edit(&sandbox, "out/case/default/case.json", |case| {
        case["torch"] = json!(null);
        case["watched"] = json!({"pace": "clock", "state": "ended", "processes": 1, "notes": [], "quotes": {site: "log.append(loss)"}});
    });
    sandbox.torchleak(&["report", "out"]).exits(1);
    let page = text(&sandbox.read("out/index.html"));
    assert_in_order(&page, &["0 1 2 3 4 seconds", "Allocated at", "src/train.py:6 log.append(loss) +1", "KiB/s"]);
    assert!(!page.contains("Source") && page.contains("growth 100 KiB/s"));
    assert_in_order(&text(&sandbox.read("out/case/memory.svg")), &["leak in tensor, 100 KiB/s", "seconds"]);
}

#[test]
fn report_redoes_an_analysis_without_its_log_and_passes_over_it_among_runs() {
    let sandbox = Sandbox::with(&scenario(30, "", "pass"));
    sandbox.write("gpu.csv", include_str!("../logs/nvidia-smi.csv"));
    let analyzed = sandbox.torchleak(&["analyze", "gpu.csv", "--out", "all/log"]).exits(1);
    let page = sandbox.read("all/log/index.html");
    assert_in_order(&text(&page), &["1 of 2 series leaks", "It grows by 2.00 MiB per second", "No growth.", "seconds"]);
    for file in ["gpu.csv", "all/log/index.html"] {
        std::fs::remove_file(sandbox.path(file)).unwrap();
    }
    assert_eq!(sandbox.torchleak(&["report", "all/log"]).exits(1).stdout, analyzed.stdout);
    assert_eq!(sandbox.read("all/log/index.html"), page);
    assert_eq!(sandbox.torchleak(&["report", "all", "--json"]).exits(1).case()["verdict"], "leak");

    sandbox.torchleak(&["run", "case.toml", "--out", "all/run"]).exits(0);
    sandbox
        .torchleak(&["report", "all", "--page"])
        .exits(0)
        .says(&["all/log is the analysis of a log, and is left out"]);
    sandbox.write("all/log/account.json", "{");
    sandbox.torchleak(&["report", "all/log"]).exits(2).says(&["`torchleak analyze` on gpu.csv", "account.json"]);
}

#[test]
fn a_finding_in_a_matrix_names_the_builds_that_differ_and_a_failed_case_has_no_final_verdict_in_its_plot() {
    let step = format!("if {IS_LATER}: kept.append(torch.ones(256))");
    let sandbox = Sandbox::with(&scenario(30, "kept = []", &step));
    sandbox.nightlies("pl");
    sandbox.run(&["--torch", "n/0", "--torch", "n/1"]).exits(1);
    assert_in_order(&text(&sandbox.read("out/index.html")), &["grows by 1,024 B", "it differs: flat on n/0."]);

    sandbox.write("case.toml", scenario(40, "", "1 / (35 - i)"));
    sandbox.torchleak(&["run", "case.toml", "--out", "failed"]).exits(3);
    assert!(sandbox.read("failed/case/memory.svg").contains("default: flat so far"));
}

#[test]
fn a_leak_that_is_small_beside_its_warm_up_gets_a_close_up() {
    let step = "kept.append(torch.ones(256))\nif i == 1: model = torch.ones(1_000_000)";
    let sandbox = Sandbox::with(&scenario(60, "kept = []", step));
    sandbox.run(&[]).exits(1);
    assert_in_order(&text(&sandbox.read("out/index.html")), &["live tensor storage", "tensor after warm-up", "3,960"]);
    assert_in_order(&text(&sandbox.read("out/case/memory.svg")), &["tensor: after warm-up", "3,960"]);
}
