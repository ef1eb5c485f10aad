//! What a search for holders may cost, and what is said where it cannot run or finish.

use std::fs;

use serde_json::json;

use crate::faults::processes::{Job, send, wait_until};
use crate::sandbox::{Output, Sandbox};
use crate::watch::watch;
use crate::watch_python::PYTHON;

const WAITING: &str = "Finding the variable that holds the memory. That takes at most a minute; Ctrl-C skips it";

/// A leak in `kept`, beside a heap of so many lists that a search takes a while.
fn beside_lists(count: u32, rest: &str) -> String {
    format!(
        "import os, sys, time\nkept, table = [], [[] for _ in range({count})]\nfor _ in range(60):\n    \
         kept.append(bytes(50_000))\n    sys.audit('torchleak.step')\n    time.sleep(0.005)\n{rest}"
    )
}

fn forks(sandbox: &Sandbox) -> Vec<i64> {
    let is_fork =
        |pid: &i64| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "torchleak-fork\n");
    sandbox.processes().into_iter().filter(is_fork).collect()
}

/// The first fork that has lowered its priority.
fn catch_fork(sandbox: &Sandbox) -> i64 {
    let niceness = |pid: i64| fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.split(' ').nth(18)?.parse().ok();
    let lowered = niceness(std::process::id().into()).map(|own: i64| (own + 10).min(19));
    let mut found = None;
    wait_until(|| {
        found = forks(sandbox).into_iter().find(|pid| niceness(*pid) == lowered);
        found.is_some()
    });
    found.unwrap()
}

/// The objects of this class keep a search busy for good: its `tp_traverse` is libc's `pause`.
const ENDLESS: &str = "import ctypes, gc, sys, time\ngc.disable()\nclass Endless: pass\n\
    ctypes.c_void_p.from_address(id(Endless) + 184).value = ctypes.cast(ctypes.CDLL(None).pause, ctypes.c_void_p).value\n\
    kept, endless = [], [[[Endless() for _ in range(99_999)]]]\n\
    for _ in range(40):\n    kept.append(bytearray(50_000))\n    sys.audit('torchleak.step')\n";

#[test]
#[ignore = "needs Python"]
fn one_search_runs_at_a_time_at_low_priority_and_dies_with_watch() {
    let sandbox = Sandbox::new();
    sandbox.write("loop.py", format!("{ENDLESS}print('looped', file=sys.stderr, flush=True)\ntime.sleep(600)"));
    let mut job = Job::start(&mut sandbox.command(&["watch", "--", "sh", "-c", "exec $0 loop.py", &PYTHON]));
    job.wait_for_line("looped");
    assert_eq!(vec![catch_fork(&sandbox)], forks(&sandbox));
    send(libc::SIGKILL, job.id());
    job.wait();
    sandbox.assert_no_orphans();
}

#[test]
#[ignore = "needs Python"]
fn a_worker_is_seen_to_copy_pages_while_a_search_lasts_the_whole_run() {
    let sandbox = Sandbox::new();
    let worker = "import multiprocessing, os\nnames = [f'{n:0400}' for n in range(300_000)]\n\
        ours, its = multiprocessing.Pipe()\ndef work():\n    while True:\n        \
        at = its.recv()\n        its.send(len(names[at : at + 900]))\n\
        worker = multiprocessing.get_context('fork').Process(target=work)\nworker.start()\n";
    let rest = "for n in range(300):\n    ours.send(900 * n), ours.recv(), time.sleep(0.01)\n    \
        sys.audit('torchleak.step')\nworker.kill(), worker.join(), os._exit(0)";
    sandbox.write("loop.py", format!("{worker}{ENDLESS}{rest}"));
    let mut job = Job::start(&mut sandbox.command(&["watch", "--json", "--", &PYTHON, "loop.py"]));
    job.wait_for_line(WAITING);
    send(libc::SIGINT, job.id());
    let case = job.wait().exits(1).case();
    assert_eq!(json!([case["layer"], case["findings"][0]["kind"]]), json!(["resident", "copy_on_write"]), "{case:#}");
    // 900 strings of 464 B.
    assert!((350e3..500e3).contains(&case["bytes_per_iteration"].as_f64().unwrap()), "{case:#}");
}

#[test]
#[ignore = "needs Python"]
fn numbers_that_look_like_an_object_do_not_keep_the_search_busy() {
    let sandbox = Sandbox::new();
    // A "class" that is its own base, and whose own class has the flag of a metaclass.
    let lookalike = "from array import array\nkind, meta = array('Q', bytes(800)), array('Q', bytes(800))\n\
        kind[1], kind[32], meta[21] = meta.buffer_info()[0], kind.buffer_info()[0], 1 << 31\n\
        items = array('Q', [1, kind[32]])\n";
    sandbox.write("loop.py", format!("{lookalike}{}", beside_lists(0, "")));
    let case = watch(&sandbox, &[&PYTHON, "loop.py"]).exits(1).case();
    assert_eq!(json!([case["held_by"][0]["name"], case["caveats"]]), json!(["kept", []]));
}

#[test]
#[ignore = "needs Python"]
fn a_variable_that_only_starts_like_a_name_of_ipythons_is_the_users_own() {
    let sandbox = Sandbox::new();
    sandbox.write("loop.py", beside_lists(0, "").replace("kept", "_3d"));
    let held = watch(&sandbox, &[&PYTHON, "loop.py"]).exits(1).case()["held_by"][0].take();
    assert_eq!(json!([held["path"], held["line"]]), json!(["_3d", 4]));
}

#[test]
#[ignore = "needs Python"]
fn a_wait_for_the_search_is_explained_and_can_be_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write("loop.py", format!("{ENDLESS}import os\nos._exit(0)"));
    let mut job = Job::start(&mut sandbox.command(&["watch", "--json", "--", &PYTHON, "loop.py"]));
    job.wait_for_line(WAITING);
    send(libc::SIGINT, job.id());
    assert_eq!(job.wait().exits(1).case()["findings"][0]["kind"], "unexamined");
    assert_eq!(sandbox.processes(), [0; 0]);
}

#[test]
#[ignore = "needs Python"]
fn a_process_that_ends_before_its_turn_says_why_it_has_no_holder() {
    let sandbox = Sandbox::new();
    sandbox.write("first.py", format!("{ENDLESS}import os\nos._exit(0)"));
    sandbox.write("second.py", beside_lists(0, "").replace("50_000", "5_000"));
    let both = "$0 first.py; $0 second.py";
    let mut job = Job::start(&mut sandbox.command(&["watch", "--json", "--", "sh", "-c", both, &PYTHON]));
    job.wait_for_line(WAITING);
    send(libc::SIGINT, job.id());
    let second = job.wait().exits(1).json()["cases"][1].take();
    assert_eq!(json!([second["variant"], second["held_by"]]), json!(["process-2", []]));
    assert!(second["caveats"][0].as_str().unwrap().contains("only one runs at a time"), "{second:#}");
}

#[test]
#[ignore = "needs Python"]
fn a_search_of_slow_growth_gives_way_to_one_of_fast_growth() {
    let sandbox = Sandbox::new();
    let slow = ENDLESS.replace("50_000", "2_000").replace("range(40)", "range(20)");
    sandbox.write("first.py", format!("{slow}    time.sleep(0.05)\nimport os\nos._exit(0)"));
    sandbox.write("second.py", beside_lists(0, "").replace("50_000", "500_000"));
    let output = watch(&sandbox, &["sh", "-c", "$0 first.py; $0 second.py", &PYTHON]).exits(1).json();
    let case = |name: &str| output["cases"].as_array().unwrap().iter().find(|case| case["variant"] == name).unwrap();
    assert_eq!(json!([case("process-2")["held_by"][0]["name"], case("process-2")["caveats"]]), json!(["kept", []]));
    assert!(case("process-1")["caveats"][0].as_str().unwrap().contains("had to give way"), "{output:#}");
}

#[test]
#[ignore = "needs Python"]
fn a_search_of_other_growth_does_not_stand_in_for_that_of_a_child_which_missed_its_turn() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "child.py",
        "import time\nkept = []\nwhile True:\n    kept.append(bytes(100_000))\n    time.sleep(0.005)",
    );
    // The parent keeps the lock that its own search has given up.
    let parent = "import fcntl, os, subprocess\nlock = open(os.environ['TORCHLEAK_SHARED_COUNTERS'])\n\
        fcntl.flock(lock, fcntl.LOCK_EX)\nchild = subprocess.Popen([sys.executable, 'child.py'])\n\
        for _ in range(400):\n    sys.audit('torchleak.step')\n    time.sleep(0.01)\nchild.kill()\nos._exit(0)";
    sandbox.write("parent.py", beside_lists(0, parent).replace("range(60)", "range(20)"));
    let case = watch(&sandbox, &[&PYTHON, "parent.py"]).exits(1).says(&["only one runs at a time"]).case();
    let found = json!([case["allocated_at"][0]["file"], case["held_by"], case["unreachable_bytes"]]);
    assert_eq!(found, json!(["child.py", [], null]), "{case:#}");
}

#[test]
#[ignore = "needs Python"]
fn with_no_room_for_a_copy_the_program_pauses_and_a_search_that_is_cut_short_reports_what_it_has() {
    let sandbox = Sandbox::new();
    sandbox.write("loop.py", format!("{}import os\nos._exit(0)", ENDLESS.replace("range(40)", "range(20)")));
    let output = sandbox.torchleak(&["watch", "--json", "--max-memory", "70MiB", "--", &PYTHON, "loop.py"]);
    let case = output.says(&["reached its time limit"]).case();
    assert_eq!(
        json!([case["status"], case["held_by"][0]["name"], case["unreachable_bytes"]]),
        json!(["measured", "kept", null]),
        "{case:#}"
    );
}

#[test]
#[ignore = "needs Python"]
fn the_search_gives_up_before_it_would_take_the_job_past_its_limit() {
    let sandbox = Sandbox::new();
    sandbox.write("loop.py", beside_lists(2_000_000, ""));
    let case = watch(&sandbox, &[&PYTHON, "loop.py"]).exits(1).case();
    assert_eq!(json!([case["held_by"][0]["name"], case["caveats"]]), json!(["kept", []]));
    let peak = case["peak_bytes"]["resident"].as_i64().unwrap();
    for (room, says) in [(24 << 20, "reached its memory limit"), (5 << 20, "no room to fork")] {
        let limit = (peak + room).to_string();
        let output = sandbox.torchleak(&["watch", "--json", "--max-memory", &limit, "--", &PYTHON, "loop.py"]);
        assert_eq!(output.exits(1).says(&[says]).case()["status"], "measured");
    }
}

#[test]
#[ignore = "needs Python"]
fn on_a_python_that_has_not_been_checked_it_goes_on_without_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("site/sitecustomize.py", "import sys\nsys.version_info = (3, 99, 0, 'final', 0)");
    sandbox.write("loop.py", beside_lists(0, "print('done')"));
    let mut command = sandbox.command(&["watch", "--json", "--", &PYTHON, "loop.py"]);
    let output = Output::of(command.env("PYTHONPATH", sandbox.path("site"))).exits(1);
    let case = output.says(&["done", "Source lines and variables cannot be found"]).case();
    assert_eq!(json!([case["iterations"], case["allocated_at"], case["held_by"]]), json!([60, [], []]));
}
