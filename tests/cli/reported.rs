//! The shipped scenarios give their known results.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn find<'a>(summary: &'a Value, scenario: &str, variant: &str) -> &'a Value {
    let mut cases = summary["cases"].as_array().unwrap().iter();
    cases.find(|case| case["scenario"] == scenario && case["variant"] == variant).unwrap()
}

/// `after_exit` reads the whole machine's memory, so another test can leave it without an answer. It is then asked again.
fn after_exit_once_quiet(case: &Value) -> Value {
    let arguments = ["run", "tensor-list", "--variant", case["variant"].as_str().unwrap(), "--json"];
    let again = (0..5).map(|_| Sandbox::new().torchleak(&arguments).case()["after_exit"].clone());
    let mut answers = [case["after_exit"].clone()].into_iter().chain(again);
    answers.find(|answer| answer["verdict"] != "inconclusive").expect("the machine was never quiet")
}

#[test]
fn the_five_reported_cases_run_outside_the_checkout_and_give_their_verdicts() {
    let summary = Sandbox::new().torchleak(&["run", "--json"]).exits(0).json();
    let results = [
        ("trex-reward", "reported", json!(["flat", null, "cpu"])),
        ("trex-reward", "no-backward", json!(["flat", null, "cpu"])),
        ("trex-reward", "undetached-loss", json!(["leak", "heap", "cpu"])),
        ("trex-reward", "growing-pairs", json!(["leak", "step_peak", "cpu"])),
        ("batch-to", "reported", json!(["plateau", "device_tensor", "simulated"])),
        ("batch-to", "field-wise", json!(["flat", null, "simulated"])),
        ("batch-to", "fresh-batches", json!(["flat", null, "simulated"])),
        ("non-scalar-backward", "reported", json!(["leak", "tensor", "cpu"])),
        ("non-scalar-backward", "scalar-sum", json!(["flat", null, "cpu"])),
        ("non-scalar-backward", "non-scalar-alone", json!(["flat", null, "cpu"])),
        ("non-scalar-backward", "scalar-create-graph", json!(["leak", "tensor", "cpu"])),
        ("non-scalar-backward", "grads-cleared", json!(["flat", null, "cpu"])),
        ("tensor-list", "reported", json!(["leak", "device_tensor", "simulated"])),
        ("tensor-list", "cpu", json!(["leak", "tensor", "cpu"])),
        ("tensor-list", "not-kept", json!(["flat", null, "cpu"])),
        ("cholesky-cpu", "reported", json!(["flat", null, "cpu"])),
        ("cholesky-cpu", "call-removed", json!(["flat", null, "cpu"])),
        ("cholesky-cpu", "legacy-call", json!([null, null, "cpu"])),
        ("cholesky-cpu", "accumulated-loss", json!(["leak", "heap", "cpu"])),
        ("cholesky-cpu", "create-graph", json!(["leak", "tensor", "cpu"])),
    ];
    assert_eq!(summary["cases"].as_array().unwrap().len(), results.len());
    for (scenario, variant, result) in results {
        let case = find(&summary, scenario, variant);
        assert_eq!(json!([case["verdict"], case["layer"], case["device"]]), result, "{case:#}");
    }
    assert_eq!(find(&summary, "cholesky-cpu", "legacy-call")["status"], "skipped");
    assert_eq!(find(&summary, "batch-to", "reported")["held_by"][0]["path"], "loader[*].x");
    assert_eq!(find(&summary, "non-scalar-backward", "reported")["findings"][0]["kind"], "create_graph");
    for scenario in ["batch-to", "non-scalar-backward"] {
        assert!(find(&summary, scenario, "reported")["note"].as_str().unwrap().contains("inference"));
    }
    for variant in ["reported", "cpu"] {
        let case = find(&summary, "tensor-list", variant);
        assert_eq!(case["bytes_per_iteration"], 400_000.0);
        assert_eq!(json!([case["held_by"][0]["name"], case["findings"][0]["kind"]]), json!(["kept", "held"]));
        let after_exit = after_exit_once_quiet(case);
        assert!(after_exit["verdict"] == "flat" && after_exit["processes"].as_u64() >= Some(5), "{after_exit}");
    }
}

#[test]
fn the_further_cases_give_their_known_results() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/further");
    let summary = Sandbox::new().torchleak(&["run", folder, "--json", "--budget", "60s"]).exits(0).json();
    let case = |name: &str| find(&summary, name, "default");
    let kinds = [
        ("inplace-normalise", "in_place_cycle"),
        ("csr-add", "library_loss"),
        ("running-loss", "retained_history"),
        ("conv-new-shapes", "library_cache"),
        ("replay-buffer", "filled_buffer"),
    ];
    for (name, kind) in kinds {
        assert_eq!(case(name)["findings"][0]["kind"], kind, "{:#}", case(name));
    }
    assert_eq!(case("inplace-normalise")["bytes_per_iteration"], 32_832.0);
    assert_eq!(case("inplace-normalise")["held_by"], json!([]));
    assert_eq!(case("csr-add")["growth"]["tensor"], 0.0);
    let text = case("csr-add")["findings"][0]["text"].as_str().unwrap().to_owned();
    assert!(text.contains("inside `mkl_sparse_") && text.contains("` in libmkl_"), "{text}");
    assert_eq!(case("running-loss")["held_by"][0]["path"], "total.grad_fn");
    assert_eq!(case("replay-buffer")["plateau"]["iteration"], 2000);
    assert_eq!(case("replay-buffer")["held_by"][0]["bytes"], 56_000_000);
    assert_eq!(case("function-dirty-view")["status"], "skipped");
}

#[test]
fn the_recording_from_a_real_gpu_still_gets_its_verdicts() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/results/gpu");
    let summary = Sandbox::new().torchleak(&["report", folder, "--page", "--out", "out", "--json"]).exits(0).json();
    let cases = summary["cases"].as_array().unwrap();
    assert_eq!(cases.iter().filter(|case| case["expectation_met"] == true).count(), 20);
    let moved = find(&summary, "batch-to", "reported");
    assert_eq!(json!([moved["device"], moved["findings"][0]["kind"]]), json!(["cuda:0", "moved_to_device"]));
}

#[test]
fn the_last_steps_graph_beside_a_full_cache_is_not_called_a_buffer() {
    let setup = "conv = nn.Conv2d(8, 8, 3, padding=1)";
    let step = "y = torch.ones(2, 8, 4, 4 + i % 12)\nfor _ in range(400): y = conv(y)\ny.sum().backward()";
    let sandbox = Sandbox::with(&crate::sandbox::scenario(50, setup, step));
    let case = sandbox.torchleak(&["run", "case.toml", "--json"]).exits(0).case();
    let kinds = Vec::from_iter(case["findings"].as_array().unwrap().iter().map(|finding| &finding["kind"]));
    assert_eq!(json!([kinds, case["held_by"][0]["path"]]), json!([["library_cache"], "y.grad_fn"]), "{case:#}");
}
