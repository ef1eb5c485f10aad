//! A bisect's result as a Markdown report, to paste into a bug tracker.

use super::comparison::figure;
use super::document::{Block, Grid, markdown, plain};
use super::words::joined;
use crate::analysis::bisect::{Bisection, Boundary, Probe, Question};
use crate::analysis::compare::{KernelChange, Metric};
use crate::record::scenario::Case;
use crate::scenario::DeviceChoice;
use crate::util::system::Machine;
use crate::util::{terminal, units};

pub fn show_probe(probe: &Probe, question: &Question) {
    let parts = [
        probe.outcome.map(|answer| answer.to_string()),
        figure(question.metric, probe.value, probe.verdict),
        probe.reason.clone(),
    ];
    let line = format!("{}: {}", probe.build, joined(parts, "; "));
    terminal::note(terminal::printable(&question.about(&probe.variant, line)));
}

impl Boundary {
    fn headline(&self) -> String {
        let Boundary { good, bad, change, .. } = self;
        let subject = match change.metric {
            Metric::Leak if change.ratio.is_none() => "a leak",
            Metric::Leak => "a faster leak",
            Metric::Time => "a slowdown",
            Metric::Peak => "a higher peak",
        };
        match self.is_fix {
            true => format!("{subject} was fixed between {bad} and {good}"),
            false => format!("{subject} appeared between {good} and {bad}"),
        }
    }

    fn earlier_first<T>(&self, [good, bad]: [T; 2]) -> [T; 2] {
        if self.is_fix { [bad, good] } else { [good, bad] }
    }

    fn blocks(&self) -> Vec<Block> {
        let Boundary { good, bad, change, .. } = self;
        let what = match change.metric {
            Metric::Leak => "memory",
            Metric::Time => "time per iteration",
            Metric::Peak => "peak memory in use",
        };
        let row = |name: String, sides| {
            let [earlier, later] = self.earlier_first(sides);
            [Some(name), earlier, later].map(plain)
        };
        let kernel_row = |KernelChange { kernel, base, new, .. }: &KernelChange| {
            row(format!("{kernel}, self time"), [base, new].map(|seconds| seconds.map(units::seconds)))
        };
        let rows = [row(what.into(), change.figures())].into_iter().chain(change.kernels.iter().map(kernel_row));
        let [earlier, later] = self.earlier_first([format!("{good} (good)"), format!("{bad} (bad)")]);
        let mut blocks = vec![Block::Table(Grid::new(["", &earlier, &later], 1..3, rows))];

        let method = change.pairs.map(|pairs| {
            format!(" It comes from {pairs} pairs of processes that ran in turn, and any range is a 95% confidence interval.")
        });
        let sentences = [
            change.ratio_text().map(|ratio| {
                format!("The ratio of the bad build to the good one is {ratio}.{}", method.unwrap_or_default())
            }),
            change.note.clone(),
            (!self.untested.is_empty()).then(|| {
                format!("These builds lie between the two, but could not be run: {}.", self.untested.join(", "))
            }),
        ];
        blocks.extend(sentences.into_iter().flatten().map(Block::Paragraph));
        blocks.push(Block::Paragraph(match self.builds.is_empty() {
            true => "The two builds report the same libraries and compiler.".into(),
            false => "These changed too, and may be the cause:".into(),
        }));
        blocks.extend(self.builds.blocks());
        blocks
    }
}

impl Bisection {
    /// `cases` are the scenario's variants that were measured, and `command` repeats the bisect.
    pub fn markdown(&self, cases: &[Case], machine: &Machine, command: &str) -> String {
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
        blocks.extend([Block::Heading(2, "Builds tried".into()), self.probe_table(cases)]);

        let is_simulated = cases.iter().any(|case| case.variant.device == DeviceChoice::Cuda) && !self.device.is_gpu();
        let system = joined([machine.os.clone(), machine.kernel.clone()], ", kernel ");
        blocks.extend([
            Block::Heading(2, "To reproduce".into()),
            Block::Code("sh", command.into()),
            Block::Paragraph(format!(
                "In the scenario, {}, `setup` runs once and `step` once per iteration.",
                scenario.source.file_name()
            )),
            Block::Code("toml", scenario.source.text.clone()),
            Block::Paragraph(format!(
                "Measured by torchleak {} on {}, {system}, with device {}.{}",
                env!("CARGO_PKG_VERSION"),
                machine.hardware(),
                self.device,
                if is_simulated { " The device was simulated in host memory; nothing ran on CUDA." } else { "" }
            )),
        ]);
        markdown(&blocks)
    }

    /// Oldest first.
    fn probe_table(&self, cases: &[Case]) -> Block {
        let mut probes: Vec<_> = self.probes.iter().collect();
        probes.sort_by_key(|probe| (cases.iter().position(|case| case.variant.name == probe.variant), probe.place));
        let row = |probe: &Probe| {
            let result = figure(self.metric, probe.value, probe.verdict).or(probe.reason.clone());
            [
                Some(probe.variant.clone()),
                Some(probe.build.clone()),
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
