//! `sweep`, on a few operators at a time.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox};
use crate::watch_python::PYTHON;

const TWICE: [&str; 4] = ["--torch", "2.14.1", "--torch", "2.14.1"];

fn command(sandbox: &Sandbox, ops: &str, flags: &[&str]) -> Command {
    let mut command = sandbox.command(&["sweep", "--json"]);
    command.args(ops.split_whitespace().map(|glob| format!("--ops={glob}"))).args(flags);
    command
}

fn sweep(sandbox: &Sandbox, ops: &str, flags: &[&str]) -> Output {
    Output::of(&mut command(sandbox, ops, flags))
}

/// Each as its operator and its metric, in the order of the alphabet.
fn listed(findings: &Value) -> Vec<String> {
    let words = |one: &Value| format!("{} {}", one["op"].as_str().unwrap(), one["metric"].as_str().unwrap());
    let all = std::collections::BTreeSet::from_iter(findings.as_array().unwrap().iter().map(words));
    all.into_iter().map(|words| words.replace("aten::", "")).collect()
}

#[test]
fn one_build_lists_its_leaks_as_scenarios_and_says_what_was_not_run() {
    let sandbox = Sandbox::new();
    let found = sweep(&sandbox, "add neg from_file record_stream _cudnn_r*", &["--out", "out"]).exits(1).json();
    let leak = &found["findings"][0];
    assert_eq!(listed(&found["findings"]), ["add leak"]);
    assert_eq!(json!([leak["layout"], leak["mode"], found["operators"]["run"]]), json!(["sparse_csr", "forward", 2]));
    let reasons = found["operators"]["not_run"].to_string();
    assert!(
        ["files", "no recipe gives a value for its `s`", "private"].iter().all(|why| reasons.contains(why)),
        "{reasons}"
    );

    let scenario = leak["scenario"].as_str().unwrap();
    assert_eq!(sandbox.torchleak(&["run", scenario, "--json"]).exits(1).case()["findings"][0]["kind"], "library_loss");
    assert!(sandbox.read(leak["report"].as_str().unwrap()).contains("for i in measured_iterations"));
    assert!(sandbox.read("out/index.html").contains("A report to paste"));

    let entry = format!("[[accepted]]\ncase = {}\nmetric = 'leak'\nreason = 'Reported'", leak["name"]);
    sandbox.write("torchleak-accepted.toml", entry);
    assert_eq!(sandbox.torchleak(&["report", "out", "--json"]).exits(0).json()["known"][0]["reason"], "Reported");
    sandbox.write("torchleak-accepted.toml", "");
    sandbox.write(scenario, "edited");
    sandbox.torchleak(&["report", "out"]).exits(1);
    assert_eq!(sandbox.read(scenario), "edited");
}

#[test]
fn a_build_against_itself_reports_nothing_though_results_are_random_or_unset() {
    let found = sweep(&Sandbox::new(), "empty_permuted rand_like sort mm _foreach_neg_", &TWICE).exits(0).json();
    let lists = json!([found["findings"], found["improvements"], found["known"], found["operators"]["run"]]);
    assert_eq!(lists, json!([[], [], [], 5]));
}

#[test]
fn shards_merge_into_the_whole_and_a_missing_one_is_no_pass() {
    let sandbox = Sandbox::new();
    let run = |shard: &str| {
        sweep(&sandbox, "neg neg_ sign ceil", &["--shard", shard, "--out", &format!("parts/{}", &shard[..1])])
    };
    let first = run("1/2").exits(0).json()["operators"]["run"].as_u64().unwrap();
    sandbox.torchleak(&["report", "parts"]).exits(3).says(&["shard 2/2 is missing"]);
    run("2/2").exits(0);
    let whole = sandbox.torchleak(&["report", "parts", "parts/1", "--json"]).exits(0).json();
    assert!((1..4).contains(&first) && whole["operators"]["run"] == 4, "{whole:#}");
    sweep(&sandbox, "ceil", &["--out", "other"]).exits(0);
    sandbox.torchleak(&["report", "parts", "other"]).exits(2).says(&["cannot be merged"]);
}

#[test]
fn an_interrupted_sweep_goes_on_from_where_it_was() {
    let (sandbox, ops) = (Sandbox::new(), "floor* trunc* round* is*inf");
    let cache = sandbox.torchleak(&["torch", "install"]).exits(0).stdout;
    let journals = std::path::Path::new(cache.trim()).ancestors().nth(2).unwrap().join("sweeps");
    let has_result = || {
        let mut texts =
            std::fs::read_dir(&journals).into_iter().flatten().flatten().map(|file| std::fs::read(file.path()));
        texts.any(|text| {
            ["floor", "trunc", "round"]
                .iter()
                .any(|op| String::from_utf8_lossy(text.as_deref().unwrap_or(&[])).contains(op))
        })
    };
    let mut first = command(&sandbox, ops, &["--out", "out"]).stderr(Stdio::null()).spawn().unwrap();
    while !has_result() {
        assert!(first.try_wait().unwrap().is_none(), "it ended without a journal");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    first.kill().and_then(|()| first.wait()).unwrap();
    let found = sweep(&sandbox, ops, &["--out", "out"]).says(&["Resuming an interrupted sweep"]).json();
    assert!(found["run_dir"] == "out" && found["operators"]["run"].as_u64() >= Some(10) && !has_result(), "{found:#}");
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    sweep(&sandbox, "sofmax", &[]).exits(2).says(&["matches no operator", "did you mean `softmax`"]);
    sweep(&sandbox, "neg", &["--bisect"]).exits(2).says(&["--bisect needs two builds"]);
    sweep(&sandbox, "from_file", &[]).exits(3).says(&["no operator was run"]);
    sweep(&sandbox, "", &["--", "./missing"]).exits(2).says(&["no such command"]);
    sweep(&sandbox, "", &["--", "true"]).exits(3).says(&["no operator of PyTorch's was seen"]);
}

#[test]
fn a_night_fails_on_a_sweeps_finding_until_it_is_accepted() {
    let sandbox = Sandbox::new();
    sandbox.write("matrix.toml", "[jobs.ops]\nbuilds = ['2.14.1']\nsweep = ['add', 'neg']\nshards = 2");
    let night = |flags: &[&str]| sandbox.torchleak(&[&["nightly", "--matrix=matrix.toml"], flags].concat());
    night(&["--out=first"]).exits(1).says(&["aten::add on sparse_csr float32 leaks in 2.14.1"]);
    assert!(sandbox.read("first/report/junit.xml").contains("<failure"));
    assert!(sandbox.read("first/report/ops/sweep/scenarios/add-float32-csr-leak.toml").contains("to_sparse_csr"));
    night(&["--accept"]).exits(0);
    night(&[]).exits(0).says(&["(accepted)"]);
}

/// The flags of a base and a faulty build, and the library that makes it so.
fn planted(sandbox: &Sandbox) -> ([&'static str; 4], std::path::PathBuf) {
    let (source, library) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/planted.c"), sandbox.path("planted.so"));
    Output::of(
        Command::new("c++").args(["-x", "c", "-shared", "-fPIC", "-fno-builtin", source, "-ldl", "-o"]).arg(&library),
    )
    .exits(0);
    (["--torch", "2.14.1", "--torch", &PYTHON], library)
}

#[test]
#[ignore = "needs PyTorch"]
fn each_kind_of_fault_is_found_and_a_crash_or_a_hang_costs_no_other_operator() {
    let sandbox = Sandbox::new();
    let (builds, library) = planted(&sandbox);
    let mut command = command(&sandbox, "hypot hypot_ atan2 arctan2 nextafter asinh acosh sign neg", &builds);
    let found = Output::of(command.args(["--timeout=1s"]).env("LD_PRELOAD", library)).exits(1).json();
    let all = listed(&found["findings"]);
    for planted in ["hypot time", "atan2 leak", "nextafter output", "asinh runs", "acosh runs"] {
        assert!(all.contains(&planted.into()), "{planted}: {all:?}");
    }
    // The first two only share a cause, and the third has no fault.
    assert!(
        ["hypot_ time", "arctan2 leak", "neg "].iter().all(|other| all.iter().all(|own| !own.starts_with(other))),
        "{all:?}"
    );
    assert_eq!(found["operators"]["run"], 9);
}

#[test]
#[ignore = "needs PyTorch"]
fn a_programs_own_calls_are_swept_by_their_share_of_its_time() {
    let sandbox = Sandbox::new();
    let program = "import torch\nfrom torch import nn\n\
        model = nn.Sequential(nn.Embedding(50, 32), nn.LayerNorm(32), nn.Linear(32, 50))\n\
        adam, points = torch.optim.Adam(model.parameters()), torch.rand(300, 400)[:, ::2]\n\
        for _ in range(30):\n    \
            words = torch.randint(50, (8, 5))\n    \
            with torch.autocast('cpu'): scores = model(words)\n    \
            nn.functional.cross_entropy(scores.transpose(1, 2), words).backward()\n    \
            adam.step()\n    \
            torch.hypot(points, points)\n";
    sandbox.write("train.py", program);
    let (builds, library) = planted(&sandbox);
    let mut command = command(&sandbox, "", &[&builds[..], &["--", &PYTHON, "train.py"]].concat());
    let found = Output::of(command.env("LD_PRELOAD", library)).exits(1).json();
    let first = &found["findings"][0];
    assert_eq!(json!([first["op"], first["metric"], first["inputs"]]), json!(["aten::hypot", "time", "300×200"]));
    assert!(sandbox.read(first["scenario"].as_str().unwrap()).contains("as_strided([300, 200], [400, 2])"));
    assert!(
        found["program"]["replayed_share"].as_f64() > Some(0.95) && first["share"].as_f64() > Some(0.05),
        "{found:#}"
    );
    assert_eq!(found["operators"]["not_run"], json!([]));
}

#[test]
#[ignore = "needs other versions"]
fn a_sweep_finds_known_defects_between_releases() {
    let of = |base, new, ops| sweep(&Sandbox::new(), ops, &["--torch", base, "--torch", new]).json();
    assert!(listed(&of("2.6.0", "2.7.1", "div*")["findings"]).contains(&"div time".into()));
    assert!(listed(&of("2.3.1", "2.4.1", "linalg_*norm")["improvements"]).contains(&"linalg_vector_norm time".into()));
    assert!(listed(&of("2.1.2", "2.3.1", "sub_")["improvements"]).contains(&"sub_ leak".into()));
}
