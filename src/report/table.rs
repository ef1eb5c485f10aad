//! A run's summary as a table, with remarks on each case below it.

use indexmap::{IndexMap, IndexSet};

use super::document::{Block, Cell, Grid, plain};
use super::remarks::remarks;
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::model::{Cause, Placement};
use crate::util::units;

/// With more cases than this, flat cases get no remarks.
const MAX_CASES_IN_FULL: usize = 5;
/// With more builds than this, neighbouring builds with the same result share a row.
const MAX_BUILDS_IN_FULL: usize = 3;
const SIMULATED: &str = "A simulated device is host memory that stands in for a GPU. Nothing ran on CUDA.";

/// One table row: a case on one build, or on several neighbouring builds with the same result.
type Alike<'a> = [&'a CaseSummary];

fn builds(cases: &Alike) -> String {
    match cases {
        [first, second] => format!("{}, {}", first.build, second.build),
        [first, .., last] => format!("{} to {} ({})", first.build, last.build, cases.len()),
        _ => cases[0].build.clone(),
    }
}

fn span(cases: &Alike, figure: fn(&CaseSummary) -> Option<f64>, show: impl Fn(f64) -> String) -> Cell {
    let figures = || cases.iter().filter_map(|case| figure(case));
    let ends = figures().reduce(f64::min).map(&show).zip(figures().reduce(f64::max).map(&show));
    plain(ends.map(|(low, high)| if low == high { low } else { format!("{low} to {high}") }))
}

fn cells(cases: &Alike, has_clock: bool) -> [Cell; 9] {
    let case = cases[cases.len() - 1];
    let show_rate = |rate| if has_clock { case.axis.short_rate(rate) } else { units::bytes(rate) };
    [
        plain(case.scenario.clone()),
        plain(case.variant.clone()),
        plain(builds(cases)),
        plain((!case.is_damaged).then(|| case.device.to_string())),
        case.verdict_cell(),
        plain(case.memory.layer().map(|layer| layer.to_string())),
        span(cases, |case| case.memory.trend().rate, show_rate),
        span(cases, |case| case.seconds_per_iteration, units::seconds),
        case.expectation_cell(),
    ]
}

impl Summary {
    pub fn builds(&self) -> IndexSet<&str> {
        self.cases.iter().map(|case| case.build.as_str()).collect()
    }

    /// For each row of the table, the indices of its cases. The builds of a case are next to each other.
    pub(super) fn rows(&self) -> Vec<Vec<usize>> {
        let (cases, may_share) = (&self.cases, self.builds().len() > MAX_BUILDS_IN_FULL);
        let mut by_case = IndexMap::<_, Vec<_>>::new();
        (0..cases.len()).for_each(|at| by_case.entry((&cases[at].scenario, &cases[at].variant)).or_default().push(at));
        if may_share {
            // A shared row names a range of builds, so they must be in version order.
            by_case.values_mut().for_each(|indices| indices.sort_by_key(|at| cases[*at].torch));
        }
        let result = |case: &CaseSummary| {
            (case.device, case.verdict_cell(), case.memory.layer(), case.expectation_cell(), case.cause)
        };
        let are_alike =
            |a: &usize, b: &usize| may_share && !cases[*a].is_damaged && result(&cases[*a]) == result(&cases[*b]);
        by_case.values().flat_map(|indices| indices.chunk_by(are_alike)).map(Vec::from).collect()
    }

    pub(super) fn table(&self) -> Grid {
        let has_clock = self.cases.iter().any(|case| case.axis.is_time());
        let growth = if has_clock { "growth" } else { "growth/iter" };
        let headings = ["case", "variant", "torch", "device", "verdict", "layer", growth, "time/iter", "expectation"];
        let row = |row: Vec<usize>| cells(&Vec::from_iter(row.iter().map(|at| &self.cases[*at])), has_clock);
        Grid::new(headings, 6..8, self.rows().into_iter().map(row)).with_column_if("torch", self.builds().len() > 1)
    }

    pub(super) fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::from_iter((!self.is_empty_shard).then(|| Block::Table(self.table())));
        let names_builds = self.builds().len() > 1;
        let last_cases = self.rows().into_iter().map(|row| &self.cases[row[row.len() - 1]]);
        for case in last_cases.filter(|case| case.cause != Some(Cause::NoLibtorch)) {
            let build =
                if names_builds && case.torch.is_some() { format!(" on {}", case.build) } else { String::new() };
            blocks.extend(Block::remarks(case.title() + &build, remarks(case, self.cases.len() > MAX_CASES_IN_FULL)));
        }
        blocks.extend(super::history::blocks(&self.history));
        blocks.extend(self.caveats());
        blocks
    }

    /// Notes about the run as a whole.
    pub(super) fn caveats(&self) -> Vec<Block> {
        let without_libtorch = self.cases.iter().filter(|case| case.cause == Some(Cause::NoLibtorch));
        let mut missing: IndexSet<_> = without_libtorch.filter_map(|case| case.reason.clone()).collect();
        let gaps =
            |of_shard| self.gaps.iter().filter(move |gap| gap.shard.is_some() == of_shard).map(|gap| gap.text.clone());
        missing.extend(gaps(true));
        let is_simulated = self.cases.iter().any(|case| case.device == Placement::Simulated);
        let blocks = [
            self.is_empty_shard
                .then(|| Block::Paragraph("This shard is empty, because there are fewer cases than shards.".into())),
            Block::remarks("Damaged", gaps(false)),
            Block::remarks("Not measured", missing),
            is_simulated.then(|| Block::Paragraph(SIMULATED.into())),
        ];
        blocks.into_iter().flatten().collect()
    }
}

pub fn render(summary: &Summary) -> String {
    let label = match summary.cases.first().filter(|case| summary.builds().len() == 1 && case.torch.is_some()) {
        Some(case) if case.engine == "libtorch" => format!("Results on libtorch {}", case.build),
        Some(case) => format!("Results on PyTorch {}", case.build),
        None => "Results".into(),
    };
    super::with_paths(summary.blocks(), &label, summary.run_dir.as_ref())
}
