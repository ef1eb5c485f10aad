//! A comparison as a table with remarks.

mod folder;
mod sentences;

pub use folder::{COMPARISON, Overlay, Overlays};
pub use sentences::{doubt_on_time_alone, leaks_on_both_sides, paragraphs};

use indexmap::IndexSet;

use super::document::{Block, Cell, Grid, plain};
use super::words::counted;
use crate::analysis::compare::{
    BuildChange, Change, Comparison, Difference, KernelChange, Metric, NotCompared, Outcome,
};
use crate::model::{Placement, Verdict};
use crate::util::units;

/// With more rows than this, the unchanged ones are counted but not listed.
const MAX_ROWS_IN_FULL: usize = 15;
const MAX_PACKAGES_NAMED: usize = 8;

pub(super) fn figure(metric: Metric, value: Option<f64>, verdict: Option<Verdict>) -> Option<String> {
    match (metric, value) {
        (Metric::Leak, Some(rate)) if rate > 0.0 => Some(format!("leak, {}/iter", units::bytes(rate))),
        (Metric::Leak, _) => verdict.map(|verdict| verdict.to_string()),
        (Metric::Time, seconds) => seconds.map(units::seconds),
        (Metric::Peak, bytes) => bytes.map(units::bytes),
    }
}

impl Change {
    pub(super) fn figures(&self) -> [Option<String>; 2] {
        [figure(self.metric, self.base, self.base_verdict), figure(self.metric, self.new, self.new_verdict)]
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
        let names = [self.scenario.clone(), self.variant.clone(), self.builds(), self.metric.to_string()];
        let ([case, variant, torch, metric], [base, new]) = (names.map(plain), self.figures().map(plain));
        [case, variant, torch, metric, base, new, plain(self.ratio_text()), self.outcome.cell()]
    }

    fn remarks(&self) -> Vec<String> {
        let kernel = |change: &KernelChange| {
            let [base, new] =
                [change.base, change.new].map(|seconds| seconds.map_or("not called".into(), units::seconds));
            format!(
                "`{}`: {base} → {new} per iteration, {:.0}% of the change in kernel time.",
                change.kernel,
                100.0 * change.share
            )
        };
        self.note.iter().cloned().chain(self.kernels.iter().map(kernel)).collect()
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
        let pairs = self.pairs();
        let names_builds = pairs.len() > 1;
        let is_shown =
            |change: &&Change| self.changes.len() <= MAX_ROWS_IN_FULL || change.outcome != Outcome::Unchanged;
        let shown: Vec<_> = self.changes.iter().filter(is_shown).collect();
        let mut blocks = Vec::from_iter(self.table(&shown).map(Block::Table));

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
        blocks.push(Block::Paragraph(self.tally(pairs.first().filter(|_| !names_builds))));
        blocks
    }

    pub(super) fn table(&self, shown: &[&Change]) -> Option<Grid> {
        let headings = ["case", "variant", "torch", "metric", "base", "new", "ratio", "outcome"];
        let grid = Grid::new(headings, 4..7, shown.iter().map(|change| change.cells()));
        (!shown.is_empty()).then(|| grid.with_column_if("torch", self.pairs().len() > 1))
    }

    pub(super) fn caveats(&self) -> Vec<Block> {
        let line =
            |case: &NotCompared| format!("{}/{} on {}: {}", case.scenario, case.variant, case.build, case.reason);
        let left_out = Block::remarks("Not compared", self.not_compared.iter().map(line));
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
            let count = self.changes.iter().filter(|change| change.outcome == outcome).count();
            if outcome.is_change() { counted(count, &outcome.to_string()) } else { format!("{count} {outcome}") }
        });
        format!("{}{}.", builds.map(|builds| format!("On {builds}: ")).unwrap_or_default(), counts.join(", "))
    }
}
