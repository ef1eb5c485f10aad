//! `list`, `check`, `new`, `doctor` and `torch`.

use crate::sandbox::{Output, Sandbox};

#[test]
fn list_names_the_built_in_scenarios_and_their_variants() {
    let sandbox = Sandbox::new();
    sandbox.torchleak(&["list"]).exits(0).says(&["trex-reward", "growing-pairs", "replay-buffer"]);
    assert_eq!(sandbox.torchleak(&["list", "--json"]).json()["scenarios"].as_array().unwrap().len(), 19);
}

#[test]
fn a_new_scenario_passes_check_meets_its_expectations_and_is_never_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.torchleak(&["new", "my loop"]).exits(0).says(&["torchleak run 'my loop.toml'"]);
    sandbox.torchleak(&["check", "my loop.toml"]).exits(0).says(&["2 variants"]);
    sandbox.torchleak(&["run", "my loop.toml"]).exits(0).says(&["leak", "flat", "`total.grad_fn`"]);
    sandbox.write("my loop.toml", "mine");
    sandbox.torchleak(&["new", "my loop.toml"]).exits(2).says(&["exists already"]);
    assert_eq!(sandbox.read("my loop.toml"), "mine");
}

#[test]
fn check_reports_every_faulty_file_of_a_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("all/a.toml", "step = 'nope'");
    sandbox.write("all/deeper/b.toml", "stpe = ''");
    sandbox.torchleak(&["check", "all"]).exits(2).says(&["a.toml:1:9", "b.toml:1:1"]);
}

#[test]
fn a_scenario_saved_on_windows_is_read_with_the_same_line_numbers() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}title = 'café'\r\nstep = '''\r\n    x = 1\r\n    nope\r\n'''\r\n";
    sandbox.write("utf8.toml", text);
    sandbox.write("utf16.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.torchleak(&["check", "utf8.toml", "utf16.toml"]).exits(2).says(&["utf8.toml:4:5", "utf16.toml:4:5"]);
}

#[test]
fn doctor_measures_a_known_leak_and_names_what_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.torchleak(&["torch", "install"]).exits(0);
    sandbox.torchleak(&["doctor"]).exits(0).says(&["counted to the byte"]);
    let mut bare = sandbox.command(&["doctor"]);
    bare.env("CXX", "no-such-compiler").env("TORCHLEAK_HOME", sandbox.path("cache"));
    Output::of(&mut bare).exits(3).says(&["no C++ compiler", "not fetched yet"]);
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn the_environment_can_name_a_libtorch_by_its_path() {
    let sandbox = Sandbox::with("iterations = 20\nstep = 'torch.ones(1)'");
    let folder = sandbox.torchleak(&["torch", "install"]).exits(0).stdout;
    let run = |variable: &str, value: &str| Output::of(sandbox.command(&["run", "case.toml"]).env(variable, value));
    run("LIBTORCH", folder.trim()).exits(0);
    run("TORCHLEAK_TORCH", "nowhere").exits(2).says(&["TORCHLEAK_TORCH", "nowhere"]);
}
