//! One finding of a sweep in words, and as a report to paste into PyTorch's tracker.

use crate::analysis::sweep::{Finding, Sweep};
use crate::model::Metric;
use crate::report::document::{Block, markdown};
use crate::report::export;
use crate::scenario::Scenario;
use crate::util::diagnostic::Diagnostic;
use crate::util::{Source, units};

const MAX_SIBLINGS_NAMED: usize = 12;
const PEAK: &str = r#"import json, tempfile

with torch.profiler.profile(profile_memory=True) as profile:
    STEP
with tempfile.TemporaryDirectory() as folder:
    profile.export_chrome_trace(folder + "/trace.json")
    with open(folder + "/trace.json") as trace:
        events = [event for event in json.load(trace)["traceEvents"] if event.get("name") == "[memory]"]
peak = max([0] + [event["args"]["Total Allocated"] for event in events])
print(f"Peak of one step's tensors: {peak:,} bytes")
"#;

impl Finding {
    pub(in crate::report) fn title(&self) -> String {
        let others = if self.also.is_empty() { String::new() } else { format!(" +{}", self.also.len()) };
        format!("{}{others}", self.label.name())
    }

    pub(super) fn figures(&self) -> [Option<String>; 2] {
        [self.base, self.new].map(|figure| match self.metric {
            Metric::Time => figure.map(units::seconds),
            Metric::Peak | Metric::Leak => figure.map(units::bytes),
            Metric::Runs => figure.map(|runs| if runs > 0.0 { "runs" } else { "fails" }.into()),
            Metric::Output => None,
        })
    }

    /// Such as "`aten::div` on complex64 is 9.5× slower in 2.7.1 than in 2.6.0".
    pub fn sentence(&self, builds: &[String]) -> String {
        let (label, [base, new]) = (&self.label, [&builds[0], &builds[builds.len() - 1]]);
        let times = self.ratio.map(|ratio| units::ratio(ratio.max(ratio.recip()))).unwrap_or_default();
        let has_leaked = self.base.is_some_and(|rate| rate > 0.0);
        let what = match (self.metric, self.is_worse) {
            (Metric::Time, true) => format!("is {times} slower in {new} than in {base}"),
            (Metric::Time, false) => format!("is {times} faster in {new} than in {base}"),
            (Metric::Peak, true) => format!("needs {times} as much memory in {new} as in {base}"),
            (Metric::Peak, false) => format!("needs {times} as much memory in {base} as in {new}"),
            (Metric::Leak, true) if has_leaked => format!("leaks faster in {new} than in {base}"),
            (Metric::Leak, true) if self.base.is_none() || builds.len() == 1 => format!("leaks in {new}"),
            (Metric::Leak, true) => format!("leaks in {new}, and not in {base}"),
            (Metric::Leak, false) => format!("leaks less in {new} than in {base}, or not at all"),
            (Metric::Runs, true) => format!("fails in {new}, and runs in {base}"),
            (Metric::Runs, false) => format!("runs in {new}, and fails in {base}"),
            (Metric::Output, true) => format!("gives another result in {new} than in {base}"),
            (Metric::Output, false) => format!("gives a more accurate result in {new} than in {base}"),
        };
        let layout = if label.layout == "strided" { String::new() } else { format!(" {}", label.layout) };
        format!("`{}` on{layout} {} {what}", label.op, label.dtype)
    }

    pub(in crate::report) fn paragraphs(&self, sweep: &Sweep) -> Vec<String> {
        let label = &self.label;
        let method =
            self.pairs.map(|pairs| format!(" That is the median of {pairs} pairs of processes, on one thread."));
        let figures = match (self.metric, self.figures()) {
            (Metric::Runs | Metric::Output, _) | (_, [_, None]) => None,
            (metric, [base, Some(new)]) => {
                let what = match metric {
                    Metric::Time => "A step takes",
                    Metric::Peak => "With its inputs, a step needs",
                    _ => "Each step leaks",
                };
                let base = base.filter(|_| sweep.builds.len() > 1).map(|base| format!(", against {base} before"));
                Some(format!("{what} {new}{}.{}", base.unwrap_or_default(), method.unwrap_or_default()))
            }
        };
        let named = self.also.iter().take(MAX_SIBLINGS_NAMED).map(|other| format!("`{}`", other.label.name()));
        let more =
            self.also.len().checked_sub(MAX_SIBLINGS_NAMED).filter(|more| *more > 0).map(|more| format!("{more} more"));
        let also = Vec::from_iter(named.chain(more)).join(", ");
        let sentences = [
            Some(format!(
                "The mode is {}, and the sizes are {}.",
                label.mode.to_string().replace('_', " "),
                label.inputs
            )),
            figures,
            self.note
                .as_ref()
                .map(|note| if self.metric == Metric::Runs { format!("The error is: {note}") } else { note.clone() }),
            self.share
                .map(|share| format!("Such calls make {:.1}% of the program's time in operators.", 100.0 * share)),
            (!also.is_empty()).then(|| format!("A quick screening saw the same in {also}.")),
            self.boundary.as_ref().map(|boundary| format!("Bisect: {boundary}")),
            self.reason.as_ref().map(|reason| format!("It is set apart: {reason}")),
        ];
        sentences.into_iter().flatten().collect()
    }

    /// An exported script prints its time and its growth. The other metrics need some lines more.
    fn script(&self, scenario: &Scenario, sweep: &Sweep) -> Result<String, Diagnostic> {
        let variant = &scenario.variants[0];
        let end = match self.metric {
            Metric::Output => "print(\"Result:\", result)\n".into(),
            Metric::Peak => PEAK.replace("    STEP\n", &textwrap::indent(&variant.step.text, "    ")),
            _ => String::new(),
        };
        Ok(export::script(scenario, variant, Some(sweep.device))? + "\n" + &end)
    }

    pub(in crate::report) fn for_tracker(&self, sweep: &Sweep) -> String {
        let mut blocks =
            vec![Block::Paragraph(self.sentence(&sweep.builds) + "."), Block::Heading(3, "Describe the bug".into())];
        blocks.extend(self.paragraphs(sweep).into_iter().map(Block::Paragraph));
        let scenario = crate::scenario::parse(&Source::new(format!("{}.toml", self.name).as_ref(), &self.code));
        if let Ok(script) = scenario.and_then(|one| self.script(&one, sweep)) {
            blocks.extend([
                Block::Paragraph("This script needs only torch. Run it on each version.".into()),
                Block::Code("python", script),
            ]);
        }
        blocks.push(Block::Heading(3, "Versions".into()));
        blocks.push(Block::Paragraph(format!(
            "Measured by torchleak {} with libtorch {} on {}, with device {}.",
            env!("CARGO_PKG_VERSION"),
            sweep.builds.join(" and "),
            sweep.machine,
            sweep.device
        )));
        if let Some(differences) = sweep.differences.as_ref().filter(|differences| !differences.is_empty()) {
            blocks.push(Block::Paragraph("These differ too, and may be the cause:".into()));
            blocks.extend(differences.blocks());
        }
        markdown(&blocks)
    }
}
