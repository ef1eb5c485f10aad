//! Runs programs bare and under `watch`. They must print, return and leave behind the same.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::panic::catch_unwind;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::allocators::ALLOCATORS;
use crate::sandbox::{Output, Sandbox};
use crate::watch_python::{PYTHON, python_of, with_packages};

const SETUPS: &str = include_str!("../programs/setups.py");

/// Those that need only the standard library, of any Python.
const PLAIN: &str = "finalizers temporary_files weak_references thread_locals special_methods lazy_modules \
    patched_functions fork_hooks exit_handlers slow_exit buffered_file own_standard_module no_children child_signals \
    group_signals timeouts closed_pipe file_numbers closed_files no_files_left little_address_space \
    cleared_environment forked_children process_pools subprocesses replaced_by_exec busy_threads event_loop \
    shared_mapping database exit_code exception interrupt killed recursion_limit traced_allocations \
    collector_settings audit_hook";
/// Python lets us hide from these from 3.11 on.
const TRACING: &str = "tracer profiler debugger";

fn files(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let entries =
        fs::read_dir(sandbox.path("work")).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

/// Runs `line` in a shell, with `$PYTHON` set. Returns the watched run's case.
#[track_caller]
fn assert_unharmed(python: &str, line: &str) -> Value {
    let sandbox = Sandbox::new();
    let run = |mut command: Command| {
        let _ = fs::remove_dir_all(sandbox.path("work"));
        sandbox.write("work/setups.py", SETUPS);
        command.args(["-c", &format!("exec env {line}")]).current_dir(sandbox.path("work")).stdin(Stdio::null());
        let output = command.env("PYTHON", python).env_remove("PYTHONDONTWRITEBYTECODE").output().unwrap();
        assert_eq!(sandbox.processes(), [0; 0], "{line} left a process behind");
        (output, files(&sandbox))
    };
    let (bare, bare_files) = run(Command::new("sh"));
    let (watched, watched_files) = run(sandbox.command(&["watch", "--out", "../out", "--", "sh"]));
    let Output { stdout, stderr, .. } = watched.into();
    let case = serde_json::from_str::<Value>(&sandbox.read("out/summary.json")).unwrap()["cases"][0].take();

    assert_eq!(stdout, String::from_utf8_lossy(&bare.stdout), "{line}\n{stderr}");
    let ours = ["torchleak: ", "warning: ", "Building the ", "Finding the ", "Waiting for another torchleak"];
    let is_ours = |text: &&str| ours.iter().any(|ours| text.starts_with(ours));
    let theirs = stderr.lines().filter(|text| !is_ours(text)).take_while(|text| !text.starts_with("case "));
    assert_eq!(Vec::from_iter(theirs).join("\n").trim(), String::from_utf8_lossy(&bare.stderr).trim(), "{line}");
    let ending = json!([case["program"]["exit_code"], case["program"]["signal"]]);
    assert_eq!(ending, json!([bare.status.code(), bare.status.signal()]), "{line}\n{stderr}");
    assert!(watched_files == bare_files, "{line} wrote {:?}, and bare {:?}", watched_files.keys(), bare_files.keys());
    assert!(!stderr.contains("agent hit an error"), "{line}\n{stderr}");
    case
}

/// The holder shows that a search ran while the program did.
#[track_caller]
fn assert_searched_unharmed(python: &str, line: &str) {
    let case = assert_unharmed(python, line);
    let is_found = case["held_by"].as_array().unwrap().iter().any(|holder| holder["name"] == "kept");
    assert!(is_found, "{line}: {} {} {}", case["findings"], case["caveats"], case["program"]);
}

#[track_caller]
fn assert_setups_unharmed(python: &str, names: &str) {
    let fails =
        |name: &&str| catch_unwind(|| assert_searched_unharmed(python, &format!("$PYTHON setups.py {name}"))).is_err();
    assert_eq!(Vec::from_iter(names.split_whitespace().filter(fails)), [""; 0], "on {python}");
}

#[test]
#[ignore = "needs Python"]
fn programs_of_the_standard_library_are_unharmed() {
    assert_setups_unharmed(&PYTHON, &format!("{PLAIN} {TRACING} subinterpreter"));
}

#[test]
#[ignore = "needs Python and other allocators"]
fn every_way_to_start_python_is_unharmed() {
    let starts = [
        "-I setups.py",
        "-S setups.py",
        "-X tracemalloc setups.py",
        "-m setups",
        "- <setups.py",
        "-c \"$(cat setups.py)\"",
    ];
    starts.iter().for_each(|start| assert_searched_unharmed(&PYTHON, &format!("$PYTHON {start} plain")));
    assert_searched_unharmed(&PYTHON, "PYTHONMALLOC=malloc $PYTHON setups.py plain");
    assert_unharmed(&PYTHON, "$PYTHON -X dev setups.py plain");
    assert_unharmed(&PYTHON, "PYTHONMALLOC=malloc_debug $PYTHON setups.py process_pools");
    for allocator in ALLOCATORS {
        assert_searched_unharmed(
            &PYTHON,
            &format!("LD_PRELOAD=$LD_PRELOAD:{allocator} $PYTHON setups.py busy_threads"),
        );
        // Before the counter it takes every call, and the heap cannot be counted.
        assert_unharmed(&PYTHON, &format!("LD_PRELOAD={allocator}:$LD_PRELOAD $PYTHON setups.py database"));
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn programs_of_pytorch_are_unharmed() {
    assert_setups_unharmed(&PYTHON, "spilled_activations mapped_tensors tensor_subclass loader_workers");
}

#[test]
#[ignore = "needs PyTorch, and pip"]
fn other_tools_are_unharmed() {
    let sandbox = Sandbox::new();
    let python = with_packages(&sandbox, &["gevent", "psutil", "coverage", "freezegun"]);
    assert_setups_unharmed(&python, "gevent_patches psutil_children coverage_report frozen_time compiled_model");
    // Its profiler stamps what it logs with the time.
    assert_searched_unharmed(&python, "KINETO_LOG_LEVEL=9 $PYTHON setups.py torch_profiler");
}

#[test]
#[ignore = "needs PyTorch"]
fn programs_on_the_oldest_pytorch_are_unharmed() {
    assert_setups_unharmed(&python_of("1.13.1"), "spilled_activations mapped_tensors tensor_subclass loader_workers");
}

/// `.ci/full` installs them, and names them in this variable.
#[test]
#[ignore = "needs a Python of each version"]
fn programs_on_every_python_are_unharmed() {
    let check = |python| {
        assert_unharmed(python, "$PYTHON -X dev setups.py plain");
        assert_setups_unharmed(python, PLAIN);
    };
    let pythons = std::env::var("PYTHONS").expect("PYTHONS lists interpreters");
    assert_eq!(Vec::from_iter(pythons.split(':').filter(|python| catch_unwind(|| check(python)).is_err())), [""; 0]);
}
