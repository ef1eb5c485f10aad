//! Turns the samples so far into the cases of a run.

use std::collections::BTreeMap;

use super::Watcher;
use super::segments::Segment;
use super::trace::Trace;
use crate::judge::{Assessment, Decision, assess, caches};
use crate::model::{Cause, Doubt, Examination, Layer, NativeSite, Placement, Site, Stack, Stop, Trend, Verdict};
use crate::native::shared_counters::{COUNTS_TENSORS, HAS_OWN_ALLOCATOR, MISSES_OBJECTS, why_not_searched};
use crate::recording::{Build, Ending, Facts, GpuFacts, Memory, ProgramState, Recording, Watched};

/// A graph that is kept has a growing site for each line of its model.
const MAX_NATIVE_STACKS: usize = 64;

/// A segment as a recording, with its verdict and the sites that grow.
struct Case {
    recording: Recording,
    decision: Decision,
    growing: Vec<Site>,
    is_earlier: bool,
}

impl Case {
    /// Where iterations were detected, what came before or after them is kept only if it leaks, or a cache grows like a leak.
    fn is_worth_reporting(&self, has_iterations: bool) -> bool {
        let Trend { verdict, doubt, .. } = self.decision.trend;
        let grows = verdict == Verdict::Leak || matches!(doubt, Some(Doubt::CacheFilling { .. }));
        grows || !self.is_earlier && (!has_iterations || !self.recording.facts.axis().is_time())
    }
}

fn recordings(mut cases: Vec<Case>) -> Vec<Recording> {
    if let [only] = &mut cases[..] {
        only.recording.facts.variant = "default".into();
    }
    cases.into_iter().map(|case| case.recording).collect()
}

impl Watcher {
    /// Whether a search for holders could still change the report.
    pub(super) fn has_growth(&mut self, state: ProgramState) -> bool {
        self.judged(state).0.iter().any(|case| case.decision.trend.verdict != Verdict::Flat || !case.growing.is_empty())
    }

    /// Whether more iterations would leave the verdict as it is. What only `resident` shows may take many more.
    pub(super) fn is_settled(&mut self) -> bool {
        self.judged(ProgramState::Running)
            .0
            .iter()
            .all(|case| case.decision.trend.settled && case.recording.counts_whole_heap())
    }

    pub(super) fn cases_so_far(&mut self, on_leak: &mut impl FnMut(&Recording)) -> Vec<Recording> {
        let (cases, _) = self.judged(ProgramState::Running);
        let are_due = Vec::from_iter(cases.iter().map(|Case { recording, decision, .. }| {
            let awaits_holder = recording.memory.has_places()
                && recording
                    .facts
                    .examination
                    .as_ref()
                    .is_none_or(|found| found.ownership.is_none() && !found.native_sites.is_empty());
            self.early_findings.is_due(recording, decision.trend.verdict, awaits_holder)
        }));
        let recordings = recordings(cases);
        recordings.iter().zip(are_due).filter(|(_, is_due)| *is_due).for_each(|(recording, _)| on_leak(recording));
        recordings
    }

    pub(super) fn last_cases(&mut self, state: ProgramState) -> Vec<Recording> {
        let (mut cases, late_gain) = self.judged(state);
        if cases.iter().all(|case| !case.recording.facts.axis().is_time()) {
            let first = cases.first_mut().and_then(|case| case.recording.facts.watched.as_mut());
            first.into_iter().for_each(|watched| watched.notes.extend(late_gain.clone()));
        }
        // Not before: while the program runs, a reader must find each case where it was.
        cases.sort_by_key(|case| case.decision.trend.verdict != Verdict::Leak);
        recordings(cases)
    }

    /// With the note on a late gain.
    fn judged(&mut self, state: ProgramState) -> (Vec<Case>, Option<String>) {
        self.searches.candidates().for_each(|candidate| self.sources.natives.name_variable(candidate));
        let segments = self.segments(state != ProgramState::Running && !self.is_soaked);
        let mut cases: Vec<_> = segments.iter().map(|segment| self.case_while_working(segment, state)).collect();
        let places: Vec<BTreeMap<_, _>> = segments.iter().map(|segment| segment.trace.places().collect()).collect();
        let has_iterations = segments.iter().any(|segment| segment.main_loop.is_some());
        let late_gain = self.note_on_late_gain(&segments);
        let owners = Vec::from_iter(segments.iter().map(|segment| (segment.main_loop, segment.iterations.start)));
        for (Case { recording, .. }, (main_loop, start)) in cases.iter_mut().zip(owners) {
            let own = self.loops.0.iter().rfind(|looping| main_loop.is_some_and(|(pid, _)| pid == looping.pid));
            let peaks = own.map_or(&self.clock.peaks, |looping| &looping.peaks);
            recording.facts.peaks = peaks.named(main_loop.map_or(0, |(_, number)| number), &mut self.sources);
            recording.facts.peaks.retain(|peak| peak.iteration >= start);
        }
        for (Case { recording, growing, .. }, places) in cases.iter_mut().zip(places) {
            if let Some(watched) = &mut recording.facts.watched {
                watched.quotes =
                    growing.iter().filter_map(|site| Some((*site, self.sources.quote(places[site])?))).collect();
            }
        }
        cases.retain(|case| case.is_worth_reporting(has_iterations));
        (cases, late_gain)
    }

    pub(super) fn build(&self) -> Build {
        let (name, version) = self.torch.clone().unwrap_or(("none".into(), None));
        Build::named(name, version)
    }

    /// A helper gives back at its exit all that it has leaked, and more than the loop has. So the part before counts too.
    fn case_while_working(&self, segment: &Segment, state: ProgramState) -> Case {
        let leaks = |case: &Case| case.decision.trend.verdict == Verdict::Leak;
        let whole = self.case(segment, state);
        let before = segment.until_exit_of_helper().filter(|_| !leaks(&whole));
        before.map(|before| self.case(&before, state)).filter(leaks).unwrap_or(whole)
    }

    fn case(&self, segment: &Segment, state: ProgramState) -> Case {
        let (trace, main_loop) = (&*segment.trace, segment.main_loop);
        let mut recording = Recording::new(self.facts(segment, state));
        recording.memory = self.memory(segment);
        for (site, share) in self.searches.garbage(trace, main_loop) {
            recording.facts.garbage.push(site);
            recording.facts.held_beside_garbage.extend((share > 0.0).then_some((site.site, site.layer, share)));
        }
        let sampled = recording.memory.samples.last().map_or(0, |last| last.iteration + 1);
        recording.facts.iterations = main_loop.map_or(sampled, |_| segment.iterations.end);

        // The searches that bear on the growing sites show which of those are caches or buffers, and the verdict needs that.
        let Assessment { decision, growth, below_threshold, .. } = assess(&recording);
        let growing: Vec<_> = growth.iter().chain(&below_threshold).map(|site| (site.site, site.layer)).collect();
        let obstacle = why_not_searched(segment.capabilities);
        recording.facts.examination =
            self.searches.examination(trace, main_loop, &growing, decision.trend.verdict == Verdict::Plateau, obstacle);
        self.add_native_stacks(&mut recording.facts.examination, trace, &growing);
        recording.facts.cache_sites = caches::in_program(&recording);
        let decision = if recording.facts.examination.is_none() { decision } else { assess(&recording).decision };
        let sites = growing.iter().map(|(site, _)| *site).chain(recording.facts.garbage.iter().map(|site| site.site));
        Case { growing: sites.collect(), recording, decision, is_earlier: segment.is_earlier }
    }

    /// Also shortens the paths of all frames.
    fn add_native_stacks(&self, examination: &mut Option<Examination>, trace: &Trace, growing: &[(Site, Layer)]) {
        let natives = &self.sources.natives;
        let stacks = growing.iter().filter_map(|key| Some((*key, *trace.main_stacks.get(key)?)));
        for ((site, layer), stack) in stacks.take(MAX_NATIVE_STACKS) {
            let Examination { stacks, native_sites, .. } = examination.get_or_insert_default();
            stacks.push(Stack { site, layer, frames: natives.frames(stack), logged: 0 });
            native_sites.push(NativeSite {
                site,
                layer,
                language: natives.site(stack).1,
                release: natives.release(stack),
            });
        }
        let Some(Examination { stacks, native_sites, ownership, .. }) = examination else { return };
        // Under a line of Python, native frames say something only where no variable holds the memory.
        let lost =
            Vec::from_iter(ownership.iter().flat_map(|own| &own.unreachable).map(|lost| (lost.site, lost.layer)));
        for stack in stacks.iter_mut().filter(|stack| lost.contains(&(stack.site, stack.layer))) {
            stack.frames.splice(..0, natives.symbols.in_libraries(stack.logged));
        }
        self.sources.shorten(stacks.iter_mut().flat_map(|stack| &mut stack.frames));
        let releases = native_sites.iter_mut().flat_map(|site| &mut site.release);
        self.sources.shorten(releases.flat_map(|release| release.stack.iter_mut().chain(&mut release.by)));
        self.sources
            .shorten(ownership.iter_mut().flat_map(|own| &mut own.holders).flat_map(|holder| &mut holder.stored_in));
    }

    fn facts(&self, segment: &Segment, state: ProgramState) -> Facts {
        let uses_gpu = segment.trace.samples.iter().any(|sample| sample.device.is_some());
        let gpu =
            self.gpu.clone().or_else(|| self.meter.card()).filter(|_| uses_gpu || segment.trace.has_gpu_tensors());
        // Without a loop, and in a container that NVML does not see into, only its tensors show that there is one.
        let gpu = gpu.or_else(|| segment.trace.has_gpu_tensors().then(|| (0, "an unidentified GPU".into(), 0)));
        let watched = Watched {
            command: None,
            loop_start: segment.loop_start.map(|place| self.sources.name(place).in_words()),
            language: segment.is_native.then(|| self.sources.natives.language()),
            has_own_allocator: segment.is_native && segment.capabilities & HAS_OWN_ALLOCATOR != 0,
            is_test: self.repeats.is_some(),
            bytes_before: self.repeats.as_ref().map_or(0, |_| self.bytes_before),
            axis: segment.axis(),
            teardown_from: segment.teardown_from,
            last_trial_at: segment.trace.last_trial_at,
            copied_pages: segment.copied_pages.clone(),
            state,
            processes: self.processes.max_at_once,
            notes: self.notes_on(segment, state),
            quotes: BTreeMap::new(),
        };
        let (build, torch) = self.torch.clone().unwrap_or(("none".into(), None));
        Facts {
            scenario: self.name.clone(),
            variant: segment.variant.clone(),
            torch,
            build,
            device: gpu.as_ref().map_or(Placement::Cpu, |(index, ..)| Placement::Cuda(*index)),
            gpu: gpu.map(|(_, name, memory_bytes)| GpuFacts {
                name,
                memory_bytes,
                driver_reading: Some(self.meter.scope()),
            }),
            ending: self.why_stopped(state).map_or(Ending::Completed, Ending::Stopped),
            misses_objects: segment.capabilities & MISSES_OBJECTS != 0,
            room_bytes: self.room_bytes,
            budgets: self.budgets,
            watched: Some(watched),
            ..Facts::default()
        }
    }

    pub(super) fn why_stopped(&self, state: ProgramState) -> Option<Stop> {
        // A test leaves by a panic once it has repeated enough.
        let failure = match self.has_repeated_enough() {
            _ if let Some(error) = self.requests.front().and_then(|open| open.error.as_ref()) => Some(error.clone()),
            Some(true) => None,
            Some(false) if state != ProgramState::Running => {
                Some(format!("{} before its step had been repeated enough", state.failure().unwrap_or("ended".into())))
            }
            _ => state.failure().filter(|_| !self.is_soaked),
        };
        self.stop.clone().or(failure.map(|how| Cause::ProgramFailed.because(format!("the program {how}"))))
    }

    fn memory(&self, Segment { trace, iterations, teardown_from, main_loop, counts_heap, .. }: &Segment) -> Memory {
        let iterations = iterations.start..teardown_from.unwrap_or(iterations.end);
        let mut samples = trace.samples.clone();
        samples.retain(|sample| iterations.contains(&sample.iteration));
        if let Some(origin) = samples.first().map(|first| first.seconds).filter(|_| main_loop.is_some()) {
            samples.iter_mut().for_each(|sample| sample.seconds -= origin);
        }
        // The changes from before the segment make its first state.
        let from = trace.site_changes.iter().map(|change| change.0).find(|at| *at >= iterations.start);
        let changes = trace.site_changes.iter().filter(|(at, ..)| *at < iterations.end && from.is_some());
        let site_changes = changes.map(|&(at, site, live)| (at.max(from.unwrap_or(0)), site, live)).collect();

        let is_counted = [
            (Layer::Tensor, self.processes.has_capability(COUNTS_TENSORS)),
            (Layer::Heap, *counts_heap),
            (Layer::StepPeak, *counts_heap && main_loop.is_some()),
            // The allocator is read only when an iteration ends, but its blocks are followed all the time.
            (Layer::DeviceTensor, trace.has_allocator || trace.has_gpu_tensors()),
            (Layer::DeviceReserved, trace.has_allocator),
        ];
        Memory {
            samples,
            sites: trace.places().map(|(site, place)| (site, self.sources.name(place))).collect(),
            site_changes,
            uncounted: is_counted.into_iter().filter(|(_, is_counted)| !is_counted).map(|(layer, _)| layer).collect(),
        }
    }
}
