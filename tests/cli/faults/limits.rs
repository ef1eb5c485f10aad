//! The limits that `docs/scenarios.md` states: each can be reached, and passing it is refused on either engine.

use crate::sandbox::{Output, Sandbox};

/// `scenario` is of the size that it is given.
#[track_caller]
fn assert_limit(limit: usize, scenario: impl Fn(usize) -> String, refusal: &[&str]) {
    Sandbox::with(&scenario(limit)).torchleak(&["check", "case.toml"]).exits(0);
    let sandbox = Sandbox::with(&scenario(limit + 1));
    for engine in ["libtorch", "python"] {
        let mut run = sandbox.command(&["run", "case.toml", "--engine", engine, "--torch", "./none"]);
        Output::of(&mut run).exits(2).says(refusal);
    }
}

fn step(code: String) -> String {
    format!("step = '''\n{code}'''\n")
}

fn numbered(count: usize, line: &str) -> String {
    (0..count).map(|number| line.replace('N', &number.to_string())).collect()
}

#[test]
fn code_may_nest_200_deep() {
    let too_deep = "nested more than 200 deep";
    assert_limit(200, |n| step("(".repeat(n) + "1" + &")".repeat(n)), &[too_deep, "case.toml:2:201"]);
    // The statement and the number are a level each.
    assert_limit(198, |n| step("-".repeat(n) + "1"), &[too_deep, "case.toml:2:200"]);
    assert_limit(198, |n| step("1".to_owned() + &"+1".repeat(n)), &[too_deep]);
    let blocks = |n| (0..n).map(|depth| " ".repeat(depth) + "if i:\n").collect::<String>() + &" ".repeat(n) + "pass";
    assert_limit(199, |n| step(blocks(n)), &[too_deep]);
    Sandbox::with(&step(format!("'{0}' # {0}", "(".repeat(999)))).torchleak(&["check", "case.toml"]).exits(0);
}

#[test]
fn toml_may_nest_80_deep() {
    let lists = |n| format!("step = ''\n[params]\na = {}{}", "[".repeat(n), "]".repeat(n));
    assert_limit(80, lists, &["case.toml:3:", "80 deep"]);
}

#[test]
fn code_variants_and_params_have_a_largest_size() {
    assert_limit(128 << 10, |n| step("#".repeat(n)), &["case.toml:1:1", "longer than 128 KiB"]);
    assert_limit(1000, |n| step("".into()) + &numbered(n, "[variants.vN]\n"), &["more than 1000 variants"]);
    assert_limit(1000, |n| step("".into()) + &numbered(n, "params.pN = 1\n"), &["`p1000`", "1000 params"]);
    let inherited = |n| step("#".repeat(128 << 10)) + &numbered(n, "[variants.vN]\n");
    assert_limit(32, inherited, &["case.toml:35:", "larger than 4 MiB"]);
}

#[test]
fn a_sequence_too_long_for_memory_is_an_error_at_its_line() {
    let steps = ["list(range(10**12))", "[0] * 4_000_000_000", "torch.tensor(range(10**12))", "'ab' * 10**12"];
    let variants = steps.iter().enumerate().map(|(number, step)| format!("variants.v{number}.step = \"{step}\"\n"));
    let output = Sandbox::with(&variants.collect::<String>()).run(&[]).exits(3);
    for (line, case) in (1..).zip(output.json()["cases"].as_array().unwrap()) {
        let reason = case["reason"].as_str().unwrap();
        assert!(reason.starts_with(&format!("case.toml:{line}:")) && reason.contains("the limit"), "{reason}");
    }
}
