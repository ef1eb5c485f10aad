//! A night's JUnit XML: a suite for each job, with a test for each case and for each further problem.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::analysis::Summary;
use crate::analysis::nightly::{Conclusion, Problem};
use crate::model::Exit;
use crate::report::ci::junit::{test, test_of_case, xml_safe};
use crate::report::ci::named;
use crate::report::words::joined;

pub fn render(suites: Vec<TestSuite>) -> anyhow::Result<String> {
    Ok(Report::new("torchleak nightly").add_test_suites(suites).to_string()?)
}

pub fn suite(job: &Conclusion, summary: Option<&Summary>, tonight: &str) -> TestSuite {
    let mut suite = TestSuite::new(&job.job.name);
    for (name, case) in summary.into_iter().flat_map(named) {
        let problems =
            job.problems.iter().filter(|problem| problem.is_about(&case.scenario, &case.variant, &case.build));
        let (mut problems, mut own) = (problems.peekable(), test_of_case(&name, case));
        // The night's judgement takes the place of the case's own. A case's first problem is what `run` objects to.
        if case.exit().is_some_and(|exit| exit != Exit::Clean) {
            let details = crate::report::remarks::remarks(case, false);
            match problems.next() {
                Some(problem) => own = test_of_problem(&name, problem, details, tonight),
                None if case.exit() == Some(Exit::Finding) => own.status = TestCaseStatus::success(),
                None => {}
            }
        }
        suite.add_test_case(own).add_test_cases(problems.map(|problem| {
            let subject = joined([Some(problem.metric.clone()), problem.output.clone()], " ");
            test_of_problem(
                &format!("{}/{} [{}] {subject}", case.scenario, case.variant, case.build),
                problem,
                Vec::new(),
                tonight,
            )
        }));
    }
    if let Some(sweep) = &job.sweep {
        suite.add_test_case(test("nightly", "sweep", TestCaseStatus::success(), &sweep.headline(), 0.0));
        suite.add_test_cases(job.problems.iter().map(|one| test_of_problem(&one.title(), one, Vec::new(), tonight)));
    }
    suite.add_test_cases((1..).zip(job.gaps.keys()).map(|(number, gap): (u32, _)| {
        let name = format!("{} is complete ({number})", job.job.name);
        test("nightly", &name, TestCaseStatus::non_success(NonSuccessKind::Error), gap, 0.0)
    }));
    suite
}

fn test_of_problem(name: &str, problem: &Problem, details: Vec<String>, tonight: &str) -> TestCase {
    let status = match problem.exit {
        _ if problem.is_accepted => TestCaseStatus::skipped(),
        Exit::Finding => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let message =
        joined([Some(problem.text.clone()), Some(problem.standing(tonight).0), problem.boundary.clone()], "; ");
    let mut test = test(&problem.scenario, name, status, &message, 0.0);
    test.status.set_description(joined(details.iter().chain(&problem.all_remarks()).map(|line| xml_safe(line)), "\n"));
    test
}
