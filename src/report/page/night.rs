//! The page of a night: for each job its problems, its ratios, and a grid of its cases.

use maud::{Markup, html};

use super::blocks::{badge, block, paragraphs, table};
use super::findings::{card, cards};
use super::{PAGE, Page, Section, matrix, ratios, run};
use crate::analysis::Summary;
use crate::analysis::nightly::{Conclusion, Problem};
use crate::judge::CaseSummary;
use crate::model::Exit;
use crate::report::detail::CaseView;
use crate::report::document::{Block, Cell};
use crate::report::night::{HOW_TO_ACCEPT, NightReport};
use crate::report::words::counted;

pub fn grid_of_job(job: &Conclusion, summary: &Summary, cases: &[CaseView]) -> Markup {
    let page = format!("{}/run/{PAGE}", job.job.name);
    matrix::matrix(&run::rows(summary, cases), &page, &|case| marks(&job.problems, case))
}

/// For the case's cell in a grid.
pub(super) fn marks(problems: &[Problem], case: &CaseSummary) -> Vec<Cell> {
    let mark = |problem: &Problem| {
        let label = match problem.exit {
            _ if problem.is_accepted => "accepted",
            Exit::Finding => "failed",
            _ => "unknown",
        };
        (format!("{}: {label}", problem.metric), problem.standing("").1)
    };
    problems.iter().filter(|problem| problem.is_about(&case.scenario, &case.variant, &case.build)).map(mark).collect()
}

/// `grids` has one for each job that ran.
pub fn of_night(night: &NightReport, grids: &[Option<Markup>]) -> Page {
    let section = |(job, grid): (&Conclusion, &Option<Markup>)| {
        let title = format!("Job {}: {}", job.job.name, job.result().0);
        Section::new(&format!("job-{}", job.job.name), &title, of_job(job, grid.as_ref(), &night.plan.started))
    };
    let mut sections = Vec::from_iter(night.jobs.iter().zip(grids).map(section));
    sections.push(Section::new(
        "jobs",
        "All jobs",
        html! { (table(&night.table(), |_| None)) (paragraphs(&night.notes())) },
    ));
    let tallies = html! {
        @for job in &night.jobs {
            @let (result, style) = job.result();
            (badge(&(format!("{}: {}", job.job.name, result.to_lowercase()), style))) " "
        }
    };
    Page {
        subject: format!("nightly · {}", counted(night.jobs.len(), "job")),
        headline: night.headline(),
        tallies,
        sections,
    }
}

fn of_job(job: &Conclusion, grid: Option<&Markup>, tonight: &str) -> Markup {
    let link = |folder: &str, text: &str| html! { a href={ (job.job.name) "/" (folder) "/" (PAGE) } { (text) } };
    let problem_card = |problem: &Problem| {
        let (mut text, boundary) = (problem.text.clone(), problem.boundary.as_ref());
        text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        let first = [
            Some(text + "."),
            boundary.map(|boundary| {
                format!(
                    "The bisect says that it {}.",
                    if problem.is_fix { format!("was {boundary}") } else { boundary.clone() }
                )
            }),
        ];
        let remarks = Vec::from_iter(first.into_iter().flatten().chain(problem.all_remarks()));
        let bisect =
            html! { @if let Some(folder) = &problem.bisect_folder { p { (link(folder, "Open the bisect")) } } };
        card(problem.standing(tonight), &problem.title(), None, &remarks, bisect)
    };
    html! {
        @if let Some(gaps) = Block::remarks("Missing", job.gaps.keys().cloned()) { (block(&gaps)) }
        (cards(&Vec::from_iter(job.in_order(tonight).into_iter().map(problem_card))))
        @if job.can_be_accepted() { (block(&Block::Paragraph(HOW_TO_ACCEPT.into()))) }
        @for (base, comparison) in &job.comparisons { h3 { "Against " (base) } (ratios::chart(comparison)) }
        @if let Some(grid) = grid {
            h3 { "Every case" }
            (grid)
            ul {
                li { (link("run", "Tonight's curves, source and kernels")) }
                @if job.has_history_page { li { (link("history", "The history of recent nights")) } }
                @if job.base.is_some() { li { (link("compare", "Tonight's recordings over those of the base")) } }
                @for (title, folder) in &job.side_by_side { li { (link(folder, title)) } }
            }
        }
        @if job.sweep.is_some() { p { (link("sweep", "The sweep, with a scenario and a report for each finding")) } }
        @for note in &job.notes { (block(&Block::Paragraph(note.clone()))) }
        @for caveat in job.caveats() { (block(&caveat)) }
    }
}
