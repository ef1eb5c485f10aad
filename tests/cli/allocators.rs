//! jemalloc, tcmalloc and mimalloc in `LD_PRELOAD` give the same live bytes as glibc.

use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox, scenario};
use crate::watch_python::PYTHON;

/// As the dynamic loader finds them, once Debian's packages are installed.
pub const ALLOCATORS: [&str; 3] = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"];

fn with_allocations(flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("allocations.cpp", include_str!("../programs/allocations.cpp"));
    let mut compile = Command::new("c++");
    compile.current_dir(sandbox.path("")).args(["-std=c++17", "-fsized-deallocation", "-fno-builtin", "-w"]);
    Output::of(compile.args(flags).args(["allocations.cpp", "-o", "allocations", "-ldl"])).exits(0);
    sandbox
}

#[track_caller]
fn assert_counted(sandbox: &Sandbox, allocator: &str, bytes: i64) {
    let output = Output::of(sandbox.command(&["watch", "--", "./allocations"]).env("LD_PRELOAD", allocator));
    let output = output.says(&[&format!("held {bytes}, left 0"), "exited with status 0"]);
    assert!(!output.stderr.contains("cannot be preloaded"), "{}", output.stderr);
    assert_eq!(output.stdout, "null\nbad_alloc\n");
}

/// In each of 20 rounds 16 blocks and 2 strings, and one huge block.
const HELD_BYTES: i64 = 20 * (16 * 128 + 2 * 8) + (70 << 20) + 1;

#[test]
fn every_form_of_new_and_delete_is_counted_and_a_programs_own_is_kept() {
    assert_counted(&with_allocations(&[]), "", HELD_BYTES);
    // It adds 16 bytes to the 6 forms without alignment.
    assert_counted(&with_allocations(&["-DWITH_OWN_NEW"]), "", HELD_BYTES + 20 * 6 * 16);
}

#[test]
fn a_word_that_only_looks_like_a_trailer_makes_no_block_larger_than_its_room() {
    let sandbox = Sandbox::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/trailers.c");
    Output::of(Command::new("c++").args(["-x", "c", source, "-ldl", "-o"]).arg(sandbox.path("trailers"))).exits(0);
    assert_eq!(Output::of(&mut Command::new(sandbox.path("trailers"))).stdout, "16 0 foreign foreign ");
}

#[test]
#[ignore = "needs other allocators"]
fn every_form_is_counted_on_the_other_allocators() {
    let sandbox = with_allocations(&[]);
    ALLOCATORS.iter().for_each(|allocator| assert_counted(&sandbox, allocator, HELD_BYTES));
}

fn assert_scenario_is_the_same(engine: &str, allocators: &[&str]) {
    let text = scenario(300, "w = torch.ones(4, requires_grad=True)\ntotal = torch.zeros(())", "total += w.sum()");
    let answer = |allocator: &str| {
        let sandbox = Sandbox::with(&text);
        let mut run = sandbox.command(&["run", "case.toml", "--json", "--out", "out", "--engine", engine]);
        let case = Output::of(run.env("LD_PRELOAD", allocator)).exits(1).case();
        let manifest: Value = serde_json::from_str(&sandbox.read("out/manifest.json")).unwrap();
        assert_eq!(manifest["preloaded"][0].as_str().unwrap_or_default(), allocator);
        let rate = case["bytes_per_iteration"].as_f64().map(f64::round);
        json!([case["layer"], rate, case["peak_bytes"]["tensor"], case["held_by"][0]["path"]])
    };
    let on_glibc = answer("");
    assert_eq!([&on_glibc[0], &on_glibc[3]], ["heap", "total.grad_fn"]);
    allocators.iter().for_each(|allocator| assert_eq!(answer(allocator), on_glibc, "{allocator}"));
}

#[test]
#[ignore = "needs other allocators"]
fn a_scenario_leaks_as_much_on_each() {
    assert_scenario_is_the_same("libtorch", &ALLOCATORS);
}

#[test]
#[ignore = "needs PyTorch and other allocators"]
fn the_python_engine_finds_the_same_on_each() {
    assert_scenario_is_the_same("python", &ALLOCATORS);
}

#[test]
#[ignore = "needs other allocators"]
fn a_heap_that_cannot_be_counted_is_never_called_flat() {
    let first = "libjemalloc.so.2:$LD_PRELOAD";
    // The shell's own heap is counted, and says nothing about its child's.
    for (preload, flags) in [(first, &[][..]), (first, &["-fno-pie", "-no-pie"]), ("", &[])] {
        let sandbox = crate::watch::with_native(flags);
        let line = format!("LD_PRELOAD={preload} ./native leak; true");
        let output = crate::watch::watch(&sandbox, &["sh", "-c", &line]).says(&["The heap could not be measured"]);
        assert_eq!(json!([output.case()["growth"].get("heap"), output.case()["layer"]]), json!([null, "resident"]));
    }
}

/// With these `flags`, `python` keeps its objects where the counter cannot see them.
#[track_caller]
fn assert_uncounted_objects_are_not_ruled_out(python: &str, flags: &[&str]) {
    let sandbox = Sandbox::new();
    let code = "import sys, time\nkept = None\nfor _ in range(200):\n    for _ in range(int(sys.argv[1])):\n        \
                kept = (kept, bytes(200))\n    sys.audit('torchleak.step')\n    time.sleep(0.005)\n";
    sandbox.write("loop.py", code);
    let watch = |objects| {
        let output = crate::watch::watch(&sandbox, &[&[python], flags, &["loop.py", objects]].concat());
        output.says(&["This Python's objects cannot be counted"]).case()
    };
    let small = watch("70");
    let limit = small["detection_limit_bytes_per_iteration"].as_f64();
    assert!(small["verdict"] != "flat" || limit > Some(70.0 * 300.0), "{small:#}");
    let large = watch("1500");
    let found = json!([large["verdict"], large["layer"], large["findings"][0]["kind"]]);
    assert_eq!(found, json!(["leak", "resident", "unexamined"]), "{large:#}");
}

#[test]
#[ignore = "needs Python"]
fn objects_are_not_ruled_out_in_development_mode() {
    assert_uncounted_objects_are_not_ruled_out(&PYTHON, &["-X", "dev"]);
}

/// `.ci/full` installs it, and names it in this variable.
#[test]
#[ignore = "needs a free-threaded Python"]
fn objects_are_not_ruled_out_without_the_gil() {
    assert_uncounted_objects_are_not_ruled_out(&std::env::var("FREE_THREADED_PYTHON").expect("it names one"), &[]);
}

#[test]
#[ignore = "needs PyTorch"]
fn a_scenario_says_when_its_objects_are_not_counted() {
    let sandbox = Sandbox::with(&scenario(200, "kept = None", "for _ in range(70): kept = (kept, bytes(200))"));
    let mut command = sandbox.command(&["run", "case.toml", "--json", "--engine", "python"]);
    let case = Output::of(command.env("PYTHONDEVMODE", "1")).says(&["This Python's objects cannot be counted"]).case();
    let limit = case["detection_limit_bytes_per_iteration"].as_f64();
    assert!(case["verdict"] != "flat" || limit > Some(70.0 * 300.0), "{case:#}");
}
