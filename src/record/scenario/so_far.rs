//! Saves a long case's samples now and then, against a SIGKILL.

use std::mem::swap;

use super::Case;
use crate::model::Cause;
use crate::recording::{Build, Ending, Memory, Recording, RunFolder};
use crate::util::Throttle;

/// Nobody watches the worker during a save, so saves are held to a small share of the time.
const PAUSE_PER_SAVE: u32 = 20;

pub struct SoFar<'a> {
    recording: Recording,
    build: Build,
    case: &'a Case,
    folder: Option<&'a mut RunFolder>,
    throttle: Throttle,
    /// The samples, and the names and changes of their sites, which may arrive later.
    saved: [usize; 3],
}

impl<'a> SoFar<'a> {
    pub fn new(case: &'a Case, mut recording: Recording, build: Build, folder: Option<&'a mut RunFolder>) -> SoFar<'a> {
        let why = "the run was killed, or is still going on; these are the samples that it saved last";
        recording.facts.ending = Ending::Stopped(Cause::Interrupted.because(why));
        SoFar { recording, build, case, folder, throttle: Throttle::saving(PAUSE_PER_SAVE), saved: [0; 3] }
    }

    /// `memory` is only borrowed, and comes back unchanged.
    pub fn save_if_due(&mut self, memory: &mut Memory) {
        let Some(folder) = &mut self.folder else { return };
        let counts = [memory.samples.len(), memory.sites.len(), memory.site_changes.len()];
        if memory.samples.is_empty() || counts == self.saved {
            return;
        }
        self.throttle.run(|| {
            self.saved = counts;
            self.recording.facts.iterations = memory.samples.last().map_or(0, |sample| sample.iteration + 1);
            swap(&mut self.recording.memory, memory);
            // A save that fails here is tried again when the case has ended, and reported then.
            let _ = folder.add(&self.case.scenario, &self.case.overrides, &self.build, &self.recording);
            swap(&mut self.recording.memory, memory);
        });
    }

    /// After the last sample, since the passes that follow may take as long again.
    pub fn save_if_long(mut self, memory: &mut Memory) {
        if self.saved != [0; 3] {
            self.throttle.make_due();
        }
        self.save_if_due(memory);
    }
}
