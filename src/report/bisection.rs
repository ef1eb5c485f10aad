//! A bisect's result: a Markdown report to paste into a bug tracker, a plot, and a page with both.

use std::path::Path;

use anyhow::Result;

use super::chart::bisection::{LEGEND, chart};
use super::comparison::figure;
use super::document::{Block, Grid, markdown, plain};
use super::words::joined;
use super::{page, plot};
use crate::analysis::bisect::{Bisection, Boundary, Probe, Question};
use crate::analysis::compare::{KernelChange, MIN_PAIRS, Metric};
use crate::model::Axis;
use crate::record::scenario::Case;
use crate::recording::claim_folder;
use crate::scenario::DeviceChoice;
use crate::util::files::{write_json, write_text};
use crate::util::{terminal, units};

const REPORT: &str = "bisect.md";

pub fn show_probe(probe: &Probe, question: &Question) {
    let parts = [
        probe.outcome.map(|answer| answer.to_string()),
        figure(question.metric, probe.value, probe.verdict, Axis::Iterations),
        probe.reason.clone(),
    ];
    let line = format!("{}: {}", probe.title, joined(parts, "; "));
    terminal::note(terminal::printable(&question.about(&probe.variant, line)));
}

impl Boundary {
    pub fn headline(&self) -> String {
        let Boundary { titles: [good, bad], change, .. } = self;
        let subject = match change.metric {
            Metric::Leak if change.ratio.is_none() => "a leak",
            Metric::Leak => "a faster leak",
            Metric::Time => "a slowdown",
            Metric::Peak => "a higher peak",
            Metric::Runs => "a failure",
            Metric::Output => "another output",
        };
        let verb = if self.is_fix { "was fixed" } else { "appeared" };
        let [earlier, later] = self.earlier_first([good, bad]);
        match self.commit.as_ref().filter(|_| self.untested.is_empty()) {
            Some(commit) => format!("{subject} {verb} in {} ({})", commit.short(), commit.subject),
            None => format!("{subject} {verb} between {earlier} and {later}"),
        }
    }

    fn earlier_first<T>(&self, [good, bad]: [T; 2]) -> [T; 2] {
        if self.is_fix { [bad, good] } else { [good, bad] }
    }

    fn blocks(&self) -> Vec<Block> {
        let Boundary { titles: [good, bad], change, .. } = self;
        let what = match change.metric {
            Metric::Leak => "memory".into(),
            Metric::Time => change.time_name(),
            Metric::Peak => "peak memory in use".into(),
            _ => "result".to_owned(),
        };
        let row = |name: String, sides| {
            let [earlier, later] = self.earlier_first(sides);
            [Some(name), earlier, later].map(plain)
        };
        let kernel_row = |KernelChange { kernel, base, new, .. }: &KernelChange| {
            row(format!("{kernel}, self time"), [base, new].map(|seconds| seconds.map(units::seconds)))
        };
        let rows = [row(what, change.figures())].into_iter().chain(change.kernels.iter().map(kernel_row));
        let [earlier, later] = self.earlier_first([format!("{good} (good)"), format!("{bad} (bad)")]);
        let table = Block::Table(Grid::new(["", &earlier, &later], 1..3, rows));
        let mut blocks = Vec::from_iter((change.metric != Metric::Output).then_some(table));

        let method = change.pairs.map(|pairs| {
            let range = if pairs >= MIN_PAIRS { "is a 95% confidence interval" } else { "covers them all" };
            format!(" It comes from {pairs} pairs of processes that ran in turn, and any range {range}.")
        });
        let sentences = [
            change.ratio_text().map(|ratio| {
                format!("The ratio of the bad build to the good one is {ratio}.{}", method.unwrap_or_default())
            }),
            change.note.clone(),
            (!change.differences.is_empty())
                .then(|| format!("From the good one to the bad one, these differ: {}.", change.differences.join("; "))),
            (!self.untested.is_empty()).then(|| {
                format!("These builds lie between the two, but could not be run: {}.", self.untested.join(", "))
            }),
        ];
        blocks.extend(sentences.into_iter().flatten().map(Block::Paragraph));
        blocks.extend(
            match self.builds.is_empty() {
                true => {
                    change.differences.is_empty().then_some("The two builds report the same libraries and compiler.")
                }
                false => Some("These changed too, and may be the cause:"),
            }
            .map(|text| Block::Paragraph(text.into())),
        );
        blocks.extend(self.builds.blocks());
        blocks
    }
}

impl Bisection {
    /// Returns the report, and whether it and the other files were written. `command` repeats the bisect.
    pub fn save(&mut self, question: &Question, command: &str, out: Option<&Path>) -> (String, Result<()>) {
        let blocks = self.blocks(question, command);
        let (report, probes) = (markdown(&blocks), self.in_order(&question.cases));
        let charts =
            Vec::from_iter(probes.chunk_by(|a, b| a.variant == b.variant).filter_map(|probes| chart(self, probes)));
        let saved = claim_folder(out, REPORT).and_then(|folder| {
            let path = folder.join(REPORT);
            write_text(&path, &report)?;
            self.report = Some(path.display().to_string());
            write_json(&path.with_extension("json"), self)?;
            if !charts.is_empty() {
                plot::write_charts(&folder, "bisect", &self.scenario, &LEGEND.map(String::from), &charts)?;
            }
            page::of_bisection(&self.scenario, &blocks, &charts).save(&folder)
        });
        (report, saved)
    }

    fn blocks(&self, Question { cases, machine, .. }: &Question, command: &str) -> Vec<Block> {
        let (scenario, names_variant) = (&cases[0].scenario, cases.len() > 1 || cases[0].variant.name != "default");
        let name = scenario.title.as_ref().unwrap_or(&self.scenario);
        let headline = |boundary: &Boundary| match names_variant {
            true => format!("{} (variant {})", boundary.headline(), boundary.variant),
            false => boundary.headline(),
        };
        let summary = match &self.boundaries[..] {
            [] => format!("no change in {} found", self.metric),
            [boundary] => headline(boundary),
            several => format!("{} changes in {}", several.len(), self.metric),
        };
        let mut blocks = vec![Block::Heading(1, format!("{name}: {summary}"))];
        for (number, boundary) in (1..).zip(&self.boundaries) {
            if self.boundaries.len() > 1 {
                blocks.push(Block::Heading(2, format!("Change {number}: {}", headline(boundary))));
            }
            blocks.extend(boundary.blocks());
        }
        blocks.extend(self.notes.iter().cloned().map(Block::Paragraph));
        let threshold = matches!(self.metric, Metric::Time | Metric::Peak)
            .then(|| format!(" The threshold was {}.", units::percentage(self.threshold)));
        blocks.push(Block::Paragraph(format!(
            "Only the metric `{}` was compared.{}",
            self.metric,
            threshold.unwrap_or_default()
        )));
        blocks.extend([Block::Heading(2, "Builds tried".into()), self.probe_table(cases)]);

        let is_simulated = cases.iter().any(|case| case.variant.device == DeviceChoice::Cuda) && !self.device.is_gpu();
        let system = joined([machine.os.clone(), machine.kernel.clone()], ", kernel ");
        blocks.extend([Block::Heading(2, "To reproduce".into()), Block::Code("sh", command.into())]);
        let file = scenario.source.file_name();
        if !cases[0].variant.is_command() {
            blocks.push(Block::Paragraph(format!(
                "In the scenario, {file}, `setup` runs once and `step` once per iteration."
            )));
        }
        // A command line is all that there is to its scenario.
        blocks.extend(
            (file != scenario.source.name || !cases[0].variant.is_command())
                .then(|| Block::Code("toml", scenario.source.text.clone())),
        );
        blocks.extend([Block::Paragraph(format!(
            "Measured by torchleak {} on {}, {system}, with device {}.{}",
            env!("CARGO_PKG_VERSION"),
            machine.hardware(),
            self.device,
            if is_simulated { " The device was simulated in host memory; nothing ran on CUDA." } else { "" }
        ))]);
        blocks
    }

    /// Oldest first, and each once.
    fn in_order(&self, cases: &[Case]) -> Vec<&Probe> {
        let mut probes: Vec<_> = self.probes.iter().collect();
        probes.sort_by_key(|probe| (cases.iter().position(|case| case.variant.name == probe.variant), &probe.place));
        let mut seen = std::collections::HashSet::new();
        probes.retain(|probe| seen.insert((&probe.variant, &probe.build)));
        probes
    }

    fn probe_table(&self, cases: &[Case]) -> Block {
        let probes = self.in_order(cases);
        let row = |probe: &Probe| {
            let result = figure(self.metric, probe.value, probe.verdict, Axis::Iterations).or(probe.reason.clone());
            [
                Some(probe.variant.clone()),
                Some(probe.title.clone()),
                probe.outcome.map(|answer| answer.to_string()),
                result,
            ]
            .map(plain)
        };
        let grid =
            Grid::new(["variant", "build", "outcome", &self.metric.to_string()], 0..0, probes.into_iter().map(row));
        Block::Table(grid.with_column_if("variant", cases.len() > 1))
    }
}
