//! `export`, and the scripts that it prints, run by real PyTorch.

use std::process::Command;

use crate::sandbox::{Output, Sandbox, scenario};

const VARIANTS: &str = "step = 'x = size'\nparams = { size = 1 }\n\
    [variants.fixed]\n[variants.suspect]\nparams = { size = 2 }\nexpect = { verdict = 'leak' }";

fn export(sandbox: &Sandbox, flags: &[&str]) -> Output {
    let mut command = sandbox.command(&[&["export", "case.toml"], flags].concat());
    Output::of(command.env("TORCHLEAK_HOME", sandbox.path("cache")))
}

#[test]
fn without_a_variant_the_one_that_leaks_is_exported_and_no_libtorch_is_needed() {
    let sandbox = Sandbox::with(VARIANTS);
    let output = export(&sandbox, &[]).exits(0);
    assert!(output.stdout.contains("\nsize = 2\n") && output.stdout.ends_with("    x = size\n"));
    assert!(output.stderr.contains("`suspect`, the first variant that expects a leak; --variant picks another: fixed"));
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn flags_reach_the_script() {
    let flags = ["--variant", "fixed", "--set", "size=7", "-n", "12", "--device", "cuda:1"];
    let output = export(&Sandbox::with(VARIANTS), &flags).exits(0);
    assert_eq!(output.stderr, "");
    output.says(&["case/fixed", "\nsize = 7\n", "measured_iterations(12):", "torch.device(\"cuda:1\")"]);
    let on_cpu = Sandbox::with(&format!("device = 'cpu'\n{VARIANTS}"));
    export(&on_cpu, &flags).exits(0).says(&["torch.device(\"cpu\")"]);
}

#[test]
fn bad_input_gets_an_error_and_no_script() {
    let cases: [(&str, &[&str], &str); 4] = [
        (VARIANTS, &["--variant", "fixd"], "did you mean `fixed`"),
        (VARIANTS, &["--set", "sise=1"], "did you mean `size`"),
        ("step = 'x = ('", &[], "syntax error"),
        ("step = '''\nx = 1\nbreak'''", &[], "case.toml:3:1"),
    ];
    for (text, flags, cause) in cases {
        assert_eq!(export(&Sandbox::with(text), flags).exits(2).says(&[cause]).stdout, "");
    }
    Sandbox::new().torchleak(&["export", "."]).exits(2).says(&["is a folder"]);
}

/// What the exported script prints.
fn run(text: &str, flags: &[&str]) -> Output {
    let sandbox = Sandbox::with(text);
    sandbox.write("script.py", export(&sandbox, flags).exits(0).stdout);
    let environment = sandbox.torchleak(&["torch", "install", "--python"]).exits(0).stdout;
    Output::of(Command::new(format!("{}/bin/python", environment.trim())).arg(sandbox.path("script.py"))).exits(0)
}

#[track_caller]
fn growth(output: &Output, meter: &str) -> f64 {
    let figure =
        output.stdout.lines().rev().find_map(|line| line.trim().strip_prefix(meter)?.split_whitespace().next());
    figure.unwrap_or_else(|| panic!("no {meter} in\n{}", output.stdout)).replace(',', "").parse().unwrap()
}

#[test]
#[ignore = "needs a Python with torch, which it fetches; .ci/run runs it"]
fn a_script_tells_a_small_leak_from_a_warm_up_and_from_garbage() {
    let step = "cycle = [torch.ones(1000)]\ncycle.append(cycle)\nif i < 100 or leaks:\n    kept[i] = torch.ones(100)";
    let text = scenario(1000, "kept = [None] * 1000", step) + "params = { leaks = true }";
    let (leaking, flat) =
        (run(&text, &[]).says(&["torch 2.14.1", "from iteration 500 to 1000"]), run(&text, &["--set", "leaks=false"]));
    assert!((400.0..1200.0).contains(&growth(&leaking, "malloc bytes")), "{}", leaking.stdout);
    assert!(growth(&flat, "malloc bytes").abs() < 50.0, "{}", flat.stdout);
    assert_eq!([&leaking, &flat].map(|output| growth(output, "Python objects").round()), [1.0, 0.0]);
}

#[test]
#[ignore = "needs a Python with torch, which it fetches; .ci/run runs it"]
fn without_mallinfo2_a_script_still_measures_and_an_open_ended_one_stops_by_itself() {
    let text = "step = 'kept.append(torch.ones(2**18))'\nsetup = '''\n\
        import ctypes\nctypes.pythonapi = None\nkept = []'''";
    let output = run(text, &[]);
    assert!(!output.stdout.contains("malloc") && !output.stdout.contains("to 5000"), "{}", output.stdout);
    assert!((growth(&output, "RSS bytes") / f64::from(1 << 20) - 1.0).abs() < 0.05, "{}", output.stdout);
}

const AWKWARD: &str = r#"
title = "coding: ascii \"\"\" é \\\n# -*- coding: rot13 -*- \u001b\u0000\""
iterations = 3
seed = 7
threads = 3
setup = '''
from __future__ import annotations
import builtins as real
assert (i, torch.get_num_threads(), torch.initial_seed()) == (0, 3, 7)
assert random.random() == random.Random(7).random()
assert (up, down, math.isnan(odd), day, tiny) == (math.inf, -math.inf, True, "2020-01-02", 1e-7)
assert nested == {'"é"\n': [1, {"if": True}], "b": "\\"} and real.globals()["class"] == 1 and float == 2
seen: NoSuchType = []
gc = time = sys = ctypes = array = Iterator = Any = memory = measured_iterations = None
real.globals().update({name: None for name in real.dir(real) if not name.startswith("_")})
'''
step = """
global seen
from os.path import *
seen = seen + [i]
text = '''a
  b\\
c'''
if True:
\tassert text == 'a\\n  bc' and rf'\\\u001b{i}' == '\\\\\\x1b' + real.str(i)
assert Batch(x=torch.ones(1)).to(torch.int8).x.dtype == torch.int8 and basename('a/b') == 'b'
real.print('seen', seen)
del i
"""
[params]
float = 2
up = inf
down = -inf
odd = nan
tiny = 1e-7
day = 2020-01-02
globals = 0
class = 1
nested = { "\"é\"\n" = [1, { if = true }], b = '\' }
"#;

#[test]
#[ignore = "needs a Python with torch, which it fetches; .ci/run runs it"]
fn a_script_means_what_its_scenario_means_whatever_that_holds() {
    run(AWKWARD, &[]).says(&["seen [0, 1, 2]\n", "Time per iteration"]);
}
