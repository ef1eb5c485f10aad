//! A run's summary in the formats that CI services read.

mod benchmarks;
pub(super) mod junit;

use std::path::Path;

use anyhow::Result;

use super::document::{Block, markdown};
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::model::{Exit, Status};
use crate::util::files::{write_json, write_text};

pub fn write(summary: &Summary, folder: &Path) -> Result<()> {
    write_markdown(summary, folder)?;
    write_text(&folder.join("junit.xml"), &junit::render(summary)?)?;
    write_json(&folder.join("github-action-benchmark.json"), &benchmarks::github(summary))?;
    write_json(&folder.join("bencher.json"), &benchmarks::bencher(summary))?;
    write_json(&folder.join("bencher-v1.json"), &benchmarks::bencher_v1(summary))
}

pub fn write_markdown(summary: &Summary, folder: &Path) -> Result<()> {
    let count = |exit| summary.cases.iter().filter(|case| case.exit() == exit).count();
    let without_answer = count(Some(Exit::NoAnswer)) + count(Some(Exit::BadInput));
    let skipped = summary.cases.iter().filter(|case| case.status == Status::Skipped).count();
    let headline = match summary.exit() {
        Exit::Clean => "all as expected",
        Exit::Finding => "not as expected",
        _ => "incomplete",
    };
    let mut blocks = vec![
        Block::Heading(1, format!("torchleak: {headline}")),
        Block::Paragraph(format!(
            "Cases: {} as expected, {} not as expected, {without_answer} without a verdict, {skipped} skipped. Builds: {}.",
            count(Some(Exit::Clean)),
            count(Some(Exit::Finding)),
            Vec::from_iter(summary.builds()).join(", ")
        )),
    ];
    blocks.extend(summary.blocks());
    write_text(&folder.join("summary.md"), &markdown(&blocks))
}

/// Gives each case a unique name that stays the same from run to run.
pub(super) fn named(summary: &Summary) -> Vec<(String, &CaseSummary)> {
    let mut seen = std::collections::HashMap::new();
    let name = |case: &CaseSummary| {
        let name = format!("{}/{} [{}, {}]", case.scenario, case.variant, case.build, case.device);
        match *seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name} ({count})"),
        }
    };
    summary.cases.iter().map(name).zip(&summary.cases).collect()
}
