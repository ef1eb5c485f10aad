//! JUnit XML, with one test for each case. A finding is a failure, and a case without a verdict is an error.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::named;
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::model::Exit;
use crate::report::remarks::remarks;
use crate::util::terminal::printable;

pub fn render(summary: &Summary) -> anyhow::Result<String> {
    let mut suite = TestSuite::new("torchleak");
    suite.add_test_cases(named(summary).into_iter().map(|(name, case)| test_of_case(&name, case)));
    suite.add_test_cases(summary.gaps.iter().map(|gap| {
        let name = gap.shard.map_or("a damaged run".into(), |shard| format!("shard {shard}"));
        test("shards", &name, TestCaseStatus::non_success(NonSuccessKind::Error), &gap.text, 0.0)
    }));
    let time = suite.test_cases.iter().filter_map(|test| test.time).fold(Duration::ZERO, Duration::saturating_add);
    suite.set_time(time);
    Ok(Report::new("torchleak").set_time(time).add_test_suite(suite).to_string()?)
}

pub fn test_of_case(name: &str, case: &CaseSummary) -> TestCase {
    let verdict = case.memory.verdict.map_or(String::new(), |verdict| match case.memory.layer() {
        Some(layer) => format!("{verdict} in {layer}"),
        None => verdict.to_string(),
    });
    let reason = case.reason.clone().unwrap_or(verdict.clone());
    let (status, message) = match case.exit() {
        None => (TestCaseStatus::skipped(), reason),
        Some(Exit::Clean) => (TestCaseStatus::success(), reason),
        Some(Exit::Finding) if case.exit_by_verdict() != Some(Exit::Finding) => {
            (TestCaseStatus::non_success(NonSuccessKind::Failure), case.budget_remarks().join(" "))
        }
        Some(Exit::Finding) => {
            let expected = case.expected.map_or("no leak".into(), |expected| expected.to_string());
            (TestCaseStatus::non_success(NonSuccessKind::Failure), format!("expected {expected}, found {verdict}"))
        }
        Some(_) => (TestCaseStatus::non_success(NonSuccessKind::Error), reason),
    };
    let seconds = case.seconds_per_iteration.unwrap_or(0.0) * case.iterations as f64;
    let mut test = test(&case.scenario, name, status, &message, seconds);
    let details = remarks(case, false).iter().map(|line| xml_safe(line)).collect::<Vec<_>>().join("\n");
    match test.status {
        TestCaseStatus::Success { .. } => test.system_out = Some(details.into()),
        _ => _ = test.status.set_description(details),
    }
    test
}

/// A test that passed has no place for `message`.
pub fn test(class: &str, name: &str, mut status: TestCaseStatus, message: &str, seconds: f64) -> TestCase {
    status.set_message(xml_safe(message));
    let mut test = TestCase::new(xml_safe(name), status);
    test.set_classname(xml_safe(class)).set_time(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    test
}

/// XML cannot hold control characters, U+FFFE or U+FFFF.
pub fn xml_safe(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
