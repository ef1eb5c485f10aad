//! The page of a run.

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};

use super::blocks::{badge, block, table};
use super::case::{CaseRow, Urgency};
use super::findings::{self, card, cards, row_figures, tallies};
use super::{Page, Section, comparison, history, matrix, night, scenario};
use crate::analysis::Summary;
use crate::analysis::compare::{Comparison, Outcome};
use crate::analysis::nightly::Problem;
use crate::judge::CaseSummary;
use crate::model::{Cause, Status, Verdict};
use crate::recording::Manifest;
use crate::report::detail::{CaseView, Detail};
use crate::report::document::{Cell, Grid};
use crate::report::history::moment;
use crate::report::remarks::remarks;
use crate::report::words::joined;
use crate::util::terminal::{BAD, DOUBTFUL, GOOD};
use crate::util::units;

/// The most urgent rows get curves, source and kernels. This keeps the page small enough to attach.
const MAX_ROWS_WITH_EVIDENCE: usize = 80;
/// With more rows than this, flat and skipped ones get no card, unless there are no others.
const MAX_ROWS_IN_FULL: usize = 5;

/// `cases` are in the summary's order. `problems` are those of a night that it is part of.
pub fn of_run(
    manifest: &Manifest,
    summary: &Summary,
    cases: &[CaseView],
    changes: Option<&Comparison>,
    problems: &[Problem],
) -> Page {
    let (rows, names_builds) = (rows(summary, cases), summary.builds().len() > 1);
    // Unrelated cases, such as a scenario and a watched program, would fill only the diagonal of a matrix.
    let names: IndexSet<_> = summary.cases.iter().map(|case| (&case.scenario, &case.variant)).collect();
    let is_matrix = names_builds && names.len() < summary.cases.len();
    let overview = summary.table();
    let marks = |case: &CaseSummary| {
        let own = night::marks(problems, case);
        if own.is_empty() { regressions_in_history(summary, case) } else { own }
    };
    let mut sections = vec![Section::new("findings", "Findings", findings(summary, &rows, &overview))];
    if is_matrix || rows.len() > 1 {
        let table = table(&overview, |at| rows.get(at)?.id.clone());
        let body = html! {
            @if is_matrix { (matrix::matrix(&rows, "", &marks)) details.more { summary { "Show devices and layers" } (table) } } @else { (table) }
            @if rows.len() > MAX_ROWS_WITH_EVIDENCE {
                p.note { "The " (MAX_ROWS_WITH_EVIDENCE) " most urgent cases are shown in detail below." }
            }
        };
        sections.push(Section::new("cases", if is_matrix { "Cases by version" } else { "Cases" }, body));
    }
    if !summary.history.is_empty() {
        sections.insert(1, Section::new("history", "History", history::section(&summary.history)));
    }
    let mut scenarios = IndexMap::<_, Vec<_>>::new();
    for row in rows.iter().filter(|row| row.id.is_some()) {
        scenarios.entry(row.last().detail.entry.scenario).or_default().push(row);
    }
    sections.extend(
        scenarios.iter().map(|(at, rows)| scenario::section(*at, &manifest.scenarios[*at], rows, names_builds)),
    );
    let known: Vec<_> =
        cases.iter().map(|case| case.detail).filter(|detail| manifest.knows_setting_of(&detail.entry)).collect();
    sections.extend((!known.is_empty()).then(|| Section::new("setting", "Measured on", setting(manifest, &known))));
    let Some(changes) = changes else {
        let has_failed = problems.iter().any(|problem| !problem.is_accepted);
        let headline = headline(summary) + if has_failed { ", in a night that did not pass" } else { "" };
        let tallies = all_tallies(summary);
        return Page { subject: subject(manifest, summary), headline, tallies, sections };
    };
    sections[0].title = "On each build".into();
    // The changes already say what the findings would, unless a case failed.
    let has_failure = summary.cases.iter().any(|case| case.status == Status::Failed);
    sections.retain(|section| section.id != "cases" && (has_failure || section.id != "findings"));
    let page = comparison::page(changes, sections, |change| {
        let place = scenarios.keys().find(|at| manifest.scenarios[**at].source.name == change.scenario)?;
        Some(scenario::id(*place))
    });
    let builds = Some(page.subject).filter(|builds| !builds.is_empty());
    Page { subject: joined([builds, date(manifest)], " · "), ..page }
}

/// Those that the latest recording still has.
fn regressions_in_history(summary: &Summary, case: &CaseSummary) -> Vec<Cell> {
    let own =
        summary.history.iter().filter(|history| history.nights.last().is_some_and(|night| night.folder == case.folder));
    let latest: IndexMap<_, _> =
        own.flat_map(|history| &history.change_points).map(|point| (point.metric, point)).collect();
    let worse = latest.values().filter(|point| point.outcome == Outcome::Regression);
    worse.filter_map(|point| Some((format!("{} {}", point.metric, units::ratio(point.ratio?)), BAD))).collect()
}

pub(super) fn rows<'a>(summary: &Summary, cases: &[CaseView<'a>]) -> Vec<CaseRow<'a>> {
    let row = |indices: Vec<usize>| CaseRow { cases: indices.iter().map(|at| cases[*at]).collect(), id: None };
    let mut rows: Vec<_> = summary.rows().into_iter().map(row).collect();
    for at in by_urgency(&rows).into_iter().take(MAX_ROWS_WITH_EVIDENCE) {
        rows[at].id = Some(format!("case-{at}"));
    }
    rows
}

fn by_urgency(rows: &[CaseRow]) -> Vec<usize> {
    let mut indices: Vec<_> = (0..rows.len()).collect();
    indices.sort_by_key(|at| rows[*at].urgency());
    indices
}

fn findings(summary: &Summary, rows: &[CaseRow], overview: &Grid) -> Markup {
    let is_all_quiet = rows.iter().all(|row| row.urgency() >= Urgency::Flat)
        && summary.history.iter().all(|history| history.change_points.is_empty());
    let mut indices = by_urgency(rows);
    indices.retain(|at| rows.len() <= MAX_ROWS_IN_FULL || is_all_quiet || rows[*at].urgency() < Urgency::Flat);
    // The caveats report a missing libtorch once for each build.
    indices.retain(|at| rows[*at].last().summary.cause != Some(Cause::NoLibtorch));
    let card = |at: &usize| {
        let case = rows[*at].last().summary;
        let remarks = Vec::from_iter(remarks(case, false).into_iter().chain(on_other_builds(&rows[*at], rows)));
        card(case.verdict_cell(), &case.title(), rows[*at].id.clone(), &remarks, row_figures(overview, *at))
    };
    // A change point in the history comes before the expected results.
    let (surprises, others) = indices.split_at(indices.partition_point(|at| rows[*at].urgency() <= Urgency::NoAnswer));
    let all = surprises.iter().map(card).chain(history::cards(&summary.history)).chain(others.iter().map(card));
    html! {
        (cards(&Vec::from_iter(all)))
        @for caveat in summary.caveats() { (block(&caveat)) }
    }
}

/// Names the builds with another verdict, which shows in which version a problem began.
fn on_other_builds(own: &CaseRow, rows: &[CaseRow]) -> Option<String> {
    let case = own.last().summary;
    let mut others = IndexMap::<_, Vec<_>>::new();
    for other in rows.iter().flat_map(|row| &row.cases).map(|other| other.summary) {
        let is_same = (&other.scenario, &other.variant) == (&case.scenario, &case.variant);
        if let (true, Status::Measured, Some(verdict)) = (is_same, other.status, other.memory.verdict)
            && other.build != case.build
            && other.memory.verdict != case.memory.verdict
        {
            others.entry(verdict.name()).or_default().push(other.build.as_str());
        }
    }
    let clauses: Vec<_> =
        others.iter().map(|(verdict, builds)| format!("{verdict} on {}", builds.join(", "))).collect();
    (!clauses.is_empty()).then(|| format!("On other builds it differs: {}.", clauses.join("; ")))
}

fn headline(summary: &Summary) -> String {
    let tried = || summary.cases.iter().filter(|case| case.status != Status::Skipped);
    let is_unanswered = |case: &&CaseSummary| {
        case.status == Status::Failed || matches!(case.memory.verdict, None | Some(Verdict::Inconclusive))
    };
    let leaking = tried().filter(|case| case.memory.verdict == Some(Verdict::Leak)).count();
    let unanswered = tried().filter(is_unanswered).count();
    let only = tried().next().map(|case| match summary.cases.len() {
        1 if case.variant == "default" => case.scenario.clone(),
        _ => case.title(),
    });
    let over = Vec::from_iter(tried().filter(|case| case.budgets.iter().any(|budget| budget.is_met() == Some(false))));
    if let ([first, more @ ..], 0) = (&over[..], leaking) {
        return if more.is_empty() {
            format!("{} is over its budget", first.title())
        } else {
            format!("{} cases are over their budgets", over.len())
        };
    }
    let headline = findings::headline(tried().count(), leaking, unanswered, &only.unwrap_or_default(), "cases");
    if summary.gaps.is_empty() && !summary.cases.iter().any(|case| case.is_damaged && leaking > 0) {
        headline
    } else {
        format!("{headline}, in an incomplete run")
    }
}

fn all_tallies(summary: &Summary) -> Markup {
    let mut cases: Vec<_> = summary.cases.iter().collect();
    cases.sort_by_key(|case| Urgency::of(case));
    let count = |is_met| cases.iter().filter(|case| case.expectation_met() == Some(is_met)).count();
    let changes: usize = summary.history.iter().map(|history| history.change_points.len()).sum();
    let others = [
        (count(false), "not as expected", BAD),
        (count(true), "as expected", GOOD),
        (changes, if changes == 1 { "change point" } else { "change points" }, DOUBTFUL),
    ];
    html! {
        (tallies(cases.iter().map(|case| case.verdict_cell())))
        @for (count, text, style) in others {
            @if count > 0 { span.aside { (badge(&(format!("{count} {text}"), style))) } " " }
        }
    }
}

fn subject(manifest: &Manifest, summary: &Summary) -> String {
    let builds = summary.builds();
    let torch = match (builds.len(), summary.cases.iter().any(|case| case.torch.is_some())) {
        (1, true) => {
            manifest.torch.iter().rfind(|build| build.name == builds[0]).map(|build| format!("torch {}", build.label()))
        }
        (2.., _) => Some(format!("{} builds", builds.len())),
        _ => None,
    };
    joined([torch, date(manifest)], " · ")
}

fn date(manifest: &Manifest) -> Option<String> {
    let latest = manifest.cases.iter().map(|case| manifest.start_of(case)).max().unwrap_or(&manifest.started);
    (!latest.is_empty()).then(|| format!("{} UTC", moment(latest)))
}

/// The machine, environment and builds, which a bug report needs.
fn setting(manifest: &Manifest, details: &[&Detail]) -> Markup {
    let describe = |detail: &&Detail| {
        let machine = manifest.machine_of(&detail.entry);
        let memory = format!("{} of memory", units::bytes(machine.memory_bytes as f64));
        let driver = machine.gpu_driver.as_ref().map(|driver| format!("GPU driver {driver}"));
        joined([Some(machine.hardware()), Some(memory), machine.os.clone(), machine.kernel.clone(), driver], " · ")
    };
    let machines: IndexSet<_> = details.iter().map(describe).collect();
    let builds: IndexSet<_> = details.iter().map(|detail| detail.entry.build).collect();
    html! {
        @for machine in machines { p { (machine) } }
        @if !manifest.environment.is_empty() {
            p { @for (name, value) in &manifest.environment { code { (name) "=" (value) } " " } }
        }
        @if !manifest.preloaded.is_empty() { p { "Preloaded: " code { (manifest.preloaded.join(" ")) } } }
        @for build in builds.into_iter().map(|at| &manifest.torch[at]).filter(|build| !build.config.is_empty()) {
            details.more { summary { "How " (build.name) " was built" } pre { (build.config.join("\n")) } }
        }
    }
}
