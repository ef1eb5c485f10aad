//! `--engine python`: the same answers from real PyTorch, and those that only it can give.

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox, line_of, scenario};

const PYTHON: [&str; 2] = ["--engine", "python"];

fn run(text: &str) -> Output {
    Sandbox::with(text).run(&PYTHON)
}

/// Of these cases, both engines must measure `measured` and agree on them. Each other case has its reason.
fn assert_engines_agree(scenarios: &[&str], total: usize, measured: usize) {
    let cases = |engine| {
        let output =
            Sandbox::new().torchleak(&[&["run", "--json", "--device", "cpu", "--engine", engine], scenarios].concat());
        output.exits(0).json()["cases"].as_array().unwrap().clone()
    };
    let answer = |case: &Value| {
        let tensor_rate = case["growth"]["tensor"].as_f64().map(f64::round);
        let holder = &case["held_by"][0]["name"];
        json!([
            case["scenario"],
            case["variant"],
            case["verdict"],
            case["layer"],
            tensor_rate,
            holder,
            case["findings"][0]["kind"]
        ])
    };
    let (on_libtorch, on_python) = (cases("libtorch"), cases("python"));
    assert_eq!([on_libtorch.len(), on_python.len()], [total; 2]);
    let pairs = || on_libtorch.iter().zip(&on_python);
    let is_measured = |case: &Value| case["status"] == "measured" && case["verdict"].is_string();
    assert_eq!(pairs().filter(|(ours, theirs)| is_measured(ours) && is_measured(theirs)).count(), measured);
    for (ours, theirs) in pairs() {
        assert_eq!([&ours["scenario"], &ours["variant"]], [&theirs["scenario"], &theirs["variant"]]);
        match (ours["cause"].as_str(), ours["device"].as_str()) {
            (Some("outside_subset"), _) => assert_eq!(theirs["expectation_met"], true),
            (_, Some("simulated")) => assert_eq!(theirs["cause"], "needs_gpu"),
            _ => assert_eq!(answer(ours), answer(theirs)),
        }
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn both_engines_agree_on_the_reported_cases() {
    assert_engines_agree(&[], 20, 15);
}

#[test]
#[ignore = "needs PyTorch"]
fn both_engines_agree_on_the_further_cases() {
    assert_engines_agree(&[concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/further")], 14, 13);
}

#[test]
#[ignore = "needs PyTorch"]
fn a_custom_function_bisects_to_its_fix() {
    let command = ["bisect", "function-dirty-view", "--good", "2.10.0", "--bad", "2.9.1", "--json"];
    let sandbox = Sandbox::new();
    let found = sandbox.torchleak(&[&command[..], &PYTHON].concat()).exits(0).json();
    assert_eq!(json!([found["boundaries"][0]["good"], found["boundaries"][0]["bad"]]), json!(["2.10.0", "2.9.1"]));
    assert!(sandbox.read(found["report"].as_str().unwrap()).contains("a cycle in the autograd graph"));
}

#[test]
#[ignore = "needs PyTorch"]
fn pythons_own_objects_are_counted_with_their_line_and_holder() {
    let setup = "import dataclasses\n@dataclasses.dataclass\nclass Log:\n    rows: dict\nlog, other = Log({}), []";
    let text = scenario(
        300,
        setup,
        "x = torch.randn(8) * 0.5\nlog.rows[f'step {i}'] = [x.sum().item()] * 50  # stores\nprint(i)",
    );
    let output = run(&text).exits(1);
    let (case, line) = (output.case(), line_of(&text, "# stores"));
    let (at, held) = (&case["allocated_at"][0], &case["held_by"][0]);
    assert_eq!(
        json!([case["layer"], at["line"], at["op"], held["path"], held["line"]]),
        json!(["heap", line, "python", "log.rows", line])
    );
    assert!(case["peak_bytes"]["step_peak"].as_i64().unwrap() < 1_000_000, "importing torch is no part of it");
    assert_eq!(output.stderr.matches("\n299\n").count(), 1);
}

#[test]
#[ignore = "needs PyTorch"]
fn what_only_a_library_keeps_is_held_and_not_lost() {
    let case =
        run(&scenario(200, "import shlex\nshlex.kept = []", "shlex.kept.append(torch.ones(999))")).exits(1).case();
    let held = &case["held_by"][0];
    assert_eq!(json!([held["path"], held["bytes"], case["unreachable_bytes"]]), json!(["shlex.kept", 200 * 3996, 0]));
}

#[test]
#[ignore = "needs PyTorch"]
fn garbage_is_named_as_that_and_is_a_leak_only_where_the_collector_is_off() {
    let variants = "[params]\noff = false\n[variants.on]\n[variants.off]\nparams = { off = true }\n";
    let text = scenario(200, "if off:\n    gc.disable()", "node = [torch.ones(10_000)]\nnode.append(node)") + variants;
    let cases =
        run(&text).exits(1).says(&["39.1 KiB per iteration of tensor memory is garbage in reference cycles, mostly from `aten::ones` on line 7"]).json()["cases"].clone();
    let answer = |case: &Value| json!([case["verdict"], case["findings"][0]["kind"], case["unreachable_bytes"]]);
    let right = [json!(["flat", "garbage", 0]), json!(["leak", "garbage", 0])];
    assert_eq!([answer(&cases[0]), answer(&cases[1])], right, "{cases:#}");
}

#[test]
#[ignore = "needs PyTorch"]
fn errors_crashes_and_hangs_end_their_case_alone_and_name_their_line() {
    let step = "x = torch.ones(9)\nif i == 20: exec(fault)  # here";
    let faults = [
        ("raises", "raise KeyError(5)"),
        ("crashes", "import os; os.abort()"),
        ("hangs", "while True: x + 1"),
        ("slips", "torch.onse(1)"),
    ];
    let variants = faults.map(|(name, code)| format!("[variants.{name}]\nparams = {{ fault = '{code}' }}\n"));
    let text = scenario(50, "", step) + "[params]\nfault = ''\n" + &variants.concat();
    let output = Sandbox::with(&text).run(&[&PYTHON[..], &["--timeout", "3s"]].concat()).exits(2);
    let cases = output.json()["cases"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(cases.iter().map(|case| &case["cause"])), ["error", "crash", "timeout", "bad_input"]);
    for case in cases {
        assert!(
            case["reason"].as_str().unwrap().starts_with(&format!("case.toml:{}:", line_of(&text, "# here"))),
            "{case:#}"
        );
        assert_eq!(case["iterations"], 20);
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn reduce_takes_all_of_python() {
    let sandbox = Sandbox::with(&scenario(60, "kept = set()", "unused = lambda: (yield)\nkept.add(torch.ones(999))"));
    let found = sandbox.torchleak(&[&["reduce", "case.toml", "--json"][..], &PYTHON].concat()).exits(0).json();
    assert_eq!(json!([found["statements_before"], found["statements_after"]]), json!([3, 2]));
}

#[test]
fn only_the_flag_turns_it_on_and_a_syntax_error_needs_no_python() {
    Sandbox::with("engine = 'python'\nstep = 'pass'").run(&[]).exits(2).says(&["engine"]);
    run("step = 'x = (1'").exits(2).says(&["syntax error", "case.toml:1"]);

    Sandbox::new().torchleak(&["check", "function-dirty-view", "--engine", "python"]).exits(0);

    let sandbox = Sandbox::with(&scenario(20, "", "pass"));
    sandbox.run(&[]).exits(0);
    let mut manifest: Value = serde_json::from_str(&sandbox.read("out/manifest.json")).unwrap();
    manifest["cases"][0]["engine"] = "python".into();
    sandbox.write("out/manifest.json", manifest.to_string());
    sandbox.torchleak(&["run", "out"]).exits(2).says(&["repeat it with --engine python"]);
}
