//! The judge says what it left out, and has the last word on the verdict.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, measure, scenario};

fn reasons(case: &Value) -> Vec<String> {
    let entry =
        |part: &Value| format!("{} {}", part["reason"].as_str().unwrap(), part["layer"].as_str().unwrap_or("-"));
    let mut all = Vec::from_iter(case["left_out"].as_array().unwrap().iter().map(entry));
    all.dedup();
    all
}

#[test]
fn a_plain_leak_leaves_nothing_out() {
    let case = measure(&scenario(50, "kept = []", "kept.append(torch.ones(256))"));
    assert_eq!(json!([case["verdict"], case["left_out"]]), json!(["leak", []]));
}

#[test]
fn a_cache_beside_a_leak_is_left_out_with_the_layers_that_hold_it() {
    let step = "F.conv2d(torch.ones(2, 3, 8, 8 + i), torch.ones(4, 3, 3, 3))\nkept.append(torch.ones(256))";
    let case = measure(&scenario(100, "kept = []", step));
    assert_eq!(json!([case["layer"], case["bytes_per_iteration"]]), json!(["tensor", 1024.0]));
    assert_eq!(reasons(&case), ["cache heap", "outer_layer step_peak", "outer_layer resident"]);
}

#[test]
fn batches_of_random_size_are_left_out_where_they_hide_a_small_leak() {
    let step = "x = torch.ones(random.randint(1, 250_000))\nkept.append(torch.ones(1))";
    let case = measure(&scenario(120, "import random\nkept = []", step));
    assert_eq!(json!([case["growth"]["tensor"], reasons(&case)]), json!([4.0, ["fluctuation tensor"]]));
}

#[test]
fn a_log_is_judged_up_to_the_teardown_of_its_program() {
    let sandbox = Sandbox::new();
    let rows = (0..100).map(|step| format!("{step},{}\n", if step < 90 { 500 + 4 * step } else { 3 }));
    sandbox.write("log.csv", format!("step,rss_mib\n{}", String::from_iter(rows)));
    let case = sandbox.torchleak(&["analyze", "log.csv", "--json"]).exits(1).case();
    assert_eq!(case["left_out"], json!([{"reason": "teardown", "from": 90.0}]));
}

/// No scenario can lose the machine's memory, so the loss is written into its recording.
#[test]
fn memory_missing_after_exit_decides_only_where_nothing_else_leaks_and_always_fails_the_expectation() {
    for (step, expect, layer) in [
        ("torch.ones(256)", "verdict = 'flat'", "after_exit"),
        ("kept.append(torch.ones(256))", "verdict = 'leak', layer = 'tensor'", "tensor"),
    ] {
        let sandbox = Sandbox::with(&format!("{}expect = {{ {expect} }}", scenario(50, "kept = []", step)));
        sandbox.run(&[]).exits(0);
        let mut facts: Value = serde_json::from_str(&sandbox.read("out/case/default/case.json")).unwrap();
        let change = |bytes: u64| json!({"unaccounted": bytes, "shared": 0, "unreclaimable_slab": 0, "vmalloc": 0});
        facts["after_exit"] = json!({"processes": vec![change(50_000_000); 10], "pauses": vec![change(0); 5]});
        sandbox.write("out/case/default/case.json", facts.to_string());

        let case = sandbox.torchleak(&["report", "out", "--page", "--json"]).exits(1).case();
        let answer = json!([case["verdict"], case["layer"], case["findings"][0]["layer"], case["expectation_met"]]);
        assert_eq!(answer, json!(["leak", layer, layer, false]));
        assert_eq!(case["growth"]["after_exit"], 1e6);
    }
}
