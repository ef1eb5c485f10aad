//! A run's summary as people read it: one table, and what needs words below it.

use super::document::{Block, Cell, Column, plain};
use super::remarks::remarks;
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::model::{Axis, Cause, Placement, Status, Verdict};
use crate::util::terminal::{BAD, DOUBTFUL, GOOD};
use crate::util::units;

/// In a longer run, flat cases get their row alone.
const MAX_CASES_IN_FULL: usize = 5;
/// With more, neighbouring builds on which a case ends alike share a row.
const MAX_BUILDS_IN_FULL: usize = 3;

/// One case, on one or more builds.
struct Row<'a>(Vec<&'a CaseSummary>);

impl Row<'_> {
    fn last(&self) -> &CaseSummary {
        self.0[self.0.len() - 1]
    }

    fn builds(&self) -> String {
        match &self.0[..] {
            [first, second] => format!("{}, {}", first.build, second.build),
            [first, .., last] => format!("{} to {} ({})", first.build, last.build, self.0.len()),
            _ => self.last().build.clone(),
        }
    }

    fn span(&self, figure: fn(&CaseSummary) -> Option<f64>, show: fn(f64) -> String) -> Cell {
        let figures = || self.0.iter().filter_map(|case| figure(case));
        let ends = figures().reduce(f64::min).map(show).zip(figures().reduce(f64::max).map(show));
        plain(ends.map(|(low, high)| if low == high { low } else { format!("{low} to {high}") }))
    }

    fn cells(&self, names_build: bool, has_clock: bool) -> Vec<Cell> {
        let case = self.last();
        let mut cells = vec![plain(case.scenario.clone()), plain(case.variant.clone())];
        cells.extend(names_build.then(|| plain(self.builds())));
        cells.extend([
            plain((!case.is_damaged).then(|| case.device.to_string())),
            verdict(case),
            plain(case.memory.layer().map(|layer| layer.to_string())),
            match case.axis {
                Axis::Iterations if has_clock => {
                    self.span(|case| case.memory.trend().rate, |rate| Axis::Iterations.short_rate(rate))
                }
                Axis::Iterations => self.span(|case| case.memory.trend().rate, units::bytes),
                axis => plain(case.memory.trend().rate.map(|rate| axis.short_rate(rate))),
            },
            self.span(|case| case.seconds_per_iteration, units::seconds),
            expectation(case),
        ]);
        cells
    }
}

fn columns(names_build: bool, has_clock: bool) -> Vec<Column> {
    let mut columns = vec![Column::text("case"), Column::text("variant")];
    columns.extend(names_build.then(|| Column::text("torch")));
    columns.extend(["device", "verdict", "layer"].map(Column::text));
    let growth = if has_clock { "growth" } else { "growth/iter" };
    columns.extend([Column::number(growth), Column::number("time/iter"), Column::text("expectation")]);
    columns
}

pub(super) fn verdict(case: &CaseSummary) -> Cell {
    match (case.status, case.memory.verdict) {
        _ if case.is_damaged => ("damaged".into(), BAD),
        (Status::Skipped, _) => ("skipped".into(), DOUBTFUL),
        (_, None) if case.cause == Some(Cause::Interrupted) => ("interrupted".into(), DOUBTFUL),
        (_, Some(verdict)) if case.cause == Some(Cause::Interrupted) => {
            (format!("interrupted: {verdict} so far"), DOUBTFUL)
        }
        (_, None) => ("failed".into(), BAD),
        (Status::Failed, Some(verdict)) => (format!("failed: {verdict} so far"), BAD),
        (_, Some(Verdict::Leak)) => ("leak".into(), BAD),
        (_, Some(Verdict::Flat)) => ("flat".into(), GOOD),
        (_, Some(verdict)) => (verdict.to_string(), DOUBTFUL),
    }
}

pub(super) fn expectation(case: &CaseSummary) -> Cell {
    match (case.expectation_met(), case.expected) {
        (Some(true), _) => ("met".into(), GOOD),
        (Some(false), Some(expected)) => (format!("NOT MET: expected {expected}"), BAD),
        (None, Some(_)) if case.status != Status::Skipped => ("undecided".into(), DOUBTFUL),
        _ => plain(None),
    }
}

/// Each case's builds side by side.
fn rows(cases: &[CaseSummary], may_share: bool) -> Vec<Row<'_>> {
    let mut by_case = indexmap::IndexMap::<_, Vec<_>>::new();
    cases.iter().for_each(|case| by_case.entry((&case.scenario, &case.variant)).or_default().push(case));
    if may_share {
        // A shared row is named as a range, which builds in any other order would not be.
        by_case.values_mut().for_each(|cases| cases.sort_by_key(|case| case.torch));
    }
    let ending = |case: &CaseSummary| (case.device, verdict(case), case.memory.layer(), expectation(case), case.cause);
    let stretches =
        by_case.values().flat_map(|cases| cases.chunk_by(|a, b| may_share && !a.is_damaged && ending(a) == ending(b)));
    stretches.map(|stretch| Row(stretch.to_vec())).collect()
}

impl Summary {
    pub fn builds(&self) -> indexmap::IndexSet<&str> {
        self.cases.iter().map(|case| case.build.as_str()).collect()
    }

    /// The cases behind each row of the table, which is the first of `blocks`.
    pub(super) fn cases_by_row(&self) -> Vec<Vec<&CaseSummary>> {
        rows(&self.cases, self.builds().len() > MAX_BUILDS_IN_FULL).into_iter().map(|row| row.0).collect()
    }

    pub(super) fn blocks(&self) -> Vec<Block> {
        let builds = self.builds().len();
        let rows = rows(&self.cases, builds > MAX_BUILDS_IN_FULL);
        let has_clock = self.cases.iter().any(|case| case.axis.is_time());
        let mut blocks = vec![Block::Table(
            columns(builds > 1, has_clock),
            rows.iter().map(|row| row.cells(builds > 1, has_clock)).collect(),
        )];
        if self.is_empty_shard {
            blocks = vec![Block::Paragraph("There are fewer cases than shards, and none fell to this one.".into())];
        }
        for case in rows.iter().map(Row::last).filter(|case| case.cause != Some(Cause::NoLibtorch)) {
            let build = if builds > 1 && case.torch.is_some() { format!(" on {}", case.build) } else { String::new() };
            let remarks = remarks(case, self.cases.len() > MAX_CASES_IN_FULL);
            blocks.extend(
                (!remarks.is_empty())
                    .then(|| Block::Remarks(format!("{}/{}{build}", case.scenario, case.variant), remarks)),
            );
        }
        blocks.extend(super::history::blocks(&self.history));
        blocks.extend(self.caveats());
        blocks
    }

    /// What concerns the run as a whole.
    pub(super) fn caveats(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        let without_libtorch = self.cases.iter().filter(|case| case.cause == Some(Cause::NoLibtorch));
        let mut gaps: indexmap::IndexSet<_> = without_libtorch.filter_map(|case| case.reason.clone()).collect();
        let (of_shards, unread): (Vec<_>, Vec<_>) = self.gaps.iter().partition(|gap| gap.shard.is_some());
        let unread: Vec<_> = unread.iter().map(|gap| gap.text.clone()).collect();
        blocks.extend((!unread.is_empty()).then(|| Block::Remarks("Damaged".into(), unread)));
        gaps.extend(of_shards.iter().map(|gap| gap.text.clone()));
        blocks.extend((!gaps.is_empty()).then(|| Block::Remarks("Not measured".into(), Vec::from_iter(gaps))));
        if self.cases.iter().any(|case| case.device == Placement::Simulated) {
            let simulated = "A simulated device is host memory that stands in for a GPU. Nothing ran on CUDA.";
            blocks.push(Block::Paragraph(simulated.into()));
        }
        blocks
    }
}

pub fn render(summary: &Summary) -> String {
    let builds = summary.builds();
    let torch =
        summary.cases.first().filter(|case| builds.len() == 1 && case.torch.is_some()).map(|case| {
            format!(" on {} {}", if case.engine == "libtorch" { "libtorch" } else { "PyTorch" }, case.build)
        });
    let mut blocks = summary.blocks();
    blocks.extend(super::page::pointer(summary.run_dir.as_ref()));
    blocks.push(Block::Paragraph(format!("Results{}: {}", torch.unwrap_or_default(), summary.run_dir)));
    super::document::for_terminal(&blocks)
}
