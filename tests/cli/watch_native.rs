//! `watch` on a C++ program that links libtorch, and commands that are built against each libtorch.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox, line_of};
use crate::watch::watch;

const SOURCE: &str = include_str!("../programs/on_libtorch.cpp");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

static LIBTORCH: LazyLock<PathBuf> =
    LazyLock::new(|| Sandbox::new().torchleak(&["torch", "install"]).exits(0).stdout.trim().into());

static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let program = format!("{}/on_libtorch", env!("CARGO_TARGET_TMPDIR"));
    let mut build = Command::new("examples/cpp/build.sh");
    build.args(["tests/programs/on_libtorch.cpp", &program, "-g", "-Iclients/c"]);
    Output::of(build.current_dir(ROOT).env("LIBTORCH", &*LIBTORCH)).exits(0);
    program
});

fn leak(name: &str) -> Value {
    watch(&Sandbox::new(), &[&PROGRAM, name]).exits(1).case()
}

fn headline(case: &Value) -> Value {
    let site = &case["allocated_at"][0];
    json!([site["function"], site["line"], site["op"], site["bytes_per_iteration"]])
}

#[test]
fn of_two_calls_at_one_depth_the_one_that_is_kept_is_blamed_with_its_holder() {
    let case = leak("plain");
    assert_eq!(
        json!([case["layer"], case["iterations"], case["program"]["pace"]]),
        json!(["tensor", 600, "operators"])
    );
    assert_eq!(headline(&case), json!(["serve", line_of(SOURCE, "the second call"), "aten::sigmoid", 2048.0]));
    let (holder, finding) = (&case["held_by"][0], &case["findings"][0]);
    assert_eq!(
        json!([holder["name"], holder["line"], finding["kind"]]),
        json!(["kept", line_of(SOURCE, "the store"), "held"])
    );
    assert_eq!(json!([case["allocated_at"][0]["freed"]["when"], case["torch"]]), json!(["at_exit", "2.14.1"]));
}

#[test]
fn a_missing_no_grad_is_named_with_the_inlined_function_and_its_callers() {
    let case = leak("graph");
    assert_eq!(case["findings"][0]["kind"], "retained_history");
    assert!(case["findings"][0]["text"].as_str().unwrap().contains("torch::NoGradGuard"));
    let site = case["allocated_at"].as_array().unwrap().iter().find(|site| site["op"] == "aten::relu").unwrap();
    assert_eq!(json!([site["function"], site["line"]]), json!(["activate", line_of(SOURCE, "the layer")]));
    let functions = Vec::from_iter(site["stack"].as_array().unwrap().iter().map(|frame| frame["function"].as_str()));
    assert!(functions.windows(3).any(|calls| calls == ["activate", "serve", "main"].map(Some)), "{functions:?}");
    assert!(functions.contains(&Some("at::_ops::relu::call")), "{functions:?}");
}

#[test]
fn backward_passes_are_iterations_unless_there_is_a_marker() {
    let figures = |case: &Value| json!([case["program"]["pace"], case["iterations"], case["bytes_per_iteration"]]);
    let case = leak("train");
    assert_eq!(figures(&case), json!(["backward", 600, 16384.0]));
    assert_eq!(case["held_by"][0]["name"], "<a local variable of train>");
    assert_eq!(case["allocated_at"][0]["freed"]["by"]["function"], "train");
    assert_eq!(figures(&leak("marked")), json!(["marker", 300, 32768.0]));
    Output::of(Command::new(&*PROGRAM).arg("marked")).exits(0);
}

#[test]
fn a_vector_has_its_rate_and_its_name_whenever_it_last_doubled_and_whatever_else_was_freed() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.cpp", include_str!("../programs/rows.cpp"));
    let mut compile = Command::new("c++");
    compile.args(["-g", "-O1", "rows.cpp", "-o", "rows", "-ldl"]).arg(format!("-I{ROOT}/clients/c"));
    Output::of(compile.current_dir(sandbox.path(""))).exits(0);
    for (iterations, text_bytes) in [(9000, 24), (13_000, 24), (30_000, 3), (62_000, 3)] {
        let case = watch(&sandbox, &["./rows", &iterations.to_string(), &text_bytes.to_string()]).exits(1).case();
        assert_eq!(json!([case["layer"], case["held_by"][0]["name"]]), json!(["heap", "rows"]), "{case:#}");
        crate::analyze::assert_near(&case["bytes_per_iteration"], f64::from(24 + text_bytes));
    }
}

#[test]
fn the_outer_loop_is_found_among_a_set_up_and_inner_loops() {
    let case = watch(&Sandbox::new(), &[&PROGRAM, "nested"]).exits(0).case();
    assert_eq!(json!([case["verdict"], case["iterations"]]), json!(["flat", 600]));
}

#[test]
fn a_longer_loop_that_leaks_is_not_hidden_by_a_clean_one_after_it() {
    let site = &leak("phases")["allocated_at"][0];
    assert_eq!(json!([site["function"], site["freed"]["when"]]), json!(["two_phases", "before_exit"]));
}

#[test]
fn what_the_program_loses_is_not_blamed_on_libtorch() {
    let case = leak("lost");
    assert_eq!(headline(&case), json!(["main", line_of(SOURCE, "the loss"), "aten::ones", 4000.0]));
    let freed = &case["allocated_at"][0]["freed"]["when"];
    assert_eq!(json!([case["findings"][0]["kind"], freed, case["held_by"]]), json!(["never_freed", "never", []]));
}

#[test]
fn its_own_blocks_are_taken_neither_for_a_cache_nor_for_mapped_memory() {
    for (name, rate) in [("odd", 8192.0), ("tiny", 1.0)] {
        let case = leak(name);
        assert_eq!(json!([case["layer"], case["findings"][0]["kind"]]), json!(["heap", "never_freed"]), "{case:#}");
        assert!((case["bytes_per_iteration"].as_f64().unwrap() / rate - 1.0).abs() < 0.01);
    }
}

#[test]
fn a_thread_local_variable_is_a_holder_unless_it_is_a_librarys() {
    assert_eq!(leak("thread")["held_by"][0]["name"], "<a thread-local variable in on_libtorch>");
    let case = watch(&Sandbox::new(), &[&PROGRAM, "shapes"]).exits(3).case();
    assert_eq!(json!([case["held_by"], case["findings"][0]["kind"]]), json!([[], "growing_cache"]), "{case:#}");
}

#[test]
fn with_fewer_symbols_it_says_what_is_missing() {
    let sandbox = Sandbox::new();
    let stripped = |flag: &str| {
        Output::of(Command::new("strip").args([flag, &PROGRAM, "-o"]).arg(sandbox.path("stripped"))).exits(0);
        let case = watch(&sandbox, &["./stripped", "plain"]).exits(1).case();
        (headline(&case), case["findings"][0]["text"].as_str().unwrap().to_owned())
    };
    let (site, text) = stripped("--strip-debug");
    assert!(site == json!(["serve", null, "aten::sigmoid", 2048.0]) && text.contains("`-g`"), "{site} {text}");
    let (site, text) = stripped("--strip-all");
    assert!(site == json!([null, null, "aten::sigmoid", 2048.0]) && text.contains("keep the symbols"), "{site} {text}");
}

#[test]
fn exceptions_forks_and_cancelled_threads_are_unharmed() {
    let sandbox = Sandbox::new();
    let bare = Output::of(Command::new(&*PROGRAM).arg("disturb")).exits(0).stdout;
    assert_eq!(bare, "caught 100, forked 100, no other child 1\n");
    assert_eq!(sandbox.torchleak(&["watch", "--timeout=2m", "--", &PROGRAM, "disturb"]).exits(1).stdout, bare);
    sandbox.assert_no_orphans();
}

fn with_source() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("native.c", include_str!("../programs/native.c"));
    sandbox
}

fn build_against(folder: &str) -> String {
    format!(
        "c++ -x c native.c -o native -L{folder} -Wl,-rpath,{folder} -Wl,--no-as-needed,--allow-shlib-undefined -lc10"
    )
}

#[test]
fn a_command_is_built_against_its_libtorch_in_a_copy_outside_git_too() {
    let (sandbox, build) = (with_source(), build_against("$LIBTORCH/lib"));
    let case = sandbox.torchleak(&["run", "--json", "--build", &build, "--", "./native", "leak"]).exits(1).case();
    assert_eq!(json!([case["torch"], case["allocated_at"][0]["function"]]), json!(["2.14.1", "main"]));
    assert!(!sandbox.path("native").exists());
    sandbox
        .torchleak(&["run", "--build", "echo no such header; false", "--", "./native"])
        .exits(3)
        .says(&["no such header"]);
}

#[test]
fn a_command_that_loads_another_libtorch_is_not_measured() {
    let sandbox = with_source();
    let elsewhere = Sandbox::new();
    std::fs::copy(Path::new(&*LIBTORCH).join("lib/libc10.so"), elsewhere.path("libc10.so")).unwrap();
    let build = build_against(elsewhere.path("").to_str().unwrap()) + " -Wl,--disable-new-dtags";
    sandbox.torchleak(&["run", "--build", &build, "--", "./native"]).exits(3).says(&["it loaded the libtorch in"]);
}
