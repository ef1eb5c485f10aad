//! The change points of one case. Time is noisy, and goes through `steps`. A leak and a peak are exact
//! counts, so one night is enough, by the rules of `compare`.

use serde::Serialize;

use super::steps::{level, steps};
use super::{Night, Recorded};
use crate::analysis::compare::{self, Metric, Outcome};
use crate::recording::{CaseEntry, Manifest};

/// `compare`'s default.
const PEAK_RATIO: f64 = 1.05;
/// A change in time is the machine's if the calibration loop changed by this share of it.
const MACHINES_SHARE: f64 = 0.5;

#[derive(Serialize)]
pub struct ChangePoint {
    pub metric: Metric,
    /// The place in `nights` of the first night on the new level.
    pub night: usize,
    pub started: String,
    /// Of the last night before it that has this figure.
    pub previous_started: String,
    /// Of those two nights, as `Night` has them.
    pub base_build: String,
    pub new_build: String,
    pub base: f64,
    pub new: f64,
    pub ratio: Option<f64>,
    /// Inconclusive where the machine explains it.
    pub outcome: Outcome,
    /// What else changed between those two nights.
    pub differences: Vec<&'static str>,
}

/// The nights that have a figure for one metric.
struct Figures<'a> {
    metric: Metric,
    manifest: &'a Manifest,
    places: Vec<usize>,
    recorded: Vec<&'a Recorded<'a>>,
    figures: Vec<f64>,
}

pub(super) fn find(manifest: &Manifest, recorded: &[Recorded], nights: &[Night]) -> Vec<ChangePoint> {
    let series = |metric: Metric| {
        let known = nights.iter().enumerate().filter_map(|(at, night)| Some((at, night.figure(metric)?)));
        let (places, figures): (Vec<_>, Vec<_>) = known.unzip();
        Figures { metric, manifest, recorded: places.iter().map(|at| &recorded[*at]).collect(), places, figures }
    };
    let mut points = series(Metric::Leak).of_counts(compare::leak);
    points.extend(series(Metric::Peak).of_counts(|base, new| compare::peak(base, new, PEAK_RATIO)));
    points.extend(series(Metric::Time).of_times());
    points.sort_by_key(|point| point.night);
    points
}

impl Figures<'_> {
    fn point(&self, at: usize, [base, new]: [f64; 2], outcome: Outcome) -> ChangePoint {
        let entries = [at - 1, at].map(|at| self.recorded[at].entry);
        let [previous_started, started] = entries.map(|entry| self.manifest.start_of(entry).to_owned());
        let [base_build, new_build] = entries.map(|entry| self.manifest.torch[entry.build].label());
        ChangePoint {
            metric: self.metric,
            night: self.places[at],
            started,
            previous_started,
            base_build,
            new_build,
            base,
            new,
            ratio: (base > 0.0).then(|| new / base),
            outcome,
            differences: differences(self.manifest, entries),
        }
    }

    /// Each night against the first of its level, so that a drift adds up.
    fn of_counts(&self, compare: fn(&compare::Reading, &compare::Reading) -> compare::Change) -> Vec<ChangePoint> {
        let (mut points, mut first) = (Vec::new(), 0);
        for at in 1..self.figures.len() {
            let outcome = compare(&self.recorded[first].reading, &self.recorded[at].reading).outcome;
            if outcome.is_change() {
                points.push(self.point(at, [self.figures[first], self.figures[at]], outcome));
                first = at;
            }
        }
        points
    }

    fn of_times(&self) -> Vec<ChangePoint> {
        let edges = [vec![0], steps(&self.figures), vec![self.figures.len()]].concat();
        let point = |edges: &[usize]| {
            let levels =
                |figure: &dyn Fn(usize) -> f64| [0, 1].map(|side| level((edges[side]..edges[side + 1]).map(figure)));
            let [base, new] = levels(&|at| self.figures[at]);
            let calibrations = levels(&|at| self.recorded[at].reading.batches[0].calibration_seconds);
            let outcome = if new > base { Outcome::Regression } else { Outcome::Improvement };
            let mut point = self.point(edges[1], [base, new], outcome);
            let is_machines = (calibrations[1] / calibrations[0]).ln() / (new / base).ln() >= MACHINES_SHARE;
            point.differences.extend(is_machines.then_some("the machine's speed on a fixed calibration loop"));
            if is_machines || point.differences.contains(&HARDWARE) {
                point.outcome = Outcome::Inconclusive;
            }
            point
        };
        edges.windows(3).map(point).collect()
    }
}

const HARDWARE: &str = "the hardware";
pub const BUILD: &str = "the build's version or packages";

fn differences(manifest: &Manifest, cases: [&CaseEntry; 2]) -> Vec<&'static str> {
    let [old, new] = cases.map(|case| manifest.machine_of(case));
    let [before, after] = cases.map(|case| &case.inputs);
    let are_known = *before != Default::default();
    let all = [
        (BUILD, cases[0].build != cases[1].build),
        ("the scenario's text", cases[0].scenario != cases[1].scenario),
        ("the files that it loads", are_known && !before.has_code_of(after)),
        ("the Python packages", are_known && cases[0].build == cases[1].build && !before.has_packages_of(after)),
        ("the libtorch at that path", cases[0].build == cases[1].build && are_known && before.library != after.library),
        (HARDWARE, old.hardware() != new.hardware()),
        ("the operating system", (&old.os, &old.kernel) != (&new.os, &new.kernel)),
        ("the GPU's driver", old.gpu_driver != new.gpu_driver),
    ];
    all.into_iter().filter(|(_, differs)| *differs).map(|(what, _)| what).collect()
}
