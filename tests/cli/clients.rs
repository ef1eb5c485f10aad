//! What users put into their own programs: the Rust crate and the C header.

use std::process::Command;

use crate::sandbox::{Output, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// With `./leak_tests` in it.
fn with_tests() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("leak_tests.rs", include_str!("../programs/leak_tests.rs"));
    let rustc = |words: &[&str]| {
        Output::of(Command::new("rustc").current_dir(sandbox.path("")).args(["--edition=2021", "-g"]).args(words))
            .exits(0)
    };
    rustc(&["--crate-type=lib", "--crate-name=torchleak_client", &format!("{ROOT}/clients/rust/src/lib.rs")]);
    rustc(&["--test", "leak_tests.rs", "--extern=torchleak_client", "-L."]);
    sandbox
}

fn run_tests(sandbox: &Sandbox, torchleak: &str, words: &[&str]) -> Output {
    let mut command = Command::new(sandbox.path("leak_tests"));
    command.current_dir(sandbox.path("")).env("TMPDIR", sandbox.path("")).env("TORCHLEAK_BUDGET", "3s");
    let output = Output::of(command.env("TORCHLEAK", torchleak).env("RUST_BACKTRACE", "0").args(words));
    // The report is wrapped to the terminal.
    Output { stdout: Vec::from_iter(output.stdout.split_whitespace()).join(" "), ..output }
}

#[test]
fn each_test_of_a_parallel_run_gets_its_own_verdict() {
    let (sandbox, torchleak) = (with_tests(), env!("CARGO_BIN_EXE_torchleak"));
    run_tests(&sandbox, torchleak, &["--test-threads=5"]).exits(101).says(&[
        "1 passed; 4 failed",
        "test is_clean_beside_those_and_goes_on_after_one_call ... ok",
        "from `leak_tests::remember` on line 10 of leak_tests.rs",
        "The static variable `leak_tests::SEEN` keeps",
        "`mem::forget`, `Box::leak`",
        "before its step had been repeated enough",
    ]);
    run_tests(&sandbox, torchleak, &["--test-threads=1", "is_clean"]).exits(0).says(&["1 passed"]);
}

#[test]
fn no_test_passes_without_torchleak() {
    let sandbox = with_tests();
    run_tests(&sandbox, "no-such-torchleak", &[]).exits(101).says(&["0 passed", "Install torchleak"]);
    run_tests(&sandbox, "true", &[]).exits(101).says(&["0 passed", "could not tell"]);
}

#[test]
fn the_header_needs_no_library_in_any_kind_of_program() {
    let sandbox = Sandbox::new();
    let source =
        "#include \"torchleak.h\"\nint main(void) { int i; for (i = 0; i < 500; i++) torchleak_step(); return 0; }";
    sandbox.write("marked.c", source);
    for flags in ["-xc -std=c89", "-xc++", "-xc -fno-pie -no-pie", "-xc -static"] {
        let mut compile = Command::new("c++");
        compile.current_dir(sandbox.path("")).args(flags.split(' ')).arg(format!("-I{ROOT}/clients/c"));
        Output::of(compile.args(["-Wall", "-Wextra", "-pedantic", "-Werror", "marked.c", "-o", "marked"])).exits(0);
        Output::of(&mut Command::new(sandbox.path("marked"))).exits(0);
        if !flags.contains("static") {
            assert_eq!(crate::watch::watch(&sandbox, &["./marked"]).case()["iterations"], 500, "{flags}");
        }
    }
}
