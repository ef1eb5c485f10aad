//! Turns the samples so far into the cases of a run.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Watcher;
use super::loops::Counted;
use super::trace::Trace;
use crate::judge::{Assessment, Decision, assess, caches};
use crate::model::{
    Axis, Cause, CopiedPages, Doubt, Examination, Language, Layer, NativeSite, Placement, Site, Stack, Stop, Trend,
    Verdict,
};
use crate::native::shared_counters::{
    CANNOT_UNWIND, COUNTS_TENSORS, HAS_OWN_ALLOCATOR, IS_NATIVE, MIN_LOOP_ITERATIONS, MISSES_OBJECTS, Place,
    why_not_searched,
};
use crate::recording::{Build, Ending, Facts, GpuFacts, Memory, ProgramState, Recording, Watched};
use crate::util::system::Resident;
use crate::util::units;

/// What follows the last iteration is judged too, by the clock, if it lasts this long, and this share of their time.
const MIN_SECONDS_AFTER: f64 = 1.5;
const MIN_RATIO_AFTER: f64 = 0.2;
/// A process with less than this share of the iterations of the longest is not a case of its own.
const MIN_SHARE_OF_ITERATIONS: f64 = 0.05;
/// A final checkpoint or evaluation mostly takes less than this, beyond what a step does.
const MIN_BYTES_AFTER: i64 = 16 << 20;
/// A graph that is kept has a growing site for each line of its model.
const MAX_NATIVE_STACKS: usize = 64;

/// A trace, and the part of it that makes a case.
struct Segment<'a> {
    variant: String,
    trace: Cow<'a, Trace>,
    /// Its process and its number.
    main_loop: Option<(u32, usize)>,
    loop_start: Option<Place>,
    is_native: bool,
    /// Another loop of its process came after it.
    is_earlier: bool,
    iterations: std::ops::Range<u64>,
    teardown_from: Option<u64>,
    counts_heap: bool,
    /// Of all its processes.
    capabilities: i64,
    copied_pages: Vec<CopiedPages>,
}

impl Segment<'_> {
    fn axis(&self) -> Axis {
        self.main_loop.map_or(Axis::Clock, |(_, number)| Axis::of_loop(number))
    }
}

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
        let mut cases: Vec<_> = segments.iter().map(|segment| self.case(segment, state)).collect();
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

    fn segments<'a>(&'a self, has_ended: bool) -> Vec<Segment<'a>> {
        let (mut segments, join) = (Vec::new(), |place| self.sources.natives.joined(place));
        let mut earlier = Vec::new();
        for (number, main_loop) in (1..).zip(&self.loops.0) {
            let is_only = self.loops.0.iter().filter(|other| other.rank == main_loop.rank).count() == 1;
            let variant =
                main_loop.rank.filter(|_| is_only).map_or(format!("process-{number}"), |rank| format!("rank-{rank}"));
            let segment = |counted: &'a Counted, is_earlier| Segment {
                variant: if is_earlier { format!("before-{variant}") } else { variant.clone() },
                trace: counted.trace.joined(join),
                main_loop: Some((main_loop.pid, counted.number)),
                loop_start: counted.start,
                is_native: main_loop.is_native,
                is_earlier,
                iterations: 0..counted.iterations,
                teardown_from: counted.teardown_from(),
                counts_heap: main_loop.counts_heap,
                capabilities: main_loop.capabilities,
                copied_pages: main_loop.copies.notable(),
            };
            segments.extend(main_loop.chosen().map(|chosen| segment(chosen, false)));
            earlier.extend(main_loop.earlier().map(|counted| segment(counted, true)));
        }
        let longest = segments.iter().map(|segment| segment.iterations.end).max().unwrap_or(0);
        let min_iterations = (MIN_SHARE_OF_ITERATIONS * longest as f64).max(MIN_LOOP_ITERATIONS.min(longest) as f64);
        segments.retain(|segment| segment.iterations.end as f64 >= min_iterations);

        let (first, last) = self.span(&segments);
        let after = self.clock.trace.samples.last().map_or(0.0, |sample| sample.seconds) - last;
        let is_marked = segments.iter().any(|segment| segment.axis() == Axis::Marker);
        let is_long_after = !is_marked && after >= MIN_SECONDS_AFTER.max(MIN_RATIO_AFTER * (last - first));
        if is_long_after && longest < MIN_LOOP_ITERATIONS {
            segments.clear();
        }
        if segments.is_empty() || is_long_after {
            let iterations = (last / Axis::SECONDS_PER_TICK) as u64..self.clock.end_of_work(has_ended);
            segments.push(Segment {
                variant: "afterwards".into(),
                trace: self.clock.trace.joined(join),
                main_loop: None,
                loop_start: None,
                is_earlier: false,
                is_native: !self.has_python && self.processes.has_capability(IS_NATIVE),
                counts_heap: self.processes.counts_heap(),
                capabilities: self.processes.capabilities,
                copied_pages: self.clock.copies.notable(),
                teardown_from: Some(iterations.end).filter(|end| *end < u64::MAX),
                iterations,
            });
        }
        segments.extend(earlier);
        segments
    }

    /// When their iterations began and ended, by the clock.
    fn span(&self, segments: &[Segment]) -> (f64, f64) {
        let iterating = || segments.iter().filter(|segment| segment.main_loop.is_some());
        let seconds = || iterating().flat_map(|segment| &segment.trace.samples).map(|sample| sample.seconds);
        let origin = crate::native::process::monotonic_seconds() - self.started.elapsed().as_secs_f64();
        let span = seconds().reduce(f64::min).zip(seconds().reduce(f64::max));
        span.map_or((0.0, 0.0), |(first, last)| (first - origin, last - origin))
    }

    /// For a gain that no case shows, since it came after the iterations and was too brief to judge.
    fn note_on_late_gain(&self, segments: &[Segment]) -> Option<String> {
        let peak_in_steps = |segment: &Segment| segment.trace.samples.iter().map(|sample| sample.step_peak).max();
        let in_steps: i64 = segments.iter().filter_map(peak_in_steps).sum();
        let (_, last) = self.span(segments);
        let later = self.clock.trace.samples.iter().filter(|sample| sample.seconds > last);
        let gain = later.map(|sample| sample.live.total()).max()? - in_steps;
        (gain >= MIN_BYTES_AFTER.max(in_steps / 10)).then(|| {
            format!(
                "After the last iteration, live memory rose {} above its earlier peak. That part of the program was not \
                 judged. If it has a loop, call {} in it to mark iterations.",
                units::bytes(gain as f64),
                Language::marker(segments.iter().all(|segment| segment.is_native).then(|| self.sources.natives.language()))
            )
        })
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
        let mut notes = Vec::from_iter(self.notes.iter().cloned());
        if !segment.counts_heap && self.is_injected {
            notes.push(
                "The heap could not be measured, because the program is linked statically, has its own malloc, runs \
                 setuid, or was started with another `LD_PRELOAD`."
                    .into(),
            );
        }
        if segment.is_native && segment.counts_heap && !self.processes.has_capability(COUNTS_TENSORS) {
            notes.push(
                "No tensor on the host came from libtorch's libc10.so, so any that there are count as `heap`.".into(),
            );
        }
        if segment.capabilities & CANNOT_UNWIND != 0 && segment.is_native {
            notes.push(
                "A process was forked while other threads ran, so no new stack could be taken safely in it.".into(),
            );
        }
        if self.sources.natives.symbols.log.is_full() {
            notes.push("The program has too many different stacks, so the later ones are not known.".into());
        }
        if segment.is_earlier {
            notes.push("This loop ran before the one that was taken for the program's work, and for longer. If it only loads data, that is no leak; a marker in the other loop says so.".into());
        }
        notes.extend(Resident::caveat());
        // With `--pid`, only the watching ends.
        let was_ended = self.is_soaked && state != ProgramState::Running;
        notes.extend(was_ended.then(|| "It was ended once it had run for as long as was asked.".into()));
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
            notes,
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
