//! Bad input gets exit code 2, its place in the file, and a suggestion.

use crate::sandbox::{Output, Sandbox};

#[track_caller]
fn refused(text: &str, parts: &[&str]) {
    let sandbox = Sandbox::with(text);
    // The cache is empty, to show that the mistake is found before anything is downloaded.
    for command in ["check", "run"] {
        Output::of(sandbox.command(&[command, "case.toml"]).env("TORCHLEAK_HOME", sandbox.path("cache")))
            .exits(2)
            .says(parts);
    }
    assert!(!sandbox.path("cache").exists() && !sandbox.path("results").exists());
}

#[test]
fn mistakes_in_the_toml() {
    refused("step = '''\nx = 1\n", &["broken TOML", "case.toml:"]);
    refused("step = 'pass'\niteratons = 5", &["case.toml:2:1", "did you mean `iterations`?"]);
    refused("```toml\nstep = 'pass'\n```", &["case.toml:1:", "Markdown fences"]);
    refused("step\u{a0}= 'pass'", &["case.toml:1:", "non-breaking space"]);
    refused("step = 'pass'\nseed = '1'", &["case.toml:2:8", "without quotes"]);
    refused("title = 'x'", &["no `step`"]);
    refused("step = 'pass'\niterations = 0", &["case.toml:2:14", "at least 1"]);
    refused("step = 'pass'\ndevice = 'gpu'", &["case.toml:2:10", "unknown device"]);
    refused("step = 'pass'\nexpect = { verdict = 'leaks' }", &["did you mean `leak`?"]);
    refused("step = 'pass'\nexpect = { verdict = 'leak', when = { torch = 'old' } }", &["case.toml:2:47", "<2.3"]);
    refused("[params]\nn = 1\nstep = 'pass'", &["case.toml:3:1", "move this one above [params]"]);
    refused(
        "step = 'width'\n[params]\nwidth = 1\n[variants.a]\nparams = { widht = 2 }",
        &["case.toml:5:12", "did you mean `width`?"],
    );
}

#[test]
fn mistakes_in_the_code() {
    refused("step = '''\nx = 1\ny = (x +\n'''", &["syntax error", "case.toml:3:"]);
    refused(
        "step = '''\nx = torch.randm(3)'''",
        &["unknown operator `torch.randm`", "case.toml:2:11", "did you mean `rand"],
    );
    refused("step = '''\ntorch.ones(3).unsqeeze(0)'''", &["case.toml:2:15", "did you mean `unsqueeze`?"]);
    refused("step = 'torch.linalg.choleski(torch.eye(2))'", &["did you mean `cholesky`?"]);
    refused(
        "setup = 'model = 1'\nstep = 'modle'",
        &["unknown variable `modle`", "case.toml:2:9", "did you mean `model`?"],
    );
    refused("step = 'total += 1'", &["unknown variable `total`", "`setup`"]);
    refused("step = 'torch.ones(3, dtpye=torch.int8)'", &["case.toml:1:23", "did you mean `dtype`?"]);
    refused("step = 'nn.Linear(3)'", &["missing its argument `out_features`"]);
    refused("step = 'torch.relu(1, 2)'", &["at most 1"]);
}

#[test]
fn python_outside_the_subset_points_to_the_other_engine() {
    for code in [
        "import os",
        "open(\"f\")",
        "try: pass\nfinally: pass",
        "torch.save(1, \"f\")",
        "torch.from_file(\"f\")",
        "import _aten",
    ] {
        refused(&format!("step = '''\n{code}'''"), &["case.toml:2:", "outside the libtorch engine", "--engine python"]);
    }
}

#[test]
fn a_file_operator_cannot_be_reached_by_a_computed_name_either() {
    Sandbox::with("step = \"getattr(torch, 'from_' + 'file')('case.toml', size=1)\"")
        .run(&[])
        .exits(2)
        .says(&["no attribute `from_file`"]);
}

#[test]
fn nesting_and_size_beyond_the_limits_are_refused() {
    refused(
        &format!("step = '{}1{}'", "(".repeat(100) + &"[".repeat(50_000), "]".repeat(50_000) + &")".repeat(100)),
        &["nested more than"],
    );
    refused(&format!("step = 'pass'\n#{}", "x".repeat(1 << 20)), &["larger than 1 MiB"]);
}

#[test]
fn arguments_of_the_wrong_type_show_what_the_operator_takes() {
    let output = Sandbox::with("step = '''\nx = torch.ones(3)\nx.softmax('a')'''").run(&[]);
    output.exits(2).says(&["case.toml:3:1", "`softmax` does not take (Tensor, str)", "softmax(Tensor self, int dim"]);
}

#[test]
fn mistakes_in_the_flags() {
    let sandbox = Sandbox::new();
    sandbox.torchleak(&["run", "tensor-lsit"]).exits(2).says(&["did you mean `tensor-list`?"]);
    sandbox.torchleak(&["run", "tensor-list", "--variant", "cpuu"]).exits(2).says(&["did you mean `cpu`?"]);
    sandbox.torchleak(&["run", "tensor-list", "--set", "sied=3"]).exits(2).says(&["did you mean `side`?"]);
    sandbox.torchleak(&["run", "tensor-list", "--set", "side=big"]).exits(2).says(&["same type as its default, 100"]);
    for flags in [["-n", "0"], ["--timeout", "soon"], ["--max-memory", "lots"], ["--torch", "1.2"], ["--device", "tpu"]]
    {
        sandbox.torchleak(&[&["run"], &flags[..]].concat()).exits(2).says(&[flags[1]]);
    }
}
