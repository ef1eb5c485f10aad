//! A case that a merged run holds several times on one build, or on a succession of them: its figures night by night, and where they changed.

mod changes;
mod lineage;
mod steps;

use indexmap::IndexMap;
use serde::Serialize;

pub use changes::{BUILD, ChangePoint};
pub use steps::MIN_NIGHTS;

use crate::analysis::compare::{Metric, Reading};
use crate::model::{Axis, Placement, Status, Verdict};
use crate::recording::{CaseEntry, Manifest, Revision, Run};

#[derive(Serialize)]
pub struct History {
    pub scenario: String,
    pub variant: String,
    /// That of the latest night.
    pub build: String,
    pub device: Placement,
    #[serde(serialize_with = "Axis::serialize_unit")]
    pub leak_per: Axis,
    /// Oldest first, and at least two.
    pub nights: Vec<Night>,
    pub change_points: Vec<ChangePoint>,
}

#[derive(Serialize)]
pub struct Night {
    pub started: String,
    pub folder: String,
    /// With its version, where its name does not tell that.
    pub build: String,
    pub status: Status,
    /// Such a night stays among the cases, so that its damage is seen.
    #[serde(skip)]
    is_damaged: bool,
    pub verdict: Option<Verdict>,
    /// Of the fastest batch, which a neighbour disturbs least.
    pub seconds_per_iteration: Option<f64>,
    /// From that batch to the slowest.
    pub seconds_interval: Option<(f64, f64)>,
    /// Of the user's repository.
    pub revision: Option<Revision>,
    /// 0 where it does not leak.
    pub leak_bytes: Option<f64>,
    /// Within the iterations that every night ran.
    pub peak_bytes: Option<i64>,
}

impl Night {
    pub fn figure(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Time => self.seconds_per_iteration,
            Metric::Leak => self.leak_bytes,
            Metric::Peak => self.peak_bytes.map(|bytes| bytes as f64),
            Metric::Runs | Metric::Output => None,
        }
    }
}

/// One night's case, with all that the search for changes needs.
struct Recorded<'a> {
    entry: &'a CaseEntry,
    reading: Reading,
}

pub fn gather(run: &Run) -> Vec<History> {
    let (manifest, mut histories) = (&run.manifest, Vec::new());
    for entries in repeated(manifest) {
        let mut kinds: Vec<(_, Vec<Recorded>)> = Vec::new();
        for entry in entries {
            let (recording, source) = (run.load(entry), &manifest.scenarios[entry.scenario].source);
            let (facts, reading) =
                (&recording.facts, Reading::new(&recording, source, manifest.machine_of(entry), &Default::default()));
            let is_of_watch = facts.watched.as_ref().is_some_and(|watched| watched.command.is_none());
            // Another command line is another program.
            let kind = (facts.device, facts.axis().is_time(), is_of_watch.then_some(entry.scenario));
            match kinds.iter_mut().find(|(known, _)| *known == kind || facts.is_damaged) {
                Some((_, nights)) => nights.push(Recorded { entry, reading }),
                None if facts.is_damaged => {}
                None => kinds.push((kind, vec![Recorded { entry, reading }])),
            }
        }
        kinds.retain(|(_, nights)| nights.len() > 1);
        histories.extend(kinds.into_iter().map(|((device, is_time, _), nights)| {
            History::new(manifest, nights, device, if is_time { Axis::Clock } else { Axis::Iterations })
        }));
    }
    histories
}

/// Each case that was recorded more than once, oldest first. Its scenario may have been edited or moved, but not both.
fn repeated(manifest: &Manifest) -> Vec<Vec<&CaseEntry>> {
    let source = |case: &CaseEntry| &manifest.scenarios[case.scenario].source;
    let continues = |last: &CaseEntry, case: &CaseEntry| {
        let (has_path, has_text) = (source(last).path == source(case).path, source(last).text == source(case).text);
        last.overrides == case.overrides && (has_text || has_path && last.started != case.started)
    };
    let mut merged: Vec<_> =
        manifest.cases.iter().filter(|case| case.started.is_some() && manifest.knows_setting_of(case)).collect();
    let lineages = lineage::lineages(manifest);
    merged.sort_by_key(|case| &case.started);
    let mut by_name = IndexMap::<_, Vec<Vec<&CaseEntry>>>::new();
    for case in merged {
        let namesakes = by_name.entry((&source(case).name, &case.variant, &lineages[case.build])).or_default();
        match namesakes.iter_mut().find(|nights| continues(nights[nights.len() - 1], case)) {
            Some(nights) => nights.push(case),
            None => namesakes.push(vec![case]),
        }
    }
    by_name.into_values().flatten().filter(|nights| nights.len() > 1).collect()
}

impl History {
    fn new(manifest: &Manifest, mut recorded: Vec<Recorded>, device: Placement, axis: Axis) -> History {
        // A longer run of a leak has the higher peak.
        let is_whole = |reading: &Reading| reading.status == Status::Measured;
        let lengths = recorded.iter().filter(|night| is_whole(&night.reading)).map(|night| night.reading.iterations);
        let shortest = lengths.min().unwrap_or(0);
        recorded.iter_mut().for_each(|night| night.reading.iterations = shortest);
        let night = |Recorded { entry, reading }: &Recorded| Night {
            started: manifest.start_of(entry).into(),
            folder: entry.folder.clone(),
            build: manifest.torch[entry.build].label(),
            status: reading.status,
            is_damaged: reading.is_damaged,
            verdict: reading.verdict,
            seconds_per_iteration: (reading.batches.first().map(|batch| batch.seconds_per_iteration))
                .filter(|seconds| *seconds > 0.0 && !axis.is_time()),
            seconds_interval: (reading.batches.first().zip(reading.batches.last()).filter(|_| !axis.is_time()))
                .map(|(fastest, slowest)| (fastest.seconds_per_iteration, slowest.seconds_per_iteration)),
            revision: entry.inputs.revision.clone(),
            leak_bytes: reading.leak_rate().map(|rate| axis.per_unit(rate)),
            peak_bytes: reading.peak_within(shortest).filter(|peak| *peak > 0 && is_whole(reading)),
        };
        let nights: Vec<_> = recorded.iter().map(night).collect();
        let Reading { scenario, variant, build, .. } = recorded[recorded.len() - 1].reading.clone();
        let change_points = changes::find(manifest, &recorded, &nights);
        History { scenario, variant, build, device, leak_per: axis, nights, change_points }
    }

    /// The folders of all but the latest night.
    pub fn superseded(&self) -> impl Iterator<Item = &str> {
        self.nights.iter().rev().skip(1).filter(|night| !night.is_damaged).map(|night| night.folder.as_str())
    }
}
