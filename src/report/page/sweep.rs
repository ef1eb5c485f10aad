//! The page of a sweep: its findings by rank, each with its scenario and its report, and what was not run.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::blocks::{block, paragraphs, prose, table};
use super::{Page, Section};
use crate::analysis::sweep::{Finding, Sweep};

pub fn of_sweep(sweep: &Sweep) -> Page {
    let mut sections = Vec::new();
    for (at, (title, all)) in sweep.sections().into_iter().enumerate().filter(|(_, (_, all))| !all.is_empty()) {
        let body = html! {
            (table(&sweep.table(all), |row| Some(all[row].name.clone())))
            @for finding in all { (details(finding, sweep)) }
        };
        sections.push(Section::new(&format!("part-{at}"), title, body));
    }
    let mut not_run = IndexMap::<_, Vec<&str>>::new();
    for operator in &sweep.operators.not_run {
        not_run.entry(&operator.reason).or_default().push(operator.op.trim_start_matches("aten::"));
    }
    let coverage = html! {
        @for remark in sweep.remarks() { (block(&remark)) }
        @if !not_run.is_empty() {
            details.more {
                summary { "The operators that were not run" }
                @for (reason, names) in &not_run { p { code { (names.join(", ")) } ": " (prose(reason)) } }
            }
        }
        @if !sweep.crashes.is_empty() {
            details.more {
                summary { "The trials that crashed or hung" }
                @for crash in &sweep.crashes {
                    p { code { (crash.label.op) } " on " (crash.build) ": " (crash.reason) }
                    pre { (crash.code) }
                }
            }
        }
    };
    sections.push(Section::new("coverage", "Coverage", coverage));
    Page { subject: format!("sweep of {}", sweep.subject()), headline: sweep.headline(), tallies: html! {}, sections }
}

fn details(finding: &Finding, sweep: &Sweep) -> Markup {
    html! {
        details.case id=(finding.name) {
            summary { (prose(&finding.sentence(&sweep.builds))) }
            (paragraphs(&finding.paragraphs(sweep)))
            p.note { code { "scenarios/" (finding.name) ".toml" } }
            pre { (finding.code) }
            details.more { summary { "A report to paste into PyTorch's tracker" } pre { (finding.for_tracker(sweep)) } }
        }
    }
}
