//! `watch` on Python: iterations, lines and holders, with no change to the program.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox, line_of};
use crate::watch::watch;

const TRAINING: &str = include_str!("../programs/training.py");
const HELPERS: &str = include_str!("../programs/helpers.py");
const FRAMEWORKS: &str = include_str!("../programs/frameworks.py");

pub fn python_of(version: &str) -> String {
    let environment = Sandbox::new().torchleak(&["torch", "install", "--python", version]).exits(0).stdout;
    format!("{}/bin/python", environment.trim())
}

pub static PYTHON: LazyLock<String> = LazyLock::new(|| python_of("2.14.1"));

/// A Python in the sandbox that has these packages beside PyTorch.
pub fn with_packages(sandbox: &Sandbox, packages: &[&str]) -> String {
    let (environment, python) = (sandbox.path("environment"), sandbox.path("environment/bin/python"));
    Output::of(Command::new(&*PYTHON).args(["-m", "venv", "--system-site-packages"]).arg(environment)).exits(0);
    Output::of(Command::new(&python).args(["-m", "pip", "install", "--no-compile"]).args(packages)).exits(0);
    python.to_str().unwrap().into()
}

fn train_with(launcher: &[&str], fault: &str) -> Output {
    let sandbox = Sandbox::new();
    sandbox.write("training.py", TRAINING);
    let mut command = sandbox.command(&[&["watch", "--json", "--"], launcher, &["training.py", fault]].concat());
    // None of this may need a compiler.
    Output::of(command.env("CXX", "no-such-compiler").env("TORCHLEAK_HOME", sandbox.path("cache")))
}

fn train(fault: &str) -> Output {
    train_with(&[&PYTHON], fault)
}

/// The layer, the line with this comment, and the holder.
#[track_caller]
fn assert_found(case: &Value, layer: &str, (file, text): (&str, &str), comment: &str, holder: &str) {
    let (at, held) = (&case["allocated_at"][0], &case["held_by"][0]);
    let found = json!([case["verdict"], case["layer"], at["file"], at["line"], held["name"]]);
    assert_eq!(found, json!(["leak", layer, file, line_of(text, comment), holder]), "{case:#}");
}

#[track_caller]
fn assert_history_leaks(case: &Value, axis: &str) {
    assert_found(case, "tensor", ("training.py", TRAINING), "# history", "Trainer.history");
    assert_eq!(json!([case["bytes_per_iteration"], case["program"]["pace"]]), json!([40_000.0, axis]));
}

#[test]
#[ignore = "needs Python"]
fn a_loop_that_ends_in_an_exec_before_watch_has_looked_is_judged() {
    let sandbox = Sandbox::new();
    let code = "import os, signal, sys\nos.kill(os.getppid(), signal.SIGSTOP)\nkept = []\nfor _ in range(60):\n    \
        kept.append(bytes(20_000))\n    sys.audit('torchleak.step')\n\
        os.execv('/bin/sh', ['sh', '-c', 'kill -CONT $PPID'])";
    sandbox.write("loop.py", code);
    let case = watch(&sandbox, &[&PYTHON, "loop.py"]).exits(1).case();
    assert_eq!(json!([case["iterations"], case["held_by"][0]["name"]]), json!([60, "kept"]));
}

#[test]
#[ignore = "needs PyTorch"]
fn a_killed_program_still_gets_its_line_and_its_holder() {
    let case = train("killed").exits(1).says(&["SIGKILL"]).case();
    assert_history_leaks(&case, "optimizer");
    assert_eq!(json!([case["iterations"], case["program"]["signal"], case["torch"]]), json!([251, 9, "2.14.1"]));
    assert_eq!(Vec::from_iter(case["growth"].as_object().unwrap().keys()), ["tensor", "heap", "step_peak", "resident"]);
}

#[test]
#[ignore = "needs PyTorch"]
fn the_oldest_pytorch_is_followed_too() {
    assert_history_leaks(&train_with(&[&python_of("1.13.1")], "history").exits(1).case(), "optimizer");
}

#[test]
#[ignore = "needs PyTorch"]
fn without_an_optimizer_the_model_sets_the_pace_and_not_its_loss() {
    let case = train("inference").exits(1).case();
    assert_history_leaks(&case, "module");
    assert_eq!(case["iterations"], 300);
}

#[test]
#[ignore = "needs PyTorch"]
fn a_kept_view_a_kept_graph_and_a_cycle_in_autograd_are_told_apart() {
    let view = train("view").exits(1).case();
    assert_eq!(json!([view["findings"][0]["kind"], view["unreachable_bytes"]]), json!(["view_pins_base", 0]));
    let kept = train("graph").exits(1).case();
    assert_eq!(
        json!([kept["findings"][0]["kind"], kept["held_by"][0]["name"]]),
        json!(["retained_history", "Trainer.total"])
    );
    let cycle = train("cycle").exits(1).case();
    assert_eq!(json!([cycle["findings"][0]["kind"], cycle["held_by"]]), json!(["graph_cycle", []]), "{cycle:#}");
}

#[test]
#[ignore = "needs PyTorch"]
fn tensors_that_bypass_the_registered_allocator_count_as_tensors() {
    let (model_bytes, batch_bytes) = (4 * (32 * 64 + 64 + 64 + 1), 4 * 4 * 32);
    for (fault, bytes) in [("snapshots", model_bytes), ("workers-batches", batch_bytes)] {
        let case = train(fault).exits(1).case();
        let share = case["growth"]["tensor"].as_f64().unwrap() / f64::from(bytes);
        assert!((0.98..1.02).contains(&share) && case["held_by"][0]["name"] == "Trainer.history", "{case:#}");
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn every_step_counts_where_each_fold_has_its_own_optimizer() {
    let case = train("folds").exits(1).case();
    assert_eq!(json!([case["iterations"], case["held_by"][0]["name"]]), json!([300, "Trainer.history"]), "{case:#}");
}

#[test]
#[ignore = "needs PyTorch"]
fn a_tensors_hooks_are_named_as_the_holder() {
    let case = train("hooks").exits(1).case();
    assert_found(&case, "heap", ("training.py", TRAINING), "# hooks", "Parameter._backward_hooks");
}

#[test]
#[ignore = "needs PyTorch"]
fn a_cache_of_kernels_that_has_not_filled_is_no_leak() {
    assert_eq!(train("shapes").exits(3).says(&["library's cache"]).case()["verdict"], "inconclusive");
}

#[test]
#[ignore = "needs Python"]
fn a_few_stairs_are_not_flat_and_a_leak_after_the_iterations_is_found() {
    let sandbox = Sandbox::new();
    let stairs = "import sys\nkept = []\nfor n in range(1000):\n    scratch = [str(k) for k in range(n % 7)]\n    \
                  if n % 200 == 199: kept.append(bytes(400_000))\n    sys.audit('torchleak.step')";
    let case = watch(&sandbox, &["python3", "-c", stairs]).exits(3).case();
    assert_eq!(
        json!([case["status"], case["iterations"], case["verdict"], case["layer"]]),
        json!(["measured", 1000, "inconclusive", "heap"]),
        "{case:#}"
    );

    let later = "import time, torch\nmodel, kept = torch.nn.ReLU(), []\nfor n in range(50): model(torch.ones(3))\n\
                 for n in range(2500):\n    kept.append(torch.ones(5000))\n    time.sleep(0.001)";
    let case = watch(&sandbox, &[&PYTHON, "-c", later]).exits(1).case();
    assert_eq!(
        json!([case["variant"], case["layer"], case["allocated_at"][0]["line"]]),
        json!(["afterwards", "tensor", 5])
    );
}

#[test]
#[ignore = "needs PyTorch"]
fn a_list_of_losses_and_a_large_last_evaluation_are_mentioned_and_are_no_leak() {
    assert_eq!(train("none").exits(0).case()["program"]["slight_growth"], json!([]));
    assert_eq!(
        train("floats").exits(0).says(&["The heap does grow by", "After the last iteration"]).case()["verdict"],
        "flat"
    );
}

#[test]
#[ignore = "needs PyTorch"]
fn garbage_is_a_leak_only_where_the_collector_is_off() {
    for (fault, verdict) in [("garbage", "flat"), ("garbage-uncollected", "leak")] {
        let case = train(fault).says(&["# garbage"]).case();
        assert_eq!(json!([case["verdict"], case["findings"][0]["kind"]]), json!([verdict, "garbage"]), "{case:#}");
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn what_workers_share_with_their_parent_counts_once() {
    let [alone, with_workers] = ["table", "workers"].map(|fault| train(fault).exits(0).case());
    let peak = |case: &Value, layer: &str| case["peak_bytes"][layer].as_i64().unwrap();
    assert!(with_workers["program"]["processes"].as_i64() >= Some(3));
    // Each of the two workers would add the table's 200 MB.
    assert!((peak(&with_workers, "tensor") - peak(&alone, "tensor")).abs() < 1_000_000);
    assert!((0..150_000_000).contains(&(peak(&with_workers, "resident") - peak(&alone, "resident"))));
}

#[test]
#[ignore = "needs PyTorch"]
fn a_leak_in_a_loaders_workers_is_found_with_its_line() {
    assert_found(
        &train("workers-leak").exits(1).case(),
        "tensor",
        ("training.py", TRAINING),
        "# worker",
        "Samples.cache",
    );
}

/// `comment` marks the line that leaks, if one does.
fn assert_helpers_get(kind: &str, comment: Option<&str>) {
    let sandbox = Sandbox::new();
    sandbox.write("helpers.py", HELPERS);
    for start_method in ["fork", "spawn"] {
        let output = watch(&sandbox, &[&PYTHON, "helpers.py", kind, start_method]);
        let case = output.exits(comment.map_or(0, |_| 1)).case();
        assert_eq!(case["iterations"], 200);
        if let Some(comment) = comment {
            assert_eq!(case["allocated_at"][0]["line"], line_of(HELPERS, comment), "{case:#}");
            assert!((case["bytes_per_iteration"].as_f64().unwrap() - 100_000.0).abs() < 10_000.0, "{case:#}");
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn workers_that_ended_before_watch_has_looked_leak_only_if_they_lasted() {
    assert_helpers_get("pool", Some("# worker"));
    assert_helpers_get("epochs", None);
    let sandbox = Sandbox::new();
    sandbox.write("helpers.py", HELPERS);
    let case = watch(&sandbox, &[&PYTHON, "helpers.py", "second-epoch", "fork"]).case();
    assert_eq!(json!([case["iterations"], case["verdict"] == "leak"]), json!([200, false]), "{case:#}");
}

#[test]
#[ignore = "needs Python"]
fn a_producer_that_exits_just_before_its_consumer_hides_the_leak_of_neither() {
    assert_helpers_get("producer", Some("# worker"));
    assert_helpers_get("consumer", Some("# consumer"));
    assert_helpers_get("neither", None);
}

#[test]
#[ignore = "needs PyTorch"]
fn of_two_ranks_the_one_that_leaks_is_named() {
    let torchrun = [&PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone"];
    let cases = train_with(&torchrun, "1").exits(1).json()["cases"].clone();
    assert_found(&cases[0], "tensor", ("training.py", TRAINING), "# history", "Trainer.history");
    // gloo's threads let go of a bucket of gradients in their own time.
    crate::analyze::assert_near(&cases[0]["bytes_per_iteration"], 40_000.0);
    assert_eq!(
        json!([cases[0]["variant"], cases[1]["variant"], cases[1]["verdict"]]),
        json!(["rank-1", "rank-0", "flat"])
    );
}

#[test]
#[ignore = "needs Python"]
fn a_marker_sets_the_pace_and_pythons_own_objects_are_seen() {
    let text = "import sys\ndef main():\n    seen = {}\n    for n in range(200):\n        \
                seen[n] = 'x' * 1200 + str(n)  # stores\n        sys.audit('torchleak.step')\nmain()\n";
    let sandbox = Sandbox::new();
    // The agent imports the real one of this name.
    sandbox.write("json.py", "raise SystemExit(5)");
    sandbox.write("my loop.py", text);
    for python in [&["python3"][..], &[&PYTHON, "-I"]] {
        let case = watch(&sandbox, &[python, &["my loop.py"]].concat()).exits(1).case();
        assert_found(&case, "heap", ("my loop.py", text), "# stores", "seen");
        assert_eq!(json!([case["iterations"], case["program"]["pace"]]), json!([200, "marker"]));
    }
}

#[test]
#[ignore = "needs Python"]
fn the_table_gives_the_unit_of_growth_only_in_its_heading() {
    let sandbox = Sandbox::new();
    let code = "import sys\nkept = None\nfor _ in range(60):\n    kept = (kept, bytes(2**20))\n    sys.audit('torchleak.step')";
    let output = sandbox.torchleak(&["watch", "--", &PYTHON, "-c", code]).exits(1).says(&["growth/iter", "1.00 MiB  "]);
    assert!(!output.stderr.contains("MiB/iter"), "{}", output.stderr);
}

#[test]
#[ignore = "needs Python"]
fn where_tensors_cannot_be_counted_it_says_so_and_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.write("torch/__init__.py", "__version__ = '9.9.9'");
    sandbox.write("loop.py", "import sys, torch\nkept = []\nfor n in range(100):\n    kept.append(bytes(9000))\n    sys.audit('torchleak.step')");
    let case = watch(&sandbox, &["python3", "loop.py"]).exits(1).says(&["Tensors count as `heap`"]).case();
    assert_eq!(json!([case["layer"], case["peak_bytes"].get("tensor")]), json!(["heap", null]));
}

#[test]
#[ignore = "needs PyTorch, and pip for transformers and Lightning"]
fn real_frameworks_are_flat_when_clean_and_a_planted_leak_is_found() {
    let sandbox = Sandbox::new();
    let python = with_packages(&sandbox, &["transformers==5.27.1", "accelerate==1.16.0", "lightning==2.6.6"]);
    sandbox.write("frameworks.py", FRAMEWORKS);
    for (framework, holder) in [("transformers", "Trainer.history"), ("lightning", "Model.outputs")] {
        let train = |state| watch(&sandbox, &[&python, "frameworks.py", framework, state]);
        assert_eq!(train("clean").exits(0).case()["verdict"], "flat");
        let case = train("leak").exits(1).case();
        assert_found(&case, "tensor", ("frameworks.py", FRAMEWORKS), &format!("# {framework}"), holder);
        assert_eq!(case["bytes_per_iteration"], 8192.0);
    }
}
