//! Whole nights. Their planted slowdowns are far beyond any noise; a script measures how small ones fare.

use serde_json::{Value, json};

use crate::sandbox::{Output, Sandbox, scenario};
use crate::stand_in::{IS_LATER, LATER};

pub struct Nights {
    pub sandbox: Sandbox,
    count: usize,
}

pub struct Night {
    pub job: Value,
    pub summary: String,
    pub junit: String,
    /// The job's, in the report.
    pub folder: String,
}

impl Nights {
    pub fn new(sandbox: Sandbox) -> Nights {
        Nights { sandbox, count: 0 }
    }

    pub fn matrix(&self, builds: &[&str], more: &str) {
        let scenarios =
            if more.contains("scenarios") || more.contains("command") { "" } else { "scenarios = ['case.toml']" };
        let job = format!("builds = {builds:?}\n{scenarios}\nbisect_over = 'matrix'\nthreshold_percent = 200\n{more}");
        self.sandbox.write("matrix.toml", format!("[jobs.small]\n{job}"));
    }

    fn nightly(&self, line: &str) -> Output {
        self.sandbox.torchleak(&Vec::from_iter(["nightly"].into_iter().chain(line.split_whitespace())))
    }

    fn report(&self, folder: &str) -> Night {
        let [night, summary, junit] =
            ["night.json", "summary.md", "junit.xml"].map(|file| self.sandbox.read(format!("{folder}/{file}")));
        let job = serde_json::from_str::<Value>(&night).unwrap()["jobs"]["small"].clone();
        Night { job, summary, junit, folder: format!("{folder}/small") }
    }

    #[track_caller]
    pub fn night(&mut self, exit: i32, flags: &str) -> Night {
        self.count += 1;
        self.nightly(&format!("--matrix=matrix.toml --out=results/{} {flags}", self.count)).exits(exit);
        self.report(&format!("results/{}/report", self.count))
    }
}

impl Night {
    /// One field of each problem.
    pub fn each(&self, field: &str) -> Value {
        self.job["problems"].as_array().unwrap().iter().map(|problem| problem[field].clone()).collect()
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Night {
        parts.iter().for_each(|part| assert!(self.summary.contains(part), "no {part:?} in\n{}", self.summary));
        self
    }
}

fn work(rounds: &str) -> String {
    scenario(30, &format!("x, rounds = torch.ones(64), {rounds}"), "for _ in range(rounds):\n    x.sum()")
}

#[test]
fn a_leak_is_bisected_once_and_fails_every_night_until_it_is_accepted() {
    let step = format!("x.sin()\nif {IS_LATER}:\n    kept.append(torch.ones(64))");
    let mut nights = Nights::new(Sandbox::with(&scenario(60, "kept, x = [], torch.ones(9999)", &step)));
    nights.sandbox.nightlies("pl");
    nights.matrix(&["n/0"], "");
    assert_eq!(nights.night(0, "").says(&["since it has no baseline", "is 200%"]).job["recorded"], true);

    nights.matrix(&["n/0", "n/1"], "");
    let first = nights.night(1, "--accept").says(&["a leak appeared between n/0 and n/1", "n/0 and n/1 side by side"]);
    assert_eq!(first.each("boundary"), json!(["appeared between n/0 and n/1"]));
    assert!(
        first.junit.contains(r#"<failure message="expected no leak, found leak"#)
            && first.junit.contains(r#"tests="2""#)
    );
    let page = nights.sandbox.read(format!("{}/../index.html", first.folder));
    for link in page.split("href=\"small/").skip(1).map(|rest| rest.split(['"', '#']).next().unwrap()) {
        assert!(nights.sandbox.path(format!("{}/{link}", first.folder)).is_file(), "{link}");
    }
    assert!(page.contains("small/bisect/index.html") && page.contains("leak: failed"));

    let second = nights.night(1, "").says(&["| since 20"]);
    assert_eq!((&second.job["recorded"], &second.job["problems"]), (&json!(false), &first.job["problems"]));
    assert!(!nights.sandbox.path(format!("{}/bisect", second.folder)).exists());

    nights.nightly("conclude results/3 --accept").exits(0);
    let later = nights.night(0, "");
    assert!(later.job["recorded"] == true && later.junit.contains("<skipped") && !later.junit.contains("<failure"));
}

#[test]
fn more_work_is_confirmed_beside_the_old_scenario_and_never_becomes_the_base() {
    let mut nights = Nights::new(Sandbox::with(&work("20")));
    nights.matrix(&["2.14.1"], "");
    nights.night(0, "");
    nights.sandbox.write("case.toml", work("600"));
    let slow = nights.night(1, "").says(&[
        "as long as on the last good night",
        "What differs: the scenario was edited.",
        "side by side",
    ]);
    assert_eq!((slow.each("metric"), &slow.job["recorded"]), (json!(["time"]), &json!(false)));

    nights.sandbox.write("allowed.toml", "[[accepted]]\ncase = 'case'\nmetric = 'time'\nreason = 'A larger batch'");
    assert_eq!(nights.night(0, "--accepted allowed.toml").says(&["A larger batch"]).job["recorded"], true);
    nights.night(1, "").says(&["its anchor"]);
    nights.sandbox.write("case.toml", work("20"));
    nights.night(0, "").says(&["No longer found: case/default", "Nights: 5;"]);
}

#[test]
fn a_slower_libtorch_at_the_same_path_is_measured_again() {
    let mut nights = Nights::new(Sandbox::with(&work(&format!("600 if {IS_LATER} else 20"))));
    nights.sandbox.nightlies("p");
    nights.matrix(&["n/0"], "");
    nights.night(0, "");
    std::fs::remove_file(nights.sandbox.path("n/0")).unwrap();
    std::os::unix::fs::symlink(&*LATER, nights.sandbox.path("n/0")).unwrap();
    nights.night(1, "").says(&["It was as slow in all of 6 measurements", "libtorch 2.14.1 → 2.14.9"]);
}

#[test]
fn a_new_build_that_stops_a_case_or_computes_nan_fails_against_a_baseline() {
    let variants = format!(
        "[variants.nan]\nstep = '''y = x * (float('nan') if {IS_LATER} else 1)'''\n[variants.raises]\nstep = '''assert not {IS_LATER}'''"
    );
    let mut nights =
        Nights::new(Sandbox::with(&format!("iterations = 30\nsetup = 'x = torch.ones(9999)'\n{variants}")));
    nights.sandbox.nightlies("pl");
    nights.sandbox.torchleak(&["run", "case.toml", "--torch", "n/0", "--out", "baseline"]).exits(0);
    nights.matrix(&["n/1"], "baseline = 'baseline'\nmax_bisects = 1");
    let night = nights.night(1, "").says(&["holds NaN", "no longer does", "Not bisected tonight: max_bisects is 1"]);
    assert_eq!(
        (night.each("metric"), night.each("boundary")),
        (json!(["output", "runs"]), json!(["appeared between n/0 and n/1", null]))
    );
}

#[test]
fn a_missing_shard_keeps_the_night_out_of_the_history_until_it_is_run() {
    let nights = Nights::new(Sandbox::with(&(work("1") + "[matrix]\nsize = [1, 2]")));
    nights.matrix(&["2.14.1"], "shards = 2");
    assert_eq!(nights.nightly("plan night --matrix=matrix.toml").exits(0).json()["shards"][1]["index"], 2);
    nights.nightly("shard night 1").exits(0);
    nights.nightly("conclude night --accept").exits(3);
    let partial = nights.report("night/report");
    assert!(partial.junit.contains(r#"<error message="shard 2/2 is missing""#) && partial.job["recorded"] == false);

    nights.nightly("shard -- night 2").exits(0);
    assert_eq!(nights.nightly("conclude night --json").exits(0).json()["jobs"]["small"]["recorded"], true);
    let whole = nights.report("night/report-2").says(&["Nights: 1;"]);
    assert!(
        whole.junit.contains(r#"tests="2""#)
            && nights.sandbox.path(format!("{}/run/bencher-v1.json", whole.folder)).exists()
    );
}

#[test]
fn a_missing_device_build_or_engine_is_a_gap_that_cannot_be_accepted() {
    let mut nights = Nights::new(Sandbox::with(&work("1")));
    nights.matrix(&["2.14.1"], "device = 'cuda:99'");
    nights.night(3, "").says(&["Job small: NOT RUN", "--device cuda"]);
    nights.matrix(&["./not-built"], "");
    nights.night(3, "--accept").says(&["not-built"]);
    nights.sandbox.write("more/model.toml", scenario(30, "import transformers", "pass"));
    nights.matrix(&["2.14.1"], "scenarios = ['case.toml', 'more']");
    nights.night(3, "--accept").says(&["model/default was not run", "engine = \"auto\""]);
}

#[test]
fn bad_input_names_its_cause_and_touches_nothing() {
    let nights = Nights::new(Sandbox::with(&work("1")));
    let refusal = |line, words| nights.nightly(line).exits(2).says(&[words]);
    nights.matrix(&["2.14.1"], "");
    refusal("", "there is no matrix file .ci/matrix.toml");
    refusal("--torchleak=nowhere", "cannot run nowhere");
    refusal("plan . --matrix=matrix.toml", "is not empty");
    refusal("conclude .", "has no plan.json");
    nights.sandbox.write("history/small/state.json", "{");
    refusal("--matrix=matrix.toml --history=history", "state.json: it is cut short");
    nights.matrix(&["2.14.1"], "baseline = 'gone'");
    refusal("--matrix=matrix.toml", "gone is not a run folder");
    nights.sandbox.write("case.toml", "stepp = 1");
    refusal("--matrix=matrix.toml", "jobs.small.scenarios");
    assert_eq!(std::fs::read_dir(nights.sandbox.path("")).unwrap().count(), 3);
}

#[test]
fn the_shipped_matrix_has_a_hosted_cpu_job_and_a_labelled_cuda_job() {
    let (sandbox, root) = (Sandbox::new(), env!("CARGO_MANIFEST_DIR"));
    // To resolve "newest" takes the network.
    let matrix = std::fs::read_to_string(format!("{root}/.ci/matrix.toml")).unwrap().replace("newest+cuda", "newest");
    sandbox.write("matrix.toml", matrix.replace("newest", "2.14.1").replace("previous", "2.13.0"));
    let [matrix, night] = ["matrix.toml", "night"].map(|name| sandbox.path(name).display().to_string());
    let plan = Output::of(sandbox.command(&["nightly", "plan", &night, "--matrix", &matrix]).current_dir(root))
        .exits(0)
        .json();
    assert_eq!(json!([plan["jobs"][0]["runner"], plan["jobs"][1]["runner"][2]]), json!([["ubuntu-24.04"], "gpu"]));
}
