//! A sweep's folder and its summary.

mod finding;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::document::{Block, Grid, markdown, plain};
use super::words::{counted, joined};
use super::{page, with_paths};
use crate::analysis::sweep::{Finding, Sweep};
use crate::recording::{FORMAT, folder_of};
use crate::util::files::{read_json, write_json, write_text};
use crate::util::terminal::BAD;
use crate::util::units;

pub const SWEEP: &str = "sweep.json";
const SCENARIOS: &str = "scenarios";
/// Of each table in a terminal.
const MAX_ROWS: usize = 20;

impl Sweep {
    pub fn folder_at(path: &Path) -> Option<PathBuf> {
        let folder = if path.ends_with(SWEEP) { folder_of(path) } else { path.into() };
        folder.join(SWEEP).is_file().then_some(folder)
    }

    pub fn open(folder: &Path) -> Result<Sweep> {
        let path = folder.join(SWEEP);
        let sweep: Sweep = read_json(&path)?;
        ensure!(sweep.format <= FORMAT, "{} is from a newer torchleak; update this one", path.display());
        let is_whole = (1..=2).contains(&sweep.builds.len()) && !sweep.shares.is_empty();
        ensure!(is_whole, "{} is damaged", path.display());
        Ok(sweep)
    }

    /// Gives each finding its files there.
    pub fn save(&mut self, folder: &Path) -> Result<()> {
        let scenarios = folder.join(SCENARIOS);
        self.run_dir = folder.display().to_string();
        for finding in self.all_mut().into_iter().flatten() {
            let file = |kind| scenarios.join(&finding.name).with_extension(kind).display().to_string();
            (finding.scenario, finding.report) = (file("toml"), file("md"));
        }
        for finding in self.sections().into_iter().flat_map(|(_, all)| all) {
            fs::create_dir_all(&scenarios).with_context(|| format!("cannot write to {}", scenarios.display()))?;
            // The user may have edited it.
            if !Path::new(&finding.scenario).exists() {
                write_text(finding.scenario.as_ref(), &finding.code)?;
            }
            write_text(finding.report.as_ref(), &finding.for_tracker(self))?;
        }
        write_json(&folder.join(SWEEP), self)?;
        write_text(&folder.join("summary.md"), &markdown(&self.blocks(usize::MAX)))?;
        page::of_sweep(self).save(folder)
    }

    pub fn render(&self) -> String {
        with_paths(self.blocks(MAX_ROWS), "Results", self.run_dir.as_ref())
    }

    pub(super) fn sections(&self) -> [(&'static str, &[Finding]); 4] {
        [
            (if self.builds.len() > 1 { "Worse" } else { "Leaks" }, &self.findings),
            ("Better", &self.improvements),
            ("Known or accepted", &self.known),
            ("Not confirmed", &self.unconfirmed),
        ]
    }

    pub(super) fn subject(&self) -> String {
        let program = self.program.as_ref().map(|program| format!("the operators of {} on ", program.command));
        format!("{}{}", program.unwrap_or_default(), self.builds.join(" → "))
    }

    pub fn headline(&self) -> String {
        let found = match self.builds.len() {
            1 => counted(self.findings.len(), "leak"),
            _ => joined(
                [counted(self.findings.len(), "regression"), counted(self.improvements.len(), "improvement")],
                ", ",
            ),
        };
        let caveat = if self.gaps.is_empty() { "" } else { ", but the sweep is incomplete" };
        format!("{found} in {}{caveat}", counted(units::count(self.operators.run as u64), "operator"))
    }

    pub(super) fn table(&self, findings: &[Finding]) -> Grid {
        let row = |finding: &Finding| {
            let (label, [base, new]) = (&finding.label, finding.figures());
            let style = if finding.is_worse && finding.reason.is_none() { BAD } else { Default::default() };
            [
                plain(finding.title()),
                plain(label.dtype.clone()),
                plain(joined(
                    [Some(label.inputs.clone()), (label.layout != "strided").then(|| label.layout.clone())],
                    ", ",
                )),
                plain(label.mode.to_string()),
                (finding.metric.to_string(), style),
                plain(base),
                plain(new),
                plain(finding.ratio.filter(|ratio| *ratio > 0.0).map(units::ratio)),
                plain(finding.share.map(|share| format!("{:.1}%", 100.0 * share))),
            ]
        };
        let headings = ["operator", "dtype", "inputs", "mode", "metric", "base", "new", "ratio", "share"];
        let grid = Grid::new(headings, 5..9, findings.iter().map(row));
        let has_two = self.builds.len() > 1;
        grid.with_column_if("share", self.program.is_some())
            .with_column_if("ratio", has_two)
            .with_column_if("base", has_two)
    }

    /// What was run, and what may have been missed.
    pub(super) fn remarks(&self) -> Vec<Block> {
        let program = self.program.as_ref().map(|program| {
            let change = 100.0 * program.added_share / program.replayed_share;
            let estimate = (self.builds.len() > 1 && change.is_finite()).then(|| {
                let direction = if change < 0.0 { "less" } else { "more" };
                format!(
                    " By a rough estimate, on one thread, they take {:.0}% {direction} time on {}.",
                    change.abs(),
                    self.builds[1]
                )
            });
            format!(
                "The calls that were replayed make {:.0}% of the program's time in operators.{} \
                 Its Python code and its compiled kernels were not measured.",
                100.0 * program.replayed_share,
                estimate.unwrap_or_default()
            )
        });
        let ran = format!(
            "{} ran on {}, with device {}. Not run: {}. Suspects that fresh processes did not bear out: {}. Trials that \
             crashed or hung: {}.",
            counted(units::count(self.trials), "trial"),
            self.machine,
            self.device,
            counted(self.operators.not_run.len(), "operator"),
            self.refuted,
            self.crashes.len(),
        );
        let threshold = (self.builds.len() > 1)
            .then(|| format!("The threshold for time and peak is {}.", units::percentage(self.threshold)));
        let cut_short = Some(&self.operators.cut_short).filter(|all| !all.is_empty()).map(|all| {
            format!("These crashed or hung so often that their remaining trials were left out: {}.", all.join(", "))
        });
        let boundaries =
            self.findings.iter().filter_map(|one| Some(format!("{}: {}", one.name, one.boundary.as_ref()?)));
        let blocks = [
            Block::remarks("Bisects", boundaries),
            Block::remarks("Incomplete", self.gaps.clone()),
            Block::remarks(
                "What was run",
                program.into_iter().chain([ran]).chain(cut_short).chain(threshold).chain(self.warnings.clone()),
            ),
        ];
        blocks.into_iter().flatten().collect()
    }

    fn blocks(&self, max_rows: usize) -> Vec<Block> {
        let mut blocks = Vec::new();
        for (title, all) in self.sections().into_iter().filter(|(_, all)| !all.is_empty()) {
            let (shown, rest) = all.split_at(all.len().min(max_rows));
            blocks.extend([Block::Heading(2, title.into()), Block::Table(self.table(shown))]);
            blocks.extend((!rest.is_empty()).then(|| Block::Paragraph(format!("The page has {} more.", rest.len()))));
        }
        blocks.extend(self.remarks());
        blocks.push(Block::Paragraph(format!("On {}: {}.", self.subject(), self.headline())));
        blocks
    }
}
