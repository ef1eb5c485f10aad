//! Signals to a run, to its workers, or to both.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM};

use super::processes::{Job, send, wait_until};
use crate::sandbox::{Output, Sandbox, scenario};
use crate::stand_in::PINNED;

/// The second variant leaks, and hangs on line 9 in iteration 60.
const HANGS: &str = "iterations = 100\nstep = 'pass'\n[variants.first]\n[variants.second]\nsetup = 'kept = []'\nstep = '''\n\
    kept.append(torch.ones(256))\nif i == 60 and print('stuck') is None:\n    while True: pass\n'''\n[variants.third]";
const RUN: [&str; 5] = ["run", "case.toml", "--json", "--out", "out"];

fn stuck() -> (Sandbox, Job) {
    let sandbox = Sandbox::with(HANGS);
    let mut job = Job::start(&mut sandbox.command(&RUN));
    job.wait_for_line("stuck");
    (sandbox, job)
}

fn endings(output: &Output) -> Value {
    let ending =
        |case: &Value| json!([case["cause"], case["iterations"], case["verdict"], case["bytes_per_iteration"]]);
    output.json()["cases"].as_array().unwrap().iter().map(ending).collect()
}

/// `report` only reads with `--compact`, which also spares the plots.
#[track_caller]
fn assert_kept_so_far(sandbox: &Sandbox) -> Output {
    let report = sandbox.torchleak(&["report", "out", "--json", "--compact"]).exits(1).says(&["1 of its 3 cases"]);
    assert_eq!(endings(&report), json!([[null, 100, "flat", 0.0], ["interrupted", 60, "leak", 1024.0]]));
    assert_eq!(report.json()["cases"][1]["allocated_at"][0]["line"], 7);
    report
}

#[test]
fn ctrl_c_and_sigterm_save_the_running_case_and_then_end_the_process() {
    for (signal, name, is_to_group) in [(SIGINT, "SIGINT", true), (SIGTERM, "SIGTERM", false)] {
        let (sandbox, job) = stuck();
        send(signal, if is_to_group { -job.id() } else { job.id() });
        let output = job.wait().exits(-signal).says(&[&format!("interrupted by {name}"), "case 2 of 3"]);
        assert_eq!(output.json()["cases"], assert_kept_so_far(&sandbox).json()["cases"]);
        assert_eq!(serde_json::from_str::<Value>(&sandbox.read("out/summary.json")).unwrap(), output.json());
        sandbox.assert_no_orphans();
    }
}

#[test]
fn after_sigkill_a_long_case_has_the_samples_that_were_saved_meanwhile() {
    let (sandbox, job) = stuck();
    let saved = |name: &str| std::fs::read_to_string(sandbox.path("out").join(name)).unwrap_or_default();
    wait_until(|| saved("case/second/case.json").contains("\"iterations\": 60"));
    wait_until(|| saved("manifest.json").contains("case/second"));
    // The names of its sites may come one save later.
    let so_far = || sandbox.torchleak(&["report", "out", "--json", "--page"]).json();
    wait_until(|| so_far()["cases"][1]["allocated_at"][0]["line"] == 7);
    send(SIGKILL, job.id());
    job.wait().exits(-SIGKILL);
    sandbox.assert_no_orphans();
    assert_kept_so_far(&sandbox).says(&["the run was killed"]);

    // As after a kill in the middle of the next save.
    sandbox.write("out/case/second/memory.csv", saved("case/second/memory.csv") + "60,1.0,0,0,0,,\n");
    assert_kept_so_far(&sandbox);
}

#[test]
fn a_killed_worker_ends_only_its_case_which_replaces_what_was_saved_of_it() {
    let (sandbox, job) = stuck();
    wait_until(|| sandbox.read("out/manifest.json").contains("case/second"));
    sandbox.processes().into_iter().filter(|id| *id != job.id()).for_each(|worker| send(SIGKILL, worker));
    let output = job.wait().exits(1).says(&["the worker was killed (SIGKILL)"]);
    let flat = json!([null, 100, "flat", 0.0]);
    assert_eq!(endings(&output), json!([flat, ["crash", 60, "leak", 1024.0], flat]));
    assert_eq!(output.json()["cases"][1]["folder"], "case/second");
}

#[test]
fn a_worker_that_is_killed_before_it_is_examined_costs_only_the_examination() {
    // The long line fills the pipe, so the last step waits for this test.
    let step = "kept.append(torch.ones(256))\nif i == 59: print('stuck'); print(' ' * 100_000); print('done')";
    let sandbox = Sandbox::with(&scenario(60, "kept = []", step));
    let mut job = Job::start(&mut sandbox.command(&RUN));
    job.wait_for_line("stuck");
    send(SIGSTOP, job.id());
    job.wait_for_line("done");
    for worker in sandbox.processes().into_iter().filter(|id| *id != job.id()) {
        wait_until(|| std::fs::read_to_string(format!("/proc/{worker}/status")).unwrap().contains("(sleeping)"));
        send(SIGKILL, worker);
    }
    send(SIGCONT, job.id());
    let output = job.wait().exits(1).says(&["the memory pass finished"]);
    assert_eq!(endings(&output), json!([["crash", 60, "leak", 1024.0]]));
}

#[test]
fn under_nohup_a_closed_terminal_does_not_end_the_run() {
    let sandbox = Sandbox::with("iterations = 1\nstep = '''\nprint('stuck')\nwhile True: pass'''");
    let mut command = Command::new("nohup");
    command.arg(env!("CARGO_BIN_EXE_torchleak")).args(RUN).args(["--timeout", "1s", "--torch", "2.14.1"]);
    let mut job = Job::start(command.current_dir(sandbox.path("")));
    job.wait_for_line("stuck");
    send(SIGHUP, -job.id());
    assert_eq!(job.wait().exits(3).case()["cause"], "timeout");
}

#[test]
fn a_second_ctrl_c_ends_a_run_that_cannot_finish_its_output() {
    // Fetching it may take longer than `wait_until` waits.
    LazyLock::force(&PINNED);
    // Nobody reads this much from the pipe.
    let sandbox = Sandbox::with(&format!("note = '{}'\nstep = 'while True: pass'", "long ".repeat(100_000)));
    let mut job = Job::start(&mut sandbox.command(&RUN));
    wait_until(|| sandbox.processes().len() > 1 && sandbox.path("out").exists());
    send(SIGINT, job.id());
    wait_until(|| sandbox.path("out/summary.json").exists());
    assert!(!job.has_ended());
    wait_until(|| {
        send(SIGINT, job.id());
        job.has_ended()
    });
    job.wait().exits(-SIGINT);
}

#[test]
fn a_signal_to_compare_saves_the_running_case_and_what_was_compared() {
    // A first case that fails needs no timing.
    let sandbox = Sandbox::with(&HANGS.replace("'pass'", "'1 / 0'"));
    sandbox.nightlies("pp");
    let line = "compare case.toml --torch n/0 --torch n/1 --json --out out";
    let mut job = Job::start(&mut sandbox.command(&Vec::from_iter(line.split(' '))));
    // The two sides run at once where there are two cores.
    (0..std::thread::available_parallelism().unwrap().get().min(2)).for_each(|_| job.wait_for_line("stuck"));
    let left_out = |comparison: Value| {
        let cases = comparison["not_compared"].as_array().unwrap().iter();
        assert!(comparison["changes"].as_array().unwrap().iter().map(|change| &change["variant"]).eq(["first"; 3]));
        Value::from_iter(cases.map(|case| json!([case["variant"], case["reason"]])))
    };
    // This is what a SIGKILL would leave.
    let killed = "the comparison was killed, or is still going on";
    let saved = serde_json::from_str(&sandbox.read("out/compare.json")).unwrap();
    assert_eq!(left_out(saved), json!([["second", killed], ["third", killed]]));

    send(SIGINT, -job.id());
    let interrupted = json!([["second", "interrupted by SIGINT"], ["third", "interrupted by SIGINT"]]);
    assert_eq!(left_out(job.wait().exits(-SIGINT).json()), interrupted);
    sandbox.assert_no_orphans();
    assert!(sandbox.read("out/index.html").contains("in an incomplete comparison"));
    let report = sandbox.torchleak(&["report", "out", "--json", "--page"]).exits(3);
    assert_eq!(endings(&report)[2], json!(["interrupted", 60, "leak", 1024.0]));
    assert_eq!(left_out(report.json()), interrupted);
}

#[test]
fn a_signal_to_reduce_shows_the_statements_that_could_go_so_far() {
    // Trials go from the last line up. The second never ends, and its size gives it away.
    let step =
        "while len(kept) < i: large = torch.ones(75_000_000)\nkept.append(torch.ones(256))\nunused = torch.ones(3)";
    let sandbox = Sandbox::with(&scenario(60, "kept = []", step));
    let job = Job::start(&mut sandbox.command(&["reduce", "case.toml"]));
    let anonymous_kib = |id: i64| {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<u64>().ok()
    };
    wait_until(|| sandbox.processes().into_iter().filter_map(anonymous_kib).any(|kib| kib > 280_000));
    send(SIGTERM, job.id());
    let output = job.wait().exits(-SIGTERM).says(&["Interrupted by SIGTERM", "removed", "unused = torch.ones(3)"]);
    assert!(!output.stderr.contains("kept.append"), "{}", output.stderr);
    sandbox.assert_no_orphans();
}

#[test]
fn ctrl_c_ends_a_search_and_its_workers() {
    let sandbox = Sandbox::with("step = 'while True: pass'");
    sandbox.nightlies("pp");
    for line in ["reduce case.toml", "bisect case.toml --builds n/0 n/1"] {
        let job = Job::start(&mut sandbox.command(&Vec::from_iter(line.split(' '))));
        wait_until(|| sandbox.processes().len() > 1);
        send(SIGINT, job.id());
        job.wait().exits(-SIGINT);
        sandbox.assert_no_orphans();
    }
}
