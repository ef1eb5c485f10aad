//! A recording that is cut, damaged or too new gets a refusal that names its file, and never a verdict.

use std::fs;

use super::LEAKS;
use crate::sandbox::Sandbox;

#[test]
fn a_file_that_is_cut_anywhere_is_named() {
    // On a simulated device a row ends in a number, which a cut would only make smaller.
    let sandbox = Sandbox::with(&format!("device = 'cuda'\n{}", LEAKS.replace("256", "256, device=device")));
    sandbox.run(&["--variant", "a", "--device", "cpu"]).exits(1);
    sandbox.torchleak(&["report", "out", "--compact", "--out", "small"]).exits(1);
    let of_case = ["case.json", "memory.csv", "sites.csv", "kernels.csv", "statements.csv"];
    let others = ["out/manifest.json", "small/cases.tar.zst"].map(String::from);
    for name in of_case.map(|name| format!("out/case/a/{name}")).into_iter().chain(others) {
        let (whole, run) = (fs::read(sandbox.path(&name)).unwrap(), name.split('/').next().unwrap());
        let last_line = whole[..whole.len() - 1].iter().rposition(|byte| *byte == b'\n').unwrap_or(0);
        for length in [0, whole.len() / 2, last_line + 1, whole.len() - 3] {
            sandbox.write(&name, &whole[..length]);
            sandbox.torchleak(&["report", run]).exits(2).says(&[&name]);
        }
        sandbox.torchleak(&["compare", run, run]).exits(2).says(&[&name]);
        sandbox.write(&name, whole);
    }
}

#[test]
fn a_newer_format_asks_for_an_update_whatever_else_has_changed_in_it() {
    let sandbox = Sandbox::new();
    for manifest in [r#"{"format": 2, "torchleak": "9.0.0", "cases": {}}"#, r#"{"format": 2, "torchleak": {}}"#] {
        sandbox.write("new/manifest.json", manifest);
        for line in [&["report", "new"][..], &["compare", "new", "new"], &["run", "new"]] {
            sandbox.torchleak(line).exits(2).says(&["new/manifest.json is in format 2", "newer torchleak", "update"]);
        }
    }
    assert_eq!(sandbox.path("new").read_dir().unwrap().count(), 1);
}
