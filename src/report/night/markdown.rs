//! A night's `summary.md`, with its evidence in folded sections.

use maud::html;

use super::{HOW_TO_ACCEPT, NightReport};
use crate::analysis::nightly::{Conclusion, Problem};
use crate::report::document::{Block, Grid, markdown, plain};
use crate::util::terminal::printable;

/// `cases` has each job's table of cases, if it ran.
pub fn render(night: &NightReport, cases: &[Option<Vec<Block>>]) -> String {
    let head = [Block::Heading(1, night.headline()), Block::Table(night.table())];
    let mut parts = vec![markdown(&Vec::from_iter(head.into_iter().chain(Block::remarks("Notes", night.notes()))))];
    for (job, cases) in night.jobs.iter().zip(cases) {
        let problems = job.in_order(&night.plan.started);
        parts.push(markdown(&blocks(job, &problems, &night.plan.started)));
        for problem in problems {
            let report = problem.bisect_report.as_ref().filter(|report| !report.is_empty());
            parts.extend(
                report.map(|report| folded(&format!("Bisect of {}: {}", problem.title(), problem.metric), report)),
            );
        }
        for (base, comparison) in &job.comparisons {
            parts.push(folded(&format!("Comparison with {base}"), &markdown(&comparison.findings())));
        }
        parts.extend(cases.as_ref().map(|cases| folded("Every case", &markdown(cases))));
    }
    parts.join("\n\n")
}

fn blocks(job: &Conclusion, problems: &[&Problem], tonight: &str) -> Vec<Block> {
    let row = |problem: &&Problem| {
        let [case, builds] =
            [format!("{}/{}", problem.scenario, problem.variant), problem.builds.join(", ")].map(plain);
        [case, builds, plain(problem.text.clone()), plain(problem.standing(tonight).0), plain(problem.boundary.clone())]
    };
    let table = Grid::new(["case", "builds", "problem", "standing", "bisect"], 0..0, problems.iter().map(row));
    let remarks = problems
        .iter()
        .flat_map(|problem| problem.all_remarks().into_iter().map(|remark| format!("{}: {remark}", problem.title())));
    let beside =
        job.side_by_side.iter().map(|(title, folder)| format!("Measured {title}: see {}/{folder}.", job.job.name));
    let remarks = remarks.chain(beside);
    let blocks = [
        Some(Block::Heading(2, format!("Job {}: {}", job.job.name, job.result().0))),
        Block::remarks("Missing", job.gaps.keys().cloned()),
        (!problems.is_empty()).then_some(Block::Table(table)),
        Block::remarks("Notes", indexmap::IndexSet::<_>::from_iter(remarks.chain(job.notes.clone()))),
        job.can_be_accepted().then(|| Block::Paragraph(HOW_TO_ACCEPT.into())),
    ];
    blocks.into_iter().flatten().chain(job.caveats()).collect()
}

/// One of our own reports, with its headings below the night's.
fn folded(title: &str, document: &str) -> String {
    let mut fence = "";
    let lines = document.trim().lines().map(|line| {
        let ticks = &line[..line.len() - line.trim_start_matches('`').len()];
        match fence {
            "" if ticks.len() >= 3 => fence = ticks,
            "" if line.starts_with('#') => return format!("###{line}"),
            _ if line == fence => fence = "",
            _ => {}
        }
        line.to_owned()
    });
    let (title, body) = (html! { (printable(title)) }.into_string(), Vec::from_iter(lines).join("\n"));
    format!("<details><summary>{title}</summary>\n\n{body}\n\n</details>")
}

#[cfg(test)]
mod tests {
    #[test]
    fn folding_a_report_leaves_its_code_alone() {
        let code = "````toml\n```\n# a comment\n````";
        let text = super::folded("</summary>", &format!("# Title\n\n{code}\n\n## Next"));
        assert!(text.contains(&format!("&lt;/summary&gt;</summary>\n\n#### Title\n\n{code}\n\n##### Next")), "{text}");
    }
}
