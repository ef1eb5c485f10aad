//! What each release saved still opens whole, and its flags and JSON fields are still there.
//! `scripts/save_release.py` made each archive in `tests/released`, with that release's binary.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Output, Sandbox, scenario};
use crate::stand_in::IS_LATER;

const NIGHTLY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/nightly.py");
/// These hold sentences for people, which may be reworded.
const PROSE: [&str; 6] = ["text", "reason", "note", "notes", "warnings", "differences"];

/// Each release unpacked, with what it answered.
fn releases() -> Vec<(Sandbox, Value)> {
    let unpack = |archive: std::io::Result<fs::DirEntry>| {
        let sandbox = Sandbox::new();
        Output::of(Command::new("tar").arg("-xf").arg(archive.unwrap().path()).current_dir(sandbox.path(""))).exits(0);
        let released = serde_json::from_str(&sandbox.read("released.json")).unwrap();
        (sandbox, released)
    };
    let all = Vec::from_iter(fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released")).unwrap().map(unpack));
    assert!(!all.is_empty());
    all
}

fn words(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect()
}

/// Where `now` lacks or contradicts something in `then`. It may have more fields.
fn changes(place: &str, then: &Value, now: Option<&Value>, is_prose: bool) -> Vec<String> {
    let is_same = match (then, now) {
        (Value::Object(then), Some(Value::Object(now))) => {
            let of_field = |(key, value): (&String, &Value)| {
                changes(&format!("{place}.{key}"), value, now.get(key), PROSE.contains(&key.as_str()))
            };
            return then.iter().flat_map(of_field).collect();
        }
        (Value::Array(then), Some(Value::Array(now))) if then.len() == now.len() => {
            let of_item = |at: usize| changes(&format!("{place}[{at}]"), &then[at], now.get(at), is_prose);
            return (0..then.len()).flat_map(of_item).collect();
        }
        (Value::Number(then), Some(Value::Number(now))) if then.is_f64() && now.is_f64() => {
            let [then, now] = [then, now].map(|number| number.as_f64().unwrap());
            (then - now).abs() <= 1e-9 * then.abs().max(1e-6)
        }
        (Value::String(_), Some(Value::String(_))) if is_prose => true,
        _ => Some(then) == now,
    };
    Vec::from_iter((!is_same).then(|| format!("{place} was {then}, and is {now:?}")))
}

/// Such as `.boundaries.change.ratio`.
fn fields(place: &str, value: &Value) -> BTreeSet<String> {
    match value {
        Value::Object(all) => all.iter().flat_map(|(key, value)| fields(&format!("{place}.{key}"), value)).collect(),
        Value::Array(all) if !all.is_empty() => all.iter().flat_map(|item| fields(place, item)).collect(),
        _ => BTreeSet::from([place.to_owned()]),
    }
}

#[track_caller]
fn assert_has_fields(now: &Value, then: &Value, but: &[&str]) {
    let now = fields("", now);
    let is_kept = |field: &String| {
        now.iter().any(|own| own == field || own.starts_with(&format!("{field}.")))
            || but.iter().any(|part| field.starts_with(part))
    };
    let then = fields("", then);
    assert!(then.len() > 1);
    assert_eq!(Vec::from_iter(then.into_iter().filter(|field| !is_kept(field))), [""; 0]);
}

#[track_caller]
fn assert_has_flags(released: &Value, help_of: impl Fn(&[&str]) -> Output) {
    for (command, flags) in released.as_object().unwrap() {
        let help = help_of(&Vec::from_iter(command.split_whitespace().chain(["--help"]))).exits(0).stdout;
        let now = BTreeSet::from_iter(help.split(|c: char| !c.is_alphanumeric() && c != '-'));
        let lost = Vec::from_iter(words(flags).into_iter().filter(|flag| !now.contains(flag)));
        assert_eq!(lost, [""; 0], "in `{command}`");
    }
}

#[test]
fn saved_results_of_every_kind_give_the_same_answers() {
    for (sandbox, released) in releases() {
        let answers = released["answers"].as_array().unwrap();
        assert!(answers.len() >= 16);
        for answer in answers {
            let arguments = words(&answer["arguments"]);
            let mut now = sandbox.torchleak(&arguments).exits(answer["exit"].as_i64().unwrap() as i32).json();
            // A new folder is named after the time.
            if answer["json"]["run_dir"].as_str().is_some_and(|folder| folder.starts_with("results/")) {
                now["run_dir"] = answer["json"]["run_dir"].clone();
            }
            assert_eq!(changes("", &answer["json"], Some(&now), false), [""; 0], "{arguments:?}");
        }
    }
}

#[test]
fn a_saved_run_is_drawn_again_and_can_be_repeated() {
    for (sandbox, _) in releases() {
        sandbox.torchleak(&["report", "watch-clock"]).exits(1);
        assert!(sandbox.read("watch-clock/native/default/memory.svg").contains("seconds"));
        let again = sandbox.torchleak(&["run", "after/manifest.json", "--json"]).exits(1).case();
        assert_eq!(again["bytes_per_iteration"], 1024.0);
    }
}

#[test]
fn every_command_keeps_its_flags() {
    for (sandbox, released) in releases() {
        assert_has_flags(&released["flags"], |arguments| sandbox.torchleak(arguments));
    }
}

#[test]
fn commands_that_measure_keep_their_json_fields() {
    for (sandbox, released) in releases() {
        let check = |name: &str, arguments: &[&str], but: &[&str]| {
            let now = sandbox.torchleak(&[arguments, &["--json"]].concat()).exits(0).json();
            assert_has_fields(&now, &released["fields"][name], but);
        };
        let step = format!("if {IS_LATER}:\n    kept.append(torch.ones(256))");
        sandbox.write("case.toml", scenario(40, "kept = []", &step));
        let builds = sandbox.nightlies("pl");
        // These two builds have the same libraries. The saved `side-by-side` covers those fields.
        let no_differences = [".boundaries.builds.differences."];
        check("bisect", &["bisect", "case.toml", "--builds", &builds[0], &builds[1]], &no_differences);
        check("reduce", &["reduce", "leaking.toml"], &[]);
        check("doctor", &["doctor"], &[]);
        check("torch list", &["torch", "list"], &[]);
    }
}

#[test]
#[ignore = "needs python3"]
fn a_saved_nightly_history_goes_on_with_its_base_and_its_open_problem() {
    for (sandbox, released) in releases() {
        let nightly = |arguments: &[&str]| {
            let mut command = Command::new("python3");
            command.arg(NIGHTLY).args(arguments).env("TORCHLEAK", env!("CARGO_BIN_EXE_torchleak"));
            Output::of(command.current_dir(sandbox.path("")))
        };
        assert_has_flags(&released["nightly_flags"], nightly);

        let json = |name: &str| serde_json::from_str::<Value>(&sandbox.read(name)).unwrap();
        let before = json("history/small/state.json");
        nightly(&["--matrix=matrix.toml", "--history=history", "--out=night"]).exits(1);
        let night = json("night/report/night.json");
        assert_has_fields(&night, &released["fields"]["night"], &[]);
        assert_eq!(night["jobs"]["small"]["problems"][0]["since"], before["open_problems"][0]["since"]);
        assert_eq!(json("history/small/state.json")["good_nights"], before["good_nights"]);
        let summary = sandbox.read("night/report/summary.md");
        assert!(summary.contains(words(&before["good_nights"])[1]) && summary.contains("Nights: 4"), "{summary}");
    }
}

/// It compiles only while these keep their paths and types.
#[test]
fn the_public_rust_items_keep_their_paths() {
    use torchleak::verdict::{Doubt, Judgement, Layer, Plateau, Point, Precision, Trend, Verdict, judge, judge_series};

    let _: fn() -> std::process::ExitCode = torchleak::main;
    let suite = torchleak::bench::Suite::new(env!("CARGO_BIN_EXE_torchleak"), "scenarios/tensor-list.toml").unwrap();
    assert!(suite.names().contains(&"tensor-list/not-kept".to_owned()));

    let line = Vec::from_iter((0..100).map(f64::from).map(|at| Point { at, bytes: 8.0 * at }));
    let Trend { rate, plateau, doubt, .. } = judge_series(&line, Precision::Exact);
    assert_eq!((rate, plateau, doubt), (Some(8.0), None::<Plateau>, None::<Doubt>));
    let Judgement { verdict, layer, .. } = judge(&[(Layer::Heap, line)].into());
    assert_eq!((verdict, layer), (Verdict::Leak, Some(Layer::Heap)));
}
