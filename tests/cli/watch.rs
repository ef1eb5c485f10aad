//! `watch` on programs that are not Python: it follows them, and they behave as without it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::faults::disk::with_room_for;
use crate::faults::processes::{Job, send, wait_until};
use crate::sandbox::{Output, Sandbox};

const ROUNDS: f64 = 1000.0;
const BYTES_PER_ROUND: f64 = 4000.0;

/// With `./native` in it.
pub fn with_native(flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("native.c", include_str!("../programs/native.c"));
    let mut compile = Command::new("c++");
    Output::of(compile.current_dir(sandbox.path("")).args(flags).args(["-x", "c", "native.c", "-o", "native"]))
        .exits(0);
    sandbox
}

pub fn watch(sandbox: &Sandbox, command: &[&str]) -> Output {
    sandbox.torchleak(&[&["watch", "--json", "--out", "out", "--"], command].concat())
}

fn layers(case: &Value) -> Vec<&str> {
    case["peak_bytes"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_program_at_a_fixed_address_has_its_heap_counted() {
    let sandbox = with_native(&["-fno-pie", "-no-pie"]);
    assert_eq!(watch(&sandbox, &["./native", "leak"]).exits(1).case()["layer"], "heap");
}

#[test]
fn a_native_leak_is_found_by_the_clock_though_it_is_freed_at_the_exit() {
    let sandbox = with_native(&[]);
    let case = watch(&sandbox, &["./native", "leak"]).exits(1).case();
    assert_eq!(json!([case["verdict"], case["layer"], case["program"]["pace"]]), json!(["leak", "heap", "clock"]));
    assert_eq!(layers(&case), ["heap", "resident"]);
    assert!(case["bytes_per_second"].as_f64().unwrap() > 0.0 && case.get("bytes_per_iteration").is_none());
    let peak = case["peak_bytes"]["heap"].as_f64().unwrap() / (ROUNDS * BYTES_PER_ROUND);
    assert!((0.8..=1.0).contains(&peak), "{peak}");
    sandbox.torchleak(&["run", "out"]).exits(2).says(&["watched program"]);
    sandbox.torchleak(&["compare", "out", "out"]).exits(3).says(&["no training loop was detected"]);
    assert_eq!(sandbox.table("out/native/default/memory.csv")[0]["tensor_bytes"], "");
}

#[test]
fn a_teardown_that_outlasts_the_work_is_left_out() {
    watch(&with_native(&["-DTEARDOWN_SECONDS=3"]), &["./native", "leak"]).exits(1);
}

#[test]
fn a_native_program_that_frees_what_it_takes_is_flat() {
    let case = watch(&with_native(&[]), &["./native"]).exits(0).case();
    assert_eq!(json!([case["verdict"], case["program"]["exit_code"], case["torch"]]), json!(["flat", 0, null]));
}

#[test]
fn a_childs_leak_is_found_behind_a_shell() {
    let case = watch(&with_native(&[]), &["sh", "-c", "./native leak; true"]).exits(1).case();
    assert_eq!(json!([case["layer"], case["program"]["processes"]]), json!(["heap", 2]));
}

#[test]
fn a_static_program_gets_the_outer_layer_and_the_reason() {
    let output = watch(&with_native(&["-static"]), &["./native", "leak"]).exits(1).says(&["linked statically"]);
    assert_eq!(layers(&output.case()), ["resident"]);
}

#[test]
fn it_needs_no_compiler_and_without_a_cache_goes_on_from_outside() {
    let sandbox = with_native(&[]);
    let mut command = sandbox.command(&["watch", "--json", "--", "./native", "leak"]);
    command.env("CXX", "no-such-compiler").env("TORCHLEAK_HOME", sandbox.path("cache"));
    assert_eq!(Output::of(&mut command).exits(1).case()["layer"], "heap");
    command.env("TORCHLEAK_HOME", sandbox.path("native/cache"));
    let output = Output::of(&mut command).exits(1).says(&["Only `resident` and `device_driver`", "TORCHLEAK_HOME"]);
    assert_eq!(layers(&output.case()), ["resident"]);
}

#[test]
fn a_running_process_is_watched_until_it_ends() {
    let sandbox = with_native(&[]);
    let mut program = Command::new(sandbox.path("native")).args(["leak", "slowly"]).spawn().unwrap();
    let case = sandbox.torchleak(&["watch", "--json", "--pid", &program.id().to_string()]).exits(1).case();
    assert!(program.wait().unwrap().success());
    assert_eq!(json!([case["scenario"], case["layer"], case["status"]]), json!(["native", "resident", "measured"]));
}

#[test]
fn a_timeout_leaves_a_process_that_is_not_ours_running_and_ends_one_that_is() {
    let sandbox = Sandbox::new();
    let mut program = Command::new("sleep").arg("600").spawn().unwrap();
    let output = sandbox.torchleak(&["watch", "--json", "--timeout", "1s", "--pid", &program.id().to_string()]);
    assert_eq!(program.try_wait().unwrap(), None);
    program.kill().and_then(|()| program.wait()).unwrap();
    assert_eq!(output.case()["status"], "measured");

    let case = sandbox.torchleak(&["watch", "--json", "--timeout", "1s", "--", "sleep", "600"]).exits(3).case();
    assert_eq!(json!([case["cause"], case["program"]["signal"]]), json!(["timeout", libc::SIGTERM]));
}

#[test]
fn input_and_output_pass_through_and_the_report_goes_to_stderr() {
    let sandbox = Sandbox::new();
    let run = |flags: &[&str]| {
        let mut command =
            sandbox.command(&[&["watch"], flags, &["--", "sh", "-c", "cat; echo oops >&2; exit 7"]].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
        Output::from(child.wait_with_output().unwrap()).exits(3).says(&["oops", "exited with status 7"])
    };
    assert_eq!(run(&[]).stdout, "typed\n");
    let output = run(&["--json"]);
    assert!(output.stderr.contains("typed\n"));
    assert_eq!(json!([output.case()["status"], output.case()["program"]["exit_code"]]), json!(["failed", 7]));
}

#[test]
fn a_signal_reaches_the_program_once_whether_it_went_to_us_or_to_the_group() {
    let script = "trap 'echo got >> signals' USR1; trap 'exit 9' TERM; echo ready >&2; \
                  while :; do (trap '' USR1; exec sleep 0.02); done";
    let sandbox = Sandbox::new();
    let mut job = Job::start(&mut sandbox.command(&["watch", "--json", "--", "sh", "-c", script]));
    job.wait_for_line("ready");
    let count = || std::fs::read_to_string(sandbox.path("signals")).unwrap_or_default().lines().count();
    send(libc::SIGUSR1, job.id());
    wait_until(|| count() == 1);
    send(libc::SIGUSR1, -job.id());
    wait_until(|| count() >= 2);
    send(libc::SIGTERM, job.id());
    assert_eq!(job.wait().case()["program"]["exit_code"], 9);
    assert_eq!(count(), 2);
    sandbox.assert_no_orphans();
}

#[test]
fn a_soak_ends_its_program_and_exits_by_the_verdict_alone() {
    let sandbox = Sandbox::new();
    let soak = |flag| sandbox.torchleak(&["watch", "--json", flag, "2s", "--", "sleep", "600"]);
    let case = soak("--for").exits(0).says(&["torchleak: recording to results/"]).case();
    assert_eq!(json!([case["status"], case["verdict"]]), json!(["measured", "flat"]));
    soak("--timeout").exits(3);
    sandbox.assert_no_orphans();
    sandbox.torchleak(&["watch", "--for", "1m", "--", "sh", "-c", "sleep 0.5; exit 4"]).exits(3);
}

#[test]
fn a_leak_is_told_once_while_its_program_still_runs() {
    let sandbox = Sandbox::new();
    let script = "while [ ! -e told ]; do kept=$kept$(printf %9000s); sleep 0.01; done";
    let mut command = sandbox.command(&["watch", "--timeout", "2m", "--", "sh", "-c", script]);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let told = lines.filter(|line| line.starts_with("torchleak: a leak")).inspect(|_| sandbox.write("told", ""));
    assert_eq!(told.count(), 1);
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn report_works_while_it_runs_and_a_killed_driver_leaves_no_orphan() {
    let sandbox = Sandbox::new();
    let job = Job::start(&mut sandbox.command(&["watch", "--out", "out", "--", "sleep", "600"]));
    wait_until(|| {
        sandbox.path("out/sleep/default/case.json").exists() && sandbox.read("out/manifest.json").contains("default")
    });
    let is_running = || sandbox.torchleak(&["report", "out", "--json"]).case()["program"]["is_running"].clone();
    assert_eq!(is_running(), true);
    send(libc::SIGKILL, job.id());
    job.wait();
    sandbox.assert_no_orphans();
    assert!(sandbox.path("out/index.html").exists() && is_running().is_boolean());
}

#[test]
fn a_full_disk_at_the_last_save_costs_no_verdict() {
    let sandbox = with_native(&[]);
    let mut command = sandbox.command(&["watch", "--json", "--out", "out", "--", "./native", "leak"]);
    let output = with_room_for(1500, &sandbox.path("out"), &mut command);
    let case = output.exits(1).says(&["not all saved", "No space left on device", "per second"]).case();
    assert_eq!(json!([case["verdict"], case["layer"]]), json!(["leak", "heap"]));
}

#[test]
fn what_cannot_be_started_is_bad_input_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    watch(&sandbox, &["train.py"]).exits(2).says(&["cannot start `train.py`", "interpreter"]);
    sandbox.torchleak(&["watch", "--out", "out", "--pid", "2147483647"]).exits(2).says(&["no process"]);
    assert!(!sandbox.path("out").exists());
}
