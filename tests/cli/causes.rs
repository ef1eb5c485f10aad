//! Growth that has an end is told from a leak, and a finding names the cause, the stack and the peak.

use serde_json::{Value, json};

use crate::analyze::assert_near;
use crate::sandbox::{Output, Sandbox, line_of, measure, scenario};
use crate::watch::watch;
use crate::watch_python::{PYTHON, with_packages};

const CAUSES: &str = include_str!("../programs/causes.py");
const LOOP: &str = "import sys\nkept = []\ndef run():\n    for _ in range(200):\n        kept.append(make())\n        \
                    sys.audit('torchleak.step')\ndef make():\n    bytes(900_000)\n    return bytes(9000)\n";

fn watched(arguments: &[&str]) -> Output {
    let sandbox = Sandbox::new();
    sandbox.write("causes.py", CAUSES);
    watch(&sandbox, &[&[&PYTHON, "causes.py"], arguments].concat())
}

/// The verdict, the first finding's kind and the first holder.
#[track_caller]
fn assert_answer(case: &Value, answer: [&str; 3]) {
    assert_eq!(
        json!([case["verdict"], case["findings"][0]["kind"], case["held_by"][0]["name"]]),
        json!(answer),
        "{case:#}"
    );
}

#[test]
fn a_slow_leak_beside_a_large_tensor_peaks_in_the_last_iteration() {
    let case = measure(&scenario(100, "table, kept = torch.empty(50_000_000), []", "kept.append(torch.ones(99))"));
    assert_eq!(case["peak"]["iteration"], 99, "{case:#}");
}

#[test]
fn a_scenarios_deque_is_a_plateau_before_it_fills_and_hides_no_leak() {
    let setup = "from collections import deque\nreplay, kept = deque(maxlen=5000), []";
    let case = measure(&scenario(200, setup, "replay.append(torch.ones(2000))"));
    assert_answer(&case, ["plateau", "bounded_buffer", "replay"]);
    assert_near(&case["plateau"]["projected_bytes"], 5000.0 * 8000.0);

    let case = measure(&scenario(200, setup, "replay.append(torch.ones(2000))\nkept.append(torch.ones(100))"));
    assert_answer(&case, ["leak", "held", "kept"]);
    assert_eq!(case["held_by"][0]["bytes_per_iteration"], 400.0);
}

#[test]
fn each_holder_has_its_own_rate() {
    let case = measure(&scenario(200, "a, b = [], []", "a.append(torch.ones(3000)); b.append(torch.ones(1000))"));
    assert_near(&case["held_by"][0]["bytes_per_iteration"], 12_000.0);
    assert_near(&case["held_by"][1]["bytes_per_iteration"], 4000.0);
}

#[test]
fn a_cycle_that_keeps_no_storage_is_still_traced_to_its_in_place_write() {
    let text = scenario(
        200,
        "field = torch.rand(9, 9, requires_grad=True) * 1",
        "low = field[:-1] * field[1:]\nfield[1:] = low",
    );
    let finding = measure(&text)["findings"][0].clone();
    assert_eq!(finding["kind"], "in_place_cycle");
    assert!(
        finding["text"].as_str().unwrap().contains(&format!("line {} writes", line_of(&text, "= low"))),
        "{finding}"
    );
}

#[test]
fn all_that_is_outside_the_subset_is_listed_at_once() {
    let sandbox = Sandbox::with(&scenario(20, "import os\nimport time\nimport os", "torch.ones(1)"));
    sandbox.torchleak(&["check", "case.toml"]).says(&["`os` is outside", "and so is the module `time`\n"]);
}

#[test]
#[ignore = "needs PyTorch"]
fn a_cycle_through_a_hook_is_not_blamed_on_an_in_place_write_beside_it() {
    let setup = "w = torch.ones(999, requires_grad=True)\nclass Box: pass";
    let step = "box = Box()\nbox.out = torch.empty(999).copy_(w).cos()\nbox.out.grad_fn.register_hook(lambda *grads, box=box: None)";
    let case = Sandbox::with(&scenario(100, setup, step)).run(&["--engine", "python"]).exits(1).case();
    assert_eq!(json!([case["findings"][0]["kind"], case["findings"][0]["pattern"]]), json!(["graph_cycle", "hooks"]));
}

#[test]
#[ignore = "needs PyTorch"]
fn a_scenario_says_that_it_left_out_a_loaders_worker() {
    let setup = "batches = iter(torch.utils.data.DataLoader(range(9999), num_workers=1))";
    Sandbox::with(&scenario(300, setup, "next(batches)"))
        .run(&["--engine", "python"])
        .says(&["started child processes"]);
}

#[test]
fn a_cache_is_no_leak_when_the_budget_ends_the_run() {
    let step = "F.conv2d(torch.ones(2, 3, 40 + i % 37, 40 + i % 41), kernel)";
    let sandbox = Sandbox::with(&format!("setup = 'kernel = torch.ones(4, 3, 3, 3)'\nstep = '{step}'"));
    assert_ne!(sandbox.run(&["--budget", "200ms"]).case()["verdict"], "leak");
}

#[test]
fn a_scenarios_peak_has_its_iteration_its_lines_a_chart_and_a_flame_graph() {
    let text = scenario(
        60,
        "",
        "scores = torch.ones(20_000_000 if i == 31 else 10)\nmore = scores[:5_000_000] * 2\ndel scores, more",
    );
    let sandbox = Sandbox::with(&text);
    let peak = sandbox.run(&[]).exits(0).case()["peak"].clone();
    let lines = [0, 1].map(|at| peak["allocated_at"][at]["line"].clone());
    assert_eq!(json!([peak["iteration"], lines]), json!([31, [line_of(&text, "scores ="), line_of(&text, "more =")]]));
    assert_near(&peak["bytes"], 100e6);
    assert_near(&peak["allocated_at"][0]["bytes"], 80e6);
    sandbox.torchleak(&["report", "out"]).says(&["peaked at 95.4 MiB on the host"]);
    assert!(sandbox.read("out/case/default/peak.folded").lines().next().unwrap().ends_with(";aten::ones 80000000"));
    assert!(sandbox.read("out/index.html").contains("At the peak"));
}

#[test]
#[ignore = "needs PyTorch"]
fn a_bounded_buffer_is_a_plateau_with_the_size_at_which_it_stops() {
    let buffers = [
        ("deque", "replay", 50_000.0 * 8000.0),
        ("lru-cache", "features", 5000.0 * 8000.0),
        ("preallocated", "table", 2048.0 * 262_144.0),
    ];
    for (cause, holder, bytes) in buffers {
        let case = watched(&[cause]).exits(0).case();
        assert_answer(&case, ["plateau", "bounded_buffer", holder]);
        assert_near(&case["plateau"]["projected_bytes"], bytes);
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn a_bound_excuses_no_other_growth() {
    let case = watched(&["deque-and-leak"]).exits(1).case();
    assert_answer(&case, ["leak", "held", "kept"]);
    assert_eq!(
        json!([case["bytes_per_iteration"], case["allocated_at"][0]["line"]]),
        json!([80.0, line_of(CAUSES, "# small")])
    );
    assert_answer(&watched(&["huge-deque"]).case(), ["leak", "bounded_buffer", "replay"]);
    for cause in ["deque-and-list", "deque-of-lists", "preallocated-and-mapped"] {
        watched(&[cause]).exits(1);
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn a_known_pattern_is_named_with_its_cure() {
    for (cause, pattern, cure) in [
        ("function-cache", "function_cache", "maxsize"),
        ("method-cache", "method_cache", "cached_property"),
        ("tracebacks", "traceback", "str(error)"),
    ] {
        let case = watched(&[cause]).exits(1).says(&[cure]).case();
        assert_eq!(case["findings"][0]["pattern"], pattern, "{case:#}");
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn what_stays_after_a_trial_or_an_epoch_is_told_from_the_second_on() {
    for (arguments, steps) in [(&["trials", "2"][..], 1), (&["trials", "3"], 2), (&["epochs"], 2)] {
        let case = watched(arguments).exits(3).case();
        assert_answer(&case, ["inconclusive", "held", "kept"]);
        assert_eq!(
            Vec::from_iter(case["steps"].as_array().unwrap().iter().map(|step| &step["bytes"])),
            vec![1 << 20; steps]
        );
    }
    watched(&["clean-trials", "2"]).exits(0);
}

#[test]
#[ignore = "needs PyTorch"]
fn a_programs_peak_is_explained_also_when_it_is_killed() {
    for (cause, code) in [("spike", 0), ("spike-and-kill", 3)] {
        let peak = watched(&[cause]).exits(code).says(&["peaked at"]).case()["peak"].clone();
        assert_eq!(
            json!([peak["iteration"], peak["allocated_at"][0]["line"]]),
            json!([71, line_of(CAUSES, "# spike")])
        );
        assert_near(&peak["allocated_at"][0]["bytes"], f64::from(200 << 20));
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn functions_and_classes_that_a_library_makes_for_the_loop_are_held_by_its_variable() {
    for cause in ["wrappers", "mocks"] {
        assert_answer(&watched(&[cause]).exits(1).case(), ["leak", "held", "kept"]);
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn classes_that_wait_for_the_collector_are_no_leak() {
    assert_eq!(watched(&["classes"]).exits(0).case()["findings"][0]["kind"], "garbage");
}

#[test]
#[ignore = "needs PyTorch"]
fn a_worker_that_copies_a_list_of_strings_leaks_and_one_that_reads_a_tensor_does_not() {
    let case = watched(&["strings"]).exits(1).says(&["DataLoader"]).case();
    assert_eq!(json!([case["layer"], case["findings"][0]["kind"]]), json!(["resident", "copy_on_write"]));
    assert_eq!(watched(&["array"]).exits(0).case()["findings"], json!([]));
}

#[test]
#[ignore = "needs PyTorch"]
fn a_trace_is_one_iteration_and_what_it_leaves_is_held_in_native_code() {
    let case = watched(&["traces"]).exits(1).case();
    assert_eq!(json!([case["iterations"], case["held_by"][0]["name"]]), json!([60, "<CompilationUnit>"]), "{case:#}");
}

#[test]
#[ignore = "needs Python"]
fn an_installed_package_has_a_stack_and_has_lines_if_it_is_the_users_own() {
    let sandbox = Sandbox::new();
    sandbox.write("site-packages/tool/__init__.py", LOOP);
    sandbox.write("site-packages/tool/__main__.py", "import tool\ntool.run()");
    sandbox.write("main.py", "import tool\ntool.run()");
    let site = |arguments: &[&str]| {
        let mut command = sandbox.command(&[&["watch", "--json", "--", &PYTHON], arguments].concat());
        Output::of(command.env("PYTHONPATH", sandbox.path("site-packages"))).exits(1).case()["allocated_at"][0].clone()
    };
    let (file, line) = ("site-packages/tool/__init__.py", line_of(LOOP, "return bytes"));
    let stack = json!([
        {"file": file, "line": line, "function": "make"},
        {"file": file, "line": line_of(LOOP, "kept.append"), "function": "run"},
        {"file": "main.py", "line": 2, "function": "<module>"},
    ]);
    let library = site(&["main.py"]);
    assert_eq!(json!([library["file"], library["line"], library["stack"]]), json!(["main.py", 2, stack]));

    let started = site(&["-m", "tool"]);
    sandbox.write("site-packages/tool-1.dist-info/direct_url.json", r#"{"dir_info": {}, "url": "file:///tool"}"#);
    sandbox.write("site-packages/tool-1.dist-info/RECORD", "tool/__init__.py,,\n");
    for own in [started, site(&["main.py"])] {
        assert_eq!(json!([own["file"], own["line"]]), json!([file, line]));
    }
}

#[test]
#[ignore = "needs PyTorch, and pip for IPython and torchmetrics"]
fn frameworks_have_their_cells_metrics_and_recompilations_named() {
    let sandbox = Sandbox::new();
    let python = with_packages(&sandbox, &["ipython", "torchmetrics"]);
    let run = |code: &str| watch(&sandbox, &[&python, "-c", code]).exits(1);
    let cell = format!(
        "import IPython\nIPython.InteractiveShell.instance().run_cell({}, store_history=True)",
        json!(format!("{LOOP}run()"))
    );
    let site = run(&cell).says(&["bytes(9000)"]).case()["allocated_at"][0].clone();
    assert_eq!(json!([site["file"], site["line"]]), json!(["Cell In[1]", line_of(LOOP, "return bytes")]));

    let each_step = |setup: &str, steps: u32, step: &str| {
        run(&format!(
            "import sys, torch\n{setup}\nfor n in range({steps}):\n    {step}\n    sys.audit('torchleak.step')"
        ))
        .case()
    };
    let case = each_step("import torchmetrics\nall = torchmetrics.CatMetric()", 200, "all.update(torch.ones(999))");
    assert_eq!(case["findings"][0]["pattern"], "metric");
    let setup = "import IPython\nshell = IPython.InteractiveShell.instance()\nshell.run_cell('import torch')";
    let case = each_step(setup, 60, "shell.run_cell('torch.zeros(99_999)', store_history=True)");
    assert_near(&case["allocated_at"][0]["bytes_per_iteration"], 400_000.0);
    assert_eq!(json!([case["held_by"][0]["name"], case["findings"][0]["pattern"]]), json!(["Out", "cell_outputs"]));
    let setup = "torch._dynamo.config.recompile_limit = 99\nfast = torch.compile(lambda x: x + 1, backend='eager', dynamic=False)";
    assert_eq!(each_step(setup, 45, "fast(torch.ones(2 + n))")["findings"][0]["kind"], "recompilation");
}
