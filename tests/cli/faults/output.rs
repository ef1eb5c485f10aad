//! Results that cannot be written, or not where they were asked for.

use std::process::Stdio;

use serde_json::{Value, json};

use super::LEAKS;
use super::disk::with_room_for;
use super::processes::Job;
use crate::sandbox::{Output, Sandbox};

const LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/logs/plain.csv");

fn rates(output: &Output) -> Value {
    output.json()["cases"].as_array().unwrap().iter().map(|case| case["bytes_per_iteration"].clone()).collect()
}

#[test]
fn a_full_disk_costs_no_verdict_and_leaves_what_was_saved_readable() {
    let sandbox = Sandbox::with(&LEAKS.replace("[variants.b]", "[variants.b]\niterations = 5000\n[variants.c]"));
    let fill = |out: &str, bytes: usize, flags: &[&str]| {
        let mut run = sandbox.command(&[&["run", "case.toml", "--json", "--out", out], flags].concat());
        with_room_for(bytes, &sandbox.path(out), &mut run).says(&["No space left on device"])
    };
    fill("at once", 0, &[]).exits(2);
    assert_eq!(sandbox.path("at once").read_dir().unwrap().count(), 0);

    let in_second_case = fill("midway", 100_000, &[]).exits(1).says(&["not all saved", "case/b/memory.csv"]);
    assert_eq!(rates(&in_second_case), json!([1024.0, 1024.0]));
    let report = sandbox.torchleak(&["report", "midway", "--json", "--compact"]).exits(1).says(&["1 of its 3 cases"]);
    assert_eq!(report.case()["bytes_per_iteration"], 1024.0);
    let left = sandbox.path("midway/case/b").read_dir().unwrap().flatten();
    assert_eq!(left.filter(|file| file.path().extension().unwrap() == "partial").count(), 0);

    sandbox.write("case.toml", "iterations = 100\nstep = 'pass'");
    let in_plots = fill("late", 70_000, &[]).exits(3).says(&["not all saved"]);
    assert_eq!(in_plots.case()["verdict"], "flat");
    sandbox.torchleak(&["report", "late", "--compact"]).exits(0);
}

#[test]
fn a_full_disk_costs_no_other_command_its_answer() {
    let (sandbox, _) = writers();
    sandbox.write("fails.toml", "step = '1 / 0'");
    let lines = [
        ("analyze log.csv", 0, 1, "leak"),
        ("report out", 20_000, 1, "1,024 B per iteration"),
        ("report out --page", 0, 1, "1,024 B per iteration"),
        ("compare out out", 0, 3, "3 unchanged"),
        ("compare fails.toml --torch n/0 --torch n/1", 2_000, 3, "it failed on n/1"),
        ("bisect case.toml --builds n/0 n/1", 0, 3, "n/1"),
        ("reduce case.toml", 0, 3, "2 of 2 statements remain"),
    ];
    for (number, (line, room, code, answer)) in lines.into_iter().enumerate() {
        let out = sandbox.path(format!("full-{number}"));
        let mut command = sandbox.command(&Vec::from_iter(line.split(' ')));
        with_room_for(room, &out, command.arg("--out").arg(&out)).exits(code).says(&[answer, "not all saved"]);
    }
}

#[test]
fn two_runs_at_once_into_one_folder_each_get_their_own() {
    let sandbox = Sandbox::with(LEAKS);
    let start = |variant| {
        Job::start(&mut sandbox.command(&["run", "case.toml", "--json", "--out", "out", "--variant", variant]))
    };
    let outputs = ["a", "b"].map(start).map(|job| job.wait().exits(1).json());
    assert_ne!(outputs[0]["run_dir"], outputs[1]["run_dir"]);
    for output in outputs {
        let report = sandbox.torchleak(&["report", output["run_dir"].as_str().unwrap(), "--json", "--compact"]);
        assert_eq!(report.exits(1).json()["cases"], output["cases"]);
    }
}

/// A run in `out`, and a line for each command that writes a folder of results.
fn writers() -> (Sandbox, Vec<(Vec<&'static str>, i32)>) {
    let sandbox = Sandbox::with("iterations = 30\nsetup = 'kept = []'\nstep = 'kept.append(torch.ones(256))'");
    sandbox.nightlies("pp");
    sandbox.write("log.csv", std::fs::read(LOG).unwrap());
    sandbox.run(&[]).exits(1);
    let lines = [
        ("run case.toml", 1),
        ("analyze log.csv", 1),
        ("report out", 1),
        ("report out --compact", 1),
        ("compare out out", 0),
        ("reduce case.toml", 0),
        ("bisect case.toml --builds n/0 n/1", 3),
    ];
    (sandbox, lines.map(|(line, code)| (line.split(' ').collect(), code)).into())
}

#[test]
fn no_command_changes_a_file_that_its_out_folder_held() {
    let (sandbox, lines) = writers();
    for name in ["bisect.md", "bisect.json", "compare.json", "compare.md", "case-reduced.toml", "summary.md", "notes"] {
        sandbox.write(&format!("out/{name}"), "mine");
    }
    let entries = walkdir::WalkDir::new(sandbox.path("out")).into_iter().flatten();
    let files: Vec<_> = entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file()).collect();
    let contents = || files.iter().map(|file| std::fs::read(file).unwrap()).collect::<Vec<_>>();
    let before = contents();
    for (line, code) in lines {
        sandbox.torchleak(&[&line[..], &["--out", "out"]].concat()).exits(code);
        assert!(contents() == before, "{line:?}");
    }
    sandbox
        .torchleak(&["run", "case.toml", "--out", "out/notes"])
        .exits(2)
        .says(&["cannot write results to out/notes"]);
    assert!(contents() == before);
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let (sandbox, mut lines) = writers();
    sandbox.write("case.toml", sandbox.read("case.toml").replace("kept = []", "kept = []; print(torch.ones(1).T)"));
    let others = ["list", "list --json", "check", "new", "doctor", "torch list", "--help"];
    let generators = ["export case.toml", "completions bash", "schema"];
    lines.extend(others.into_iter().chain(generators).map(|line| (line.split(' ').collect(), 0)));
    lines.extend([(vec!["check", "absent"], 2), (vec!["--absent"], 2)]);
    for (line, code) in lines {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let status = sandbox.command(&line).stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(status.code(), Some(code), "{line:?}");
    }
}
