//! An answer never contradicts its own evidence, whatever the recording and whichever its source.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand_mt::Mt;

use super::{CaseSummary, Kind, assess_log};
use crate::model::{
    Axis, Bound, Examination, Growth, Holder, Kept, Layer, LiveBytes, Ownership, Sample, Site, SiteName, Verdict,
};
use crate::recording::{Ending, Facts, LogSample, ProgramState, Recording, Series, Watched};
use crate::util::Source;
use crate::util::system::Machine;

const BASE_BYTES: i64 = 200 << 20;

/// What one line of a made-up program does.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Line {
    Leaks,
    Fluctuates,
    FillsCache,
    FillsBuffer,
    LeavesGarbage,
}

#[derive(Clone, Debug)]
struct Program {
    /// Each with its bytes per iteration.
    lines: Vec<(Line, i64)>,
    /// The bytes per iteration that only `resident` shows.
    mapped: i64,
    iterations: u64,
    is_watched: bool,
    ran_out_of_time: bool,
    seed: u32,
}

impl Line {
    fn layer(self) -> Layer {
        if self == Line::FillsCache { Layer::Heap } else { Layer::Tensor }
    }
}

fn any_program() -> impl Strategy<Value = Program> {
    let line = prop::sample::select(&[
        Line::Leaks,
        Line::Fluctuates,
        Line::FillsCache,
        Line::FillsBuffer,
        Line::LeavesGarbage,
    ]);
    let lines = prop::collection::vec((line, (12..23).prop_map(|power| 1i64 << power)), 0..4);
    let mapped = prop_oneof![Just(0), (6..23).prop_map(|power| 1i64 << power)];
    (lines, mapped, 20..200u64, any::<(bool, bool, u32)>()).prop_map(
        |(mut lines, mapped, iterations, (is_watched, ran_out_of_time, seed))| {
            // An engine collects garbage before each sample.
            lines.retain(|(line, _)| is_watched || *line != Line::LeavesGarbage);
            Program { lines, mapped, iterations, is_watched, ran_out_of_time, seed }
        },
    )
}

impl Program {
    fn sites(&self, wanted: Line) -> impl Iterator<Item = Growth> {
        let own = (1..).zip(&self.lines).filter(move |(_, (line, _))| *line == wanted);
        own.map(|(site, &(line, rate))| Growth {
            site,
            layer: line.layer(),
            bytes: rate * self.iterations as i64,
            bytes_per_iteration: rate as f64,
        })
    }

    fn holder(&self, Growth { site, layer, bytes, .. }: Growth, bound: Option<Bound>) -> Holder {
        let (name, kept) = (format!("v{site}"), vec![Kept { site, layer, bytes, share: 1.0 }]);
        let (line, visible_bytes, pattern, keeps_history) = Default::default();
        Holder {
            stored_in: None,
            path: name.clone(),
            name,
            line,
            layer,
            bytes,
            main_site: site,
            keeps_history,
            visible_bytes,
            kept,
            bound,
            pattern,
        }
    }

    fn facts(&self) -> Facts {
        let bound = Bound { length: self.iterations, capacity: 3 * self.iterations, is_confirmed: true };
        let leaks = self.sites(Line::Leaks).map(|site| self.holder(site, None));
        let holders = leaks.chain(self.sites(Line::FillsBuffer).map(|site| self.holder(site, Some(bound)))).collect();
        let ownership =
            Ownership { holders, unreachable: self.sites(Line::FillsCache).collect(), uncollected: Vec::new() };
        let (teardown_from, last_trial_at, copied_pages, notes, quotes) = Default::default();
        let (axis, state) = (Axis::Optimizer, ProgramState::Exited(0));
        let watched = Watched {
            language: None,
            loop_start: None,
            has_own_allocator: false,
            is_test: false,
            bytes_before: 0,
            command: None,
            axis,
            teardown_from,
            last_trial_at,
            copied_pages,
            state,
            processes: 1,
            notes,
            quotes,
        };
        Facts {
            iterations: self.iterations,
            ending: if self.ran_out_of_time { Ending::BudgetSpent } else { Ending::Completed },
            cache_sites: self.sites(Line::FillsCache).map(|site| site.site).collect(),
            garbage: self.sites(Line::LeavesGarbage).collect(),
            examination: Some(Examination { ownership: Some(ownership), ..Examination::default() }),
            watched: self.is_watched.then_some(watched),
            ..Facts::default()
        }
    }

    fn recording(&self) -> Recording {
        let (mut recording, mut random) = (Recording::new(self.facts()), Mt::new(self.seed));
        let memory = &mut recording.memory;
        for iteration in 0..self.iterations {
            let (mut live, done) = (LiveBytes::default(), iteration as i64 + 1);
            for (site, &(line, rate)) in (1..=Site::MAX).zip(&self.lines) {
                let bytes =
                    if line == Line::Fluctuates { i64::from(random.next_u32()) % (100 * rate) } else { rate * done };
                let (tensor, heap) = if line.layer() == Layer::Heap { (0, bytes) } else { (bytes, 0) };
                let own = LiveBytes { tensor, heap, device_tensor: 0 };
                memory.sites.insert(site, SiteName { line: site.into(), ..SiteName::default() });
                memory.site_changes.push((iteration, site, own));
                live += own;
            }
            let resident = Some(BASE_BYTES + live.total() + self.mapped * done);
            memory.samples.push(Sample {
                iteration,
                seconds: done as f64,
                live,
                step_peak: live.total(),
                resident,
                device: None,
            });
        }
        recording
    }

    fn summary(&self) -> CaseSummary {
        let source = Source { path: "case".into(), name: "case".into(), text: String::new() };
        CaseSummary::new(&self.recording(), &source, &Machine::default(), "")
    }

    /// Its `resident` layer as another tool would log it, and then `idle` samples after it has ended.
    fn log(&self, idle: u64) -> Series {
        let at_work = self.recording().memory.samples.into_iter().filter_map(|sample| sample.resident);
        let sample = |(at, bytes): (u32, i64)| LogSample {
            at: at.into(),
            seconds: None,
            value: bytes as f64,
            highest: bytes as f64,
            readings: 1,
        };
        Series {
            column: "rss".into(),
            owner: String::new(),
            run: None,
            layer: Some(Layer::Resident),
            is_exact: false,
            is_percentage: false,
            names_memory: true,
            axis: Axis::Samples,
            samples: (0..).zip(at_work.chain((0..idle).map(|_| 4096))).map(sample).collect(),
            has_unit: true,
            resolution: 1.0,
            flaw: None,
            left_out: Vec::new(),
            notes: Vec::new(),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn flat_covers_every_layer_and_rules_something_out(program in any_program()) {
        let memory = program.summary().memory;
        if memory.verdict == Some(Verdict::Flat) {
            let limit = memory.trend().detection_limit.unwrap();
            prop_assert!(memory.growth.values().all(|rate| *rate <= limit));
            prop_assert!(limit * (program.iterations - 1) as f64 <= memory.peak_bytes[&Layer::Resident] as f64);
        }
        let log = program.log(0);
        let trend = assess_log(std::slice::from_ref(&log)).remove(0).trend;
        if let (Verdict::Flat, Some(limit)) = (trend.verdict, trend.detection_limit) {
            prop_assert!(trend.rate.unwrap() <= limit && limit * log.span() <= log.peak());
        }
    }

    #[test]
    fn a_cache_a_buffer_and_garbage_are_no_leak_however_the_run_ends(mut program in any_program()) {
        program.lines.retain(|(line, _)| *line != Line::Leaks);
        program.mapped = 0;
        prop_assert_ne!(program.summary().memory.verdict, Some(Verdict::Leak));
    }

    #[test]
    fn a_leak_beside_them_is_found_and_each_holder_has_its_own_rate(mut program in any_program()) {
        program.lines.retain(|(line, _)| *line != Line::Fluctuates);
        program.lines.push((Line::Leaks, 4096));
        let memory = program.summary().memory;
        prop_assert_eq!(memory.verdict, Some(Verdict::Leak));
        for leak in program.sites(Line::Leaks) {
            let holder = memory.held_by.iter().find(|holder| holder.name == format!("v{}", leak.site)).unwrap();
            prop_assert_eq!(holder.bytes_per_iteration, Some(leak.bytes_per_iteration));
        }
        let live: f64 = program.sites(Line::Leaks).map(|leak| leak.bytes_per_iteration).sum();
        prop_assert_eq!(memory.growth[&Layer::Tensor], live);
    }

    #[test]
    fn the_fastest_leak_is_the_headline_and_no_finding_is_of_no_growth(program in any_program()) {
        let memory = program.summary().memory;
        if memory.verdict == Some(Verdict::Leak) {
            let rate = memory.trend().rate.unwrap();
            prop_assert_eq!(Some(memory.findings[0].layer), memory.layer());
            prop_assert!(memory.decision.also_growing.iter().all(|layer| memory.growth[layer] <= rate));
            for finding in memory.findings.iter().filter(|finding| ![Kind::Garbage, Kind::BoundedBuffer].contains(&finding.kind)) {
                prop_assert!(memory.growth[&finding.layer] > 0.0);
            }
        }
        prop_assert!(memory.findings.iter().all(|finding| !finding.text.contains(" by 0 B") && !finding.text.contains(" by -")));
    }

    #[test]
    fn a_teardown_of_any_length_is_left_out_of_a_log(mut program in any_program(), idle in 1..2000u64) {
        program.lines = vec![(Line::Leaks, 1 << 20)];
        let series = Vec::from_iter(super::select::window::while_running(program.log(idle)));
        prop_assert_eq!(assess_log(&series)[0].trend.verdict, Verdict::Leak);
    }
}
