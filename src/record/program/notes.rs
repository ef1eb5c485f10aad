//! Says what a case could not measure, or did not judge.

use super::Watcher;
use super::segments::Segment;
use crate::model::Language;
use crate::native::shared_counters::{CANNOT_UNWIND, COUNTS_TENSORS};
use crate::recording::ProgramState;
use crate::util::system::Resident;
use crate::util::units;

/// A final checkpoint or evaluation mostly takes less than this, beyond what a step does.
const MIN_BYTES_AFTER: i64 = 16 << 20;

impl Watcher {
    pub(super) fn notes_on(&self, segment: &Segment, state: ProgramState) -> Vec<String> {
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
        notes.extend(segment.teardown_from.filter(|_| segment.main_loop.is_some()).map(|at| {
            format!(
                "Judged up to iteration {}: after that, a process that worked for the loop exited.",
                units::count(at)
            )
        }));
        notes.extend(Resident::caveat());
        // With `--pid`, only the watching ends.
        let was_ended = self.is_soaked && state != ProgramState::Running;
        notes.extend(was_ended.then(|| "It was ended once it had run for as long as was asked.".into()));
        notes
    }

    /// For a gain that no case shows, since it came after the iterations and was too brief to judge.
    pub(super) fn note_on_late_gain(&self, segments: &[Segment]) -> Option<String> {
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
}
