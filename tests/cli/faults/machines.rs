//! Machines that report less, or allow less, than most.

use std::process::Command;

use serde_json::json;

use super::disk::compile_library;
use crate::sandbox::{Output, Sandbox, scenario};

#[test]
fn without_zoneinfo_and_rss_anon_a_run_passes_with_a_note() {
    let sandbox = Sandbox::with(&format!("after_exit = true\n{}", scenario(100, "", "torch.ones(9)")));
    let mut run = sandbox.command(&["run", "case.toml", "--json", "--out", "out"]);
    let case = Output::of(run.env("LD_PRELOAD", compile_library("sandboxed"))).exits(0).case();
    assert_eq!(json!([case["status"], case["verdict"], case["after_exit"]]), json!(["measured", "flat", null]));
    assert!(case["peak_bytes"]["resident"].as_i64() > Some(10 << 20), "{case:#}");
    sandbox.torchleak(&["report", "out"]).says(&["includes mapped files", "after exit was not measured", "zoneinfo"]);
}

#[test]
fn a_low_limit_on_address_space_is_a_plain_error() {
    let sandbox = Sandbox::with(&scenario(30, "", "torch.ones(9)"));
    sandbox.run(&[]).exits(0);
    let run_within = |mebibytes: u32| {
        let line = format!("ulimit -v {}; exec \"$0\" run case.toml", mebibytes << 10);
        let mut shell = Command::new("sh");
        Output::of(shell.current_dir(sandbox.path("")).args(["-c", &line, env!("CARGO_BIN_EXE_torchleak")]))
    };
    run_within(200).exits(3).says(&["`ulimit -v` allows only"]);
    // How much is enough depends on the machine.
    for mebibytes in [400, 500, 600, 700] {
        let output = run_within(mebibytes);
        let is_plain = output.stdout.contains("No growth") || output.stderr.contains("`ulimit -v` allows only");
        assert!(is_plain && !output.stderr.contains("panicked"), "{mebibytes}: {}", output.stderr);
    }
    run_within(4000).exits(0);
}
