//! A comparison as a table with remarks.

mod folder;
mod sentences;

pub use folder::{COMPARISON, Overlay, Overlays};
pub use sentences::{doubt_on_time_alone, leaks_on_both_sides, paragraphs};

use indexmap::{IndexMap, IndexSet};

use super::document::{Block, Cell, Grid, plain};
use super::words::{counted, joined};
use crate::analysis::compare::{
    BEYOND_NOISE, BuildChange, Change, Comparison, Difference, KernelChange, LEAK_RATIO, Metric, NotCompared, Outcome,
    Part, PartChange, UNPAIRED_MARGIN,
};
use crate::model::{Axis, Placement, Verdict};
use crate::util::terminal::{BAD, DOUBTFUL};
use crate::util::units;

/// With more rows than this, the unchanged ones are counted but not listed.
const MAX_ROWS_IN_FULL: usize = 15;
const MAX_PACKAGES_NAMED: usize = 8;

pub(super) fn figure(metric: Metric, value: Option<f64>, verdict: Option<Verdict>, axis: Axis) -> Option<String> {
    match (metric, value) {
        (Metric::Leak, Some(rate)) if rate > 0.0 => Some(format!("leak, {}{}", units::bytes(rate), axis.suffix())),
        (Metric::Leak, _) => verdict.map(|verdict| verdict.to_string()),
        (Metric::Time, seconds) => seconds.map(units::seconds),
        (Metric::Peak, bytes) => bytes.map(units::bytes),
        (Metric::Runs, runs) => runs.map(|runs| if runs > 0.0 { "runs" } else { "fails" }.into()),
        (Metric::Output, _) => None,
    }
}

impl Change {
    pub(super) fn axis(&self) -> Axis {
        if self.has_no_loop { Axis::Seconds } else { Axis::Iterations }
    }

    pub(super) fn figures(&self) -> [Option<String>; 2] {
        [(self.base, self.base_verdict), (self.new, self.new_verdict)]
            .map(|(value, verdict)| figure(self.metric, value, verdict, self.axis()))
    }

    /// Its metric, with the part or the variable that it is about.
    pub(super) fn subject(&self) -> String {
        match (&self.output, self.part) {
            (Some(variable), _) => format!("output {variable}"),
            (_, Part::P99) => "time, p99".into(),
            (_, Part::Mean) => self.metric.to_string(),
            (_, part) => format!("time, {part}"),
        }
    }

    pub(super) fn outcome_cell(&self) -> Cell {
        match (&self.accepted, self.over_budget) {
            (Some(_), _) => ("accepted".into(), DOUBTFUL),
            (_, Some(_)) => ("over budget".into(), BAD),
            _ => self.outcome.cell(),
        }
    }

    /// The other figures of a time.
    pub(super) fn parts_text(&self) -> Option<String> {
        let text =
            |part: &PartChange| format!("{} {} → {}", part.part, units::seconds(part.base), units::seconds(part.new));
        let others = Vec::from_iter(self.parts.iter().filter(|part| part.part != self.part).map(text));
        (!others.is_empty()).then(|| format!("Beside that: {}.", others.join("; ")))
    }

    pub(super) fn ratio_text(&self) -> Option<String> {
        let ratio = units::ratio(self.ratio.filter(|ratio| *ratio > 0.0)?);
        Some(match self.interval.map(|(low, high)| [low, high].map(units::ratio)) {
            Some([low, high]) if low != high => format!("{ratio} ({} to {high})", low.trim_end_matches('×')),
            _ => ratio,
        })
    }

    pub(super) fn title(&self, names_builds: bool) -> String {
        let builds = if names_builds { format!(" on {}", self.builds()) } else { String::new() };
        format!("{}/{}{builds}", self.scenario, self.variant)
    }

    pub(super) fn builds(&self) -> String {
        if self.base_build == self.new_build {
            self.new_build.clone()
        } else {
            format!("{} → {}", self.base_build, self.new_build)
        }
    }

    fn cells(&self) -> [Cell; 8] {
        let names = [self.scenario.clone(), self.variant.clone(), self.builds(), self.subject()];
        let ([case, variant, torch, metric], [base, new]) = (names.map(plain), self.figures().map(plain));
        [case, variant, torch, metric, base, new, plain(self.ratio_text()), self.outcome_cell()]
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        let kernel = |change: &KernelChange| {
            let [base, new] =
                [change.base, change.new].map(|seconds| seconds.map_or("not called".into(), units::seconds));
            format!(
                "`{}`: {base} → {new} per iteration, {:.0}% of the change in kernel time.",
                change.kernel,
                100.0 * change.share
            )
        };
        let budget = |limit| {
            let limit = if self.metric == Metric::Time { units::seconds(limit) } else { units::bytes(limit) };
            format!("Its {} is over the budget of {limit}.", self.metric)
        };
        let last = [
            self.parts_text().filter(|_| self.outcome != Outcome::Unchanged),
            self.over_budget.map(budget),
            self.accepted.as_ref().map(|reason| format!("This is accepted: {reason}")),
            (!self.differences.is_empty()).then(|| format!("What differs: {}.", self.differences.join("; "))),
        ];
        self.note.iter().cloned().chain(self.kernels.iter().map(kernel)).chain(last.into_iter().flatten()).collect()
    }
}

impl BuildChange {
    pub(super) fn span(&self) -> String {
        if self.base == self.new { format!("in {}", self.new) } else { format!("from {} to {}", self.base, self.new) }
    }

    pub(super) fn blocks(&self) -> Vec<Block> {
        let row = |Difference { name, base, new }: &Difference| {
            [plain(name.clone()), plain(base.clone()), plain(new.clone())]
        };
        let names = if self.base == self.new { ["base", "new"] } else { [self.base.as_str(), &self.new] };
        let grid = Grid::new(["component", names[0], names[1]], 0..0, self.differences.iter().map(row));
        let mut blocks = Vec::from_iter((!grid.rows.is_empty()).then_some(Block::Table(grid)));
        let (named, more) = self.other_packages.split_at(self.other_packages.len().min(MAX_PACKAGES_NAMED));
        let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
        blocks.extend(
            (!named.is_empty())
                .then(|| Block::Paragraph(format!("Other packages that differ: {}{more}.", named.join(", ")))),
        );
        blocks
    }
}

impl Comparison {
    /// Each pair of builds that was compared, in words.
    pub(super) fn pairs(&self) -> IndexSet<String> {
        self.changes.iter().map(Change::builds).collect()
    }

    pub fn blocks(&self) -> Vec<Block> {
        let (pairs, mut blocks) = (self.pairs(), self.findings());
        blocks.extend(Block::remarks("What counts", [self.thresholds()]));
        blocks.push(Block::Paragraph(self.tally(pairs.first().filter(|_| pairs.len() == 1))));
        blocks
    }

    pub(super) fn findings(&self) -> Vec<Block> {
        let names_builds = self.pairs().len() > 1;
        let is_shown =
            |change: &&Change| self.changes.len() <= MAX_ROWS_IN_FULL || change.outcome != Outcome::Unchanged;
        let shown: Vec<_> = self.changes.iter().filter(is_shown).collect();
        let mut blocks = Vec::from_iter(self.table(&shown).map(Block::Table));
        blocks.extend(self.time_table().map(Block::Table));

        let same_case =
            |a: &&Change, b: &&Change| (&a.scenario, &a.variant, a.builds()) == (&b.scenario, &b.variant, b.builds());
        for changes in shown.chunk_by(same_case) {
            let remarks: IndexSet<_> = changes.iter().flat_map(|change| change.remarks()).collect();
            blocks.extend(Block::remarks(changes[0].title(names_builds), remarks));
        }
        for builds in &self.builds {
            blocks.push(Block::Heading(2, format!("What else changed {}", builds.span())));
            blocks.extend(builds.blocks());
        }
        blocks.extend(self.caveats());
        blocks
    }

    pub(super) fn table(&self, shown: &[&Change]) -> Option<Grid> {
        let headings = ["case", "variant", "torch", "metric", "base", "new", "ratio", "outcome"];
        let grid = Grid::new(headings, 4..7, shown.iter().map(|change| change.cells()));
        (!shown.is_empty()).then(|| grid.with_column_if("torch", self.pairs().len() > 1))
    }

    /// Each part of each case's time, on the new side and as a ratio.
    pub(super) fn time_table(&self) -> Option<Grid> {
        let row = |change: &Change| {
            let cell = |wanted: Part| {
                let part = change.parts.iter().find(|part| part.part == wanted);
                let style =
                    part.filter(|part| part.outcome.is_change()).map(|part| part.outcome.cell().1).unwrap_or_default();
                (
                    plain(part.map(|part| format!("{} ({})", units::seconds(part.new), units::ratio(part.ratio)))).0,
                    style,
                )
            };
            [
                plain(change.title(self.pairs().len() > 1)),
                cell(Part::Median),
                cell(Part::P99),
                cell(Part::FirstCall),
                cell(Part::WholeRun),
            ]
        };
        let timed = Vec::from_iter(self.changes.iter().filter(|change| change.parts.len() > 1));
        let shown =
            timed.iter().filter(|change| timed.len() <= MAX_ROWS_IN_FULL || change.outcome != Outcome::Unchanged);
        let grid = Grid::new(
            ["new times", "typical step", "p99", "first call", "whole run"],
            1..5,
            shown.map(|change| row(change)),
        );
        (!grid.rows.is_empty()).then_some(grid)
    }

    pub(super) fn thresholds(&self) -> String {
        let (threshold, is_live) = (units::percentage(self.threshold), self.run_dir.is_some());
        let limit = |part: Part| {
            let (ratio, seconds) = part.allowance()?;
            let ratio = ratio.max(self.threshold) * if is_live { 1.0 } else { BEYOND_NOISE };
            Some(format!("the {part} by {} and {}", units::percentage(ratio), units::seconds(seconds)))
        };
        let parts = joined([Part::P99, Part::FirstCall, Part::WholeRun].map(limit), ", ");
        let of_recordings = format!(
            " Two recordings cannot tell a change in time below {} from noise, so a smaller one shows as unchanged.",
            units::percentage(self.threshold.max(UNPAIRED_MARGIN))
        );
        format!(
            "The threshold for time and peak is {threshold}. A leak must begin or grow by {}. These must rise by more: {parts}.{}",
            units::percentage(LEAK_RATIO),
            if is_live { "" } else { &of_recordings }
        )
    }

    pub(super) fn caveats(&self) -> Vec<Block> {
        let line =
            |case: &NotCompared| format!("{}/{} on {}: {}", case.scenario, case.variant, case.build, case.reason);
        let mut parts = IndexMap::<_, IndexSet<_>>::new();
        self.not_checked.iter().for_each(|case| {
            _ = parts.entry(&case.reason).or_default().insert(format!("{}/{}", case.scenario, case.variant))
        });
        let part = |(what, cases): (&&String, &IndexSet<String>)| match cases.len() {
            ..=MAX_PACKAGES_NAMED => format!("{}: {what}", joined(cases.iter().cloned(), ", ")),
            count => format!("{count} cases: {what}"),
        };
        let left_out = Block::remarks("Not compared", self.not_compared.iter().map(line).chain(parts.iter().map(part)));
        let simulated = self.changes.iter().filter(|change| change.device == Placement::Simulated);
        let names = Vec::from_iter(simulated.map(|change| change.title(false)).collect::<IndexSet<_>>());
        let simulated = (!names.is_empty())
            .then(|| Block::Paragraph(format!("These ran on a simulated device, not on CUDA: {}.", names.join(", "))));
        left_out.into_iter().chain(simulated).collect()
    }

    pub fn warning_block(&self) -> Option<Block> {
        Block::remarks("Warnings", self.warnings.clone())
    }

    fn tally(&self, builds: Option<&String>) -> String {
        if self.changes.is_empty() {
            return "No case was measured on both sides.".into();
        }
        let counts = Outcome::BY_URGENCY.map(|outcome| {
            let count =
                self.changes.iter().filter(|change| change.outcome == outcome && change.accepted.is_none()).count();
            if outcome.is_change() { counted(count, &outcome.to_string()) } else { format!("{count} {outcome}") }
        });
        let accepted = self.changes.iter().filter(|change| change.accepted.is_some()).count();
        let counts = joined(counts.into_iter().chain((accepted > 0).then(|| format!("{accepted} accepted"))), ", ");
        format!("{}{counts}.", builds.map(|builds| format!("On {builds}: ")).unwrap_or_default())
    }
}
