//! What counts as a problem, what gets bisected, and what one night hands to the next.

use super::anchor::Anchor;
use super::night::Measured;
use super::trial::SideBySide;
use super::*;
use crate::analysis::compare::{Change, Circumstances, Metric, Outcome, Reading};
use crate::judge::Budget;
use crate::model::{Batch, Cause, Status, Trend, Verdict};
use crate::recording::{Build, CaseEntry, Facts, Manifest, ScenarioText};
use crate::scenario::{ACCEPTED, Accepted, Expected};
use crate::util::Source;

const THRESHOLD: f64 = 1.1;

/// A flat case whose step takes a second.
fn case(build: &str, text: &str, cpu: &str) -> Measured {
    let version = build.parse::<crate::libtorch::Release>().unwrap().version;
    let mut manifest = Manifest {
        started: "monday".into(),
        torch: vec![Build::named(build.into(), Some(version))],
        scenarios: vec![ScenarioText { title: None, source: Source::new("loop.toml".as_ref(), text) }],
        ..Manifest::default()
    };
    (manifest.machine.cpu, manifest.machine.memory_bytes) = (cpu.into(), 1);
    let reading = Reading {
        scenario: "loop".into(),
        variant: "default".into(),
        build: build.into(),
        verdict: Some(Verdict::Flat),
        iterations: 1,
        record_peaks: vec![(0, 1 << 20)],
        ..Reading::default()
    };
    let (entry, budgets, expected, holders, leak_rate): (CaseEntry, _, _, _, _) = Default::default();
    let circumstances = Circumstances::of(&manifest, &entry, &Facts::default());
    taking(
        1.0,
        Measured { entry, reading, budgets, circumstances, exit: Some(Exit::Clean), expected, holders, leak_rate },
    )
}

fn flat(build: &str) -> Measured {
    case(build, "step = ''", "one")
}

fn taking(seconds_per_iteration: f64, mut case: Measured) -> Measured {
    case.reading.batches = vec![Batch { seconds_per_iteration, calibration_seconds: 1.0 }];
    case
}

fn leaking(build: &str, rate: f64) -> Measured {
    let mut case =
        Measured { exit: Some(Exit::Finding), holders: ["kept".into()].into(), leak_rate: rate, ..flat(build) };
    (case.reading.verdict, case.reading.trend) = (Some(Verdict::Leak), Trend { rate: Some(rate), ..Trend::default() });
    case
}

fn known_leak(build: &str, rate: f64) -> Measured {
    Measured {
        exit: Some(Exit::Clean),
        expected: Some(Expected { verdict: Verdict::Leak, layer: None }),
        ..leaking(build, rate)
    }
}

fn stopped(build: &str, cause: Cause) -> Measured {
    let mut case = Measured { exit: (!cause.is_skip()).then_some(Exit::NoAnswer), ..flat(build) };
    case.reading.status = if cause.is_skip() { Status::Skipped } else { Status::Failed };
    (case.reading.cause, case.reading.verdict) = (Some(cause), None);
    case
}

/// A job's history. Its cases measure the same each time, and cannot be run side by side unless `beside` says how.
#[derive(Default)]
struct Nights {
    /// The last comes first.
    good: Vec<Vec<Measured>>,
    anchors: Vec<Anchor>,
    open: Vec<Problem>,
    accepted: Accepted,
    accept: bool,
    beside: Option<(Outcome, f64)>,
}

impl Nights {
    fn after(cases: &[Measured]) -> Nights {
        Nights { good: vec![cases.into()], ..Nights::default() }
    }

    fn run(&mut self, cases: &[Measured]) -> Vec<Problem> {
        let night =
            |age: usize, cases: &[Measured]| Night { name: age.to_string(), cases: cases.into(), ..Night::default() };
        let earlier = Vec::from_iter((0..self.good.len()).rev().zip(&self.good).map(|(age, cases)| night(age, cases)));
        let (tonight, anchors) = (night(earlier.len(), cases), self.anchors.clone());
        let mut evidence = Evidence::new(&tonight, &earlier, &anchors);
        for trial in &mut evidence.trials {
            let time = Change::between(Metric::Time, &trial.old.reading, &trial.case.reading);
            trial.side_by_side = self.beside.filter(|_| trial.wants_side_by_side()).map(|(outcome, ratio)| {
                SideBySide { changes: vec![Change { outcome, ratio: Some(ratio), ..time }], is_faithful: true }
            });
            let reading = trial.case.reading.clone();
            trial.settle(THRESHOLD, &self.accepted, || Ok(reading.clone()));
        }
        let mut problems = evidence.problems();
        carry_over(&mut problems, &self.open, &tonight.name, self.accept);
        self.open = problems.clone();
        if problems.iter().all(|problem| problem.is_accepted) {
            (self.anchors, self.open) = (evidence.next_anchors(&problems), Vec::new());
            self.good.insert(0, cases.into());
        }
        problems
    }

    /// Of the problems that fail the night.
    fn exits(&mut self, case: Measured) -> String {
        let failing = self.run(&[case]).into_iter().filter(|problem| !problem.is_accepted);
        Vec::from_iter(failing.map(|problem| format!("{} {}", problem.metric, u8::from(problem.exit)))).join(", ")
    }

    fn accepting(&mut self, entry: &str) {
        let source = Source::new(ACCEPTED.as_ref(), &format!("[[accepted]]\ncase = 'loop'\nreason = 'r'\n{entry}"));
        self.accepted = Accepted::parse(&source, Default::default()).unwrap();
    }
}

fn ends(problems: Vec<Problem>) -> Vec<String> {
    problems
        .into_iter()
        .map(|problem| format!("{}: {}", problem.passing.unwrap_or_default(), problem.builds.join(" ")))
        .collect()
}

fn edited(seconds: f64) -> Measured {
    taking(seconds, case("2.6.0", &format!("step = '{seconds}'"), "one"))
}

#[test]
fn builds_beyond_one_boundary_share_one_bisect_from_the_nearest_good_build_of_their_kind() {
    let first_night = |cases: &[Measured]| ends(Nights::default().run(cases));
    let [a, b, c, d] = ["2.0.0", "2.1.0", "2.6.0", "pip:2.16.0"].map(|build| leaking(build, 8.0));
    assert_eq!(
        first_night(&[d.clone(), a, b, flat("2.4.0"), c.clone()]),
        ["2.4.0: 2.1.0 2.0.0", "2.4.0: 2.6.0 pip:2.16.0"]
    );
    assert_eq!(first_night(&[flat("pip:2.9.0"), flat("2.14.1"), d]), ["pip:2.9.0: pip:2.16.0"]);
    assert_eq!(first_night(&[known_leak("2.1.2", 8.0), c.clone()]), [": 2.6.0"]);
    assert_eq!(ends(Nights::after(&[flat("2.5.1")]).run(&[c])), ["2.5.1: 2.6.0"]);
}

#[test]
fn a_commit_that_slows_every_build_is_one_problem() {
    let on = |commit: &str, build, seconds| {
        let mut case = taking(seconds, case(build, commit, "one"));
        let revision = crate::recording::Revision { commit: commit.into(), subject: String::new(), is_dirty: false };
        case.circumstances.inputs.revision = Some(revision);
        case
    };
    let mut nights = Nights::after(&[on("a", "2.6.0", 1.0), on("a", "2.7.0", 1.0)]);
    let problems = nights.run(&[on("b", "2.6.0", 2.0), on("b", "2.7.0", 3.0)]);
    assert_eq!((problems[0].commits.clone(), problems[0].size), (Some(["a".into(), "b".into()]), Some(3.0)));
    assert_eq!(ends(problems), [": 2.6.0 2.7.0"]);
}

#[test]
fn an_expected_leak_counts_when_it_gets_faster_and_when_it_is_gone() {
    assert_eq!(Nights::after(&[flat("2.6.0")]).exits(known_leak("2.7.0", 8.0)), "");
    let mut nights = Nights::after(&[known_leak("2.6.0", 8.0)]);
    assert_eq!(nights.run(&[known_leak("2.7.0", 16.0)])[0].text, "leaks 2.00 times as fast as on 2.6.0");
    let gone = &nights.run(&[Measured { exit: Some(Exit::Finding), ..flat("2.7.0") }])[0];
    assert_eq!((gone.is_fix, gone.passing.as_deref()), (true, Some("2.6.0")));
}

#[test]
fn an_older_build_or_another_kind_has_not_regressed_but_the_next_nightly_has() {
    let exits = |old, new| Nights::after(&[flat(old)]).exits(taking(9.0, flat(new)));
    assert_eq!(
        [exits("2.6.0", "2.1.2"), exits("2.6.0", "pip:2.7.0"), exits("pip:2.6.0+cpu", "2.7.0.dev20261201+cpu")],
        [""; 3]
    );
    assert_eq!(exits("pip:2.7.0.dev20261201", "pip:2.7.0.dev20261202"), "time 1");
}

#[test]
fn side_by_side_overrules_the_recordings_either_way() {
    let exits = |recorded, beside| {
        Nights { beside: Some(beside), ..Nights::after(&[flat("2.6.0")]) }.exits(taking(recorded, flat("2.7.0")))
    };
    assert_eq!(exits(9.0, (Outcome::Unchanged, 1.0)), "");
    assert_eq!(exits(1.0, (Outcome::Regression, 2.0)), "time 1");
    assert_eq!(exits(1.0, (Outcome::Inconclusive, 1.5)), "time 3");
}

#[test]
fn a_slowdown_fails_every_night_until_it_is_accepted_and_then_moves_the_anchor() {
    let mut nights = Nights { accept: true, ..Nights::after(&[edited(1.0)]) };
    let first = nights.run(&[edited(10.0)]);
    assert!(!first[0].is_accepted && first[0].remarks[0].ends_with("What differs: the scenario was edited."));
    nights.accept = false;
    assert_eq!(nights.exits(edited(10.0)), "time 1");
    nights.accept = true;
    assert_eq!(nights.exits(edited(10.0)), "");
    nights.accept = false;
    assert_eq!([10.1, 20.0].map(|seconds| nights.exits(edited(seconds))), ["", "time 1"]);
}

#[test]
fn small_steps_add_up_against_the_anchor_which_follows_an_improvement() {
    let exits = |steps: &[f64]| {
        let mut nights = Nights::default();
        Vec::from_iter(steps.iter().map(|seconds| nights.exits(edited(*seconds))))
    };
    assert_eq!(exits(&[1.0, 1.08, 1.16]), ["", "", "time 3"]);
    assert_eq!(exits(&[2.0, 1.0, 1.08, 1.16]), ["", "", "", "time 3"]);
    let mut nights = Nights::default();
    assert_eq!([8.0, 11.0, 15.0].map(|rate| nights.exits(known_leak("2.6.0", rate))), ["", "", "leak 1"]);
}

#[test]
fn other_hardware_fails_nothing_alone_and_leaves_a_change_in_doubt() {
    let exits = |text| {
        let mut case = taking(3.0, case("2.6.0", text, "another"));
        case.reading.record_peaks[0].1 *= 2;
        Nights::after(&[flat("2.6.0")]).exits(case)
    };
    assert_eq!(["step = ''", "step = 'more'"].map(exits), ["", "peak 3, time 3"]);
}

#[test]
fn a_case_that_stops_has_regressed_and_one_that_never_ran_has_no_answer() {
    for cause in [Cause::Crash, Cause::MissingOperator] {
        assert_eq!(Nights::after(&[flat("2.6.0")]).exits(stopped("2.7.0", cause)), "runs 1");
    }
    assert_eq!(Nights::default().exits(stopped("2.7.0", Cause::Crash)), "answer 3");
    let skipped = Night { cases: vec![flat("2.6.0"), stopped("2.6.0", Cause::OutsideSubset)], ..Night::default() };
    assert_eq!(Vec::from_iter(skipped.gaps().into_values()), [Exit::NoAnswer]);
}

#[test]
fn what_the_file_accepts_fails_again_beyond_its_limit_or_without_its_entry() {
    let mut nights = Nights::after(&[edited(1.0)]);
    nights.accepting("metric = 'time'\nup_to = '100%'");
    assert_eq!([1.9, 1.9, 2.05].map(|seconds| nights.exits(edited(seconds))), ["", "", "time 1"]);
    nights.accepting("metric = 'runs'");
    assert_eq!(nights.exits(edited(1.9)), "time 1");
    assert_eq!([(); 2].map(|()| nights.exits(stopped("2.6.0", Cause::Crash))), ["", ""]);
    nights.accepting("metric = 'peak'");
    assert_eq!(nights.exits(stopped("2.6.0", Cause::Crash)), "runs 1");
}

#[test]
fn a_leak_or_a_budget_that_was_accepted_hides_no_other() {
    let exits = |case| Nights::after(&[leaking("2.6.0", 8.0)]).exits(case);
    assert_eq!([leaking("2.7.0", 8.0), leaking("2.7.0", 16.0)].map(exits), ["", "leak 1"]);
    assert_eq!(exits(Measured { holders: ["kept".into(), "more".into()].into(), ..leaking("2.6.0", 9.0) }), "leak 1");
    assert_eq!(exits(taking(9.0, leaking("2.6.0", 8.0))), "time 1");

    let over = |metric, accepted| Measured {
        budgets: vec![Budget { metric, limit: 1.0, measured: Some(2.0), accepted }],
        ..flat("2.6.0")
    };
    let mut nights = Nights { accept: true, ..Nights::after(&[over(Metric::Peak, None)]) };
    assert_eq!([(); 2].map(|()| nights.exits(over(Metric::Peak, None))), ["max_peak 1", ""]);
    nights.accept = false;
    assert_eq!([Metric::Peak, Metric::Time].map(|metric| nights.exits(over(metric, None))), ["", "max_time 1"]);
    let mut nights = Nights::default();
    assert_eq!([Some("r".into()), None].map(|reason| nights.exits(over(Metric::Peak, reason))), ["", "max_peak 1"]);
}

#[test]
fn a_problem_keeps_its_date_and_its_bisect_until_the_question_changes() {
    let new =
        Problem { passing: Some("2.6.0".into()), ..Problem::new(&flat("2.7.0"), "time", String::new(), Exit::Finding) };
    let old =
        Problem { since: Some("1".into()), boundary: Some("b".into()), bisect_report: Some("r".into()), ..new.clone() };
    let mut problems = [
        Problem { variant: "hopeless".into(), bisect_report: Some(String::new()), ..new.clone() },
        Problem { builds: vec!["2.7.1".into()], ..new.clone() },
        Problem { scenario_digest: "other".into(), ..new.clone() },
        new,
    ];
    carry_over(&mut problems, std::slice::from_ref(&old), "2", false);
    assert_eq!(problems[3], old);
    let dates = Vec::from_iter(to_bisect(&mut problems).iter().map(|problem| problem.since.clone().unwrap()));
    assert_eq!(dates, ["1", "1", "2"]);
}

fn peaking(bytes: i64, mut case: Measured) -> Measured {
    case.reading.record_peaks[0].1 = bytes;
    case
}

#[test]
fn a_new_leak_excuses_only_as_much_of_a_peak_as_it_has_leaked() {
    let exits = |rate| Nights::after(&[flat("2.6.0")]).exits(peaking(2 << 20, known_leak("2.6.0", rate)));
    assert_eq!([1e6, 100.0].map(exits), ["", "peak 1"]);
}

#[test]
fn an_anchor_outlasts_a_quiet_night_and_a_night_on_which_its_case_crashed() {
    let mut nights = Nights::default();
    let mut exits =
        |mebibytes: i64| nights.exits(peaking(mebibytes << 20, case("2.6.0", &mebibytes.to_string(), "one")));
    assert_eq!([200, 100, 108, 108, 116].map(&mut exits), ["", "", "", "", "peak 1"]);

    let mut nights = Nights::after(&[edited(1.0)]);
    nights.accepting("metric = 'runs'");
    assert_eq!([stopped("2.6.0", Cause::Crash), edited(5.0)].map(|case| nights.exits(case)), ["", "time 1"]);
}

#[test]
fn accepting_all_takes_no_problem_that_has_grown_and_the_file_takes_a_doubt() {
    let mut nights = Nights { accept: true, ..Nights::after(&[edited(1.0)]) };
    assert_eq!([1.3, 10.0, 10.0].map(|seconds| nights.exits(edited(seconds))), ["time 1", "time 1", ""]);

    let mut nights = Nights::after(&[edited(1.0)]);
    nights.accepting("metric = 'time'\nup_to = '30%'");
    assert_eq!(nights.exits(edited(1.15)), "");
}

#[test]
fn a_command_whose_loop_is_gone_has_no_answer() {
    let mut case = flat("2.6.0");
    case.reading.axis = Some(crate::model::Axis::Clock);
    assert_eq!(Nights::after(&[flat("2.6.0")]).exits(case), "time 3");
}
